//! The building workload, as plain data: 1,000 rooms with a sensor each, and any number of profiles about them.
//!
//! Values are in thousandths of their unit, as the gateway keeps them.

use std::fmt;

use eaves::engine::{Attr, Condition, Expr, Intervals, Point, Scope};
use fastrand::Rng;

use super::random::{normal, uniform};

pub const ROOMS: u32 = 1000;
pub const ROOMS_PER_FLOOR: u32 = 50;
pub const FLOORS: u32 = ROOMS / ROOMS_PER_FLOOR;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Temperature,
    Humidity,
    Co2,
    RainRate,
}

impl Quantity {
    pub const ALL: [Self; 4] = [Self::Temperature, Self::Humidity, Self::Co2, Self::RainRate];

    /// Its name in conditions and readings.
    pub fn name(self) -> &'static str {
        ["temperature", "humidity", "co2", "rain_rate"][self as usize]
    }

    pub fn attr(self) -> Attr {
        Attr(self as u8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Room(u32),
    Floor(u32),
    Everywhere,
}

impl Place {
    /// The places that a room's sensor is in.
    pub fn around(room: u32) -> [Self; 3] {
        [Self::Room(room), Self::Floor(room / ROOMS_PER_FLOOR), Self::Everywhere]
    }

    pub fn scope(self) -> Scope {
        Scope(match self {
            Self::Room(room) => room,
            Self::Floor(floor) => ROOMS + floor,
            Self::Everywhere => ROOMS + FLOORS,
        })
    }

    /// Its zone, such as `f4/r214` or `f4`.
    pub fn zone(self) -> Option<String> {
        match self {
            Self::Room(room) => Some(format!("f{}/r{room}", room / ROOMS_PER_FLOOR)),
            Self::Floor(floor) => Some(format!("f{floor}")),
            Self::Everywhere => None,
        }
    }
}

/// It prints in the condition language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Above(Quantity, i64),
    Below(Quantity, i64),
    Between(Quantity, i64, i64),
}

