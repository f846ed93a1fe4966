//! Previews are held against a gateway that saw every event as it happened.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;

use super::{History, Preview};
use crate::config::{Config, Loaded};
use crate::event::{Attr, AttrSet, Event, Milli, Name, Origin, Value, Zone};
use crate::gateway::{Gateway, Kind, Notification, Reason};
use crate::time::{Now, Span, Tick};

const MODE: Attr = Attr(Attr::SETPOINT.0 + 1);

/// A live gateway with one profile, and its history.
struct Rig {
    gateway: Gateway,
    history: History,
    loaded: Loaded,
    now: Now,
}

type Told = (Timestamp, Kind, Name, Vec<(Attr, Value)>);

fn told(notifications: impl IntoIterator<Item = Notification>) -> Vec<Told> {
    let gist = |n: Notification| (n.time, n.kind, n.sensor.name.clone(), n.values.to_vec());
    let mut told: Vec<_> = notifications.into_iter().map(gist).collect();
    told.sort_by_key(|(time, _, sensor, _)| (*time, sensor.clone()));
    told
}

fn kinds(told: &[Told]) -> Vec<Kind> {
    told.iter().map(|(_, kind, ..)| *kind).collect()
}

fn event(sensor: &str, values: impl IntoIterator<Item = (Attr, Value)>) -> Event {
    let mut event = Event::new(Name::new(sensor).unwrap());
    event.zone = Zone::new(&format!("house/{sensor}")).ok();
    values.into_iter().for_each(|(attr, value)| event.values.set(attr, value));
    event
}

fn degrees(tenths: i64) -> (Attr, Value) {
    (Attr::TEMPERATURE, Value::Number(Milli(tenths * 100)))
}

impl Rig {
    fn new(keys: &str, limit: usize) -> Rig {
        let text = format!(
            "[gateway]\ntimezone = 'UTC'\nstale_after = '15m'\n[attribute.mode]\ntype = 'text'\n\
             [[profile]]\nid = 'p'\noccupant = 'ada'\n{keys}"
        );
        let loaded = Config::parse(Path::new("eaves.toml"), &text).unwrap();
        let now = Now { tick: Tick(0), wall: "2027-01-04T00:00:00Z".parse().unwrap() };
        let mut gateway = Gateway::new(loaded.config.gateway.clone(), 0, now);
        gateway.edit_profiles(now, &[], loaded.files.profiles.clone());
        Rig { history: History::new(gateway.settings(), limit, now), gateway, loaded, now }
    }

    fn wait(&mut self, span: Span) {
        self.now = self.now.at(self.now.tick + span);
        self.gateway.advance(self.now);
    }

    fn send(&mut self, after: Span, event: &Event) {
        self.wait(after);
        self.history.add(self.now, event);
        self.gateway.apply(self.now, event);
    }

    fn preview(&self) -> (Vec<Told>, Preview) {
        let profile = self.loaded.files.profiles[0].clone();
        let (rehearsal, mut made) =
            (self.history.rehearsal(self.now, &self.gateway, profile), vec![]);
        let preview = rehearsal.run(|notification| made.push(notification), || true).unwrap();
        (told(made), preview)
    }
}

/// Partial events of three sensors, with bad values, retained messages, silences and pulled plugs.
fn send_noise(rig: &mut Rig, rng: &mut Rng, events: usize) {
    for _ in 0..events {
        let values = [
            degrees(rng.i64(-50..300)),
            (Attr::HUMIDITY, Value::Number(Milli(rng.i64(0..100_000)))),
            (Attr::OPEN, Value::Bool(rng.bool())),
            (MODE, Value::Text(["eco", "off", "", "größte"][rng.usize(..4)].try_into().unwrap())),
        ];
        let values: Vec<_> = values.into_iter().filter(|_| rng.bool()).collect();
        let mut event = event(["a", "b", "c"][rng.usize(..3)], values);
        if rng.u8(..4) == 0 {
            event.unknown = AttrSet::of(Attr::TEMPERATURE).without(event.values.attrs());
        }
        event.origin = if rng.u8(..10) == 0 { Origin::LastKnown } else { Origin::Live };
        event.stale_after = (rng.u8(..10) == 0).then_some(Span::minutes(3));
        rig.send(Span(rng.i64(1..300_000)), &event);
        if rng.u8(..50) == 0 {
            rig.history.unplugged(rig.now, &event.sensor);
            rig.gateway.unplugged(rig.now, &event.sensor);
        }
    }
}

