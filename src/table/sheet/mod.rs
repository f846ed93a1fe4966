//! Lists as an office keeps them, in a CSV file or an xlsx workbook.
//!
//! ```text
//! file ─→ rows of text ─→ the header, below any title ─→ a `Table` for each row
//! ```
//!
//! So the code that reads a TOML table reads a row too.

mod columns;
mod dates;
mod delimited;
mod row;
mod workbook;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use columns::Columns;
pub use row::Row;

use super::cell::column_letters;
use super::file::read_text;
use super::problem::{Problem, Problems, Severity};
use super::toml_table::{Document, Table};

/// How a zip archive begins, and how the Office formats before 2007 and encrypted workbooks do.
const ZIP: &[u8] = b"PK\x03\x04";
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// The rows of a file that have anything in them.
pub struct Sheet {
    file: PathBuf,
    rows: Vec<Row>,
}

impl Sheet {
    /// Reads a file, or adds to `problems` why that cannot be done. `score` says how many cells of
    /// a row look as expected. It chooses a CSV file's separator, and a workbook's worksheet.
    pub fn open(
        file: &Path,
        problems: &mut Problems,
        score: impl Fn(&[String]) -> usize,
    ) -> Option<Sheet> {
        let mut start = [0; 4];
        // `read_text` reports a file that cannot be opened.
        _ = std::fs::File::open(file).and_then(|mut opened| opened.read_exact(&mut start));
        let rows = match &start[..] {
            ZIP => workbook::rows(file, &score),
            COMPOUND_FILE => {
                Err("it is an old or encrypted workbook; save it as xlsx, with no password".into())
            }
            _ => delimited::rows(&read_text(file, problems)?, &score),
        };
        let failed = |why| problems.0.push(Problem::of_file(Severity::Error, file, why));
        Some(Sheet { file: file.to_owned(), rows: rows.map_err(failed).ok()? })
    }

    /// The same for a CSV file's text that the caller has decoded.
    pub fn of_text(file: &Path, text: &str, score: impl Fn(&[String]) -> usize) -> Option<Sheet> {
        Some(Sheet { file: file.to_owned(), rows: delimited::rows(text, &score).ok()? })
    }

    /// Opens a file, and reads each row below its header as [`Sheet::tables`] does.
    pub fn read<T>(
        file: &Path,
        columns: &Columns,
        problems: &mut Problems,
        read: impl FnMut(&mut Table) -> Option<T>,
    ) -> Vec<T> {
        let sheet = Sheet::open(file, problems, |cells| columns.score(cells));
        sheet.map(|sheet| sheet.tables(columns, problems, read)).unwrap_or_default()
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// A problem with one cell. `column` counts from 0.
    pub fn problem(&self, severity: Severity, row: &Row, column: usize, message: &str) -> Problem {
        Problem::of_file(severity, &self.file, message.to_owned()).at_cell(row.number, column)
    }

    /// Hands each row below the header to `read`, as a table whose keys are `columns`, and keeps
    /// what `read` makes of it. An empty cell is a key that is left out.
    pub fn tables<T>(
        mut self,
        columns: &Columns,
        problems: &mut Problems,
        mut read: impl FnMut(&mut Table) -> Option<T>,
    ) -> Vec<T> {
        let mut rows = std::mem::take(&mut self.rows);
        let Some((at, _)) = row::best(&rows, |cells| columns.score(cells)) else {
            problems.0.push(Problem::of_file(Severity::Error, &self.file, columns.missing()));
            return Vec::new();
        };
        let (mut body, header) = (rows.split_off(at + 1), &rows[at]);
        let Some(keys) = self.keys(header, columns, problems) else { return Vec::new() };
        // A list that was laid out for printing repeats its header on each page.
        body.retain(|row| row.cells != header.cells);
        body.retain(|row| {
            let fault = row.fault(header, keys.iter().map(|(_, at)| *at));
            let error = |(at, why): &(_, String)| self.problem(Severity::Error, row, *at, why);
            problems.0.extend(fault.iter().map(error));
            fault.is_none()
        });
        let dated = keys.iter().filter(|(key, _)| columns.dates.contains(key));
        dates::standardize(&mut body, &Vec::from_iter(dated.map(|(_, at)| *at)), |row, at, why| {
            problems.0.push(self.problem(Severity::Error, row, at, why));
        });
        let mut found = Vec::new();
        for row in body.iter().filter(|row| keys.iter().any(|(_, at)| row.cell(*at).is_some())) {
            if problems.is_full() {
                break;
            }
            let cells = keys.iter().filter_map(|(key, at)| Some((*key, *at, row.cell(*at)?)));
            let document = Document::row(&self.file, row.number, &keys);
            found.extend(document.read_cells(cells, problems, &mut read));
        }
        found
    }

    /// Each key that the header has, with its column. The other columns are listed in a warning.
    fn keys(
        &self,
        header: &Row,
        columns: &Columns,
        problems: &mut Problems,
    ) -> Option<Vec<(&'static str, usize)>> {
        let (mut keys, mut ignored) = (Vec::<(&str, usize)>::new(), Vec::new());
        for (at, name) in header.cells.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(key) = columns.key(name) else {
                ignored.push((at, columns.describe_unknown(name)));
                continue;
            };
            if let Some((_, first)) = keys.iter().find(|(other, _)| *other == key) {
                let why = format!("column {} is `{key}` too; rename one", column_letters(*first));
                problems.0.push(self.problem(Severity::Error, header, at, &why));
                return None;
            }
            keys.push((key, at));
        }
        if let Some((first, _)) = ignored.first() {
            let names = Vec::from_iter(ignored.iter().map(|(_, name)| name.as_str())).join(", ");
            let message = format!("these columns are ignored: {names}");
            problems.0.push(self.problem(Severity::Warning, header, *first, &message));
        }
        Some(keys)
    }
}
