//! What an edit, an outage or mere time does to alerts that are under way.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use eaves::config::{Config, Loaded};
use eaves::decode::Sink;
use eaves::event::Event;
use eaves::saved::{Changes, Depth, Saved};
use eaves::site::{Request, Site};
use eaves::time::Now;

struct NoTap;

impl Sink for NoTap {
    fn event(&mut self, _: Now, _: &Event) {}
}

/// A site with one profile, over one day in UTC.
struct Day {
    site: Site<NoTap>,
    disk: Saved,
}

fn at(time: &str) -> Now {
    Now::recorded(format!("2027-01-04T{time}Z").parse().unwrap())
}

/// `keys` are the profile's, and any tables after them.
fn load(keys: &str) -> Loaded {
    let text = format!("[[profile]]\nid = 'p'\noccupant = 'ada'\n{}", keys.replace("; ", "\n"));
    let mut loaded = Config::parse(Path::new("eaves.toml"), &text).unwrap();
    loaded.config.gateway.timezone = jiff::tz::TimeZone::UTC;
    loaded
}

impl Day {
    fn start(keys: &str) -> Day {
        Day::on(Saved::default(), "00:00", keys)
    }

    fn on(disk: Saved, time: &str, keys: &str) -> Day {
        let Loaded { config, files, .. } = load(keys);
        Day { site: Site::restore(config, files.profiles, NoTap, 1, at(time), &disk), disk }
    }

    fn restart(mut self, time: &str, keys: &str) -> Day {
        let mut changes = Changes::default();
        self.site.save(Depth::Exact, &mut changes);
        self.disk.apply(&changes);
        Day::on(self.disk, time, keys)
    }

    fn reload(&mut self, time: &str, keys: &str) {
        let Loaded { config, files, .. } = load(keys);
        self.site.reload(at(time), config, files.profiles).unwrap();
    }

    fn read(&mut self, time: &str, sensor: &str, reading: &str) {
        self.site.message(at(time), &format!("eaves/in/{sensor}"), reading.as_bytes(), false);
    }

    /// The notifications since the last call, up to `time`.
    fn told(&mut self, time: &str) -> Vec<String> {
        self.site.advance(at(time));
        (self.site.output().1)
            .map(|it| format!("{} {:?}", it.time.strftime("%H:%M"), it.kind))
            .collect()
    }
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
        let mut day = Day::start(&keys);
        day.read("11:50", "desk", WARM);
        day.told("11:51");
        let end = if back < "12:00" { back } else { "14:00" };
        assert_eq!(day.restart(back, &keys).told(end), expected, "{hold}, back at {back}");
    }
}

#[test]
fn a_pause_that_ended_during_an_outage_raises_nothing_in_the_past() {
    let keys = "when = 'temperature > 26'; during = '13:00-18:00'";
    let mut day = Day::start(keys);
    day.read("11:00", "desk", WARM);
    let pause = Request::Pause { subject: "ada".into(), end: "1h".into() };
    day.site.request(at("11:00"), &pause).unwrap();
    assert_eq!(day.restart("13:05", keys).told("14:00"), ["13:05 Raised"]);
}

#[test]
fn a_profile_that_is_only_reworded_keeps_its_timer_and_its_hysteresis() {
    let wordings = [
        "when = 'temperature>26 and not open'; during = 'mon-tue'",
        "when = 'open == false and (temperature > 78.8 °F)'; during = ['Tue', 'Monday']",
    ];
    let [first, second] =
        wordings.map(|keys| format!("{keys}; until = 'temperature < 24'; for = '10m'"));
    let mut day = Day::start(&first);
    day.read("09:00", "desk", r#"{"temperature":30,"open":false}"#);
    day.reload("09:05", &second);
    day.read("09:15", "desk", r#"{"temperature":25}"#);
    assert_eq!(day.told("09:20"), ["09:10 Raised"]);
    assert_eq!(day.restart("09:25", &first).told("10:00"), NOTHING);
}

#[test]
fn stored_alerts_keep_their_fingerprint_in_every_release() {
    let keys = "when = 'temperature > 26 or mode in [\"eco\"]'; until = 'not open'; for = '5m'; \
                during = 'mon'; while = [{ zone = 'a', gateway = '*', when = 'raining' }]; \
                [attribute.mode]; type = 'text'";
    assert_eq!(load(keys).files.profiles[0].fingerprint(), 806_696_643);
}

#[test]
fn a_while_that_is_pointed_elsewhere_is_no_all_clear() {
    let keys =
        |zone| format!("when = 'temperature > 26'; while = {{ zone = '{zone}', when = 'open' }}");
    let other = "[[profile]]; id = 'q'; occupant = 'bob'; when = 'co2 > 900'; \
                 while = { zone = 'b', when = 'open' }";
    let mut day = Day::start(&format!("{}; {other}", keys("a")));
    for (sensor, open) in [("b", true), ("b", false), ("a", true)] {
        day.read("09:00", sensor, &format!(r#"{{"zone":"{sensor}","open":{open}}}"#));
    }
    day.read("09:00", "desk", WARM);
    day.reload("09:05", &format!("{}; {other}", keys("b")));
    assert_eq!(day.told("09:05"), ["09:00 Raised", "09:05 Lapsed(Removed)"]);
}

#[test]
fn one_tip_has_dried_up_before_a_hold_of_a_quarter_hour_runs_out() {
    for (hold, expected) in [("15m", &[][..]), ("14m", &["09:14 Raised", "09:15 Cleared"])] {
        let mut day = Day::start(&format!("when = 'raining'; for = '{hold}'"));
        day.read("09:00", "gauge", r#"{"rain":0.2}"#);
        assert_eq!(day.told("10:00"), expected);
    }
}

#[test]
fn a_new_limit_of_silence_applies_before_the_sensor_speaks_again() {
    let gone = "when = 'not online'";
    let mut day = Day::start(&format!("{gone}; [sensor.a]; stale_after = '1h'"));
    day.read("00:00", "a", WARM);
    day.reload("00:30", &format!("{gone}; [sensor.a]"));
    assert_eq!(day.told("23:00"), NOTHING);

    for table in ["[gateway]", "[[source]]; topic = 'eaves/in/{sensor}'"] {
        let keys = |limit| format!("{gone}; {table}; stale_after = '{limit}'");
        for (before, after, expected) in [
            ("1h", "5h", "05:00 Raised"),
            ("5h", "1h", "01:00 Raised"),
            ("5h", "1m", "00:31 Raised"),
        ] {
            let mut day = Day::start(&keys(before));
            day.read("00:00", "a", WARM);
            assert_eq!(day.restart("00:30", &keys(after)).told("23:00"), [expected], "{table}");
        }
    }
}

#[test]
fn a_fault_in_what_only_until_names_ends_nothing() {
    let mut day = Day::start("when = 'temperature > 26'; until = 'humidity < 50'");
    day.read("09:00", "desk", r#"{"temperature":30,"humidity":60}"#);
    day.read("09:05", "desk", r#"{"temperature":20,"humidity":140}"#);
    day.read("09:30", "desk", r#"{"humidity":40}"#);
    assert_eq!(day.told("09:30"), ["09:00 Raised", "09:30 Cleared"]);
}
