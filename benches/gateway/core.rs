//! The core, called as a library.

use std::path::Path;
use std::time::Duration;

use eaves::config::Config;
use eaves::event::{Attr, Event, Milli, Value};
use eaves::gateway::Gateway;
use eaves::time::Now;

use crate::common::building::{self, Place, ROOMS, Reading};
use crate::common::timing::timed;

pub fn at(millis: usize) -> Now {
    Now::recorded(jiff::Timestamp::from_millisecond(millis as i64).unwrap())
}

pub fn gateway(toml: &str) -> Gateway {
    let loaded = Config::parse(Path::new("bench.toml"), toml).unwrap();
    let mut gateway = Gateway::new(loaded.config.gateway, 0, at(0));
    gateway.edit_profiles(at(0), &[], loaded.files.profiles);
    gateway
}

fn event(sensor: &str, zone: &str, attr: Attr, value: Value) -> Event {
    let mut event = Event { zone: zone.parse().ok(), ..Event::new(sensor.parse().unwrap()) };
    event.values.set(attr, value);
    event
}

pub fn event_of(reading: &Reading) -> Event {
    let zone = Place::Room(reading.room).zone().unwrap().parse().ok();
    let mut event = Event { zone, ..Event::new(format!("s{}", reading.room).parse().unwrap()) };
    let attrs = [Attr::TEMPERATURE, Attr::HUMIDITY, Attr::CO2, Attr::RAIN_RATE];
    for (attr, value) in attrs.into_iter().zip(reading.values) {
        event.values.set(attr, Value::Number(Milli(value)));
    }
    event
}

/// 10,000 profiles wait on the rain, and some of their windows are open.
pub fn rain_starting() {
    const WAITING: usize = 10_000;
    println!(
        "Rain starts with {WAITING} profiles waiting on it\n\n| notifications | µs | ns each |\n|---|---|---|"
    );
    let profile = |room| {
        format!(
            "[[profile]]\nid = 'w'\noccupant = 'o{room}'\nzone = 'r{room}'\nwhen = 'open'\nwhile = [{{ zone = 'out', when = 'raining' }}]\n"
        )
    };
    let toml: String = (0..WAITING).map(profile).collect();
    for open in [0, 10, 100, 1000, WAITING] {
        let mut gateway = gateway(&toml);
        for room in 0..WAITING {
            gateway.apply(
                at(0),
                &event(
                    &format!("w{room}"),
                    &format!("r{room}"),
                    Attr::OPEN,
                    Value::Bool(room < open),
                ),
            );
        }
        let [wet, dry] =
            [true, false].map(|raining| event("roof", "out", Attr::RAINING, Value::Bool(raining)));
        let shower = |_| {
            let (sent, time) = timed(|| {
                gateway.apply(at(1), &wet);
                gateway.notifications().count()
            });
            gateway.apply(at(1), &dry);
            assert_eq!((sent, gateway.notifications().count()), (open, open));
            time
        };
        let nanos = (0..20).map(shower).min().unwrap().as_nanos() as f64;
        println!("| {open} | {:.1} | {:.0} |", nanos / 1000.0, nanos / open.max(1) as f64);
    }
}

pub fn timers_and_while() {
    const READINGS: usize = 200_000;
    const TIMED: [&str; 3] = [
        "for = '5m'\nwhile = [{ zone = 'f0', when = 'rain_rate > 5' }]",
        "for = '2m'\nrepeat = '1h'\nwhile = [{ sensor = 's7', when = 'temperature > 10' }]",
        "for = '10m'\nduring = '00:00-02:00'\nwhile = [{ zone = 'f1/r60', when = 'co2 > 700' }]",
    ];
    let events = Vec::from_iter(building::readings(3).take(READINGS).map(|it| event_of(&it)));
    // Each sensor reports once a minute. The first round only fills the gateway.
    let run = |toml: &str| {
        let (mut gateway, mut sent) = (gateway(toml), 0);
        let mut feed = |range: std::ops::Range<usize>| {
            sent = 0;
            for index in range {
                gateway.apply(at(index * 60), &events[index]);
                sent += gateway.notifications().count();
            }
        };
        feed(0..ROOMS as usize);
        let ((), time) = timed(|| feed(ROOMS as usize..READINGS));
        (time, sent)
    };
    println!(
        "A reading through the core\n\n| profiles | plain, ns | a third with timers and `while`, ns | ratio | notifications a reading |\n|---|---|---|---|---|"
    );
    for count in [10_000, 100_000] {
        let tomls = [
            crate::profiles_toml(count, |_| ""),
            crate::profiles_toml(
                count,
                |index| if index % 3 == 0 { TIMED[index / 3 % 3] } else { "" },
            ),
        ];
        let [plain, with] = tomls.map(|toml| (0..3).map(|_| run(&toml)).min().unwrap());
        let each = |total: f64| total / (READINGS - ROOMS as usize) as f64;
        let nanos = |time: Duration| each(time.as_nanos() as f64);
        let (sent, ratio) =
            ([plain.1, with.1].map(|sent| each(sent as f64)), nanos(with.0) / nanos(plain.0));
        println!(
            "| {count} | {:.0} | {:.0} | {ratio:.2} | {:.1} and {:.1} |",
            nanos(plain.0),
            nanos(with.0),
            sent[0],
            sent[1]
        );
    }
}
