//! Does a silence keep a floor quiet for its time, and only that floor?

use eaves::gateway::SilenceScope;
use eaves::saved::Depth;

use crate::NOTHING;
use crate::rig::{Rig, at};

const SITE: &str = "[gateway]; stale_after = '9d'; \
    [[profile]]; id = 'frost'; occupant = 'ada'; when = 'temperature < 5'; pausable = false; \
    escalate = [{ after = '15m', to = 'on-call' }]; \
    [[profile]]; id = 'door'; occupant = 'bo'; when = 'open'; notify = 'every'";

fn zone(name: &str) -> SilenceScope {
    SilenceScope::Zone(name.parse().unwrap())
}

impl Rig {
    fn measure(&mut self, sensor: &str, zone: &str, degrees: i32) -> &mut Rig {
        self.read(sensor, &format!(r#"{{"zone":"{zone}","temperature":{degrees}}}"#))
    }

    fn silence(&mut self, scope: SilenceScope, end: &str) -> &mut Rig {
        self.site.silence(self.now, scope, end, Some("New radiators")).unwrap();
        self
    }
}

#[test]
fn what_is_raised_lapses_and_afterwards_only_what_still_holds_is_raised() {
    let mut rig = Rig::start(SITE);
    rig.measure("a", "res/1/101", 2).measure("b", "res/1/102", 20).measure("c", "res/10", 20);
    rig.until("00:20").notifications();
    let lapses = ["00:20 ada silenced", "00:20 on-call silenced"];
    assert_eq!(rig.silence(zone("res/1"), "2h").published(), lapses);
    let explained = rig.view().explain(rig.now, "ada/frost", 1).unwrap();
    assert_eq!(explained.sensors[0].blocking, ["the silence of zone res/1"]);

    rig.measure("b", "res/1/102", 2).measure("a", "res/1/101", 20).read("b", r#"{"open":true}"#);
    assert_eq!(rig.until("01:00").published(), NOTHING);
    rig.measure("c", "res/10", 2).measure("c", "res/10", 20);
    assert_eq!(rig.published(), ["01:00 ada raised", "01:00 ada cleared"]);

    let after = rig.restart(Depth::Essential).until("02:30").notifications();
    assert_eq!(Vec::from_iter(after.iter().map(crate::brief)), ["02:20 ada raised"]);
    assert_eq!((&*after[0].sensor.name, rig.view().silences().count()), ("b", 0));
}

#[test]
fn a_sensor_is_silent_until_the_last_silence_over_it_has_ended() {
    let mut rig = Rig::start(SITE);
    rig.measure("a", "res/1", 20)
        .silence(zone("res"), "1h")
        .silence(zone("res"), "2027-01-04 03:00");
    rig.silence(SilenceScope::Sensor("a".into()), "2h").measure("a", "res/1", 2);
    assert_eq!(rig.until("02:30").published(), NOTHING);
    assert_eq!(rig.site.end_silences(rig.now, None).unwrap()[0].since, at("00:00").wall);
    assert_eq!(rig.published(), ["02:30 ada raised"]);
}

#[test]
fn a_silence_that_ran_out_while_the_gateway_was_down_is_over() {
    let mut rig = Rig::start(SITE);
    rig.measure("a", "res/1", 20).silence(zone("res"), "1h").measure("a", "res/1", 2);
    let mut rig = rig.restarted(Depth::Essential, at("05:00"), SITE);
    assert_eq!(rig.published(), ["05:00 ada raised"]);
}

#[test]
fn an_alert_about_a_zone_escalates_and_is_silenced_like_a_sensors() {
    let mut rig = Rig::start(
        "[[profile]]; id = 'cold'; occupant = 'ada'; per = 'res/*'; when = 'zone_mean(temperature) < 5'; \
         escalate = [{ after = '15m', to = 'on-call' }]",
    );
    let first = rig.measure("a", "res/1/101", 2).measure("b", "res/2/201", 2).notifications();
    rig.acknowledge("ada/cold", first[1].alert, "").unwrap();
    rig.restart(Depth::Essential).until("00:20").silence(zone("res/1"), "1h");
    let expected = ["00:15 on-call escalated", "00:20 ada silenced", "00:20 on-call silenced"];
    assert_eq!(rig.published(), expected);
    assert_eq!(rig.until("01:30").published(), ["01:20 ada raised"]);
}

#[test]
fn a_slip_silences_nothing_and_says_so() {
    let mut rig = Rig::start(SITE);
    rig.measure("boiler", "north/plant/1", 20);
    for (scope, end, refusal) in [
        (zone("north/plnt"), "2h", "did you mean north/plant?"),
        (SilenceScope::Sensor("boilr".into()), "2h", "did you mean boiler?"),
        (zone("north"), "2", "expected a duration"),
        (zone("north"), "2027-01-03", "has passed"),
    ] {
        let error = rig.site.silence(rig.now, scope, end, None).unwrap_err();
        assert!(error.contains(refusal), "{error}");
    }
    assert!(rig.site.end_silences(rig.now, Some(&zone("north"))).is_err());
    assert_eq!(rig.records(), 0);
}
