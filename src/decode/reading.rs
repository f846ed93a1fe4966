//! The readings that one message makes. Their buffers are reused from one message to the next.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::extracted::{Extracted, Item, append, nameless};
use super::field::Raw;
use super::keys::{Label, Mapping, Rule, Rules};
use super::rain::Meter;
use super::refusal::Fault;
use super::{Cause, Counter, Naming, Spec};
use crate::event::{Attr, AttrSet, Event, Origin, RetainedVersion, Schema, Value};
use crate::time::Span;

/// One sensor's values from one message, before the sensor is identified.
#[derive(Debug)]
pub(super) struct Reading {
    /// What the payload calls the device.
    pub device: String,
    /// Which of the device's sensors this is, such as a probe or a channel. Empty for the main one.
    pub part: String,
    /// Another name by which `device =` may call it.
    pub alias: String,
    pub zone: String,
    /// The device's own time, as sent.
    pub time: String,
    pub event: Event,
    /// A hash of what the device changes with each new measurement, if it can repeat one.
    pub stamp: Option<u64>,
    /// For a bridge's state that has no stamp, how often the bridge has sent its cache again.
    pub cache_resends: Option<u32>,
    /// The limit of silence that the device has announced.
    pub expires_after: Option<Span>,
    pub counter: Counter,
    /// Which of a device's several rain counters it is, as [`Mapping::identity`].
    counter_key: u64,
    pub gathering: Gathering,
    /// Whether it is a part that need not be where its device is, such as a station's indoor unit.
    pub is_elsewhere: bool,
    /// Whether it is a part, and known to be the only sensor that its device has.
    pub is_only_part: bool,
    /// Whether it only says which device sent some unread keys. It makes no event.
    pub has_nothing_read: bool,
    /// For each attribute, the rule that gave its value. An earlier rule is preferred.
    rules: [u16; Schema::MAX],
}

/// Whether a reading waits for more of its sensor's attributes, which come a message each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gathering {
    No,
    /// For the whole gathering time.
    Timed,
    /// Only until it has every attribute that the sensor has sent before.
    UntilComplete,
}

/// The readings and faults of one message.
#[derive(Debug, Default)]
pub(super) struct Readings {
    /// Only the first `len` are of this message. The rest are kept for their buffers.
    readings: Vec<Reading>,
    len: usize,
    pub faults: Vec<Fault>,
}

impl Reading {
    fn new() -> Reading {
        Reading {
            device: String::new(),
            part: String::new(),
            alias: String::new(),
            zone: String::new(),
            time: String::new(),
            event: Event::new(nameless()),
            stamp: None,
            cache_resends: None,
            expires_after: None,
            counter: Counter::default(),
            counter_key: 0,
            gathering: Gathering::No,
            is_elsewhere: false,
            is_only_part: false,
            has_nothing_read: false,
            rules: [0; Schema::MAX],
        }
    }

    fn clear(&mut self) {
        let Reading { device, part, alias, zone, time, event, .. } = self;
        [device, part, alias, zone, time].into_iter().for_each(String::clear);
        event.values.clear();
        (event.unknown, event.origin) = (AttrSet::EMPTY, Origin::Live);
        event.retained_version = RetainedVersion::BARE;
        (self.stamp, self.cache_resends, self.gathering) = (None, None, Gathering::No);
        (self.is_elsewhere, self.is_only_part, self.has_nothing_read) = (false, false, false);
        (self.counter, self.expires_after) = (Counter::default(), None);
    }

    /// What is known about the rain counter behind this reading.
    #[inline]
    pub fn meter(&self, format: &Spec) -> Meter {
        let mut meter = Meter { prefers_total: format.prefers_rain_total, ..Meter::default() };
        if self.event.values.attrs().contains(Attr::RAIN_TOTAL) {
            // A radio gauge gets a new id with a new battery, and its total starts over.
            let radio_id =
                if format.naming == Naming::Radio { self.device.as_bytes() } else { b"" };
            meter.identity = xxh3_64_with_seed(radio_id, self.counter_key);
            meter.counter = self.counter;
        }
        meter
    }

    /// Converts a raw value and takes it, unless an earlier rule has given one.
    #[inline(always)]
    pub fn take(
        &mut self,
        rule: u16,
        mapping: &Mapping,
        raw: Raw<&str>,
        schema: &Schema,
    ) -> Result<(), Fault> {
        let field = &mapping.field;
        // A good plain number has its own branch, which saves moving a large `Result` around.
        let is_taken = match field.usual_number(schema, raw) {
            Some(number) => self.set(field.attr, rule, Ok(Value::Number(number)))?,
            None => self.set(field.attr, rule, field.value(schema, raw))?,
        };
        if is_taken && field.attr == Attr::RAIN_TOTAL {
            (self.counter, self.counter_key) = (field.counter(schema), mapping.identity);
        }
        Ok(())
    }

