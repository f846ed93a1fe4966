//! The attributes that a gateway knows, and which values each can really have.

use super::{Attr, AttrSet, Milli, Unit, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Number,
    #[serde(alias = "bool")]
    Boolean,
    #[serde(alias = "string")]
    Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub name: String,
    pub kind: Kind,
    /// The unit of its values, if that is one which converts.
    pub unit: Option<Unit>,
    /// What is printed after a value: the unit's symbol, or a declared label such as `µg/m³`.
    pub symbol: String,
    pub min: f64,
    pub max: f64,
}

/// The built-in attributes, followed by those that the configuration declares.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    attributes: Vec<Attribute>,
    /// The built-in attributes that give way to a declaration, and have not yet done so.
    replaceable: AttrSet,
    /// Attributes that a reload has taken out. They keep their numbers, which may still be in use.
    withdrawn: AttrSet,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAttribute {
    #[error(
        "a name is lower-case letters, digits and `_`, starts with a letter, and is at most 32 long"
    )]
    Spelling,
    #[error("this name is taken by a built-in attribute or a word of the condition language")]
    Taken,
    #[error("there is room for {} attributes, the built-in ones included", Schema::MAX)]
    Full,
}

/// Why a number is not a value of an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Implausible {
    #[error("the attribute is not a number")]
    WrongType,
    #[error("the unit measures something else")]
    WrongUnit,
    #[error("the value is not a finite number")]
    NotFinite,
    #[error("the value is impossible")]
    OutOfRange,
}

macro_rules! built_in {
    ($($index:literal $constant:ident $name:literal $kind:ident $unit:expr, $range:expr;)+) => {
        impl Attr { $(pub const $constant: Attr = Attr($index);)+ }

        const BUILT_IN: &[(&str, Kind, Option<Unit>, std::ops::RangeInclusive<f64>)] =
            &[$(($name, Kind::$kind, $unit, $range)),+];
    };
}

// The ranges include a boiler's flue and the world's weather records, and exclude the fault
// codes of common sensors (-100, -127, 999, 3276).
built_in! {
    0 TEMPERATURE "temperature" Number Some(Unit::Celsius), -90.0..=300.0;
    1 HUMIDITY "humidity" Number Some(Unit::Percent), 0.0..=100.0;
    2 PRESSURE "pressure" Number Some(Unit::Hectopascal), 300.0..=1200.0;
    3 CO2 "co2" Number Some(Unit::Ppm), 1.0..=50_000.0;
    4 WIND_SPEED "wind_speed" Number Some(Unit::MetresPerSecond), 0.0..=120.0;
    5 ILLUMINANCE "illuminance" Number Some(Unit::Lux), 0.0..=300_000.0;
    6 BATTERY "battery" Number Some(Unit::Percent), 0.0..=100.0;
    7 RAIN_TOTAL "rain_total" Number Some(Unit::Millimetres), 0.0..=1e7;
    8 RAIN "rain" Number Some(Unit::Millimetres), 0.0..=2000.0;
    9 RAIN_RATE "rain_rate" Number Some(Unit::MillimetresPerHour), 0.0..=2500.0;
    10 RAIN_1H "rain_1h" Number Some(Unit::Millimetres), 0.0..=500.0;
    11 RAIN_24H "rain_24h" Number Some(Unit::Millimetres), 0.0..=2000.0;
    12 RAINING "raining" Boolean None, 0.0..=1.0;
    13 OPEN "open" Boolean None, 0.0..=1.0;
    14 OCCUPIED "occupied" Boolean None, 0.0..=1.0;
    15 ONLINE "online" Boolean None, 0.0..=1.0;
    16 FAULTY "faulty" Boolean None, 0.0..=1.0;
    // From here on, attributes go by their names on links and in formats, as declared ones do.
    17 FLOOD "flood" Boolean None, 0.0..=1.0;
    18 SETPOINT "setpoint" Number Some(Unit::Celsius), -90.0..=300.0;
    19 GATEWAY_TROUBLE "gateway_trouble" Boolean None, 0.0..=1.0;
}

impl Attr {
    pub fn is_built_in(self) -> bool {
        usize::from(self.0) < BUILT_IN.len()
    }
}

/// Words that mean something else in an event, a condition or a message.
const RESERVED: &[&str] = &[
    "time",
    "sensor",
    "zone",
    "gateway",
    "occupant",
    "profile",
    "and",
    "or",
    "not",
    "in",
    "between",
    "true",
    "false",
    "retained",
    "retained_edition",
];

impl AttrSet {
    /// What the gateway says of each sensor.
    pub const HEALTH: AttrSet = AttrSet::of(Attr::ONLINE).union(AttrSet::of(Attr::FAULTY));
    /// The attributes that no device may send.
    pub const SET_BY_GATEWAY: AttrSet = AttrSet::HEALTH.union(AttrSet::of(Attr::GATEWAY_TROUBLE));
}

