//! One source's messages into readings.

use std::sync::Arc;

use super::formats::cursor::Spare;
use super::formats::{self, Memory, Scan};
use super::found::{Batch, Found};
use super::keys::Rules;
use super::refusal::Fault;
use super::topic::Captures;
use super::{Cause, Format, MAX_PAYLOAD_BYTES, Source};
use crate::event::Schema;

#[derive(Debug)]
pub(super) struct Decoder {
    format: Format,
    rules: Arc<Rules>,
    memory: Memory,
}

pub(super) struct Message<'a> {
    /// Empty on a wire.
    pub topic: &'a str,
    pub captures: &'a Captures,
    pub payload: &'a [u8],
}

/// The buffers that all decoders share.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub found: Found,
    pub batch: Batch,
    pub spare: Spare,
    repaired: String,
}

impl Decoder {
    /// A decoder for each source. Those that are alike share their rules, so that a thousand
    /// sources cost little memory and stay in the cache.
    pub fn all(sources: &[Source], schema: &Schema) -> Vec<Decoder> {
        let mut distinct: Vec<(_, Arc<Rules>)> = Vec::new();
        let mut decoders = Vec::new();
        for source in sources {
            let meaning = (source.format, formats::fields(source), &source.units);

            let rules = match distinct.iter().rev().take(64).find(|known| known.0 == meaning) {
                Some((_, rules)) => rules.clone(),
                None => {
                    let keys = formats::keys(source.format, schema);
                    let rules = Arc::new(Rules::new(keys, &meaning.1, &source.units, schema));
                    distinct.push((meaning, rules.clone()));
                    rules
                }
            };
            decoders.push(Decoder { format: source.format, rules, memory: Memory::new(source) });
        }
        decoders
    }

    /// Leaves the message's readings and faults in the scratch's batch.
    #[inline(always)]
    pub fn decode(&mut self, schema: &Schema, message: &Message, scratch: &mut Scratch) {
        scratch.found.clear();
        scratch.batch.clear();
        if let Err(fault) = self.try_decode(schema, message, scratch) {
            scratch.batch.clear();
            scratch.batch.fault(fault);
        }
    }

    fn try_decode(
        &mut self,
        schema: &Schema,
        message: &Message,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        let Message { topic, captures, payload } = *message;
        if formats::ignores(self.format, captures) {
            return Ok(());
        }
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Fault::new(Cause::TooLong, "a payload is at most 256 KiB"));
        }
        let Scratch { found, batch, spare, repaired } = scratch;
        let text = match std::str::from_utf8(trimmed(payload)) {
            Ok(text) => text,
            // Sketches print their degree signs in whatever encoding their editor had.
            Err(_) if matches!(self.format, Format::Text | Format::Csv) => {
                repaired.clear();
                for chunk in trimmed(payload).utf8_chunks() {
                    repaired.push_str(chunk.valid());
                    repaired.extend(chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER));
                }
                repaired
            }
            Err(_) => return Err(Cause::NotText.into()),
        };
        let mut scan = Scan {
            schema,
            rules: &self.rules,
            memory: &mut self.memory,
            found,
            batch,
            spare,
            topic,
            captures,
        };
        formats::decode(self.format, &mut scan, text)
    }
}

/// Without a byte-order mark, white space, and the terminator that C firmware sends along.
fn trimmed(payload: &[u8]) -> &[u8] {
    let payload = payload.strip_prefix(b"\xef\xbb\xbf").unwrap_or(payload);
    payload.strip_suffix(b"\0").unwrap_or(payload).trim_ascii()
}
