//! `esphome`: a bare number or state, with the attribute at the end of the object id.
//!
//! ```text
//! loft/sensor/attic_humidity/state    48
//! loft/binary_sensor/window/state     ON
//! ```

use super::{Payload, Scan, Spec, UnitStatements, value};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Node, key, own_names};
use crate::decode::refusal::Fault;
use crate::decode::topic::last_levels;
use crate::decode::{discovery, number};
use crate::event::{Schema, Unit};

pub(in crate::decode) static ESPHOME: Spec = Spec {
    topics: &["{sensor}/sensor/{attribute}/state", "{sensor}/binary_sensor/{attribute}/state"],
    payload: Payload::BareValue,
    retains_everything: true,
    unit_statements: Some(&UnitStatements {
        filter: "homeassistant/sensor/+/+/config",
        read: announced_unit,
    }),
    ..Spec::new("esphome", keys, decode)
};

/// A node announces its sensors for Home Assistant by default, and only there gives their units.
/// It is believed only about topics with its own name, as a broker's ACL can hold it to that name.
fn announced_unit(topic: &str, payload: &str) -> Option<(String, Option<Unit>)> {
    let node = topic.split('/').nth(2)?;
    let (of_values, unit) = discovery::announced_unit(topic.split_once('/')?.1, payload)?;
    let is_own = of_values.ends_with("/state") && of_values.split('/').any(|level| level == node);
    is_own.then(|| (of_values.into(), number::unit(&unit)))
}

/// A sensor called only `rain` may be a total, a rate or an increment, so it has to be mapped.
fn keys(schema: &Schema) -> Vec<Key> {
    let mut keys: Vec<_> = own_names(schema, "").into_iter().filter(|it| !it.is("rain")).collect();
    for (attribute, names) in [
        ("temperature", &["temp"][..]),
        ("battery", &["battery_level", "battery_percent"]),
        ("illuminance", &["lux"]),
        ("open", &["window", "door"]),
        ("occupied", &["occupancy", "presence", "motion"]),
        // Not `leak` alone, which also ends `gas_leak`.
        ("flood", &["water_leak"]),
        ("dew_point", &["dew_point_temperature", "dewpoint"]),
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
    // `absolute_humidity` and `max_temperature` are no sensors called `absolute` and `max`.
    #[rustfmt::skip]
    const NOT_THE_AIR: [&str; 23] = [
        "absolute", "abs", "dew", "dewpoint", "feels", "apparent", "index", "chill", "bulb", "vapor",
        "vapour", "max", "min", "maximum", "minimum", "limit", "threshold", "offset", "calibration",
        "delta", "differential", "forecast", "color",
    ];
    let mut levels = last_levels(scan.topic);
    let (last, id, kind) = (levels.next(), levels.next().unwrap_or_default(), levels.next());
    let root = &scan.rules.root;
    if let Some(node) = root.any.as_deref() {
        return value::put(scan, node, "", payload);
    }
    if last != Some("state") || !matches!(kind, Some("sensor" | "binary_sensor")) {
        return Ok(());
    }
    let find = |name| {
        root.get(name)
            .or(root.get("raining").filter(|_| (kind, name) == (Some("binary_sensor"), "rain")))
    };
    if let Some(node) = find(id) {
        return put(scan, node, "", payload);
    }
    let object_id = id;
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
    let has_any = |text: &str, words: &[&str]| text.split(['_', '-']).any(|it| words.contains(&it));
    let part = found.map_or("", |(part, _)| part);
    match found {
        _ if !is_contact && (has_any(id, &ABOUT_THE_NODE) || has_any(part, &NOT_THE_AIR)) => {
            scan.extracted.put_unread(object_id, Raw::Text(payload));
            Ok(())
        }
        Some((part, node)) => put(scan, node, part, payload),
        None => Err(value::unmapped(scan, object_id, payload)),
    }
}

fn put(scan: &mut Scan, node: &Node, part: &str, payload: &str) -> Result<(), Fault> {
    value::extract(scan, node, part, payload)?;
    scan.leave_out_battery_volts();
    // A battery's voltage is still a sign of life.
    if scan.extracted.items.is_empty() && part.is_empty() {
        scan.batch.open_labelled(scan.extracted)?;
    }
    value::finish(scan)
}
