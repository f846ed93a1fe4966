//! `shelly`: bare values from the first generation, JSON from the later ones.
//!
//! ```text
//! shellies/shellyht-0A0B0C/sensor/temperature   21.25
//! hall/status/temperature:0                     {"id":0,"tC":21.3,"tF":70.3}
//! hall/events/rpc                               {"src":"…","params":{"humidity:0":{"rh":48.5}}}
//! ```

use super::{Scan, Spec, json_walk, value};
use crate::decode::keys::{Key, Label, key, label};
use crate::decode::reading::Gathering;
use crate::decode::refusal::Fault;
use crate::decode::topic::last_levels;
use crate::event::Unit;

pub(in crate::decode) static SHELLY: Spec = Spec {
    topics: &[
        "shellies/{sensor}/sensor/+",
        "shellies/{sensor}/ext_temperature/+",
        "shellies/{sensor}/ext_humidity/+",
        "{sensor}/status/+",
        "{sensor}/events/rpc",
    ],
    trial_topics: &["{sensor...}/status/+", "{sensor...}/events/rpc", "#"],
    ..Spec::new("shelly", |_| keys(), decode)
};

fn keys() -> Vec<Key> {
    let mut keys = vec![
        label("src", Label::Sensor),
        label("params.ts", Label::Time),
        key("params.temperature:0.tC", "temperature").stated(Unit::Celsius),
        key("params.humidity:0.rh", "humidity"),
        key("params.illuminance:0.lux", "illuminance"),
        key("params.devicepower:0.battery.percent", "battery"),
        key("sensor.temperature", "temperature"),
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
        ("status", _) => under("params").map_or(Ok(()), |component| {
            json_walk::read_under(scan, component, text)?;
            scan.fill().map(|()| scan.gather(Gathering::Timed))
        }),
        _ => under(before).map_or(Ok(()), |node| value::put(scan, node, "", text)),
    }
}
