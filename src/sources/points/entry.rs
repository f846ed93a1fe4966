//! One point as the operator writes it, in a table or in a row of a sheet.

use std::fmt::Display;

use super::offer::Offer;
use crate::decode::Field;
use crate::event::{Attr, Name, Schema, Unit, Zone};
use crate::sources::fields::{conversion, fitting_unit, sent_attribute, silence_limit};
use crate::table::{Columns, Sheet, Table};
use crate::time::Span;

/// Where a point is on its bus. Each bus has one such type.
pub trait Place: Clone + Display + 'static {
    /// The columns of its sheets, made with [`columns`].
    const COLUMNS: Columns;
    /// The command that turns an export into a sheet.
    const SCAN: &str = "";
    /// The exports that it reads, in words.
    const EXPORTS: &str = "";

    /// Reads the keys that say where a point is.
    fn read(table: &mut Table, field: &mut Field, schema: &Schema) -> Option<Self>;

    /// Reads which device a row is about, in a sheet that covers several.
    fn device(_row: &mut Table) -> Option<u32> {
        None
    }

    /// Why a point of an export cannot be read, if it cannot.
    fn flaw(&self) -> Option<String> {
        None
    }

    /// How much a row looks like the header, or any telling row, of another tool's export.
    fn export_score(_cells: &[String]) -> usize {
        0
    }

    /// The points in a sheet that has such a row. The error is a row, a column and what is wrong.
    fn export(_sheet: &Sheet) -> Result<Vec<Offer<Self>>, (usize, usize, String)> {
        Ok(Vec::new())
    }

    /// The points in an export that is no sheet, if the bytes are one.
    fn export_file(_bytes: &[u8]) -> Option<Result<Vec<Offer<Self>>, String>> {
        None
    }
}

/// The columns of a bus's sheets: the one that is required, its others, and those of every bus.
/// The last four are only for the reader.
macro_rules! columns {
    ($required:literal $(, $other:literal)*) => {
        $crate::table::Columns {
            required: &[$required],
            keys: &[$required, $($other,)* "sensor", "attribute", "zone", "unit", "scale", "offset",
                "invert", "fault", "wrap", "resets", "stale_after", "name", "value", "note",
                "description"],
            dates: &[],
        }
    };
}
pub(crate) use columns;

#[derive(Clone)]
pub(super) struct Entry<P> {
    pub place: P,
    pub sensor: Option<Box<Name>>,
    pub zone: Option<Box<Zone>>,
    pub field: Field,
    pub stale_after: Option<Span>,
}

impl<P: Place> Entry<P> {
    pub fn new(place: P, attr: Attr) -> Entry<P> {
        Entry { place, sensor: None, zone: None, field: Field::new(attr), stale_after: None }
    }

    pub fn read(table: &mut Table, schema: &Schema) -> Option<Entry<P>> {
        let name: Option<String> = table.require("attribute", "\"temperature\"");
        let attr = name.and_then(|name| table.check("attribute", sent_attribute(schema, &name)));
        let Some(attr) = attr else {
            // What the other keys may hold depends on the attribute.
            drop(table.keys());
            return None;
        };
        for remark in ["name", "value", "note", "description"] {
            table.get::<String>(remark);
        }
        let unit = unit(table, attr, schema);
        let mut field = Field { unit, ..conversion(table, attr, schema) };
        let (sensor, zone, stale_after) =
            (table.get("sensor"), table.get("zone"), silence_limit(table));
        let place = P::read(table, &mut field, schema)?;
        Some(Entry { place, sensor, zone, field, stale_after })
    }
}

/// A scan also shows the units that convert into nothing, and those cells may stay as they are.
fn unit(table: &mut Table, attr: Attr, schema: &Schema) -> Option<Unit> {
    let text: String = table.get("unit")?;
    let is_remark = schema[attr].unit.is_none() || text.starts_with('Δ');
    if is_remark && (table.is_row() || text == schema[attr].symbol) {
        return None;
    }
    table.check("unit", Unit::try_from(text).and_then(|unit| fitting_unit(schema, attr, unit)))
}
