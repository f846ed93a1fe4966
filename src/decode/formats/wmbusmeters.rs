//! `wmbusmeters`: wired and wireless M-Bus meters, as that program prints them.
//!
//! ```text
//! wmbusmeters/flat-12 {"media":"water","name":"flat-12","id":"21043357","total_m3":84.215}
//! ```
//!
//! Each key ends in its unit. Only present values are read: no averages, extremes or due dates.

use super::{Scan, Spec, json_walk};
use crate::decode::extracted::Item;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
use crate::event::Unit::{self, *};
use crate::event::{Attr, Quantity, Schema, Value};

pub(in crate::decode) static WMBUSMETERS: Spec = Spec {
    topics: &["wmbusmeters/#"],
    declares: &[
        ("energy", "kWh"),
        ("power", "kW"),
        ("volume", "m³"),
        ("flow", "m³/h"),
        ("flow_temperature", "°C"),
        ("return_temperature", "°C"),
    ],
    ..Spec::new("wmbusmeters", keys, decode)
};

type Suffixes = &'static [(&'static str, Unit)];
const DEGREES: Suffixes = &[("c", Celsius), ("f", Fahrenheit), ("k", Kelvin)];
const ENERGY: Suffixes = &[("kwh", KilowattHours), ("mj", Megajoules), ("gj", Gigajoules)];
const POWER: Suffixes = &[("kw", Kilowatts), ("w", Watts)];
const VOLUME: Suffixes = &[("m3", CubicMetres), ("l", Litres)];
const FLOW: Suffixes = &[("m3h", CubicMetresPerHour), ("lh", LitresPerHour)];

/// For each attribute, what the drivers call it before the unit, the most trusted first.
#[rustfmt::skip]
const NAMES: &[(&str, Suffixes, &[&str])] = &[
    ("temperature", DEGREES, &["current_temperature", "temperature", "current_room_temperature"]),
    ("humidity", &[("rh", Percent)], &["current_relative_humidity", "relative_humidity"]),
    ("energy", ENERGY, &["total_energy_consumption", "total", "total_heating"]),
    ("power", POWER, &["power", "current_power_consumption", "active_consumption"]),
    ("volume", VOLUME, &["total", "total_volume", "total_water"]),
    ("flow", FLOW, &["volume_flow", "flow", "flow_water"]),
    ("flow_temperature", DEGREES, &["flow_temperature", "t1_temperature", "forward"]),
    ("return_temperature", DEGREES, &["return_temperature", "t2_temperature", "return"]),
];

/// What a meter sends in place of a temperature that it cannot measure.
const NO_TEMPERATURE: [f64; 2] = [127.0, 327.67];

fn keys(schema: &Schema) -> Vec<Key> {
    let mut keys = vec![
        label("name", Label::Sensor),
        label("id", Label::Id),
        label("timestamp", Label::Time),
        label("status", Label::Kind),
        key("status", "status"),
    ];
    for (attribute, suffixes, names) in NAMES {
        for (name, (suffix, unit)) in
            names.iter().flat_map(|name| suffixes.iter().map(move |it| (name, it)))
        {
            keys.push(key(format!("{name}_{suffix}"), attribute).stated(*unit));
        }
    }
    keys.extend(declared_names(schema, "").into_iter().filter(|key| !key.is("status")));
    keys
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    json_walk::read(scan, text)?;
    let status = scan.extracted.label(Label::Kind);
    let has_broken_probe = status.split(' ').any(|flag| {
        flag.contains("MEASURING_RANGE") || matches!(flag, "SENSOR_BREAK" | "SENSOR_SHORT_CIRCUIT")
    });
    let is_open = ["OPEN", "CLOSED"].iter().find(|state| status.split(' ').any(|it| it == **state));
    let is_open = is_open.and_then(|state| number::state(state));
    // Water meters have no probe that could be at 127 °C, though district heat may be.
    let is_water =
        !scan.extracted.items.iter().any(|it| quantity(scan, it) == Some(Quantity::Energy));
    let faults = &NO_TEMPERATURE[usize::from(!is_water)..];
    for at in 0..scan.extracted.items.len() {
        let item = &scan.extracted.items[at];
        if quantity(scan, item) == Some(Quantity::Temperature)
            && (has_broken_probe || scan.bare_number(item).is_some_and(|it| faults.contains(&it)))
        {
            scan.extracted.items[at].raw = Raw::Bad(Cause::DeviceFault);
        }
    }
    scan.fill()?;
    // A meter of which nothing is read is heard all the same, so that its keys can be listed.
    if scan.batch.readings().is_empty()
        && (is_open.is_some() || scan.extracted.unread().next().is_some())
    {
        scan.batch.open_labelled(scan.extracted)?.has_nothing_read = is_open.is_none();
    }
    let id = scan.extracted.label(Label::Id);
    for reading in scan.batch.readings() {
        reading.alias.push_str(id);
        if reading.device.is_empty() {
            reading.device.push_str(id);
        }
        if let Some(is_open) = is_open {
            reading.event.values.set(Attr::OPEN, Value::Bool(is_open));
        }
    }
    Ok(())
}

fn quantity(scan: &Scan, item: &Item) -> Option<Quantity> {
    Some(scan.schema[scan.attr(item)?].unit?.quantity())
}
