//! One file for each format. To add one, write its [`Spec`] and list it here and in `format.rs`.

pub(super) mod buses;
pub(super) mod csv;
pub(super) mod discovery;
pub(super) mod ds18b20;
pub(super) mod ecowitt;
pub(super) mod esphome;
pub(super) mod hydreon;
pub(super) mod json;
pub(super) mod json_walk;
pub(super) mod lorawan;
pub(super) mod nmea;
pub(super) mod rtl_433;
pub(super) mod senml;
pub(super) mod shelly;
mod spec;
pub(super) mod tasmota;
pub(super) mod text;
pub(super) mod vaisala;
pub(super) mod value;
pub(super) mod weewx;
pub(super) mod wmbusmeters;
pub(super) mod zigbee2mqtt;

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use xxhash_rust::xxh3::xxh3_64;

use super::extracted::{Extracted, Item};
use super::field::Raw;
use super::keys::{Label, Mapping, Rule, Rules};
use super::reading::{Gathering, Readings};
use super::refusal::Fault;
use super::topic::Captures;
use super::{Cause, number, units};
use crate::event::{Attr, Schema, Unit};
use crate::sensors::MAX_SENSORS;
pub use spec::{Naming, Payload, SerialDefaults, Spec};
pub(super) use spec::{Repeats, UnitStatements};

/// What a format has to work with for one message.
pub(super) struct Scan<'a> {
    pub schema: &'a Schema,
    pub format: &'a Spec,
    pub rules: &'a Rules,
    pub is_retained: bool,
    /// Whether a part of the topic's device has been a sensor of its own, in this run or an earlier.
    pub has_own_sensor: &'a dyn Fn(&str) -> bool,
    pub topic: &'a str,
    pub captures: &'a Captures,
    pub memory: &'a mut Memory,
    pub extracted: &'a mut Extracted,
    pub batch: &'a mut Readings,
}

/// A source's settings for its format, and what the format keeps from one message to the next.
#[derive(Debug, Default)]
pub(super) struct Memory {
    /// The `columns` of the source, or else those of the last header.
    columns: Vec<String>,
    /// What each of them means, once a row has needed that.
    column_meanings: Vec<Result<Option<csv::Column>, Cause>>,
    has_fixed_columns: bool,
    /// The address of the source's own device.
    address: Option<char>,
    /// Whether the source hears one topic and no other.
    has_one_topic: bool,
    /// One fact about each device or chip. The format's file says which.
    flags: DeviceFlags,
    /// How often a bridge has been seen to send its cache again.
    cache_resends: u32,
    /// A buffer, kept so that a SenML pack allocates nothing.
    records: Vec<senml::Record>,
}

/// A set of devices, each known by the hash of whatever tells it from the others.
#[derive(Debug, Default)]
struct DeviceFlags(foldhash::HashSet<u64>);

impl Memory {
    pub fn new(columns: &[String], address: Option<char>, has_one_topic: bool) -> Memory {
        let (columns, has_fixed_columns) = (columns.to_vec(), !columns.is_empty());
        Memory { columns, has_fixed_columns, address, has_one_topic, ..Memory::default() }
    }

    /// What a column means depends on the fields and attributes, which a reload may change.
    pub fn forget_meanings(&mut self) {
        self.column_meanings.clear();
    }
}

impl DeviceFlags {
    fn get(&self, device: impl Hash) -> bool {
        !self.0.is_empty() && self.0.contains(&FixedState::default().hash_one(device))
    }

    fn set(&mut self, device: impl Hash, flag: bool) {
        let hash = FixedState::default().hash_one(device);
        if !flag {
            self.0.remove(&hash);
        } else if self.0.len() < MAX_SENSORS {
            self.0.insert(hash);
        }
    }
}

impl<'a> Scan<'a> {
    fn put(&mut self, key: &str, raw: Raw<&str>) -> bool {
        self.extracted.put(self.rules, key, raw)
    }

    /// Gives the units that a message states apart from its values to those that `applies` picks.
    fn state_units(&mut self, stated: &[Unit], applies: impl Fn(&Mapping) -> bool) {
        for at in 0..self.extracted.items.len() {
            let item = &self.extracted.items[at];
            if let Some(mapping) = self.mapping(item).filter(|mapping| applies(mapping))
                && let Some(unit) = units::fitting(self.schema, mapping.field.attr, stated)
                && let Some(number) = self.bare_number(item)
            {
                self.extracted.items[at].raw = Raw::Number(number, Some(unit));
            }
        }
    }

    fn mapping(&self, item: &Item) -> Option<&'a Mapping> {
        match &self.rules[item.rule] {
            Rule::Value(mapping) => Some(mapping),
            Rule::Label(_) => None,
        }
    }

    fn attr(&self, item: &Item) -> Option<Attr> {
        self.mapping(item).map(|mapping| mapping.field.attr)
    }

    /// The item's number, if it comes without a unit.
    fn bare_number(&self, item: &Item) -> Option<f64> {
        match item.raw {
            Raw::Number(number, None) => Some(number),
            Raw::Text(text) => number::whole(self.extracted.text(text)),
            _ => None,
        }
    }

    /// Makes readings of what has been found.
    #[inline]
    fn fill(&mut self) -> Result<(), Fault> {
        self.batch.fill(self.extracted, self.rules, self.schema)
    }

    /// Like [`Scan::fill`], with the device's main sensor before its others.
    fn fill_in_order(&mut self) -> Result<(), Fault> {
        let is_part =
            |item: &Item| matches!(&self.rules[item.rule], Rule::Value(it) if !it.part.is_empty());
        if let Some(main) = self.extracted.items.iter().position(|item| !is_part(item))
            && main > 0
        {
            self.extracted.items.swap(0, main);
        }
        self.fill()
    }

    /// Marks the readings as one attribute of several that come a message each.
    fn gather(&mut self, gathering: Gathering) {
        self.batch.readings().iter_mut().for_each(|reading| reading.gathering = gathering);
    }

    /// Marks the readings with a label that changes with each new measurement.
    fn stamp(&mut self, label: Label) {
        let stamp = Some(self.extracted.label(label)).filter(|text| !text.is_empty());
        let stamp = stamp.map(|text| xxh3_64(text.as_bytes()));
        self.batch.readings().iter_mut().for_each(|reading| reading.stamp = stamp);
    }

    /// Where a device's maker or owner chooses the keys, `battery` is as often volts or millivolts
    /// as it is a percentage, and 3.0 V is no cause for an alarm. A device's flag says that it has
    /// sent a number that can only be a percentage.
    fn leave_out_battery_volts(&mut self) {
        let is_unsure = |item: &Item| {
            let field = self.mapping(item).filter(|it| !it.unit_is_known).map(|it| &it.field);
            field.is_some_and(|it| it.attr == Attr::BATTERY && (it.scale, it.offset) == (1.0, 0.0))
        };
        let Some(at) = self.extracted.items.iter().position(is_unsure) else { return };
        let Some(number) = self.bare_number(&self.extracted.items[at]) else { return };
        match number {
            5.0..=100.0 => return self.memory.flags.set(self.topic, true),
            1.0..5.0 if self.memory.flags.get(self.topic) => return,
            1.0..5.0 if number.fract() == 0.0 => {
                let detail = "this may be volts; if it is a percentage, set `unit = \"%\"`";
                self.batch.fault(Fault::new(Cause::NoUnit, detail).of(Attr::BATTERY, Some(number)));
            }
            1.0..5.0 | 1000.0..15_000.0 => {}
            _ => return,
        }
        self.extracted.items.remove(at);
    }
}
