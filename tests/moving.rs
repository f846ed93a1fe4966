//! Sensors and occupants that change their zones, and who is told what about it.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod support;

use std::path::Path;

use eaves::config::{Config, Loaded};
use eaves::decode::Sink;
use eaves::event::Event;
use eaves::saved::{Changes, Depth, Saved};
use eaves::site::{Request, Site};
use eaves::time::{Now, Span};
use support::{Gateway, wait_until};

struct NoTap;

impl Sink for NoTap {
    fn event(&mut self, _: Now, _: &Event) {}
}

const NOW: fn() -> Now = || Now::recorded("2027-01-04T09:30:00Z".parse().unwrap());
const WARM: &[u8] = br#"{"temperature":27}"#;

/// Where the sensor `desk` is, and where ada and bob live.
fn plan([desk, ada, bob]: [&str; 3]) -> String {
    format!(
        "[gateway]\nid = 'north'\n[sensor.desk]\nzone = '{desk}'\n\
         [occupant.ada]\nhome = '{ada}'\n[occupant.bob]\nhome = '{bob}'\n\
         [[profile]]\nid = 'warm'\noccupant = '*'\nzone = '{{home}}'\nwhen = 'temperature > 26'"
    )
}

fn load(zones: [&str; 3]) -> Loaded {
    Config::parse(Path::new("eaves.toml"), &plan(zones).replace("[sensor.desk]\nzone = ''", ""))
        .unwrap()
}

fn start(zones: [&str; 3], saved: &Saved) -> Site<NoTap> {
    let Loaded { config, files, .. } = load(zones);
    Site::restore(config, files.profiles, NoTap, 1, NOW(), saved)
}

fn saved(site: &mut Site<NoTap>) -> Saved {
    let (mut changes, mut saved) = (Changes::default(), Saved::default());
    site.save(Depth::Essential, &mut changes);
    saved.apply(&changes);
    saved
}

fn put(site: &mut Site<NoTap>, key: &str, text: &str) -> Result<(), String> {
    site.request(NOW(), &Request::Put { profile: key.parse().unwrap(), text: text.into() })
}

fn told(site: &mut Site<NoTap>) -> Vec<String> {
    let mut told: Vec<_> = (site.output().1)
        .map(|it| format!("{} {} {}", it.profile, it.kind.name(), it.sensor.zone.as_ref().unwrap()))
        .collect();
    told.sort();
    told
}

#[test]
fn a_reload_or_a_restart_moves_sensors_and_homes_in_one_step() {
    let before = ["a/1", "a/1", "a/2"];
    for (after, expected) in [
        // The rooms are numbered anew, and bob's gets the number that ada's had.
        (["a/0", "a/0", "a/1"], &[][..]),
        (["a/2", "a/1", "a/2"], &["ada/warm lapsed a/1", "bob/warm raised a/2"]),
        // The sensor's table is taken out.
        (["", "a/1", "a/2"], &["ada/warm lapsed a/1"]),
        (["safe", "a/3", "a/1"], &["ada/warm lapsed a/1"]),
    ] {
        let mut site = start(before, &Saved::default());
        site.message(NOW(), "eaves/in/desk", WARM, false);
        assert_eq!(told(&mut site), ["ada/warm raised a/1"]);
        let saved = saved(&mut site);
        assert_eq!(told(&mut start(after, &saved)), expected, "restart with {after:?}");

        let Loaded { config, files, .. } = load(after);
        site.reload(NOW(), config, files.profiles).unwrap();
        assert_eq!(told(&mut site), expected, "reload with {after:?}");
    }
}

