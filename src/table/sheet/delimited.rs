//! The rows of a CSV file, under whichever separator it has.

use super::row::{self, Ending, MAX_CELLS, MAX_PREAMBLE, MAX_ROWS, Row};

/// Where two do equally well, the later is taken.
const SEPARATORS: [u8; 4] = [b'|', b'\t', b';', b','];

pub(super) fn rows(text: &str, score: &impl Fn(&[String]) -> usize) -> Result<Vec<Row>, String> {
    let merit = |separator: &u8| {
        let first = Vec::from_iter(split(text, *separator).take(MAX_PREAMBLE).flatten());
        row::best(&first, score).map(|(at, score)| (score, first[at].cells.len()))
    };
    let separator = SEPARATORS.into_iter().max_by_key(merit).unwrap_or(b',');
    let (mut rows, mut cells) = (Vec::new(), 0);
    for row in split(text, separator) {
        let row = row?;
        cells += row.cells.len();
        if rows.len() == MAX_ROWS || cells > MAX_CELLS {
            return Err(row::too_large());
        }
        rows.push(row);
    }
    Ok(rows)
}

/// The rows that are not empty.
fn split(text: &str, separator: u8) -> impl Iterator<Item = Result<Row, String>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let (mut reader, mut record) = (builder.from_reader(text.as_bytes()), csv::StringRecord::new());
    let mut number = 0;
    let rows = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        reader.read_record(&mut record).ok().filter(|has_row| *has_row)?;
        let written = text.get(start..reader.position().byte() as usize)?;
        // The reader skips empty lines, and leaves the LF of a CR LF to the next row.
        let content = written.trim_start_matches(['\r', '\n']);
        let skipped = written[..written.len() - content.len()].matches('\n').count();
        number += 1 + skipped - usize::from(text[..start].ends_with('\r')).min(skipped);
        // Otherwise all the rows up to the next quote would vanish into one cell.
        if content.trim_end().contains('\n') && content.matches('"').count() % 2 == 1 {
            return Some(Err(format!("row {number}: a quote is opened and never closed")));
        }
        let is_ended = content.ends_with(['\r', '\n']);
        let ending = if is_ended { Ending::LineBreak } else { Ending::EndOfFile };
        Some(Ok(Row { number, cells: record.iter().map(unquoted).collect(), ending }))
    });
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.cells.iter().all(String::is_empty)))
}

/// The reader leaves the quotes of a cell that follow a space.
fn unquoted(cell: &str) -> String {
    let inner = cell.trim().strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    row::trimmed(inner.unwrap_or(cell))
}
