//! Reading the files again, on SIGHUP and when they change.
//!
//! Changes are found by looking at the files' metadata. That follows wildcards, symbolic links and
//! directories that do not exist yet, and it tells when a file has stopped changing. The kernel's
//! hints only say when a look is worth taking.
//!
//! The files are read and compared off the loop. If only profiles have changed, the loop gets just
//! those, a slice at a time, and takes readings in between.

mod hints;
mod line_counts;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet, spawn_blocking};
use tokio::time::sleep_until;

pub use line_counts::wait_for_whole_files;

use super::logbook::Digests;
use crate::config::{Config, Loaded, Origins, Patterns, Problem, Problems};
use crate::config::{ProfileEdits, ProfileFiles, Revision, Stamp};
use crate::gateway::Settings;
use crate::io::alarm::Alarm;
use crate::profile::Profile;
use crate::site::Site;
use crate::time::Now;
use hints::Hints;
use line_counts::{LineCounts, Loss};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// The time between looks while nothing hints at a change. An edit from another machine gives none.
const LOOK_ANYWAY_EVERY: Duration = Duration::from_secs(30);
const WAITING: &str = "waiting a few seconds, in case it is still being saved";
/// How many profiles the loop edits in one turn.
const SLICE: usize = 128;
/// The most problems of one load that are logged and kept.
const MAX_SHOWN: usize = 10;

/// What came of the last reload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReloadStatus {
    pub time: Option<Timestamp>,
    /// Why the files are not in force.
    pub errors: Vec<String>,
    pub needs_restart: Vec<String>,
}

/// What the task that watches the files has found.
pub(super) enum Edit {
    /// Valid files that have lost lines. They may be a slip, and are not to go into force yet.
    Pending(Box<Config>),
    /// Some changed profiles of an edit that has changed nothing else, and all that it leaves.
    Slice(ProfileEdits, Arc<[Arc<Profile>]>),
    Final(Box<Result<Reloaded, Problems>>),
}

/// Valid files, with what takes time in proportion to their profiles worked out.
pub(super) struct Reloaded {
    /// `None` if the slices have brought all that has changed.
    pub whole: Option<(Config, Vec<Arc<Profile>>)>,
    pub warnings: Problems,
    pub digests: Digests,
    /// Only the page needs them.
    #[cfg_attr(not(feature = "web"), expect(dead_code))]
    pub origins: Option<Origins>,
}

/// The settings that wait for a restart, if any were looked at, or else the errors that kept the
/// files out of force.
pub(super) type Outcome = Result<Option<Vec<&'static str>>, Vec<String>>;

