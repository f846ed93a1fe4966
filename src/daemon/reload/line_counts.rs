//! Telling a removal from a file that is still being saved or synced.
//!
//! Nothing in a file says that it is whole: one that is cut off between two lines is often valid.
//! So whenever a file has fewer lines than the version in force, the gateway gives it time to
//! fill up again before it believes the removal. The counts are kept in the state directory, so
//! that a start waits in the same way.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::config::Config;

const RECORD: &str = "line-counts.json";

/// For each file, how many of its lines are neither blank nor a comment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LineCounts(BTreeMap<PathBuf, usize>);

/// What a file has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    SomeLines,
    /// It is empty or missing, which is rarely meant.
    Everything,
}

impl Loss {
    /// How long the files must stay as they are before the loss is taken to be deliberate.
    pub fn wait(self) -> Duration {
        Duration::from_secs(match self {
            Loss::SomeLines => 5,
            Loss::Everything => 10,
        })
    }
}

impl LineCounts {
    /// Reads the files of a configuration. A workbook has no lines, and shows if it is cut off.
    pub fn of(config: &Config) -> LineCounts {
        let profile_files = config.profile_patterns.files().unwrap_or_default();
        let is_text = |file: &&PathBuf| file.extension().is_none_or(|ending| ending != "xlsx");
        let inputs = config.inputs.files().iter().filter(is_text);
        LineCounts::of_files(profile_files.iter().chain(inputs).chain([&config.file]))
    }

    fn of_files<'a>(files: impl Iterator<Item = &'a PathBuf>) -> LineCounts {
        let files = files.flat_map(std::path::absolute);
        LineCounts(files.map(|file| (file.clone(), count_lines(&file))).collect())
    }

    /// The worst that any file has lost by the time of `later`.
    pub fn loss(&self, later: &LineCounts) -> Option<Loss> {
        let loss = |(file, before): (&PathBuf, &usize)| match later.0.get(file) {
            None | Some(0) => (*before > 0).then_some(Loss::Everything),
            Some(after) => (after < before).then_some(Loss::SomeLines),
        };
        self.0.iter().filter_map(loss).max()
    }

    fn recorded(state_dir: &Path) -> LineCounts {
        let json = fs::read(state_dir.join(RECORD)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Keeps the counts for the next start. Without them, that start merely does not wait.
    pub fn record(&self, state_dir: &Path) {
        if *self != LineCounts::recorded(state_dir)
            && let Ok(json) = serde_json::to_vec(self)
            && let Err(error) = fs::write(state_dir.join(RECORD), json)
        {
            tracing::debug!("cannot write {RECORD}: {error}");
        }
    }
}

fn count_lines(file: &Path) -> usize {
    let Ok(file) = File::open(file) else { return 0 };
    let lines = BufReader::new(crate::text::decoded(file)).split(b'\n').map_while(Result::ok);
    lines.filter(|line| !matches!(line.trim_ascii_start(), [] | [b'#', ..])).count()
}

/// Before a start, gives files that have lost lines since the last run time to fill up again.
pub fn wait_for_whole_files(main: &Path) {
    let default_dir = || Some(Config::parse(main, "").ok()?.config.state_dir);
    let loss = || {
        // An empty file cannot say where its state directory is.
        if fs::metadata(main).is_ok_and(|file| file.is_file() && file.len() == 0) {
            return Some(Loss::Everything);
        }
        let before = LineCounts::recorded(&Config::state_dir_of(main).ok().or_else(default_dir)?);
        // The counts may be those of a configuration that has since moved.
        before.0.get(&std::path::absolute(main).ok()?)?;
        before.loss(&LineCounts::of_files(before.0.keys()))
    };
    let (began, mut has_logged) = (Instant::now(), false);
    while loss().is_some_and(|loss| began.elapsed() < loss.wait()) {
        if !std::mem::replace(&mut has_logged, true) {
            tracing::info!("a file has lost lines since the last run; {}", super::WAITING);
        }
        std::thread::sleep(super::LOOK_EVERY);
    }
}
