//! The `[recording]` table: how `replay` reads files that are not in the gateway's own shape.

use super::Table;
use super::gateway::timezone;
use crate::decode::{DeviceNames, ReadOptions, SensorEntry};
use crate::event::Schema;
use crate::sources::{fields, units};

pub fn recording(root: &mut Table, schema: &Schema, sensors: &[SensorEntry]) -> ReadOptions {
    let read = |table: &mut Table| ReadOptions {
        fields: fields(table, schema, |_, _| {}),
        units: units(table),
        time_column: table.get("time_column"),
        sensor_column: table.get("sensor_column"),
        zone_column: table.get("zone_column"),
        columns: table.list("columns"),
        sensor: table.get("sensor"),
        zone: table.get("zone"),
        date_order: table.get("date_order"),
        decimal: table.get("decimal"),
        timezone: timezone(table),
        devices: DeviceNames::new(sensors),
    };
    root.table_or_empty("recording", read)
}
