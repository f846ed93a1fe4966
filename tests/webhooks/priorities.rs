//! What urgent, normal and low notifications do on a channel, also across a kill.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use eaves::config::Config;
use eaves::gateway::ChangeStream;
use eaves::messages::MessageCounter;
use eaves::site::Site;
use eaves::time::Now;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::server::{HANG, Server};
use crate::status;
use crate::support::{Client, Gateway, wait_until};

const PROFILES: &str = "
[gateway]
id = 'north'
state_dir = 'state'
timezone = 'UTC'
[[profile]]
id = 'warm'
occupant = 'ada'
when = 'temperature > 26'
[[profile]]
id = 'leak'
occupant = 'ada'
when = 'flood'
priority = 'urgent'
[[profile]]
id = 'battery'
occupant = 'ada'
when = 'battery < 20'
priority = 'low'
";

fn config(server: &Server, webhook: &str, occupant: &str) -> String {
    format!(
        "{PROFILES}[webhook.ada]\nurl = '{}'\n{webhook}\n[occupant.ada]\n{occupant}\n",
        server.url("/")
    )
}

fn time_of_day(from_now: SignedDuration, format: &str) -> String {
    (Timestamp::now() + from_now).strftime(format).to_string()
}

fn quiet_now() -> String {
    let [from, to] = [-1, 2].map(|hours| time_of_day(SignedDuration::from_hours(hours), "%H:%M"));
    format!("quiet_hours = '{from}-{to}'")
}

fn digest_in(time: SignedDuration) -> String {
    format!("digest_at = '{}'", time_of_day(time, "%H:%M:%S%.3f"))
}

/// Publishes a reading and waits for the notification that it causes, which is then stored.
fn cause(client: &Client, sensor: &str, reading: Value) -> Value {
    client.publish(&format!("eaves/in/{sensor}"), reading.to_string());
    client.next_json()
}

fn waiting(gateway: &Gateway) -> Value {
    status(gateway)["channels"]["ada"]["webhook"]["waiting"].take()
}

fn ids(notifications: &Value) -> BTreeSet<String> {
    notifications.as_array().unwrap().iter().map(|it| it["id"].to_string()).collect()
}

#[test]
fn quiet_hours_let_only_urgent_through_until_they_are_lifted() {
    let server = Server::start(|_, _| 200);
    let mut gateway = Gateway::start(&config(&server, "", &quiet_now()));
    let client = gateway.client(&["eaves/notify/#"]);
    let held = ["attic", "hall"].map(|it| cause(&client, it, json!({"temperature": 30})));
    let leak = cause(&client, "sump", json!({"flood": true}));
    assert_eq!(server.next().body, leak);
    wait_until("the normal ones alone wait", || waiting(&gateway) == 2);

    gateway.stop();
    gateway.run();
    let dry = cause(&gateway.client(&["eaves/notify/#"]), "sump", json!({"flood": false}));
    assert_eq!(server.next().body, dry);
    gateway.configure(&config(&server, "", "quiet_hours = 'none'"));
    assert_eq!(ids(&server.next().body["latest"]), ids(&json!(held)));
}

#[test]
fn an_urgent_message_waits_for_no_other_that_hangs() {
    let server = Server::start(|_, body| if body["profile"] == "leak" { 200 } else { HANG });
    let gateway = Gateway::start(&config(&server, "timeout = '1m'", ""));
    let client = gateway.client(&["eaves/notify/#"]);
    cause(&client, "desk", json!({"temperature": 30}));
    assert_eq!(server.next().status, HANG);
    let leak = cause(&client, "sump", json!({"flood": true}));
    assert_eq!(server.next().body, leak);
    assert_eq!(status(&gateway)["webhooks"]["ada"]["error"], Value::Null, "the first still hangs");
}

