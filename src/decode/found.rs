//! What a format finds in one message, and the readings that this makes. All of it is reused from
//! one message to the next.

use super::field::Raw;
use super::keys::{Label, Mapping, Node, Rule, Rules};
use super::refusal::Fault;
use super::{Cause, Counter};
use crate::event::{Attr, AttrSet, Edition, Event, Name, Origin, Schema, Value};

/// A piece of [`Found`]'s text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Piece(u32, u32);

/// A value under a key that has a rule.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hit {
    pub rule: u16,
    pub raw: Raw<Piece>,
    /// Which of the device's sensors it is from; at first, the key that `*` stood for.
    pub part: Piece,
}

#[derive(Debug, Default)]
pub(super) struct Found {
    pub hits: Vec<Hit>,
    labels: [Piece; Label::COUNT],
    text: String,
    /// Whether there were keys without a rule.
    pub strangers: bool,
}

/// One sensor's values from one message, before it has a name.
#[derive(Debug)]
pub(super) struct Reading {
    /// What the payload calls the device.
    pub device: String,
    /// Which of the device's sensors, if not the main one.
    pub part: String,
    /// Another name by which `device =` may call it.
    pub alias: String,
    pub zone: String,
    /// The device's own time, as sent.
    pub time: String,
    pub event: Event,
    /// A hash of what the device changes with each new measurement.
    pub stamp: Option<u64>,
    pub counter: Counter,
    /// Which of a device's several rain counters it is, as a hash of the key.
    pub counter_key: u64,
    /// Whether its device sends each attribute in a message of its own.
    pub gathers: bool,
    /// Whether it is a part that need not be where its device is, such as a station's indoor unit.
    pub is_elsewhere: bool,
    /// The rule behind each value.
    rules: [u16; Schema::MAX],
}

/// The readings and faults of one message.
#[derive(Debug, Default)]
pub(super) struct Batch {
    readings: Vec<Reading>,
    len: usize,
    pub faults: Vec<Fault>,
}

impl Piece {
    pub fn within(self, range: std::ops::Range<usize>) -> Piece {
        Piece(self.0 + range.start as u32, self.0 + range.end as u32)
    }

    pub fn is_empty(self) -> bool {
        self.0 == self.1
    }
}

impl Found {
    #[inline]
    pub fn clear(&mut self) {
        self.text.clear();
        self.start_over();
    }

    /// Makes way for the next reading in the same text.
    #[inline]
    pub fn start_over(&mut self) {
        self.hits.clear();
        self.labels = Default::default();
        self.strangers = false;
    }

    #[inline]
    pub fn keep(&mut self, text: &str) -> Piece {
        let start = self.text.len() as u32;
        if !text.is_empty() {
            self.text.push_str(text);
        }
        Piece(start, self.text.len() as u32)
    }

    #[inline(always)]
    pub fn text(&self, piece: Piece) -> &str {
        // Not `""`: on its dangling pointer, the C library's `memcmp` can take 100 ns.
        if piece.is_empty() {
            &self.text[..0]
        } else {
            &self.text[piece.0 as usize..piece.1 as usize]
        }
    }

    /// Empty if the message has none.
    #[inline(always)]
    pub fn label(&self, label: Label) -> &str {
        self.text(self.labels[label as usize])
    }

    pub fn set_label(&mut self, label: Label, text: Piece) {
        self.labels[label as usize] = text;
    }

    pub fn join(&mut self, first: Piece, second: Piece) -> Piece {
        let start = self.text.len() as u32;
        for piece in [first, second] {
            self.text.extend_from_within(piece.0 as usize..piece.1 as usize);
        }
        Piece(start, self.text.len() as u32)
    }

    /// Notes a value under a key at the top of the message, and returns whether it has a rule.
    pub fn put(&mut self, rules: &Rules, key: &str, raw: Raw<&str>) -> bool {
        let node = rules.root.get(key).filter(|node| !node.rules.is_empty());
        match node {
            Some(node) => self.put_at(rules, node, raw, "", Piece::default()),
            None => self.strangers = true,
        }
        node.is_some()
    }

    /// `written` is a number or a boolean as the message has it.
    #[inline]
    pub fn put_at(
        &mut self,
        rules: &Rules,
        node: &Node,
        raw: Raw<&str>,
        written: &str,
        part: Piece,
    ) {
        let (raw, written) = (raw.map_text(|text| self.keep(text)), self.keep(written));
        self.put_kept(rules, node, raw, written, part);
    }

    /// Like [`Found::put_at`], for text that is here already.
    #[inline(always)]
    pub fn put_kept(
        &mut self,
        rules: &Rules,
        node: &Node,
        raw: Raw<Piece>,
        written: Piece,
        part: Piece,
    ) {
        for &rule in &node.rules {
            let Rule::Label(label) = rules[rule] else {
                self.hits.push(Hit { rule, raw, part });
                continue;
            };
            let text = match raw {
                Raw::Text(text) => text,
                Raw::Bad(_) => continue,
                _ => written,
            };
            match part.is_empty() {
                true => self.labels[label as usize] = text,
                false => self.hits.push(Hit { rule, raw: Raw::Text(text), part }),
            }
        }
    }
}

