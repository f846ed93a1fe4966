//! Which source a message is for, which sensor it is from, and when its event is whole.

use eaves::decode::{Format, Received};
use eaves::event::Attr;
use eaves::sensors::MAX_SENSORS;
use eaves::time::Span;

use crate::check_with;
use crate::rig::Rig;

const CO2: &str = r#"{"co2":640}"#;
const NAMED: &str = r#"{"sensor":"payload","zone":"p","co2":640}"#;

#[test]
fn the_configuration_comes_first_then_the_topic_then_the_payload() {
    let config = "
        source = [
            { topic = 'plain' },
            { topic = 'site/{zone...}/{sensor}/state' },
            { topic = 'fixed/{zone}/{sensor}', sensor = 'own', zone = 'source' },
        ]
        sensor.desk = { zone = 'table' }
        sensor.garden = { device = 'Th-07' }";
    check_with(
        || Rig::new(config),
        &[
            ("plain", NAMED, "payload@p co2=640"),
            ("plain", CO2, "!no_sensor"),
            ("plain", r#"{"sensor":"a/b","co2":640}"#, "!bad_name"),
            ("plain", r#"{"sensor":"trouble: x","co2":640}"#, "!bad_name"),
            ("site/a/1/lamp/state", NAMED, "lamp@a/1 co2=640"),
            ("site/a/desk/state", NAMED, "desk@table co2=640"),
            ("site/a/th-07/state", CO2, "garden@a co2=640"),
            ("site/a/lamp/set", CO2, ""),
            ("fixed/a/b", NAMED, "own@source co2=640"),
            ("eaves/in/desk", NAMED, "desk@table co2=640"),
            ("eaves/in/own", CO2, "!wrong_source"),
            ("eaves/in/garden", CO2, "!wrong_source"),
            ("eaves/in/th-07", CO2, "th-07 co2=640"),
            ("site/a/garden/state", CO2, "!wrong_source"),
        ],
    );
}

#[test]
fn a_message_counts_once_however_the_topics_overlap() {
    let config = "source = [
        { topic = 'a/{sensor}/x' }, { topic = 'a/{sensor}/x', unit = 'F' }, { topic = 'a/b/+', sensor = 'b' },
        { topic = 'a/c/x', sensor = 'one' }, { topic = 'a/c/x', sensor = 'two' },
        { topic = 'z/#' }, { topic = 'z/{sensor}' }, { topic = 'eaves/in/{sensor}', zone = 'z' },
    ]";
    let sources = crate::rig::config(config).all_sources();
    let filters = eaves::io::mqtt::topic::reduce(eaves::decode::filters(&sources));
    assert_eq!(filters, ["a/+/+", "eaves/in/+", "z/#"]);
    check_with(
        || Rig::new(config),
        &[
            ("a/d/x", CO2, "d co2=640"),
            ("a/b/x", CO2, "b co2=640"),
            ("a/c/x", CO2, "one co2=640; two co2=640"),
            ("a/d/y", CO2, ""),
            ("z/n", CO2, "n co2=640"),
            ("eaves/in/n", CO2, "n@z co2=640"),
        ],
    );
    check_with(
        || Rig::new("[[source]]\ntopic = '#'"),
        &[("eaves/events/a", NAMED, ""), ("b", NAMED, "payload@p co2=640")],
    );
}

#[test]
fn sources_that_share_a_topic_give_a_sensor_each_value_once() {
    let (plain, mapped) =
        ("{ topic = 's/{sensor}' }", "{ topic = 's/{sensor}', fields.co2 = 'c' }");
    for sources in [[plain, mapped], [mapped, plain], [mapped, mapped]] {
        let mut rig = Rig::new(&format!("source = [{}]", sources.join(",")));
        rig.send("s/roof", r#"{"rain":0.2,"c":640}"#).send("s/roof", r#"{"rain":0.2}"#);
        assert_eq!((rig.rain(), rig.series(Attr::CO2)), (0.4, vec![640.0]), "{sources:?}");
    }
}

#[test]
fn attributes_that_come_a_message_each_are_one_event() {
    let mut rig = Rig::of(Format::Value);
    let start = rig.now.tick;
    rig.send("dev/a/temperature", "25").wait(0.1).send("dev/a/humidity", "70").wait(0.1);
    assert!(rig.seen.events.is_empty());
    assert_eq!(rig.wait(5.0).seen.events[0].0.tick - start, Span(250));
    rig.send("dev/a/open", "1").send("dev/a/open", "0").wait(1.0);
    assert_eq!(rig.events(), ["a temperature=25 humidity=70", "a open=true", "a open=false"]);
}

#[test]
fn a_sketch_that_prints_a_line_for_each_attribute_is_waited_for_only_once() {
    let mut rig = Rig::of(Format::Text);
    rig.send("", "Temperature = 19 °C").send("", "Humidity = 47 %").wait(1.0);
    rig.send("", "Temperature = 20 °C").send("", "Humidity = 48 %");
    assert_eq!(rig.events(), ["dev temperature=19 humidity=47", "dev temperature=20 humidity=48"]);
}

#[test]
fn a_sources_sensor_stands_for_a_probe_only_if_the_bus_has_no_other() {
    let rig = || Rig::new("[[source]]\nonewire = 'w1'\nsensor = 'tank'");
    let alone = || Received::Probe { id: "28-a".into(), file: "1000".into(), is_only: true };
    assert_eq!(rig().deliver(alone()).events(), ["tank temperature=1"]);
    // The first of two is never `tank`, nor is it once the other has dropped out.
    assert_eq!(
        rig().probe("28-a", "2000").probe("28-b", "3000").deliver(alone()).events(),
        ["tank-28-a temperature=2", "tank-28-b temperature=3", "tank-28-a temperature=1"]
    );
}

#[test]
fn silence_is_limited_by_the_sensor_then_the_source_then_the_polls() {
    let mut rig = Rig::new(
        "
        source = [
            { serial = 'a', format = 'rg15', sensor = 'quick' },
            { serial = 'b', format = 'rg15', sensor = 'slow', poll = '1m' },
            { serial = 'c', format = 'rg15', sensor = 'source', stale_after = '5m' },
            { serial = 'd', format = 'rg15', sensor = 'own', stale_after = '5m' },
            { serial = 'e', format = 'rg15', sensor = 'pushes', request = [] },
        ]
        sensor.own.stale_after = '30s'",
    );
    let limits: Vec<_> = rig
        .seen
        .registry
        .ids()
        .map(|id| rig.seen.registry.silence_limit(id).map(|it| it.0 / 1000))
        .collect();
    assert_eq!(limits, [Some(60), Some(180), Some(300), Some(30), None]);
    for source in [0, 0, 2, 3] {
        let received = Received::Disconnected("gone".into());
        rig.intake.arrival(rig.now, eaves::decode::Arrival { source, received }, &mut rig.seen);
    }
    assert_eq!(rig.seen.unplugged, ["quick"]);
}

#[test]
fn a_flood_of_names_locks_out_neither_other_sources_nor_known_sensors() {
    let mut rig = Rig::new("[[source]]\ntopic = 'dev/{sensor}'\n[sensor.desk]");
    for sensor in 0..=MAX_SENSORS {
        rig.send(&format!("eaves/in/{sensor}"), "{}").seen.events.clear();
    }
    assert_eq!(rig.causes(), ["too_many_sensors"]);
    rig.send("dev/new", "{}").send("eaves/in/desk", "{}").send("eaves/in/7", "{}");
    ["7", "8"].into_iter().for_each(|name| rig.forget(name));
    assert_eq!(rig.send("eaves/in/later", "{}").events(), ["new", "desk", "7", "later"]);
}

#[test]
fn the_list_of_neighbours_is_bounded_and_noise_leaves_it_first() {
    let mut rig = Rig::of(Format::Rtl433);
    for id in [0, 0].into_iter().chain(1..700) {
        rig.send("rtl_433/pi/events", format!(r#"{{"model":"M","id":{id},"humidity":50}}"#))
            .wait(5.0);
    }
    let unnamed = rig.intake.report().unnamed;
    assert_eq!(
        (unnamed.len(), unnamed[0].device.as_str(), unnamed[499].device.as_str()),
        (500, "M/699", "M/0")
    );
    assert!(rig.events().is_empty());
}

#[test]
fn the_report_counts_each_cause_and_shows_its_last_input_safely() {
    let mut rig = Rig::of(Format::Json);
    rig.send("dev/a", "x").send("dev/a", "\x1b[2J").send("dev/a", r#"{"humidity":140}"#);
    let report = &rig.intake.report().sources[0];
    let refused = report.refused.iter().map(|it| (it.cause.name(), it.count, it.input.as_str()));
    assert!(refused.eq([
        ("malformed", 2, "dev/a \\u{1b}[2J"),
        ("impossible", 1, r#"dev/a {"humidity":140}"#)
    ]));
    assert_eq!(report.refused[1].reason, "humidity 140: the value is impossible");
}
