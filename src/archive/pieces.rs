//! How a place's rows are cut into pieces, and how old ones are removed.
//!
//! A piece compresses well only with thousands of rows, which take a sensor days. So new rows first
//! make small pieces, and those are merged until they are full.

use std::sync::Arc;

use super::database::{Database, Piece, PlaceId};
use super::error::{Error, Result};
use super::form::{Arrival, Cause, Field, Form, Place, SharedForms};
use super::rows::{Row, Rows};
use super::settings::Settings;
use super::tail::Track;

/// A piece is full with this many rows, or this many times and numbers. None has twice as many.
const FULL_ROWS: usize = 2500;
const FULL_CELLS: usize = 40_000;
/// A place's small pieces are merged when there would be more.
const MAX_SMALL_PIECES: usize = 8;
/// Imported rows are merged with the pieces that they fall among, unless those have more cells.
const MAX_MERGED_CELLS: usize = 1_000_000;
/// How many pieces are removed in one transaction. A nearly full disk must have room for it.
const REMOVED_AT_ONCE: usize = 32;
/// Expired readings stay on the disk for at most about this part of the time that they were kept,
/// so that a piece is not written again for each one.
pub(super) const EXPIRY_SLACK: i64 = 30;

fn full_pieces(rows: usize, cells: usize) -> usize {
    (rows / FULL_ROWS).max(cells / FULL_CELLS)
}

impl Database {
    /// Moves tracks into pieces. They hold all that had arrived by `last` and is in none.
    pub fn fold(&self, mut tracks: Vec<(Arc<Place>, Track)>, last: Arrival) -> Result<()> {
        if tracks.is_empty() {
            return Ok(());
        }
        tracks.sort_by(|a, b| a.0.cmp(&b.0));
        let fold = |add: fn(&Database, &Place, Rows) -> Result<()>| {
            self.change(|| {
                tracks.iter().try_for_each(|(place, track)| add(self, place, track.unpack()))?;
                self.set_folded(last)
            })
        };
        match fold(Database::add) {
            Err(Error::Damaged(_)) => fold(Database::add_unmerged),
            folded => folded,
        }
    }

    /// Adds rows to a place, within a [change](Database::change).
    pub fn add(&self, place: &Place, mut rows: Rows) -> Result<()> {
        let (Some(&first), Some(&last)) = (rows.times.iter().min(), rows.times.iter().max()) else {
            return Ok(());
        };
        let place = self.place_id(place)?;
        self.note_attributes(place, &rows)?;
        let is_imported = rows.stretches.iter().all(|it| it.form.arrival_lead.is_none());
        let mut merged = self.pieces("full = 0 AND place = ?", [place.0])?;
        let count = merged.iter().map(|piece| piece.rows as usize).sum::<usize>() + rows.len();
        let cells = |pieces: &[Piece]| pieces.iter().map(|it| it.cells as usize).sum::<usize>();
        if is_imported {
            let mut among = self.pieces_within(place, first, last)?;
            among.retain(|piece| piece.is_full);
            if cells(&among) <= MAX_MERGED_CELLS {
                merged.append(&mut among);
            }
        } else if merged.len() < MAX_SMALL_PIECES
            && full_pieces(count, cells(&merged) + rows.cells()) == 0
        {
            merged.clear();
        }
        if !merged.is_empty() {
            merged.sort_by_key(|piece| (piece.first, piece.id));
            let mut all = Rows::default();
            for piece in &merged {
                // A damaged piece stays, so that whoever reads its time is told.
                if let Some(earlier) = self.load(piece)? {
                    all.extend(earlier.iter());
                    self.remove(piece)?;
                }
            }
            all.extend(rows.iter());
            rows = all;
        }
        let rows = rows.sorted_by(|row| row.time);
        self.insert_cut(place, &if is_imported { joined(rows) } else { rows })
    }

    /// Adds rows without reading any piece, for when that has met with damage.
    fn add_unmerged(&self, place: &Place, rows: Rows) -> Result<()> {
        let place = self.place_id(place)?;
        self.note_attributes(place, &rows)?;
        self.insert_cut(place, &rows.sorted_by(|row| row.time))
    }

    fn note_attributes(&self, place: PlaceId, rows: &Rows) -> Result<()> {
        let before = self.reported(place)?;
        let mut reported = before.clone();
        let mut forms: Vec<_> = rows.stretches.iter().map(|stretch| &stretch.form).collect();
        forms.sort_unstable_by_key(|form| Arc::as_ptr(form));
        forms.dedup_by_key(|form| Arc::as_ptr(form));
        forms.iter().flat_map(|form| &form.fields).for_each(|field| field.note_in(&mut reported));
        reported.sort_by(|a, b| a.name.cmp(&b.name));
        if reported == before { Ok(()) } else { self.set_reported(place, &reported) }
    }