#[test]
fn an_occupant_is_told_once_that_a_sensor_has_left_and_not_where_it_went() {
    let mut site = start(["a/1", "a/1", "a/2"], &Saved::default());
    site.message(NOW(), "eaves/in/tag", br#"{"zone":"a/1","temperature":27}"#, false);
    let text = "sensor = 'tag'\nwhen = 'online'\nwhile = [{ sensor = 'tag', when = 'online' }]";
    put(&mut site, "ada/tag", text).unwrap();
    assert_eq!(told(&mut site), ["ada/tag raised a/1", "ada/warm raised a/1"]);
    site.message(NOW(), "eaves/in/tag", br#"{"zone":"clinic","temperature":28}"#, false);
    assert_eq!(told(&mut site), ["ada/tag lapsed a/1", "ada/warm lapsed a/1"]);
    assert_eq!(site.withdrawn().count(), 1);
    site.message(NOW(), "eaves/in/tag", br#"{"zone":"lab","temperature":20}"#, false);
    assert_eq!((told(&mut site).len(), site.withdrawn().count()), (0, 0));
    site.message(NOW(), "eaves/in/tag", br#"{"zone":"a/1","temperature":20}"#, false);
    assert_eq!(told(&mut site), ["ada/tag raised a/1"]);
}

#[test]
fn a_mistyped_grant_ends_a_profile_and_mending_it_within_a_month_brings_it_back() {
    let (right, mistyped) = (["a/1", "a/1", "a/2"], ["a/1", "a/l", "a/2"]);
    for (days, is_removed, is_back) in [(29, false, true), (29, true, false), (31, false, false)] {
        let mut site = start(right, &Saved::default());
        site.message(NOW(), "eaves/in/desk", br#"{"open":true}"#, false);
        put(&mut site, "ada/door", "zone = 'a/1'\nwhen = 'open'").unwrap();
        assert_eq!(told(&mut site), ["ada/door raised a/1"]);
        let Loaded { config, files, .. } = load(mistyped);
        site.reload(NOW(), config, files.profiles).unwrap();
        assert_eq!(told(&mut site), ["ada/door lapsed a/1"]);
        assert_eq!(site.withdrawn().count(), 1);

        let mut site = start(mistyped, &saved(&mut site));
        assert!(site.gateway().profile("ada/door").is_none() && site.withdrawn().count() == 0);
        if is_removed {
            site.request(NOW(), &Request::Remove { profile: "ada/door".parse().unwrap() }).unwrap();
        }
        let (later, Loaded { config, files, .. }) =
            (NOW().tick + Span::hours(24 * days), load(right));
        site.reload(NOW().at(later), config, files.profiles).unwrap();
        assert_eq!(site.gateway().profile("ada/door").is_some(), is_back, "after {days} days");
    }
}

#[test]
fn an_occupant_cannot_ask_for_more_than_ten_reminders_a_second() {
    let mut site = start(["b", "a", "b"], &Saved::default());
    for room in 0..25 {
        let reading = format!(r#"{{"zone":"a/{room}","open":true}}"#);
        site.message(NOW(), &format!("eaves/in/door-{room}"), reading.as_bytes(), false);
    }
    let mut ask = |zone, repeat| {
        put(&mut site, "ada/door", &format!("zone = '{zone}'\nwhen = 'open'\nrepeat = '{repeat}'"))
    };
    let refusal = "with 25 sensors in its scope, `repeat` is at least 3s";
    assert_eq!(ask("a", "2s"), Err(refusal.to_owned()));
    assert_eq!([ask("a", "3s"), ask("a/1", "1s")], [Ok(()), Ok(())]);
    let abroad = "gateway = 'south'\nzone = 'a'\nwhen = 'open'\nrepeat = '30s'";
    assert!(put(&mut site, "ada/far", abroad).unwrap_err().ends_with("at least 1m"));
}

#[test]
fn the_retained_state_follows_a_sensor_that_moves_within_the_scope() {
    let gateway = Gateway::start(&plan(["a/1", "a", "b"]));
    let ada = gateway.client(&["eaves/state/ada/#"]);
    for zone in ["a/1", "a/2"] {
        ada.publish("eaves/in/tag", format!(r#"{{"zone":"{zone}","temperature":27}}"#));
        wait_until("the state has the zone", || ada.next_json()["raised"][0]["zone"] == zone);
    }
}
