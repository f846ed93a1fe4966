//! State on disk. [`Store::open`] locks the state directory and returns what an earlier run left;
//! [`Store::commit`] makes a [`Batch`] durable, and blocks, so the daemon calls it on a thread.
//! Between commits, that thread calls [`Store::fold`] whenever [`Store::fold_due`] asks for it.
//!
//! Only another gateway's lock and a newer format stop a start. On a disk that takes no writes the
//! store keeps the net effect of every commit in memory, and writes it when it can. A damaged file is
//! set aside, and what can be read of it is kept.

mod batch;
mod database;
mod format1;
mod journal;
mod log_files;
mod log_reader;
mod message;
mod sweep;
#[cfg(test)]
mod tests;
mod wal;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

pub use batch::{Batch, Operation, Queued};
use database::{Database, Fault};
pub use database::{FILE_NAME, FILE_NAMES, VERSION};
use journal::{Journal, PieceId, Slice};
use log_files::LogFiles;
pub use log_reader::{JournalCopy, Tail, read_log};
pub use message::{Entry, Message, Rank, Slot};
use sweep::Sweep;

use crate::archive;
use crate::saved::Saved;

/// How long a disk that refused a write is left alone.
pub const RETRY_AFTER: Duration = Duration::from_secs(2);
/// How often the log is pruned, besides when it begins a file.
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

pub struct Store {
    path: PathBuf,
    lock: Option<File>,
    database: Option<Database>,
    /// Everything that the tables lack: the journal, and what could not be written.
    journal: Journal,
    /// The weight at which the journal is next compacted while the disk is failing.
    compact_at: usize,
    /// The tables hold no message with a higher number.
    highest_folded: u64,
    sweep: Sweep,
    log: LogFiles,
    /// When the log's files last refused a write, while that lasts.
    last_log_failure: Option<Instant>,
    /// Nothing is pruned before this is known.
    retention: Option<archive::Settings>,
    next_pruning: Instant,
    /// The store's own copy of the [`Hold`]s that it has given out.
    hold: Option<Hold>,
    /// Whether the gateway started without reading the file. If it turns up later, its state does
    /// not fit this run's, so it is set aside.
    unread: bool,
    last_failure: Option<Instant>,
    health: StoreHealth,
}

/// While one lives, another process can copy the [files](FILE_NAMES) in their order, and gets whole
/// commits. The gateway goes on committing.
#[derive(Clone, Default)]
pub struct Hold(Arc<()>);

/// What an earlier run left.
#[derive(Debug, Default)]
pub struct Contents {
    pub records: Saved,
    pub outbox: StoredOutbox,
}

#[derive(Debug, Default)]
pub struct StoredOutbox {
    /// By name.
    pub queues: BTreeMap<String, StoredQueue>,
    /// The messages that are not in the tables yet. The others are left to [`Store::fetch`].
    pub unfolded: BTreeMap<u64, Message>,
    /// The highest number that a message is known to have had.
    pub last_number: u64,
}

#[derive(Debug, Default)]
pub struct StoredQueue {
    pub owner: String,
    pub slots: Vec<Slot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoreHealth {
    /// Why nothing is being written, while that lasts.
    pub failing: Option<String>,
    /// Where a damaged store was set aside during this run.
    pub damaged: Option<PathBuf>,
    /// Why the log's files are not being written, while that lasts.
    #[serde(default)]
    pub log_failing: Option<String>,
    /// Why entries of the log have been deleted early during this run.
    #[serde(default)]
    pub log_trimmed: Option<String>,
    pub commits: u64,
    pub failed_commits: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "another gateway is using the directory {0}; stop it, or give this one its own `state_dir`"
    )]
    InUse(PathBuf),
    #[error("{0} was written by a later release of eaves (format {1}); run that release")]
    Newer(PathBuf, i64),
}

impl Contents {
    fn add_row(&mut self, operation: Operation) {
        match operation {
            Operation::Set { shelf, key, value } => self.records.set(shelf, key, value),
            Operation::Enqueue(queued) => {
                let queue = self.outbox.queues.entry(queued.queue.to_owned()).or_default();
                queued.owner.clone_into(&mut queue.owner);
                queue.slots.push(queued.slot());
            }
            Operation::Remove(_) | Operation::Log { .. } => {}
        }
        if let Operation::Enqueue(Queued { number, .. }) | Operation::Remove(number) = operation {
            self.outbox.last_number = self.outbox.last_number.max(number);
        }
    }

