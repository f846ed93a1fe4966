//! Retained messages that come again, and sensors that never do.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use eaves::config::{Config, Loaded};
use eaves::decode::{MAX_SENSORS, ReadOptions, Recording, Refusal, Sink, write_reading};
use eaves::event::{Event, Schema};
use eaves::gateway::{Health, MAX_SILENT_STRAYS, SensorView};
use eaves::saved::{Changes, Depth, Saved};
use eaves::site::Site;
use eaves::time::{Now, Span};

const SITE: &str = "
    source = [{ format = 'esphome' }, { format = 'zigbee2mqtt' }, { format = 'value', topic = 'v/{sensor}/{attribute}' }]
    gateway = { id = 'north', timezone = 'UTC' }
    attribute.mode = { type = 'text' }
";
const SILENCE: &str = "[[profile]]\nid = 'silent'\noccupant = 'ada'\nwhen = 'not online'\n";
const DAY: Span = Span::hours(24);

#[derive(Default)]
struct Tap {
    readings: Vec<(Now, Event)>,
    refusals: Vec<&'static str>,
    is_recording: bool,
}

impl Sink for Tap {
    fn event(&mut self, _: Now, _: &Event) {}

    fn reading(&mut self, now: Now, event: &Event) {
        self.readings.extend(self.is_recording.then(|| (now, event.clone())));
    }

    fn refused(&mut self, _: Now, refusal: &Refusal) {
        self.refusals.push(refusal.cause.name());
    }
}

struct Running {
    toml: String,
    site: Site<Tap>,
    saved: Saved,
    now: Now,
}

fn restore(toml: &str, now: Now, saved: &Saved) -> Site<Tap> {
    let Loaded { config, files, .. } = Config::parse(Path::new("eaves.toml"), toml).unwrap();
    Site::restore(config, files.profiles, Tap::default(), 1, now, saved)
}

impl Running {
    fn new(more: &str) -> Running {
        let (toml, saved) = (format!("{SITE}{more}"), Saved::default());
        let now = Now::recorded("2027-01-04T09:30:00Z".parse().unwrap());
        Running { site: restore(&toml, now, &saved), toml, saved, now }
    }

    fn save(&mut self, depth: Depth) {
        let mut changes = Changes::default();
        self.site.save(depth, &mut changes);
        self.saved.apply(&changes);
    }

    fn restart(&mut self, depth: Depth) -> &mut Running {
        self.save(depth);
        self.site = restore(&self.toml, self.now, &self.saved);
        self
    }

    fn wait(&mut self, span: Span) -> &mut Running {
        self.now = self.now.at(self.now.tick + span);
        self.site.advance(self.now);
        self
    }

    fn live(&mut self, topic: &str, payload: &str) -> &mut Running {
        self.site.message(self.now, topic, payload.as_bytes(), false);
        self.wait(Span::seconds(1))
    }

    fn retained(&mut self, topic: &str, payload: &str) -> &mut Running {
        self.site.message(self.now, topic, payload.as_bytes(), true);
        self.wait(Span::seconds(1))
    }

    fn sensor(&self, name: &str) -> Option<SensorView> {
        self.site.gateway().sensor(self.now, name)
    }

    fn value(&self, attribute: &str) -> String {
        self.sensor("a").unwrap().values[attribute].to_string()
    }

    fn silent(&self) -> Vec<String> {
        let sensors = self.site.gateway().sensors(self.now);
        let silent = sensors.filter(|sensor| sensor.health == Health::Silent);
        let mut names: Vec<_> = silent.map(|sensor| sensor.sensor.to_string()).collect();
        names.sort();
        names
    }
}

