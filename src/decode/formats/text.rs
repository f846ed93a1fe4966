//! `text`: names and values as a sketch prints them.
//!
//! ```text
//! T=19.6;H=47
//! Humidity: 47.30 %<TAB>Temperature: 19.60 *C 67.28 *F<TAB>Heat index: 18.9 *C
//! Temperature for the device 1 (index 0) is: 21.5
//! ```
//!
//! A name counts only as a whole: `Heat index` and `Water temperature` are not `temperature`.

use super::{Naming, Payload, Scan, Spec};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Node, Rule, key, label, own_names};
use crate::decode::reading::Gathering;
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number, vocabulary};
use crate::event::{Attr, Kind, Schema, Unit};

pub(in crate::decode) static TEXT: Spec = Spec {
    payload: Payload::FreeText,
    naming: Naming::ByUser,
    trial_topics: &[],
    ..Spec::new("text", keys, decode)
};

pub(super) fn keys(schema: &Schema) -> Vec<Key> {
    let labels = vec![label("sensor", Label::Sensor), label("zone", Label::Zone)];
    [labels, attribute_keys(schema)].concat()
}

/// The attributes' own names and their usual short forms. Words are joined by `_`.
pub(super) fn attribute_keys(schema: &Schema) -> Vec<Key> {
    let mut keys = own_names(schema, "");
    // In a sketch, one letter is seldom anything else. The synonyms of other attributes, such as
    // `rain_intensity`, too often name the raw number of an analog input.
    for (attr, short) in [
        (Attr::TEMPERATURE, &["t", "temperature_c", "temperature_f", "tempc", "tempf"][..]),
        (Attr::HUMIDITY, &["h"]),
        (Attr::PRESSURE, &["p"]),
        (Attr::CO2, &[]),
    ] {
        let attribute = schema.name(attr);
        for name in vocabulary::synonyms(attribute).iter().chain(short) {
            keys.push(match vocabulary::stated_unit(schema, attr, name) {
                Ok(Some(unit)) => key(*name, attribute).stated(unit),
                _ => key(*name, attribute),
            });
        }
    }
    keys.push(key("lux", "illuminance"));
    keys
}

const SEPARATORS: [char; 5] = [';', ',', '\t', '|', '&'];

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    if is_garbled(text) {
        return Err(Cause::NotText.into());
    }
    text.lines().for_each(|line| read_line(scan, line));
    if scan.extracted.items.is_empty() {
        return Err(Cause::NoValues.into());
    }
    scan.fill()?;
    // Many sketches print one attribute a line.
    if scan.extracted.items.len() == 1 {
        scan.gather(Gathering::UntilComplete);
    }
    Ok(())
}

/// Noise on the line can change a digit too, so any trace of it spoils the whole line. Only a
/// degree sign in another encoding is let through.
fn is_garbled(text: &str) -> bool {
    let is_control = |byte: u8| byte.is_ascii_control() && !matches!(byte, b'\t' | b'\r' | b'\n');
    text.bytes().any(is_control)
        || !text.is_ascii() && text.split('\u{fffd}').skip(1).any(|it| !it.starts_with(['C', 'F']))
}

fn read_line(scan: &mut Scan, line: &str) {
    let mut rest = line;
    loop {
        let pair = match rest.split_once([':', '=']) {
            Some((before, after)) => {
                let (earlier, name) = before.rsplit_once(SEPARATORS).unwrap_or(("", before));
                // `Temperature 70 F, Humidity: 40`
                let is_attribute = |name| {
                    let mut rules = find(scan, name).0.into_iter().flat_map(|node| &node.rules);
                    rules.any(|&rule| matches!(scan.rules[rule], Rule::Value(_)))
                };
                match spaced_name(earlier).is_some_and(|(name, _)| is_attribute(name)) {
                    true => spaced_name(rest),
                    false => Some((name, after)),
                }
            }
            None => spaced_name(rest),
        };
        let Some((name, after)) = pair else { return };
        rest = read_value(scan, name, after.trim_start_matches(' '));
    }
}

/// `Temperature 21.5 C`
fn spaced_name(text: &str) -> Option<(&str, &str)> {
    let is_number = |&at: &usize| number::leading(&text[at + 1..]).is_some();
    let at = text.match_indices(' ').map(|(at, _)| at).find(is_number)?;
    Some((text[..at].rsplit(SEPARATORS).next()?, &text[at + 1..]))
}

