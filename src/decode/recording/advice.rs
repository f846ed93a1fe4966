//! Telling the user which columns and keys of a recording are not read, and how to have them read.

use std::collections::BTreeSet;

use crate::decode::unread::{kind_of, other_name};
use crate::decode::{number, vocabulary};
use crate::event::{Attr, Kind, Quantity, Schema, Unit, printable};

/// At most this many names are shown for each file.
const MAX_NAMES: usize = 30;
/// And at most this many are judged.
const MAX_JUDGED: usize = 1000;

/// Words in the names of numbers that are no measurements.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &["id", "serial", "number", "no", "record", "row", "seq", "other",
    "time", "timestamp", "epoch", "year", "month", "day", "hour", "minute", "channel", "status"];

/// The names in one file that are not read, or not for certain.
pub(super) struct Advice<'a> {
    schema: &'a Schema,
    seen: BTreeSet<String>,
    /// The attributes that the user has been told to declare.
    suggested: BTreeSet<String>,
    /// Those that look like measurements, each with its cure.
    measurements: Vec<(String, String)>,
    has_more_measurements: bool,
    others: Vec<String>,
    /// The first temperature whose unit the file does not state.
    taken_as_celsius: Option<String>,
}

impl<'a> Advice<'a> {
    pub fn new(schema: &'a Schema) -> Advice<'a> {
        Advice {
            schema,
            seen: BTreeSet::new(),
            suggested: BTreeSet::new(),
            measurements: Vec::new(),
            has_more_measurements: false,
            others: Vec::new(),
            taken_as_celsius: None,
        }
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
        match self.attribute_for(described, &values) {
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

    /// The attribute to suggest, if these values under this name look like a measurement.
    fn attribute_for(&self, name: &str, values: &[&str]) -> Option<String> {
        let numbers = values.iter().filter_map(|it| number::leading_with_comma(it));
        let numbers: Vec<_> =
            numbers.filter(|(_, rest)| !rest.contains(char::is_numeric)).map(|it| it.0).collect();
        let has_states =
            values.iter().any(|it| number::state(it).is_some() || number::is_unknown(it));
        if numbers.is_empty() && !has_states {
            return None;
        }
        let own_name = vocabulary::attribute_name(name);
        let counts_rows =
            numbers.len() > 1 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
        let is_bookkeeping =
            counts_rows || own_name.split('_').any(|word| BOOKKEEPING.contains(&word));
        match vocabulary::meaning(self.schema, name) {
            // Such sums would be counted again with each row, if they were taken for `rain`.
            Some(sum) if sum.attribute == "rain" && !sum.part.is_empty() => Some(own_name),
            _ => vocabulary::suggested_attribute(self.schema, name)
                .or((!numbers.is_empty() && !is_bookkeeping).then_some(own_name)),
        }
    }

    fn cure(&mut self, name: &str, described: &str, mut attribute: String, value: &str) -> String {
        match self
            .schema
            .find(&attribute)
            .map(|attr| (attr, vocabulary::stated_unit(self.schema, attr, described)))
        {
            Some((attr, Ok(_))) => {
                return format!("add {}", field_option(self.schema, attr, name, described));
            }
            // `Battery (V)` needs an attribute of its own.
            Some((_, Err(_))) => attribute = other_name(&attribute),
            None => {}
        }
        if !self.suggested.insert(attribute.clone()) {
            attribute = format!("{attribute:.27}_{}", self.seen.len());
        }
        let key = match vocabulary::split(described).unit {
            Some(unit) => {
                format!(" with unit = {:?}", number::unit(unit).map_or(unit, |unit| unit.symbol()))
            }
            None if kind_of(value) == Kind::Boolean => " with type = \"boolean\"".to_owned(),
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

/// The option that maps a column. It asks for the unit where `described` lacks one that matters.
pub(super) fn field_option(schema: &Schema, attr: Attr, name: &str, described: &str) -> String {
    use Quantity::{Depth, RainRate, Speed, Temperature};
    let varies = matches!(
        schema[attr].unit.map(Unit::quantity),
        Some(Temperature | Speed | Depth | RainRate)
    );
    let is_unstated = vocabulary::stated_unit(schema, attr, described) == Ok(None);
    let unit = if varies && is_unstated { ":UNIT" } else { "" };
    format!("--field {}={}{unit}", schema.name(attr), quoted(name))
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
