//! Conditions that compute: what they add to a reading, and how `of` and zones scale. Each is
//! measured in the core alone, and through `eaves replay`.

use std::fmt::Write;
use std::path::Path;

use eaves::event::{Attr, Event, Milli, Value};

use crate::commands::eaves;
use crate::common::building::{self, Comparison, Place, Quantity, ROOMS};
use crate::common::timing::timed;
use crate::core::{at, event_of, gateway};

const HEAD: &str = "[gateway]\nid = 'bench'\ntimezone = 'UTC'\nstale_after = '1000h'\n";

/// Readings with their times in milliseconds, of which the first `warm_up` are not measured.
struct Workload {
    readings: Vec<(usize, Event)>,
    warm_up: usize,
}

/// For each measured reading.
struct Cost {
    core_nanos: f64,
    replay_nanos: f64,
    notifications: f64,
}

impl Workload {
    fn cost(&self, toml: &str) -> Cost {
        let (first, rest) = self.readings.split_at(self.warm_up);
        let in_core = |_| {
            let mut gateway = gateway(toml);
            gateway.omit_readings();
            let mut feed = |readings: &[(usize, Event)]| -> usize {
                let mut apply = |(time, event): &(usize, Event)| {
                    gateway.apply(at(*time), event);
                    gateway.notifications().count()
                };
                readings.iter().map(&mut apply).sum()
            };
            feed(first);
            let (sent, time) = timed(|| feed(rest));
            (time.as_nanos() as f64, sent as f64)
        };
        // Without optimization the core's time says nothing, and would take minutes.
        let rounds = if cfg!(debug_assertions) { 0..0 } else { 0..3 };
        let (core, sent) =
            rounds.map(in_core).fold((f64::NAN, f64::NAN), |a, b| (a.0.min(b.0), b.1));

        let directory = tempfile::tempdir().unwrap();
        let [before, all] = [first, &self.readings].map(|readings| {
            record(&directory.path().join("readings.jsonl"), readings);
            eaves(directory.path(), toml, &["replay", "readings.jsonl"], 2)
        });
        let each = |total: f64| total / rest.len() as f64;
        Cost {
            core_nanos: each(core),
            replay_nanos: each((all - before) * 1e9),
            notifications: each(sent),
        }
    }
}

fn record(path: &Path, readings: &[(usize, Event)]) {
    let (schema, mut lines) = (Default::default(), Vec::new());
    for (time, event) in readings {
        serde_json::to_writer(&mut lines, &event.json(at(*time).wall, &schema)).unwrap();
        lines.push(b'\n');
    }
    std::fs::write(path, lines).unwrap();
}

/// A profile of the building with its first comparison made to compute, in one of five ways.
fn computing(profile: &building::Profile, way: usize) -> String {
    let (Comparison::Above(quantity, key)
    | Comparison::Below(quantity, key)
    | Comparison::Between(quantity, key, _)) = profile.comparisons[0];
    let (name, plain) = (quantity.name(), profile.when());
    let rest = plain.strip_prefix(name).unwrap();
    match way % 5 {
        0 => format!("mean({name}, 1h){rest}"),
        1 => format!("highest({name}, 24h){rest}"),
        _ if quantity != Quantity::Temperature => format!("mean({name}, 1h){rest}"),
        2 => format!("change(temperature, 10m) < -{}", building::units(key) / 40.0),
        3 => format!(
            "temperature - dew_point(temperature, humidity) < {}",
            building::units(key) / 4.0
        ),
        _ => format!("duration(humidity > 60, 24h) > {}m", key / 100),
    }
}

fn building_toml(count: usize, computes: impl Fn(usize) -> bool) -> String {
    let mut text = HEAD.to_owned();
    for (index, profile) in building::profiles(7).take(count).enumerate() {
        let zone = profile.place.zone().map(|zone| format!("zone = '{zone}'")).unwrap_or_default();
        let when = if computes(index) { computing(&profile, index / 3) } else { profile.when() };
        let occupant = index / 10;
        writeln!(
            text,
            "[[profile]]\nid = 'p{index}'\noccupant = 'o{occupant}'\nwhen = '{when}'\n{zone}"
        )
        .unwrap();
    }
    text
}

