//! The CSV that rtl_433 writes. Its columns are the keys of the `rtl_433` format, so they mean what
//! they mean there: `rain_mm` is a running total, and a device is `model/channel/id`.

use super::header::Header;
use super::rows::Row;
use super::series::as_sensor;
use crate::decode::formats::rtl_433::RTL_433;
use crate::decode::keys::Rules;
use crate::decode::recording::ReadOptions;
use crate::event::Schema;

pub(super) struct RadioColumns {
    model: usize,
    channel: Option<usize>,
    id: usize,
    kind: Option<usize>,
}

impl RadioColumns {
    /// If this is such a sheet, the columns that identify a device and the format's keys. Columns
    /// that the header took for labels mean other things here, so it forgets them.
    pub fn recognize(
        header: &mut Header,
        schema: &Schema,
        options: &ReadOptions,
    ) -> Option<(RadioColumns, Rules)> {
        let (model, id) = (header.column(&["model"])?, header.column(&["id"])?);
        let rules = Rules::new((RTL_433.keys)(schema), &options.fields, &options.units, schema);
        header.names.iter().find(|name| name.contains('_') && rules.root.get(name).is_some())?;
        header.sensor = header.sensor.filter(|_| options.sensor_column.is_some());
        header.zone = header.zone.filter(|_| options.zone_column.is_some());
        (header.date, header.flags) = (None, Vec::new());
        let (channel, kind) = (header.column(&["channel"]), header.column(&["type"]));
        Some((RadioColumns { model, channel, id, kind }, rules))
    }

    /// Whether the row is from a passing car's tyre.
    pub fn is_tyre(&self, row: Row) -> bool {
        row.optional_cell(self.kind) == Some("TPMS")
    }

    /// The name of the row's device. The configuration may call it without its channel.
    pub fn device(&self, row: Row, options: &ReadOptions) -> String {
        let name = |columns: &[Option<usize>]| {
            let cells = columns.iter().filter_map(|at| row.optional_cell(*at));
            as_sensor(&cells.filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join("/"))
        };
        let short = name(&[Some(self.model), Some(self.id)]);
        match options.devices.sensor_of(&short) {
            Some(_) => short,
            None => name(&[Some(self.model), self.channel, Some(self.id)]),
        }
    }
}
