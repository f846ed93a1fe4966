//! `esphome`: a bare number or state, with the attribute at the end of the object id.
//!
//! ```text
//! loft/sensor/attic_humidity/state    48
//! loft/binary_sensor/window/state     ON
//! ```

use super::value::{UNMAPPED, put};
use super::{Payload, Scan, Spec};
use crate::decode::Cause;
use crate::decode::keys::{Key, key, own_names};
use crate::decode::refusal::Fault;
use crate::decode::topic::last_levels;
use crate::event::Schema;

pub(in crate::decode) static ESPHOME: Spec = Spec {
    topics: &["{sensor}/sensor/{attribute}/state", "{sensor}/binary_sensor/{attribute}/state"],
    payload: Payload::BareValue,
    retains_everything: true,
    ..Spec::new("esphome", keys, decode)
};

/// A sensor called only `rain` may be a total, a rate or an increment, so it has to be mapped.
fn keys(schema: &Schema) -> Vec<Key> {
    let mut keys: Vec<_> = own_names(schema, "").into_iter().filter(|it| !it.is("rain")).collect();
    for (attribute, names) in [
        ("temperature", &["temp"][..]),
        ("battery", &["battery_level", "battery_percent"]),
        ("illuminance", &["lux"]),
        ("open", &["window", "door"]),
        ("occupied", &["occupancy", "presence", "motion"]),
        ("rain_total", &["total_rain", "total_rainfall", "total_acc"]),
    ] {
        keys.extend(names.iter().map(|name| key(*name, attribute)));
    }
    keys
}

/// The end of the object id names the attribute, and what stands before it one of the node's
/// several sensors.
fn decode(scan: &mut Scan, payload: &str) -> Result<(), Fault> {
    const ABOUT_THE_NODE: [&str; 16] = [
        "wifi", "signal", "rssi", "uptime", "status", "version", "ip", "heap", "voltage",
        "internal", "cpu", "chip", "esp32", "device", "target", "setpoint",
    ];
    let mut levels = last_levels(scan.topic);
    let (last, id, kind) = (levels.next(), levels.next().unwrap_or_default(), levels.next());
    let root = &scan.rules.root;
    if let Some(node) = root.any.as_deref() {
        return put(scan, node, "", payload);
    }
    if last != Some("state") || !matches!(kind, Some("sensor" | "binary_sensor")) {
        return Ok(());
    }
    let find = |name| {
        root.get(name)
            .or(root.get("raining").filter(|_| (kind, name) == (Some("binary_sensor"), "rain")))
    };
    if let Some(node) = find(id) {
        return put(scan, node, "", payload).map(|()| scan.leave_out_battery_volts());
    }
    let node_name = scan.captures.sensor.as_str();
    let same =
        |(a, b): (u8, u8)| a == b || !a.is_ascii_alphanumeric() && !b.is_ascii_alphanumeric();
    let is_own = id.len() > node_name.len() && id.bytes().zip(node_name.bytes()).all(same);
    let id = id
        .get(node_name.len()..)
        .and_then(|rest| rest.strip_prefix(['_', '-']))
        .filter(|_| is_own)
        .unwrap_or(id);
    let splits = id.match_indices(['_', '-']).map(|(at, _)| (&id[..at], &id[at + 1..]));
    let found =
        [("", id)].into_iter().chain(splits).find_map(|(part, name)| Some((part, find(name)?)));
    // An `internal_temperature` is the chip's, but an `internal_door` is a door.
    let is_contact = found.is_some() && kind == Some("binary_sensor");
    if !is_contact && id.split(['_', '-']).any(|word| ABOUT_THE_NODE.contains(&word)) {
        return Ok(());
    }
    let (part, node) = found.ok_or(Fault::new(Cause::NoValues, UNMAPPED))?;
    put(scan, node, part, payload)?;
    scan.leave_out_battery_volts();
    Ok(())
}
