//! The sheet of points that a scan prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, Write};

use crate::cli::print::{self, Format, counted};
use crate::decode::text_cell;
use crate::event::{Schema, printable};
use crate::sources::{Offer, Proposer};

const HEADINGS: [&str; 7] = ["sensor", "attribute", "zone", "unit", "name", "value", "note"];

/// What a scan has found on a bus.
pub struct Findings<P> {
    pub offers: Vec<Offer<P>>,
    /// The two columns that say where a point is, and a point's cells in them.
    pub headings: [&'static str; 2],
    pub place: fn(&Offer<P>) -> [String; 2],
    /// The lines of a `[[source]]` table that reach these points, apart from `points`.
    pub source: String,
}

/// Prints the sheet, and then on standard error what to do with it.
pub fn print<P: Display>(found: &Findings<P>, schema: &Schema, format: Format) -> io::Result<()> {
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    found.offers.iter().for_each(|offer| devices.entry(&offer.device).or_default().push(offer));
    let (mut proposer, mut rows) = (Proposer::new(schema), Vec::new());
    let (mut proposed, mut undeclared) = (0, BTreeSet::new());
    for (device, offers) in devices {
        let proposals = proposer.propose(&offers, device.as_ref().map(|it| it.1.as_str()));
        for (offer, proposal) in offers.into_iter().zip(proposals) {
            proposed += usize::from(proposal.attr.is_some());
            undeclared.extend(proposal.undeclared);
            let Offer { unit, name, value, note, .. } = offer;
            let attribute = proposal.attr.map_or("", |attr| schema.name(attr));
            let rest = [&proposal.sensor, attribute, "", unit.symbol(), name, value, note];
            let cells = (found.place)(offer).into_iter().chain(rest.map(str::to_owned));
            rows.push(Vec::from_iter(cells));
        }
    }
    write(&[&found.headings[..], &HEADINGS].concat(), &rows, format)?;
    eprintln!(
        "{}. The attributes of {proposed} are proposed from their units and names: check them. \
         A row without one is not read.",
        counted(rows.len(), "point")
    );
    if !undeclared.is_empty() {
        let names = Vec::from_iter(undeclared).join(", ");
        eprintln!(
            "More are proposed once [attribute.NAME] tables declare these with a unit: {names}."
        );
    }
    eprintln!(
        "To read them, save the sheet as points.csv beside eaves.toml, and add to that:\n\n\
         [[source]]\npoints = \"points.csv\"\n{}",
        found.source
    );
    Ok(())
}

fn write(headings: &[&str], rows: &[Vec<String>], format: Format) -> io::Result<()> {
    let mut out = print::stdout();
    if format.json {
        for row in rows {
            print::json_line(&mut out, &BTreeMap::from_iter(headings.iter().zip(row)))?;
        }
    } else {
        let mut sheet = csv::Writer::from_writer(&mut out);
        sheet.write_record(headings)?;
        for row in rows {
            sheet.write_record(row.iter().map(|cell| as_text(cell)))?;
        }
        sheet.flush()?;
    }
    out.flush()
}

/// Keeps a spreadsheet from taking a device's text for a formula.
fn as_text(cell: &str) -> String {
    match cell.is_empty() || cell.parse::<f64>().is_ok() {
        true => cell.to_owned(),
        false => text_cell(&printable(cell).to_string()).into_owned(),
    }
}