    fn insert_cut(&self, place: PlaceId, rows: &Rows) -> Result<()> {
        let count = full_pieces(rows.len(), rows.cells());
        if count <= 1 {
            return self.insert(place, rows, count == 1);
        }
        let (mut rest, length) = (rows.iter(), rows.len().div_ceil(count));
        (0..count).try_for_each(|_| self.insert(place, &rest.by_ref().take(length).collect(), true))
    }

    /// Removes what is no longer kept.
    pub fn expire(&self, settings: &Settings, now: jiff::Timestamp) -> Result<()> {
        let cutoffs = settings.cutoffs(now);
        let overdue = cutoffs.all.saturating_sub(settings.keep.0 / EXPIRY_SLACK);
        let presence = cutoffs.presence.saturating_sub(settings.keep_presence.0 / EXPIRY_SLACK);
        let due = "last < ? OR first < ? OR first_presence < ?";
        for pieces in self.pieces(due, [cutoffs.all, overdue, presence])?.chunks(REMOVED_AT_ONCE) {
            self.replace(pieces, |piece| match piece.last < cutoffs.all {
                true => Ok(Rows::default()),
                false => Ok(self.load(piece)?.unwrap_or_default().unexpired(cutoffs)),
            })?;
        }
        Ok(())
    }

    /// Removes the oldest pieces until at most `bytes` are in use, and gives their room back.
    /// Returns the time of the newest reading that went.
    pub fn trim_to(&self, bytes: u64) -> Result<Option<i64>> {
        let mut newest = None;
        while self.used_bytes()? > bytes {
            let oldest = self.pieces("true ORDER BY last LIMIT 8192", [])?;
            if oldest.is_empty() {
                break;
            }
            let mut rest = &oldest[..];
            while let excess @ 1.. = self.used_bytes()?.saturating_sub(bytes)
                && !rest.is_empty()
            {
                // Few pieces are larger, so little more goes than must.
                let count = (excess.div_ceil(16 << 10) as usize).min(REMOVED_AT_ONCE);
                let pieces = rest.split_off(..count.min(rest.len())).unwrap_or_default();
                self.replace(pieces, |_| Ok(Rows::default()))?;
                newest = pieces.last().map(|piece| piece.last);
            }
        }
        self.shrink()?;
        Ok(newest)
    }

    /// Puts in the place of each piece what `rest` leaves of it.
    fn replace(&self, pieces: &[Piece], rest: impl Fn(&Piece) -> Result<Rows>) -> Result<()> {
        let replace = |piece: &Piece| {
            // An import may have merged it away since it was listed, and its id be another's.
            let listed = self.pieces_within(piece.place, piece.last, piece.first)?;
            let Some(piece) = listed.iter().find(|it| it.id == piece.id) else { return Ok(()) };
            let rest = rest(piece)?;
            self.remove(piece)?;
            self.insert(piece.place, &rest, piece.is_full)
        };
        match (self.change(|| pieces.iter().try_for_each(replace)), pieces) {
            (Err(Error::Damaged(_)), [piece]) => self.change(|| self.unlist(piece)),
            (Err(Error::Damaged(_)), _) => {
                let rest: &dyn Fn(&Piece) -> Result<Rows> = &rest;
                pieces.chunks(1).try_for_each(|piece| self.replace(piece, rest))
            }
            (outcome, _) => outcome,
        }
    }
}

/// Makes one row of imported rows that have the same time and different attributes, as a replay
/// of all their files would.
fn joined(rows: Rows) -> Rows {
    if rows.times.is_sorted_by(|a, b| a < b) {
        return rows;
    }
    let is_joinable = |form: &Form| form.cause == Cause::Live && form.arrival_lead.is_none();
    let (mut all, mut forms) = (Rows::default(), SharedForms::default());
    let (mut rest, mut fields) = (rows.iter().peekable(), Vec::<(&Field, i64)>::new());
    while let Some(row) = rest.next() {
        fields.clear();
        fields.extend(row.fields());
        let fits = |next: &Row, fields: &[(&Field, i64)]| {
            let is_new = |new: &Field| fields.iter().all(|(field, _)| field.name != new.name);
            next.time == row.time
                && is_joinable(row.form)
                && is_joinable(next.form)
                && next.form.fields.iter().all(is_new)
        };
        while let Some(next) = rest.next_if(|next| fits(next, &fields)) {
            fields.extend(next.fields());
        }
        match fields.len() == row.form.fields.len() {
            true => all.push(row),
            false => all.push_fields(row, &fields, &mut forms),
        }
    }
    all
}
