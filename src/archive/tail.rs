//! The readings that are in no piece yet, by place. The journal is their copy on disk.

use std::sync::Arc;

use foldhash::HashMap;

use super::database::Database;
use super::error::Result;
use super::form::{Arrival, Form, PerForm, Place, SharedForms};
use super::journal;
use super::rows::{Packed, Row, Rows};
use super::settings::Cutoffs;

/// A track is copied on writing, so a reader may keep it for as long as it likes.
pub(super) type Track = Arc<Packed>;

#[derive(Default)]
pub(super) struct Tail {
    tracks: HashMap<Arc<Place>, Track>,
    forms: SharedForms,
    size: usize,
    last_arrival: Option<Arrival>,
}

impl Tail {
    /// What a journal holds that `database` does not, of the places that are `wanted`; and how many
    /// of its entries are damaged.
    pub fn from_journal(
        bytes: &[u8],
        database: &Database,
        wanted: impl Fn(&Place) -> bool,
    ) -> Result<(Tail, usize)> {
        let (mut tail, folded) = (Tail::default(), database.folded()?);
        if bytes.is_empty() {
            return Ok((tail, 0));
        }
        let places = database.places(None)?.into_iter().filter(|(_, place)| wanted(place));
        let places: HashMap<_, _> = places.map(|(id, place)| (id, Arc::new(place))).collect();
        let damaged = journal::for_each_entry(bytes, |rows, ids| {
            let placed = rows.iter().zip(ids).filter_map(|(row, id)| Some((places.get(&id)?, row)));
            tail.extend(placed.filter(|(_, row)| row.arrival() > Some(folded)));
        });
        Ok((tail, damaged))
    }

    pub fn extend<'a>(&mut self, rows: impl Iterator<Item = (&'a Arc<Place>, Row<'a>)>) {
        let mut forms = PerForm::default();
        for (place, row) in rows {
            let form = forms.get_or(row.form, || self.forms.share(Form::clone(row.form)));
            let track = Arc::make_mut(self.tracks.entry(place.clone()).or_default());
            let before = track.size();
            track.push(Row { form, ..row });
            self.size = (self.size + track.size()).saturating_sub(before);
            self.last_arrival = self.last_arrival.max(row.arrival());
        }
    }

    /// The memory that its rows take.
    pub fn size(&self) -> usize {
        self.size + self.forms.size()
    }

    pub fn places(&self) -> usize {
        self.tracks.len()
    }

    pub fn last_arrival(&self) -> Option<Arrival> {
        self.last_arrival
    }

    pub fn tracks(&self, wanted: impl Fn(&Place) -> bool) -> Vec<(Arc<Place>, Track)> {
        let tracks = self.tracks.iter().filter(|(place, _)| wanted(place));
        tracks.map(|(place, track)| (place.clone(), track.clone())).collect()
    }
}

/// Readings of any places, in order of arrival.
#[derive(Clone, Default)]
pub(super) struct Batch {
    pub rows: Rows,
    pub places: Vec<Arc<Place>>,
}

impl Batch {
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Place>, Row<'_>)> {
        self.places.iter().zip(self.rows.iter())
    }

    pub fn without_presence(self) -> Batch {
        if self.rows.first_presence().is_none() {
            return self;
        }
        let (mut kept, cutoffs) = (Batch::default(), Cutoffs { all: i64::MIN, presence: i64::MAX });
        for (place, row) in self.iter() {
            kept.rows.extend(Rows::from_iter([row]).unexpired(cutoffs).iter());
            kept.places.resize(kept.rows.len(), place.clone());
        }
        kept
    }
}