impl Comparison {
    pub fn expr(self) -> Expr {
        match self {
            Self::Above(quantity, key) => Expr::Test(quantity.attr(), Intervals::at_least(key + 1)),
            Self::Below(quantity, key) => Expr::Test(quantity.attr(), Intervals::at_most(key - 1)),
            Self::Between(quantity, low, high) => {
                Expr::Test(quantity.attr(), Intervals::between(low, high))
            }
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Above(quantity, key) => write!(f, "{} > {}", quantity.name(), units(key)),
            Self::Below(quantity, key) => write!(f, "{} < {}", quantity.name(), units(key)),
            Self::Between(quantity, low, high) => {
                write!(f, "{} between {} and {}", quantity.name(), units(low), units(high))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub place: Place,
    /// All must hold.
    pub comparisons: Vec<Comparison>,
}

impl Profile {
    /// Its condition, as a profile's `when`.
    pub fn when(&self) -> String {
        self.comparisons.iter().map(Comparison::to_string).collect::<Vec<_>>().join(" and ")
    }

    pub fn condition(&self) -> Condition {
        let expr = Expr::All(self.comparisons.iter().map(|comparison| comparison.expr()).collect());
        Condition::new(&expr).expect("three comparisons are within every limit")
    }
}

/// Endless profiles: 80 % about a room, 15 % about a floor and 5 % about everywhere. Thresholds are in steps of 0.1,
/// and of 1 ppm for CO2.
pub fn profiles(seed: u64) -> impl Iterator<Item = Profile> {
    use Comparison::{Above, Below, Between};
    use Quantity::{Co2, Humidity, RainRate, Temperature};

    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let rng = &mut rng;
        let tenths = |value: f64| rounded(value, 100);
        let place = match rng.u32(0..100) {
            0..80 => Place::Room(rng.u32(0..ROOMS)),
            80..95 => Place::Floor(rng.u32(0..FLOORS)),
            _ => Place::Everywhere,
        };
        let mut comparisons = match rng.u32(0..100) {
            0..35 => vec![Above(Temperature, tenths(normal(rng, 25.0, 2.0)))],
            35..60 => vec![Below(Temperature, tenths(normal(rng, 18.5, 1.5)))],
            60..70 => {
                let low = tenths(normal(rng, 21.0, 2.5));
                vec![Between(Temperature, low, low + tenths(uniform(rng, 0.5, 4.0)))]
            }
            70..85 => vec![Above(RainRate, tenths(uniform(rng, 0.1, 10.0)))],
            _ => vec![
                Above(Temperature, tenths(normal(rng, 24.0, 2.0))),
                Above(Humidity, tenths(uniform(rng, 50.0, 75.0))),
            ],
        };
        if rng.u32(0..100) < 15 {
            comparisons.push(Above(Co2, rounded(uniform(rng, 600.0, 1600.0), 1000)));
        }
        Profile { place, comparisons }
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub room: u32,
    /// In the order of [`Quantity::ALL`].
    pub values: [i64; 4],
}

impl Reading {
    pub fn point(&self) -> Point {
        Quantity::ALL.into_iter().map(Quantity::attr).zip(self.values).collect()
    }

    pub fn scopes(&self) -> [Scope; 3] {
        Place::around(self.room).map(Place::scope)
    }

    /// A line of a recording, taken at `time` (RFC 3339).
    pub fn json(&self, time: &str) -> String {
        let zone = Place::Room(self.room).zone().unwrap_or_default();
        let values = Quantity::ALL.map(|quantity| {
            format!(r#""{}":{}"#, quantity.name(), units(self.values[quantity as usize]))
        });
        format!(
            r#"{{"time":"{time}","sensor":"s{}","zone":"{zone}",{}}}"#,
            self.room,
            values.join(",")
        )
    }
}

/// Endless readings, the rooms taking turns. Each sensor walks slowly around its own level, and sees rain a fifth of
/// the time.
pub fn readings(seed: u64) -> impl Iterator<Item = Reading> {
    /// For temperature, humidity and CO2: the mean and the deviation of the levels, and the deviation of a step.
    const WALKS: [(f64, f64, f64); 3] = [(22.0, 1.8, 0.06), (48.0, 9.0, 0.3), (750.0, 200.0, 8.0)];

    let mut rng = Rng::with_seed(seed);
    let shower = |rng: &mut Rng| uniform(rng, 0.5, 15.0);
    let mut sensors: Vec<_> = (0..ROOMS)
        .map(|_| {
            let levels = WALKS.map(|(mean, deviation, _)| normal(&mut rng, mean, deviation));
            (levels, levels, (rng.u32(0..5) == 0).then(|| shower(&mut rng)))
        })
        .collect();
    (0..ROOMS).cycle().map(move |room| {
        let (levels, values, rain) = &mut sensors[room as usize];
        for ((value, level), (.., step)) in values.iter_mut().zip(*levels).zip(WALKS) {
            *value += (level - *value) * 0.01 + normal(&mut rng, 0.0, step);
        }
        *rain = match *rain {
            Some(rate) => (rng.u32(0..250) > 0).then(|| (rate + normal(&mut rng, 0.0, 0.1)).abs()),
            None => (rng.u32(0..1000) == 0).then(|| shower(&mut rng)),
        };
        let [temperature, humidity, co2] = *values;
        let (humidity, co2, rain) =
            (humidity.clamp(1.0, 100.0), co2.max(300.0), rain.unwrap_or(0.0));
        Reading {
            room,
            values: [
                rounded(temperature, 10),
                rounded(humidity, 100),
                rounded(co2, 1000),
                rounded(rain, 100),
            ],
        }
    })
}

/// Thousandths as whole units.
pub fn units(key: i64) -> f64 {
    key as f64 / 1000.0
}

/// `value` in thousandths, rounded to a multiple of `step`.
fn rounded(value: f64, step: i64) -> i64 {
    (value * 1000.0 / step as f64).round() as i64 * step
}
