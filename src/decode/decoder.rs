//! Turns one source's messages into readings.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::extracted::Extracted;
use super::formats::{Memory, Scan};
use super::keys::Rules;
use super::points::PointMap;
use super::reading::{Gathering, Readings};
use super::refusal::Fault;
use super::topic::Captures;
use super::unread::{UnreadKey, UnreadKeys};
use super::{Cause, Field, Format, MAX_PAYLOAD_BYTES, Payload, Sample, Source};
use crate::event::{Origin, RetainedVersion, Schema};
use crate::time::Tick;

#[derive(Debug)]
pub(super) struct Decoder {
    format: Format,
    rules: Arc<Rules>,
    pub points: PointMap,
    memory: Memory,
    unread: UnreadKeys,
}

/// Something that a source has delivered.
#[derive(Clone, Copy)]
pub(super) struct RawMessage<'a> {
    /// The MQTT topic, or a probe's id. Empty for a line from a port.
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub kind: MessageKind<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum MessageKind<'a> {
    Live,
    Retained,
    /// The file of the only probe on its bus.
    OnlyProbe,
    /// Typed values in place of a payload, all of one sensor, and when they came.
    Points(&'a [Sample], Tick),
}

/// The buffers that all decoders share.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub extracted: Extracted,
    pub batch: Readings,
    /// A payload that was not UTF-8, with replacement characters.
    repaired: String,
}

impl Scratch {
    /// Leaves in the batch the readings of some `json` that came from no source.
    #[inline]
    pub fn decode_json(&mut self, schema: &Schema, rules: &Rules, text: &str) -> Result<(), Fault> {
        let Scratch { extracted, batch, .. } = self;
        extracted.clear();
        batch.clear();
        let (captures, memory) = (&Captures::default(), &mut Memory::default());
        let (format, is_retained, has_own_sensor) = (&*Format::Json, false, &|_: &str| false);
        let mut scan = Scan {
            schema,
            format,
            rules,
            is_retained,
            has_own_sensor,
            topic: "",
            captures,
            memory,
            extracted,
            batch,
        };
        (format.decode)(&mut scan, text)
    }
}

impl Decoder {
    /// A decoder for each source. Sources that are alike share their rules, so that a thousand of
    /// them cost little memory and stay in the processor's cache.
    pub fn all(sources: &[Source], schema: &Schema) -> Vec<Decoder> {
        let mut distinct: Vec<(_, Arc<Rules>)> = Vec::new();
        let mut decoders = Vec::new();
        for source in sources {
            let meaning = (source.format, complete_fields(source), &source.units);
            let rules = match distinct.iter().rev().take(64).find(|known| known.0 == meaning) {
                Some((_, rules)) => rules.clone(),
                None => {
                    let keys = (source.format.keys)(schema);
                    let rules = Arc::new(Rules::new(keys, &meaning.1, &source.units, schema));
                    distinct.push((meaning, rules.clone()));
                    rules
                }
            };
            let points = PointMap::new(&source.points, &source.units, schema);
            decoders.push(Decoder {
                format: source.format,
                rules,
                points,
                memory: Memory::new(&source.columns, source.address, source.has_one_topic()),
                unread: UnreadKeys::default(),
            });
        }
        decoders
    }

    /// Takes over what an earlier decoder of the same source has learnt of its devices.
    pub fn continue_from(&mut self, earlier: Decoder) {
        self.memory = earlier.memory;
        self.memory.forget_meanings();
        self.points.continue_from(earlier.points);
    }

    /// Leaves the message's readings and faults in the scratch's batch. `has_own_sensor` is as
    /// [`Scan::has_own_sensor`].
    #[inline(always)]
    pub fn decode(
        &mut self,
        schema: &Schema,
        message: &RawMessage,
        captures: &Captures,
        has_own_sensor: &dyn Fn(&str) -> bool,
        scratch: &mut Scratch,
    ) {
        scratch.extracted.clear();
        scratch.batch.clear();
        let decoded = match message.kind {
            MessageKind::Points(samples, now) => {
                self.points.read(now, samples, schema, &mut scratch.batch)
            }
            _ => self.decode_payload(schema, message, captures, has_own_sensor, scratch),
        };
        if let Err(fault) = decoded {
            // The keys of a damaged message are not worth listing.
            if fault.cause != Cause::NoValues {
                scratch.extracted.clear();
            }
            scratch.batch.clear();
            scratch.batch.fault(fault);
        }
        for reading in scratch.batch.readings() {
            self.unread.delivered = self.unread.delivered.union(reading.event.values.attrs());
        }
        match message.kind {
            MessageKind::Live | MessageKind::Points(..) => {}
            MessageKind::Retained => self.mark_retained(message.payload, &mut scratch.batch),
            MessageKind::OnlyProbe => {
                scratch.batch.readings().iter_mut().for_each(|reading| reading.is_only_part = true);
            }
        }
    }

