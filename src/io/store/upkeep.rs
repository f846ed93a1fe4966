//! What the store does between commits, a little at a time, so that no commit waits for long.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::batch::Operation;
use super::journal::{self, Slice};
use super::{RETRY_AFTER, Store, sweep};

/// How often the log is pruned, besides when it begins a file.
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    PruneLog,
    FoldSlice,
    Sweep,
}

impl Store {
    /// When [`Store::fold`] next has something to do, if nothing is committed before.
    pub fn fold_due(&self) -> Option<Instant> {
        self.next_task().map(|(due, _)| due)
    }

    /// Does the task that is due first: prunes the log, folds a slice of the journal, or deletes
    /// some delivered messages.
    pub fn fold(&mut self) {
        match self.next_task() {
            Some((due, Task::PruneLog)) if due <= Instant::now() => self.prune_log(),
            Some((_, Task::Sweep)) => _ = self.sweep_slice(),
            _ => _ = self.fold_slice(),
        }
    }

    fn next_task(&self) -> Option<(Instant, Task)> {
        let is_writable = self.last_failure.is_none();
        let log_retry = self.last_log_failure.map(|failed| failed + RETRY_AFTER);
        let slice = self.journal.fold_due().map(|due| due.max(log_retry.unwrap_or(due)));
        let tasks = [
            (self.retention.map(|_| self.next_pruning), Task::PruneLog),
            (slice.filter(|_| is_writable), Task::FoldSlice),
            (self.sweep.due().filter(|_| is_writable), Task::Sweep),
        ];
        tasks.into_iter().filter_map(|(due, task)| Some((due?, task))).min()
    }

    fn prune_log(&mut self) {
        let Some(retention) = self.retention else { return };
        self.next_pruning = Instant::now() + PRUNE_EVERY;
        match self.log.prune(jiff::Timestamp::now(), &retention) {
            Ok(trimmed) => self.health.log_trimmed = trimmed.or(self.health.log_trimmed.take()),
            Err(error) => {
                tracing::warn!("cannot prune {}: {error}", self.log.directory().display())
            }
        }
    }

    /// Moves the oldest pieces of the journal into the tables and the log, and says whether it did.
    pub(super) fn fold_slice(&mut self) -> bool {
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
            let (shelf, value) = (sweep::NAMESPACE, Some(&note[..]));
            operations.push(Operation::Set { shelf, key: &key, value });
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
    pub(super) fn sweep_slice(&mut self) -> bool {
        let database = self.database.as_mut().filter(|_| self.last_failure.is_none());
        let operations = self.sweep.slice();
        let Some(database) = database.filter(|_| !operations.is_empty()) else { return false };
        let outcome = database.fold(&operations, None).map(|()| self.sweep.advance());
        outcome.map_err(|fault| self.recover_from(fault)).is_ok()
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
}
