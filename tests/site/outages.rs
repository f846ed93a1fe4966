//! What the gateway concludes while it cannot hear its broker.

use eaves::saved::Depth;
use eaves::sensors::Feed;
use eaves::time::Span;

use crate::changes::profile;
use crate::rig::{Rig, at};

const OPEN: &str = r#"{"open":true}"#;
const SHUT: &str = r#"{"open":false}"#;
const NOTHING: [&str; 0] = [];

fn door(more: &str) -> Rig {
    let mut rig = Rig::start(&profile(&format!("when = 'open'; for = '3s'; {more}")));
    rig.until("09:00:00");
    rig
}

fn dated(open: bool, time: &str) -> String {
    format!(r#"{{"open":{open},"time":"2027-01-04T{time}Z"}}"#)
}

impl Rig {
    fn lose_broker(&mut self) -> &mut Rig {
        self.site.gateway_mut().await_backlog(self.now, Feed::OwnBroker);
        self
    }

    fn finish_backlog(&mut self) -> &mut Rig {
        self.site.backlog_taken(self.now, &Feed::OwnBroker);
        self
    }

    /// The notifications since the last call, to the second.
    fn timeline(&mut self) -> Vec<String> {
        let notifications = self.notifications().into_iter();
        notifications
            .map(|it| format!("{} {}", it.time.strftime("%M:%S"), it.kind.name()))
            .collect()
    }
}

#[test]
fn a_door_that_closed_during_an_outage_raises_nothing_and_one_that_stayed_open_does() {
    let dated = dated(false, "09:00:01");
    for (topic, queued, expected) in [
        ("eaves/in/door", SHUT, &[][..]),
        ("eaves/in/door", &dated, &[]),
        ("v/door/open", "OFF", &[]),
        ("eaves/in/other", SHUT, &["00:03 raised"]),
    ] {
        let mut it = door("[[source]]; format = 'value'; topic = 'v/{sensor}/{attribute}'");
        assert_eq!(it.read("door", OPEN).lose_broker().until("09:00:07").timeline(), NOTHING);
        it.live(topic, queued).finish_backlog().until("09:01:00");
        assert_eq!(it.timeline(), expected, "{topic} {queued}");
    }
}

#[test]
fn a_queued_reading_counts_from_its_own_time_if_that_lies_within_the_outage() {
    for ([opened, shut], expected) in [
        (["09:00:01", "09:00:08"], &["00:04 raised", "00:08 cleared"][..]),
        (["09:00:01", "09:00:03"], &[]),
        // A clock that is an hour out, either way.
        (["08:00:01", "08:00:08"], &[]),
        (["10:00:01", "10:00:08"], &[]),
    ] {
        let mut it = door("");
        it.lose_broker().until("09:00:09");
        it.read("door", &dated(true, opened)).wait(Span(5)).read("door", &dated(false, shut));
        assert_eq!(it.finish_backlog().until("09:01:00").timeline(), expected, "{opened}, {shut}");
    }
    // With the broker there, a device's clock decides nothing.
    let mut it = door("");
    assert_eq!(
        it.read("door", &dated(true, "08:59:58")).until("09:01:00").timeline(),
        ["00:03 raised"]
    );
}

#[test]
fn a_sensor_is_not_silent_because_the_gateway_is_deaf() {
    let keys = profile("when = 'open'; [gateway]; stale_after = '5s'");
    for queued in [true, false] {
        let mut it = Rig::start(&keys);
        it.until("09:00:00").read("door", OPEN).lose_broker().until("09:00:07");
        if queued {
            it.read("door", OPEN);
        }
        assert_eq!(
            it.finish_backlog().until("09:01:00").timeline(),
            ["00:00 raised", "00:12 lapsed"]
        );
    }
}

#[test]
fn timers_wait_ten_minutes_at_most_and_then_remind_once() {
    let mut it = door("repeat = '1m'");
    it.read("door", OPEN).lose_broker().until("09:05:00").lose_broker();
    assert_eq!(it.until("09:09:59").timeline(), NOTHING);
    assert_eq!(it.until("09:10:30").timeline(), ["00:03 raised", "10:03 reminder"]);
}

#[test]
fn a_wired_sensor_goes_on_unless_its_while_rests_on_the_broker() {
    let wired = "[[source]]; serial = 'port'; sensor = 'door'; format = 'json'";
    for (more, expected) in
        [("", &["00:03 raised"][..]), ("while = { sensor = 'roof', when = 'raining' }", &[])]
    {
        let mut it = door(&format!("{more}; {wired}"));
        it.read("roof", r#"{"raining":true}"#).lose_broker();
        let received = eaves::decode::Received::Line(OPEN.into());
        it.site.arrival(it.now, eaves::decode::Arrival { source: 0, received });
        it.until("09:00:07").read("roof", r#"{"raining":false}"#);
        let told = it.finish_backlog().timeline();
        assert_eq!(told[..told.len().min(1)], *expected, "{more}");
    }
}

#[test]
fn a_start_waits_for_what_an_external_broker_has_queued() {
    let keys = profile("when = 'open'; for = '3s'; [mqtt]; url = 'mqtt://127.0.0.1'");
    let mut it = Rig::start(&keys);
    it.finish_backlog().until("09:00:00").read("door", OPEN);
    let mut it = it.restarted(Depth::Essential, at("09:30:00"), &keys);
    it.read("door", &dated(false, "09:00:01"));
    it.read("door", &dated(true, "09:10:00")).read("door", &dated(false, "09:11:00"));
    assert_eq!(it.finish_backlog().timeline(), ["10:03 raised", "11:00 cleared"]);
}

#[test]
fn a_stopped_process_reminds_once_and_first_reads_what_has_come() {
    for (waiting, expected) in [(OPEN, &["00:04 reminder"]), (SHUT, &["00:13 cleared"])] {
        let mut it = door("repeat = '1s'");
        assert_eq!(it.read("door", OPEN).until("09:00:03").timeline(), ["00:03 raised"]);
        it.site.gateway_mut().stalled(at("09:00:13"));
        assert_eq!(
            it.until("09:00:13").read("door", waiting).until("09:00:14.5").timeline(),
            expected
        );
    }
}
