//! A sheet's cell as the value of a key. Unlike a value in TOML, it does not say what type it has.

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::de::DeValue;

/// A column's name as a spreadsheet shows it: A to Z, then AA. `index` counts from 0.
pub(super) fn column_letters(index: usize) -> String {
    let before = (index / 26).checked_sub(1).map(column_letters).unwrap_or_default();
    format!("{before}{}", char::from(b'A' + (index % 26) as u8))
}

/// Reads a cell that was not right as it stood: in lower case, or as a number or a truth value.
pub(super) fn reinterpret<T: DeserializeOwned>(text: &str) -> Option<T> {
    let text = text.to_lowercase();
    let literal = match text.as_str() {
        "yes" => "true".to_owned(),
        "no" => "false".to_owned(),
        _ if has_decimal_comma(&text) => text.replace(',', "."),
        _ => text.clone(),
    };
    let read = |literal| T::deserialize(DeValue::parse(literal).ok()?.into_deserializer()).ok();
    // A column of whole numbers may be saved as `1.0` or `1.00`. But `1.000` may be a thousand.
    let as_whole = || read(literal.strip_suffix(".0").or(literal.strip_suffix(".00"))?);
    let as_text = toml::Value::String(text).try_into().ok();
    as_text.or_else(|| read(&literal)).or_else(as_whole)
}

/// `1,000` does not count, as that may be a thousand.
fn has_decimal_comma(text: &str) -> bool {
    let parts = text.trim_start_matches('-').split_once(',');
    parts.is_some_and(|(whole, fraction)| whole == "0" || fraction.len() != 3)
}

/// The items of a cell that holds a list.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | '"');
    let items = text.split([',', ';', '|', '\n']).map(move |item| item.trim_matches(is_padding));
    items.filter(|item| !item.is_empty())
}