impl Attribute {
    /// An attribute with no limits. `symbol` may be a known unit, any other label, or empty.
    pub fn new(name: &str, kind: Kind, symbol: &str) -> Attribute {
        let unit = Unit::parse(symbol);
        // A meter's unit stays as it is declared: linked gateways compare the spelling, and to an
        // older one it is only a label.
        let respelt = unit.filter(|unit| !unit.quantity().is_metered());
        Attribute {
            name: name.to_owned(),
            kind,
            unit,
            symbol: respelt.map_or(symbol, |unit| unit.symbol()).to_owned(),
            min: -Milli::LIMIT,
            max: Milli::LIMIT,
        }
    }

    /// Converts to the attribute's unit and rounds, as readings and thresholds both are.
    pub fn convert(&self, number: f64, unit: Option<Unit>) -> Result<Milli, Implausible> {
        rounded(self.in_own_unit(number, unit)?)
    }

    #[inline(always)]
    fn in_own_unit(&self, number: f64, unit: Option<Unit>) -> Result<f64, Implausible> {
        match unit {
            _ if self.kind != Kind::Number => Err(Implausible::WrongType),
            None => Ok(number),
            Some(unit) => {
                self.unit.and_then(|own| unit.convert(number, own)).ok_or(Implausible::WrongUnit)
            }
        }
    }

    /// A sensor's number as a value, unless no working sensor could have measured it.
    #[inline(always)]
    pub fn measure(&self, number: f64, unit: Option<Unit>) -> Result<Milli, Implausible> {
        let converted = self.in_own_unit(number, unit)?;
        let value = rounded(converted)?;
        // Rounding matters only within a thousandth of a limit. Testing the unrounded number first
        // keeps the conversion back from `Milli` off the usual path.
        let possible = (self.min + 0.001..self.max - 0.001).contains(&converted)
            || (self.min..=self.max).contains(&value.to_f64());
        match possible {
            true => Ok(value),
            false => self.saturated(converted).ok_or(Implausible::OutOfRange),
        }
    }

    /// A wet hygrometer and a fresh battery read a few points over 100 %, which means full.
    #[cold]
    fn saturated(&self, number: f64) -> Option<Milli> {
        let is_share = self.unit == Some(Unit::Percent) && self.max == 100.0;
        (is_share && (100.0..=105.0).contains(&number)).then_some(Milli(100_000))
    }

    /// A value as people read it: `26.4 °C`.
    pub fn show<'a>(&'a self, value: &'a Value) -> impl std::fmt::Display + 'a {
        std::fmt::from_fn(move |f| match self.symbol.as_str() {
            "" => write!(f, "{value}"),
            symbol => write!(f, "{value} {symbol}"),
        })
    }
}

#[inline(always)]
fn rounded(number: f64) -> Result<Milli, Implausible> {
    let cause =
        || if number.is_finite() { Implausible::OutOfRange } else { Implausible::NotFinite };
    Milli::from_f64(number).ok_or_else(cause)
}

impl Default for Schema {
    fn default() -> Schema {
        let attributes = BUILT_IN.iter().map(|(name, kind, unit, range)| Attribute {
            min: *range.start(),
            max: *range.end(),
            ..Attribute::new(name, *kind, unit.map_or("", Unit::symbol))
        });
        let replaceable = [Attr::FLOOD, Attr::SETPOINT].into_iter().collect();
        Schema { attributes: attributes.collect(), replaceable, withdrawn: AttrSet::EMPTY }
    }
}

impl Schema {
    pub const MAX: usize = 256;

    pub fn declare(&mut self, attribute: Attribute) -> Result<Attr, BadAttribute> {
        let name = attribute.name.as_str();
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let starts_well = name.starts_with(|c: char| c.is_ascii_lowercase());
        if !starts_well || name.len() > 32 || !name.chars().all(allowed) {
            return Err(BadAttribute::Spelling);
        }
        // `flood` and `setpoint` give way to a declaration of the same name.
        if let Some(attr) = self.find(name).filter(|attr| self.replaceable.contains(*attr)) {
            self.replaceable.remove(attr);
            self.attributes[usize::from(attr.0)] = attribute;
            return Ok(attr);
        }
        if RESERVED.contains(&name) || self.find(name).is_some() {
            return Err(BadAttribute::Taken);
        }
        if self.attributes.len() == Schema::MAX {
            return Err(BadAttribute::Full);
        }
        self.attributes.push(attribute);
        Ok(Attr((self.attributes.len() - 1) as u8))
    }

