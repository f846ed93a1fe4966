//! What an edit, an outage or mere time does to alerts that are under way.

use eaves::saved::Depth;
use eaves::site::Request;

use crate::rig::{Rig, at, load};

/// A file with one profile. `keys` are the profile's, and any tables after them.
pub fn profile(keys: &str) -> String {
    format!("[[profile]]; id = 'p'; occupant = 'ada'; {keys}")
}

/// The notifications since the last call, up to `time`.
pub fn told(day: &mut Rig, time: &str) -> Vec<String> {
    let notifications = day.until(time).notifications().into_iter();
    notifications.map(|it| format!("{} {:?}", it.time.strftime("%H:%M"), it.kind)).collect()
}

const WARM: &str = r#"{"temperature":30}"#;
const NOTHING: [&str; 0] = [];

#[test]
fn a_window_that_ended_during_an_outage_ends_the_alert_and_breaks_the_hold() {
    let windows = "when = 'temperature > 26'; during = ['08:00-12:00', '13:00-18:00']";
    for (hold, back, expected) in [
        ("0s", "11:59", &[][..]),
        ("0s", "12:30", &["12:30 Lapsed(Schedule)", "13:00 Raised"]),
        ("0s", "13:05", &["13:05 Lapsed(Schedule)", "13:05 Raised"]),
        ("5m", "11:59", &["11:55 Raised"]),
        ("20m", "13:05", &["13:25 Raised"]),
    ] {
        let keys = format!("{windows}; for = '{hold}'");
        let mut day = Rig::start(&profile(&keys));
        day.until("11:50").read("desk", WARM);
        told(&mut day, "11:51");
        let end = if back < "12:00" { back } else { "14:00" };
        assert_eq!(
            told(&mut day.restarted(Depth::Exact, at(back), &profile(&keys)), end),
            expected,
            "{hold}, back at {back}"
        );
    }
}

#[test]
fn a_pause_that_ended_during_an_outage_raises_nothing_in_the_past() {
    let keys = "when = 'temperature > 26'; during = '13:00-18:00'";
    let mut day = Rig::start(&profile(keys));
    day.until("11:00").read("desk", WARM);
    let pause = Request::Pause { subject: "ada".into(), end: "1h".into() };
    day.request(pause).unwrap();
    assert_eq!(
        told(&mut day.restarted(Depth::Exact, at("13:05"), &profile(keys)), "14:00"),
        ["13:05 Raised"]
    );
}

