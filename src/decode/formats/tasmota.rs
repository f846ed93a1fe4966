//! `tasmota`: an object for each chip, with the units after the values.
//!
//! ```text
//! tele/cellar/SENSOR {"Time":"…","DS18B20-1":{"Id":"00000A1B2C3D","Temperature":38.4},"TempUnit":"F"}
//! ```
//!
//! Probes are renumbered when one drops out, so they go by their `Id`. The device's own time has
//! no zone and starts in 1970, and is never used.

use super::{Scan, Spec, json_walk};
use crate::decode::extracted::{Item, TextRange};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Rule, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
use crate::event::{Attr, AttrSet, Schema};

pub(in crate::decode) static TASMOTA: Spec = Spec {
    topics: &["tele/{sensor}/SENSOR"],
    trial_topics: &["+/{sensor}/+", "{sensor}/+", "#"],
    ..Spec::new("tasmota", keys, decode)
};

fn keys(schema: &Schema) -> Vec<Key> {
    let mut keys = vec![label("*.Id", Label::Id)];
    let names = [
        ("Temperature", "temperature"),
        ("Humidity", "humidity"),
        ("Pressure", "pressure"),
        ("CarbonDioxide", "co2"),
        ("Illuminance", "illuminance"),
        ("DewPoint", "dew_point"),
    ];
    keys.extend(names.map(|(name, attribute)| key(format!("*.{name}"), attribute)));
    keys.extend(declared_names(schema, "*."));
    // Illuminance is left out here, because Zigbee sends it on a logarithmic scale.
    let bridged = [&names[..3], &[("BatteryPercentage", "battery"), ("Occupancy", "occupied")]];
    for (name, attribute) in bridged.concat() {
        keys.push(key(format!("ZbReceived.*.{name}"), attribute).part("bridged"));
    }
    keys.extend([
        key("RG-15.Total", "rain_total"),
        key("RG-15.FlowRate", "rain_rate"),
        key("RG-15.Event", "rain_event"),
        label("TempUnit", Label::TemperatureUnit),
        label("PressureUnit", Label::PressureUnit),
    ]);
    keys
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    if scan.topic.ends_with("/LWT") {
        return Ok(());
    }
    json_walk::read(scan, text)?;
    for label in [Label::TemperatureUnit, Label::PressureUnit] {
        if !scan.extracted.label(label).is_empty() {
            let unit = number::unit(scan.extracted.label(label)).ok_or(Cause::WrongUnit)?;
            scan.state_units(&[unit], |mapping| mapping.part.is_empty());
        }
    }
    let mut items = std::mem::take(&mut scan.extracted.items);
    // The heat of the processor, and of a CO2 sensor's lamp.
    items.retain(|item| {
        let is_temperature = attr(scan, item) == Some(Attr::TEMPERATURE);
        !(is_temperature && matches!(scan.extracted.text(item.part), "ESP32" | "MHZ19B"))
    });
    let mut taken = AttrSet::EMPTY;
    for chip in items.chunk_by_mut(|a, b| a.part == b.part) {
        let part = part(scan, chip, &mut taken);
        chip.iter_mut().for_each(|item| item.part = part);
    }
    scan.extracted.items = items;
    scan.fill()?;
    // A message lists all of the device's own probes, but only one device behind a Zigbee bridge.
    if let [reading] = scan.batch.readings() {
        reading.is_only_part = !reading.is_elsewhere;
    }
    Ok(())
}

fn attr(scan: &Scan, item: &Item) -> Option<Attr> {
    match &scan.rules[item.rule] {
        Rule::Value(mapping) => Some(mapping.field.attr),
        Rule::Label(_) => None,
    }
}

/// Chips that measure different things make up the device's own sensor. One that repeats an
/// attribute is a sensor by itself, and stays so when the other one fails.
fn part(scan: &mut Scan, chip: &[Item], taken: &mut AttrSet) -> TextRange {
    let name = chip[0].part;
    for item in chip {
        match (&scan.rules[item.rule], item.raw) {
            (Rule::Label(Label::Id), Raw::Text(id)) => return id,
            (Rule::Value(mapping), _) if !mapping.part.is_empty() => return name,
            _ => {}
        }
    }
    let attrs: AttrSet = chip.iter().filter_map(|item| attr(scan, item)).collect();
    let chip = (scan.topic, scan.extracted.text(name));
    let is_numbered = scan.extracted.text(name).bytes().any(|byte| matches!(byte, b'-' | b'_'));
    if is_numbered || taken.intersects(attrs) || scan.memory.flags.get(chip) {
        scan.memory.flags.set(chip, !is_numbered);
        return name;
    }
    *taken = taken.union(attrs);
    TextRange::default()
}
