//! Telling the user which columns and keys of a recording are not read, and how to have them read.

use std::collections::BTreeSet;

use crate::decode::{number, vocabulary};
use crate::event::{Schema, printable};

/// At most this many names are shown for each file.
const MAX_NAMES: usize = 30;
/// And at most this many are judged.
const MAX_JUDGED: usize = 1000;

/// The names in one file that are not read, or not for certain.
pub(super) struct Advice<'a> {
    schema: &'a Schema,
    seen: BTreeSet<String>,
    /// Those that look like measurements, each with its cure.
    measurements: Vec<(String, String)>,
    has_more_measurements: bool,
    others: Vec<String>,
    /// The first temperature whose unit the file does not state.
    taken_as_celsius: Option<String>,
}

impl<'a> Advice<'a> {
    pub fn new(schema: &'a Schema) -> Advice<'a> {
        let (seen, measurements, has_more_measurements, others, taken_as_celsius) =
            Default::default();
        Advice { schema, seen, measurements, has_more_measurements, others, taken_as_celsius }
    }

    /// Whether `name` has yet to be noted, and there is room for it.
    pub fn is_new(&self, name: &str) -> bool {
        self.seen.len() < MAX_JUDGED && !self.seen.contains(name)
    }

    /// Notes a name that says no attribute. `described` is the name with any unit that the file
    /// gives it elsewhere, and `values` are some of its values.
    pub fn add<'v>(&mut self, name: &str, described: &str, values: impl Iterator<Item = &'v str>) {
        if !self.is_new(name) {
            return;
        }
        let values: Vec<_> = values.take(20).collect();
        if values.is_empty() {
            return;
        }
        let is_value = |it: &&str| {
            number::leading(it).is_some() || number::state(it).is_some() || number::is_unknown(it)
        };
        let has_fraction = |it: &&str| {
            it.contains(['.', ','])
                && number::leading_with_comma(it).is_some_and(|it| it.1.is_empty())
        };
        let attribute = vocabulary::suggested_attribute(self.schema, described)
            .filter(|_| values.iter().any(is_value))
            .or_else(|| {
                values.iter().any(has_fraction).then(|| vocabulary::attribute_name(described))
            });
        match attribute {
            Some(attribute) => {
                let cure = self.cure(name, described, attribute, values[0]);
                self.explain(name, cure);
            }
            None => {
                self.seen.insert(name.to_owned());
                self.others.push(printable(&name[..name.floor_char_boundary(100)]).to_string());
                self.others.truncate(MAX_NAMES);
            }
        }
    }

    /// Notes a measurement that is not read, with what would cure that.
    pub fn explain(&mut self, name: &str, cure: String) {
        if self.is_new(name) {
            self.seen.insert(name.to_owned());
            self.measurements.push((name[..name.floor_char_boundary(200)].to_owned(), cure));
            self.has_more_measurements |= self.measurements.len() > MAX_NAMES;
            self.measurements.truncate(MAX_NAMES);
        }
    }

    pub fn assume_celsius(&mut self, name: &str) {
        self.taken_as_celsius.get_or_insert_with(|| name.to_owned());
    }

    fn cure(&self, name: &str, described: &str, attribute: String, value: &str) -> String {
        let known = self.schema.find(&attribute);
        if known.is_some_and(|attr| vocabulary::stated_unit(self.schema, attr, described).is_ok()) {
            return format!("add --field {attribute}={}", quoted(name));
        }
        // `Battery (V)` needs an attribute of its own.
        let attribute = if known.is_some() { format!("other_{attribute}") } else { attribute };
        let key = match vocabulary::split(described).unit {
            Some(unit) => {
                format!(" with unit = {:?}", number::unit(unit).map_or(unit, |unit| unit.symbol()))
            }
            None if number::leading(value).is_none() && number::state(value).is_some() => {
                " with type = \"boolean\"".to_owned()
            }
            None => String::new(),
        };
        format!(
            "declare [attribute.{attribute}]{key}, and add --field {attribute}={}",
            quoted(name)
        )
    }

    /// Where the file is refused, what its values would have been read as does not matter.
    pub fn withdraw_assumptions(&mut self) {
        self.taken_as_celsius = None;
    }

    pub fn log(&self, file: &str) {
        let file = printable(file);
        for (name, cure) in &self.measurements {
            tracing::warn!("{file}: \"{}\" is not read; {cure}", printable(name));
        }
        if let Some(name) = self.taken_as_celsius.as_deref().map(printable) {
            tracing::warn!(
                "{file}: \"{name}\" has no unit; it is read as °C, or with --unit F as °F"
            );
        }
        if self.has_more_measurements {
            tracing::warn!("{file}: further measurements are not read");
        }
        if !self.others.is_empty() {
            tracing::info!("{file}: not reading {}", self.others.join(", "));
        }
    }
}

/// A column's name as it is typed after `--field ATTRIBUTE=` in a shell.
pub(super) fn quoted(name: &str) -> String {
    // A character that was not UTF-8 cannot be typed, but the name without its unit can.
    let name = if name.contains('\u{fffd}') { vocabulary::split(name).stem } else { name };
    let name = printable(&name[..name.floor_char_boundary(200)]).to_string();
    match name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.')) {
        true => name,
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
