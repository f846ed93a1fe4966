//! Which table of which file each of the operator's profiles comes from.

use std::hash::BuildHasher;
use std::path::PathBuf;

use foldhash::quality::FixedState;
use serde::Serialize;

use super::split::split;
use super::{Problems, ProfileFiles};
use crate::profile::ProfileKey;
use crate::table::read_text;

/// It has hashes in place of keys, so that it keeps no profile's memory alive.
pub struct Origins {
    files: Vec<PathBuf>,
    /// For each profile: the hash of its key, the index of its file, and its line.
    profiles: Vec<(u64, u32, u32)>,
}

#[derive(Serialize)]
pub struct Origin {
    file: PathBuf,
    line: usize,
    /// How many profiles the table makes.
    pub profiles: usize,
}

fn hash(key: &ProfileKey) -> u64 {
    FixedState::default().hash_one(key)
}

impl Origins {
    pub fn of(files: &ProfileFiles) -> Origins {
        let placed = files.profiles.iter().zip(&files.origins);
        let profiles = placed.map(|(it, (file, line))| (hash(&it.key), *file as u32, *line as u32));
        Origins { files: files.files.clone(), profiles: profiles.collect() }
    }

    pub fn find(&self, key: &ProfileKey) -> Option<Origin> {
        let wanted = hash(key);
        let &(_, file, line) = self.profiles.iter().find(|it| it.0 == wanted)?;
        let profiles = self.profiles.iter().filter(|it| (it.1, it.2) == (file, line)).count();
        Some(Origin { file: self.files[file as usize].clone(), line: line as usize, profiles })
    }
}

impl Origin {
    /// The table that begins at that line now, without the comments that lead to the next one.
    pub fn read_table(&self) -> Option<String> {
        let text = read_text(&self.file, &mut Problems::default())?;
        let (_, range) = split(&text).profiles.into_iter().find(|(line, _)| *line == self.line)?;
        let mut lines = Vec::from_iter(text[range].lines());
        while lines.pop_if(|line| line.trim().is_empty() || line.starts_with('#')).is_some() {}
        Some(lines.join("\n") + "\n")
    }
}
