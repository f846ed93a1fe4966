//! `zigbee2mqtt`: a device's cached state, sent whole with each change.
//!
//! ```text
//! zigbee2mqtt/hall {"temperature":20.84,"contact":true,"battery":87,"last_seen":1798883000000}
//! ```

use super::{Repeats, Scan, Spec, json_walk};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
use crate::event::{Attr, Kind, Schema, Unit};

pub(in crate::decode) static ZIGBEE2MQTT: Spec = Spec {
    topics: &["zigbee2mqtt/{sensor...}"],
    side_topics: &[HOME_ASSISTANT_STATUS],
    ignores: |captures| captures.sensor != BRIDGE_STATE && is_no_device(&captures.sensor),
    repeats: Repeats::FromCache,
    ..Spec::new("zigbee2mqtt", keys, decode)
};

/// The bridge sends every cached state again when it comes online, and when Home Assistant does.
const BRIDGE_STATE: &str = "bridge/state";
const HOME_ASSISTANT_STATUS: &str = "homeassistant/status";

/// The words in which some models say true and false, besides the usual ones.
#[rustfmt::skip]
const STATES: [(bool, &[&str]); 2] = [
    (false, &["none", "absence", "no_rain"]),
    (true, &["presence", "motion", "motion_and_presence", "stationary", "peaceful", "small_movement",
        "large_movement", "sensor_close", "rain", "tilted"]),
];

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
        key("presence_state", "occupied"),
        key("opening_state", "open"),
        key("water_leak", "flood"),
        key("occupied_heating_setpoint", "setpoint"),
        key("current_heating_setpoint", "setpoint"),
        key("gust_speed", "wind_gust"),
        key("rain", "raining"),
        key("rainwater", "raining"),
        key("rain_sensor_status", "raining"),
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
    if scan.captures.sensor == BRIDGE_STATE || scan.topic == HOME_ASSISTANT_STATUS {
        if text.contains("online") && !scan.is_retained {
            scan.memory.cache_resends = scan.memory.cache_resends.wrapping_add(1);
        }
        return Ok(());
    }
    json_walk::read(scan, text)?;
    let mut items = std::mem::take(&mut scan.extracted.items);
    items.retain_mut(|item| {
        let Some(mapping) = scan.mapping(item) else { return true };
        match (mapping.field.attr, &mut item.raw) {
            // Some models send kilopascals. No air pressure is a likely number in both units.
            (Attr::PRESSURE, Raw::Number(50.0..120.0, unit)) if !mapping.unit_is_known => {
                *unit = Some(Unit::Kilopascal);
            }
            // A pressure mat says only whether it is pressed.
            (Attr::PRESSURE, Raw::Bool(_)) => return false,
            // A thermostat that has not yet reported its setpoint is not faulty.
            (Attr::SETPOINT, Raw::Bad(Cause::UnknownValue)) => return false,
            (attr, Raw::Text(word)) if scan.schema[attr].kind == Kind::Boolean => {
                let word = scan.extracted.text(*word);
                let state = STATES.iter().find(|(_, words)| number::is_one_of(word, words));
                item.raw = state.map_or(item.raw, |(state, _)| Raw::Bool(*state));
            }
            _ => {}
        }
        true
    });
    scan.extracted.items = items;
    scan.fill()?;
    scan.stamp(Label::Time);
    let resends = Some(scan.memory.cache_resends);
    scan.batch.readings().iter_mut().for_each(|reading| reading.cache_resends = resends);
    Ok(())
}
