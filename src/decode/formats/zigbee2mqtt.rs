//! `zigbee2mqtt`: a device's cached state, sent whole with each change.
//!
//! ```text
//! zigbee2mqtt/hall {"temperature":20.84,"contact":true,"battery":87,"last_seen":1798883000000}
//! ```

use super::{Repeats, Scan, Spec, json_walk};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Rule, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::event::{Attr, Schema, Unit};

pub(in crate::decode) static ZIGBEE2MQTT: Spec = Spec {
    topics: &["zigbee2mqtt/{sensor...}"],
    ignores: |captures| is_no_device(&captures.sensor),
    repeats: Repeats::FromCache,
    ..Spec::new("zigbee2mqtt", keys, decode)
};

fn keys(schema: &Schema) -> Vec<Key> {
    let keys = vec![
        label("last_seen", Label::Time),
        key("temperature", "temperature"),
        key("local_temperature", "temperature"),
        key("humidity", "humidity"),
        key("pressure", "pressure"),
        key("co2", "co2"),
        // Where both are sent, the plain one is a raw figure.
        key("illuminance_lux", "illuminance"),
        key("illuminance", "illuminance"),
        key("battery", "battery"),
        key("wind_speed", "wind_speed"),
        key("contact", "open").with(|field| field.invert = true),
        key("occupancy", "occupied"),
        key("presence", "occupied"),
        key("rain", "raining"),
        key("rain_status", "raining"),
        key("precipitation", "rain_total"),
        key("rain_rate", "rain_rate"),
    ];
    [keys, declared_names(schema, "")].concat()
}

/// Whether what stands after the base topic is the bridge or a command, and no device.
fn is_no_device(name: &str) -> bool {
    let is_command = |level: &[u8]| matches!(level, b"set" | b"get" | b"availability" | b"action");
    let mut levels = name.as_bytes().split(|byte| *byte == b'/');
    levels.next() == Some(b"bridge") || levels.any(is_command)
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    json_walk::read(scan, text)?;
    // Some models send kilopascals. No air pressure is a likely number in both units.
    for item in &mut scan.extracted.items {
        if let (Rule::Value(mapping), Raw::Number(50.0..120.0, unit)) =
            (&scan.rules[item.rule], &mut item.raw)
            && mapping.field.attr == Attr::PRESSURE
            && !mapping.unit_is_known
        {
            *unit = Some(Unit::Kilopascal);
        }
    }
    scan.fill()?;
    scan.stamp(Label::Time);
    Ok(())
}
