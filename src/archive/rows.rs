//! Readings in memory: [`Rows`] to work on, and [`Packed`] to hold many in little room.

use std::sync::Arc;

use smallvec::SmallVec;

use super::form::{Arrival, Cause, Field, Form, PerForm, SharedForms};
use super::settings::Cutoffs;

/// One reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Row<'a> {
    /// In milliseconds since 1970.
    pub time: i64,
    pub form: &'a Arc<Form>,
    /// One for each of the form's [numbered](Form::numbered) fields.
    pub numbers: &'a [i64],
}

/// Successive rows of one form.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stretch {
    pub form: Arc<Form>,
    pub rows: u32,
    /// How many numbers each row has.
    pub width: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rows {
    pub stretches: Vec<Stretch>,
    pub times: Vec<i64>,
    /// Row after row.
    pub numbers: Vec<i64>,
}

impl<'a> Row<'a> {
    pub fn arrival(self) -> Option<Arrival> {
        self.form.arrival_lead.map(|lead| Arrival(self.time.saturating_add(lead)))
    }

    /// Each field with its number, which is 0 where it has none.
    pub fn fields(self) -> impl Iterator<Item = (&'a Field, i64)> {
        let mut numbers = self.numbers.iter().copied();
        self.form.fields.iter().map(move |field| {
            (field, field.has_number().then(|| numbers.next()).flatten().unwrap_or_default())
        })
    }
}

#[inline]
fn count_row(stretches: &mut Vec<Stretch>, row: Row) {
    match stretches.last_mut() {
        Some(last) if Arc::ptr_eq(&last.form, row.form) => last.rows += 1,
        _ => {
            let width = row.numbers.len() as u32;
            stretches.push(Stretch { form: row.form.clone(), rows: 1, width });
        }
    }
}

impl Rows {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// How many times and numbers it has.
    pub fn cells(&self) -> usize {
        self.times.len() + self.numbers.len()
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        count_row(&mut self.stretches, row);
        self.times.push(row.time);
        self.numbers.extend_from_slice(row.numbers);
    }

    /// Adds a row like `model` with these fields, whose form it takes from `forms`.
    pub fn push_fields(&mut self, model: Row, fields: &[(&Field, i64)], forms: &mut SharedForms) {
        let Form { cause, stale_after, arrival_lead, .. } = **model.form;
        let own = fields.iter().map(|(field, _)| Field::clone(field)).collect();
        let form = &forms.share(Form { cause, stale_after, arrival_lead, fields: own });
        let numbers = fields.iter().filter(|(field, _)| field.has_number()).map(|it| it.1);
        let numbers: SmallVec<[i64; 8]> = numbers.collect();
        self.push(Row { form, numbers: &numbers, ..model });
    }

    /// Each stretch with its times and its numbers.
    pub fn by_stretch(&self) -> impl Iterator<Item = (&Stretch, &[i64], &[i64])> {
        let (mut times, mut numbers) = (&self.times[..], &self.numbers[..]);
        self.stretches.iter().map_while(move |stretch| {
            let rows = stretch.rows as usize;
            let numbers = numbers.split_off(..rows * stretch.width as usize)?;
            Some((stretch, times.split_off(..rows)?, numbers))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.by_stretch().flat_map(|(Stretch { form, width, .. }, times, numbers)| {
            let width = *width as usize;
            let row = move |(at, time): (usize, &i64)| Row {
                time: *time,
                form,
                numbers: &numbers[at * width..][..width],
            };
            times.iter().enumerate().map(row)
        })
    }

    /// In order of `key`, and as they were among equals.
    pub fn sorted_by<K: Ord>(self, key: impl Fn(Row) -> K) -> Rows {
        if self.iter().map(&key).is_sorted() {
            return self;
        }
        let mut rows: Vec<_> = self.iter().collect();
        rows.sort_by_key(|row| key(*row));
        rows.into_iter().collect()
    }

    /// The time of the first row that tells of presence.
    pub fn first_presence(&self) -> Option<i64> {
        let tells = |stretch: &Stretch| stretch.form.fields.iter().any(Field::tells_presence);
        let telling = self.by_stretch().filter(|(stretch, ..)| tells(stretch));
        telling.filter_map(|(_, times, _)| times.iter().copied().min()).min()
    }

    /// Without all that is no longer kept. The mere time of a contact's reading tells that a door
    /// moved, so a row goes with its last field.
    pub fn unexpired(self, cutoffs: Cutoffs) -> Rows {
        if self.times.iter().all(|time| *time >= cutoffs.all)
            && self.first_presence().is_none_or(|first| first >= cutoffs.presence)
        {
            return self;
        }
        let (mut kept, mut forms, mut numbers) = (Rows::default(), PerForm::default(), Vec::new());
        for row in self.iter().filter(|row| row.time >= cutoffs.all) {
            if row.time >= cutoffs.presence || !row.form.fields.iter().any(Field::tells_presence) {
                kept.push(row);
                continue;
            }
            let form = forms.get_or(row.form, || {
                let mut form = Form::clone(row.form);
                form.fields.retain(|field| !field.tells_presence());
                // A retained message's hash could be tried against both states.
                if let Cause::LastKnown(Some(hash)) = &mut form.cause {
                    *hash = 0;
                }
                Arc::new(form)
            });
            if !form.fields.is_empty() {
                let others = row.fields().filter(|it| it.0.has_number() && !it.0.tells_presence());
                numbers.clear();
                numbers.extend(others.map(|(_, number)| number));
                kept.push(Row { form, numbers: &numbers, ..row });
            }
        }
        kept
    }
}

impl<'a> Extend<Row<'a>> for Rows {
    fn extend<I: IntoIterator<Item = Row<'a>>>(&mut self, rows: I) {
        rows.into_iter().for_each(|row| self.push(row));
    }
}

impl<'a> FromIterator<Row<'a>> for Rows {
    fn from_iter<I: IntoIterator<Item = Row<'a>>>(iter: I) -> Rows {
        let mut rows = Rows::default();
        rows.extend(iter);
        rows
    }
}

