//! Which unit a value is in, for every format, for points and for recordings.
//!
//! The first of these that says anything decides:
//!
//! 1. the message, where the unit comes with the value: `"19 °C"`, or Tasmota's `TempUnit`;
//! 2. the `unit` of a field that names its key;
//! 3. the name of the key or column: `temperature_F`;
//! 4. the `unit` of a field for all of an attribute's keys, and then the source's `unit`;
//! 5. the format's convention, which a message may choose among: WeeWX's `usUnits`;
//! 6. the attribute's own unit.
//!
//! The first is applied to each value, by [`Field`]. The others are settled here, once for each key.

use super::{Field, vocabulary};
use crate::event::{Attr, Schema, Unit};

/// What is known about the unit of one key's values.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    /// From the field that names this key.
    pub own_setting: Option<Unit>,
    pub name: Option<Unit>,
    /// From a setting for more keys than this one.
    pub general_setting: Option<Unit>,
    pub convention: Option<Unit>,
}

impl Evidence {
    /// The unit, if the configuration or the key's name fixes it.
    pub fn fixed(&self) -> Option<Unit> {
        self.own_setting.or(self.name).or(self.general_setting)
    }

    pub fn unit(&self) -> Option<Unit> {
        self.fixed().or(self.convention)
    }
}

/// The one of `units` in which an attribute's values can be given.
pub(super) fn fitting(schema: &Schema, attr: Attr, units: &[Unit]) -> Option<Unit> {
    let quantity = schema[attr].unit?.quantity();
    units.iter().copied().find(|unit| unit.quantity() == quantity)
}

/// Whether two labels surely differ, as mV and V do. Labels are spelt in too many ways to say more.
pub(super) fn differ_by_prefix(a: &str, b: &str) -> bool {
    let is_multiple = |larger: &str, base: &str| {
        !base.is_empty() && larger.strip_prefix(['m', 'k', 'M']) == Some(base)
    };
    is_multiple(a, b) || is_multiple(b, a)
}

/// The unit that the key of a field has in its name, unless the field's `scale` converts from it.
pub(super) fn in_name(schema: &Schema, field: &Field, key: &str) -> Option<Unit> {
    let last_step = key.rsplit('.').next().unwrap_or(key);
    let named = vocabulary::stated_unit(schema, field.attr, last_step).ok()??;
    let own = schema[field.attr].unit?;
    let factor = named.convert(1.0, own)? - named.convert(0.0, own)?;
    let is_converted = named != own
        && (field.scale / factor - 1.0).abs() < 0.01
        && (field.scale, field.offset) != (1.0, 0.0);
    (!is_converted).then_some(named)
}
