//! The demo's building: its configuration, and what its sensors would measure.

use std::fmt::Write;

use fastrand::Rng;

/// With the rain gauge on the roof, that makes a thousand sensors.
pub const ROOMS: usize = 999;
/// The first rooms share a serial line; the rest are on MQTT.
pub const WIRED_ROOMS: usize = 9;
const OCCUPANTS: usize = 1000;
const ROOMS_PER_FLOOR: usize = 50;
/// The room whose sensor fails, and after how many readings.
const FAILING: (usize, u32) = (113, 3);

const FIRST_NAMES: [&str; 20] = [
    "ada", "ben", "chen", "dara", "emre", "femi", "gita", "hugo", "ines", "jon", "kai", "lena",
    "milo", "nur", "omar", "pia", "rui", "sana", "tom", "uma",
];

pub struct Room {
    index: usize,
    rng: Rng,
    /// The means around which temperature, humidity and CO2 wander.
    levels: [f64; 3],
    /// Their present values.
    values: [f64; 3],
    open: bool,
    occupied: bool,
    battery: u8,
    readings: u32,
}

fn number(room: usize) -> String {
    format!("{}{:02}", room / ROOMS_PER_FLOOR + 1, room % ROOMS_PER_FLOOR + 1)
}

fn zone(room: usize) -> String {
    format!("floor-{}/{}", room / ROOMS_PER_FLOOR + 1, number(room))
}

/// Roughly normal, with a deviation of one.
fn noise(rng: &mut Rng) -> f64 {
    (rng.f64() + rng.f64() + rng.f64() - 1.5) * 2.0
}

/// `listeners` holds the tables that name addresses; the others are paths of serial ports.
pub fn configuration(listeners: &str, gauge: &str, bus: &str) -> Result<String, std::fmt::Error> {
    let mut text = format!(
        "[gateway]\nid = \"demo\"\nprofiles = [\"profiles.toml\"]\nstale_after = \"1m\"\n\n{listeners}\n\
         [[source]]\nserial = {gauge:?}\nformat = \"rg15\"\npoll = \"1s\"\nsensor = \"roof-gauge\"\nzone = \"outdoor/roof\"\n\n\
         [[source]]\nserial = {bus:?}\nformat = \"json\"\n\n\
         [[source]]\ntopic = \"building/{{sensor}}\"\nformat = \"json\"\n\n\
         [occupant.\"*\"]\nzones = [\"outdoor\"]\n"
    );
    for occupant in 0..OCCUPANTS {
        let name = FIRST_NAMES[occupant % FIRST_NAMES.len()];
        writeln!(
            text,
            "\n[occupant.{name}-{}]\nhome = {:?}",
            number(occupant),
            zone(occupant % ROOMS)
        )?;
    }
    Ok(text)
}

/// The rain in mm/h: a shower of half a minute, from the fourth second of every minute and a half.
pub fn rain_rate(seconds: f64) -> f64 {
    let into_shower = (seconds % 90.0 - 3.0) / 30.0;
    if (0.0..1.0).contains(&into_shower) {
        4.0 + 20.0 * (into_shower * std::f64::consts::PI).sin()
    } else {
        0.0
    }
}

impl Room {
    pub fn new(index: usize) -> Room {
        let mut rng = Rng::with_seed(index as u64);
        let levels = [(22.0, 1.5), (48.0, 7.5), (750.0, 170.0)]
            .map(|(mean, spread)| mean + spread * noise(&mut rng));
        let (open, occupied, battery) = (rng.u8(..100) == 0, rng.bool(), rng.u8(11..=100));
        Room { index, rng, levels, values: levels, open, occupied, battery, readings: 0 }
    }

    pub fn sensor(&self) -> String {
        format!("room-{}", number(self.index))
    }

    /// The next reading as a line of JSON, unless the sensor has failed.
    pub fn measure(&mut self) -> Option<String> {
        self.readings += 1;
        for ((value, level), step) in self.values.iter_mut().zip(self.levels).zip([0.25, 1.0, 40.0])
        {
            *value += (level - *value) * 0.05 + step * noise(&mut self.rng);
        }
        self.open ^= self.rng.u16(..if self.open { 10 } else { 1000 }) == 0;
        self.occupied ^= self.rng.u8(..30) == 0;
        let Room { values: [temperature, humidity, co2], open, occupied, battery, .. } = *self;
        let (sensor, zone, co2) = (self.sensor(), zone(self.index), co2.max(410.0));
        (self.index != FAILING.0 || self.readings <= FAILING.1).then(|| {
            format!(
                "{{\"sensor\":\"{sensor}\",\"zone\":\"{zone}\",\"temperature\":{temperature:.1},\
                 \"humidity\":{humidity:.0},\"co2\":{co2:.0},\"open\":{open},\
                 \"occupied\":{occupied},\"battery\":{battery}}}\n"
            )
        })
    }
}
