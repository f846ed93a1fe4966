//! State on disk. [`Store::open`] locks the state directory and returns what an earlier run left;
//! [`Store::commit`] makes a [`Batch`] durable, and blocks, so the daemon calls it on a thread.
//!
//! Only another gateway's lock and a newer format stop a start. On a disk that takes no writes the
//! store keeps the net effect of every commit in memory, and writes it when it can. A damaged file is
//! set aside, and what can be read of it is kept.

mod batch;
mod database;
mod format1;
mod message;
#[cfg(test)]
mod tests;
mod wal;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

pub use batch::{Batch, Operation, Queued};
use database::{Database, Fault};
pub use message::{Entry, Message, Rank, Slot};

use crate::saved::Saved;

pub const FILE_NAME: &str = "state.db";
/// Once the journal has this size, the next commit folds it into the tables.
pub const FOLD_BYTES: usize = 1 << 20;
/// How long a disk that refused a write is left alone.
pub const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Store {
    path: PathBuf,
    lock: Option<File>,
    database: Option<Database>,
    /// Everything that the tables lack: the journal, and what could not be written.
    unfolded: Batch,
    /// The size at which `unfolded` is next compacted while the disk is failing.
    compact_at: usize,
    /// The tables hold no message with a higher number.
    highest_folded: u64,
    /// Whether the gateway started without reading the file. If it turns up later, its state does
    /// not fit this run's, so it is set aside.
    unread: bool,
    last_failure: Option<Instant>,
    health: StoreHealth,
}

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
            Operation::Remove(_) => {}
        }
        self.outbox.last_number = self.outbox.last_number.max(number_of(operation));
    }

    fn add_unfolded(&mut self, unfolded: &Batch) {
        let mut removed = HashSet::default();
        for operation in unfolded.net_effect(u64::MAX) {
            self.add_row(operation);
            match operation {
                Operation::Enqueue(queued) => {
                    self.outbox.unfolded.insert(queued.number, queued.entry().message);
                }
                Operation::Remove(number) => _ = removed.insert(number),
                Operation::Set { .. } => {}
            }
        }
        self.outbox.queues.retain(|_, queue| {
            queue.slots.retain(|slot| !removed.contains(&slot.number));
            !queue.slots.is_empty()
        });
    }
}

/// The number of the message that an operation is about, or 0.
fn number_of(operation: Operation) -> u64 {
    match operation {
        Operation::Enqueue(Queued { number, .. }) | Operation::Remove(number) => number,
        Operation::Set { .. } => 0,
    }
}

impl Store {
    pub fn open(directory: &Path) -> Result<(Store, Contents), OpenError> {
        let mut store = Store {
            path: directory.join(FILE_NAME),
            lock: None,
            database: None,
            unfolded: Batch::default(),
            compact_at: FOLD_BYTES,
            highest_folded: 0,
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
            database.read(&mut store.unfolded, |row| contents.add_row(row)).map(|()| database)
        });
        match loaded {
            Ok(database) => store.database = Some(database),
            Err(Fault::Newer(format)) => return Err(OpenError::Newer(store.path, format)),
            Err(fault) => {
                (contents, store.unfolded) = Default::default();
                match fault {
                    Fault::Damaged(_) => store.unread = store.replace_damaged(&fault).is_err(),
                    _ => store.unread = !store.salvage(),
                }
            }
        }
        contents.add_unfolded(&store.unfolded);
        store.highest_folded = contents.outbox.last_number;
        if store.database.is_none() {
            store.retry();
        }
        Ok((store, contents))
    }

    pub fn health(&self) -> &StoreHealth {
        &self.health
    }

    /// How much has been committed that the tables lack.
    pub fn unfolded_bytes(&self) -> usize {
        self.unfolded.bytes()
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
                let outcome = self.replace_damaged(&fault).and_then(|()| self.fold());
                self.record(outcome);
                self.database.iter().for_each(|new| _ = new.fetch(numbers, &mut found));
            }
            Err(fault) => tracing::error!("cannot read {}: {fault}", self.path.display()),
        }
        // What was rescued from a damaged file is in memory until it can be written again.
        let wanted: HashSet<_> = numbers.iter().collect();
        found.extend(self.unfolded.operations().filter_map(|operation| match operation {
            Operation::Enqueue(queued) if wanted.contains(&queued.number) => Some(queued.entry()),
            _ => None,
        }));
        found
    }

    /// Returns once the batch is on disk, or once that has failed: see [`Store::health`].
    pub fn commit(&mut self, batch: &Batch) {
        // A large batch is not folded at once, as most of a storm is delivered by the next commit.
        let has_room = self.unfolded.bytes() < FOLD_BYTES;
        self.unfolded.0.extend_from_slice(&batch.0);
        match (self.last_failure, &self.database) {
            (None, Some(database)) if has_room && database.append(batch).is_ok() => {
                self.record(Ok(()));
            }
            (Some(failed), _) if failed.elapsed() < RETRY_AFTER => self.health.failed_commits += 1,
            _ => self.retry(),
        }
        if self.last_failure.is_some() && self.unfolded.bytes() > self.compact_at {
            self.unfolded = self.unfolded.net_effect(self.highest_folded).into_iter().collect();
            self.compact_at = FOLD_BYTES.max(self.unfolded.bytes() / 2 * 3);
        }
    }

    /// Leaves everything in the tables of one file, where it can be inspected and copied.
    pub fn close(mut self) -> StoreHealth {
        self.retry();
        if let Some(Err(fault)) = self.database.as_ref().map(Database::checkpoint) {
            tracing::warn!("cannot tidy {}: {fault}", self.path.display());
        }
        self.health
    }

    fn retry(&mut self) {
        let mut outcome = self.fold();
        if let Err(fault @ Fault::Damaged(_)) = &outcome {
            outcome = self.replace_damaged(fault).and_then(|()| self.fold());
        }
        self.record(outcome);
    }

    fn fold(&mut self) -> Result<(), Fault> {
        let database = match self.database.take() {
            Some(database) => database,
            None => self.connect()?,
        };
        let database = self.database.insert(database);
        if self.last_failure.is_some() {
            // On a full disk, the space that the write-ahead log gives back may be enough.
            database.checkpoint().ok();
        }
        let operations = self.unfolded.net_effect(self.highest_folded);
        // `highest_folded` rises before the fold, because a fold that fails may still have reached
        // the disk.
        self.highest_folded =
            operations.iter().copied().map(number_of).fold(self.highest_folded, u64::max);
        if let Err(fault) = database.fold(&operations) {
            // A file that was opened while its disk was read-only stays so until opened again.
            self.database = None;
            return Err(fault);
        }
        self.unfolded.0.clear();
        self.unfolded.0.shrink_to(FOLD_BYTES);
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

    /// The lock is on the directory itself, so that a read-only disk can have one.
    fn lock(&mut self) -> Result<(), TryLockError> {
        if self.lock.is_none() {
            let directory = self.directory();
            let made = fs::DirBuilder::new().recursive(true).mode(0o750).create(directory);
            let handle = made.and_then(|()| File::open(directory)).map_err(TryLockError::Error)?;
            handle.try_lock()?;
            self.lock = Some(handle);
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
        let (mut rows, mut journal) = (Batch::default(), Batch::default());
        let read = Database::open_to_read(&self.path)
            .and_then(|database| database.read(&mut journal, |row| rows.push(row)));
        // While the gateway runs, the journal is in memory already, with nothing missing.
        rows.0.append(if self.unfolded.is_empty() { &mut journal.0 } else { &mut self.unfolded.0 });
        self.unfolded = rows;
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