#[test]
fn a_retained_message_that_comes_again_replaces_nothing_newer() {
    let old = r#"{"zone":"old","open":true,"mode":"eco","co2":900,"humidity":null,"battery":9}"#;
    let new = r#"{"zone":"new","open":false,"mode":"off","co2":500,"humidity":40,"battery":null}"#;
    for restarts in [false, true] {
        let mut it = Running::new("");
        it.retained("eaves/in/a", old).live("eaves/in/a", new).wait(Span::minutes(11));
        if restarts {
            it.restart(Depth::Exact);
        }
        it.retained("eaves/in/a", old).wait(Span::minutes(11));
        let sensor = it.sensor("a").unwrap();
        let values = serde_json::to_string(&sensor.values).unwrap();
        assert_eq!(values, r#"{"co2":500,"humidity":40,"mode":"off","open":false}"#);
        assert_eq!((sensor.zone.unwrap().as_str(), sensor.health), ("new", Health::Faulty));
    }
    let mut it = Running::new("");
    it.retained("v/a/open", "ON").live("v/a/open", "OFF").retained("v/a/open", "ON");
    assert_eq!(it.value("open"), "false");
}

#[test]
fn a_state_that_really_went_back_is_taken_live_and_in_a_replay() {
    type Story = fn(&mut Running) -> &mut Running;
    let stories: [(&str, Story); 3] = [
        ("open", |it| {
            it.retained("zigbee2mqtt/a", r#"{"contact":true,"linkquality":90}"#)
                .live("zigbee2mqtt/a", r#"{"contact":false,"linkquality":90}"#)
                .retained("zigbee2mqtt/a", r#"{"contact":true,"linkquality":84}"#)
        }),
        ("open", |it| {
            let topic = "a/binary_sensor/window/state";
            it.retained(topic, "OFF").live(topic, "ON").retained(topic, "OFF")
        }),
        // The bridge ends each occupancy itself, without having seen the device again.
        ("occupied", |it| {
            for (occupied, seen) in [(true, 1), (false, 1), (true, 2), (false, 2)] {
                let seen = format!("2027-01-04T09:30:0{seen}Z");
                let state = format!(r#"{{"occupancy":{occupied},"last_seen":"{seen}"}}"#);
                it.live("zigbee2mqtt/a", &state);
            }
            it
        }),
    ];
    for (attribute, story) in stories {
        let mut it = Running::new("");
        it.site.tap_mut().is_recording = true;
        assert_eq!(story(&mut it).value(attribute), "false");

        let (schema, mut file, mut rows) = (Schema::default(), Vec::new(), Recording::default());
        for (now, event) in &it.site.tap().readings {
            write_reading(&mut file, now.wall, event, &schema).unwrap();
        }
        let (zone, options) = (jiff::tz::TimeZone::UTC, ReadOptions::default());
        rows.read("file", &file[..], &schema, &zone, &options, |it| panic!("{it}")).unwrap();
        let mut again = Running::new("");
        rows.play(|now, event| again.site.recorded(now, event));
        assert_eq!(again.value(attribute), "false");
    }
}

#[test]
fn only_a_stray_that_nobody_misses_is_retired_and_only_after_a_month_of_silence() {
    let mut it = Running::new(&format!(
        "[sensor.configured]\n{SILENCE}zone = 'watched'\n\
         [[profile]]\nid = 'warm'\noccupant = 'ada'\nsensor = 'named'\nwhen = 'temperature > 26'"
    ));
    for name in ["configured", "named", "real", "typo", "typo"] {
        it.live(&format!("eaves/in/{name}"), r#"{"rain_total":3}"#);
    }
    it.live("eaves/in/missed", r#"{"zone":"watched","co2":500}"#);
    it.retained("retained/binary_sensor/window/state", "ON").restart(Depth::Exact);
    it.wait(Span::minutes(1)).live("eaves/in/real", r#"{"rain_total":3}"#);
    it.restart(Depth::Exact).wait(Span(DAY.0 * 31));
    assert_eq!(it.silent(), ["configured", "missed", "named", "real", "retained", "typo"]);
    it.wait(DAY).restart(Depth::Essential);
    assert_eq!(it.silent(), ["configured", "missed", "named", "real", "retained"]);
    for shelf in ["sensor", "intake"] {
        let has = |name| it.saved.get::<serde_json::Value>(shelf, name).is_some();
        assert!(has("real") && !has("typo"), "{shelf}");
    }
}

#[test]
fn junk_that_filled_the_limit_makes_room_and_a_dead_sensor_stays_raised() {
    let mut it = Running::new(SILENCE);
    let reading = r#"{"co2":500}"#;
    it.live("eaves/in/dead", reading).wait(Span::minutes(5)).live("eaves/in/dead", reading);
    it.live("eaves/in/refused", r#"{"zone":"a//b","co2":500}"#);
    for junk in 1..MAX_SENSORS {
        it.site.message(it.now, &format!("eaves/in/{junk}"), reading.as_bytes(), false);
    }
    it.live("eaves/in/new", reading);
    assert_eq!(it.site.tap().refusals, ["bad_name", "too_many_sensors"]);

    it.wait(Span::hours(26)).live("eaves/in/new", reading);
    assert_eq!(it.sensor("new").unwrap().health, Health::Online);
    assert_eq!(it.site.gateway().counts().silent, MAX_SILENT_STRAYS + 1);
    assert!(it.site.gateway().raised(it.now).any(|raised| raised.sensor.as_str() == "dead"));
}
