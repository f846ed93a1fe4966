//! Thinning a track: leaving rows out, while keeping those that a profile could notice.
//!
//! A row that goes hands its values to the next that stays. Each row left is therefore a state
//! that the sensor really had at that time, never a mean or a mixture.

use super::row::{Cause, Row, SilenceTracker};
use crate::event::{Attr, AttrSet, Schema, Value};
use crate::time::{Span, Tick};

/// Adds to `row` what it would have inherited from an `earlier` one.
fn absorb(row: &mut Row, earlier: &mut Row) {
    let own = row.attrs();
    let settled = own.union(row.unknown).union(AttrSet::of(Attr::RAIN));
    if !earlier.attrs().without(settled).is_empty() {
        row.values.extend(earlier.values.drain(..).filter(|(attr, _)| !settled.contains(*attr)));
        row.values.sort_unstable_by_key(|(attr, _)| *attr);
    }
    row.unknown = row.unknown.union(earlier.unknown.without(own));
}

/// Folds the rows up to `cutoff` into the last reading among them.
pub(super) fn expire(rows: &mut Vec<Row>, cutoff: Tick) {
    let old = &rows[..rows.partition_point(|row| row.at <= cutoff)];
    let last_live = old.iter().rposition(|row| row.cause == Cause::Live);
    let last = last_live.unwrap_or(old.len().saturating_sub(1));
    fold(rows, last);
}

/// Folds the rows before this one into it.
pub(super) fn fold(rows: &mut Vec<Row>, last: usize) {
    let mut silences = SilenceTracker::default();
    for index in 0..rows.len().min(last + 1) {
        let is_after_silence = silences.pass(&rows[index]).is_some();
        if let [.., earlier, row] = &mut rows[..=index]
            && !is_after_silence
        {
            absorb(row, earlier);
        }
    }
    rows.drain(..last);
}

/// The rows that always stay: each change of a contact or a mode, and both sides of a silence and
/// of the start and end of a fault.
fn essential_rows(rows: &[Row]) -> Vec<bool> {
    let mut kept = vec![false; rows.len()];
    let (mut silences, mut invalid) = (SilenceTracker::default(), AttrSet::EMPTY);
    let mut states = [None; Schema::MAX];
    for (index, row) in rows.iter().enumerate() {
        let now_invalid = invalid.union(row.unknown).without(row.attrs());
        let previous = index.saturating_sub(1);
        let is_after_silence = silences.pass(row).is_some();
        if is_after_silence {
            states.fill(None);
        }
        if is_after_silence || now_invalid != invalid || row.cause != rows[previous].cause {
            kept[previous..=index].fill(true);
        }
        invalid = now_invalid;
        for (attr, value) in row.values.iter().filter(|(_, v)| !matches!(v, Value::Number(_))) {
            kept[index] |= states[usize::from(attr.0)].replace(value.key()) != Some(value.key());
        }
    }
    kept.first_mut().into_iter().for_each(|first| *first = true);
    kept
}

/// Keeps the essential rows and, of each `resolution` of time, the last row and those with the lowest and
/// the highest of each number.
pub(super) fn thin(mut rows: Vec<Row>, resolution: Span) -> Vec<Row> {
    let mut kept = essential_rows(&rows);
    let (mut start, mut extremes) = (0, [[(0, 0); 2]; Schema::MAX]);
    for stretch in
        rows.chunk_by(|a, b| a.at.0.div_euclid(resolution.0) == b.at.0.div_euclid(resolution.0))
    {
        let mut seen = AttrSet::EMPTY;
        for (index, row) in (start..).zip(stretch) {
            for (attr, value) in &row.values {
                let Value::Number(number) = value else { continue };
                let [low, high] = &mut extremes[usize::from(attr.0)];
                if !seen.contains(*attr) {
                    (*low, *high) = ((number.0, index), (number.0, index));
                    seen.insert(*attr);
                }
                // Of equal values the last is taken. For a steady value that row stays anyway.
                *low = if number.0 <= low.0 { (number.0, index) } else { *low };
                *high = if number.0 >= high.0 { (number.0, index) } else { *high };
            }
        }
        start += stretch.len();
        kept[start - 1] = true;
        let peaks = seen.iter().flat_map(|attr| extremes[usize::from(attr.0)]);
        peaks.for_each(|(_, index)| kept[index] = true);
    }
    for index in (0..rows.len()).filter(|index| !kept[*index]) {
        if let Some([before, row, next]) = rows.get_mut(index - 1..index + 2) {
            before.is_before_omission = true;
            absorb(next, row);
        }
    }
    let mut kept = kept.into_iter();
    rows.retain(|_| kept.next() == Some(true));
    rows
}
