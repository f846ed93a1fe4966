//! The archive as any thread holds it, and what those threads share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};

use super::database::database_path;
use super::settings::Settings;
use super::tail::{Batch, Tail};

/// The readings of one state directory. Unless they say otherwise, its methods wait for the disk.
#[derive(Clone)]
pub struct Archive(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// Of the database.
    pub path: PathBuf,
    pub settings: Mutex<Settings>,
    /// What has not been written to the journal. The gateway's loop adds to it, so others hold
    /// its lock for no more than a copy.
    pub inbox: Mutex<Batch>,
    /// `None` unless this process writes the journal. It is locked before `inbox`.
    pub tail: Mutex<Option<Tail>>,
    pub writer: OnceLock<Sender<Request>>,
    condition: Mutex<Condition>,
}

/// What the writer's thread is asked to do.
pub(super) enum Request {
    /// Write the inbox to the journal, and then tell the sender.
    Flush(Option<Sender<()>>),
    ApplySettings,
    Stop,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    Unwritable,
    Behind,
    LowDisk,
    Damage,
    SizeLimit,
}

#[derive(Default)]
struct Condition {
    bytes: u64,
    troubles: BTreeMap<Trouble, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// What it takes on the disk.
    pub bytes: u64,
    /// Why readings are being lost, or have been. The gravest comes first.
    pub troubles: Vec<String>,
}

/// A panic ends the process, so nothing is left half changed for others to see.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Archive {
    /// Touches no file.
    pub fn open(state_dir: &Path, settings: &Settings) -> Archive {
        Archive(Arc::new(Shared {
            path: database_path(state_dir),
            settings: Mutex::new(*settings),
            inbox: Mutex::default(),
            tail: Mutex::default(),
            writer: OnceLock::new(),
            condition: Mutex::default(),
        }))
    }

    /// Does not wait.
    pub fn settings(&self) -> Settings {
        *lock(&self.0.settings)
    }

    /// Does not wait.
    pub fn status(&self) -> Status {
        let Condition { bytes, troubles } = &*lock(&self.0.condition);
        Status { bytes: *bytes, troubles: troubles.values().cloned().collect() }
    }

    /// Returns once the readings that this process has taken are where others can read them.
    pub fn flush(&self) {
        let (done, is_done) = channel();
        self.ask(Request::Flush(Some(done)));
        _ = is_done.recv();
    }

    pub(super) fn ask(&self, request: Request) {
        if let Some(writer) = self.0.writer.get() {
            _ = writer.send(request);
        }
    }

    pub(super) fn set_bytes(&self, bytes: u64) {
        lock(&self.0.condition).bytes = bytes;
    }

    /// Logs a trouble unless it is known, and keeps it for the status.
    pub(super) fn report(&self, trouble: Trouble, text: String) {
        let known = lock(&self.0.condition).troubles.insert(trouble, text.clone());
        if known.as_ref() != Some(&text) {
            tracing::warn!("{text}");
        }
    }

    pub(super) fn report_journal_damage(&self, entries: usize) {
        if entries > 0 {
            let text = format!("the archive's journal is damaged, which costs up to {entries} min");
            self.report(Trouble::Damage, text + " of readings");
        }
    }

    pub(super) fn resolve(&self, trouble: Trouble) {
        lock(&self.0.condition).troubles.remove(&trouble);
    }
}