#[test]
fn a_profile_that_is_only_reworded_keeps_its_timer_and_its_hysteresis() {
    let wordings = [
        "when = 'temperature>26 and not open'; during = 'mon-tue'",
        "when = 'open == false and (temperature > 78.8 °F)'; during = ['Tue', 'Monday']",
    ];
    let [first, second] =
        wordings.map(|keys| format!("{keys}; until = 'temperature < 24'; for = '10m'"));
    let mut day = Rig::start(&profile(&first));
    day.until("09:00").read("desk", r#"{"temperature":30,"open":false}"#);
    day.until("09:05").reload(&profile(&second));
    day.until("09:15").read("desk", r#"{"temperature":25}"#);
    assert_eq!(told(&mut day, "09:20"), ["09:10 Raised"]);
    assert_eq!(
        told(&mut day.restarted(Depth::Exact, at("09:25"), &profile(&first)), "10:00"),
        NOTHING
    );
}

#[test]
fn stored_alerts_keep_their_fingerprint_in_every_release() {
    let keys = "when = 'temperature > 26 or mode in [\"eco\"]'; until = 'not open'; for = '5m'; \
                during = 'mon'; while = [{ zone = 'a', gateway = '*', when = 'raining' }]; \
                [attribute.mode]; type = 'text'";
    assert_eq!(load(&profile(keys), None).files.profiles[0].fingerprint(), 806_696_643);
}

#[test]
fn a_while_that_is_pointed_elsewhere_is_no_all_clear() {
    let keys =
        |zone| format!("when = 'temperature > 26'; while = {{ zone = '{zone}', when = 'open' }}");
    let other = "[[profile]]; id = 'q'; occupant = 'bob'; when = 'co2 > 900'; \
                 while = { zone = 'b', when = 'open' }";
    let mut day = Rig::start(&profile(&format!("{}; {other}", keys("a"))));
    for (sensor, open) in [("b", true), ("b", false), ("a", true)] {
        day.until("09:00").read(sensor, &format!(r#"{{"zone":"{sensor}","open":{open}}}"#));
    }
    day.until("09:00").read("desk", WARM);
    day.until("09:05").reload(&profile(&format!("{}; {other}", keys("b"))));
    assert_eq!(told(&mut day, "09:05"), ["09:00 Raised", "09:05 Lapsed(Removed)"]);
}

#[test]
fn one_tip_has_dried_up_before_a_hold_of_a_quarter_hour_runs_out() {
    for (hold, expected) in [("15m", &[][..]), ("14m", &["09:14 Raised", "09:15 Cleared"])] {
        let mut day = Rig::start(&profile(&format!("when = 'raining'; for = '{hold}'")));
        day.until("09:00").read("gauge", r#"{"rain":0.2}"#);
        assert_eq!(told(&mut day, "10:00"), expected);
    }
}

#[test]
fn a_new_limit_of_silence_applies_before_the_sensor_speaks_again() {
    let gone = "when = 'not online'";
    let mut day = Rig::start(&profile(&format!("{gone}; [sensor.a]; stale_after = '1h'")));
    day.until("00:00").read("a", WARM);
    day.until("00:30").reload(&profile(&format!("{gone}; [sensor.a]")));
    assert_eq!(told(&mut day, "23:00"), NOTHING);

    for table in ["[gateway]", "[[source]]; topic = 'eaves/in/{sensor}'"] {
        let keys = |limit| format!("{gone}; {table}; stale_after = '{limit}'");
        for (before, after, expected) in [
            ("1h", "5h", "05:00 Raised"),
            ("5h", "1h", "01:00 Raised"),
            ("5h", "1m", "00:31 Raised"),
        ] {
            let mut day = Rig::start(&profile(&keys(before)));
            day.until("00:00").read("a", WARM);
            assert_eq!(
                told(
                    &mut day.restarted(Depth::Exact, at("00:30"), &profile(&keys(after))),
                    "23:00"
                ),
                [expected],
                "{table}"
            );
        }
    }
}

#[test]
fn a_fault_in_what_only_until_names_ends_nothing() {
    let mut day = Rig::start(&profile("when = 'temperature > 26'; until = 'humidity < 50'"));
    day.until("09:00").read("desk", r#"{"temperature":30,"humidity":60}"#);
    day.until("09:05").read("desk", r#"{"temperature":20,"humidity":140}"#);
    day.until("09:30").read("desk", r#"{"humidity":40}"#);
    assert_eq!(told(&mut day, "09:30"), ["09:00 Raised", "09:30 Cleared"]);
}

#[test]
fn a_replaced_device_starts_clean_under_the_old_name_and_leaves_no_ghost() {
    let keys = |device: &str| {
        profile(&format!(
            "when = 'temperature > 26 or not online'; [[source]]; topic = 'dev/{{sensor}}'; [sensor.fridge]; {device}"
        ))
    };
    for (first, before) in [("old", "device = 'old'"), ("fridge", "")] {
        for restarts in [false, true] {
            let mut day = Rig::start(&keys(before));
            day.live(&format!("dev/{first}"), r#"{"temperature":30,"battery":3,"rain_total":7}"#);
            day.until("09:00").live("dev/new", r#"{"temperature":4}"#);
            assert_eq!(told(&mut day, "10:00"), ["00:00 Raised"]);
            match restarts {
                true => day = day.restarted(Depth::Exact, day.now, &keys("device = 'new'")),
                false => _ = day.reload(&keys("device = 'new'")),
            }
            assert_eq!(told(&mut day, "10:00"), ["10:00 Lapsed(Removed)"]);
            let values =
                |day: &Rig| serde_json::to_string(&day.sensor("fridge").unwrap().values).unwrap();
            assert_eq!(values(&day), r#"{"temperature":4}"#);
            day.live("dev/new", r#"{"rain_total":9}"#).restart(Depth::Exact);
            assert!(values(&day).contains(r#""rain_24h":0,"#), "{}", values(&day));
            assert_eq!(day.view().counts().sensors, 1);
        }
    }
}

#[test]
fn attributes_come_change_and_go_on_a_reload_and_disturb_no_other() {
    let file = |when: &str, attributes: &str| {
        let other = "[[profile]]; id = 'q'; occupant = 'ada'; when = 'voc > 5'; for = '1h'";
        profile(&format!("when = '{when}'; {other}; [attribute]; {attributes}; voc = {{}}"))
    };
    let values = |day: &Rig| serde_json::to_string(&day.sensor("a").unwrap().values).unwrap();
    let mut day = Rig::start(&file("open", ""));
    day.read("a", r#"{"voc":9,"dust":40}"#);
    // It is declared ahead of `voc`, so a start would number the two the other way round.
    day.until("00:10").reload(&file("dust > 25", "dust = {}")).read("a", r#"{"dust":41}"#);
    assert_eq!(values(&day), r#"{"dust":41,"voc":9}"#);
    assert_eq!(told(&mut day, "00:20"), ["00:10 Raised"]);

    day.reload(&file("dust > 25", "dust = { max = 50 }")).read("a", r#"{"dust":51}"#);
    assert_eq!(
        (values(&day).as_str(), told(&mut day, "00:25").len()),
        (r#"{"dust":41,"voc":9}"#, 0)
    );
    day.reload(&file("dust", "dust = { type = 'boolean' }"));
    assert_eq!(values(&day), r#"{"voc":9}"#);
    day.read("a", r#"{"dust":false}"#).reload(&file("open", "")).read("a", r#"{"dust":true}"#);
    assert_eq!(values(&day), r#"{"voc":9}"#);
    assert_eq!(told(&mut day, "00:30"), ["00:25 Lapsed(Removed)"]);
    assert_eq!(told(day.restart(Depth::Essential), "02:00"), ["01:00 Raised"]);
}

#[test]
fn an_attribute_that_no_sensor_in_scope_reports_is_pointed_out() {
    let keys = "zone = 'a'; when = 'flood or not online'; while = { zone = 'b', when = 'raining' }";
    let mut day = Rig::start(&profile(keys));
    let notes =
        |day: &mut Rig| Vec::from_iter(day.view().unreported().iter().map(ToString::to_string));
    assert_eq!(notes(day.read("far", r#"{"zone":"c","flood":true}"#)), NOTHING);
    day.read("leak", r#"{"zone":"a/1","battery":90}"#);
    assert_eq!(notes(&mut day), ["ada/p names `flood`, which no sensor in its scope reports"]);
    day.read("leak", r#"{"flood":false}"#).read("roof", r#"{"zone":"b","temperature":3}"#);
    assert_eq!(notes(&mut day), ["ada/p names `raining`, which no sensor in its scope reports"]);
    assert_eq!(
        notes(day.read("roof", r#"{"rain":0}"#).until("23:59").restart(Depth::Exact)),
        NOTHING
    );
}
