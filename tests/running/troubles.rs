//! Is all that keeps alarms from being raised or delivered a trouble, and only while it lasts?

use eaves::io::mqtt::PublishMode;
use serde_json::json;

use super::support::{Client, Gateway, free_port, wait_for, wait_until};
use super::{json, profile};

fn troubles(gateway: &Gateway) -> String {
    wait_for("it answers", || {
        let status = gateway.output(&["status", "--json"]).stdout;
        Some(serde_json::from_slice::<serde_json::Value>(&status).ok()?["troubles"].to_string())
    })
}

fn wait_for_count(status_topic: &Client, count: usize) {
    while status_topic.next_json()["troubles"] != count {}
}

#[test]
fn a_source_whose_every_message_is_refused_is_a_trouble_until_one_is_understood() {
    let gateway = Gateway::start("");
    let client = gateway.client(&["eaves/status/north"]);
    let (good, bad) = (r#"{"temperature":21}"#, "T=21");
    for count in [1, 3] {
        assert_eq!(troubles(&gateway), "[]");
        (0..count).for_each(|_| client.publish("eaves/in/desk", bad));
        wait_for_count(&client, 1);
        assert!(troubles(&gateway).contains("nothing from eaves/in/{sensor} is understood"));
        assert!(troubles(&gateway).contains("check its `format`"));
        client.publish("eaves/in/desk", good);
        wait_for_count(&client, 0);
    }
    [bad, bad, good, bad].iter().for_each(|payload| client.publish("eaves/in/desk", payload));
    assert_eq!(troubles(&gateway), "[]");
}

#[test]
fn mqtt_sources_are_disconnected_while_the_broker_is_down() {
    let port = free_port();
    let mut gateway = Gateway::new(&format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'"));
    gateway.spawn(gateway.command(&["run"]));
    assert!(troubles(&gateway).starts_with("[\"no connection to"));
    let state = || json(&gateway, &["status"])["sources"][0]["state"].clone();
    assert_eq!(state(), "disconnected");
    let _broker = Gateway::start(&format!(
        "[broker]\nlisten = '127.0.0.1:{port}'\n[gateway]\nid = 'b'\n[mqtt]\nprefix = 'b'"
    ));
    wait_until("it listens", || state() == "listening");
    assert_eq!(troubles(&gateway), "[]");
}

#[test]
fn the_limit_of_sensors_is_a_trouble_until_there_is_room_again() {
    let gateway = Gateway::start("[[source]]\ntopic = 'many'");
    let client = gateway.client(&[]);
    let readings = Vec::from_iter(0..eaves::sensors::MAX_SENSORS);
    for some in readings.chunks(1000) {
        let some = some.iter().map(|n| json!({"sensor": format!("s{n}"), "open": false}));
        client.send(
            "many",
            serde_json::Value::from_iter(some).to_string(),
            PublishMode::AtLeastOnce,
        );
    }
    wait_until("it is full", || troubles(&gateway).contains("100000 sensors"));
    assert!(gateway.output(&["sensor", "forget", "s0"]).status.success());
    assert_eq!(troubles(&gateway), "[]");
}

#[test]
fn dropped_messages_are_shown_against_the_occupant_who_lost_them() {
    let every = format!("when = 'open'\nnotify = 'every'\nmessage = '{}'", "x".repeat(500));
    let gateway = Gateway::start(&(profile("a", &every) + "[mqtt]\noutbox_megabytes = 1\n"));
    drop(Client::persistent(gateway.port, "ada", &["eaves/notify/ada/#"]));
    let client = gateway.client(&[]);
    for n in 0..3000 {
        client.send(&format!("eaves/in/s{n}"), r#"{"open":true}"#, PublishMode::AtLeastOnce);
    }
    wait_until("some are dropped", || troubles(&gateway).contains("messages for ada were dropped"));
    let shown = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!(shown.split("DROPPED FOR").nth(1).unwrap().contains("\nada "), "{shown}");
}