/// Reads the value at the start of `text`, and returns what follows it.
fn read_value<'t>(scan: &mut Scan, name: &str, text: &'t str) -> &'t str {
    let is_end = |c: char| c == ' ' || SEPARATORS.contains(&c);
    let split_word = |text: &'t str| text.split_at(text.find(is_end).unwrap_or(text.len()));
    let (name, named_unit) = split_unit(name);
    let (node, part) = find(scan, name);
    let wants_text = |node: &Node| {
        node.rules.iter().any(|&rule| match &scan.rules[rule] {
            Rule::Value(mapping) => scan.schema[mapping.field.attr].kind == Kind::Text,
            Rule::Label(_) => true,
        })
    };
    let number = number::leading_with_comma(text).filter(|_| !node.is_some_and(wants_text));
    let (raw, rest) = match number {
        None => {
            let (word, rest) = split_word(text);
            (Raw::Text(word), rest)
        }
        Some((_, rest)) if rest.strip_prefix(',').is_some_and(starts_with_digit) => {
            (Raw::Bad(Cause::Ambiguous), split_word(&rest[1..]).1)
        }
        Some((number, rest)) => {
            let (word, after) = split_word(rest.trim_start_matches(' '));
            let (word, after) = match word {
                "deg" | "degrees" | "°" => split_word(after.trim_start_matches(' ')),
                _ => (word, after),
            };
            let is_next_name = after.trim_start().starts_with([':', '=']);
            let is_own_symbol = |node: &Node| {
                node.rules.iter().any(|&rule| {
                    matches!(&scan.rules[rule], Rule::Value(it) if scan.schema[it.field.attr].symbol == word)
                })
            };
            match number::unit(word.trim_end_matches('.')).filter(|_| !is_next_name) {
                Some(unit) => (Raw::Number(number, Some(unit)), skip_second_unit(after)),
                None if word.is_empty() || node.is_some_and(is_own_symbol) => {
                    (Raw::Number(number, named_unit), after)
                }
                None if is_next_name || word.contains([':', '=']) && rest.starts_with(' ') => {
                    (Raw::Number(number, named_unit), rest)
                }
                None if rest.starts_with(' ') && starts_another(after) => {
                    (Raw::Number(number, named_unit), rest)
                }
                None => (Raw::Bad(Cause::WrongUnit), after),
            }
        }
    };
    if let Some(node) = node {
        let part = scan.extracted.keep(part);
        scan.extracted.put_at(scan.rules, node, raw, "", part);
    } else if number.is_some() {
        scan.extracted.put_unread(name, Raw::Text(text[..text.len() - rest.len()].trim_end()));
    }
    rest
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether the word before `text` was the beginning of the next name, rather than a unit.
fn starts_another(text: &str) -> bool {
    let field = text.split(SEPARATORS).next().unwrap_or_default();
    field.contains([':', '=']) || number::leading(field.trim_start()).is_some()
}

/// Passes over the same value in another unit, as in `19.60 *C 67.28 *F`.
fn skip_second_unit(text: &str) -> &str {
    let second = number::leading(text.trim_start_matches([' ', '/', '~'])).and_then(|(_, rest)| {
        let rest = rest.trim_start_matches(' ');
        let end = rest.find(|c| c == ' ' || SEPARATORS.contains(&c)).unwrap_or(rest.len());
        number::unit(&rest[..end]).map(|_| &rest[end..])
    });
    second.unwrap_or(text)
}

/// `Temperature (°F)` as its name and unit.
fn split_unit(name: &str) -> (&str, Option<Unit>) {
    let name = name.trim();
    let split = name.strip_suffix([')', ']']).and_then(|inner| inner.rsplit_once(['(', '[']));
    match split.and_then(|(name, unit)| Some((name, number::unit(unit)?))) {
        Some((name, unit)) => (name.trim_end(), Some(unit)),
        None => (name, None),
    }
}

/// The rules for a name, and the probe that it is about if that is not the first.
fn find<'s, 'n>(scan: &Scan<'s>, name: &'n str) -> (Option<&'s Node>, &'n str) {
    let root = &scan.rules.root;
    let name = name.trim_start_matches(['>', '-', '*', ' ']);
    if let Some(node) = root.get(name) {
        return (Some(node), "");
    }
    // The DallasTemperature library's example.
    if let Some(probe) = name.strip_prefix("Temperature for ").filter(|it| it.ends_with(" is")) {
        let index = probe.split(|c: char| !c.is_ascii_digit()).rfind(|digits| !digits.is_empty());
        return (root.get("temperature"), index.filter(|index| *index != "0").unwrap_or_default());
    }
    (joined(name).and_then(|name| root.get(&name)), "")
}

/// `Wind speed` as `Wind_speed`.
pub(super) fn joined(name: &str) -> Option<heapless::String<64>> {
    let mut joined = heapless::String::new();
    for word in name.split([' ', '-', '_', '\u{a0}', '\n']).filter(|word| !word.is_empty()) {
        if !joined.is_empty() {
            joined.push('_').ok()?;
        }
        joined.push_str(word).ok()?;
    }
    Some(joined)
}
