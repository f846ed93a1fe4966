//! One file for each wire format.

pub(super) mod cursor;
pub(super) mod hydreon;
pub(super) mod json;
pub(super) mod text;

use super::Format;
use super::field::Raw;
use super::found::{Batch, Found};
use super::keys::{Key, Rules};
use super::refusal::Fault;
use super::topic::Captures;
use crate::event::Schema;
use cursor::Spare;

/// What a format has to work with for one message.
pub(super) struct Scan<'a> {
    pub schema: &'a Schema,
    pub rules: &'a Rules,
    pub found: &'a mut Found,
    pub batch: &'a mut Batch,
    pub spare: &'a mut Spare,
    pub topic: &'a str,
    pub captures: &'a Captures,
}

impl Scan<'_> {
    fn put(&mut self, key: &str, raw: Raw<&str>) -> bool {
        self.found.put(self.rules, key, raw)
    }

    /// Makes readings of what has been found.
    fn fill(&mut self) -> Result<(), Fault> {
        self.batch.fill(self.found, self.rules, self.schema)
    }
}

pub(super) fn keys(format: Format, schema: &Schema) -> Vec<Key> {
    match format {
        Format::Text => text::keys(schema),
        Format::Rg15 => hydreon::gauge_keys(),
        Format::Rg9 => hydreon::detector_keys(),
        _ => json::keys(schema),
    }
}

/// An error refuses the whole message.
pub(super) fn decode(format: Format, scan: &mut Scan, text: &str) -> Result<(), Fault> {
    match format {
        Format::Json => json::decode(scan, text),
        Format::Text => text::decode(scan, text),
        Format::Rg15 => hydreon::gauge(scan, text),
        Format::Rg9 => hydreon::detector(scan, text),
        _ => Err(Fault::malformed("this format is not available")),
    }
}