    /// The same attributes, with the numbers that they have in a `running` gateway, so that all
    /// which holds such numbers stays right. `None` if there are too few numbers left for that.
    pub fn numbered_like(&self, running: &Schema) -> Option<Schema> {
        let all = (0..running.attributes.len()).map(|index| Attr(index as u8)).collect();
        let mut schema = Schema { withdrawn: all, ..running.clone() };
        for (_, attribute) in self.iter() {
            match running.attributes.iter().position(|known| known.name == attribute.name) {
                Some(index) => {
                    schema.attributes[index] = attribute.clone();
                    schema.withdrawn.remove(Attr(index as u8));
                }
                None => schema.attributes.push(attribute.clone()),
            }
        }
        (schema.attributes.len() <= Schema::MAX).then_some(schema)
    }

    /// Whether every number of `earlier` stands for the same name here.
    pub fn continues(&self, earlier: &Schema) -> bool {
        self.attributes.len() >= earlier.attributes.len()
            && earlier
                .attributes
                .iter()
                .zip(&self.attributes)
                .all(|(old, new)| old.name == new.name)
    }

    /// The attributes of `earlier` whose values mean nothing here, as they have been taken out or
    /// have another type or unit. This schema must [continue](Schema::continues) that one.
    pub fn invalidated_since(&self, earlier: &Schema) -> AttrSet {
        let is_changed = |attr: Attr, old: &Attribute| {
            (old.kind, &old.symbol) != (self[attr].kind, &self[attr].symbol)
        };
        let changed = earlier
            .iter()
            .filter(|(attr, old)| self.withdrawn.contains(*attr) || is_changed(*attr, old));
        changed.map(|(attr, _)| attr).collect()
    }

    /// The attribute of this name, in any letter case.
    pub fn find(&self, name: &str) -> Option<Attr> {
        self.iter().find(|(_, known)| known.name.eq_ignore_ascii_case(name)).map(|(attr, _)| attr)
    }

    /// Like [`Schema::find`], with an error that says what was probably meant.
    pub fn require(&self, name: &str) -> Result<Attr, String> {
        self.find(name).ok_or_else(|| {
            let names = self.iter().map(|(_, known)| known.name.as_str());
            match super::nearest(name, names.clone()) {
                Some(near) => format!("unknown attribute {name:?}; did you mean `{near}`?"),
                None => {
                    let known = names.collect::<Vec<_>>().join(", ");
                    let more = "an [attribute.NAME] table declares more";
                    format!("unknown attribute {name:?}; there are {known}, and {more}")
                }
            }
        })
    }

    pub fn name(&self, attr: Attr) -> &str {
        &self[attr].name
    }

    pub fn iter(&self) -> impl Iterator<Item = (Attr, &Attribute)> + Clone {
        let all =
            self.attributes.iter().enumerate().map(|(index, known)| (Attr(index as u8), known));
        all.filter(|(attr, _)| !self.withdrawn.contains(*attr))
    }
}

impl std::ops::Index<Attr> for Schema {
    type Output = Attribute;
    fn index(&self, attr: Attr) -> &Attribute {
        &self.attributes[usize::from(attr.0)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_converted_reading_equals_the_same_temperature_in_celsius() {
        let schema = Schema::default();
        let measured = schema[Attr::TEMPERATURE].measure(78.8, Some(Unit::Fahrenheit));
        assert_eq!(measured, Ok(Milli(26_000)));
    }

    #[test]
    fn impossible_values_are_refused_with_their_cause() {
        let schema = Schema::default();
        let temperature = &schema[Attr::TEMPERATURE];
        assert_eq!(temperature.measure(-127.0, None), Err(Implausible::OutOfRange));
        assert_eq!(temperature.measure(f64::NAN, None), Err(Implausible::NotFinite));
        assert_eq!(temperature.measure(1.0, Some(Unit::Inches)), Err(Implausible::WrongUnit));
        assert_eq!(schema[Attr::HUMIDITY].measure(140.0, None), Err(Implausible::OutOfRange));
        assert_eq!(schema[Attr::OPEN].measure(1.0, None), Err(Implausible::WrongType));
    }

    #[test]
    fn declared_attributes_fill_the_schema_and_no_more() {
        let mut schema = Schema::default();
        let mut declare = |name: &str| schema.declare(Attribute::new(name, Kind::Number, ""));
        assert_eq!(declare("zone"), Err(BadAttribute::Taken));
        assert_eq!(declare("PM 2.5"), Err(BadAttribute::Spelling));
        for index in BUILT_IN.len()..Schema::MAX {
            assert_eq!(declare(&format!("a{index}")), Ok(Attr(index as u8)));
        }
        assert_eq!(declare("flood"), Ok(Attr::FLOOD));
        assert_eq!(declare("more"), Err(BadAttribute::Full));
    }
}
