//! Reading TOML a key at a time, so that one pass finds every error and knows where each stands.

use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IntoDeserializer};
use smallvec::SmallVec;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::problem::{Problem, Problems, Severity};
use super::stamp::Inputs;
use super::{cell, syntax};
use crate::event::nearest;
use crate::text::canonical;

/// The parser limits the depth of brackets and of dotted keys separately. Combined, they can still
/// nest deep enough that cloning or dropping a value overflows the stack.
const MAX_DEPTH: usize = 32;

/// Other programs' names for a key, and its name here, for the hint at an unknown key.
const SYNONYMS: [(&[&str], &str); 8] = [
    (&["port", "device", "tty"], "serial"),
    (&["host", "port", "server", "broker"], "url"),
    (&["slave", "slave_id", "unit_id"], "address"),
    (&["friendly_name", "id"], "device"),
    (&["room", "area", "location"], "zone"),
    (&["name"], "id"),
    (&["name"], "sensor"),
    (&["condition", "if"], "when"),
];

/// TOML text or a sheet's row being read, and the problems found in it so far.
pub struct Document<'a> {
    file: &'a Path,
    text: &'a str,
    first_line: usize,
    /// For a sheet's row, the column of each key. A span then begins at the number of a column.
    columns: Option<&'a [(&'static str, usize)]>,
    problems: RefCell<Vec<Problem>>,
    inputs: RefCell<Inputs>,
    /// The offset of each line break. Tables are read in the order of their names, so counting
    /// lines for each would take quadratic time.
    breaks: OnceCell<Vec<usize>>,
}

/// One table. Asking for a key makes it known; when the reading of the table ends, the keys that
/// nobody asked for are reported with the nearest known one.
///
/// A method that finds something wrong records the problem and returns nothing, so the caller
/// goes on with a default and finds the next.
pub struct Table<'a> {
    document: &'a Document<'a>,
    entries: &'a DeTable<'a>,
    span: Range<usize>,
    known: SmallVec<[&'a str; 24]>,
    all_known: bool,
}

impl<'a> Document<'a> {
    pub fn new(file: &'a Path, text: &'a str) -> Document<'a> {
        Document::part(file, text, 1)
    }

    /// A part of a file that begins at the start of line `first_line`.
    pub fn part(file: &'a Path, text: &'a str, first_line: usize) -> Document<'a> {
        let (problems, inputs, breaks) = Default::default();
        Document { file, text, first_line, columns: None, problems, inputs, breaks }
    }

    /// The row of this number in a sheet.
    pub(super) fn row(
        file: &'a Path,
        number: usize,
        columns: &'a [(&'static str, usize)],
    ) -> Document<'a> {
        Document { columns: Some(columns), ..Document::part(file, "", number) }
    }

    /// Hands `read` a row's cells, each with its key and column, and adds to `problems`.
    pub(super) fn read_cells<'c, T>(
        self,
        cells: impl Iterator<Item = (&'c str, usize, &'c str)>,
        problems: &mut Problems,
        read: impl FnOnce(&mut Table) -> T,
    ) -> T {
        let mut entries = DeTable::new();
        for (key, at, text) in cells {
            let value = Spanned::new(at..at, DeValue::String(text.into()));
            entries.insert(Spanned::new(at..at, key.into()), value);
        }
        let value = Table::visit(&self, &entries, 0..0, read);
        problems.0.append(&mut self.problems.into_inner());
        value
    }

    /// Hands the top table to `read`, unless the text is not TOML, and adds to `problems`.
    pub fn read<T>(self, problems: &mut Problems, read: impl FnOnce(&mut Table) -> T) -> Option<T> {
        let (root, errors) = DeTable::parse_recoverable(self.text);
        let too_deep = root.get_ref().values().find_map(|value| deeper_than(MAX_DEPTH, value));
        let mut lines = Vec::new();
        for error in errors.iter().take(100) {
            let span = error.span().unwrap_or_default();
            let line = self.text[self.line_at(span.start).0..].split('\n').next();
            self.report(Severity::Error, span, syntax::message(error, line.unwrap_or_default()));
            // The parser's later complaints about a line only follow from its first.
            let mut found = self.problems.borrow_mut();
            match found.last().map(|problem| problem.line) {
                Some(line) if lines.contains(&line) => drop(found.pop()),
                line => lines.extend(line),
            }
        }
        let is_readable = errors.is_empty() && too_deep.is_none();
        let value = is_readable.then(|| Table::visit(&self, root.get_ref(), 0..0, read));
        if let Some(span) = too_deep {
            let message = format!("tables and lists nest at most {MAX_DEPTH} levels deep");
            self.report(Severity::Error, span, message);
            drop_iteratively(root.into_inner());
        }
        let mut found = self.problems.into_inner();
        found.sort_by_key(|problem| (problem.line, problem.column));
        problems.0.append(&mut found);
        value
    }

    /// The start and the number of the line that has this byte.
    fn line_at(&self, at: usize) -> (usize, usize) {
        let find = || memchr::memchr_iter(b'\n', self.text.as_bytes()).collect();
        let breaks = self.breaks.get_or_init(find);
        let before = &breaks[..breaks.partition_point(|end| *end < at)];
        (before.last().map_or(0, |end| end + 1), self.first_line + before.len())
    }

    fn report(&self, severity: Severity, span: Range<usize>, message: impl Display) {
        let problem = Problem::of_file(severity, self.file, message.to_string());
        if self.columns.is_some() {
            return self.problems.borrow_mut().push(problem.at_cell(self.first_line, span.start));
        }
        let (start, line) = self.line_at(span.start);
        let within = span.start - start..span.end.saturating_sub(start);
        self.problems.borrow_mut().push(problem.locate(&self.text[start..], line, within));
    }
}

