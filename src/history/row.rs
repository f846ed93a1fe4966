//! One event of one sensor, and its encoding as the difference from the one before.
//!
//! ```text
//! flags  elapsed  [attributes]  [unknown]  [stale_after]  changed  value…
//! ```
//! All but the flags are variable-length integers, and those in brackets stand only where a flag
//! says so. `changed` has a bit for each attribute carried. A room's reading takes about 9 bytes.

use crate::event::{Attr, AttrSet, Event, Kind, Milli, Origin, Schema, Text, Value};
use crate::time::{Span, Tick};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Row {
    pub at: Tick,
    pub cause: Cause,
    /// The readings that followed were left out, so the time to the next row is no silence.
    pub is_before_omission: bool,
    pub stale_after: Span,
    pub unknown: AttrSet,
    /// In order of attribute.
    pub values: Vec<(Attr, Value)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Cause {
    #[default]
    Live,
    LastKnown,
    Derived,
    Unplugged,
}

const CAUSES: [Cause; 4] = [Cause::Live, Cause::LastKnown, Cause::Derived, Cause::Unplugged];
const BEFORE_OMISSION: u8 = 1 << 2;
const NEW_ATTRS: u8 = 1 << 3;
const HAS_UNKNOWN: u8 = 1 << 4;
const NEW_STALE_AFTER: u8 = 1 << 5;

impl Cause {
    pub fn origin(self) -> Option<Origin> {
        match self {
            Cause::Live => Some(Origin::Live),
            Cause::LastKnown => Some(Origin::LastKnown),
            Cause::Derived => Some(Origin::Derived),
            Cause::Unplugged => None,
        }
    }
}

impl Row {
    pub fn fill(&mut self, at: Tick, event: &Event, stale_after: Span) {
        self.cause = match event.origin {
            Origin::Live => Cause::Live,
            Origin::LastKnown => Cause::LastKnown,
            Origin::Derived => Cause::Derived,
        };
        (self.at, self.unknown) = (at, event.unknown);
        self.stale_after = event.stale_after.unwrap_or(stale_after);
        self.values.clear();
        self.values.extend(event.values.iter().map(|(attr, value)| (attr, value.clone())));
        self.values.sort_unstable_by_key(|(attr, _)| *attr);
    }

    pub fn attrs(&self) -> AttrSet {
        self.values.iter().map(|(attr, _)| *attr).collect()
    }
}

/// What the next row is the difference from.
#[derive(Clone, Debug, Default)]
pub(super) struct Baseline {
    at: Tick,
    attrs: AttrSet,
    stale_after: Span,
    /// By attribute.
    keys: Vec<i64>,
}

fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Most steps are whole tenths, which the lowest bit says; the next is the sign.
fn pack(step: i64) -> u64 {
    let is_tenths = step % 100 == 0;
    let size = step.unsigned_abs() / if is_tenths { 100 } else { 1 };
    size << 2 | u64::from(step < 0) << 1 | u64::from(is_tenths)
}

fn unpack(packed: u64) -> i64 {
    let size = (packed >> 2).cast_signed() * if packed & 1 == 1 { 100 } else { 1 };
    if packed & 2 == 2 { -size } else { size }
}

impl Baseline {
    pub fn heap_bytes(&self) -> usize {
        self.keys.capacity() * size_of::<i64>()
    }

    fn carry(&mut self, attrs: AttrSet) {
        let length = (64 - attrs.words()[0].leading_zeros() as usize).max(self.keys.len());
        self.keys.reserve_exact(length - self.keys.len());
        self.keys.resize(length, 0);
        self.attrs = attrs;
    }

    pub fn write(&mut self, row: &Row, out: &mut Vec<u8>) {
        let attrs = AttrSet::from_mask(row.attrs().words()[0]);
        let values = || row.values.iter().filter(|(attr, _)| attr.is_dimension());
        let optional = [
            (NEW_ATTRS, attrs != self.attrs, attrs.words()[0]),
            (HAS_UNKNOWN, !row.unknown.is_empty(), row.unknown.words()[0]),
            (NEW_STALE_AFTER, row.stale_after != self.stale_after, row.stale_after.0 as u64),
        ];
        let present = optional.iter().filter(|field| field.1);
        let flags = row.cause as u8 | if row.is_before_omission { BEFORE_OMISSION } else { 0 };
        out.push(present.clone().fold(flags, |flags, field| flags | field.0));
        put(out, (row.at - self.at).0.cast_unsigned());
        present.for_each(|field| put(out, field.2));
        (self.at, self.stale_after) = (row.at, row.stale_after);
        self.carry(attrs);

        let changed = values().rev().fold(0, |changed, (attr, value)| {
            changed << 1 | u64::from(self.keys[usize::from(attr.0)] != value.key())
        });
        put(out, changed);
        for (attr, value) in values() {
            let before = std::mem::replace(&mut self.keys[usize::from(attr.0)], value.key());
            match value {
                _ if before == value.key() => (),
                Value::Bool(_) => (),
                Value::Number(number) => put(out, pack(number.0 - before)),
                Value::Text(text) => {
                    put(out, text.len() as u64);
                    out.extend_from_slice(text.as_bytes());
                }
            }
        }
    }
}

/// Reads rows back, with the values of the `wanted` attributes only.
pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    schema: &'a Schema,
    wanted: AttrSet,
    baseline: Baseline,
    texts: Vec<(Attr, Text)>,
    pub row: Row,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], schema: &'a Schema, wanted: AttrSet) -> Reader<'a> {
        let (baseline, texts, row) = Default::default();
        Reader { bytes, schema, wanted, baseline, texts, row }
    }

    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(number)
    }

    fn text(&mut self, attr: Attr, changed: bool) -> Option<Text> {
        if changed {
            let length = self.number()? as usize;
            let text = str::from_utf8(self.bytes.split_off(..length)?).ok()?.try_into().ok()?;
            self.texts.retain(|(known, _)| *known != attr);
            self.texts.push((attr, text));
        }
        Some(self.texts.iter().find(|(known, _)| *known == attr)?.1.clone())
    }

    /// Moves on to the next row, which also stays in `row`.
    pub fn advance(&mut self) -> Option<&Row> {
        let flags = *self.bytes.split_off_first()?;
        (self.row.cause, self.row.is_before_omission) =
            (CAUSES[usize::from(flags & 3)], flags & BEFORE_OMISSION != 0);
        self.row.at = self.row.at + Span(self.number()?.cast_signed());
        if flags & NEW_ATTRS != 0 {
            let attrs = AttrSet::from_mask(self.number()?);
            self.baseline.carry(attrs);
        }
        self.row.unknown =
            AttrSet::from_mask(if flags & HAS_UNKNOWN != 0 { self.number()? } else { 0 });
        if flags & NEW_STALE_AFTER != 0 {
            self.row.stale_after = Span(self.number()?.cast_signed());
        }
        let changes = self.number()?;
        self.row.values.clear();
        for (position, attr) in self.baseline.attrs.iter().enumerate() {
            let (changed, index) = (changes >> position & 1 == 1, usize::from(attr.0));
            let value = match self.schema[attr].kind {
                Kind::Number => {
                    self.baseline.keys[index] += if changed { unpack(self.number()?) } else { 0 };
                    Value::Number(Milli(self.baseline.keys[index]))
                }
                Kind::Boolean => {
                    self.baseline.keys[index] ^= i64::from(changed);
                    Value::Bool(self.baseline.keys[index] == 1)
                }
                Kind::Text => Value::Text(self.text(attr, changed)?),
            };
            if self.wanted.contains(attr) {
                self.row.values.push((attr, value));
            }
        }
        Some(&self.row)
    }
}

/// Follows a sensor's rows to tell where it fell silent.
#[derive(Default)]
pub(super) struct SilenceTracker {
    silent_at: Option<Tick>,
}

impl SilenceTracker {
    /// When it fell silent, if that was by `at` and has not been returned yet.
    pub fn silence_by(&mut self, at: Tick) -> Option<Tick> {
        self.silent_at.take_if(|silent_at| *silent_at <= at)
    }

    /// Takes in the next row, and returns when a silence before it began.
    pub fn pass(&mut self, row: &Row) -> Option<Tick> {
        let silence = self.silence_by(row.at);
        self.silent_at = match row.cause {
            Cause::Live if row.is_before_omission => None,
            Cause::Live => Some(row.at + row.stale_after),
            Cause::LastKnown => self.silent_at.or(Some(row.at + row.stale_after)),
            Cause::Derived => self.silent_at,
            Cause::Unplugged => Some(row.at),
        };
        silence
    }
}
