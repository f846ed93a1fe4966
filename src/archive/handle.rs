//! The archive as any thread holds it, and what those threads share.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::database::database_path;
use super::settings::Settings;
use super::tail::{Batch, Tail};

/// How long a loss of readings stays a trouble.
const LOSS_LASTS: Duration = Duration::from_secs(24 * 3600);
/// The most damaged pieces that are named.
const MAX_DAMAGES: usize = 20;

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
    /// The gravest first, each with when it was last reported.
    troubles: Vec<(Trouble, String, Instant)>,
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
        let Condition { bytes, troubles } = &mut *lock(&self.0.condition);
        troubles.retain(|(.., reported)| reported.elapsed() < LOSS_LASTS);
        Status { bytes: *bytes, troubles: troubles.iter().map(|it| it.1.clone()).collect() }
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
        let mut condition = lock(&self.0.condition);
        let troubles = &mut condition.troubles;
        if let Some((.., reported)) = troubles.iter_mut().find(|known| known.1 == text) {
            *reported = Instant::now();
            return;
        }
        troubles.retain(|known| known.0 != trouble || trouble == Trouble::Damage);
        if troubles.iter().filter(|known| known.0 == trouble).count() < MAX_DAMAGES {
            troubles.push((trouble, text.clone(), Instant::now()));
            troubles.sort_by_key(|known| known.0);
            drop(condition);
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
        lock(&self.0.condition).troubles.retain(|known| known.0 != trouble);
    }
}