/// Where `value` first nests deeper than `levels`.
fn deeper_than(levels: usize, value: &Spanned<DeValue>) -> Option<Range<usize>> {
    let Some(levels) = levels.checked_sub(1) else { return Some(value.span()) };
    match value.get_ref() {
        DeValue::Table(table) => table.values().find_map(|inner| deeper_than(levels, inner)),
        DeValue::Array(items) => items.iter().find_map(|inner| deeper_than(levels, inner)),
        _ => None,
    }
}

/// Drops a table without recursion, however deep it nests.
fn drop_iteratively(table: DeTable) {
    let mut left = vec![DeValue::Table(table)];
    while let Some(value) = left.pop() {
        match value {
            DeValue::Table(table) => left.extend(table.into_iter().map(|it| it.1.into_inner())),
            DeValue::Array(items) => left.extend(items.into_iter().map(Spanned::into_inner)),
            _ => (),
        }
    }
}

impl<'a> Table<'a> {
    fn visit<T>(
        document: &Document,
        entries: &DeTable,
        span: Range<usize>,
        read: impl FnOnce(&mut Table) -> T,
    ) -> T {
        let mut table = Table { document, entries, span, known: SmallVec::new(), all_known: false };
        let value = read(&mut table);
        table.report_unknown_keys();
        value
    }

    fn report_unknown_keys(&self) {
        let unknown = self.entries.keys().filter(|key| !self.known.contains(&&**key.get_ref()));
        for key in unknown.filter(|_| !self.all_known) {
            let typed: &str = key.get_ref();
            let mut meant = SYNONYMS.iter().filter(|it| it.0.contains(&typed)).map(|it| it.1);
            let meant = meant.find(|meant| self.known.contains(meant));
            let fix = match meant.or_else(|| nearest(typed, self.known.iter().copied())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the keys here are {}", self.known.join(", ")),
            };
            let message = format!("unknown key `{}`; {fix}", key.get_ref());
            self.document.report(Severity::Error, key.span(), message);
        }
    }

    fn take(&mut self, key: &'static str) -> Option<&'a Spanned<DeValue<'a>>> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        self.entries.get(key)
    }

    fn convert<T: DeserializeOwned>(&self, key: &str, value: &Spanned<DeValue>) -> Option<T> {
        let report = |error: toml::de::Error| {
            let span = error.span().unwrap_or(value.span());
            // Keep what was found out of the message: it may be a password without its quotes.
            let message = match error.message().split_once(", expected ") {
                Some((found, wanted)) if self.is_row() && found.starts_with("invalid type") => {
                    format!("`{key}`: expected {}", in_words(wanted))
                }
                Some((found, wanted)) if found.starts_with("invalid type") => {
                    let wanted = in_words(wanted).replace("a string", "text in quotes");
                    mismatch(key, &wanted, value)
                }
                _ => format!("`{key}`: {}", error.message()),
            };
            self.document.report(Severity::Error, span, message);
        };
        let as_cell = || cell::reinterpret(self.cell_text(value)?);
        let converted = T::deserialize(value.clone().into_deserializer());
        converted.or_else(|error| as_cell().ok_or(error)).map_err(report).ok()
    }

    /// Whether this is a sheet's row.
    pub fn is_row(&self) -> bool {
        self.document.columns.is_some()
    }

