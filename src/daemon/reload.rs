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
use tokio::task::{JoinError, spawn_blocking};

use super::{Daemon, Handle};
use crate::config::{Config, Loaded, Patterns, Problem, Problems, Stamp};
use crate::time::Now;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// The most problems of one reading that are logged and kept.
const MAX_SHOWN: usize = 10;

/// What came of the last reload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReloadReport {
    pub time: Option<Timestamp>,
    /// Why the files are not in force.
    pub errors: Vec<String>,
    pub needs_restart: Vec<String>,
}

/// The files to look at.
#[derive(Clone)]
struct Files {
    main: PathBuf,
    patterns: Patterns,
    /// Those that the last reading found fault with, which its own new patterns may have named.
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

/// The task that reloads. SIGHUP is caught from this call on.
pub(super) fn follow(
    handle: Handle,
    config: &Config,
    stamp: Stamp,
) -> std::io::Result<impl Future<Output = ()> + use<>> {
    let (files, hangups) = (Files::of(config), signal(SignalKind::hangup())?);
    Ok(async move { _ = keep_reloading(&handle, files, stamp, hangups).await })
}

async fn keep_reloading(
    handle: &Handle,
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
        handle.ask(|daemon, now| daemon.reload(now, loaded)).await?;
    }
}

pub(super) fn log_warnings(warnings: &Problems) {
    warnings.0.iter().take(MAX_SHOWN).for_each(|warning| tracing::warn!("{}", warning.brief()));
}

impl Daemon {
    fn reload(&mut self, now: Now, loaded: Result<Loaded, Problems>) {
        let subscribed = self.topics.subscriptions(self.site.config());
        let outcome = loaded
            .map_err(|problems| problems.errors().take(MAX_SHOWN).map(Problem::brief).collect())
            .and_then(|Loaded { config, files, warnings, .. }| {
                log_warnings(&warnings);
                let reloaded = self.site.reload(now, config, files.profiles);
                reloaded.map_err(|setting| vec![format!("a change to {setting} needs a restart")])
            });
        self.reload.time = Some(now.wall);
        match outcome {
            Ok(postponed) => {
                if let Some(links) = &mut self.links {
                    let share = self.site.config().federation.share.clone();
                    links.set_share(now, share, self.site.gateway_mut());
                }
                postponed
                    .iter()
                    .for_each(|setting| tracing::warn!("a change to {setting} needs a restart"));
                tracing::info!(
                    "reloaded; profiles in force: {}",
                    self.site.gateway().counts().profiles
                );
                self.reload.needs_restart = postponed.into_iter().map(str::to_owned).collect();
                self.reload.errors.clear();
                self.webhooks.configure(self.site.config(), &mut self.courier);
                let wanted = self.topics.subscriptions(self.site.config());
                if wanted != subscribed {
                    self.courier.resubscribe(wanted);
                }
            }
            Err(errors) => {
                errors.iter().for_each(|error| {
                    tracing::error!("not reloaded, so all stays as it was: {error}")
                });
                self.reload.errors = errors;
            }
        }
    }
}
