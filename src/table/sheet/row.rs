//! One row of a sheet, whichever kind of file it came from.

use crate::text::canonical;

/// The most rows of a sheet, which is as many as a spreadsheet has, and the most cells.
pub(super) const MAX_ROWS: usize = 1 << 20;
pub(super) const MAX_CELLS: usize = 10_000_000;
/// How many rows of titles and notes may stand above the header.
pub(super) const MAX_PREAMBLE: usize = 100;
/// What a spreadsheet shows where a formula has failed.
const FORMULA_ERRORS: [&str; 7] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"];

#[derive(Debug, Default)]
pub struct Row {
    /// From 1, as a spreadsheet shows it.
    pub number: usize,
    /// Without the spaces around them.
    pub cells: Vec<String>,
    pub(super) ending: Ending,
}

/// How a row ends. In a CSV file, that and the number of its cells show damage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    InWorkbook,
    LineBreak,
    EndOfFile,
}

impl Row {
    /// The cell in this column, unless it is blank in one of the ways that people write.
    pub fn cell(&self, column: usize) -> Option<&str> {
        let is_blank = |cell: &&str| matches!(*cell, "" | "-" | "–" | "—" | "n/a" | "N/A");
        self.cells.get(column).map(String::as_str).filter(|cell| !is_blank(cell))
    }

    /// What keeps the row from being read, and in which column.
    pub(super) fn fault(
        &self,
        header: &Row,
        mut used: impl Iterator<Item = usize>,
    ) -> Option<(usize, String)> {
        let (length, width) = (self.cells.len(), header.cells.len());
        let has_surplus = (width..length).any(|at| self.cell(at).is_some());
        if has_surplus && self.ending != Ending::InWorkbook {
            let fix = "put a cell that contains the separator between quotes";
            return Some((width, format!("the row has more cells than the header; {fix}")));
        }
        if length < width && self.ending == Ending::EndOfFile {
            let why = "the file ends in the middle of this row, as if it were cut off";
            return Some((length, format!("{why}; if it is whole, end it with a line break")));
        }
        used.find_map(|at| {
            let cell = self.cell(at).filter(|cell| FORMULA_ERRORS.contains(cell))?;
            Some((at, format!("the cell's formula has failed with {cell}")))
        })
    }
}

/// A cell's text without the spaces and invisible marks that copying and pasting leave around it.
pub(super) fn trimmed(text: &str) -> String {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    canonical(text.trim_matches(is_padding)).into_owned()
}

/// The position and score of the first row with the highest score, if any has one.
pub(super) fn best(rows: &[Row], score: impl Fn(&[String]) -> usize) -> Option<(usize, usize)> {
    let scores = rows.iter().take(MAX_PREAMBLE).map(|row| score(&row.cells)).enumerate();
    scores.rev().filter(|(_, score)| *score > 0).max_by_key(|(_, score)| *score)
}

pub(super) fn too_large() -> String {
    format!("a sheet has at most {MAX_ROWS} rows and {MAX_CELLS} cells")
}