    fn cell_text<'v>(&self, value: &'v Spanned<DeValue>) -> Option<&'v str> {
        value.get_ref().as_str().filter(|_| self.is_row())
    }

    fn descend<T>(
        &self,
        key: &str,
        value: &Spanned<DeValue>,
        read: impl FnOnce(&mut Table) -> T,
    ) -> Option<T> {
        let Some(entries) = value.get_ref().as_table() else {
            self.document.report(Severity::Error, value.span(), mismatch(key, "a table", value));
            return None;
        };
        Some(Table::visit(self.document, entries, value.span(), read))
    }

    /// Whether the key stands here, which does not make it known.
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// The value of an optional key.
    pub fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        let value = self.take(key)?;
        self.convert(key, value)
    }

    /// The value of a key without which the table makes no sense; `example` shows one.
    pub fn require<T: DeserializeOwned>(&mut self, key: &'static str, example: &str) -> Option<T> {
        if !self.has(key) && self.is_row() {
            let example = example.trim_matches('"');
            self.error(key, format!("`{key}` is missing; fill in something like {example}"));
        } else if !self.has(key) {
            self.error(key, format!("`{key}` is missing; add a line like `{key} = {example}`"));
        }
        self.get(key)
    }

    /// The values of a key that takes one value or a list of them.
    pub fn list<T: DeserializeOwned>(&mut self, key: &'static str) -> Vec<T> {
        let Some(value) = self.take(key) else { return Vec::new() };
        let Some(text) = self.cell_text(value) else {
            return one_or_many(value).iter().filter_map(|item| self.convert(key, item)).collect();
        };
        let item = |text: &'a str| Spanned::new(value.span(), DeValue::String(text.into()));
        cell::items(text).filter_map(|text| self.convert(key, &item(text))).collect()
    }

    /// Like [`Table::list`], where an empty list would be taken for the key's wide default.
    pub fn nonempty_list<T: DeserializeOwned>(&mut self, key: &'static str) -> Vec<T> {
        if self.take(key).is_some_and(|value| one_or_many(value).is_empty()) {
            self.error(
                key,
                format!("`{key}` is an empty list; name something, or leave the key out"),
            );
        }
        self.list(key)
    }

    /// A path, which is relative to the file that names it.
    pub fn path(&mut self, key: &'static str) -> Option<PathBuf> {
        self.get::<PathBuf>(key).map(|path| self.directory().join(path))
    }

    /// Lets `read` read a file that this table names, and gathers the problems that it finds there.
    pub fn include<T>(&self, file: &Path, read: impl FnOnce(&mut Problems) -> T) -> T {
        self.document.inputs.borrow_mut().add(file);
        let mut problems = Problems::default();
        let value = read(&mut problems);
        self.document.problems.borrow_mut().append(&mut problems.0);
        value
    }

    /// The files that the document has included so far.
    pub fn take_inputs(&self) -> Inputs {
        self.document.inputs.take()
    }

    pub fn file(&self) -> &'a Path {
        self.document.file
    }

    pub fn directory(&self) -> &'a Path {
        self.document.file.parent().unwrap_or(Path::new(""))
    }

    /// Reads the table `[key]`.
    pub fn table<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Table) -> T) -> Option<T> {
        let value = self.take(key)?;
        self.descend(key, value, read)
    }

    /// Reads the table `[key]`, or an empty one in its place, so that defaults stand only once.
    pub fn table_or_empty<T>(&mut self, key: &'static str, read: impl Fn(&mut Table) -> T) -> T {
        let found = self.table(key, &read);
        found.unwrap_or_else(|| Table::visit(self.document, &DeTable::new(), 0..0, read))
    }

    /// Reads each table `[[key]]`, and keeps those that `read` made something of.
    pub fn tables<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&mut Table) -> Option<T>,
    ) -> Vec<T> {
        let items = self.take(key).map_or(&[][..], one_or_many);
        items.iter().filter_map(|item| self.descend(key, item, &mut read).flatten()).collect()
    }

    /// Reads each table `[key.NAME]`, and keeps those that `read` made something of.
    pub fn named<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&str, &mut Table) -> Option<T>,
    ) -> Vec<T> {
        let each = |outer: &mut Table| {
            let names = outer.keys();
            outer.refuse_equal_names();
            names.filter_map(|name| outer.entry_table(name, |table| read(name, table))?).collect()
        };
        self.table(key, each).unwrap_or_default()
    }

    /// Two encodings of one name would be two tables for one sensor or occupant.
    fn refuse_equal_names(&self) {
        let mut seen = std::collections::HashSet::new();
        for key in self.entries.keys().filter(|key| !seen.insert(canonical(key.get_ref()))) {
            let message = "another table has this name, which differs only in how its accents or \
                           spaces are encoded; keep one";
            self.document.report(Severity::Error, key.span(), message);
        }
    }

    /// The keys of a table whose keys are the user's to choose. None of them is then unknown.
    pub fn keys(&mut self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.all_known = true;
        self.entries.keys().map(|key| &**key.get_ref())
    }

    /// The keys that hold tables, such as `b` in `[a.b]`. They are then known.
    pub fn inner_tables(&mut self) -> Vec<&'a str> {
        let tables = self.entries.iter().filter(|(_, value)| value.get_ref().is_table());
        let keys = Vec::from_iter(tables.map(|(key, _)| &**key.get_ref()));
        self.known.extend(keys.iter().copied());
        keys
    }

    /// The value under one of [`Table::keys`].
    pub fn entry<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.convert(key, self.entries.get(key)?)
    }

    /// The value or list of values under one of [`Table::keys`].
    pub fn entry_list<T: DeserializeOwned>(&self, key: &str) -> Vec<T> {
        let items = self.entries.get(key).map_or(&[][..], one_or_many);
        items.iter().filter_map(|item| self.convert(key, item)).collect()
    }

    /// Reads the table under one of [`Table::keys`].
    pub fn entry_table<T>(&self, key: &str, read: impl FnOnce(&mut Table) -> T) -> Option<T> {
        self.descend(key, self.entries.get(key)?, read)
    }

    pub fn is_text(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|value| value.get_ref().is_str())
    }

    pub fn is_table(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|value| value.get_ref().is_table())
    }

    /// Passes on a good result, and records a bad one as an error at `key`.
    pub fn check<T>(&self, key: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.error(key, error)).ok()
    }

    /// Records an error at the value of `key`, or at the table if it has no such key.
    pub fn error(&self, key: &str, message: impl Display) {
        self.document.report(Severity::Error, self.span_of(key), message);
    }

    pub fn warn(&self, key: &str, message: impl Display) {
        self.document.report(Severity::Warning, self.span_of(key), message);
    }

    /// Records an error at the bytes `part` of `text`, which is the value of `key`.
    pub fn error_within(&self, key: &str, text: &str, part: Range<usize>, message: impl Display) {
        let span = self.span_of(key);
        // With escapes in it, the text does not stand in the file as it is: mark all of it.
        let written = self.document.text.get(span.clone()).and_then(|raw| raw.find(text));
        let within = written.map(|at| span.start + at + part.start..span.start + at + part.end);
        self.document.report(Severity::Error, within.unwrap_or(span), message);
    }

    /// The line on which the table begins.
    pub fn line(&self) -> usize {
        self.document.line_at(self.span.start).1
    }

    /// How many errors the document has so far, to tell whether a part of it added any.
    pub fn error_count(&self) -> usize {
        let problems = self.document.problems.borrow();
        problems.iter().filter(|problem| problem.severity == Severity::Error).count()
    }

    fn span_of(&self, key: &str) -> Range<usize> {
        let column = self.document.columns.into_iter().flatten().find(|(name, _)| *name == key);
        let elsewhere = column.map_or(self.span.clone(), |(_, at)| *at..*at);
        self.entries.get(key).map_or(elsewhere, Spanned::span)
    }
}