impl ReloadStatus {
    pub(super) fn record(&mut self, now: Now, outcome: Outcome) {
        self.time = Some(now.wall);
        match outcome {
            Ok(postponed) => {
                if let Some(postponed) = postponed {
                    self.needs_restart = postponed.into_iter().map(str::to_owned).collect();
                }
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
    inputs: Vec<PathBuf>,
    /// Files in which the last load found errors. `patterns` may lack them, because the patterns
    /// of a configuration that failed to load are not known.
    faulty: Vec<PathBuf>,
}

impl Files {
    fn of(config: &Config) -> Files {
        Files {
            main: config.file.clone(),
            patterns: config.profile_patterns.clone(),
            inputs: config.inputs.files().to_vec(),
            faulty: Vec::new(),
        }
    }

    /// Their stamp, and whether `hints` will tell of the next change to it.
    async fn look(&self, hints: &Hints) -> Result<(Stamp, bool), JoinError> {
        let (Files { main, patterns, inputs, faulty }, hints) = (self.clone(), hints.clone());
        spawn_blocking(move || {
            // Each hint is asked for before the look, so that no change falls in between.
            let is_listed = hints.ask_for(&[], &patterns.directories());
            let files = [vec![main], patterns.files().unwrap_or_default(), inputs, faulty].concat();
            let mut parents =
                Vec::from_iter(files.iter().filter_map(|it| it.parent().map(Path::to_owned)));
            parents.dedup();
            let is_covered = is_listed && hints.ask_for(&files, &parents);
            (Stamp::default().and(&files), is_covered)
        })
        .await
    }
}

/// Adds a task to `tasks` that loads the files whenever they differ from `stamp`, and on SIGHUP,
/// which is caught from this call on.
pub(super) fn watch_files(
    config: &Config,
    profiles: &ProfileFiles,
    stamp: Stamp,
    tasks: &mut JoinSet<()>,
) -> std::io::Result<mpsc::Receiver<Edit>> {
    let (sender, loads) = mpsc::channel(1);
    let watcher = FileWatcher {
        files: Files::of(config),
        loaded: stamp,
        in_force: LineCounts::of(config),
        state_dir: config.state_dir.clone(),
        gateway: config.gateway.clone(),
        revision: Revision::of(profiles),
        has_shown_other_settings: false,
        has_page: config.web.is_some(),
        held: None,
        hints: Hints::open(),
        next_look: Alarm::after(LOOK_ANYWAY_EVERY)?,
    };
    watcher.in_force.record(&config.state_dir);
    let hangups = signal(SignalKind::hangup())?;
    tasks.spawn(async move { _ = watcher.run(hangups, sender).await });
    Ok(loads)
}

struct FileWatcher {
    files: Files,
    /// The files' stamp at the last load.
    loaded: Stamp,
    in_force: LineCounts,
    state_dir: PathBuf,
    /// The id and the attributes in force, whose numbers the next load keeps.
    gateway: Settings,
    /// The profiles in force.
    revision: Revision,
    /// Whether the site has taken note of pending settings, which only a whole reload undoes.
    has_shown_other_settings: bool,
    has_page: bool,
    held: Option<Held>,
    hints: Hints,
    next_look: Alarm,
}

/// A valid load that is not yet in force. It is dropped if the files change again before `due`.
struct Held {
    due: Instant,
    loaded: Loaded,
    counts: LineCounts,
}

impl FileWatcher {
    async fn run(mut self, mut hangups: Signal, loads: mpsc::Sender<Edit>) -> anyhow::Result<()> {
        let (mut seen, mut earliest, mut is_quiet) =
            (self.loaded, Instant::now() + LOOK_EVERY, false);
        loop {
            let is_asked = tokio::select! {
                _ = hangups.recv() => true,
                () = self.wait(earliest, is_quiet) => false,
            };
            let began = Instant::now();
            let (stamp, is_covered) = self.files.look(&self.hints).await?;
            // With thousands of files, looking still takes only a small share of the time.
            earliest = Instant::now() + (began.elapsed() * 50).clamp(LOOK_EVERY, LOOK_EVERY * 10);
            let is_settled = std::mem::replace(&mut seen, stamp) == stamp;
            let has_changed = stamp != self.loaded;
            if has_changed {
                self.held = None;
            }
            is_quiet = is_covered && !is_asked && !has_changed && self.held.is_none();
            if (is_asked || has_changed && is_settled)
                && let Some(edit) = self.load(stamp, is_asked).await?
            {
                loads.reserve().await?.send(edit);
            }
            if let Some(held) = self.held.take_if(|held| held.due <= Instant::now()) {
                self.pass_on(held, &loads).await?;
            }
        }
    }

    /// Has the loop put a load in force.
    async fn pass_on(&mut self, held: Held, loads: &mpsc::Sender<Edit>) -> anyhow::Result<()> {
        let Held { loaded: Loaded { config, mut files, warnings, .. }, counts, .. } = held;
        let (earlier, state_dir) = (self.revision.clone(), self.state_dir.clone());
        let (has_page, settings) = (self.has_page, config.gateway.clone());
        let may_slice = earlier.has_same_settings(&files) && !self.has_shown_other_settings;
        self.in_force = counts.clone();
        let compare = move || {
            counts.record(&state_dir);
            let edits = earlier.compare(&mut files);
            // A SIGHUP that finds nothing changed still has everything looked at again.
            let edits = Some(edits).filter(|edits| may_slice && !edits.is_empty());
            let (revision, digests) = (Revision::of(&files), Digests::of(&files.profiles));
            let origins = has_page.then(|| Origins::of(&files));
            let whole = edits.is_none().then_some((config, files.profiles));
            (revision, edits.unwrap_or_default(), Reloaded { whole, warnings, digests, origins })
        };
        let (mut revision, mut edits, reloaded) = spawn_blocking(compare).await?;
        while !edits.is_empty() {
            loads
                .reserve()
                .await?
                .send(Edit::Slice(edits.take(SLICE), revision.profiles().clone()));
            // Sockets are polled only when no task is ready.
            tokio::task::yield_now().await;
        }
        loads.reserve().await?.send(Edit::Final(Box::new(Ok(reloaded))));
        if self.gateway.refusal_of(&settings).is_none() {
            std::mem::swap(&mut self.revision, &mut revision);
            (self.gateway, self.has_shown_other_settings) = (settings, false);
        }
        // Once the loop has taken the load, the profiles that it has dropped are freed off it.
        drop(loads.reserve().await?);
        spawn_blocking(move || drop(revision));
        Ok(())
    }

    /// Waits for the time of the next look.
    async fn wait(&mut self, earliest: Instant, is_quiet: bool) {
        if is_quiet {
            self.next_look.set(LOOK_ANYWAY_EVERY);
            tokio::select! {
                () = self.hints.next() => (),
                () = self.next_look.ring() => return,
            }
        }
        sleep_until(earliest.into()).await;
    }

    /// Loads the files into `held`, unless they change meanwhile. Returns what to tell at once.
    async fn load(&mut self, stamp: Stamp, is_asked: bool) -> Result<Option<Edit>, JoinError> {
        let (main, schema) = (self.files.main.clone(), self.gateway.schema.clone());
        let earlier = self.revision.clone();
        let load = move || {
            Config::reload(&main, &schema, &earlier).map(|it| (LineCounts::of(&it.config), it))
        };
        let result = spawn_blocking(load).await?;
        if self.files.look(&self.hints).await?.0 != stamp {
            return Ok(None);
        }
        match result {
            Ok((counts, loaded)) => {
                (self.files, self.loaded) = (Files::of(&loaded.config), loaded.stamp);
                // SIGHUP says that the files are whole.
                let loss = self.in_force.loss(&counts).filter(|_| !is_asked);
                loss.inspect(|_| tracing::info!("a file has lost lines; {WAITING}"));
                let due = Instant::now() + loss.map(|loss| loss.wait()).unwrap_or_default();
                // An empty or missing file says nothing about who has moved out.
                let is_pending = loss == Some(Loss::SomeLines)
                    && !self.revision.has_same_settings(&loaded.files);
                self.has_shown_other_settings |= is_pending;
                let pending = is_pending.then(|| loaded.config.clone());
                self.held = Some(Held { due, loaded, counts });
                Ok(pending.map(|config| Edit::Pending(Box::new(config))))
            }
            Err(problems) => {
                let faulty = problems.errors().take(MAX_SHOWN).map(|error| error.file.clone());
                let new: Vec<_> = faulty.filter(|file| !self.files.faulty.contains(file)).collect();
                self.loaded = stamp.and(&new);
                self.files.faulty.extend(new);
                Ok(Some(Edit::Final(Box::new(Err(problems)))))
            }
        }
    }
}

pub(super) fn log_warnings(warnings: &Problems) {
    warnings.0.iter().take(MAX_SHOWN).for_each(|warning| tracing::warn!("{}", warning.brief()));
}

pub(super) fn log_suspensions(site: &Site) {
    site.suspended().iter().take(MAX_SHOWN).for_each(|suspension| tracing::warn!("{suspension}"));
}

/// Ends a reload, and logs what came of it.
pub(super) fn apply(
    now: Now,
    loaded: Result<&mut Reloaded, &mut Problems>,
    site: &mut Site,
) -> Outcome {
    let outcome = loaded
        .map_err(|problems| problems.errors().take(MAX_SHOWN).map(Problem::brief).collect())
        .and_then(|Reloaded { whole, warnings, .. }| {
            log_warnings(warnings);
            let postponed =
                whole.take().map(|(config, profiles)| site.reload(now, config, profiles));
            postponed.transpose().map_err(|setting| vec![needs_restart(setting)])
        });
    match &outcome {
        Ok(postponed) => {
            log_suspensions(site);
            postponed
                .iter()
                .flatten()
                .for_each(|setting| tracing::warn!("{}", needs_restart(setting)));
            tracing::info!(
                "reloaded; profiles in force: {}",
                site.gateway().view().counts().profiles
            );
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
