//! Finding where the archive has the readings that someone wants.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::database::{Database, Piece, PlaceId};
use super::error::Result;
use super::form::{Arrival, Place, Reported};
use super::handle::{Archive, Trouble, lock};
use super::journal::Journal;
use super::room::date;
use super::rows::{Rows, Unpacker};
use super::settings::Cutoffs;
use super::tail::{Tail, Track};
use crate::event::{AttrSet, Attribute, Name, Schema, Zone};
use crate::time::Span;

/// Which readings to read. `None` leaves a choice open, and an empty list selects nothing.
#[derive(Clone, Debug)]
pub struct Selection {
    pub sensors: Option<Vec<Name>>,
    /// The readings that were made in these zones or within them.
    pub zones: Option<Vec<Zone>>,
    /// A reading with none of them is still read, as a sign of life.
    pub attrs: Option<AttrSet>,
    pub since: Timestamp,
    /// The first moment that is left out.
    pub until: Timestamp,
}

impl Default for Selection {
    fn default() -> Selection {
        let (since, until) = (Timestamp::MIN, Timestamp::MAX);
        Selection { sensors: None, zones: None, attrs: None, since, until }
    }
}

/// A place of which the archive has had readings.
#[derive(Clone, Debug)]
pub struct Holding {
    pub place: Arc<Place>,
    pub attrs: AttrSet,
    /// Those that only the gateway worked out.
    pub derived: AttrSet,
}

/// Some rows of one place, yet to be read.
pub(super) enum Source {
    Piece(Piece),
    Track(Track),
}

/// The selected places as they were at one moment, whatever is written meanwhile.
pub struct Survey {
    archive: Archive,
    database: Option<Database>,
    /// In order of sensor and zone.
    pub(super) places: Vec<Surveyed>,
    folded: Arrival,
    cutoffs: Cutoffs,
}

pub(super) struct Surveyed {
    pub place: Arc<Place>,
    id: Option<PlaceId>,
    /// Its part of the tail, and of the inbox.
    tracks: Vec<Track>,
}

impl Archive {
    /// For several questions about the same places, whose answers then agree.
    pub fn survey(&self, selection: &Selection) -> Result<Survey> {
        let names: Option<foldhash::HashSet<_>> =
            selection.sensors.as_ref().map(|names| names.iter().collect());
        let is_wanted = |place: &Place| {
            let covers = |outer: &Zone| place.zone.as_ref().is_some_and(|zone| outer.covers(zone));
            names.as_ref().is_none_or(|names| names.contains(&place.sensor))
                && selection.zones.as_ref().is_none_or(|zones| zones.iter().any(covers))
        };
        // The tail moves into the database, so it is read first, and under its lock if it is here.
        let tail = lock(&self.0.tail);
        let journal =
            if tail.is_none() { Journal::beside(&self.0.path).read()? } else { Vec::new() };
        let database = Database::open(&self.0.path)?;
        database.iter().try_for_each(Database::freeze)?;
        let mut tracks = tail.as_ref().map(|tail| tail.tracks(is_wanted)).unwrap_or_default();
        let inbox = lock(&self.0.inbox).clone();
        drop(tail);

        let (mut found, mut folded) = (BTreeMap::<_, (_, Vec<_>)>::new(), Arrival::START);
        if let Some(database) = &database {
            let (tail, damaged) = Tail::from_journal(&journal, database, is_wanted)?;
            self.report_journal_damage(damaged);
            tracks.extend(tail.tracks(is_wanted));
            folded = database.folded()?;
            let sensors = match &names {
                Some(names) => names.iter().map(|name| Some(name.as_str())).collect(),
                None => vec![None],
            };
            for sensor in sensors {
                let places = database.places(sensor)?.into_iter().filter(|it| is_wanted(&it.1));
                found.extend(places.map(|(id, place)| (Arc::new(place), (Some(id), Vec::new()))));
            }
        }
        let mut newest = Tail::default();
        newest.extend(inbox.iter().filter(|(place, _)| is_wanted(place)));
        for (place, track) in tracks.into_iter().chain(newest.tracks(|_| true)) {
            found.entry(place).or_default().1.push(track);
        }
        let places = found.into_iter().map(|(place, (id, tracks))| Surveyed { place, id, tracks });
        let (archive, cutoffs) = (self.clone(), self.settings().cutoffs(Timestamp::now()));
        Ok(Survey { archive, database, places: places.collect(), folded, cutoffs })
    }

    /// The selected places, in order of sensor and zone, whatever the times of their readings.
    pub fn places(&self, selection: &Selection) -> Result<Vec<Arc<Place>>> {
        Ok(self.survey(selection)?.places().cloned().collect())
    }

    /// The same, with their attributes.
    pub fn holdings(&self, selection: &Selection, schema: &Schema) -> Result<Vec<Holding>> {
        self.survey(selection)?.holdings(schema)
    }

    /// When the selection begins, or when its sensors first spoke if that is later.
    pub fn beginning(&self, selection: &Selection) -> Result<Timestamp> {
        let (survey, mut first) = (self.survey(selection)?, None::<i64>);
        for place in &survey.places {
            for source in survey.sources_within(place, &(i64::MIN..selection.span().end))? {
                let time = match source {
                    Source::Piece(piece) => Some(piece.first),
                    Source::Track(track) => Unpacker::new(track).advance().map(|row| row.time),
                };
                first = first.into_iter().chain(time).min();
            }
        }
        let first = first.and_then(|first| Timestamp::from_millisecond(first).ok());
        Ok(first.map_or(selection.since, |first| {
            first.clamp(selection.since, selection.until.max(selection.since))
        }))
    }

