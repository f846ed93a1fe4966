//! Lists of group addresses: our own sheets, and what ETS exports as CSV, XML or a whole project.

use std::io::{Cursor, Read};

use quick_xml::XmlVersion;
use quick_xml::events::Event;

use super::dpt::Dpt;
use super::group::{Group, GroupAddress};
use crate::decode::Field;
use crate::event::Schema;
use crate::sources::points::{Offer, Place, columns};
use crate::table::{Columns, Sheet, Table};

const MAX_PROJECT_BYTES: u64 = 256 << 20;
const NO_ADDRESS: &str = "this row has a type and no group address; a spreadsheet may have made a \
                          date of it, so use the file as ETS saved it";

impl Place for Group {
    const COLUMNS: Columns = columns!("group", "dpt");
    const SCAN: &str = "eaves scan knx";
    const EXPORTS: &str = "group addresses as ETS exports them in CSV or XML, or a .knxproj";

    fn read(table: &mut Table, _: &mut Field, _: &Schema) -> Option<Group> {
        let (address, dpt): (Option<String>, Option<String>) =
            (table.require("group", "\"1/2/3\""), table.require("dpt", "\"9.001\""));
        let address = address.and_then(|text| table.check("group", text.parse()));
        let dpt = table.check("dpt", dpt?.parse().map_err(String::from).and_then(Dpt::verify))?;
        Some(Group { address: address?, dpt: Some(dpt) })
    }

    fn flaw(&self) -> Option<String> {
        self.dpt.map_or(Some("it has no datapoint type".to_owned()), |dpt| dpt.verify().err())
    }

    fn export_score(cells: &[String]) -> usize {
        usize::from(address_in(cells).is_some() || types_in(cells).is_some())
    }

    fn export(sheet: &Sheet) -> Result<Vec<Offer<Group>>, (usize, usize, String)> {
        let mut offers = Vec::new();
        for (row, cells) in sheet.rows().iter().map(|it| &it.cells).enumerate() {
            match (address_in(cells), types_in(cells)) {
                (Some((address, at)), types) => {
                    let name = cells[..at].iter().rfind(|cell| !cell.is_empty());
                    let name = name.map_or("", String::as_str);
                    offers.push(Offer { row, ..offer(address, name, types.unwrap_or_default()) });
                }
                (None, Some(_)) => return Err((row, 0, NO_ADDRESS.to_owned())),
                (None, None) => {}
            }
        }
        Ok(offers)
    }

    fn export_file(bytes: &[u8]) -> Option<Result<Vec<Offer<Group>>, String>> {
        if bytes.starts_with(b"PK") {
            return project(bytes);
        }
        let mut text = String::new();
        crate::text::decoded(bytes).read_to_string(&mut text).ok()?;
        text.trim_start().starts_with('<').then(|| xml(&text))
    }
}

/// The address in a row, and its first column. The name takes one column or three, and so does the
/// address. The rows of main and middle groups have none.
fn address_in(cells: &[String]) -> Option<(GroupAddress, usize)> {
    [1, 3].into_iter().find_map(|at| {
        let whole = cells.get(at).filter(|cell| cell.contains('/')).cloned();
        let text = whole.or_else(|| Some(cells.get(at..at + 3)?.join("/")))?;
        Some((text.parse().ok()?, at))
    })
}

/// The cell of a row that has its datapoint types.
fn types_in(cells: &[String]) -> Option<&str> {
    let is_type = |cell: &&String| ["DPST-", "DPT-"].iter().any(|it| cell.starts_with(it));
    cells.iter().skip(2).rfind(is_type).map(String::as_str)
}

/// `types` may list several, of which the first counts.
pub(super) fn offer(address: GroupAddress, name: &str, types: &str) -> Offer<Group> {
    let dpt: Option<Dpt> = types.split([' ', ',']).next().and_then(|first| first.parse().ok());
    let group = Group { address, dpt };
    Offer {
        unit: dpt.map(Dpt::unit).unwrap_or_default(),
        meaning: dpt.and_then(Dpt::meaning),
        note: group.flaw().unwrap_or_default(),
        ..Offer::new(group, name)
    }
}

fn xml(text: &str) -> Result<Vec<Offer<Group>>, String> {
    let (mut reader, mut offers, mut depth) =
        (quick_xml::Reader::from_str(text), Vec::new(), 0_usize);
    loop {
        let event = reader.read_event().map_err(|error| format!("it is not whole XML: {error}"))?;
        depth = (depth + usize::from(matches!(event, Event::Start(_))))
            .saturating_sub(matches!(event, Event::End(_)).into());
        match event {
            Event::Start(tag) | Event::Empty(tag)
                if tag.local_name().as_ref() == "GroupAddress" =>
            {
                let get = |name| {
                    Some(
                        tag.try_get_attribute(name)
                            .ok()??
                            .normalized_value(XmlVersion::Implicit1_0)
                            .ok()?
                            .into_owned(),
                    )
                };
                let name = get("Name").unwrap_or_default();
                let address = get("Address")
                    .unwrap_or_default()
                    .parse()
                    .map_err(|_| format!("the group {name:?} has no valid address"))?;
                offers.push(offer(
                    address,
                    &name,
                    &get("DPTs").or(get("DatapointType")).unwrap_or_default(),
                ));
            }
            Event::Eof if depth > 0 => {
                return Err("it ends early, as if it were cut off".to_owned());
            }
            Event::Eof if offers.is_empty() => return Err("it has no group addresses".to_owned()),
            Event::Eof => return Ok(offers),
            _ => {}
        }
    }
}

/// `None` for an archive that is no ETS project, such as a workbook.
fn project(bytes: &[u8]) -> Option<Result<Vec<Offer<Group>>, String>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).ok()?;
    let own = archive.file_names().flatten().filter(|name| name.starts_with("P-"));
    let names = Vec::from_iter(own.map(String::from));
    let Some(name) = names.iter().find(|name| name.ends_with("/0.xml")) else {
        let locked =
            "the project has a password; export its group addresses from ETS as CSV or XML";
        return (!names.is_empty()).then(|| Err(locked.to_owned()));
    };
    let mut text = String::new();
    let read = archive
        .by_name(name)
        .map_err(std::io::Error::other)
        .and_then(|file| file.take(MAX_PROJECT_BYTES).read_to_string(&mut text));
    Some(read.map_err(|error| format!("the project is damaged: {error}")).and_then(|_| xml(&text)))
}
