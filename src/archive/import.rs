//! Adding recorded readings, whether or not a gateway is writing too.

use std::sync::Arc;

use jiff::Timestamp;

use super::collector::Collector;
use super::database::Database;
use super::error::{Error, Result};
use super::form::{Field, SharedForms};
use super::handle::Archive;
use super::rows::Rows;
use super::survey::{Selection, Survey};
use super::tail::{Batch, Tail};
use crate::event::{Name, Schema};
use crate::gateway::ChangeStream;

/// Rows are sorted into their places this many at a time.
const BATCH_ROWS: usize = 4096;
/// They are written when they take this much memory.
const MAX_PENDING_BYTES: usize = 16 << 20;
/// A transaction ends after this many times and numbers, so that a gateway soon has its turn.
const CELLS_AT_ONCE: usize = 1 << 20;

/// Takes the changes of a gateway that is being fed a recording, in order of time.
pub struct Importer {
    archive: Archive,
    database: Database,
    collector: Collector,
    batch: Batch,
    pending: Tail,
    counts: Imported,
}

/// Counts of the values that sensors sent.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Imported {
    pub added: usize,
    /// The archive had a value for their sensor, attribute and time.
    pub known: usize,
    /// They are older than what is kept.
    pub expired: usize,
}

fn measured_values(rows: &Rows) -> usize {
    let measured = |fields: &[Field]| fields.iter().filter(|field| !field.is_derived).count();
    rows.stretches.iter().map(|it| it.rows as usize * measured(&it.form.fields)).sum()
}

impl Importer {
    pub fn new(archive: &Archive) -> Result<Importer> {
        let (archive, database) = (archive.clone(), Database::open_or_create(&archive.0.path)?);
        let (collector, batch, pending, counts) = Default::default();
        Ok(Importer { archive, database, collector, batch, pending, counts })
    }

    pub fn follow(&mut self, changes: &ChangeStream, schema: &Arc<Schema>) -> Result<()> {
        let before = self.batch.rows.len();
        self.collector.follow(changes, schema, &mut self.batch);
        let times = &self.batch.rows.times;
        // Rows of one time stay together, or the later would pass for repeats of the earlier.
        if before >= BATCH_ROWS && times.get(before).is_some_and(|time| *time != times[before - 1])
        {
            let batch = std::mem::take(&mut self.batch);
            self.pending.extend(batch.iter().take(before));
            for (place, row) in batch.iter().skip(before) {
                self.batch.rows.push(row);
                self.batch.places.push(place.clone());
            }
            if self.pending.size() >= MAX_PENDING_BYTES {
                self.write()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Imported> {
        self.pending.extend(self.batch.iter());
        self.write()?;
        self.database.shrink()?;
        self.database.checkpoint()?;
        Ok(self.counts)
    }

    fn write(&mut self) -> Result<()> {
        let Importer { archive, database, pending, counts, .. } = self;
        let mut tracks = std::mem::take(pending).tracks(|_| true);
        tracks.sort_by(|a, b| b.0.cmp(&a.0));
        let cutoffs = archive.settings().cutoffs(Timestamp::now());
        while !tracks.is_empty() {
            if !archive.make_room(database)? {
                return Err(Error::Unavailable("the disk is nearly full".into()));
            }
            let mut cells = 0;
            database.change(|| {
                let sensors = Some(tracks.iter().map(|(place, _)| place.sensor.clone()).collect());
                let survey = archive.survey(&Selection { sensors, ..Selection::default() })?;
                while let Some((place, track)) = tracks.pop_if(|_| cells < CELLS_AT_ONCE) {
                    let rows = track.unpack().sorted_by(|row| row.time);
                    let (all, kept) = (measured_values(&rows), rows.unexpired(cutoffs));
                    let (unexpired, new) =
                        (measured_values(&kept), unarchived(&survey, &place.sensor, kept)?);
                    counts.expired += all - unexpired;
                    counts.known += unexpired - measured_values(&new);
                    counts.added += measured_values(&new);
                    cells += new.cells();
                    database.add(&place, new)?;
                }
                Ok(())
            })?;
        }
        archive.make_room(database).map(drop)
    }
}

/// `rows` without the values that the archive has for the same sensor, attribute and time. If a
/// sensor has several readings in one millisecond, each archived one stands for one of them.
fn unarchived(survey: &Survey, sensor: &Name, rows: Rows) -> Result<Rows> {
    let (Some(first), Some(last)) = (rows.times.first(), rows.times.last()) else {
        return Ok(rows);
    };
    let mut sources = Vec::new();
    for surveyed in survey.places_of(sensor) {
        let within = survey.sources_within(surveyed, &(*first..last + 1))?;
        sources.extend(within.into_iter().map(|source| (&surveyed.place, source)));
    }
    if sources.is_empty() {
        return Ok(rows);
    }
    let new: Vec<_> = rows.iter().collect();
    let (mut known, mut is_met) = (foldhash::HashSet::default(), vec![false; new.len()]);
    for (place, source) in sources {
        for old in survey.load(place, &source)?.iter() {
            let start = rows.times.partition_point(|time| *time < old.time);
            let same_time =
                start..start + rows.times[start..].partition_point(|it| *it == old.time);
            is_met[same_time.clone()].fill(true);
            for field in &old.form.fields {
                let position =
                    |at: usize| new[at].form.fields.iter().position(|it| it.name == field.name);
                _ = same_time
                    .clone()
                    .any(|at| position(at).is_some_and(|it| known.insert((at, it))));
            }
        }
    }
    let (mut kept, mut forms, mut fields) = (Rows::default(), SharedForms::default(), Vec::new());
    for (at, row) in new.into_iter().enumerate() {
        fields.clear();
        fields
            .extend(row.fields().zip(0..).filter(|it| !known.contains(&(at, it.1))).map(|it| it.0));
        if is_met[at] && fields.iter().all(|(field, _)| field.is_derived) {
            continue;
        }
        match fields.len() == row.form.fields.len() {
            true => kept.push(row),
            false => kept.push_fields(row, &fields, &mut forms),
        }
    }
    Ok(kept)
}