#[test]
fn a_preview_tells_exactly_what_the_gateway_told() {
    let profiles = [
        "when = 'temperature > 20'\nuntil = 'temperature < 10'\nfor = '4m'\nrepeat = '7m'",
        "sensor = 'a'\nwhen = 'open'\nwhile = [{ zone = 'house/b', when = 'humidity > 40' }]",
        "when = 'mode in [\"eco\", \"größte\"] and humidity < 60'\nduring = 'mon 03:00-09:30'",
        "when = 'temperature < 8'\nnotify = 'every'\nmessage = '{mode}'",
        "when = 'faulty or not online'",
    ];
    for (keys, seed) in profiles.iter().flat_map(|keys| (0..8).map(move |seed| (keys, seed))) {
        let mut rig = Rig::new(keys, 1 << 20);
        send_noise(&mut rig, &mut Rng::with_seed(seed), 450);
        rig.wait(Span::hours(1));
        let ((previewed, preview), live) = (rig.preview(), told(rig.gateway.notifications()));
        assert!(live.len() > 5, "{keys}");
        assert_eq!(previewed, live, "{keys}, seed {seed}");
        assert_eq!(preview.coarsest, Span::ZERO);
    }
}

/// A reading every five seconds for most of a day, into a hundredth of the room that it needs.
fn thinned_day(keys: &str) -> (Vec<Told>, Vec<Told>) {
    let (mut rig, mut rng) = (Rig::new(keys, 4 << 10), Rng::with_seed(1));
    for step in 0..15_000 {
        let tenths = match step {
            1234 | 9000 => 350,
            5555 => -20,
            _ => rng.i64(195..225),
        };
        let mut event = event("a", [degrees(tenths)]);
        // The contact speaks only when it moves.
        if let 0 | 700 | 701 | 11_111 | 11_113 = step {
            event.values.set(Attr::OPEN, Value::Bool(matches!(step, 700 | 11_111)));
        }
        if (3000..3200).contains(&step) {
            event.values.clear();
            event.unknown = AttrSet::of(Attr::TEMPERATURE);
        }
        rig.send(if step == 13_000 { Span::minutes(20) } else { Span::seconds(5) }, &event);
        assert!(rig.history.size() <= 4 << 10);
    }
    let (previewed, preview) = rig.preview();
    assert!(preview.coarsest > Span::minutes(1) && preview.shortened == 0);
    (previewed, told(rig.gateway.notifications()))
}

#[test]
fn thinning_keeps_each_contact_change_silence_and_fault_to_the_millisecond() {
    for keys in ["when = 'open'", "when = 'not online'", "when = 'faulty'"] {
        let (previewed, live) = thinned_day(keys);
        assert!(!live.is_empty());
        assert_eq!(previewed, live, "{keys}");
    }
}

#[test]
fn thinning_keeps_a_peak_of_one_reading() {
    let (previewed, live) = thinned_day("when = 'temperature > 30 or temperature < 0'");
    assert_eq!(kinds(&previewed), [Kind::Raised, Kind::Cleared].repeat(3));
    assert!(previewed.iter().step_by(2).eq(live.iter().step_by(2)));
}