    /// Writes all readings that are on disk to a new file, which can take the place of the
    /// [database](super::database_path) where there is no journal. False if there is no archive.
    pub fn snapshot(&self, to: &Path) -> Result<bool> {
        self.flush();
        let journal = Journal::beside(&self.0.path).read()?;
        let Some(database) = Database::open(&self.0.path)? else { return Ok(false) };
        database.copy_to(to)?;
        let copy = Database::open_or_create(to)?;
        let (tail, damaged) = Tail::from_journal(&journal, &copy, |_| true)?;
        self.report_journal_damage(damaged);
        copy.fold(tail.tracks(|_| true), tail.last_arrival().unwrap_or(Arrival::START))?;
        Ok(true)
    }
}

impl Survey {
    pub fn places(&self) -> impl Iterator<Item = &Arc<Place>> + Clone {
        self.places.iter().map(|surveyed| &surveyed.place)
    }

    /// `schema`, with the archived attributes that it no longer declares.
    pub fn extended_schema(&self, schema: &Schema) -> Result<Schema> {
        let mut schema = schema.clone();
        for place in &self.places {
            for Reported { name, kind, unit, .. } in self.reported(place)? {
                if schema.find(&name).is_none() {
                    _ = schema.declare(Attribute::new(&name, kind, &unit));
                }
            }
        }
        Ok(schema)
    }

    pub(super) fn places_of(&self, sensor: &Name) -> impl Iterator<Item = &Surveyed> {
        let start = self.places.partition_point(|it| it.place.sensor < *sensor);
        self.places[start..].iter().take_while(move |it| it.place.sensor == *sensor)
    }

    fn reported(&self, place: &Surveyed) -> Result<Vec<Reported>> {
        let stored = self.database.as_ref().zip(place.id).map(|(it, id)| it.reported(id));
        let mut reported = stored.transpose()?.unwrap_or_default();
        let forms = place.tracks.iter().flat_map(|track| track.forms());
        forms.flat_map(|form| &form.fields).for_each(|field| field.note_in(&mut reported));
        Ok(reported)
    }

    pub fn holdings(&self, schema: &Schema) -> Result<Vec<Holding>> {
        let holding = |surveyed: &Surveyed| {
            let (mut attrs, mut measured) = (AttrSet::EMPTY, AttrSet::EMPTY);
            for reported in self.reported(surveyed)? {
                let attr = schema.find(&reported.name);
                attrs = attrs.union(attr.into_iter().collect());
                measured =
                    measured.union(attr.filter(|_| !reported.is_derived).into_iter().collect());
            }
            Ok(Holding { place: surveyed.place.clone(), attrs, derived: attrs.without(measured) })
        };
        self.places.iter().map(holding).collect()
    }

    /// Where a place may have rows in a span of time, the older first.
    pub(super) fn sources_within(
        &self,
        place: &Surveyed,
        span: &std::ops::Range<i64>,
    ) -> Result<Vec<Source>> {
        let first = span.start.max(self.cutoffs.all);
        self.sources(place, |database, id| database.pieces_within(id, first, span.end - 1))
    }

    /// Where a place may have rows that arrived after `cursor`.
    pub(super) fn sources_after(&self, place: &Surveyed, cursor: Arrival) -> Result<Vec<Source>> {
        self.sources(place, |database, id| match cursor < self.folded {
            true => {
                let condition = "full IN (0, 1) AND place = ? AND last_arrival > ?";
                database.pieces(condition, [id.0, cursor.0])
            }
            false => Ok(Vec::new()),
        })
    }

    fn sources(
        &self,
        place: &Surveyed,
        select: impl Fn(&Database, PlaceId) -> Result<Vec<Piece>>,
    ) -> Result<Vec<Source>> {
        let pieces = self.database.as_ref().zip(place.id).map(|(it, id)| select(it, id));
        let mut pieces = pieces.transpose()?.unwrap_or_default();
        pieces.sort_by_key(|piece| (piece.first, piece.id));
        let tracks = place.tracks.iter().cloned().map(Source::Track);
        Ok(pieces.into_iter().map(Source::Piece).chain(tracks).collect())
    }

    /// The rows of a source that are still kept, in order of time. A damaged piece has none.
    pub(super) fn load(&self, place: &Place, source: &Source) -> Result<Rows> {
        let rows = match (source, &self.database) {
            (Source::Piece(piece), Some(database)) => database.load(piece)?.unwrap_or_else(|| {
                let (sensor, from, to) = (&place.sensor, date(piece.first), date(piece.last));
                let lost = format!("{} readings of {sensor} from {from} to {to}", piece.rows);
                self.archive
                    .report(Trouble::Damage, format!("the archive is damaged: {lost} are lost"));
                Rows::default()
            }),
            (Source::Piece(_), None) => Rows::default(),
            (Source::Track(track), _) => {
                let (rows, is_folded) = (track.unpack(), |it| it <= self.folded);
                let unfolded = rows.iter().filter(|row| !row.arrival().is_some_and(is_folded));
                unfolded.collect::<Rows>().sorted_by(|row| row.time)
            }
        };
        Ok(rows.unexpired(self.cutoffs))
    }
}

impl Selection {
    /// All from `since` on, with the readings of the moment `now`.
    pub fn up_to(since: Timestamp, now: Timestamp) -> Selection {
        let until = now.checked_add(Span(1).to_std()).unwrap_or(now);
        Selection { since, until, ..Selection::default() }
    }

    /// In milliseconds since 1970.
    pub(super) fn span(&self) -> std::ops::Range<i64> {
        self.since.as_millisecond()..self.until.as_millisecond()
    }
}
