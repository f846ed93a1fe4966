//! Carrying on after the disk has refused a write, or the file has turned out to be damaged.

use std::fs;
use std::time::Instant;

use super::batch::{Batch, Operation};
use super::database::{Database, Fault};
use super::journal::Journal;
use super::{Store, sweep, wal};

impl Store {
    pub(super) fn recover_from(&mut self, fault: Fault) {
        let outcome = match fault {
            Fault::Damaged(_) => self.replace_damaged(&fault).and_then(|()| self.rewrite_journal()),
            _ => Err(fault),
        };
        self.record(outcome);
    }

    pub(super) fn retry(&mut self) {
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

    pub(super) fn record(&mut self, outcome: Result<(), Fault>) {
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

    /// Puts whatever can be read of the file before what is waiting to be written, and says
    /// whether that was all of it.
    pub(super) fn salvage(&mut self) -> bool {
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

    pub(super) fn replace_damaged(&mut self, fault: &Fault) -> Result<(), Fault> {
        self.database = None;
        self.salvage();
        self.set_aside(&format!("is damaged ({fault})"))
    }

    pub(super) fn set_aside(&mut self, why: &str) -> Result<(), Fault> {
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
