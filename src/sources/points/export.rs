//! Opening a list of points, which is a sheet of our own or another tool's export.

use std::io::Read;
use std::path::Path;

use super::entry::Place;
use super::offer::Offer;
use crate::table::{Problems, Severity, Sheet};

/// How many rows of titles and headings may stand above the first that tells what a file is.
pub(super) const MAX_PREAMBLE: usize = 100;
const MAX_EXPORT_BYTES: u64 = 256 << 20;

pub(super) enum Opened<P> {
    Own(Sheet),
    /// With its rows, if it has any.
    Export(Vec<Offer<P>>, Option<Sheet>),
}

pub(super) fn open<P: Place>(file: &Path, problems: &mut Problems) -> Option<Opened<P>> {
    let mut bytes = Vec::new();
    // `Sheet::open` reports a file that cannot be read.
    _ = std::fs::File::open(file).and_then(|it| it.take(MAX_EXPORT_BYTES).read_to_end(&mut bytes));
    if let Some(export) = P::export_file(&bytes) {
        let failed = |why| problems.0.append(&mut Problems::of_file(file, why).0);
        return Some(Opened::Export(export.map_err(failed).ok()?, None));
    }
    let score = |cells: &[String]| P::COLUMNS.score(cells).max(P::export_score(cells));
    let is_export = |sheet: &Sheet| {
        let first = || sheet.rows().iter().take(MAX_PREAMBLE).map(|row| &row.cells);
        first().any(|cells| P::export_score(cells) > 0)
            && first().all(|it| P::COLUMNS.score(it) < 2)
    };
    let mut found = Problems::default();
    let sheet = Sheet::open(file, &mut found, score).or_else(|| {
        // ETS and the tools that write EDE save in Windows' Western encoding, and offer no other.
        let (text, _) = encoding_rs::WINDOWS_1252.decode_without_bom_handling(&bytes);
        Sheet::of_text(file, &text, score).filter(is_export)
    });
    let Some(sheet) = sheet else {
        problems.0.append(&mut found.0);
        return None;
    };
    if !is_export(&sheet) {
        return Some(Opened::Own(sheet));
    }
    match P::export(&sheet) {
        Ok(offers) => Some(Opened::Export(offers, Some(sheet))),
        Err((row, column, why)) => {
            problems.0.push(sheet.problem(Severity::Error, &sheet.rows()[row], column, &why));
            None
        }
    }
}

/// The points in another tool's export.
pub fn read_export<P: Place>(file: &Path) -> Result<Vec<Offer<P>>, Problems> {
    let mut problems = Problems::default();
    let why = match open(file, &mut problems).ok_or(problems)? {
        Opened::Export(offers, _) if !offers.is_empty() => return Ok(offers),
        Opened::Export(..) => "it lists no points".to_owned(),
        Opened::Own(_) => format!("expected {}", P::EXPORTS),
    };
    Err(Problems::of_file(file, why))
}
