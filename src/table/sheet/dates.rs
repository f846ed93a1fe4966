//! Days as a sheet spells them. Whether the day or the month comes first is settled once for the
//! whole sheet, by the dates that can be read in only one way.

use super::row::Row;
use crate::decode::{DateOrder, written_day};
use crate::event::printable;

/// Rewrites the cells of `columns` as ISO dates. One that cannot be read is reported and emptied.
pub(super) fn standardize(
    rows: &mut [Row],
    columns: &[usize],
    mut report: impl FnMut(&Row, usize, &str),
) {
    let readings = |text: &str| {
        let dmy = written_day(text, DateOrder::Dmy);
        // Nobody puts the month first between dots.
        (dmy, written_day(text, DateOrder::Mdy).filter(|_| dmy.is_none() || !text.contains('.')))
    };
    let all = rows.iter().flat_map(|row| columns.iter().filter_map(|at| row.cell(*at)));
    let (has_dmy, has_mdy) = all.map(readings).fold((false, false), |(dmy, mdy), it| match it {
        (Some(_), None) => (true, mdy),
        (None, Some(_)) => (dmy, true),
        _ => (dmy, mdy),
    });
    for row in rows {
        for &at in columns {
            let Some(text) = row.cell(at) else { continue };
            let day = match readings(text) {
                (Some(dmy), Some(mdy)) if dmy != mdy && has_dmy == has_mdy => {
                    Err(format!("{text} may be {dmy} or {mdy}; write it as one of those"))
                }
                (dmy, mdy) => (if has_mdy { mdy.or(dmy) } else { dmy.or(mdy) }).ok_or_else(|| {
                    format!("`{}` is not a date; write one like 2027-07-31", printable(text))
                }),
            };
            let day = day.map_err(|why| report(row, at, &why));
            row.cells[at] = day.map(|day| day.to_string()).unwrap_or_default();
        }
    }
}
