//! The objects that are points, and what their properties mean.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bacnet_encoding::primitives::{
    ApplicationValueRef as Value, decode_application_value_ref, decode_character_string,
};
use bacnet_types::enums::{EngineeringUnits, ObjectType as Type, PropertyIdentifier as Property};
use bacnet_types::primitives::ObjectIdentifier;
use serde::Deserialize;

use super::units;
use super::wire::{Answer, Ask, Lack};
use crate::decode::{BusUnit, Cause, PointValue};
use crate::event::{Kind, nearest};

/// The bits of `status-flags` that say that the value is no measurement.
const FAULT: u8 = 0x40;
const OUT_OF_SERVICE: u8 = 0x10;
pub(super) const MAX_STATES: u32 = 1000;
/// The most bytes of a text value.
const MAX_TEXT: usize = 46;

/// Each type of point, with its name and its abbreviation.
const TYPES: [(Type, &str, &str, Nature); 14] = [
    (Type::ANALOG_INPUT, "analog-input", "ai", Nature::Analog),
    (Type::ANALOG_OUTPUT, "analog-output", "ao", Nature::Analog),
    (Type::ANALOG_VALUE, "analog-value", "av", Nature::Analog),
    (Type::BINARY_INPUT, "binary-input", "bi", Nature::Binary),
    (Type::BINARY_OUTPUT, "binary-output", "bo", Nature::Binary),
    (Type::BINARY_VALUE, "binary-value", "bv", Nature::Binary),
    (Type::MULTI_STATE_INPUT, "multi-state-input", "msi", Nature::MultiState),
    (Type::MULTI_STATE_OUTPUT, "multi-state-output", "mso", Nature::MultiState),
    (Type::MULTI_STATE_VALUE, "multi-state-value", "msv", Nature::MultiState),
    (Type::ACCUMULATOR, "accumulator", "acc", Nature::Counter),
    (Type::PULSE_CONVERTER, "pulse-converter", "pc", Nature::Analog),
    (Type::LARGE_ANALOG_VALUE, "large-analog-value", "lav", Nature::Analog),
    (Type::INTEGER_VALUE, "integer-value", "iv", Nature::Analog),
    (Type::POSITIVE_INTEGER_VALUE, "positive-integer-value", "piv", Nature::Analog),
];

/// An object whose present value can be read as a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Object {
    pub(super) id: ObjectIdentifier,
    pub(super) nature: Nature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Nature {
    Analog,
    /// Pulses, which its `scale` turns into its units.
    Counter,
    Binary,
    MultiState,
}

/// What must be known of an object before its values mean anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Description {
    pub units: Option<EngineeringUnits>,
    unit: BusUnit,
    factor: Option<f64>,
    /// The names of its states, in order.
    pub states: Box<[Arc<str>]>,
}

impl Object {
    pub(super) fn new(id: ObjectIdentifier) -> Option<Object> {
        TYPES.iter().find(|row| row.0 == id.object_type()).map(|row| Object { id, nature: row.3 })
    }

    /// The type in any usual spelling, or by its number.
    pub(super) fn parse_type(text: &str) -> Option<Type> {
        let short = TYPES.iter().find(|row| row.2.eq_ignore_ascii_case(text)).map(|row| row.0);
        short.or(text.parse().ok().map(Type::from_raw)).or(text.replace(' ', "").parse().ok())
    }

    /// The two properties that make a value.
    pub(super) fn value_asks(self) -> [Ask; 2] {
        [Property::PRESENT_VALUE, Property::STATUS_FLAGS].map(|property| Ask::of(self.id, property))
    }

    /// What [`Object::describe`] needs for an attribute of this kind, apart from `state-text`.
    pub(super) fn description_asks(self, kind: Kind) -> impl Iterator<Item = Ask> {
        let properties: &[_] = match (self.nature, kind) {
            (Nature::Analog, _) => &[Property::UNITS],
            (Nature::Counter, _) => &[Property::UNITS, Property::SCALE],
            (Nature::Binary, Kind::Text) => &[Property::INACTIVE_TEXT, Property::ACTIVE_TEXT],
            _ => &[],
        };
        properties.iter().map(move |property| Ask::of(self.id, *property))
    }