    fn add_journal(&mut self, journal: &Journal, sweep: &Sweep) {
        for piece in journal.pieces() {
            let batch = piece.unpack();
            for operation in
                batch.operations().filter(|it| journal.matters(piece.id, *it, u64::MAX))
            {
                self.add_row(operation);
                if let Operation::Enqueue(queued) = operation {
                    self.outbox.unfolded.insert(queued.number, queued.entry().message);
                }
            }
        }
        let swept = HashSet::from_iter(sweep.numbers());
        self.outbox.queues.retain(|_, queue| {
            queue
                .slots
                .retain(|slot| !journal.removes(slot.number) && !swept.contains(&slot.number));
            // A fold that seemed to fail may have left a message both in the table and in the journal.
            queue.slots.sort_by_key(|slot| slot.number);
            queue.slots.dedup_by_key(|slot| slot.number);
            !queue.slots.is_empty()
        });
    }
}

/// Makes a state directory if need be, and keeps any other gateway out of it. The lock is on the
/// directory itself, so that a read-only disk can have one.
pub fn lock_directory(directory: &Path) -> Result<File, TryLockError> {
    let made = fs::DirBuilder::new().recursive(true).mode(0o750).create(directory);
    let handle = made.and_then(|()| File::open(directory)).map_err(TryLockError::Error)?;
    handle.try_lock().map(|()| handle)
}

impl Store {
    pub fn open(directory: &Path) -> Result<(Store, Contents), OpenError> {
        let mut store = Store {
            path: directory.join(FILE_NAME),
            lock: None,
            database: None,
            journal: Journal::default(),
            compact_at: journal::WINDOW_WEIGHT,
            highest_folded: 0,
            sweep: Sweep::default(),
            log: LogFiles::new(directory),
            last_log_failure: None,
            retention: None,
            next_pruning: Instant::now(),
            hold: None,
            unread: false,
            last_failure: None,
            health: StoreHealth::default(),
        };
        if let Err(TryLockError::WouldBlock) = store.lock() {
            return Err(OpenError::InUse(directory.to_owned()));
        }
        let mut contents = Contents::default();
        let loaded = match wal::has_lost_commits(&store.path) {
            // Opening it finds out whether it is from a later release, and must be left alone.
            true => Database::open_to_read(&store.path)
                .and(Err(Fault::Damaged("its write-ahead log breaks off early".to_owned()))),
            false => store.connect(),
        };
        let loaded = loaded.and_then(|database| {
            database.check()?;
            database.read(&mut store.journal, |row| contents.add_row(row)).map(|()| database)
        });
        match loaded {
            Ok(database) => store.database = Some(database),
            Err(Fault::Newer(format)) => return Err(OpenError::Newer(store.path, format)),
            Err(fault) => {
                (contents, store.journal) = Default::default();
                match fault {
                    Fault::Damaged(_) => store.unread = store.replace_damaged(&fault).is_err(),
                    _ => store.unread = !store.salvage(),
                }
            }
        }
        store.highest_folded = contents.outbox.last_number;
        store.sweep = Sweep::restore(&contents.records);
        contents.add_journal(&store.journal, &store.sweep);
        // The log's files may have outlived a store, so ids follow the clock as well.
        store.journal.number_from(PieceId(jiff::Timestamp::now().as_microsecond()));
        if store.database.is_none() {
            store.retry();
        }
        Ok((store, contents))
    }

    pub fn health(&self) -> &StoreHealth {
        &self.health
    }

    /// Queued messages up to this number can be [fetched](Store::fetch) from the tables.
    pub fn folded_through(&self) -> Option<u64> {
        self.last_failure.is_none().then_some(self.highest_folded)
    }

    /// For reading the newest lines of the log.
    pub fn copy_journal(&self) -> JournalCopy {
        JournalCopy(self.journal.pieces().cloned().collect())
    }

    /// The log is kept within the archive's limits.
    pub fn set_retention(&mut self, archive: archive::Settings) {
        if self.retention.replace(archive) != Some(archive) {
            (self.next_pruning, self.health.log_trimmed) = (Instant::now(), None);
        }
    }

