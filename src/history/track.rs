//! One sensor's rows, kept within a number of bytes.

use super::row::{Baseline, Reader, Row};
use super::{WINDOW, thin};
use crate::event::{AttrSet, Name, Schema};
use crate::time::{Span, Tick};

/// How long rows may stay past the window, so that a track is not rewritten for each that expires.
const EXPIRE_EVERY: Span = Span::hours(3);
/// About an hour. Rather than thin further, a track begins later.
const MAX_RESOLUTION: Span = Span(1 << 22);

#[derive(Clone, Debug, Default)]
pub struct Track {
    bytes: Vec<u8>,
    baseline: Baseline,
    /// Every attribute in it.
    attrs: AttrSet,
    /// The resolution of the last thinning. It is a power of two, so that the intervals of a coarser
    /// thinning each hold whole intervals of this one.
    resolution: Span,
    expires: Tick,
    /// Up to when rows have been given up for room.
    cut_at: Option<Tick>,
}

impl Track {
    pub(super) fn new(now: Tick) -> Track {
        Track { expires: now + WINDOW + EXPIRE_EVERY, ..Track::default() }
    }

    pub fn attrs(&self) -> AttrSet {
        self.attrs
    }

    pub(super) fn cut_at(&self) -> Option<Tick> {
        self.cut_at
    }

    /// The memory that it takes, with its entry in a half-empty table.
    pub(super) fn size(&self) -> usize {
        const FIXED: usize = size_of::<Track>() + Name::MAX_BYTES + 128;
        FIXED + self.bytes.capacity() + self.baseline.heap_bytes()
    }

    pub(super) fn reader<'a>(&'a self, schema: &'a Schema, wanted: AttrSet) -> Reader<'a> {
        Reader::new(&self.bytes, schema, wanted)
    }

    pub(super) fn push(&mut self, row: &Row, scratch: &mut Vec<u8>) {
        scratch.clear();
        self.baseline.write(row, scratch);
        // Doubling would leave up to half of a sensor's share unused.
        if self.bytes.spare_capacity_mut().len() < scratch.len() {
            self.bytes.reserve_exact(scratch.len() + self.bytes.len() / 16 + 32);
        }
        self.bytes.extend_from_slice(scratch);
        self.attrs = self.attrs.union(row.attrs());
    }

    /// Drops what has expired, and thins the rest if it takes more than `share`.
    pub(super) fn fit(&mut self, now: Tick, share: usize, schema: &Schema) {
        if self.size() <= share && now < self.expires {
            return;
        }
        self.expires = now + EXPIRE_EVERY;
        let mut reader = self.reader(schema, AttrSet::ALL);
        let mut rows: Vec<_> = std::iter::from_fn(|| reader.advance().cloned()).collect();
        thin::expire(&mut rows, now - WINDOW);
        self.rewrite(&rows);
        // Each rewriting must leave room for many more rows, or every reading would cause one.
        if self.size() <= share / 8 * 7 {
            return;
        }
        let spacing = rows.first().map_or(0, |first| (now - first.at).0) / rows.len().max(1) as i64;
        let finest = spacing.cast_unsigned().next_power_of_two().cast_signed();
        let mut resolution = Span(finest.max(self.resolution.0 / 2));
        while self.size() > share / 4 * 3 && !rows.is_empty() {
            if resolution <= MAX_RESOLUTION {
                rows = thin::thin(rows, resolution);
                (self.resolution, resolution) = (resolution, Span(resolution.0 * 2));
            } else {
                match rows.len() {
                    1 => rows.clear(),
                    length => thin::fold(&mut rows, length.div_ceil(8)),
                }
                self.cut_at = Some(rows.first().map_or(now, |first| first.at));
            }
            self.rewrite(&rows);
        }
    }

    fn rewrite(&mut self, rows: &[Row]) {
        self.bytes.clear();
        self.baseline = Baseline::default();
        rows.iter().for_each(|row| self.baseline.write(row, &mut self.bytes));
        self.bytes.shrink_to_fit();
    }
}
