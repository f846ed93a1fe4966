//! Recordings of one JSON object a line.

use std::io::{self, Read};

use serde_json::value::RawValue;

use super::Reader;
use super::layouts::Layouts;
use super::packed::PackedValue;
use crate::decode::decoder::Scratch;
use crate::decode::formats::json;
use crate::decode::keys::Rules;
use crate::decode::refusal::Fault;
use crate::decode::unread::example_of;
use crate::decode::{Cause, DateOrder, MAX_PAYLOAD_BYTES};
use crate::event::{Origin, Schema};

const CHUNK_BYTES: usize = 64 * 1024;

/// What is kept from one line to the next.
struct LineReader<'r> {
    rules: &'r Rules,
    layouts: Layouts<'r>,
    scratch: Scratch,
    values: Vec<PackedValue>,
    line: u64,
}

impl<'r> LineReader<'r> {
    fn new(rules: &'r Rules, schema: &'r Schema) -> LineReader<'r> {
        let (layouts, scratch) = (Layouts::new(rules, schema), Scratch::default());
        LineReader { rules, layouts, scratch, values: Vec::new(), line: 0 }
    }
}

impl Reader<'_> {
    /// Reads a file that is one JSON array, of which `items` are slices.
    pub(super) fn read_array(&mut self, file: &[u8], items: Vec<&RawValue>) {
        let rules = &self.rules(json::keys(self.schema));
        let (mut lines, mut counted) =
            (LineReader { line: 1, ..LineReader::new(rules, self.schema) }, 0);
        for item in items.iter().map(|item| item.get().as_bytes()) {
            let start = item.as_ptr().addr() - file.as_ptr().addr();
            lines.line += memchr::memchr_iter(b'\n', &file[counted..start]).count() as u64;
            counted = start;
            if let Err(fault) = self.read_with_decoder(item, &mut lines) {
                self.refuse(lines.line, fault, item);
            }
        }
    }

    /// Reads a chunk at a time. A line that is too long is refused, and skipped up to its end.
    pub(super) fn read_lines(&mut self, mut text: impl Read) -> io::Result<()> {
        let rules = &self.rules(json::keys(self.schema));
        let mut lines = LineReader::new(rules, self.schema);
        let mut buffer = vec![0; MAX_PAYLOAD_BYTES + CHUNK_BYTES + 1];
        let (mut held, mut is_skipping) = (0, false);
        loop {
            let length = text.read(&mut buffer[held..held + CHUNK_BYTES])?;
            if length == 0 {
                buffer[held] = b'\n';
            }
            let fresh = held..held + length.max(1);
            let start = match is_skipping {
                true => {
                    memchr::memchr(b'\n', &buffer[fresh.clone()]).map_or(fresh.end, |at| at + 1)
                }
                false => 0,
            };
            let end = memchr::memrchr(b'\n', &buffer[fresh.clone()]).map(|at| fresh.start + at + 1);
            is_skipping &= end.is_none();
            let end = end.unwrap_or(start);
            self.read_chunk(&buffer[start..end], &mut lines);
            buffer.copy_within(end..fresh.end, 0);
            held = fresh.end - end;
            if held > MAX_PAYLOAD_BYTES {
                lines.line += 1;
                self.refuse(lines.line, Cause::TooLong.into(), &buffer[..held]);
                (held, is_skipping) = (0, true);
            }
            if length == 0 {
                return Ok(());
            }
        }
    }

    /// Reads a chunk of whole lines.
    fn read_chunk(&mut self, chunk: &[u8], lines: &mut LineReader) {
        let text = std::str::from_utf8(chunk).unwrap_or_default();
        let mut at = 0;
        while at < chunk.len() {
            lines.line += 1;
            let known = text.get(at..).and_then(|rest| lines.layouts.read(rest, &mut lines.values));
            let (length, read) = match known {
                Some(line) => {
                    (line.length, self.add(line.time, line.sensor, line.zone, &lines.values))
                }
                None => {
                    let length =
                        memchr::memchr(b'\n', &chunk[at..]).map_or(chunk.len() - at, |end| end + 1);
                    (length, self.read_with_decoder(&chunk[at..at + length], lines))
                }
            };
            if let Err(fault) = read {
                self.refuse(lines.line, fault, chunk[at..at + length].trim_ascii());
            }
            at += length;
        }
    }

    #[inline]
    fn add(
        &mut self,
        time: &str,
        sensor: &str,
        zone: &str,
        values: &[PackedValue],
    ) -> Result<(), Fault> {
        let place = self.place(sensor, zone)?;
        let time = self.time(time, self.options.date_order.unwrap_or(DateOrder::Ymd), place)?;
        self.recording.push(time, place, values)
    }

    /// Reads a line that has no known layout, or something wrong in it.
    fn read_with_decoder(&mut self, bytes: &[u8], lines: &mut LineReader) -> Result<(), Fault> {
        if bytes.len() > MAX_PAYLOAD_BYTES {
            return Err(Cause::TooLong.into());
        }
        // Files that were joined have a byte-order mark wherever one of them began.
        let text = std::str::from_utf8(bytes).map_err(|_| Cause::NotText)?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        if text.is_empty() || text.starts_with('#') || text.starts_with("//") {
            return Ok(());
        }
        let LineReader { rules, scratch, values, line, .. } = lines;
        let decoded = scratch.decode_json(self.schema, rules, text);
        for (_, key, value) in scratch.extracted.unread() {
            if self.advice.is_new(key) {
                self.advice.add(key, key, [example_of(value).as_str()].into_iter());
            }
        }
        decoded?;
        let batch = &mut scratch.batch;
        batch.faults.iter().for_each(|fault| self.refuse(*line, *fault, text.as_bytes()));
        for reading in batch.readings() {
            let event = &reading.event;
            values.clear();
            values
                .extend(event.values.iter().map(|(attr, value)| self.recording.pack(attr, value)));
            values.extend(event.unknown.iter().map(PackedValue::unknown));
            values.extend(
                (event.origin == Origin::LastKnown)
                    .then(|| PackedValue::retained(event.retained_version)),
            );
            self.add(&reading.time, &reading.device, &reading.zone, values)?;
        }
        Ok(())
    }
}
