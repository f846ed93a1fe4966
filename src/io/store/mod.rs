//! State on disk. [`Store::open`] locks the state directory and returns what an earlier run left;
//! [`Store::commit`] makes a [`Batch`] durable, and blocks, so the daemon calls it on a thread.
//! Between commits, that thread calls [`Store::fold`] whenever [`Store::fold_due`] asks for it.
//!
//! Only another gateway's lock and a newer format stop a start. On a disk that takes no writes the
//! store keeps the net effect of every commit in memory, and writes it when it can. A damaged file is
//! set aside, and what can be read of it is kept.

mod batch;
mod contents;
mod database;
mod format1;
mod journal;
mod log_files;
mod log_reader;
mod message;
mod recovery;
mod sweep;
#[cfg(test)]
mod tests;
mod upkeep;
mod wal;

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

pub use batch::{Batch, Operation, Queued};
pub use contents::{Contents, StoredOutbox, StoredQueue};
use database::{Database, Fault};
pub use database::{FILE_NAME, FILE_NAMES, VERSION};
use journal::{Journal, PieceId};
use log_files::LogFiles;
pub use log_reader::{
    JournalCopy, Passed, Tail, read_log, read_log_backwards, read_log_with_progress,
};
pub use message::{Entry, Message, Rank, Slot};
use sweep::Sweep;

use crate::archive;

/// How long a disk that refused a write is left alone.
pub const RETRY_AFTER: Duration = Duration::from_secs(2);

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
}
