//! What kind of value a term has, and in which unit.

use std::fmt;

use crate::engine::Key;
use crate::event::{Attribute, Kind, Milli, Quantity, Unit};
use crate::time::Span;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Measure {
    Truth,
    Text,
    /// A count, or an attribute that was declared without a unit.
    Plain,
    /// A product or quotient whose unit has no name here. It fits with any other number.
    Derived,
    /// A duration, in seconds.
    Time,
    Unit(Unit),
    /// A difference of temperatures, which converts without the offset between their scales.
    Difference(Unit),
    /// A declared unit that does not convert, such as `µg/m³`.
    Label(Box<str>),
}

impl Measure {
    pub(super) fn of(attribute: &Attribute) -> Measure {
        match (attribute.kind, attribute.unit) {
            (Kind::Boolean, _) => Measure::Truth,
            (Kind::Text, _) => Measure::Text,
            (_, Some(unit)) => Measure::Unit(unit),
            _ if attribute.symbol.is_empty() => Measure::Plain,
            _ => Measure::Label(attribute.symbol.as_str().into()),
        }
    }

    /// Its unit, if it is a temperature.
    pub(super) fn temperature(&self) -> Option<Unit> {
        match self {
            Measure::Unit(unit) if unit.quantity() == Quantity::Temperature => Some(*unit),
            _ => None,
        }
    }

    /// The measure of one such value less another.
    pub(super) fn difference(self) -> Measure {
        self.temperature().map_or(self, Measure::Difference)
    }

    /// What is printed after a number.
    pub fn symbol(&self) -> &str {
        match self {
            Measure::Difference(Unit::Celsius) => "K",
            Measure::Unit(Unit::Ratio) => "",
            Measure::Unit(unit) | Measure::Difference(unit) => unit.symbol(),
            Measure::Label(label) => label,
            Measure::Time => "s",
            _ => "",
        }
    }

    pub fn show(&self, key: Key) -> String {
        match (self, self.symbol()) {
            (Measure::Truth, _) => (key != 0).to_string(),
            (Measure::Text, _) => "text".to_owned(),
            (Measure::Time, _) => duration(Span(key)).to_string(),
            (_, "") => Milli(key).to_string(),
            (_, symbol) => format!("{} {symbol}", Milli(key)),
        }
    }
}

/// A duration as a condition states it: `7d` rather than `168h`.
pub(super) fn duration(span: Span) -> impl fmt::Display {
    const DAY: i64 = Span::hours(24).0;
    fmt::from_fn(move |f| match (if span.0 < 0 { "-" } else { "" }, span.0.saturating_abs()) {
        (sign, length) if length > DAY && length % DAY == 0 => write!(f, "{sign}{}d", length / DAY),
        (sign, length) => write!(f, "{sign}{}", Span(length)),
    })
}
