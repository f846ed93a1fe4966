//! The archive's thread, which writes the journal, folds it into pieces and removes old readings.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;

use super::database::{Database, PlaceId};
use super::error::{Error, Result};
use super::form::{Arrival, Form, PerForm, Place};
use super::handle::{Archive, Request, Trouble, lock};
use super::journal::Journal;
use super::pieces::EXPIRY_SLACK;
use super::rows::{Row, Rows};
use super::settings::Settings;
use super::tail::{Batch, Tail};
use crate::time::Span;

/// With the time that writing takes, a kill loses less than a minute.
const FLUSH_EVERY: Duration = Duration::from_secs(57);
/// A flood is flushed sooner, at this many times and numbers.
pub(super) const FLUSH_CELLS: usize = 1 << 16;
/// The tail is folded when it takes this much memory for each place, counting at least
/// [`MIN_PLACES`]. Smaller pieces would be mostly overhead.
const TAIL_BYTES_PER_PLACE: usize = 2 << 10;
const MIN_PLACES: usize = 1000;
/// While the disk refuses the tail, it may grow to this many times that.
const MAX_TAILS: usize = 4;
const DAY: Span = Span::hours(24);
/// A clock that has jumped further ahead is believed only after a day, since it would expire all.
const LONGEST_JUMP: Span = Span::hours(366 * 24);

pub(super) struct Writer {
    archive: Archive,
    journal: Journal,
    /// `None` while it cannot be opened.
    database: Option<Database>,
    place_ids: HashMap<Arc<Place>, PlaceId>,
    last_arrival: Arrival,
    /// By how much arrivals are ahead of the clock, after it has stepped back.
    arrival_lead: i64,
    /// Whether the disk has room to spare.
    has_room: bool,
    last_expiry: Option<Instant>,
    /// Since when the clock has been suspiciously far ahead.
    jumped: Option<Instant>,
}

impl Writer {
    pub fn new(archive: Archive) -> Writer {
        Writer {
            journal: Journal::beside(&archive.0.path),
            archive,
            database: None,
            place_ids: HashMap::default(),
            last_arrival: Arrival::START,
            arrival_lead: 0,
            has_room: true,
            last_expiry: None,
            jumped: None,
        }
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        self.attempt(|writer, database| writer.make_room(database));
        let mut due = Instant::now() + FLUSH_EVERY;
        loop {
            let request = match requests.recv_timeout(due.saturating_duration_since(Instant::now()))
            {
                Ok(request) => request,
                Err(RecvTimeoutError::Timeout) => Request::Flush(None),
                Err(RecvTimeoutError::Disconnected) => Request::Stop,
            };
            due = Instant::now() + FLUSH_EVERY;
            let is_stopping = matches!(request, Request::Stop);
            if matches!(request, Request::ApplySettings) {
                self.archive.resolve(Trouble::SizeLimit);
                self.last_expiry = None;
            }
            self.attempt(|writer, database| {
                let flushed = writer.flush(database);
                // Whoever waits for the flush need not wait for the upkeep.
                if let Request::Flush(Some(done)) = request {
                    _ = done.send(());
                }
                let kept = writer.keep_up(database, is_stopping);
                flushed.and(kept)
            });
            if is_stopping {
                return;
            }
        }
    }

    /// Runs `job` once the database is open, and reports how that went.
    fn attempt(&mut self, job: impl FnOnce(&mut Writer, &Database) -> Result<()>) {
        let opened = self.database.take().map_or_else(|| self.open(), Ok);
        if opened.is_err() && lock(&self.archive.0.inbox).rows.cells() >= FLUSH_CELLS {
            drop(std::mem::take(&mut *lock(&self.archive.0.inbox)));
        }
        let outcome = opened.and_then(|database| {
            let outcome = job(self, &database);
            self.database = Some(database);
            outcome
        });
        match outcome {
            Ok(()) if self.has_room => self.archive.resolve(Trouble::Unwritable),
            Ok(()) => {
                let text = "the disk is nearly full, so new readings are not being archived";
                self.archive.report(Trouble::Unwritable, text.into());
            }
            Err(error) => self.archive.report(Trouble::Unwritable, error.to_string()),
        }
    }

    /// Opens the database, and takes up what an earlier run left in the journal.
    fn open(&mut self) -> Result<Database> {
        let path = &self.archive.0.path;
        let read = || {
            let database = Database::open_or_create(path)?;
            let (tail, damaged) = Tail::from_journal(&self.journal.read()?, &database, |_| true)?;
            Ok((tail.last_arrival().unwrap_or(database.folded()?), database, tail, damaged))
        };
        let (last_arrival, database, tail, damaged) = match read() {
            Err(Error::Damaged(why)) => {
                self.set_aside(&why)?;
                read()?
            }
            opened => opened?,
        };
        self.archive.report_journal_damage(damaged);
        self.last_arrival = last_arrival;
        *lock(&self.archive.0.tail) = Some(tail);
        Ok(database)
    }

    /// Makes way for a new database, and keeps the one that cannot be opened.
    fn set_aside(&self, why: &str) -> Result<()> {
        let path = &self.archive.0.path;
        let aside = path.with_extension(format!("damaged-{}", Timestamp::now().as_second()));
        std::fs::rename(path, &aside)?;
        self.journal.clear()?;
        let text = format!("the archive was damaged ({why}), and is now {}", aside.display());
        self.archive.report(Trouble::Damage, text);
        Ok(())
    }

