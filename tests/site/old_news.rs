//! Retained messages that come again, and sensors that never do.

use eaves::decode::{ReadOptions, Recording, write_reading};
use eaves::event::Schema;
use eaves::gateway::{Health, MAX_SILENT_STRAYS};
use eaves::saved::Depth;
use eaves::sensors::MAX_SENSORS;
use eaves::time::Span;

use crate::rig::Rig;

const SITE: &str = "
    source = [{ format = 'esphome' }, { format = 'zigbee2mqtt' }, { format = 'value', topic = 'v/{sensor}/{attribute}' }]
    gateway = { id = 'north', timezone = 'UTC' }
    attribute.mode = { type = 'text' }
";
const SILENCE: &str = "[[profile]]\nid = 'silent'\noccupant = 'ada'\nwhen = 'not online'\n";
const DAY: Span = Span::hours(24);

fn start(more: &str) -> Rig {
    let mut rig = Rig::start(&format!("{SITE}{more}"));
    rig.until("09:30");
    rig
}

/// Each message is followed by a second in which its event is gathered.
impl Rig {
    fn send(&mut self, topic: &str, payload: &str) -> &mut Rig {
        self.live(topic, payload).wait(Span::seconds(1))
    }

    fn send_retained(&mut self, topic: &str, payload: &str) -> &mut Rig {
        self.retained(topic, payload).wait(Span::seconds(1))
    }

    fn value(&self, attribute: &str) -> String {
        self.sensor("a").unwrap().values[attribute].to_string()
    }

    fn silent(&self) -> Vec<String> {
        let silent = self.view().roster().filter(|(_, health)| *health == Health::Silent);
        let mut names: Vec<_> = silent.map(|(sensor, _)| sensor.name.to_string()).collect();
        names.sort();
        names
    }
}

#[test]
fn a_retained_message_that_comes_again_replaces_nothing_newer() {
    let old = r#"{"zone":"old","open":true,"mode":"eco","co2":900,"humidity":null,"battery":9}"#;
    let new = r#"{"zone":"new","open":false,"mode":"off","co2":500,"humidity":40,"battery":null}"#;
    for restarts in [false, true] {
        let mut it = start("");
        it.send_retained("eaves/in/a", old).send("eaves/in/a", new).wait(Span::minutes(11));
        if restarts {
            it.restart(Depth::Exact);
        }
        it.send_retained("eaves/in/a", old).wait(Span::minutes(11));
        let sensor = it.sensor("a").unwrap();
        let values = serde_json::to_string(&sensor.values).unwrap();
        assert_eq!(values, r#"{"co2":500,"humidity":40,"mode":"off","open":false}"#);
        assert_eq!((sensor.zone.unwrap().as_str(), sensor.health), ("new", Health::Faulty));
    }
    let mut it = start("");
    it.send_retained("v/a/open", "ON").send("v/a/open", "OFF").send_retained("v/a/open", "ON");
    assert_eq!(it.value("open"), "false");
}

#[test]
fn a_state_that_really_went_back_is_taken_live_and_in_a_replay() {
    type Story = fn(&mut Rig) -> &mut Rig;
    let stories: [(&str, Story); 3] = [
        ("open", |it| {
            it.send_retained("zigbee2mqtt/a", r#"{"contact":true,"linkquality":90}"#)
                .send("zigbee2mqtt/a", r#"{"contact":false,"linkquality":90}"#)
                .send_retained("zigbee2mqtt/a", r#"{"contact":true,"linkquality":84}"#)
        }),
        ("open", |it| {
            let topic = "a/binary_sensor/window/state";
            it.send_retained(topic, "OFF").send(topic, "ON").send_retained(topic, "OFF")
        }),
        // The bridge ends each occupancy itself, without having seen the device again.
        ("occupied", |it| {
            for (occupied, seen) in [(true, 1), (false, 1), (true, 2), (false, 2)] {
                let seen = format!("2027-01-04T09:30:0{seen}Z");
                let state = format!(r#"{{"occupancy":{occupied},"last_seen":"{seen}"}}"#);
                it.send("zigbee2mqtt/a", &state);
            }
            it
        }),
    ];
    for (attribute, story) in stories {
        let mut it = start("");
        it.recorded = Some(Vec::new());
        assert_eq!(story(&mut it).value(attribute), "false");

        let (schema, mut file, mut rows) = (Schema::default(), Vec::new(), Recording::default());
        for (now, event) in it.recorded.iter().flatten() {
            write_reading(&mut file, now.wall, event, &schema).unwrap();
        }
        let (zone, options) = (jiff::tz::TimeZone::UTC, ReadOptions::default());
        rows.read("file", &file[..], &schema, &zone, &options, |it| panic!("{it}")).unwrap();
        let mut again = start("");
        rows.play(|now, event| again.site.recorded(now, event, |it| panic!("{it}"))).unwrap();
        assert_eq!(again.value(attribute), "false");
    }
}

#[test]
fn only_a_stray_that_nobody_misses_is_retired_and_only_after_a_month_of_silence() {
    let mut it = start(&format!(
        "[sensor.configured]\n{SILENCE}zone = 'watched'\n\
         [[profile]]\nid = 'warm'\noccupant = 'ada'\nsensor = 'named'\nwhen = 'temperature > 26'"
    ));
    for name in ["configured", "named", "real", "typo", "typo"] {
        it.send(&format!("eaves/in/{name}"), r#"{"rain_total":3}"#);
    }
    it.send("eaves/in/missed", r#"{"zone":"watched","co2":500}"#);
    it.send_retained("retained/binary_sensor/window/state", "ON").restart(Depth::Exact);
    it.wait(Span::minutes(1)).send("eaves/in/real", r#"{"rain_total":3}"#);
    it.restart(Depth::Exact).wait(Span(DAY.0 * 31));
    assert_eq!(it.silent(), ["configured", "missed", "named", "real", "retained", "typo"]);
    it.wait(DAY).restart(Depth::Essential);
    assert_eq!(it.silent(), ["configured", "missed", "named", "real", "retained"]);
    for shelf in ["sensor", "intake"] {
        let has = |name| it.disk.get::<serde_json::Value>(shelf, name).is_some();
        assert!(has("real") && !has("typo"), "{shelf}");
    }
}

#[test]
fn junk_that_filled_the_limit_makes_room_and_a_dead_sensor_stays_raised() {
    let mut it = start(SILENCE);
    let reading = r#"{"co2":500}"#;
    it.send("eaves/in/dead", reading).wait(Span::minutes(5)).send("eaves/in/dead", reading);
    it.send("eaves/in/refused", r#"{"zone":"a//b","co2":500}"#);
    for junk in 1..MAX_SENSORS {
        it.read(&junk.to_string(), reading);
    }
    it.send("eaves/in/new", reading);
    let refused = it.site.intake().report().sources.into_iter().flat_map(|it| it.refused);
    let refused: Vec<_> = refused.map(|it| (it.cause.name(), it.count)).collect();
    assert_eq!(refused, [("bad_name", 1), ("too_many_sensors", 1)]);

    it.wait(Span::hours(26)).send("eaves/in/new", reading);
    assert_eq!(it.sensor("new").unwrap().health, Health::Online);
    assert_eq!(it.view().counts().silent, MAX_SILENT_STRAYS + 1);
    assert!(it.view().raised(it.now).any(|raised| raised.sensor.as_str() == "dead"));
}