#[test]
fn a_digest_is_whole_and_has_one_id_wherever_the_gateway_is_killed() {
    let answer = Arc::new(AtomicU16::new(HANG));
    let current = answer.clone();
    let server = Server::start(move |_, _| current.load(Ordering::SeqCst));
    let later = config(&server, "", &digest_in(SignedDuration::from_hours(6)));
    let mut gateway = Gateway::start(&later);
    let mut made = Vec::new();
    for sensor in ["a", "b", "c"] {
        let client = gateway.client(&["eaves/notify/#"]);
        client.publish(&format!("eaves/in/{sensor}"), r#"{"battery":5}"#);
        made.extend(
            std::iter::repeat_with(|| client.next_json()).find(|it| it["sensor"] == sensor),
        );
        // While it gathers.
        gateway.kill();
        gateway.run();
    }
    assert_eq!((waiting(&gateway), server.drain().len()), (json!(3), 0));

    // Over the digest's time.
    gateway.kill();
    gateway.configure(&config(&server, "", &digest_in(SignedDuration::ZERO)));
    gateway.run();
    let mut posts = vec![server.next()];
    gateway.client(&[]).publish("eaves/in/tomorrows", r#"{"battery":5}"#);
    wait_until("the next digest has begun", || waiting(&gateway) == 4);
    // While the server has it, after a refusal, and just after it was taken.
    for next in [503, 200, 200] {
        gateway.kill();
        answer.store(next, Ordering::SeqCst);
        gateway.run();
        while !posts.iter().any(|post| post.status == next) {
            posts.push(server.next());
        }
    }
    wait_until("only the next digest waits", || waiting(&gateway) == 1);
    posts.extend(server.drain());
    for post in &posts {
        assert_eq!(
            (&post.body["id"], ids(&post.body["latest"])),
            (&posts[0].body["id"], ids(&json!(made)))
        );
        assert_eq!((&post.body["priority"], &post.body["count"]), (&json!("low"), &json!(3)));
    }

    gateway.stop();
    gateway.run();
    gateway.client(&[]).publish("eaves/in/sump", r#"{"flood":true}"#);
    assert_eq!(server.next().body["profile"], "leak", "no second digest comes first");
    wait_until("the next digest still waits", || waiting(&gateway) == 1);
}

fn set_clock(gateway: &Gateway, time: &str) {
    let offset = time.parse::<Timestamp>().unwrap().duration_since(Timestamp::now());
    gateway.write("offset", format!("{:+}", offset.as_secs()));
}

#[test]
#[ignore = "needs libfaketime"]
fn a_night_ends_with_what_still_matters_and_then_the_digest_whatever_kills_it() {
    for (pace, is_killed) in [("", false), ("", true), ("quiet = '0s'", true)] {
        let server = Server::start(|_, _| 200);
        let mut gateway = Gateway::new(&config(&server, pace, "quiet_hours = '22:00-07:00'"));
        set_clock(&gateway, "2027-01-04T21:00:00Z");
        gateway.run_with_false_clock();
        let client = gateway.client(&["eaves/notify/#"]);
        let warmth = |sensor, it: i32| cause(&client, sensor, json!({"temperature": it}));
        assert_eq!(warmth("told", 30), server.next().body);
        wait_until("it is delivered", || waiting(&gateway) == 0);

        set_clock(&gateway, "2027-01-04T23:00:00Z");
        let passed = json!([warmth("passed", 30), warmth("passed", 20)]);
        let matters = json!([warmth("told", 20), warmth("lasting", 30)]);
        let low = cause(&client, "door", json!({"battery": 5}));
        let step = |gateway: &mut Gateway, time| {
            if is_killed {
                gateway.kill();
            }
            set_clock(gateway, time);
            if is_killed {
                gateway.run_with_false_clock();
            }
        };
        step(&mut gateway, "2027-01-05T03:00:00Z");
        assert_eq!(waiting(&gateway), 5);
        step(&mut gateway, "2027-01-05T06:59:58Z");
        let morning = server.next().body;
        assert_eq!((ids(&morning["latest"]), &morning["count"]), (ids(&matters), &json!(2)));
        wait_until("only the digest waits", || waiting(&gateway) == 1);
        step(&mut gateway, "2027-01-05T07:59:58Z");
        let again = |it: &Value| it["id"] == morning["id"];
        assert_eq!(std::iter::repeat_with(|| server.next().body).find(|it| !again(it)), Some(low));

        wait_until("the log says what was left out", || {
            let log = String::from_utf8(gateway.output(&["log", "--json"]).stdout).unwrap();
            let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            ids(&entries
                .filter(|entry| entry["channel"] == "webhook" && entry["outcome"] == "withdrawn")
                .collect())
                == ids(&passed)
        });
    }
}

/// How many messages Ada gets of readings at these seconds after a Monday's noon.
fn count(occupant: &str, readings: impl IntoIterator<Item = (i64, &'static str, Value)>) -> u64 {
    let text = format!("{PROFILES}[occupant.ada]\n{occupant}")
        .replace("'UTC'", "'UTC'\nstale_after = '30d'");
    let loaded = Config::parse(Path::new("eaves.toml"), &text).unwrap();
    let noon: Timestamp = "2027-01-04T12:00:00Z".parse().unwrap();
    let mut site = Site::new(loaded.config.clone(), loaded.files.profiles, Now::recorded(noon));
    let (mut counter, mut changes) = (MessageCounter::new(&loaded.config), ChangeStream::default());
    for (second, sensor, reading) in readings {
        let now = Now::recorded(noon + SignedDuration::from_secs(second));
        site.message(now, &format!("eaves/in/{sensor}"), reading.to_string().as_bytes(), false);
        site.advance(now);
        site.take_changes(&mut changes);
        changes.notifications().for_each(|notification| counter.add(notification));
    }
    counter.finish()["ada"]
}

#[test]
fn a_replay_counts_messages_by_the_same_rules() {
    const HOUR: i64 = 3600;
    let warmth = |n: i64| json!({"temperature": if n % 2 == 0 { 30 } else { 20 }});
    let leak = |n: i64| json!({"flood": n % 2 == 0});
    let night = "quiet_hours = '22:00-07:00'";
    let hourly = |hours: std::ops::Range<i64>| hours.map(|n| (n * HOUR, "desk", warmth(n)));
    assert_eq!(count("", hourly(12..16)), 4);
    assert_eq!(count(night, hourly(12..16)), 0, "it began and ended in the night");
    assert_eq!(count(night, hourly(12..17)), 1, "it holds in the morning");
    assert_eq!(count(night, hourly(8..16)), 2, "both of the evening's");
    assert_eq!(count(night, (12..16).map(|n| (n * HOUR, "sump", leak(n)))), 4);
    assert_eq!(count("", (0..25).map(|n| (n * 2, "desk", warmth(n)))), 2);
    assert_eq!(count("", (0..8).map(|n| (n * 2, "sump", leak(n)))), 8);
    let flapping = count("", (0..HOUR / 2).map(|n| (n * 2, "sump", leak(n))));
    assert!((65..=72).contains(&flapping), "ten at once, then one a minute: {flapping}");
    let battery = |n: i64| (n * HOUR, "door", json!({"battery": if n % 2 == 0 { 5 } else { 90 }}));
    assert_eq!(count("", (0..72).map(battery)), 4, "08:00 on each of four days");
    assert_eq!(count("digest_at = '11:30'", (0..72).map(battery)), 3);
}
