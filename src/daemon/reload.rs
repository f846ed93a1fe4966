//! Reading the files again, on SIGHUP and when they change.
//!
//! Changes are found by looking at the files' metadata. Unlike a watch on their directories, that
//! follows wildcards, symbolic links and directories that do not exist yet, and it tells when a
//! file has stopped changing: half of a file could end profiles that the whole still has.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet, spawn_blocking};

use super::observers::Observers;
use crate::config::{Config, Loaded, Patterns, Problem, Problems, Stamp};
use crate::site::Site;
use crate::time::Now;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// The most problems of one reading that are logged and kept.
const MAX_SHOWN: usize = 10;

/// What came of the last reload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReloadStatus {
    pub time: Option<Timestamp>,
    /// Why the files are not in force.
    pub errors: Vec<String>,
    pub needs_restart: Vec<String>,
}

/// The settings that wait for a restart, or else the errors that kept the files out of force.
pub(super) type Outcome = Result<Vec<&'static str>, Vec<String>>;

impl ReloadStatus {
    pub(super) fn record(&mut self, now: Now, outcome: Outcome) {
        self.time = Some(now.wall);
        match outcome {
            Ok(postponed) => {
                self.needs_restart = postponed.into_iter().map(str::to_owned).collect();
                self.errors.clear();
            }
            Err(errors) => self.errors = errors,
        }
    }
}

/// The files to look at.
#[derive(Clone)]
struct Files {
    main: PathBuf,
    patterns: Patterns,
    /// Files in which the last load found errors. `patterns` may lack them, because the patterns
    /// of a configuration that failed to load are not known.
    faulty: Vec<PathBuf>,
}

impl Files {
    fn of(config: &Config) -> Files {
        Files {
            main: config.file.clone(),
            patterns: config.profile_patterns.clone(),
            faulty: Vec::new(),
        }
    }

    async fn stamp(&self) -> Result<Stamp, JoinError> {
        let Files { main, patterns, faulty } = self.clone();
        spawn_blocking(move || {
            Stamp::default().and(&[main]).and(&patterns.files().unwrap_or_default()).and(&faulty)
        })
        .await
    }
}

/// Adds a task to `tasks` that loads the files whenever they differ from `stamp`, and on SIGHUP,
/// which is caught from this call on.
pub(super) fn watch_files(
    config: &Config,
    stamp: Stamp,
    tasks: &mut JoinSet<()>,
) -> std::io::Result<mpsc::Receiver<Result<Loaded, Problems>>> {
    let (files, hangups) = (Files::of(config), signal(SignalKind::hangup())?);
    let (sender, loads) = mpsc::channel(1);
    tasks.spawn(async move { _ = keep_loading(&sender, files, stamp, hangups).await });
    Ok(loads)
}

async fn keep_loading(
    loads: &mpsc::Sender<Result<Loaded, Problems>>,
    mut files: Files,
    mut read: Stamp,
    mut hangups: Signal,
) -> anyhow::Result<()> {
    let (mut seen, mut pause) = (read, LOOK_EVERY);
    loop {
        let asked = tokio::time::timeout(pause, hangups.recv()).await.is_ok();
        let (began, stamp) = (Instant::now(), files.stamp().await?);
        // With thousands of files, looking still takes only a small share of the time.
        pause = (began.elapsed() * 50).clamp(LOOK_EVERY, LOOK_EVERY * 10);
        let is_settled = std::mem::replace(&mut seen, stamp) == stamp;
        if !asked && (stamp == read || !is_settled) {
            continue;
        }
        let main = files.main.clone();
        let loaded = spawn_blocking(move || Config::load(&main)).await?;
        if files.stamp().await? != stamp {
            continue;
        }
        match &loaded {
            Ok(loaded) => (files, read) = (Files::of(&loaded.config), loaded.stamp),
            Err(problems) => {
                let faulty = problems.errors().take(MAX_SHOWN).map(|error| error.file.clone());
                let unseen: Vec<_> = faulty.filter(|file| !files.faulty.contains(file)).collect();
                read = stamp.and(&unseen);
                files.faulty.extend(unseen);
            }
        }
        loads.reserve().await?.send(loaded);
    }
}

pub(super) fn log_warnings(warnings: &Problems) {
    warnings.0.iter().take(MAX_SHOWN).for_each(|warning| tracing::warn!("{}", warning.brief()));
}

/// Puts newly loaded files in force, and logs what came of it.
pub(super) fn apply(
    now: Now,
    loaded: Result<Loaded, Problems>,
    site: &mut Site<Observers>,
) -> Outcome {
    let outcome = loaded
        .map_err(|problems| problems.errors().take(MAX_SHOWN).map(Problem::brief).collect())
        .and_then(|Loaded { config, files, warnings, .. }| {
            log_warnings(&warnings);
            site.reload(now, config, files.profiles).map_err(|setting| vec![needs_restart(setting)])
        });
    match &outcome {
        Ok(postponed) => {
            postponed.iter().for_each(|setting| tracing::warn!("{}", needs_restart(setting)));
            tracing::info!("reloaded; profiles in force: {}", site.gateway().counts().profiles);
        }
        Err(errors) => {
            for error in errors {
                tracing::error!("not reloaded, so all stays as it was: {error}");
            }
        }
    }
    outcome
}

pub(super) fn needs_restart(setting: &str) -> String {
    format!("a change to {setting} needs a restart")
}