    /// Lists the unread keys of the message just decoded: those of one reading, or with `None` all.
    #[inline]
    pub fn note_unread(
        &mut self,
        schema: &Schema,
        extracted: &Extracted,
        reading: Option<usize>,
        sensor: &str,
    ) {
        if extracted.unread_hash != 0
            && self.unread.is_new((extracted.unread_hash, reading, sensor))
        {
            for (_, key, value) in
                extracted.unread().filter(|it| reading.is_none_or(|at| at == it.0))
            {
                self.unread.note(key, value, sensor, &self.rules, schema);
            }
        }
    }

    pub fn unread_count(&self) -> usize {
        self.unread.len()
    }

    /// The keys that look like measurements and are not read, in the order in which they first came.
    pub fn unread(&self, label: &str, schema: &Schema) -> Vec<UnreadKey> {
        self.unread.list(label, self.format.values_path, &self.rules, schema)
    }

    fn mark_retained(&self, payload: &[u8], batch: &mut Readings) {
        let hash = xxh3_64(payload) as u32;
        for reading in batch.readings() {
            reading.event.origin = Origin::LastKnown;
            reading.event.retained_version = match reading.gathering {
                _ if self.format.retains_everything => RetainedVersion::Latest,
                Gathering::No => RetainedVersion::Of(hash),
                // A gathered event has several payloads, which may come in any order.
                _ => RetainedVersion::BARE,
            };
        }
    }

    fn decode_payload(
        &mut self,
        schema: &Schema,
        &RawMessage { topic, payload, kind }: &RawMessage,
        captures: &Captures,
        has_own_sensor: &dyn Fn(&str) -> bool,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        let format = &*self.format;
        if (format.ignores)(captures) {
            return Ok(());
        }
        let Scratch { extracted, batch, repaired } = scratch;
        let text = match checked_text(payload) {
            // An empty payload is how a retained message is deleted.
            Ok("") if format.payload != Payload::File => return Ok(()),
            Ok(text) => text,
            // Sketches print their degree signs in whatever encoding their editor had.
            Err(Fault { cause: Cause::NotText, .. })
                if matches!(format.payload, Payload::FreeText | Payload::Row) =>
            {
                repaired.clear();
                for chunk in trimmed(payload).utf8_chunks() {
                    repaired.push_str(chunk.valid());
                    repaired.extend(chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER));
                }
                repaired
            }
            Err(fault) => return Err(fault),
        };
        let mut scan = Scan {
            schema,
            format,
            is_retained: matches!(kind, MessageKind::Retained),
            has_own_sensor,
            rules: &self.rules,
            memory: &mut self.memory,
            extracted,
            batch,
            topic,
            captures,
        };
        (format.decode)(&mut scan, text)
    }
}

/// A source's fields, with what its format lets the configuration leave unsaid.
fn complete_fields(source: &Source) -> Vec<Field> {
    let (mut fields, values_path) = (source.fields.clone(), source.format.values_path);
    let first_step = values_path.split_inclusive('.').next().unwrap_or_default();
    for from in fields.iter_mut().filter_map(|field| field.from.as_mut()) {
        if !from.starts_with(first_step) {
            from.insert_str(0, values_path);
        }
    }
    let prefixed = source.format.key_prefixes.iter().flat_map(|prefix| {
        source.fields.iter().filter_map(move |field| {
            Some(Field { from: Some(format!("{prefix}{}", field.from.as_ref()?)), ..field.clone() })
        })
    });
    fields.extend(prefixed);
    // Where a bare value can only be one attribute, the only field says which.
    if let ([field], Payload::BareValue) = (&mut fields[..], source.format.payload)
        && !source.has_attribute_in_topic()
    {
        field.from.get_or_insert(Field::ANY_KEY.to_owned());
    }
    fields
}

#[inline]
pub(super) fn checked_text(payload: &[u8]) -> Result<&str, Fault> {
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(Fault::new(Cause::TooLong, "a payload is at most 256 KiB"));
    }
    std::str::from_utf8(trimmed(payload)).map_err(|_| Cause::NotText.into())
}

/// The payload without a byte-order mark, white space, and the terminator that C firmware sends along.
fn trimmed(payload: &[u8]) -> &[u8] {
    let payload = payload.strip_prefix(b"\xef\xbb\xbf").unwrap_or(payload);
    payload.strip_suffix(b"\0").unwrap_or(payload).trim_ascii()
}
