//! All the profiles in the operator's files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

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
}

/// Gathers the profiles of one file after another, and reports any that is defined twice.
pub(super) struct Collector<'a> {
    reader: ProfileReader<'a>,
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
    pub fn new(mut reader: ProfileReader<'a>, calendars: Calendars) -> Self {
        reader.except.calendars = Some(calendars);
        Collector { reader, positions: HashMap::default(), collected: ProfileFiles::default() }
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
        for (line, range) in &parts.profiles {
            if problems.is_full() || self.collected.profiles.len() > MAX_PROFILES {
                break;
            }
            Document::part(file, &text[range.clone()], *line)
                .read(problems, |root| self.read_tables(root));
        }
        self.read_tables(root);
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
