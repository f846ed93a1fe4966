//! The points in one file, by device.

use std::collections::BTreeMap;
use std::path::Path;

use super::entry::{Entry, Place};
use super::export::{MAX_PREAMBLE, Opened, open};
use super::offer::Offer;
use crate::event::{Name, Schema, Zone};
use crate::sources::fields::sent_attribute;
use crate::table::{Problem, Problems, Row, Severity, Sheet};

/// The points under the number of their device, or all under `None` if the list names no device.
pub(super) type ByDevice<T> = BTreeMap<Option<u32>, Vec<T>>;

pub(super) enum List<P> {
    Chosen(ByDevice<Entry<P>>),
    /// An export, whose attributes have yet to be proposed.
    Offered(ByDevice<Offer<P>>),
}

/// Points, each with its device and its line.
struct Rows<T>(Vec<(Option<u32>, usize, T)>);

/// The columns that the operator has added to an export.
struct AddedColumns {
    attribute: usize,
    sensor: Option<usize>,
    zone: Option<usize>,
}

impl<P: Place> List<P> {
    /// `None` if it has errors.
    pub fn read(file: &Path, schema: &Schema, problems: &mut Problems) -> Option<List<P>> {
        let list = match open::<P>(file, problems)? {
            Opened::Own(sheet) => {
                List::Chosen(own_sheet(sheet, file, schema, problems).by_device(file, problems))
            }
            Opened::Export(offers, sheet) => export(offers, sheet, file, schema, problems),
        };
        (!problems.has_errors()).then_some(list)
    }
}

impl<T> Rows<T> {
    fn by_device(self, file: &Path, problems: &mut Problems) -> ByDevice<T> {
        // Read from any of the other rows' devices, such a point would have a stranger's value.
        if let Some((_, line, _)) = self.0.iter().find(|(device, ..)| device.is_none())
            && self.0.iter().any(|(device, ..)| device.is_some())
        {
            let message = "this row does not say which device it is on, though others do".into();
            problems.0.push(Problem::of_file(Severity::Error, file, message).at_line(*line));
        }
        let mut all = ByDevice::new();
        for (device, _, point) in self.0 {
            all.entry(device).or_default().push(point);
        }
        all
    }
}

fn own_sheet<P: Place>(
    sheet: Sheet,
    file: &Path,
    schema: &Schema,
    problems: &mut Problems,
) -> Rows<Entry<P>> {
    let mut blank = Vec::new();
    let rows = sheet.tables(&P::COLUMNS, problems, |row| {
        if !row.has("attribute") {
            drop(row.keys());
            blank.push(row.line());
            return None;
        }
        let errors = row.error_count();
        let (device, entry) = (P::device(row), Entry::read(row, schema)?);
        (row.error_count() == errors).then(|| (device, row.line(), entry))
    });
    if let Some(first) = blank.first() {
        let message =
            format!("rows without an attribute are not read: {}, from this one on", blank.len());
        problems.0.push(Problem::of_file(Severity::Warning, file, message).at_line(*first));
    }
    Rows(rows)
}

/// An export to which the operator has added a column `attribute` needs no proposals.
fn export<P: Place>(
    offers: Vec<Offer<P>>,
    sheet: Option<Sheet>,
    file: &Path,
    schema: &Schema,
    problems: &mut Problems,
) -> List<P> {
    let rows = sheet.as_ref().map_or(&[][..], Sheet::rows);
    let number = |offer: &Offer<P>| offer.device.as_ref().map(|device| device.0);
    let line = |offer: &Offer<P>| rows.get(offer.row).map_or(1, |row| row.number);
    let above = &rows[..offers.first().map_or(0, |offer| offer.row)];
    let Some((sheet, columns)) = sheet.as_ref().zip(AddedColumns::find(above)) else {
        let offers = offers.into_iter().map(|offer| (number(&offer), line(&offer), offer));
        return List::Offered(Rows(offers.collect()).by_device(file, problems));
    };
    let mut chosen = Vec::new();
    for offer in &offers {
        let row = &rows[offer.row];
        match columns.entry(row, &offer.place, schema) {
            Ok(entry) => chosen.extend(entry.map(|entry| (number(offer), row.number, entry))),
            Err((at, why)) => problems.0.push(sheet.problem(Severity::Error, row, at, &why)),
        }
    }
    List::Chosen(Rows(chosen).by_device(file, problems))
}

impl AddedColumns {
    fn find(headers: &[Row]) -> Option<AddedColumns> {
        let column = |heading: &str| {
            let mut rows = headers.iter().take(MAX_PREAMBLE);
            rows.find_map(|row| row.cells.iter().position(|it| it.eq_ignore_ascii_case(heading)))
        };
        let (sensor, zone) = (column("sensor"), column("zone"));
        Some(AddedColumns { attribute: column("attribute")?, sensor, zone })
    }

    /// `None` for a row without an attribute. The error is a column and what is wrong there.
    fn entry<P: Place>(
        &self,
        row: &Row,
        place: &P,
        schema: &Schema,
    ) -> Result<Option<Entry<P>>, (usize, String)> {
        let Some(attribute) = row.cell(self.attribute) else { return Ok(None) };
        let attr = sent_attribute(schema, attribute).map_err(|why| (self.attribute, why))?;
        if let Some(flaw) = place.flaw() {
            return Err((self.attribute, flaw));
        }
        let mut entry = Entry::new(place.clone(), attr);
        let cell = |column: Option<usize>| column.and_then(|at| Some((at, row.cell(at)?)));
        if let Some((at, name)) = cell(self.sensor) {
            entry.sensor = Some(Box::new(Name::new(name).map_err(|why| (at, why.to_string()))?));
        }
        if let Some((at, zone)) = cell(self.zone) {
            entry.zone = Some(Box::new(Zone::new(zone).map_err(|why| (at, why.to_string()))?));
        }
        Ok(Some(entry))
    }
}
