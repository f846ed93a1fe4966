//! `tasmota`: an object for each chip, with the units after the values.
//!
//! ```text
//! tele/cellar/SENSOR {"Time":"…","DS18B20-1":{"Id":"00000A1B2C3D","Temperature":38.4},"TempUnit":"F"}
//! ```
//!
//! Probes are renumbered when one drops out, so they go by their `Id`. The device's own time has
//! no zone and starts in 1970, and is never used.

use smallvec::SmallVec;

use super::{Scan, Spec, json_walk};
use crate::decode::extracted::{Item, TextRange};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Mapping, Rule, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
use crate::event::{Attr, AttrSet, Schema, Unit};

pub(in crate::decode) static TASMOTA: Spec = Spec {
    topics: &["tele/{sensor}/SENSOR"],
    // With `SetOption89`, a Zigbee bridge has a topic for each device.
    side_topics: &["tele/{sensor}/+/SENSOR"],
    key_prefixes: &["*.", "ZbReceived.*."],
    trial_topics: &["+/{sensor}/+", "{sensor}/+", "#"],
    ..Spec::new("tasmota", keys, decode)
};

/// Where several chips measure one attribute, the best of them is the device's own sensor. These
/// come first, by the starts of their names, and any other after them in the order of the alphabet.
const BEST_CHIPS: [&str; 6] = ["BME", "SHT", "HTU", "SI70", "AHT", "AM23"];
/// An analog input may be a thermistor in the room, but is often one on the circuit board.
const WORST_CHIP: &str = "ANALOG";

/// Keys that mean this only in a Zigbee device. A meter's `Water` is a volume.
const ZIGBEE_ONLY: [(&str, &str); 5] = [
    ("BatteryPercentage", "battery"),
    ("Occupancy", "occupied"),
    ("Movement", "occupied"),
    ("Contact", "open"),
    ("Water", "flood"),
];

fn keys(schema: &Schema) -> Vec<Key> {
    let mut keys = vec![
        label("*.Id", Label::Id),
        label("TempUnit", Label::TemperatureUnit),
        label("PressureUnit", Label::PressureUnit),
    ];
    // A chip's values stand under `*.`. So may a Zigbee device's, since options leave out the
    // wrapper around them, the device's address, or both.
    for prefix in ["ZbReceived.*.", "ZbReceived.", "", "*."] {
        // As parts, wrapped values are still read where `fields` replaces a chip's key.
        let part = if prefix == "ZbReceived.*." { "bridged" } else { "" };
        let under = |name: &str, attribute| key(format!("{prefix}{name}"), attribute).part(part);
        keys.extend([
            label(format!("{prefix}Device"), Label::Channel),
            under("Temperature", "temperature"),
            under("Humidity", "humidity"),
            under("Pressure", "pressure"),
        ]);
        keys.extend(ZIGBEE_ONLY.map(|(name, attribute)| under(name, attribute)));
    }
    keys.extend(declared_names(schema, "*."));
    keys.extend([
        key("*.Temperature1", "temperature"),
        key("*.CarbonDioxide", "co2"),
        key("*.Illuminance", "illuminance"),
        key("*.DewPoint", "dew_point"),
        key("RG-15.Total", "rain_total"),
        key("RG-15.FlowRate", "rain_rate"),
        key("RG-15.Event", "rain_event"),
    ]);
    keys
}

/// The items that stand together under one key of the message.
struct Chip {
    items: std::ops::Range<usize>,
    name: TextRange,
    attrs: AttrSet,
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    if scan.topic.ends_with("/LWT") {
        return Ok(());
    }
    json_walk::read(scan, text)?;
    if is_zigbee(scan, text) {
        return decode_zigbee(scan);
    }
    for label in [Label::TemperatureUnit, Label::PressureUnit] {
        if !scan.extracted.label(label).is_empty() {
            let unit = number::unit(scan.extracted.label(label)).ok_or(Cause::WrongUnit)?;
            scan.state_units(&[unit], |_| true);
        }
    }
    leave_unread(scan, |mapping, chip| match mapping.field.attr {
        // The heat of the processor, of a CO2 sensor's lamp, and of the board of a relay.
        Attr::TEMPERATURE => {
            matches!(chip, "ESP32" | "MHZ19B") || chip == WORST_CHIP && text.contains("\"ENERGY\"")
        }
        _ => ZIGBEE_ONLY.iter().any(|(name, _)| mapping.path.ends_with(name)),
    });
    let mut items = std::mem::take(&mut scan.extracted.items);
    assign_parts(scan, &mut items);
    scan.extracted.items = items;
    scan.fill()?;
    // A message lists all of the device's probes.
    if let [reading] = scan.batch.readings() {
        reading.is_only_part = true;
    }
    Ok(())
}