    pub fn hold(&mut self) -> Hold {
        if let (None, Some(database)) = (&self.hold, &self.database) {
            // SQLite begins its log anew after a checkpoint, which must not fall within the copying.
            // If the disk refuses this one, nothing is being written anyway.
            database.checkpoint().ok();
            database.allow_checkpoints(false).ok();
        }
        self.hold.get_or_insert_default().clone()
    }

    /// Those of these queued messages that can be read, in any order.
    pub fn fetch(&mut self, numbers: &[u64]) -> Vec<Entry> {
        let mut found = Vec::new();
        let read = match &self.database {
            Some(database) => database.fetch(numbers, &mut found),
            None => Database::open_to_read(&self.path).and_then(|it| it.fetch(numbers, &mut found)),
        };
        match read {
            Ok(()) if found.len() == numbers.len() => return found,
            Ok(()) => {}
            Err(fault @ Fault::Damaged(_)) => {
                found.clear();
                self.recover_from(fault);
            }
            Err(fault) => tracing::error!("cannot read {}: {fault}", self.path.display()),
        }
        // What was rescued from a damaged file is in the journal until it has been folded again.
        let mut wanted = HashSet::from_iter(numbers.iter().copied());
        found.iter().for_each(|entry| _ = wanted.remove(&entry.number));
        for piece in self.journal.pieces() {
            found.extend(piece.unpack().operations().filter_map(|operation| match operation {
                Operation::Enqueue(queued) if wanted.remove(&queued.number) => Some(queued.entry()),
                _ => None,
            }));
        }
        found
    }

    /// Returns once the batch is on disk, or once that has failed: see [`Store::health`].
    pub fn commit(&mut self, batch: &Batch) {
        if self.hold.take_if(|hold| Arc::strong_count(&hold.0) == 1).is_some() {
            self.database.iter().for_each(|database| _ = database.allow_checkpoints(true));
        }
        // A flood leaves no pause for folding. Each commit then makes room for twice its own bytes,
        // so that a small one never waits long.
        let target = self.journal.weight().saturating_sub(2 * batch.bytes());
        while self.journal.weight() > target.max(journal::MAX_WEIGHT) && self.fold_slice() {}

        let pieces = self.journal.add(batch);
        let database = self.database.as_mut().filter(|_| self.last_failure.is_none());
        if database.is_some_and(|database| database.append(pieces).is_ok()) {
            self.record(Ok(()));
        } else if self.last_failure.is_some_and(|failed| failed.elapsed() < RETRY_AFTER) {
            self.health.failed_commits += 1;
        } else {
            self.retry();
        }
        if self.last_failure.is_some() && self.journal.weight() > self.compact_at {
            self.journal.compact(self.highest_folded);
            self.compact_at = journal::WINDOW_WEIGHT.max(self.journal.weight() / 2 * 3);
        }
    }

    /// When [`Store::fold`] next has something to do, if nothing is committed before.
    pub fn fold_due(&self) -> Option<Instant> {
        let pruning = self.retention.map(|_| self.next_pruning);
        let sweeping = self.sweep.due().filter(|_| self.last_failure.is_none());
        [self.slice_due(), sweeping, pruning].into_iter().flatten().min()
    }

    /// Does a little of what can wait for a pause: prunes the log, folds a slice of the journal, or
    /// deletes some delivered messages.
    pub fn fold(&mut self) {
        match self.retention.filter(|_| self.next_pruning <= Instant::now()) {
            Some(retention) => {
                self.next_pruning = Instant::now() + PRUNE_EVERY;
                match self.log.prune(jiff::Timestamp::now(), &retention) {
                    Ok(trimmed) => {
                        self.health.log_trimmed = trimmed.or(self.health.log_trimmed.take())
                    }
                    Err(error) => {
                        tracing::warn!("cannot prune {}: {error}", self.log.directory().display())
                    }
                }
            }
            None if self
                .slice_due()
                .is_none_or(|due| self.sweep.due().is_some_and(|it| it < due))
                && self.sweep_slice() => {}
            None => _ = self.fold_slice(),
        }
    }

