//! Bytes for each value, with the whole of the archive's folder counted.

use std::collections::BTreeMap;
use std::fmt::Write;

use eaves::event::{Attr, Milli};
use fastrand::Rng;
use jiff::Timestamp;

use crate::live::Feed;
use crate::support::Gateway;
use crate::victoria::{Victoria, bytes_in};

const ATTRIBUTES: [(&str, Attr); 2] =
    [("temperature", Attr::TEMPERATURE), ("humidity", Attr::HUMIDITY)];

/// By Unix second and room, the temperature and the humidity.
type Readings = BTreeMap<(i64, String), [Option<f64>; 2]>;

fn read(folder: &std::path::Path) -> Readings {
    let mut readings = Readings::new();
    for file in std::fs::read_dir(folder).unwrap().flatten() {
        let name = file.file_name().to_string_lossy().to_lowercase();
        let Some((room, attribute)) = name.trim_end_matches(".csv").split_once('_') else {
            continue;
        };
        let Some(column) = ATTRIBUTES.iter().position(|known| known.0 == attribute) else {
            continue;
        };
        for line in std::fs::read_to_string(file.path()).unwrap().lines() {
            let (time, value) = line.split_once('\t').unwrap();
            readings.entry((time.parse().unwrap(), room.to_owned())).or_default()[column] =
                value.parse().ok();
        }
    }
    readings
}

/// Six rooms for three months, which report about every ten minutes.
fn made_up() -> Readings {
    let (mut rng, mut readings) = (Rng::with_seed(1), Readings::new());
    for room in 0..6 {
        let (mut time, mut tenths, mut humidity) = (0, 200, 45);
        for _ in 0..11_000 {
            time += 600 * [1, 1, 1, 1, 1, 1, 1, 2][rng.usize(..8)] + rng.i64(0..5);
            let mut drift = || [-1, 1, 0, 0, 0, 0][rng.usize(..6)];
            (tenths, humidity) = (tenths + drift(), (humidity + drift()).clamp(20, 80));
            let values = [f64::from(tenths) / 10.0, f64::from(humidity)].map(Some);
            readings.insert((time, format!("room-{room}")), values);
        }
    }
    readings
}

pub fn run() {
    let folder = std::env::var_os("EAVES_DATA");
    let readings = folder.as_ref().map_or_else(made_up, |folder| read(folder.as_ref()));
    // They are moved by whole days, to end within what is kept.
    let shift =
        (Timestamp::now().as_second() - readings.keys().last().unwrap().0) / 86_400 * 86_400;
    let values = readings.values().flatten().flatten().count();
    let show = |name, bytes: u64| println!("  {name:52} {:.2}", bytes as f64 / values as f64);
    println!(
        "\nBytes a value, for {values} {} values",
        if folder.is_some() { "given" } else { "made-up" }
    );

    let mut csv = String::new();
    for ((time, room), values) in &readings {
        let [temperature, humidity] =
            values.map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        writeln!(csv, "{},{room},{temperature},{humidity}", time + shift).unwrap();
    }
    let gateway = Gateway::new("");
    gateway.write("all.csv", format!("time,sensor,temperature,humidity\n{csv}"));
    assert!(gateway.output(&["import", "all.csv"]).status.success());
    show("eaves, imported", bytes_in(&gateway.path("state/archive")));

    let mut rng = Rng::with_seed(2);
    for (name, jitter) in [
        ("eaves, live", 1),
        ("eaves, live, each time up to 20 ms late", 21),
        ("eaves, live, each time at a random millisecond", 1000),
    ] {
        let (mut feed, mut day, mut clock) = (Feed::new(), 0, 0_i64);
        for ((time, room), values) in &readings {
            // A gateway folds its journal once a day, as it does when it stops.
            if std::mem::replace(&mut day, time / 86_400) != day {
                feed.restart();
            }
            let values = ATTRIBUTES
                .iter()
                .zip(values)
                .filter_map(|((_, attr), value)| Some((*attr, Milli::from_f64((*value)?)?)));
            clock = clock.max((time + shift) * 1000 + rng.i64(0..jitter));
            feed.send(clock, room, values);
        }
        show(name, feed.stop());
    }

    let victoria = Victoria::start();
    // It refuses a row with an empty cell, so each attribute goes by itself.
    let mut count = 0;
    for (column, (name, _)) in ATTRIBUTES.iter().enumerate() {
        let rows = readings.iter().filter_map(|((time, room), values)| {
            Some(format!("{},{room},{}\n", time + shift, values[column]?))
        });
        let rows: Vec<_> = rows.collect();
        count += rows.len();
        victoria.import(
            &format!("1:time:unix_s,2:label:sensor,3:metric:{name}"),
            &rows.concat(),
            count,
        );
    }
    show("VictoriaMetrics, without its index", victoria.bytes());
}