/// The message for a value of the wrong type, with an example where the form is hard to guess.
fn mismatch(key: &str, wanted: &str, value: &Spanned<DeValue>) -> String {
    let example = match (key, wanted) {
        ("for" | "repeat" | "stale_after" | "poll" | "timeout", _) => {
            "; a duration has its unit, like \"90s\" or \"10m\"".to_owned()
        }
        ("while", _) => "; write it like [{ zone = \"outdoor\", when = \"raining\" }]".to_owned(),
        ("sensor" | "occupant" | "attribute" | "webhook", "a table") => {
            format!("; each has its name in its heading, like [{key}.NAME]")
        }
        (_, "a table") if value.get_ref().is_array() => {
            "; its heading has single brackets, and a second one needs a name of its own".to_owned()
        }
        _ => String::new(),
    };
    format!("`{key}`: expected {wanted}, not this {}{example}", value.get_ref().type_str())
}

/// Serde calls numbers by Rust's names for them.
fn in_words(wanted: &str) -> &str {
    match wanted {
        "u8" | "u16" | "u32" | "u64" | "usize" | "i64" => "a whole number",
        "f64" => "a number",
        other => other,
    }
}

fn one_or_many<'a>(value: &'a Spanned<DeValue<'a>>) -> &'a [Spanned<DeValue<'a>>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items)
}
