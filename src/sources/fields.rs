//! The keys that several kinds of source share, and that `[recording]` shares with them.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::decode::Field;
use crate::event::{Attr, AttrSet, Kind, Schema, Unit};
use crate::table::Table;
use crate::time::Span;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Resets {
    Daily,
    Never,
}

pub(crate) fn silence_limit(table: &mut Table) -> Option<Span> {
    let limit = table.get("stale_after");
    if limit == Some(Span::ZERO) {
        table.error("stale_after", "`stale_after` must be longer than no time at all");
    }
    limit
}

/// How often a device is asked for a reading, unless `poll` says otherwise.
pub(super) const USUAL_POLL: Span = Span::seconds(10);

pub(super) fn poll(table: &mut Table) -> Option<Span> {
    let poll = table.get("poll");
    if poll.is_some_and(|poll| poll < Span(10)) {
        table.error("poll", "`poll` is at least \"10ms\"");
    }
    poll
}

pub(super) fn timeout(table: &mut Table, usual: Span) -> Span {
    let timeout = table.get("timeout").unwrap_or(usual);
    if !(Span(10)..=Span::minutes(1)).contains(&timeout) {
        table.error("timeout", "`timeout` is between \"10ms\" and \"1m\"");
    }
    timeout
}

#[cfg(any(feature = "bacnet", feature = "modbus-tcp"))]
pub(super) fn host(
    table: &mut Table,
    key: &'static str,
    usual_port: u16,
) -> Option<super::host::Host> {
    let text: String = table.get(key)?;
    table.check(key, super::host::Host::parse(&text, usual_port))
}

/// A whole number within `range`.
pub(super) fn within(
    table: &mut Table,
    key: &'static str,
    range: RangeInclusive<i64>,
) -> Option<i64> {
    let number = table.get::<i64>(key)?;
    let wrong = || format!("`{key}` is a number from {} to {}", range.start(), range.end());
    table.check(key, range.contains(&number).then_some(number).ok_or_else(wrong))
}

pub(crate) fn units(table: &mut Table) -> Vec<Unit> {
    let units: Vec<Unit> = table.list("unit");
    for (at, unit) in units.iter().enumerate() {
        if let Some(other) = units[..at].iter().find(|other| other.quantity() == unit.quantity()) {
            table.error("unit", format!("{other} and {unit} measure the same; keep one"));
        }
    }
    units
}

/// Reads `fields`, where each attribute has a key as text or a table of details. `more` reads what
/// the transport adds to such a table.
pub(crate) fn fields(
    table: &mut Table,
    schema: &Schema,
    mut more: impl FnMut(&mut Table, &mut Field),
) -> Vec<Field> {
    let read = |fields: &mut Table| {
        let names = fields.keys();
        let read_one = |name: &str| {
            let attr = fields.check(name, sent_attribute(schema, name))?;
            if !fields.is_table(name) {
                let from = fields.entry::<String>(name)?;
                return Some(Field { from: fields.check(name, key(from)), ..Field::new(attr) });
            }
            fields.entry_table(name, |table| {
                let mut field = field(table, attr, schema);
                more(table, &mut field);
                field
            })
        };
        names.filter_map(read_one).collect()
    };
    table.table("fields", read).unwrap_or_default()
}

/// The attribute of this name, if a device may send it.
pub fn sent_attribute(schema: &Schema, name: &str) -> Result<Attr, String> {
    match schema.require(name)? {
        attr if AttrSet::HEALTH.contains(attr) => Err(format!("only the gateway sets `{name}`")),
        attr => Ok(attr),
    }
}

/// The unit, if the attribute's values can be given in it.
pub fn fitting_unit(schema: &Schema, attr: Attr, unit: Unit) -> Result<Unit, String> {
    let name = schema.name(attr);
    match schema[attr].unit {
        Some(own) if own.quantity() == unit.quantity() => Ok(unit),
        Some(own) => {
            Err(format!("`{name}` is not measured in {unit}; use {}", own.compatible_symbols()))
        }
        None => Err(format!("`{name}` has no unit that {unit} converts into")),
    }
}

fn key(from: String) -> Result<String, &'static str> {
    match from.len() {
        1..=200 => Ok(from),
        _ => Err("a key or path is between 1 and 200 bytes long"),
    }
}

fn field(table: &mut Table, attr: Attr, schema: &Schema) -> Field {
    let from = table.get("from").and_then(|from| table.check("from", key(from)));
    let unit = table.get("unit");
    let unit = unit.and_then(|unit| table.check("unit", fitting_unit(schema, attr, unit)));
    Field { from, unit, ..conversion(table, attr, schema) }
}

/// Reads the keys of a field that say how a raw value becomes the attribute's, apart from `unit`.
pub(super) fn conversion(table: &mut Table, attr: Attr, schema: &Schema) -> Field {
    let field = Field {
        scale: table.get("scale").unwrap_or(1.0),
        offset: table.get("offset").unwrap_or(0.0),
        invert: table.get("invert").unwrap_or(false),
        faults: table.list("fault"),
        wrap: table.get("wrap"),
        daily: table.get("resets") == Some(Resets::Daily),
        ..Field::new(attr)
    };
    let (is_number, is_counter) = (schema[attr].kind == Kind::Number, attr == Attr::RAIN_TOTAL);
    let can_invert = schema[attr].kind == Kind::Boolean || attr == Attr::RAIN;
    for (key, is_right, rule) in [
        ("scale", is_number, "is for numbers"),
        ("scale", field.scale.is_normal(), "must be a finite number other than 0"),
        ("offset", is_number, "is for numbers"),
        ("offset", field.offset.is_finite(), "must be a finite number"),
        ("invert", can_invert, "is for attributes that are true or false"),
        ("wrap", is_counter, "is for `rain_total`"),
        ("wrap", field.wrap.is_none_or(|wrap| wrap > 0.0), "must be above 0"),
        ("resets", is_counter, "is for `rain_total`"),
    ] {
        if table.has(key) && !is_right {
            table.error(key, format!("`{key}` {rule}"));
        }
    }
    field
}