    fn make_room(&mut self, database: &Database) -> Result<()> {
        self.has_room = self.archive.make_room(database)?;
        Ok(())
    }

    fn tail_limit(&self, tail: &Tail) -> usize {
        let for_places = tail.places().max(MIN_PLACES) * TAIL_BYTES_PER_PLACE;
        for_places.min((self.archive.settings().max_bytes / 4).try_into().unwrap_or(usize::MAX))
    }

    /// Moves the inbox to the tail and to the journal.
    fn flush(&mut self, database: &Database) -> Result<()> {
        let shared = self.archive.0.clone();
        let batch = {
            let mut tail = lock(&shared.tail);
            let (tail, mut inbox) =
                (tail.get_or_insert_default(), std::mem::take(&mut *lock(&shared.inbox)));
            // Expiry would come for it only after a day.
            if self.archive.settings().keep_presence == Span::ZERO {
                inbox = inbox.without_presence();
            }
            if inbox.rows.is_empty() || tail.size() > MAX_TAILS * self.tail_limit(tail) {
                return Ok(());
            }
            let batch = Batch { rows: self.with_arrivals(&inbox.rows), places: inbox.places };
            tail.extend(batch.iter());
            batch
        };
        if !self.has_room {
            return Ok(());
        }
        let new: foldhash::HashSet<_> =
            batch.places.iter().filter(|place| !self.place_ids.contains_key(*place)).collect();
        if !new.is_empty() {
            // Numbered in order of arrival, the places of a round of readings compress to nothing.
            let new = batch.places.iter().filter(|place| new.contains(place));
            let with_id = |place: &Arc<Place>| Ok((place.clone(), database.place_id(place)?));
            self.place_ids
                .extend(database.change(|| new.map(with_id).collect::<Result<HashMap<_, _>>>())?);
        }
        let ids: Vec<_> = batch.places.iter().map(|place| self.place_ids[place]).collect();
        Ok(self.journal.append(&batch.rows, &ids)?)
    }

    /// Gives rows their arrivals, which are later than all of earlier flushes and never fall.
    fn with_arrivals(&mut self, rows: &Rows) -> Rows {
        let (mut stamped, mut forms) = (Rows::default(), PerForm::default());
        let (mut earliest, mut lead) = (self.last_arrival.0 + 1, self.arrival_lead);
        for row in rows.iter() {
            // A lasting lead gives every sensor a new form, so a flush that splits a millisecond
            // moves only the rest of that millisecond.
            let least = earliest - row.time;
            if least > self.arrival_lead + 1 {
                self.arrival_lead = least;
            }
            let needed = least.max(self.arrival_lead);
            if lead != needed {
                (lead, forms) = (needed, PerForm::default());
            }
            let with_lead = || Arc::new(Form { arrival_lead: Some(lead), ..Form::clone(row.form) });
            stamped.push(Row { form: forms.get_or(row.form, with_lead), ..row });
            earliest = row.time + lead;
        }
        self.last_arrival = Arrival(earliest);
        stamped
    }

    /// Folds, expires and trims, as far as each is due.
    fn keep_up(&mut self, database: &Database, is_stopping: bool) -> Result<()> {
        let settings = self.archive.settings();
        let kept =
            [settings.keep, settings.keep_presence].into_iter().filter(|it| *it > Span::ZERO);
        let every = kept.map(|keep| Span(keep.0 / EXPIRY_SLACK)).fold(DAY, Span::min).to_std();
        let is_expiry_due = self.last_expiry.is_none_or(|last| last.elapsed() >= every);
        let is_tail_full =
            lock(&self.archive.0.tail).as_ref().is_some_and(|it| it.size() >= self.tail_limit(it));
        self.make_room(database)?;
        if !self.has_room || !(is_expiry_due || is_tail_full || is_stopping) {
            return Ok(());
        }
        self.fold(database)?;
        if is_expiry_due {
            self.expire(database, &settings)?;
        }
        // The next fold fills a little unused room sooner than it would be worth giving back.
        let is_sparse = database.used_bytes()? < database.file_bytes()? / 16 * 15;
        if is_stopping || is_expiry_due && is_sparse {
            database.shrink()?;
        }
        database.checkpoint()?;
        self.make_room(database)
    }

    fn fold(&mut self, database: &Database) -> Result<()> {
        let tracks = lock(&self.archive.0.tail).as_ref().map(|tail| tail.tracks(|_| true));
        database.fold(tracks.unwrap_or_default(), self.last_arrival)?;
        *lock(&self.archive.0.tail) = Some(Tail::default());
        Ok(self.journal.clear()?)
    }

    fn expire(&mut self, database: &Database, settings: &Settings) -> Result<()> {
        let (now, last) = (Timestamp::now(), database.expired()?);
        self.last_expiry = Some(Instant::now());
        if last.is_some_and(|last| now.as_millisecond() - last > LONGEST_JUMP.0)
            && self.jumped.get_or_insert_with(Instant::now).elapsed() < DAY.to_std()
        {
            return Ok(());
        }
        self.jumped = None;
        database.expire(settings, now)?;
        self.place_ids.clear();
        database.change(|| {
            database.remove_empty_places()?;
            database.set_expired(now.as_millisecond())
        })
    }
}
