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
    ("temperature", DEGREES, &["current_temperature", "temperature", "current_room_temp", "temp_room"]),
    ("humidity", &[("rh", Percent)], &["current_relative_humidity", "relative_humidity", "humidity"]),
    ("co2", &[("ppm", Ppm)], &["co2"]),
    ("energy", ENERGY, &["total_energy_consumption", "total", "total_energy", "total_heat_energy",
        "total_heating", "heat"]),
    ("power", POWER, &["power", "current_power_consumption", "current_power", "active_consumption",
        "active_power_overall"]),
    ("volume", VOLUME, &["total", "total_volume", "total_water", "total_heating", "volume"]),
    ("flow", FLOW, &["volume_flow", "flow", "flow_water", "current_flow", "current_volume_flow"]),
    ("flow_temperature", DEGREES, &["flow_temperature", "supply_temperature", "t1_temperature",
        "forward", "flow"]),
    ("return_temperature", DEGREES, &["return_temperature", "t2_temperature", "return"]),
];

/// What a meter sends in place of a temperature that it cannot measure.
const NO_TEMPERATURE: [f64; 3] = [127.0, 327.67, -100.0];

/// Parts of the flags in `status` with which the drivers say that a temperature probe is broken.
#[rustfmt::skip]
const BROKEN_PROBE: [&str; 11] = [
    "MEASURING_RANGE", "SENSOR_BREAK", "CABLE_BREAK", "SENSOR_INTERRUPTED", "SENSOR_SHORT",
    "SHORT_CIRCUIT", "SUPPLY_TEMPERATURE_ERROR", "RETURN_TEMPERATURE_ERROR", "TEMP_ABOVE_RANGE",
    "TEMP_BELOW_RANGE", "TEMP_OUT_OF_RANGE",
];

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
    // The third probe of a heat meter is not read, and is often switched off.
    let mut flags = status.split(' ').filter(|flag| !flag.contains("T3_"));
    let has_broken_probe = flags.any(|flag| BROKEN_PROBE.iter().any(|part| flag.contains(part)));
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
