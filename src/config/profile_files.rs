//! All the profiles in the operator's files.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::conditions::read_definitions;
use super::except::Calendars;
use super::profile::ProfileReader;
use super::split::{Split, split};
use super::{Document, Problem, Problems, Severity, Table};
use crate::profile::{Profile, ProfileKey, redundant};
use crate::table::{Inputs, read_text};

/// The most profiles that the files may hold.
const MAX_PROFILES: usize = 2_000_000;

/// Profiles, and where each was written.
#[derive(Debug, Default)]
pub struct ProfileFiles {
    pub profiles: Vec<Arc<Profile>>,
    /// For each profile, the index of its file in `files`, and its line.
    pub(super) origins: Vec<(usize, usize)>,
    pub(super) files: Vec<PathBuf>,
    /// For each profile, a hash of its table and of all that the table's meaning rests on. A table
    /// that has warnings or `except` has none, and is read again at each load.
    pub(super) tables: Vec<Option<NonZeroU64>>,
    /// A hash of the main file without its profiles, and of the state of the files that it includes.
    pub(super) basis: u64,
}

/// The profiles that an earlier load has made of each table, by the table's hash.
pub(super) type KnownTables<'a> = HashMap<NonZeroU64, &'a [Arc<Profile>]>;

/// Gathers the profiles of one file after another, and reports any that is defined twice.
pub(super) struct Collector<'a> {
    reader: ProfileReader<'a>,
    known: KnownTables<'a>,
    positions: HashMap<ProfileKey, usize>,
    collected: ProfileFiles,
}

impl ProfileFiles {
    /// Warnings about profiles that tell their occupant nothing new.
    pub fn redundancies(&self) -> impl Iterator<Item = Problem> + '_ {
        redundant(&self.profiles).into_iter().map(|(covered, by)| {
            let (key, other) = (&self.profiles[covered].key, self.profiles[by].key.id());
            let message = format!(
                "{key} may be redundant: whenever it holds, so does `{other}` ({})",
                self.origin(by)
            );
            self.warning(covered, message)
        })
    }

    /// A warning at the table of the profile in this position.
    pub(super) fn warning(&self, position: usize, message: String) -> Problem {
        let (file, line) = self.origins[position];
        Problem::of_file(Severity::Warning, &self.files[file], message).at_line(line)
    }

    fn origin(&self, position: usize) -> String {
        match self.origins[position] {
            (file, 0) => self.files[file].display().to_string(),
            (file, line) => format!("{}:{line}", self.files[file].display()),
        }
    }
}

impl<'a> Collector<'a> {
    pub fn new(
        mut reader: ProfileReader<'a>,
        calendars: Calendars,
        basis: u64,
        known: KnownTables<'a>,
    ) -> Self {
        reader.except.calendars = Some(calendars);
        let collected = ProfileFiles { basis, ..ProfileFiles::default() };
        Collector { reader, known, positions: HashMap::default(), collected }
    }

    /// The profiles, and the inputs that it was given with the calendars that they name.
    pub fn finish(self) -> (ProfileFiles, Inputs) {
        (self.collected, self.reader.except.calendars.map(|it| it.inputs).unwrap_or_default())
    }

    /// Reads a file that holds profiles and nothing else.
    pub fn read_file(&mut self, file: &Path, problems: &mut Problems) {
        let Some(text) = read_text(file, problems) else { return };
        let (parts, mut outside) = (split(&text), Problems::default());
        Document::new(file, &parts.rest)
            .read(&mut outside, |root| self.read_parts(root, &text, &parts, problems));
        problems.0.append(&mut outside.0);
    }

    /// Reads the profiles of a file whose `text` has been split, and whose rest is `root`.
    pub fn read_parts(
        &mut self,
        root: &mut Table,
        text: &str,
        parts: &Split,
        problems: &mut Problems,
    ) {
        let file = root.file();
        self.reader.file_names = read_definitions(root);
        self.collected.files.push(file.to_owned());
        let seed = parts.digest_of_rest(text, self.collected.basis);
        for (line, range) in &parts.profiles {
            if problems.is_full() || self.collected.profiles.len() > MAX_PROFILES {
                break;
            }
            let table = &text[range.clone()];
            let mut digest = NonZeroU64::new(xxh3_64_with_seed(table.as_bytes(), seed));
            if !digest.is_some_and(|digest| self.reuse(digest, *line)) {
                let (first, known_problems) = (self.collected.profiles.len(), problems.0.len());
                Document::part(file, table, *line).read(problems, |root| self.read_tables(root));
                let mut schedules =
                    self.collected.profiles[first..].iter().flat_map(|it| &it.during);
                let has_except = schedules.any(|during| !during.exceptions().is_empty());
                digest.take_if(|_| has_except || problems.0.len() > known_problems);
            }
            self.collected.tables.resize(self.collected.profiles.len(), digest);
        }
        self.read_tables(root);
        self.collected.tables.resize(self.collected.profiles.len(), None);
    }

    /// Takes a table's profiles from the earlier load, unless there is an error to report.
    fn reuse(&mut self, digest: NonZeroU64, line: usize) -> bool {
        let Some(&profiles) = self.known.get(&digest) else { return false };
        if self.collected.profiles.len() + profiles.len() > MAX_PROFILES
            || profiles.iter().any(|profile| self.positions.contains_key(&profile.key))
        {
            return false;
        }
        for profile in profiles {
            self.positions.insert(profile.key.clone(), self.collected.profiles.len());
            self.collected.profiles.push(profile.clone());
            self.collected.origins.push((self.collected.files.len() - 1, line));
        }
        true
    }

    /// Reads the profiles under `root`, which is part of the file begun last.
    fn read_tables(&mut self, root: &mut Table) {
        root.tables("profile", |table| {
            let origin = (self.collected.files.len() - 1, table.line());
            for profile in self.reader.read(table) {
                let position = self.collected.profiles.len();
                let first = *self.positions.entry(profile.key.clone()).or_insert(position);
                if first != position {
                    let first = self.collected.origin(first);
                    table.error(
                        "id",
                        format!(
                            "{} is also defined at {first}; give one of them another `id`",
                            profile.key
                        ),
                    );
                    break;
                }
                self.collected.profiles.push(Arc::new(profile));
                self.collected.origins.push(origin);
            }
            if self.collected.profiles.len() > MAX_PROFILES {
                table.error("id", format!("a gateway takes at most {MAX_PROFILES} profiles"));
            }
            None::<()>
        });
    }
}