    pub(super) fn needs_state_text(self, kind: Kind) -> bool {
        self.nature == Nature::MultiState && kind != Kind::Number
    }

    /// `answers` are those to its description's asks, or the elements of `state-text`.
    pub(super) fn describe(self, answers: &[Answer]) -> Result<Description, Lack> {
        let mut lacks = answers.iter().filter_map(|answer| answer.as_ref().err());
        // Without its units, a number in °F would pass for °C.
        if let Some(lack) = lacks.find(|lack| **lack != Lack::NoProperty) {
            return Err(*lack);
        }
        if matches!(self.nature, Nature::Binary | Nature::MultiState) {
            let name =
                |answer| text(answer).map(|it| it[..it.floor_char_boundary(MAX_TEXT)].into());
            let states = answers.iter().map(|answer| name(answer).unwrap_or_default()).collect();
            return Ok(Description { states, ..Description::default() });
        }
        let units = answers.first().and_then(whole_number).map(EngineeringUnits::from_raw);
        let factor = answers.get(1).and_then(|answer| scale(answer.as_ref().ok()?));
        // A count of pulses whose worth is unknown is not in the counter's units.
        let unit = match (self.nature, factor) {
            (Nature::Counter, None) => BusUnit::Other("pulses"),
            _ => units.map(units::unit).unwrap_or_default(),
        };
        Ok(Description { units, unit, factor, states: Box::default() })
    }

    /// Its value for an attribute of this kind, from `present-value` and `status-flags`.
    pub(super) fn value(
        self,
        kind: Kind,
        about: &Description,
        value: &Answer,
        flags: &Answer,
    ) -> PointValue {
        let flags = match flags.as_ref().map(|bytes| decoded(bytes)) {
            Ok(Some(Value::BitString { data: [flags, ..], .. })) => *flags,
            Ok(_) => return PointValue::Failed(Cause::Malformed, "its status flags are damaged"),
            Err(Lack::NoProperty) => 0,
            Err(lack) => return (*lack).into(),
        };
        let number = match value.as_ref().map(|bytes| decoded(bytes)) {
            _ if flags & FAULT != 0 => return PointValue::failed(Cause::DeviceFault),
            _ if flags & OUT_OF_SERVICE != 0 => {
                return PointValue::Failed(Cause::DeviceFault, "the object is out of service");
            }
            Err(lack) => return (*lack).into(),
            Ok(Some(Value::Real(number))) => number.into(),
            Ok(Some(Value::Double(number))) => number,
            Ok(Some(Value::Unsigned(number))) => number as f64,
            Ok(Some(Value::Signed(number))) => number.into(),
            Ok(Some(Value::Enumerated(number))) => number.into(),
            Ok(Some(Value::Boolean(state))) => u8::from(state).into(),
            Ok(Some(Value::Null)) => return PointValue::failed(Cause::UnknownValue),
            Ok(_) => return PointValue::failed(Cause::WrongType),
        };
        let first = if self.nature == Nature::MultiState { 1.0 } else { 0.0 };
        let name = about.states.get((number - first) as usize);
        if let Some(name) = name.filter(|name| number >= first && !name.is_empty()) {
            return PointValue::Text(name.clone());
        }
        match (self.nature, kind) {
            (Nature::Analog | Nature::Counter, _) => {
                PointValue::Number(number * about.factor.unwrap_or(1.0), about.unit)
            }
            // State 1 is as often "off" as "on".
            (Nature::MultiState, Kind::Boolean) => PointValue::Failed(
                Cause::WrongType,
                "the state has no name that says true or false",
            ),
            (Nature::Binary, Kind::Text) => {
                PointValue::Text(if number == 0.0 { "inactive" } else { "active" }.into())
            }
            _ => PointValue::Number(number, BusUnit::Other("")),
        }
    }
}

