//! Lists of BACnet points: our own sheets, EDE files, and VOLTTRON's registries.

use std::collections::HashMap;

use bacnet_types::enums::ObjectType;
use bacnet_types::primitives::ObjectIdentifier;

use super::object::Object;
use super::units;
use crate::decode::Field;
use crate::event::{Schema, printable};
use crate::sources::fields::within;
use crate::sources::points::{Offer, Place, columns};
use crate::table::{Columns, Sheet, Table};

pub(super) const MAX_INSTANCE: u32 = ObjectIdentifier::MAX_ADDRESSABLE_INSTANCE;

/// The columns of an export. Makers spell the headings in many ways, and leave some out.
struct Layout {
    kind: usize,
    instance: usize,
    name: Option<usize>,
    device: Option<usize>,
    unit: Option<usize>,
    property: Option<usize>,
    description: Option<usize>,
}

impl Layout {
    fn of(cells: &[String]) -> Option<Layout> {
        let letters = |cell: &String| cell.replace(|c: char| !c.is_alphabetic(), "").to_lowercase();
        let headings = Vec::from_iter(cells.iter().take(64).map(letters));
        let column = |names: &[&str]| {
            names.iter().find_map(|name| headings.iter().position(|it| it == name))
        };
        let starting = |start: &str| headings.iter().position(|it| it.starts_with(start));
        Some(Layout {
            kind: column(&["objecttype", "objtype", "bacnetobjecttype"])?,
            instance: column(&["objectinstance", "objinstance", "index", "instance"])?,
            name: column(&["volttronpointname", "objectname", "objname", "pointname", "keyname"]),
            device: headings.iter().position(|it| it.starts_with("dev") && it.contains("inst")),
            unit: column(&["unitcode", "units", "unit"]).or(starting("unit")),
            property: column(&["property"]),
            description: column(&["description", "notes"]),
        })
    }
}

impl Place for Object {
    const COLUMNS: Columns = columns!("object", "bacnet");
    const SCAN: &str = "eaves scan bacnet";
    const EXPORTS: &str = "an EDE file or a VOLTTRON registry, with its row of headings";

    fn read(table: &mut Table, _: &mut Field, _: &Schema) -> Option<Object> {
        table.require("object", "\"analog-input:1\"")
    }

    fn device(row: &mut Table) -> Option<u32> {
        within(row, "bacnet", 0..=MAX_INSTANCE.into()).map(|number| number as u32)
    }

    fn export_score(cells: &[String]) -> usize {
        Layout::of(cells).map_or(0, |_| 2)
    }

    fn export(sheet: &Sheet) -> Result<Vec<Offer<Object>>, (usize, usize, String)> {
        let mut rows = sheet.rows().iter().enumerate();
        let Some(layout) = rows.find_map(|(_, row)| Layout::of(&row.cells)) else {
            return Ok(Vec::new());
        };
        let (mut offers, mut device_names) = (Vec::new(), HashMap::new());
        for (at, row) in rows.filter(|(_, row)| !row.cells[0].starts_with('#')) {
            let cell = |column: Option<usize>| row.cell(column?);
            let wrong = |column, what| {
                (
                    at,
                    column,
                    format!("`{}` is no {what}", printable(row.cell(column).unwrap_or_default())),
                )
            };
            let instance = |column| {
                let number = row.cell(column).and_then(|it| it.parse().ok());
                number
                    .filter(|it| *it <= MAX_INSTANCE)
                    .ok_or_else(|| wrong(column, "instance number"))
            };
            // A row with neither is a heading or a remark.
            if row.cell(layout.kind).or(row.cell(layout.instance)).is_none()
                || Layout::of(&row.cells).is_some()
            {
                continue;
            }
            let kind = row.cell(layout.kind).and_then(Object::parse_type);
            let kind = kind.ok_or_else(|| wrong(layout.kind, "type of object"))?;
            let (number, name) =
                (instance(layout.instance)?, cell(layout.name).unwrap_or_default());
            if kind == ObjectType::DEVICE {
                device_names.insert(number, name);
            }
            let is_value =
                cell(layout.property).is_none_or(|it| it.to_lowercase().starts_with("present"));
            let object = ObjectIdentifier::new(kind, number).ok().and_then(Object::new);
            let Some(object) = object.filter(|_| is_value) else { continue };
            let device =
                layout.device.filter(|at| row.cell(*at).is_some()).map(instance).transpose()?;
            let stated = cell(layout.unit).and_then(units::parse);
            offers.push(Offer {
                device: device.map(|number| (number, String::new())),
                unit: stated.map(units::unit).unwrap_or_default(),
                meaning: stated.and_then(units::meaning),
                note: cell(layout.description).unwrap_or_default().to_owned(),
                row: at,
                ..Offer::new(object, name)
            });
        }
        for (number, name) in offers.iter_mut().filter_map(|offer| offer.device.as_mut()) {
            *name = device_name(*number, device_names.get(number).copied());
        }
        Ok(offers)
    }
}

pub(super) fn device_name(number: u32, stated: Option<&str>) -> String {
    stated.filter(|name| !name.is_empty()).map_or_else(|| format!("device-{number}"), str::to_owned)
}
