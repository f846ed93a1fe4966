//! Sensors and occupants that change their zones, and who is told what about it.

use eaves::saved::Depth;
use eaves::site::Request;
use eaves::time::Span;

use crate::rig::Rig;

/// Where the sensor `desk` is, and where ada and bob live.
fn plan([desk, ada, bob]: [&str; 3]) -> String {
    format!(
        "[gateway]\nid = 'north'\n[sensor.desk]\nzone = '{desk}'\n\
         [occupant.ada]\nhome = '{ada}'\n[occupant.bob]\nhome = '{bob}'\n\
         [[profile]]\nid = 'warm'\noccupant = '*'\nzone = '{{home}}'\nwhen = 'temperature > 26'"
    )
    .replace("[sensor.desk]\nzone = ''", "")
}

fn told(site: &mut Rig) -> Vec<String> {
    let mut told: Vec<_> = site
        .notifications()
        .iter()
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
        let mut site = Rig::start(&plan(before));
        site.read("desk", r#"{"temperature":27}"#);
        assert_eq!(told(&mut site), ["ada/warm raised a/1"]);
        let mut restarted = site.restarted(Depth::Essential, site.now, &plan(after));
        assert_eq!(told(&mut restarted), expected, "restart with {after:?}");

        site.reload(&plan(after));
        assert_eq!(told(&mut site), expected, "reload with {after:?}");
    }
}

#[test]
fn an_occupant_is_told_once_that_a_sensor_has_left_and_not_where_it_went() {
    let mut site = Rig::start(&plan(["a/1", "a/1", "a/2"]));
    site.read("tag", r#"{"zone":"a/1","temperature":27}"#);
    let text = "sensor = 'tag'\nwhen = 'online'\nwhile = [{ sensor = 'tag', when = 'online' }]";
    site.put("ada/tag", text).unwrap();
    assert_eq!(told(&mut site), ["ada/tag raised a/1", "ada/warm raised a/1"]);
    site.read("tag", r#"{"zone":"clinic","temperature":28}"#);
    assert_eq!(told(&mut site), ["ada/tag lapsed a/1", "ada/warm lapsed a/1"]);
    assert_eq!(site.ended_profiles(), 1);
    site.read("tag", r#"{"zone":"lab","temperature":20}"#);
    assert_eq!((told(&mut site).len(), site.ended_profiles()), (0, 0));
    site.read("tag", r#"{"zone":"a/1","temperature":20}"#);
    assert_eq!(told(&mut site), ["ada/tag raised a/1"]);
}

#[test]
fn a_mistyped_grant_ends_a_profile_and_mending_it_within_a_month_brings_it_back() {
    let (right, mistyped) = (["a/1", "a/1", "a/2"], ["a/1", "a/l", "a/2"]);
    for (days, is_removed, is_back) in [(29, false, true), (29, true, false), (31, false, false)] {
        let mut site = Rig::start(&plan(right));
        site.read("desk", r#"{"open":true}"#);
        site.put("ada/door", "zone = 'a/1'\nwhen = 'open'").unwrap();
        assert_eq!(told(&mut site), ["ada/door raised a/1"]);
        site.reload(&plan(mistyped));
        assert_eq!(told(&mut site), ["ada/door lapsed a/1"]);
        assert_eq!(site.ended_profiles(), 1);

        let mut site = site.restarted(Depth::Essential, site.now, &plan(mistyped));
        assert!(site.view().profile("ada/door").is_none() && site.ended_profiles() == 0);
        if is_removed {
            site.request(Request::Remove { profile: "ada/door".parse().unwrap() }).unwrap();
        }
        site.wait(Span::hours(24 * days)).reload(&plan(right));
        assert_eq!(site.view().profile("ada/door").is_some(), is_back, "after {days} days");
    }
}

#[test]
fn an_occupant_cannot_ask_for_more_than_ten_reminders_a_second() {
    let mut site = Rig::start(&format!("{}; [occupant.'*']; zones = ['a']", plan(["b", "a", "b"])));
    for room in 0..25 {
        let reading = format!(r#"{{"zone":"a/{room}","open":true}}"#);
        site.read(&format!("door-{room}"), &reading);
    }
    let mut ask = |zone, repeat| {
        site.put("ada/door", &format!("zone = '{zone}'\nwhen = 'open'\nrepeat = '{repeat}'"))
    };
    let refusal = "with 25 sensors in its scope, `repeat` is at least 3s";
    assert_eq!(ask("a", "2s"), Err(refusal.to_owned()));
    assert_eq!([ask("a", "3s"), ask("a/1", "1s")], [Ok(()), Ok(())]);
    let remote = "gateway = 'south'\nzone = 'a'\nwhen = 'open'\nrepeat = '30s'";
    assert!(site.put("ada/far", remote).unwrap_err().ends_with("at least 1m"));
}

#[test]
#[cfg(feature = "broker")]
fn the_retained_state_follows_a_sensor_that_moves_within_the_scope() {
    use crate::support::{Gateway, wait_until};

    let gateway = Gateway::start(&plan(["a/1", "a", "b"]));
    let ada = gateway.client(&["eaves/state/ada/#"]);
    for zone in ["a/1", "a/2"] {
        ada.publish("eaves/in/tag", format!(r#"{{"zone":"{zone}","temperature":27}}"#));
        wait_until("the state has the zone", || ada.next_json()["raised"][0]["zone"] == zone);
    }
}
