//! The `[sensor.NAME]` tables, and the lists that `sensors` names.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Table;
use super::lists::List;
use crate::decode::{Counter, SensorEntry};
use crate::event::{Milli, Name};
use crate::sources::{Resets, silence_limit};
use crate::table::Columns;

const LIST: List = List {
    key: "sensor",
    columns: Columns {
        required: &["sensor"],
        keys: &["sensor", "device", "zone", "stale_after", "rain_wrap", "rain_resets"],
        dates: &[],
    },
    vacant: &["zone"],
};

pub(super) fn sensors(root: &mut Table, files: &[PathBuf]) -> Vec<SensorEntry> {
    let (mut entries, mut owners) = (Vec::new(), HashMap::new());
    LIST.read(root, files, |name, _, table| {
        let device = table.get::<String>("device").map(|device| device.trim().to_owned());
        match device.as_deref() {
            None => {}
            Some("") => table.error("device", "`device` is empty; `eaves sensor list` shows them"),
            Some(device) => {
                if let Some(owner) = owners.insert(device.to_ascii_lowercase(), name.to_owned()) {
                    table.error("device", format!("this device is already the sensor `{owner}`"));
                }
            }
        }
        let wrap = table.get::<Milli>("rain_wrap");
        if wrap.is_some_and(|wrap| wrap.0 <= 0) {
            table.error("rain_wrap", "`rain_wrap` is the counter's range in mm, above 0");
        }
        let daily = table.get("rain_resets") == Some(Resets::Daily);
        let (zone, stale_after) = (table.get("zone"), silence_limit(table));
        let (name, counter) = (table.check(LIST.key, Name::new(name)), Counter { wrap, daily });
        entries.extend(name.map(|name| SensorEntry { name, zone, device, stale_after, counter }));
    });
    entries
}
