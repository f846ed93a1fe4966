//! How often flapping sensors and noisy occupants make the gateway write, and what a kill then loses.

use eaves::gateway::Kind;
use eaves::saved::Depth;
use eaves::site::Request;
use eaves::time::Span;

use crate::changes::{profile, told};
use crate::rig::Rig;

const SECOND: Span = Span::seconds(1);
const NOTHING: [&str; 0] = [];

fn temperature(degrees: u32) -> String {
    format!(r#"{{"zone":"a","temperature":{degrees}}}"#)
}

/// Lets `desk` flap around 26 °C once a second, ending below, and returns the number of commits.
fn flap(rig: &mut Rig, seconds: u32) -> usize {
    let commits = (0..seconds).filter(|second| {
        let notified = rig.view().counts().notifications;
        rig.wait(SECOND).read("desk", &temperature(27 - second % 2 * 2));
        rig.save(Depth::Essential) > 0 || rig.view().counts().notifications > notified
    });
    commits.count()
}

fn idle(rig: &mut Rig, seconds: u32) {
    (0..seconds).for_each(|_| _ = rig.wait(SECOND).save(Depth::Essential));
}

#[test]
fn a_flapping_sensor_is_written_once_a_minute_and_exactly_once_it_has_settled() {
    for keys in ["for = '10m'", "until = 'temperature < 20'"] {
        let mut it = Rig::start(&profile(&format!("when = 'temperature > 26'; {keys}")));
        flap(&mut it, 600);
        assert!((55..=60).contains(&flap(&mut it, 3600)), "{keys}");
    }
    for (last, expected) in [(25, &[][..]), (27, &["00:20 Raised"])] {
        let mut it = Rig::start(&profile("when = 'temperature > 26'; for = '10m'"));
        flap(&mut it, 600);
        it.read("desk", &temperature(last));
        idle(&mut it, 5);
        assert_eq!(told(it.until("00:15").restart(Depth::Essential), "01:00"), expected);
    }
}

#[test]
fn a_gathered_format_flaps_as_cheaply() {
    let source = "[[source]]; format = 'value'; topic = 'v/{sensor}/{attribute}'";
    let mut it = Rig::start(&profile(&format!("when = 'open'; for = '10m'; {source}")));
    let mut commits = |seconds: usize| {
        let states = ["ON", "OFF"].into_iter().cycle().take(seconds);
        let writes = states.flat_map(|state| {
            [
                it.live("v/door/open", state).save(Depth::Essential),
                it.wait(SECOND).save(Depth::Essential),
            ]
        });
        writes.filter(|records| *records > 0).count()
    };
    commits(600);
    assert!((55..=60).contains(&commits(3600)));
}

#[test]
fn a_kill_in_the_middle_of_flapping_raises_nothing_early_and_ends_nothing() {
    for seconds in (600..720).step_by(7) {
        let mut it = Rig::start(&profile("when = 'temperature > 26'; for = '10m'"));
        flap(&mut it, seconds);
        let killed = it.now.wall;
        it.restart(Depth::Essential).wait(SECOND).read("desk", &temperature(27));
        let raised = it.wait(Span::minutes(20)).notifications();
        assert_eq!(raised.len(), 1);
        assert!((600..=601).contains(&raised[0].time.duration_since(killed).as_secs()));
    }
    let mut it = Rig::start(&profile("when = 'temperature > 26'; until = 'temperature < 20'"));
    flap(&mut it, 631);
    assert_eq!(told(&mut it, "00:11"), ["00:00 Raised"]);
    assert_eq!(told(it.restart(Depth::Essential), "00:12"), NOTHING);
    it.read("desk", &temperature(19)).save(Depth::Essential);
    assert_eq!(told(&mut it, "00:13"), ["00:12 Cleared"]);
    assert_eq!(told(it.restart(Depth::Essential), "00:14"), NOTHING);
}

#[test]
fn another_sensor_stays_exact_beside_one_that_flaps() {
    let mut it = Rig::start(&profile("when = 'temperature > 26'; for = '10m'"));
    flap(&mut it, 600);
    assert!(it.read("hall", &temperature(30)).save(Depth::Essential) > 0);
    let raised = it.until("00:15").restart(Depth::Essential).until("00:21").notifications();
    let raised: Vec<_> = raised
        .iter()
        .map(|it| format!("{} {}", it.sensor.name, it.time.strftime("%M:%S")))
        .collect();
    assert_eq!(raised, ["hall 20:00"]);
}

#[test]
fn a_noisy_own_profile_is_held_back_and_a_quiet_one_beside_it_is_not() {
    for (keys, is_ended) in [
        ("when = 'temperature > 26'", true),
        ("when = 'temperature > 0'; notify = 'every'", true),
        ("when = 'temperature > 0'; repeat = '1s'", false),
    ] {
        let mut it = Rig::start("[occupant.ada]; home = 'a'");
        it.put("ada/noisy", &format!("zone = 'a'; {keys}")).unwrap();
        it.put("ada/frost", "zone = 'a'; when = 'temperature < 3'").unwrap();
        // Four hours' share at 10 KB a commit, on top of what may come at once.
        let commits = flap(&mut it, 4 * 3600);
        assert!((1300..2200).contains(&commits), "{keys}: {commits}");
        assert_eq!(it.ended_profiles() > 1, is_ended, "{keys}");
        let told = it.notifications();
        assert_eq!(told.iter().any(|it| it.kind.is_ending()), keys == "when = 'temperature > 26'");
        let late = told.iter().filter(|told| it.now.wall.duration_since(told.time).as_hours() < 2);
        assert!(late.count() > 50, "{keys} never came back");
        let frost = it.read("pipe", &temperature(1)).notifications();
        assert!(frost.iter().any(|it| it.profile.id() == "frost" && it.kind == Kind::Raised));
    }
}

#[test]
fn requests_are_refused_past_the_share_but_an_acknowledgement_is_not() {
    let mut it = Rig::start(&profile("when = 'open'"));
    let pause = Request::Pause { subject: "ada".into(), end: "1h".into() };
    let admitted = (0..5000).filter(|_| it.site.admit_request(it.now, "ada", Some(&pause), 2));
    assert_eq!(admitted.count(), 1500);
    let acknowledge =
        Request::Acknowledge { profile: "ada/p".parse().unwrap(), alert: None, note: None };
    assert!(it.site.admit_request(it.now, "ada", Some(&acknowledge), 0));
    assert!(it.site.admit_request(it.now, "bob", Some(&pause), 2));
    it.wait(Span::minutes(1));
    assert!(it.site.admit_request(it.now, "ada", Some(&pause), 2));
}
