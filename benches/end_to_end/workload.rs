//! The building workload as files and payloads, slowed down to a chosen rate of notifications.

use std::fmt::Write;

use crate::common::building::{self, Place, Quantity, ROOMS};

/// Each step of a sensor's walk sets off about 2.2 notifications. Cut into this many readings,
/// it gives about 0.08 notifications a reading.
pub const BUSY: usize = 28;
/// This gives about 5,000 notifications for a day's 1,440,000 readings.
pub const CALM: usize = 570;
pub const PROBE_TOPIC: &str = "eaves/in/probe";
pub const PROBE: &str = r#"{"sensor":"probe","illuminance":1}"#;
pub const PROBE_ANSWER: &str = "eaves/notify/bench/probe";

/// 10,000 profiles for each building, and one that answers every probe.
pub fn profiles(buildings: u32) -> String {
    let mut text = "[[profile]]\nid = 'probe'\noccupant = 'bench'\nsensor = 'probe'\n\
                    when = 'illuminance > 0'\nnotify = 'every'\n"
        .to_owned();
    for b in 0..buildings {
        for (n, profile) in building::profiles(u64::from(b) + 1).take(10_000).enumerate() {
            let zone = profile.place.zone().map_or(format!("b{b}"), |zone| format!("b{b}/{zone}"));
            let (occupant, when) = (n / 10, profile.when());
            writeln!(
                text,
                "[[profile]]\nid = 'p{n}'\noccupant = 'o{b}-{occupant}'\nzone = '{zone}'\nwhen = '{when}'"
            )
            .unwrap();
        }
    }
    text
}

/// Endless readings as topic and payload, 1,000 sensors a building taking turns. Each step of the
/// walk is spread evenly over `slowness` readings.
pub fn readings(buildings: u32, slowness: usize) -> impl Iterator<Item = (String, String)> {
    let mut walks: Vec<_> = (0..buildings).map(|b| building::readings(u64::from(b) + 1)).collect();
    let mut step = move || -> Vec<_> {
        walks.iter_mut().flat_map(|walk| walk.take(ROOMS as usize)).map(|r| r.values).collect()
    };
    let (mut from, mut to) = (Vec::new(), step());
    (0..).map(move |n: usize| {
        let (sensor, round) = (n % to.len(), n / to.len());
        if sensor == 0 && round % slowness == 0 {
            from = std::mem::replace(&mut to, step());
        }
        let (b, room) = (sensor as u32 / ROOMS, sensor as u32 % ROOMS);
        let zone = Place::Room(room).zone().unwrap();
        let mut payload = format!(r#"{{"sensor":"s{sensor}","zone":"b{b}/{zone}""#);
        for (at, quantity) in Quantity::ALL.into_iter().enumerate() {
            let (start, end) = (from[sensor][at], to[sensor][at]);
            let value = start + (end - start) * (round % slowness) as i64 / slowness as i64;
            write!(payload, r#","{}":{}"#, quantity.name(), building::units(value)).unwrap();
        }
        (format!("eaves/in/s{sensor}"), payload + "}")
    })
}
