//! What is wrong with a file, and where.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

use super::cell::column_letters;
use crate::event::printable;

/// A line with one of these is not quoted. They cover the keys that other programs have, too.
const SIGNS_OF_A_SECRET: [&str; 9] =
    ["pass", "pw", "token", "secret", "key", "auth", "://", "url", "ntfy"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// A message tied to a place in a file.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub file: PathBuf,
    /// From 1; 0 where the problem is with the file as a whole.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub message: String,
    #[serde(skip)]
    excerpt: String,
    #[serde(skip)]
    marked: Range<usize>,
}

/// Everything found wrong in one reading of the configuration.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl Problem {
    pub(crate) fn of_file(severity: Severity, file: &Path, message: String) -> Problem {
        let (excerpt, marked) = Default::default();
        Problem { severity, file: file.to_owned(), line: 0, column: 0, message, excerpt, marked }
    }

    /// Points the problem at `span` of `text`, which starts on line `first_line` of the file.
    pub(crate) fn locate(mut self, text: &str, first_line: usize, span: Range<usize>) -> Problem {
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        self.line = first_line + memchr::memchr_iter(b'\n', &text.as_bytes()[..start]).count();
        self.column = text[line_start..start].trim_start_matches('\u{feff}').chars().count() + 1;
        // Errors reach logs and status, where a secret must not.
        let is_secret = |line: String| SIGNS_OF_A_SECRET.iter().any(|sign| line.contains(sign));
        if line.len() <= 1000 && !is_secret(line.to_ascii_lowercase()) {
            let within = |at: usize| line.floor_char_boundary(at.max(start) - line_start);
            (self.excerpt, self.marked) = (line.to_owned(), within(start)..within(span.end));
        }
        self
    }

    pub(crate) fn at_line(self, line: usize) -> Problem {
        Problem { line, column: 1, ..self }
    }

    /// Points the problem at a sheet's cell. `column` counts from 0.
    pub(super) fn at_cell(self, row: usize, column: usize) -> Problem {
        let message = format!("row {row}, column {}: {}", column_letters(column), self.message);
        Problem { line: row, column: column + 1, message, ..self }
    }

    /// For text that was converted before it was read, where a place in it would mislead.
    pub(crate) fn unlocate(&mut self) {
        *self = Problem::of_file(self.severity, &self.file, std::mem::take(&mut self.message));
    }

    /// The problem for someone who sent text, not a file.
    pub fn in_text(&self) -> String {
        match self.line {
            0 => self.message.clone(),
            line => format!("line {line}, column {}: {}", self.column, self.message),
        }
    }

    /// The problem on one line, as a log wants it.
    pub fn brief(&self) -> String {
        let (file, message) = (self.file.display(), printable(&self.message));
        match self.line {
            0 => format!("{file}: {message}"),
            line => format!("{file}:{line}:{}: {message}", self.column),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (level, word) = match self.severity {
            Severity::Error => (Level::ERROR, "error"),
            Severity::Warning => (Level::WARNING, "warning"),
        };
        if self.excerpt.is_empty() {
            return write!(f, "{word}: {}", self.brief());
        }
        let snippet = Snippet::source(&self.excerpt)
            .line_start(self.line)
            .path(self.file.to_string_lossy())
            .annotation(AnnotationKind::Primary.span(self.marked.clone()));
        let report = [level.primary_title(&self.message).element(snippet)];
        f.write_str(&Renderer::plain().render(&report))
    }
}

impl Problems {
    /// Past this many errors a file is plainly not what was meant, and reading stops.
    const MAX_ERRORS: usize = 1000;

    pub(crate) fn of_file(file: &Path, message: String) -> Problems {
        Problems(vec![Problem::of_file(Severity::Error, file, message)])
    }

    pub(crate) fn is_full(&self) -> bool {
        let latest = self.0.iter().rev().take(Problems::MAX_ERRORS);
        self.0.len() >= Problems::MAX_ERRORS
            && latest.into_iter().all(|problem| problem.severity == Severity::Error)
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter().filter(|problem| problem.severity == Severity::Error)
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&rendered.join("\n\n"))
    }
}
