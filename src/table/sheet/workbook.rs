//! The rows of an xlsx workbook.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Dimensions, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::row::{self, MAX_CELLS, Row};

type Workbook = Xlsx<BufReader<File>>;

/// The rows of the one visible worksheet that has a header.
pub(super) fn rows(file: &Path, score: &impl Fn(&[String]) -> usize) -> Result<Vec<Row>, String> {
    let mut workbook: Workbook = calamine::open_workbook(file).map_err(unreadable)?;
    let visible = (workbook.sheets_metadata().iter()).filter(|sheet| {
        sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
    });
    let mut chosen: Option<(String, Vec<Row>)> = None;
    for name in Vec::from_iter(visible.map(|sheet| sheet.name.clone())) {
        let rows = worksheet(&mut workbook, &name)?;
        if row::best(&rows, score).is_some()
            && let Some((first, _)) = chosen.replace((name.clone(), rows))
        {
            return Err(format!(
                "the worksheets {first:?} and {name:?} both have such a list; hide the one that \
                 does not count, or save each as a file of its own"
            ));
        }
    }
    Ok(chosen.map(|(_, rows)| rows).unwrap_or_default())
}

/// Reads cell by cell, because one stray cell far down would make a full grid enormous.
fn worksheet(workbook: &mut Workbook, name: &str) -> Result<Vec<Row>, String> {
    let merged = workbook.merge_cells_by_sheet_name(name).map_err(unreadable)?;
    let mut cells = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
    let mut grid = Grid::default();
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        let text = text_of(cell.get_value());
        if !text.is_empty() {
            grid.put(cell.get_position(), text)?;
        }
    }
    // A cell that is merged downwards, such as the room of two people, holds for each of its rows.
    for Dimensions { start: (top, column), end: (bottom, _) } in merged {
        let first = grid.rows.get(&top).and_then(|cells| cells.get(column as usize));
        let Some(text) = first.cloned().filter(|_| top < bottom) else { continue };
        for row in Vec::from_iter(grid.rows.range(top + 1..=bottom).map(|(row, _)| *row)) {
            grid.put((row, column), text.clone())?;
        }
    }
    let row = |(index, cells)| Row { number: index as usize + 1, cells, ..Row::default() };
    Ok(grid.rows.into_iter().map(row).collect())
}

#[derive(Default)]
struct Grid {
    rows: BTreeMap<u32, Vec<String>>,
    cells: usize,
}

impl Grid {
    fn put(&mut self, (row, column): (u32, u32), text: String) -> Result<(), String> {
        let (cells, column) = (self.rows.entry(row).or_default(), column as usize);
        self.cells += (column + 1).saturating_sub(cells.len()).max(1);
        if self.cells > MAX_CELLS {
            return Err(row::too_large());
        }
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = text;
        Ok(())
    }
}

fn text_of(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::SharedString(text) => row::trimmed(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            row::trimmed(text)
        }
        // A time of day is kept as a fraction of the day 0.
        DataRef::DateTime(time) if (0.0..1.0).contains(&time.as_f64()) => {
            let minutes = (time.as_f64() * 1440.0).round() as u32;
            format!("{:02}:{:02}", minutes / 60, minutes % 60)
        }
        DataRef::DateTime(time) => {
            let (year, month, day, ..) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02}")
        }
    }
}

fn unreadable(error: XlsxError) -> String {
    format!("it is not a whole xlsx workbook ({error}); save it again as xlsx or CSV")
}

#[cfg(test)]
mod tests {
    use calamine::{ExcelDateTime, ExcelDateTimeType};

    use super::*;

    #[test]
    fn a_time_of_day_is_no_date() {
        for (value, text) in [(1.0 / 3.0, "08:00"), (46_419.5, "2027-02-01")] {
            let time = ExcelDateTime::new(value, ExcelDateTimeType::DateTime, false);
            assert_eq!(text_of(&DataRef::DateTime(time)), text);
        }
    }
}