#[test]
fn memory_stays_within_its_limit_as_sensors_multiply_and_chatter() {
    let (mut rig, mut rng) = (Rig::new("when = 'open'", 32 << 10), Rng::with_seed(2));
    for step in 0..20_000 {
        let sensor = format!("s{}", rng.usize(..=step / 400));
        rig.send(Span::seconds(1), &event(&sensor, [(Attr::OPEN, Value::Bool(rng.bool()))]));
        assert!(rig.history.size() <= 32 << 10);
    }
    let sizes = rig.history.tracks.values().map(|track| track.size());
    assert_eq!((sizes.len(), sizes.sum()), (32, rig.history.size()));
    assert!(rig.preview().1.shortened > 0);
}

#[test]
fn a_value_sent_days_ago_still_holds_at_the_start_of_the_window() {
    let mut rig = Rig::new("when = 'open'", 1 << 20);
    rig.send(Span::ZERO, &event("a", [(Attr::OPEN, Value::Bool(true))]));
    let mut sizes = Vec::new();
    for _day in 0..6 {
        (0..144).for_each(|n| rig.send(Span::minutes(10), &event("a", [degrees(200 + n % 7)])));
        sizes.push(rig.history.size());
    }
    assert!(sizes[5] < sizes[0] * 3 / 2, "{sizes:?}");
    let start = rig.now.at(rig.now.tick - Span::hours(24)).wall;
    assert!(matches!(rig.preview().0[..], [(time, Kind::Raised, ..)] if time == start));
}

#[test]
fn sensors_known_before_it_began_have_a_history_until_they_are_forgotten() {
    let mut rig = Rig::new("when = 'temperature > 26'", 1 << 20);
    rig.gateway.apply(rig.now, &event("a", [degrees(300)]));
    rig.wait(Span::minutes(5));
    rig.history = History::new(rig.gateway.settings(), 1 << 20, rig.now);
    rig.history.begin_track(rig.now, &rig.gateway, &"a".parse().unwrap());
    rig.wait(Span::hours(1));
    let (previewed, live) = (rig.preview().0, told(rig.gateway.notifications()));
    assert_eq!(kinds(&previewed), [Kind::Raised, Kind::Lapsed(Reason::Stale)]);
    assert_eq!(previewed[1], live[1]);
    rig.gateway.forget(rig.now, "a");
    let mut changes = crate::gateway::ChangeStream::default();
    rig.gateway.take_changes(&mut changes);
    rig.history.follow(rig.now, &changes, &rig.gateway);
    assert_eq!(rig.history.size(), 0);
}

#[test]
fn a_series_keeps_peaks_and_gaps_and_a_reader_keeps_its_own_copy() {
    let mut rig = Rig::new("when = 'open'", 1 << 20);
    for step in 0..5000 {
        let pause = if step == 3000 { Span::hours(1) } else { Span::seconds(1) };
        rig.send(pause, &event("a", [degrees(if step == 77 { 900 } else { 200 + step % 9 })]));
    }
    let (track, window) =
        (Arc::clone(rig.history.track("a").unwrap()), rig.history.window(rig.now));
    rig.send(Span::ZERO, &event("a", [degrees(0)]));
    let points = track.series(Attr::TEMPERATURE, &rig.gateway.settings().schema, window, 20);
    let start = window.ends()[0];
    assert!(points.len() <= 4 * 21);
    assert!(points.contains(&(start + 78_000, Some(degrees(900).1))));
    assert!(points.contains(&(start + 3_000_000 + 900_000, None)));
    assert_eq!(points.last().unwrap().1, Some(degrees(200 + 4999 % 9).1));
}

#[test]
fn a_preview_that_nobody_waits_for_is_given_up() {
    let mut rig = Rig::new("when = 'open'", 1 << 20);
    (0..5000).for_each(|_| rig.send(Span::seconds(1), &event("a", [degrees(200)])));
    let rehearsal =
        rig.history.rehearsal(rig.now, &rig.gateway, rig.loaded.files.profiles[0].clone());
    assert!(rehearsal.run(drop, || false).is_none());
}
