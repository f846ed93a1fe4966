//! Windows and the archive: in a running gateway, after a kill, and in a replay.

use jiff::{SignedDuration, Timestamp};

use crate::support::{Gateway, wait_until};
use crate::{CONFIG, json, profile, told};

const LUKEWARM: &str = "when = 'highest(temperature, 7d) < 50'";

/// Imports eight days of two taps, of which only `flushed` was hot once, three days ago.
fn import_week(gateway: &Gateway) {
    let row = |halves: i64| {
        let time = Timestamp::now() - SignedDuration::from_mins(halves * 30);
        let hot = if halves == 144 { 60 } else { 20 };
        format!("{time},flushed,{hot}\n{time},unused,20\n")
    };
    gateway.write(
        "week.csv",
        "time,sensor,temperature\n".to_owned() + &String::from_iter((1..384).rev().map(row)),
    );
    assert!(gateway.output(&["import", "week.csv"]).status.success());
}

fn values(gateway: &Gateway) -> Vec<serde_json::Value> {
    let explained = json(gateway, &["explain", "ada/lukewarm"]);
    let sensors = explained["sensors"].as_array().into_iter().flatten();
    sensors.map(|sensor| sensor["comparisons"][0]["value"].clone()).collect()
}

#[test]
fn a_new_profile_fills_from_the_archive_and_a_kill_loses_nothing() {
    let mut gateway = Gateway::new(CONFIG);
    import_week(&gateway);
    gateway.run();
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/flushed", r#"{"temperature":21}"#);
    client.publish("eaves/in/unused", r#"{"temperature":21}"#);
    gateway.write("profiles/new.toml", profile("lukewarm", LUKEWARM));
    let raised = client.next_json();
    assert_eq!((&raised["kind"], &raised["sensor"]), (&"raised".into(), &"unused".into()));
    wait_until("both windows are full", || values(&gateway) == ["21 °C", "60 °C"]);

    gateway.kill();
    gateway.run();
    assert_eq!(values(&gateway), ["21 °C", "60 °C"]);
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/unused", r#"{"temperature":55}"#);
    assert_eq!(told(&client), "lukewarm cleared");
}

#[test]
fn an_import_fills_the_windows_of_a_running_gateway() {
    let gateway = Gateway::start(&(CONFIG.to_owned() + &profile("lukewarm", LUKEWARM)));
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/unused", r#"{"temperature":21}"#);
    wait_until("the sensor is there", || values(&gateway).len() == 1);
    import_week(&gateway);
    assert_eq!(told(&client), "lukewarm raised");
}

#[test]
fn a_replay_of_the_last_day_has_the_week_before_in_its_windows() {
    let gateway = Gateway::new(&(CONFIG.to_owned() + &profile("lukewarm", LUKEWARM)));
    import_week(&gateway);
    let raised = json(&gateway, &["replay", "--since", "12h"]);
    assert_eq!((&raised["kind"], &raised["sensor"]), (&"raised".into(), &"unused".into()));
}