/// Rows as their differences from the row before, at some four bytes for a room's reading.
#[derive(Clone, Debug, Default)]
pub(super) struct Packed {
    stretches: Vec<Stretch>,
    bytes: Vec<u8>,
    last: Baseline,
}

/// What the next row is the difference from.
#[derive(Clone, Debug, Default)]
struct Baseline {
    time: i64,
    interval: i64,
    numbers: SmallVec<[i64; 4]>,
}

/// Reads [`Packed`] rows back.
#[derive(Debug)]
pub(super) struct Unpacker {
    packed: Arc<Packed>,
    offset: usize,
    stretch: usize,
    /// How many rows of that stretch have been read.
    taken: u32,
    current: Baseline,
}

impl Baseline {
    fn widen(&mut self, width: usize) {
        if self.numbers.len() < width {
            self.numbers.resize(width, 0);
        }
    }
}

impl Packed {
    /// The memory that its rows take.
    pub fn size(&self) -> usize {
        self.bytes.capacity() + self.stretches.capacity() * size_of::<Stretch>()
    }

    pub fn forms(&self) -> impl Iterator<Item = &Arc<Form>> {
        self.stretches.iter().map(|stretch| &stretch.form)
    }

    pub fn push(&mut self, row: Row) {
        count_row(&mut self.stretches, row);
        // Doubling would leave a thousand sensors' buffers half empty at the same time.
        let most = 10 * (1 + row.numbers.len());
        if self.bytes.capacity() - self.bytes.len() < most {
            self.bytes.reserve_exact(most + 64 + self.bytes.len() / 4);
        }
        let Packed { bytes, last, .. } = self;
        let interval = row.time - last.time;
        put_step(bytes, interval - last.interval);
        (last.time, last.interval) = (row.time, interval);
        last.widen(row.numbers.len());
        for (number, before) in row.numbers.iter().zip(&mut last.numbers) {
            put_step(bytes, number - std::mem::replace(before, *number));
        }
    }

    pub fn unpack(self: &Arc<Packed>) -> Rows {
        let (mut rows, mut unpacker) = (Rows::default(), Unpacker::new(self.clone()));
        while let Some(row) = unpacker.advance() {
            rows.push(row);
        }
        rows
    }
}

/// Most steps are whole tenths, which the lowest bit says; the next is the sign.
#[inline]
fn put_step(bytes: &mut Vec<u8>, step: i64) {
    let is_tenths = step % 100 == 0;
    let size = if is_tenths { step.unsigned_abs() / 100 } else { step.unsigned_abs() };
    let mut bits = size << 2 | u64::from(step < 0) << 1 | u64::from(is_tenths);
    while bits >= 0x80 {
        bytes.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    bytes.push(bits as u8);
}

#[inline]
fn take_step(bytes: &mut &[u8]) -> Option<i64> {
    let (bits, rest) = postcard::take_from_bytes::<u64>(bytes).ok()?;
    *bytes = rest;
    let size = (bits >> 2).cast_signed() * if bits & 1 == 1 { 100 } else { 1 };
    Some(if bits & 2 == 2 { -size } else { size })
}

impl Unpacker {
    pub fn new(packed: Arc<Packed>) -> Unpacker {
        Unpacker { packed, offset: 0, stretch: 0, taken: 0, current: Baseline::default() }
    }

    /// Moves on to the next row.
    #[inline]
    pub fn advance(&mut self) -> Option<Row<'_>> {
        let Packed { stretches, bytes, .. } = &*self.packed;
        if self.taken == stretches.get(self.stretch)?.rows {
            (self.stretch, self.taken) = (self.stretch + 1, 0);
        }
        let (width, current) = (stretches.get(self.stretch)?.width as usize, &mut self.current);
        let mut rest = &bytes[self.offset..];
        current.interval += take_step(&mut rest)?;
        current.time += current.interval;
        current.widen(width);
        for number in &mut current.numbers[..width] {
            *number += take_step(&mut rest)?;
        }
        (self.offset, self.taken) = (bytes.len() - rest.len(), self.taken + 1);
        self.row()
    }

    /// The row to which it last moved.
    #[inline]
    pub fn row(&self) -> Option<Row<'_>> {
        let Stretch { form, width, .. } = self.packed.stretches.get(self.stretch)?;
        let numbers = self.current.numbers.get(..*width as usize)?;
        Some(Row { time: self.current.time, form, numbers })
    }
}