    /// Returns whether the value was taken. Any good value beats a bad one.
    #[inline(always)]
    fn set(&mut self, attr: Attr, rule: u16, value: Result<Value, Fault>) -> Result<bool, Fault> {
        let Reading { event, rules, .. } = self;
        let has_value = event.values.attrs().contains(attr);
        let rank = &mut rules[usize::from(attr.0)];
        match value {
            _ if has_value && *rank < rule => Ok(false),
            Ok(value) => {
                event.values.set(attr, value);
                event.unknown.remove(attr);
                *rank = rule;
                Ok(true)
            }
            Err(fault) => {
                if !has_value {
                    event.unknown.insert(attr);
                }
                Err(fault)
            }
        }
    }
}

impl Readings {
    /// More than a pack of SenML or a board full of probes holds.
    const MAX_READINGS: usize = 1000;
    const MAX_FAULTS: usize = 64;

    pub fn clear(&mut self) {
        self.len = 0;
        self.faults.clear();
    }

    pub fn readings(&mut self) -> &mut [Reading] {
        &mut self.readings[..self.len]
    }

    #[inline(always)]
    pub fn open(&mut self) -> Result<&mut Reading, Fault> {
        if self.len == Readings::MAX_READINGS {
            return Err(Fault::new(Cause::TooLong, "a message holds at most 1,000 readings"));
        }
        if self.len == self.readings.len() {
            self.readings.push(Reading::new());
        }
        self.len += 1;
        let reading = &mut self.readings[self.len - 1];
        reading.clear();
        Ok(reading)
    }

    pub fn discard_last(&mut self) {
        self.len = self.len.saturating_sub(1);
    }

    /// The reading of this device, which is opened if there is none yet.
    pub fn reading_of(&mut self, device: &str) -> Result<&mut Reading, Fault> {
        if let Some(at) = self.readings().iter().rposition(|reading| reading.device == device) {
            return Ok(&mut self.readings[at]);
        }
        let reading = self.open()?;
        reading.device.push_str(device);
        Ok(reading)
    }

    pub fn fault(&mut self, fault: Fault) {
        note(&mut self.faults, fault);
    }

    /// Opens a reading with what the message says about all of its readings.
    #[inline(always)]
    pub fn open_labelled(&mut self, extracted: &Extracted) -> Result<&mut Reading, Fault> {
        let reading = self.open()?;
        append(&mut reading.device, extracted.label(Label::Sensor));
        append(&mut reading.zone, extracted.label(Label::Zone));
        append(&mut reading.time, extracted.label(Label::Time));
        if extracted.label(Label::Retained) == "true" {
            reading.event.origin = Origin::LastKnown;
            reading.event.retained_version = match extracted.label(Label::RetainedVersion) {
                "latest" => RetainedVersion::Latest,
                hash => hash.parse().map_or(RetainedVersion::BARE, RetainedVersion::Of),
            };
        }
        Ok(reading)
    }

    /// Makes a reading of each part's items.
    pub fn fill(
        &mut self,
        extracted: &Extracted,
        rules: &Rules,
        schema: &Schema,
    ) -> Result<(), Fault> {
        let first = self.len;
        let mut items = extracted.items.iter().filter_map(|item| match &rules[item.rule] {
            Rule::Value(mapping) => Some((item, mapping)),
            Rule::Label(_) => None,
        });
        let mut next = items.next();
        while let Some((opener, mapping)) = next {
            let own = extracted.text(opener.part);
            let part = if own.is_empty() { &mapping.part } else { own };
            let is_part =
                |other: &str| other.len() == part.len() && (part.is_empty() || other == part);
            let at = match self.readings[first..self.len].iter().rposition(|it| is_part(&it.part)) {
                Some(at) => first + at,
                None => {
                    let reading = self.open_labelled(extracted)?;
                    append(&mut reading.part, part);
                    append(&mut reading.alias, own);
                    reading.is_elsewhere = !mapping.part.is_empty();
                    self.len - 1
                }
            };
            let reading = &mut self.readings[at];
            let is_same_part = |(item, mapping): &(&Item, &Mapping)| match item.part.is_empty() {
                true => is_part(&mapping.part),
                false => item.part == opener.part,
            };
            while let Some((item, mapping)) = next.filter(is_same_part) {
                let raw = item.raw.map_text(|text| extracted.text(text));
                if let Err(fault) = reading.take(item.rule, mapping, raw, schema) {
                    note(&mut self.faults, fault);
                }
                next = items.next();
            }
        }
        Ok(())
    }
}

#[cold]
fn note(faults: &mut Vec<Fault>, fault: Fault) {
    if faults.len() < Readings::MAX_FAULTS {
        faults.push(fault);
    }
}
