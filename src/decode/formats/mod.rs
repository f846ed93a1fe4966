//! One file for each wire format.

pub(super) mod csv;
pub(super) mod cursor;
mod ds18b20;
mod ecowitt;
pub(super) mod hydreon;
pub(super) mod json;
mod lorawan;
pub(super) mod modbus;
mod nmea;
mod rtl_433;
mod senml;
mod shelly;
mod tasmota;
mod text;
mod vaisala;
mod value;
mod weewx;
mod zigbee2mqtt;

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use xxhash_rust::xxh3::xxh3_64;

use super::field::Raw;
use super::found::{Batch, Found, Hit};
use super::keys::{Key, Label, Mapping, Rule, Rules};
use super::refusal::Fault;
use super::topic::Captures;
use super::{Cause, Field, Format, MAX_SENSORS, Source, Transport, number};
use crate::event::{Attr, Schema, Unit};
use cursor::Spare;

/// What a format has to work with for one message.
pub(super) struct Scan<'a> {
    pub schema: &'a Schema,
    pub rules: &'a Rules,
    pub topic: &'a str,
    pub captures: &'a Captures,
    pub memory: &'a mut Memory,
    pub found: &'a mut Found,
    pub batch: &'a mut Batch,
    pub spare: &'a mut Spare,
}

/// What a source's format keeps from one message to the next.
#[derive(Debug, Default)]
pub(super) struct Memory {
    /// The devices or chips of which the format has learnt one thing, by [`Scan::mark`].
    marks: foldhash::HashSet<u64>,
    columns: Vec<String>,
    has_fixed_columns: bool,
    registers: Vec<(modbus::Register, usize)>,
    records: Vec<senml::Record>,
}

impl Memory {
    pub fn new(source: &Source) -> Memory {
        let registers = match &source.transport {
            Transport::Modbus(device) => modbus::layout(&device.registers),
            _ => Vec::new(),
        };
        let (columns, has_fixed_columns) = (source.columns.clone(), !source.columns.is_empty());
        Memory { columns, has_fixed_columns, registers, ..Memory::default() }
    }

    fn set_mark(&mut self, mark: u64, is_set: bool) {
        match is_set && self.marks.len() < MAX_SENSORS {
            true => self.marks.insert(mark),
            false => !is_set && self.marks.remove(&mark),
        };
    }
}

impl Scan<'_> {
    fn mark(topic: &str, chip: &str) -> u64 {
        FixedState::default().hash_one((topic, chip))
    }

    fn put(&mut self, key: &str, raw: Raw<&str>) -> bool {
        self.found.put(self.rules, key, raw)
    }

    /// Gives units that the message states elsewhere to the values that they fit.
    fn state_units(&mut self, units: &[Unit], applies: impl Fn(&Mapping) -> bool) {
        for at in 0..self.found.hits.len() {
            let hit = &self.found.hits[at];
            if let Rule::Value(mapping) = &self.rules[hit.rule]
                && applies(mapping)
                && let Some(own) = self.schema[mapping.field.attr].unit
                && let Some(unit) = units.iter().find(|unit| unit.quantity() == own.quantity())
                && let Some(number) = match hit.raw {
                    Raw::Number(number, None) => Some(number),
                    Raw::Text(text) => number::whole(self.found.text(text)),
                    _ => None,
                }
            {
                self.found.hits[at].raw = Raw::Number(number, Some(*unit));
            }
        }
    }

    /// Makes readings of what has been found.
    #[inline]
    fn fill(&mut self) -> Result<(), Fault> {
        self.batch.fill(self.found, self.rules, self.schema)
    }

    /// Like [`Scan::fill`], with the device's main sensor before its others.
    fn fill_in_order(&mut self) -> Result<(), Fault> {
        let is_part =
            |hit: &Hit| matches!(&self.rules[hit.rule], Rule::Value(it) if !it.part.is_empty());
        if let Some(main) = self.found.hits.iter().position(|hit| !is_part(hit))
            && main > 0
        {
            self.found.hits.swap(0, main);
        }
        self.fill()
    }

    /// Marks the readings as one attribute of several that come a message each.
    fn gather(&mut self) {
        self.batch.readings().iter_mut().for_each(|reading| reading.gathers = true);
    }

    /// Marks the readings with a label that changes with each new measurement.
    fn stamp(&mut self, label: Label) {
        let stamp = Some(self.found.label(label)).filter(|text| !text.is_empty());
        let stamp = stamp.map(|text| xxh3_64(text.as_bytes()));
        self.batch.readings().iter_mut().for_each(|reading| reading.stamp = stamp);
    }

    /// Where users choose the keys, a `battery` of 3.6 is volts, and no cause for an alarm.
    fn leave_out_battery_volts(&mut self) {
        for reading in self.batch.readings() {
            let battery = reading.event.values.number(Attr::BATTERY);
            if battery.is_some_and(|it| it.0 < 5000 && it.0 % 1000 != 0) {
                reading.event.values.remove(Attr::BATTERY);
            }
        }
    }
}