impl Description {
    pub fn unit(&self) -> BusUnit {
        self.unit
    }
}

impl From<Lack> for PointValue {
    fn from(lack: Lack) -> PointValue {
        match lack {
            Lack::NoObject => {
                PointValue::Failed(Cause::UnknownValue, "the device has no such object")
            }
            Lack::NoProperty | Lack::Refused => {
                PointValue::Failed(Cause::UnknownValue, "the device refuses to read the object")
            }
            Lack::Unanswered => PointValue::NO_REPLY,
        }
    }
}

fn decoded(bytes: &[u8]) -> Option<Value<'_>> {
    Some(decode_application_value_ref(bytes, 0).ok()?.0)
}

pub(super) fn whole_number(answer: &Answer) -> Option<u32> {
    match decoded(answer.as_ref().ok()?)? {
        Value::Unsigned(number) => number.try_into().ok(),
        Value::Enumerated(number) => Some(number),
        _ => None,
    }
}

pub(super) fn object_id(answer: &Answer) -> Option<ObjectIdentifier> {
    const OBJECT_ID_TAG: u8 = 0xc4;
    ObjectIdentifier::decode(answer.as_ref().ok()?.strip_prefix(&[OBJECT_ID_TAG])?).ok()
}

pub(super) fn text(answer: &Answer) -> Option<String> {
    let bytes = answer.as_ref().ok()?;
    let (_, start) = bacnet_encoding::tags::decode_tag(bytes, 0).ok()?;
    let contents = bytes.get(start..)?;
    // Before 2010, character set 0 was ASCII, which devices filled up with Latin-1.
    let latin = || Some(contents.strip_prefix(&[0])?.iter().copied().map(char::from).collect());
    let text: String = decode_character_string(contents).ok().or_else(latin)?;
    Some(text.trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned())
}

/// An accumulator's `scale` is a factor, or a power of ten.
fn scale(bytes: &[u8]) -> Option<f64> {
    use bacnet_encoding::primitives::{decode_real, decode_signed};
    let (tag, start) = bacnet_encoding::tags::decode_tag(bytes, 0).ok()?;
    let contents = bytes.get(start..)?;
    match tag.number {
        0 => decode_real(contents).ok().map(f64::from),
        _ => decode_signed(contents).ok().map(|power| 10_f64.powi(power)),
    }
}

impl FromStr for Object {
    type Err = String;

    fn from_str(text: &str) -> Result<Object, String> {
        let stem = text.trim().trim_end_matches(|c: char| c.is_ascii_digit());
        let (name, number) =
            (stem.trim_end_matches([':', ',', ' ', '-', '_']), &text.trim()[stem.len()..]);
        let Some(kind) = Object::parse_type(name).filter(|_| !number.is_empty()) else {
            return Err(match nearest(name, TYPES.map(|row| row.1)) {
                Some(near) => format!(
                    "expected a type and a number; did you mean \"{near}:{}\"?",
                    if number.is_empty() { "1" } else { number }
                ),
                None => "expected a type and a number, like \"analog-input:1\"".to_owned(),
            });
        };
        let id = number
            .parse()
            .ok()
            .and_then(|number| ObjectIdentifier::new_addressable(kind, number).ok());
        let id = id.ok_or("an object's number is at most 4194302")?;
        Object::new(id)
            .ok_or_else(|| format!("eaves reads the types {}", TYPES.map(|row| row.1).join(", ")))
    }
}

impl TryFrom<String> for Object {
    type Error = String;

    fn try_from(text: String) -> Result<Object, String> {
        text.parse()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = TYPES.iter().find(|row| row.0 == self.id.object_type()).map_or("", |row| row.1);
        write!(f, "{name}:{}", self.id.instance_number())
    }
}