fn is_zigbee(scan: &Scan, text: &str) -> bool {
    let is_address = |item: &Item| matches!(scan.rules[item.rule], Rule::Label(Label::Channel));
    !scan.extracted.label(Label::Channel).is_empty()
        || scan.extracted.items.iter().any(is_address)
        || text.contains("\"ZbReceived\"")
}

/// Each device behind a Zigbee bridge is a sensor of its own, which may be anywhere.
fn decode_zigbee(scan: &mut Scan) -> Result<(), Fault> {
    let address = scan.extracted.label_range(Label::Channel);
    // Most devices send their illuminance on a logarithmic scale, and some in lux.
    leave_unread(scan, |mapping, _| mapping.field.attr == Attr::ILLUMINANCE);
    let items = scan.extracted.items.iter_mut();
    items.filter(|item| item.part.is_empty()).for_each(|item| item.part = address);
    scan.state_units(&[Unit::Celsius, Unit::Hectopascal], |mapping| mapping.field.from.is_none());
    scan.fill()?;
    for reading in scan.batch.readings() {
        reading.is_elsewhere = !reading.part.is_empty();
    }
    Ok(())
}

/// Lists as unread the values that `is_doubtful` picks by their chip, unless `fields` names them.
fn leave_unread(scan: &mut Scan, is_doubtful: impl Fn(&Mapping, &str) -> bool) {
    let mut items = std::mem::take(&mut scan.extracted.items);
    items.retain(|item| {
        let chip = scan.extracted.text(item.part);
        let mapping =
            scan.mapping(item).filter(|it| it.field.from.is_none() && is_doubtful(it, chip));
        let Some(mapping) = mapping else { return true };
        let key = scan.extracted.keep(mapping.path.trim_start_matches('*'));
        let path = scan.extracted.join(item.part, key);
        scan.extracted.put_kept_unread(path, item.raw);
        false
    });
    scan.extracted.items = items;
}

/// Chips that measure different things make up the device's own sensor. A chip is a sensor by itself
/// if it has an id or a number, or if a better chip measures the same. It then stays one, so that
/// it never takes the place of a chip that has failed.
fn assign_parts(scan: &Scan, items: &mut [Item]) {
    let (mut chips, mut start) = (SmallVec::<[Chip; 32]>::new(), 0);
    for own in items.chunk_by(|a, b| a.part == b.part) {
        let attrs = own.iter().filter_map(|item| scan.attr(item)).collect();
        chips.push(Chip { items: start..start + own.len(), name: own[0].part, attrs });
        start += own.len();
    }
    chips.sort_unstable_by_key(|chip| {
        let name = scan.extracted.text(chip.name);
        let rank = BEST_CHIPS.iter().position(|best| name.starts_with(best));
        // Keys that `fields` names in full have no chip's name, and come first.
        (!name.is_empty(), name == WORST_CHIP, rank.unwrap_or(BEST_CHIPS.len()), name)
    });
    let mut taken = AttrSet::EMPTY;
    for chip in chips {
        let (own, name) = (&mut items[chip.items], scan.extracted.text(chip.name));
        let id = own.iter().find_map(|item| match (&scan.rules[item.rule], item.raw) {
            (Rule::Label(Label::Id), Raw::Text(id)) => Some(id),
            _ => None,
        });
        let is_apart = || {
            name.contains(['-', '_']) || taken.intersects(chip.attrs) || (scan.has_own_sensor)(name)
        };
        let part = id.or_else(|| (!name.is_empty() && is_apart()).then_some(chip.name));
        if part.is_none() {
            taken = taken.union(chip.attrs);
        }
        own.iter_mut().for_each(|item| item.part = part.unwrap_or_default());
    }
}