pub(super) fn keys(format: Format, schema: &Schema) -> Vec<Key> {
    match format {
        Format::Json => json::keys(schema),
        Format::Text => text::keys(schema),
        Format::Csv => csv::keys(schema),
        Format::Value => value::keys(schema),
        Format::Nmea => nmea::keys(),
        Format::Rg15 => hydreon::gauge_keys(),
        Format::Rg9 => hydreon::detector_keys(),
        Format::Vaisala => vaisala::keys(),
        Format::Modbus => Vec::new(),
        Format::Ds18b20 => ds18b20::keys(),
        Format::Zigbee2Mqtt => zigbee2mqtt::keys(schema),
        Format::Tasmota => tasmota::keys(schema),
        Format::Shelly => shelly::keys(),
        Format::Esphome => value::esphome_keys(schema),
        Format::Rtl433 => rtl_433::keys(schema),
        Format::Senml => senml::keys(schema),
        Format::Weewx => weewx::keys(),
        Format::Ecowitt => ecowitt::keys(schema),
        Format::Ttn => lorawan::ttn_keys(schema),
        Format::Chirpstack => lorawan::chirpstack_keys(schema),
    }
}

/// A source's fields, with what its format lets the configuration leave unsaid.
pub(super) fn fields(source: &Source) -> Vec<Field> {
    let mut fields = source.fields.clone();
    let values = match source.format {
        Format::Ttn => lorawan::TTN_VALUES,
        Format::Chirpstack => lorawan::CHIRPSTACK_VALUES,
        _ => "",
    };
    let envelope = values.split_inclusive('.').next().unwrap_or_default();
    for from in fields.iter_mut().filter_map(|field| field.from.as_mut()) {
        if !from.starts_with(envelope) {
            from.insert_str(0, values);
        }
    }
    // Where a bare value can only be one attribute, the only field says which.
    if let ([field], Format::Value | Format::Esphome) = (&mut fields[..], source.format)
        && !source.has_attribute_in_topic()
    {
        field.from.get_or_insert(Field::ANY_KEY.to_owned());
    }
    fields
}

/// Whether the topic alone shows that a message is no reading, whatever its size.
pub(super) fn ignores(format: Format, captures: &Captures) -> bool {
    format == Format::Zigbee2Mqtt && zigbee2mqtt::is_no_device(&captures.sensor)
}

/// An error refuses the whole message.
#[inline]
pub(super) fn decode(format: Format, scan: &mut Scan, text: &str) -> Result<(), Fault> {
    match format {
        Format::Ds18b20 => ds18b20::decode(scan, text),
        // This is how a retained message is deleted.
        _ if text.is_empty() => Ok(()),
        Format::Json => json::decode(scan, text),
        Format::Text => text::decode(scan, text),
        Format::Csv if text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
            Err(Cause::NotText.into())
        }
        Format::Csv => csv::decode(scan, text),
        Format::Value => value::decode(scan, text),
        Format::Nmea => nmea::decode(scan, text),
        Format::Rg15 => hydreon::gauge(scan, text),
        Format::Rg9 => hydreon::detector(scan, text),
        Format::Vaisala => vaisala::decode(scan, text),
        Format::Modbus => modbus::decode(scan, text),
        Format::Zigbee2Mqtt => zigbee2mqtt::decode(scan, text),
        Format::Tasmota => tasmota::decode(scan, text),
        Format::Shelly => shelly::decode(scan, text),
        Format::Esphome => value::esphome(scan, text),
        Format::Rtl433 => rtl_433::decode(scan, text),
        Format::Senml => senml::decode(scan, text),
        Format::Weewx => weewx::decode(scan, text),
        Format::Ecowitt => ecowitt::decode(scan, text),
        Format::Ttn | Format::Chirpstack => lorawan::decode(scan, text),
    }
}