/// Each room reports once a minute. Before that it has reported hourly for a day, so that all
/// windows are full.
fn readings_with_and_without() {
    let (rooms, hours, settling) = (ROOMS as usize, 25, 15);
    let time = |row: usize| match row.checked_sub(hours * rooms) {
        None => row * 3_600_000 / rooms,
        Some(later) => hours * 3_600_000 + later * 60_000 / rooms,
    };
    let readings = building::readings(3).take((hours + settling + 100) * rooms).enumerate();
    let readings = readings.map(|(row, reading)| (time(row), event_of(&reading)));
    let workload = Workload { readings: readings.collect(), warm_up: (hours + settling) * rooms };
    println!("A reading, without and with computing conditions on a third of the profiles\n");
    println!(
        "| profiles | core, ns | ratio | `replay`, ns | ratio | notifications a reading |\n|---|---|---|---|---|---|"
    );
    for count in [10_000, 100_000] {
        let plain = workload.cost(&building_toml(count, |_| false));
        let with = workload.cost(&building_toml(count, |index| index % 3 == 0));
        println!(
            "| {count} | {:.0} and {:.0} | {:.2} | {:.0} and {:.0} | {:.2} | {:.2} and {:.2} |",
            plain.core_nanos,
            with.core_nanos,
            with.core_nanos / plain.core_nanos,
            plain.replay_nanos,
            with.replay_nanos,
            with.replay_nanos / plain.replay_nanos,
            plain.notifications,
            with.notifications,
        );
    }
}

fn temperature(sensor: &str, zone: &str, thousandths: usize) -> Event {
    let mut event = Event { zone: zone.parse().ok(), ..Event::new(sensor.parse().unwrap()) };
    event.values.set(Attr::TEMPERATURE, Value::Number(Milli(thousandths as i64)));
    event
}

/// The site always has 1,000 rooms, of which some compare with the outdoors.
fn outdoor_reading() {
    println!(
        "\nAn outdoor reading that rooms compare with\n\n| rooms | core, ns a room | `replay`, ns a room |\n|---|---|---|"
    );
    for comparing in [10, 100, ROOMS] {
        let zone = |room| Place::Room(room).zone().unwrap();
        let rooms =
            (0..ROOMS).map(|room| (0, temperature(&format!("s{room}"), &zone(room), 21_000)));
        let outdoors = (1..=1_000_000 / comparing as usize)
            .map(|row| (row * 1000, temperature("outdoor", "roof", 5000 + row % 100 * 10)));
        let workload =
            Workload { readings: rooms.chain(outdoors).collect(), warm_up: ROOMS as usize + 1 };
        let profile = |room| {
            let when = "temperature < temperature of 'outdoor' + 2";
            format!(
                "[[profile]]\nid = 'p'\noccupant = 'o{room}'\nzone = '{}'\nwhen = \"{when}\"\n",
                zone(room)
            )
        };
        let cost =
            workload.cost(&(HEAD.to_owned() + &String::from_iter((0..comparing).map(profile))));
        let [core, replay] =
            [cost.core_nanos, cost.replay_nanos].map(|it| it / f64::from(comparing));
        println!("| {comparing} | {core:.0} | {replay:.0} |");
    }
}

/// The site always has 1,000 sensors, in zones of different sizes.
fn zone_mean() {
    println!(
        "\nA reading in a zone whose mean is watched\n\n| sensors in the zone | core, ns | `replay`, ns |\n|---|---|---|"
    );
    let profile =
        "[[profile]]\nid = 'p'\noccupant = 'o'\nper = '*'\nwhen = 'zone_mean(temperature) > 26'\n";
    for size in [10, 100, 1000] {
        let mut rng = fastrand::Rng::with_seed(1);
        let readings = (0..100_000).map(|row| {
            let (sensor, zone) = (format!("s{}", row % 1000), format!("z{}", row % 1000 / size));
            (row * 60, temperature(&sensor, &zone, rng.usize(15_000..25_000)))
        });
        let cost = Workload { readings: readings.collect(), warm_up: 1000 }
            .cost(&[HEAD, profile].concat());
        println!("| {size} | {:.0} | {:.0} |", cost.core_nanos, cost.replay_nanos);
    }
}

pub fn all() {
    readings_with_and_without();
    outdoor_reading();
    zone_mean();
}
