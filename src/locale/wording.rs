//! One person's language and units, and all that is written in them.

use std::sync::Arc;

use fluent_bundle::{FluentArgs, FluentValue};
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::language::{Language, Units};
use super::translation::Translation;
use crate::event::{Attribute, Milli, Unit, Value};

#[derive(Clone)]
pub struct Locale {
    translation: Arc<Translation>,
    units: Option<Units>,
}

impl Locale {
    pub(super) fn new(translation: Arc<Translation>, units: Option<Units>) -> Locale {
        Locale { translation, units }
    }

    pub fn language(&self) -> &Language {
        &self.translation.language
    }

    /// The message `id` with its variables filled in. A number among them can choose a plural.
    pub fn text(&self, id: &str, variables: &[(&str, FluentValue)]) -> String {
        let arguments = FluentArgs::from_iter(variables.iter().cloned());
        self.translation.text(id, Some(&arguments)).unwrap_or_else(|| id.to_owned())
    }

    /// An attribute's name, as it stands within a sentence.
    pub fn attribute(&self, attribute: &Attribute) -> String {
        let translated = self.translation.text(&format!("attribute-{}", attribute.name), None);
        translated.unwrap_or_else(|| attribute.name.replace('_', " "))
    }

    /// What a profile is called: the message `profile-ID`, or else its id as words.
    pub fn title(&self, id: &str) -> String {
        self.translation.text(&format!("profile-{id}"), None).unwrap_or_else(|| {
            let mut letters = id.chars();
            let first = letters.next().into_iter().flat_map(char::to_uppercase);
            first.chain(letters.as_str().replace(['_', '-'], " ").chars()).collect()
        })
    }

    /// The unit in which this person reads an attribute.
    pub fn unit(&self, attribute: &Attribute) -> Option<Unit> {
        attribute.unit.map(|own| self.units.map_or(own, |units| units.counterpart(own)))
    }

    /// A number of an attribute in this person's unit, unless that is the attribute's own. It is
    /// rounded, as the digits that a conversion adds were never measured.
    pub fn convert(&self, attribute: &Attribute, number: Milli) -> Option<(Milli, Unit)> {
        let (own, unit) = attribute.unit.zip(self.unit(attribute)).filter(|(own, it)| own != it)?;
        let is_coarse = matches!(unit, Unit::Inches | Unit::InchesPerHour | Unit::InchOfMercury);
        let steps = if is_coarse { 100.0 } else { 10.0 };
        let rounded = (own.convert(number.to_f64(), unit)? * steps).round() / steps;
        Some((Milli::from_f64(rounded)?, unit))
    }

    pub fn decimal_mark(&self) -> &str {
        &self.translation.decimal_mark
    }

    /// Such as `79,5 °F`.
    pub fn value(&self, attribute: &Attribute, value: &Value) -> String {
        match value {
            Value::Number(number) => {
                let (number, symbol) = match self.convert(attribute, *number) {
                    Some((number, unit)) => (number, unit.symbol()),
                    None => (*number, attribute.symbol.as_str()),
                };
                let digits = number.to_string().replace('.', self.decimal_mark());
                format!("{digits} {symbol}").trim_end().to_owned()
            }
            Value::Bool(flag) => self.text(if *flag { "value-yes" } else { "value-no" }, &[]),
            Value::Text(_) => value.to_string(),
        }
    }

    /// The time of day, with the date unless that is today's.
    pub fn time(&self, time: Timestamp, now: Timestamp, timezone: &TimeZone) -> String {
        let (time, today) = (timezone.to_datetime(time), timezone.to_datetime(now).date());
        let id = if time.date() == today { "format-time" } else { "format-date-time" };
        strtime::format(self.text(id, &[]), time).unwrap_or_else(|_| format!("{time:.0}"))
    }
}
