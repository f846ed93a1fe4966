//! The `[sensor.NAME]` tables.

use std::collections::HashMap;

use super::Table;
use crate::decode::{Counter, SensorEntry};
use crate::event::{Milli, Name};
use crate::sources::{Resets, silence_limit};

pub fn sensors(root: &mut Table) -> Vec<SensorEntry> {
    let mut owners = HashMap::new();
    root.named("sensor", |name, table| {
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
        let name = table.check("", Name::new(name))?;
        Some(SensorEntry { name, zone, device, stale_after, counter: Counter { wrap, daily } })
    })
}