    /// Leaves everything in the tables of one file, where it can be inspected and copied.
    pub fn close(mut self) -> StoreHealth {
        self.last_failure = self.last_failure.and_then(|failed| failed.checked_sub(RETRY_AFTER));
        // The newest piece is never folded, so it had better be empty.
        self.commit(&Batch::default());
        while self.fold_slice() || self.sweep_slice() {}
        if let Some(Err(fault)) = self.database.as_ref().map(Database::checkpoint) {
            tracing::warn!("cannot tidy {}: {fault}", self.path.display());
        }
        self.health
    }

    fn slice_due(&self) -> Option<Instant> {
        let due = self.journal.fold_due().filter(|_| self.last_failure.is_none())?;
        Some(self.last_log_failure.map_or(due, |failed| due.max(failed + RETRY_AFTER)))
    }

    /// Moves the oldest pieces of the journal into the tables and the log, and says whether it did.
    fn fold_slice(&mut self) -> bool {
        if self.last_failure.is_some() {
            return false;
        }
        let slice = self.journal.slice(self.highest_folded);
        let Some(through) = slice.last_id() else { return false };
        // Lines that the log's files refuse wait in the journal for as long as that has room.
        if !self.file_lines(&slice) && self.journal.weight() <= journal::MAX_WEIGHT {
            return false;
        }
        let (mut operations, mut removed) = (Vec::new(), Vec::new());
        for (piece, operation) in slice.operations() {
            match operation {
                _ if !self.journal.matters(piece, operation, self.highest_folded) => {}
                Operation::Remove(number) => removed.push(number),
                _ => operations.push(operation),
            }
            // It rises before the fold, because a fold that fails may still have reached the disk.
            if let Some(Operation::Enqueue(queued)) = operations.last() {
                self.highest_folded = self.highest_folded.max(queued.number);
            }
        }
        let (key, note) = (through.0.to_string(), serde_json::to_vec(&removed).unwrap_or_default());
        if removed.len() < sweep::MIN_NOTED {
            operations.extend(removed.drain(..).map(Operation::Remove));
        } else {
            operations.push(Operation::Set {
                shelf: sweep::NAMESPACE,
                key: &key,
                value: Some(&note),
            });
        }
        let Some(database) = &mut self.database else { return false };
        if let Err(fault) = database.fold(&operations, Some(through)) {
            self.recover_from(fault);
            return false;
        }
        self.journal.release(&slice);
        if !removed.is_empty() {
            self.sweep.add(key, removed);
        }
        if self.sweep.is_overdue() {
            self.sweep_slice();
        }
        true
    }

    /// Deletes some of the messages that folds have noted, and says whether it did.
    fn sweep_slice(&mut self) -> bool {
        let database = self.database.as_mut().filter(|_| self.last_failure.is_none());
        let operations = self.sweep.slice();
        let Some(database) = database.filter(|_| !operations.is_empty()) else { return false };
        let outcome = database.fold(&operations, None).map(|()| self.sweep.advance());
        outcome.map_err(|fault| self.recover_from(fault)).is_ok()
    }

    fn recover_from(&mut self, fault: Fault) {
        let outcome = match fault {
            Fault::Damaged(_) => self.replace_damaged(&fault).and_then(|()| self.rewrite_journal()),
            _ => Err(fault),
        };
        self.record(outcome);
    }

    /// Adds a slice's lines to the log's files, and says whether they took them.
    fn file_lines(&mut self, slice: &Slice) -> bool {
        let mut by_day = BTreeMap::<_, Vec<_>>::new();
        for (piece, operation) in slice.operations() {
            if let Operation::Log { day, line } = operation {
                by_day.entry(day).or_default().push((piece.0, line));
            }
        }
        for (day, lines) in by_day {
            match self.log.append(day, &lines) {
                Ok(has_begun_file) if has_begun_file => self.next_pruning = Instant::now(),
                Ok(_) => {}
                Err(error) => {
                    let why =
                        format!("cannot write in {}: {error}", self.log.directory().display());
                    if self.last_log_failure.replace(Instant::now()).is_none() {
                        tracing::error!("the log is not being filed: {why}");
                    }
                    self.health.log_failing = Some(why);
                    return false;
                }
            }
            (self.last_log_failure, self.health.log_failing) = (None, None);
        }
        true
    }

