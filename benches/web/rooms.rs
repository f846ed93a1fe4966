//! Rooms that report temperature, humidity, CO2 and a window, each with ten profiles.

use std::fmt::Write;

use eaves::event::{Attr, Event, Milli, Name, Value, Zone};
use fastrand::Rng;

use crate::common::random::normal;

/// Drafts for the editor, from the narrowest to the widest.
pub const DRAFTS: [(&str, &str); 3] = [
    ("room", "zone = 'floor-1/7'\nwhen = 'temperature > 22'"),
    ("floor", "zone = 'floor-1'\nwhen = 'temperature > 23'\nuntil = 'temperature < 22.5'"),
    ("building", "when = 'co2 > 1000 and not open'\nfor = '10m'"),
];

pub struct Room {
    pub sensor: String,
    pub zone: String,
    levels: [f64; 3],
    values: [f64; 3],
    pub open: bool,
}

pub fn rooms(count: usize, rng: &mut Rng) -> Vec<Room> {
    let room = |number| {
        let levels = [(22.0, 1.8), (48.0, 9.0), (750.0, 150.0)];
        let levels = levels.map(|(mean, deviation)| normal(rng, mean, deviation));
        let (sensor, zone) =
            (format!("room-{number}"), format!("floor-{}/{number}", number / 50 + 1));
        Room { sensor, zone, levels, values: levels, open: false }
    };
    (0..count).map(room).collect()
}

impl Room {
    /// The next temperature, humidity and CO2, as a sensor rounds them.
    pub fn measure(&mut self, rng: &mut Rng) -> [f64; 3] {
        for ((value, level), step) in self.values.iter_mut().zip(self.levels).zip([0.2, 1.0, 40.0])
        {
            *value += (level - *value) * 0.01 + step * (rng.f64() - 0.5);
        }
        self.open ^= rng.u16(..if self.open { 20 } else { 500 }) == 0;
        let [temperature, humidity, co2] = self.values;
        [
            (temperature * 10.0).round() / 10.0,
            humidity.clamp(5.0, 95.0).round(),
            co2.max(400.0).round(),
        ]
    }

    pub fn event(&mut self, rng: &mut Rng) -> Event {
        let mut event = Event::new(Name::new(&self.sensor).unwrap());
        event.zone = Zone::new(&self.zone).ok();
        let attrs = [Attr::TEMPERATURE, Attr::HUMIDITY, Attr::CO2];
        for (attr, number) in attrs.into_iter().zip(self.measure(rng)) {
            event.values.set(attr, Value::Number(Milli::from_f64(number).unwrap()));
        }
        event.values.set(Attr::OPEN, Value::Bool(self.open));
        event
    }
}

pub fn profiles(rooms: &[Room]) -> String {
    let mut text = String::new();
    for Room { sensor, zone, .. } in rooms {
        writeln!(text, "[occupant.of-{sensor}]\nhome = '{zone}'").unwrap();
    }
    for step in 0..10 {
        let limit = 24.0 + f64::from(step) / 2.0;
        let keys =
            format!("when = 'temperature > {limit}'\nuntil = 'temperature < {}'", limit - 1.0);
        writeln!(text, "[[profile]]\nid = 'p{step}'\noccupant = '*'\nzone = '{{home}}'\n{keys}")
            .unwrap();
    }
    text
}
