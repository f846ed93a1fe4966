//! Converts one raw value into an attribute's value.

use super::refusal::Fault;
use super::{Cause, number};
use crate::event::{Attr, Kind, Milli, Schema, Unit, Value};

/// Where an attribute's value is in a message, and how to read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub attr: Attr,
    /// A key, a column, or a path such as `env.temp`. Without one, the field adjusts the keys that
    /// the format has for the attribute.
    pub from: Option<String>,
    /// The unit after `scale` and `offset`, unless the message says its own.
    pub unit: Option<Unit>,
    pub scale: f64,
    pub offset: f64,
    pub invert: bool,
    /// Raw numbers that mean a fault.
    pub faults: Vec<f64>,
    /// The raw number at which a rain counter is back at zero.
    pub wrap: Option<f64>,
    /// Whether a rain counter starts over each day.
    pub daily: bool,
}

/// How a rain counter falls, other than by a fault or a reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    /// The total in millimetres at which it is back at zero.
    pub wrap: Option<Milli>,
    pub daily: bool,
}

/// A value as it stands in a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Raw<T> {
    /// With the unit that the message gives it.
    Number(f64, Option<Unit>),
    Bool(bool),
    Text(T),
    /// Something that can be no attribute's value, and why.
    Bad(Cause),
}

impl<T> Raw<T> {
    #[inline(always)]
    pub fn map_text<U>(self, convert: impl FnOnce(T) -> U) -> Raw<U> {
        match self {
            Raw::Number(number, unit) => Raw::Number(number, unit),
            Raw::Bool(flag) => Raw::Bool(flag),
            Raw::Text(text) => Raw::Text(convert(text)),
            Raw::Bad(cause) => Raw::Bad(cause),
        }
    }
}

impl Counter {
    pub(super) fn or(self, other: Counter) -> Counter {
        Counter { wrap: self.wrap.or(other.wrap), daily: self.daily || other.daily }
    }
}

impl Field {
    /// A `from` that matches every key.
    pub const ANY_KEY: &str = "*";

    pub fn new(attr: Attr) -> Field {
        Field {
            attr,
            from: None,
            unit: None,
            scale: 1.0,
            offset: 0.0,
            invert: false,
            faults: Vec::new(),
            wrap: None,
            daily: false,
        }
    }

    pub(super) fn counter(&self, schema: &Schema) -> Counter {
        let millimetres = |raw| schema[self.attr].measure(raw * self.scale, self.unit).ok();
        Counter { wrap: self.wrap.and_then(millimetres), daily: self.daily }
    }

    /// The value, if `raw` is a plain number and a good one.
    #[inline(always)]
    pub(super) fn usual_number(&self, schema: &Schema, raw: Raw<&str>) -> Option<Milli> {
        let (number, unit) = match raw {
            Raw::Number(number, unit) => (number, unit),
            Raw::Text(text) => {
                (number::plain(text.as_bytes()).filter(|it| it.1 == text.len())?.0, None)
            }
            _ => return None,
        };
        self.number(schema, number, unit).ok()
    }

    #[inline(never)]
    pub(super) fn value(&self, schema: &Schema, raw: Raw<&str>) -> Result<Value, Fault> {
        match (schema[self.attr].kind, raw) {
            (Kind::Number, Raw::Number(number, unit)) => {
                let fault = |cause| Fault::from(cause).of(self.attr, Some(number));
                self.number(schema, number, unit).map(Value::Number).map_err(fault)
            }
            (kind, raw) => self.other_value(schema, kind, raw),
        }
    }

    #[inline(always)]
    pub(super) fn number(
        &self,
        schema: &Schema,
        number: f64,
        unit: Option<Unit>,
    ) -> Result<Milli, Cause> {
        if !self.faults.is_empty() && self.faults.contains(&number) {
            return Err(Cause::DeviceFault);
        }
        Ok(schema[self.attr].measure(number * self.scale + self.offset, unit.or(self.unit))?)
    }

    fn other_value(&self, schema: &Schema, kind: Kind, raw: Raw<&str>) -> Result<Value, Fault> {
        let fault = |cause: Cause| Fault::from(cause).of(self.attr, None);
        let flag = |flag: bool| Value::Bool(flag != self.invert);
        match (kind, raw.map_text(str::trim)) {
            (_, Raw::Bad(cause)) => Err(fault(cause)),
            (_, Raw::Number(number, _)) if self.faults.contains(&number) => {
                Err(fault(Cause::DeviceFault))
            }
            (_, Raw::Number(number, _)) if !number.is_finite() => Err(fault(Cause::UnknownValue)),
            (Kind::Text, Raw::Text("")) => Err(fault(Cause::UnknownValue)),
            (Kind::Text, Raw::Text(text)) => text_value(text).ok_or(fault(Cause::TooLong)),
            (Kind::Text, Raw::Bool(flag)) => text_value(flag).ok_or(fault(Cause::TooLong)),
            (Kind::Text, Raw::Number(number, _)) => text_value(number).ok_or(fault(Cause::TooLong)),
            (Kind::Boolean, Raw::Bool(state)) => Ok(flag(state)),
            (Kind::Boolean, Raw::Number(number, _)) if number == 0.0 || number == 1.0 => {
                Ok(flag(number == 1.0))
            }
            // Many motion sensors send how many movements they have counted.
            (Kind::Boolean, Raw::Number(count, None))
                if self.attr == Attr::OCCUPIED && count > 0.0 && count.fract() == 0.0 =>
            {
                Ok(flag(true))
            }
            (_, Raw::Text(text)) => match (number::leading_with_comma(text), number::state(text)) {
                (Some((number, "")), _) => self.value(schema, Raw::Number(number, None)),
                (Some((number, rest)), _) => match number::unit(rest) {
                    Some(unit) => self.value(schema, Raw::Number(number, Some(unit))),
                    None if rest.trim() == schema[self.attr].symbol => {
                        self.value(schema, Raw::Number(number, None))
                    }
                    None if rest.starts_with(',') => Err(fault(Cause::Ambiguous)),
                    None => Err(fault(Cause::WrongUnit)),
                },
                (None, Some(state)) => self.value(schema, Raw::Bool(state)),
                (None, None) if number::is_unknown(text) => Err(fault(Cause::UnknownValue)),
                (None, None) => Err(fault(Cause::WrongType)),
            },
            // A tipping bucket's contact, of which each closing is one tip.
            (Kind::Number, Raw::Bool(tipped)) if self.attr == Attr::RAIN && self.scale != 1.0 => {
                self.value(schema, Raw::Number(f64::from(tipped != self.invert), None))
            }
            _ => Err(fault(Cause::WrongType)),
        }
    }
}

fn text_value(text: impl std::fmt::Display) -> Option<Value> {
    let mut value = crate::event::Text::new();
    std::fmt::Write::write_fmt(&mut value, format_args!("{text}")).ok()?;
    Some(Value::Text(value))
}
