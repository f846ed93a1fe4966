//! Previews and charts are held against a gateway that saw every event as it happened.

use eaves::archive::{Preview, Rehearsal, Selection};
use eaves::event::{Attr, Name, Value};
use eaves::gateway::{Kind, Notification};
use eaves::time::Span;
use fastrand::Rng;
use jiff::Timestamp;

use crate::rig::{Rig, days_ago, degrees, event};

type Told = (Timestamp, Kind, Name, Vec<(Attr, Value)>);

fn told(notifications: &[Notification]) -> Vec<Told> {
    let gist = |n: &Notification| (n.time, n.kind, n.sensor.name.clone(), n.values.to_vec());
    let mut told: Vec<_> = notifications.iter().map(gist).collect();
    told.sort_by_key(|(time, _, sensor, _)| (*time, sensor.clone()));
    told
}

fn rig(keys: &str) -> Rig {
    Rig::new(10, &format!("[[profile]]\nid = 'p'\noccupant = 'ada'\n{keys}"))
}

fn rehearsal(rig: &Rig, since: Timestamp) -> Rehearsal {
    let profile = rig.loaded.files.profiles[0].clone();
    Rehearsal::new(rig.archive(), &rig.gateway, profile, since, rig.now)
}

fn run(rehearsal: &Rehearsal) -> (Vec<Told>, Preview) {
    let mut made = Vec::new();
    let preview = rehearsal.run(|notification| made.push(notification), || true).unwrap().unwrap();
    (told(&made), preview)
}

#[test]
fn a_preview_tells_exactly_what_the_gateway_told() {
    let profiles = [
        "when = 'temperature > 20'\nuntil = 'temperature < 10'\nfor = '4m'\nrepeat = '7m'",
        "sensor = 'a'\nwhen = 'open'\nwhile = [{ zone = 'house/b', when = 'humidity > 40' }]",
        "when = 'mode in [\"eco\", \"größte\"] and humidity < 60'\nduring = 'mon-sun 03:00-09:30'",
        "when = 'temperature < 8'\nnotify = 'every'\nmessage = '{mode}'",
        "when = 'faulty or not online'",
    ];
    for (keys, seed) in profiles.iter().flat_map(|keys| (0..4).map(move |seed| (keys, seed))) {
        let (mut rig, mut rng) = (rig(keys), Rng::with_seed(seed));
        // The readings end up in pieces, in the tail and in the inbox.
        for round in 0..9 {
            rig.send_noise(&mut rng, 50);
            rig.gateway.unplugged(rig.now, &rig.sent.last().unwrap().1.sensor);
            rig.follow();
            match round {
                2 => rig.restart(),
                4 | 6 => rig.archive().flush(),
                _ => (),
            }
        }
        rig.wait(Span::hours(1));
        let (previewed, live) = (run(&rehearsal(&rig, days_ago(10))).0, told(&rig.notifications));
        assert!(live.len() > 5, "{keys}");
        assert_eq!(previewed, live, "{keys}, seed {seed}");
    }
}

#[test]
fn a_preview_of_two_thousand_sensors_misses_no_peak() {
    let mut rig = rig("when = 'temperature > 30'");
    for minute in 0..30 {
        for sensor in 0..2000 {
            let tenths = if (sensor + minute * 7) % 500 == 0 { 350 } else { 200 };
            rig.send(Span(30), &event(&format!("s{sensor}"), [degrees(tenths)]));
        }
    }
    let (previewed, preview) = run(&rehearsal(&rig, days_ago(10)));
    assert_eq!(previewed.iter().filter(|told| told.1 == Kind::Raised).count(), 120);
    assert_eq!((previewed, preview.sensors.len()), (told(&rig.notifications), 2000));
}

#[test]
fn a_value_sent_days_ago_holds_at_the_start_unless_that_is_to_be_hidden_or_a_silence_ended_it() {
    for is_silent in [false, true] {
        let mut rig = rig("when = 'open'");
        rig.send(Span::ZERO, &event("a", [(Attr::OPEN, Value::Bool(true))]));
        for step in 0..6 * 144 {
            let pause = Span::minutes(if is_silent && step == 9 { 20 } else { 10 });
            rig.send(pause, &event("a", [degrees(200 + step % 7)]));
        }
        let mut rehearsal = rehearsal(&rig, days_ago(5));
        let raised: Vec<_> = run(&rehearsal).0.iter().map(|told| (told.0, told.1)).collect();
        assert_eq!(raised, Vec::from_iter((!is_silent).then_some((days_ago(5), Kind::Raised))));
        rehearsal.sees_earlier = false;
        assert_eq!(run(&rehearsal).0, []);
    }
}

#[test]
fn a_preview_within_zones_sees_nothing_that_a_sensor_measured_elsewhere() {
    let mut rig = rig("zone = 'house/b'\nwhen = 'temperature > 30'");
    rig.send(Span::minutes(1), &event("a", [degrees(350)]));
    let mut moved = event("a", [degrees(200)]);
    moved.zone = "house/b".parse().ok();
    rig.send(Span::minutes(1), &moved);
    let mut rehearsal = rehearsal(&rig, days_ago(10));
    assert_eq!(run(&rehearsal).0.len(), 2);
    rehearsal.selection.zones = Some(moved.zone.into_iter().collect());
    assert_eq!(run(&rehearsal).0, []);
}

#[test]
fn a_series_keeps_peaks_and_gaps() {
    let mut rig = rig("when = 'open'");
    for step in 0..5000 {
        let pause = if step == 3000 { Span::hours(1) } else { Span::seconds(1) };
        rig.send(pause, &event("a", [degrees(if step == 77 { 900 } else { 200 + step % 9 })]));
    }
    let (selection, start) =
        (Selection::up_to(days_ago(10), rig.now.wall), days_ago(10).as_millisecond());
    let series =
        rig.archive().series(&selection, &[], rig.schema(), Span::minutes(15), 20).unwrap();
    let points = &series[0].points;
    assert!(series.len() == 1 && points.len() <= 4 * 21);
    assert!(points.contains(&(start + 78_000, Some(degrees(900).1))));
    assert!(points.contains(&(start + 3_000_000 + 900_000, None)));
    assert_eq!(points.last().unwrap().1, Some(degrees(200 + 4999 % 9).1));
}

#[test]
fn a_preview_that_nobody_waits_for_is_given_up() {
    let mut rig = rig("when = 'open'");
    (0..5000).for_each(|_| rig.send(Span::seconds(1), &event("a", [degrees(200)])));
    assert!(rehearsal(&rig, days_ago(10)).run(drop, || false).unwrap().is_none());
}
