//! `shelly`: bare values from the first generation, JSON from the later ones.
//!
//! ```text
//! shellies/shellyht-0A0B0C/sensor/temperature   21.25
//! shellies/shellymotionsensor-0A0B0C/status     {"motion":true,"lux":70,"bat":67}
//! hall/status/temperature:0                     {"id":0,"tC":21.3,"tF":70.3}
//! hall/events/rpc                               {"src":"…","params":{"humidity:0":{"rh":48.5}}}
//! ```

use super::{Scan, Spec, UnitStatements, json_walk, value};
use crate::decode::Cause;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Mapping, key, label};
use crate::decode::reading::Gathering;
use crate::decode::refusal::Fault;
use crate::decode::topic::last_levels;
use crate::event::Unit;

pub(in crate::decode) static SHELLY: Spec = Spec {
    topics: &[
        "shellies/{sensor}/sensor/+",
        "shellies/{sensor}/status",
        "shellies/{sensor}/ext_temperature/+",
        "shellies/{sensor}/ext_humidity/+",
        "{sensor}/status/+",
        "{sensor}/events/rpc",
    ],
    unit_statements: Some(&UnitStatements { filter: "shellies/+/info", read: configured_unit }),
    key_prefixes: &["params.", "status.", "sensor."],
    trial_topics: &["{sensor...}/status/+", "{sensor...}/events/rpc", "#"],
    ..Spec::new("shelly", |_| keys(), decode)
};

const OWN_TEMPERATURE: &str = "sensor.temperature";

fn keys() -> Vec<Key> {
    let mut keys = vec![
        label("src", Label::Sensor),
        label("params.ts", Label::Time),
        key("params.temperature:0.tC", "temperature").stated(Unit::Celsius),
        key("params.humidity:0.rh", "humidity"),
        key("params.illuminance:0.lux", "illuminance"),
        key("params.devicepower:0.battery.percent", "battery"),
        key("params.flood:0.alarm", "flood"),
        key("params.smoke:0.alarm", "smoke"),
        label("params.temperature:0.tF", Label::Duplicate),
        label("params.devicepower:0.battery.V", Label::Duplicate),
        key("status.motion", "occupied"),
        key("status.lux", "illuminance"),
        key("status.bat", "battery"),
        key("sensor.smoke", "smoke"),
        key(OWN_TEMPERATURE, "temperature"),
        key("sensor.humidity", "humidity"),
        key("sensor.battery", "battery"),
        key("sensor.lux", "illuminance"),
        key("sensor.state", "open"),
        key("sensor.motion", "occupied"),
        key("sensor.flood", "flood"),
    ];
    // Probes on an add-on.
    for (old, new) in (0..5).zip(100..) {
        let (old, new) = (old.to_string(), new.to_string());
        let celsius = key(format!("params.temperature:{new}.tC"), "temperature");
        keys.extend([
            key(format!("ext_temperature.{old}"), "temperature").part(&old),
            key(format!("ext_humidity.{old}"), "humidity").part(&old),
            label(format!("params.temperature:{new}.tF"), Label::Duplicate),
            celsius.stated(Unit::Celsius).part(&new),
            key(format!("params.humidity:{new}.rh"), "humidity").part(&new),
        ]);
    }
    keys
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    let mut levels = last_levels(scan.topic);
    let (last, before) = (levels.next().unwrap_or_default(), levels.next().unwrap_or_default());
    let root = &scan.rules.root;
    let under = |first| root.get(first).and_then(|node| node.get(last));
    match (before, last) {
        (_, "rpc" | "") => json_walk::read(scan, text).and_then(|()| scan.fill()),
        // Other programs publish under `status` too, and not always JSON.
        ("status", _) if under("params").is_none() && !text.starts_with('{') => Ok(()),
        ("status", _) => {
            json_walk::read_under(scan, under("params"), last, text)?;
            scan.fill().map(|()| scan.gather(Gathering::Timed))
        }
        (_, "status") if text.starts_with('{') => {
            json_walk::read_under(scan, root.get(last), "", text).and_then(|()| scan.fill())
        }
        _ => match under(before) {
            Some(node) => {
                value::extract(scan, node, "", text)?;
                refuse_fahrenheit(scan);
                value::finish(scan)
            }
            None => {
                scan.extracted.put_unread(last, Raw::Text(text));
                Ok(())
            }
        },
    }
}

/// A first-generation device sends °C or °F by a setting, which only its `info` shows.
fn configured_unit(topic: &str, info: &str) -> Option<(String, Option<Unit>)> {
    let info: serde_json::Value = serde_json::from_str(info).ok()?;
    let unit = Unit::parse(info["tmp"]["units"].as_str()?);
    Some((format!("{}sensor/temperature", topic.strip_suffix("info")?), unit))
}

/// Old firmware sends no `info`. The device's own sensor measures up to 60 °C, so a higher number
/// shows that `unit` must be set.
fn refuse_fahrenheit(scan: &mut Scan) {
    let Some(item) = scan.extracted.items.first() else { return };
    let is_unsure = |it: &Mapping| it.path == OWN_TEMPERATURE && !it.unit_is_known;
    let is_too_hot = |number| (60.0..=140.0).contains(&number);
    if scan.mapping(item).is_some_and(is_unsure) && scan.bare_number(item).is_some_and(is_too_hot) {
        scan.extracted.items[0].raw = Raw::Bad(Cause::NoUnit);
    }
}
