//! One person's language and units, and all that is written in them.

use std::borrow::Cow;
use std::sync::Arc;

use fluent_bundle::{FluentArgs, FluentValue};
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::language::{Language, Units};
use super::phrase::{Part, Phrase};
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
        self.optional_text(id, variables).unwrap_or_else(|| id.to_owned())
    }

    /// The same for a message that a language need not have.
    pub fn optional_text(&self, id: &str, variables: &[(&str, FluentValue)]) -> Option<String> {
        self.translation.text(id, &FluentArgs::from_iter(variables.iter().cloned()))
    }

    pub fn phrase(&self, phrase: Phrase) -> &[Part] {
        &self.translation.phrases[phrase as usize]
    }

    /// An attribute's name, as it stands within a sentence.
    pub fn attribute(&self, attribute: &Attribute) -> Cow<'_, str> {
        let words = self.translation.attributes.get(attribute.name.as_str());
        let translated = words.and_then(|words| words.name.as_deref());
        translated.map_or_else(|| attribute.name.replace('_', " ").into(), Cow::from)
    }

    /// What a sensor with this value of a boolean attribute is or does, such as "is open".
    pub fn state(&self, attribute: &Attribute, value: bool) -> Option<&str> {
        let words = self.translation.attributes.get(attribute.name.as_str())?;
        if value { words.when_true.as_deref() } else { words.when_false.as_deref() }
    }

    /// What a profile is called: the message `profile-ID`, or else its id as words.
    pub fn title(&self, id: &str) -> String {
        let mut title = String::new();
        self.write_title(id, |text| title.push_str(text));
        title
    }

    /// Hands [`Locale::title`] to `write` in pieces.
    #[inline]
    pub fn write_title(&self, id: &str, mut write: impl FnMut(&str)) {
        if let Some(title) = self.translation.titles.get(id) {
            return write(title);
        }
        let mut letters = id.chars();
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        first.for_each(|capital| write(capital.encode_utf8(&mut [0; 4])));
        for (index, word) in letters.as_str().split(['_', '-']).enumerate() {
            write(if index > 0 { " " } else { "" });
            write(word);
        }
    }

    /// The unit in which this person reads an attribute.
    pub fn unit(&self, attribute: &Attribute) -> Option<Unit> {
        attribute.unit.map(|own| self.units.map_or(own, |units| units.counterpart(own)))
    }

    /// A number of an attribute in this person's unit, unless that is the attribute's own.
    pub fn convert(&self, attribute: &Attribute, number: Milli) -> Option<(Milli, Unit)> {
        self.convert_from(attribute.unit?, number, Unit::convert)
    }

    /// The same for a number in the unit `own`, by [`Unit::convert`] or [`Unit::convert_difference`].
    /// It is rounded, as the digits that a conversion adds were never measured.
    pub fn convert_from(
        &self,
        own: Unit,
        number: Milli,
        conversion: fn(Unit, f64, Unit) -> Option<f64>,
    ) -> Option<(Milli, Unit)> {
        use Unit::{InchOfMercury, InchOfWater, Inches, InchesPerHour};
        let unit = Some(self.units?.counterpart(own)).filter(|unit| *unit != own)?;
        let is_large = matches!(unit, Inches | InchesPerHour | InchOfMercury | InchOfWater);
        let steps = if is_large { 100.0 } else { 10.0 };
        let rounded = (conversion(own, number.to_f64(), unit)? * steps).round() / steps;
        Some((Milli::from_f64(rounded)?, unit))
    }

    pub fn decimal_mark(&self) -> &str {
        &self.translation.decimal_mark
    }

    /// Hands a number to `write` in pieces.
    #[inline]
    pub fn write_number(&self, number: Milli, mut write: impl FnMut(&str)) {
        let mut buffer = [0; 24];
        let digits = str::from_utf8(number.digits(&mut buffer)).unwrap_or_default();
        for (index, part) in digits.split('.').enumerate() {
            write(if index > 0 { self.decimal_mark() } else { "" });
            write(part);
        }
    }

    /// Such as `79,5 °F`.
    pub fn value(&self, attribute: &Attribute, value: &Value) -> String {
        match value {
            Value::Number(number) => {
                let mut digits = String::new();
                let (converted, unit) = self.convert(attribute, *number).unzip();
                self.write_number(converted.unwrap_or(*number), |text| digits.push_str(text));
                let symbol = unit.map_or(&*attribute.symbol, |unit| unit.symbol());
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