/// Most labels are empty, and copying nothing is still a call.
#[inline(always)]
fn append(to: &mut String, text: &str) {
    if !text.is_empty() {
        to.push_str(text);
    }
}

impl Reading {
    fn new() -> Reading {
        let (device, part, alias, zone, time) = Default::default();
        let (event, counter) = (Event::new(nameless()), Counter::default());
        let rules = [0; Schema::MAX];
        let (stamp, counter_key, gathers) = (None, 0, false);
        Reading {
            device,
            part,
            alias,
            zone,
            time,
            event,
            stamp,
            counter,
            counter_key,
            gathers,
            is_elsewhere: false,
            rules,
        }
    }

    fn clear(&mut self) {
        let Reading { device, part, alias, zone, time, event, .. } = self;
        [device, part, alias, zone, time].into_iter().for_each(String::clear);
        event.values.clear();
        (event.unknown, event.origin) = (AttrSet::EMPTY, Origin::Live);
        event.edition = Edition::BARE;
        (self.stamp, self.gathers, self.is_elsewhere) = (None, false, false);
        self.counter = Counter::default();
    }

    #[inline(always)]
    fn take(
        &mut self,
        hit: &Hit,
        mapping: &Mapping,
        found: &Found,
        schema: &Schema,
    ) -> Result<(), Fault> {
        let (field, raw) = (&mapping.field, hit.raw.map_text(|text| found.text(text)));
        // Apart, the usual case builds no `Value` or `Fault` only to move it.
        let is_taken = match field.usual_number(schema, raw) {
            Some(number) => self.set(field.attr, hit.rule, Ok(Value::Number(number)))?,
            None => self.set(field.attr, hit.rule, field.value(schema, raw))?,
        };
        if is_taken && field.attr == Attr::RAIN_TOTAL {
            (self.counter, self.counter_key) = (field.counter(schema), mapping.identity);
        }
        Ok(())
    }

    /// Takes a value unless an earlier rule has given one. Any good value beats a bad one.
    #[inline(always)]
    pub fn set(
        &mut self,
        attr: Attr,
        rule: u16,
        value: Result<Value, Fault>,
    ) -> Result<bool, Fault> {
        let Reading { event, rules, .. } = self;
        let has_value = event.values.attrs().contains(attr);
        let rank = &mut rules[usize::from(attr.0)];
        match value {
            _ if has_value && *rank < rule => Ok(false),
            Ok(value) => {
                let full = |_| Fault::from(Cause::TooManyValues).of(attr, None);
                event.values.set(attr, value).map_err(full)?;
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

/// A stand-in for the name of an event that is about to get its own.
#[expect(clippy::unwrap_used, reason = "the name is a valid constant")]
pub(super) fn nameless() -> Name {
    Name::new("sensor").unwrap()
}

impl Batch {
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
        if self.len == Batch::MAX_READINGS {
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

    pub fn fault(&mut self, fault: Fault) {
        note(&mut self.faults, fault);
    }

    /// Opens a reading with what the message says about all of its readings.
    #[inline(always)]
    pub fn open_labelled(&mut self, found: &Found) -> Result<&mut Reading, Fault> {
        let reading = self.open()?;
        append(&mut reading.device, found.label(Label::Sensor));
        append(&mut reading.zone, found.label(Label::Zone));
        append(&mut reading.time, found.label(Label::Time));
        if found.label(Label::Retained) == "true" {
            reading.event.origin = Origin::LastKnown;
            reading.event.edition = match found.label(Label::Edition) {
                "latest" => Edition::Latest,
                hash => hash.parse().map_or(Edition::BARE, Edition::Of),
            };
        }
        Ok(reading)
    }

    /// Makes a reading of each part's hits.
    pub fn fill(&mut self, found: &Found, rules: &Rules, schema: &Schema) -> Result<(), Fault> {
        let first = self.len;
        let mut hits = found.hits.iter().filter_map(|hit| match &rules[hit.rule] {
            Rule::Value(mapping) => Some((hit, mapping)),
            Rule::Label(_) => None,
        });
        let mut next = hits.next();
        while let Some((opener, mapping)) = next {
            let own = found.text(opener.part);
            let part = if own.is_empty() { &mapping.part } else { own };
            let is_part =
                |other: &str| other.len() == part.len() && (part.is_empty() || other == part);
            let at = match self.readings[first..self.len].iter().rposition(|it| is_part(&it.part)) {
                Some(at) => first + at,
                None => {
                    let reading = self.open_labelled(found)?;
                    append(&mut reading.part, part);
                    append(&mut reading.alias, own);
                    reading.is_elsewhere = !mapping.part.is_empty();
                    self.len - 1
                }
            };
            let reading = &mut self.readings[at];
            let is_same_part = |(hit, mapping): &(&Hit, &Mapping)| match hit.part.is_empty() {
                true => is_part(&mapping.part),
                false => hit.part == opener.part,
            };
            while let Some((hit, mapping)) = next.filter(is_same_part) {
                if let Err(fault) = reading.take(hit, mapping, found, schema) {
                    note(&mut self.faults, fault);
                }
                next = hits.next();
            }
        }
        Ok(())
    }
}

#[cold]
fn note(faults: &mut Vec<Fault>, fault: Fault) {
    if faults.len() < Batch::MAX_FAULTS {
        faults.push(fault);
    }
}