    fn retry(&mut self) {
        let mut outcome = self.rewrite_journal();
        if let Err(fault @ Fault::Damaged(_)) = &outcome {
            outcome = self.replace_damaged(fault).and_then(|()| self.rewrite_journal());
        }
        self.record(outcome);
    }

    /// After a failure it is not known how much of the journal the file has, so all is written anew.
    fn rewrite_journal(&mut self) -> Result<(), Fault> {
        // It is put back only if it works: a file that was opened while its disk was read-only stays
        // so until it is opened again.
        let mut database = match self.database.take() {
            Some(database) => database,
            None => self.connect()?,
        };
        match self.hold {
            Some(_) => database.allow_checkpoints(false)?,
            // On a full disk, the space that the write-ahead log gives back may be enough.
            None => _ = database.checkpoint(),
        }
        database.replace_journal(&self.journal)?;
        self.database = Some(database);
        Ok(())
    }

    fn record(&mut self, outcome: Result<(), Fault>) {
        let path = self.path.display();
        match outcome {
            Ok(()) => {
                self.health.commits += 1;
                self.last_failure = None;
                if self.health.failing.take().is_some() {
                    tracing::info!("{path} is being written again, and is up to date");
                }
            }
            Err(fault) => {
                self.health.failed_commits += 1;
                self.last_failure = Some(Instant::now());
                if self.health.failing.replace(fault.to_string()).is_none() {
                    tracing::error!(
                        "cannot write {path}: {fault}; notifying goes on, but until this is \
                         mended a restart forgets what has happened since"
                    );
                }
            }
        }
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    fn lock(&mut self) -> Result<(), TryLockError> {
        if self.lock.is_none() {
            self.lock = Some(lock_directory(self.directory())?);
        }
        Ok(())
    }

    fn connect(&mut self) -> Result<Database, Fault> {
        self.lock().map_err(|error| match error {
            TryLockError::Error(error) => Fault::Unavailable(error.to_string()),
            TryLockError::WouldBlock => Fault::Unavailable("another gateway has it".to_owned()),
        })?;
        // SQLite would only say "disk I/O error".
        rustix::fs::access(self.directory(), Access::WRITE_OK)
            .map_err(|error| Fault::Unavailable(error.to_string()))?;
        if self.unread && self.path.exists() {
            self.set_aside("could not be read at the start")?;
        }
        self.unread = false;
        Database::open(&self.path)
    }

    /// Puts whatever can be read of the file before what is waiting to be written, and says
    /// whether that was all of it.
    fn salvage(&mut self) -> bool {
        let (mut rows, mut journal) = (Batch::default(), Journal::default());
        let mut removed = Vec::from_iter(std::mem::take(&mut self.sweep).numbers());
        let add = |row: Operation| match row {
            Operation::Set { shelf: sweep::NAMESPACE, value: Some(note), .. } => {
                removed.extend(serde_json::from_slice::<Vec<u64>>(note).unwrap_or_default());
            }
            _ => rows.push(row),
        };
        let read = Database::open_to_read(&self.path).and_then(|it| it.read(&mut journal, add));
        removed.into_iter().for_each(|number| rows.push(Operation::Remove(number)));
        // While the gateway runs, the journal is in memory already, with nothing missing.
        if self.journal.pieces().next().is_none() {
            journal.pieces().for_each(|piece| self.journal.restore(piece.clone()));
        }
        self.journal.prepend(&rows);
        read.is_ok()
    }

    fn replace_damaged(&mut self, fault: &Fault) -> Result<(), Fault> {
        self.database = None;
        self.salvage();
        self.set_aside(&format!("is damaged ({fault})"))
    }

    fn set_aside(&mut self, why: &str) -> Result<(), Fault> {
        let stamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut names = (1..).map(|n| self.path.with_file_name(format!("damaged-{stamp}-{n}.db")));
        let aside = names.find(|name| !name.exists()).unwrap_or_default();
        fs::rename(&self.path, &aside).map_err(|error| {
            Fault::Unavailable(format!("it {why}, and cannot be moved: {error}"))
        })?;
        fs::rename(wal::path_of(&self.path), wal::path_of(&aside)).ok();
        let (path, kept) = (self.path.display(), aside.display());
        tracing::error!("{path} {why}; it is kept as {kept}, and a new one has what was rescued");
        self.health.damaged = Some(aside);
        Ok(())
    }
}
