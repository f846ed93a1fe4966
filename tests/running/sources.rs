//! Sources that change on a reload, and sources with a broker of their own.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Client, Gateway, Line, Mosquitto, wait_until};
use crate::{json, profile};

const ID: &str = "[gateway]\nid = 'north'\n";

fn log() -> String {
    profile("log", "when = 'co2 > 0'\nnotify = 'every'")
}

fn heard(ada: &Client) -> String {
    let told = ada.next_json();
    format!("{} {}", told["sensor"].as_str().unwrap(), told["values"]["co2"])
}

fn source(gateway: &Gateway, label: &str) -> Value {
    let status = json(gateway, &["status"]);
    let mut sources = status["sources"].as_array().unwrap().iter();
    sources.find(|it| it["source"].as_str().unwrap().contains(label)).cloned().unwrap_or_default()
}

fn troubles(gateway: &Gateway) -> String {
    json(gateway, &["status"])["troubles"].to_string()
}

#[test]
fn sources_come_change_and_go_on_a_reload_and_the_others_are_not_disturbed() {
    let mut gateway = Gateway::new("");
    let (ports, base) = ([gateway.path("tty0"), gateway.path("tty1")], ID.to_owned() + &log());
    let [mut first, mut second] = ports.each_ref().map(|port| Line::at(port));
    let csv = |port: usize, keys: &str| {
        format!(
            "[[source]]\nserial = {:?}\nformat = 'csv'\nsensor = 's{port}'\n{keys}\n",
            ports[port]
        )
    };
    let topic = |level: &str| format!("[[source]]\ntopic = '{level}/{{sensor}}'\n");
    gateway.configure(&(base.clone() + &csv(0, "") + &topic("old")));
    gateway.run();
    let ada = gateway.client(&["eaves/notify/#"]);
    wait_until("the port is open", || source(&gateway, "tty0")["state"] == "connected");
    // A device sends its header only once.
    first.write("\nco2,humidity\n401,50\n");
    assert_eq!(heard(&ada), "s0 401");

    gateway.configure(&(base.clone() + &topic("new") + &csv(1, "") + &csv(0, "zone = 'lab'")));
    wait_until("the new port is open", || source(&gateway, "tty1")["state"] == "connected");
    first.write("402,50\n");
    let told = ada.next_json();
    assert_eq!((&told["values"]["co2"], &told["zone"]), (&402.into(), &"lab".into()));
    second.write("\nco2,humidity\n403,50\n");
    assert_eq!(heard(&ada), "s1 403");
    ada.publish("old/desk", r#"{"co2":404}"#);
    ada.publish("new/desk", r#"{"co2":405}"#);
    assert_eq!(heard(&ada), "desk 405");
    let kept = source(&gateway, "tty0");
    assert_eq!((&kept["state"], &kept["readings"]), (&"connected".into(), &2.into()));
    assert_eq!(gateway.log().matches(&format!("reading {}", ports[0].display())).count(), 1);

    gateway.configure(&(base + &topic("new") + &csv(1, "")));
    wait_until("the first port is given up", || source(&gateway, "tty0").is_null());
    first.write("406,50\n");
    second.write("407,50\n");
    assert_eq!(heard(&ada), "s1 407");
    assert_eq!(troubles(&gateway), "[]");
}

fn source_at(broker: &Mosquitto, level: &str) -> String {
    format!("[[source]]\nurl = '{}'\ntopic = '{level}/{{sensor}}'\n", broker.url())
}

#[test]
#[ignore = "needs mosquitto"]
fn a_source_hears_only_its_own_broker_and_shows_when_that_is_away() {
    let mut broker = Mosquitto::start();
    let base = format!("{ID}{}[[source]]\ntopic = 'near/{{sensor}}'\n", log());
    let mut gateway = Gateway::start(&base);
    gateway.configure(&(base.clone() + &source_at(&broker, "far")));
    wait_until("it is connected", || source(&gateway, "far/")["state"] == "connected");
    let (ada, device) = (gateway.client(&["eaves/notify/#"]), broker.client(&[]));
    ada.publish("far/a", r#"{"co2":401}"#);
    ada.publish("near/b", r#"{"co2":402}"#);
    assert_eq!(heard(&ada), "b 402");
    for (topic, payload) in [
        ("near/c", r#"{"co2":403}"#),
        ("eaves/in/d", r#"{"co2":404}"#),
        ("eaves/pause/ada", "1h"),
        ("far/e", r#"{"co2":405}"#),
    ] {
        device.publish(topic, payload);
    }
    assert_eq!(heard(&ada), "e 405");

    broker.stop();
    wait_until("it is disconnected", || source(&gateway, "far/")["state"] == "disconnected");
    assert_eq!(source(&gateway, "near/")["state"], "listening");
    assert_eq!(troubles(&gateway).matches(&broker.url()).count(), 1, "{}", troubles(&gateway));
    let doctor = gateway.output(&["doctor"]);
    assert!(
        !doctor.status.success() && String::from_utf8_lossy(&doctor.stdout).contains(&broker.url())
    );
    broker.run();
    wait_until("the trouble is over", || troubles(&gateway) == "[]");
    gateway.stop();
    let doctor = String::from_utf8(gateway.output(&["doctor"]).stdout).unwrap();
    assert!(doctor.contains(&format!("{} lets the gateway in", broker.url())), "{doctor}");
}

#[test]
#[ignore = "needs mosquitto"]
fn each_reading_from_a_sources_broker_counts_once_through_kills() {
    const READINGS: u64 = 400;
    let broker = Mosquitto::start();
    let mut gateway = Gateway::start(&(ID.to_owned() + &log() + &source_at(&broker, "far")));
    wait_until("it is connected", || source(&gateway, "far/")["state"] == "connected");
    let (ada, device) =
        (Client::persistent(gateway.port, "ada", &["eaves/notify/#"]), broker.client(&[]));
    // Delivery is at least once, so what counts is the id.
    let mut matches = BTreeMap::new();
    let mut hear_until = |co2: u64| {
        while !matches.values().any(|heard| *heard >= co2) {
            let told = ada.next_json();
            matches.insert(told["id"].to_string(), told["values"]["co2"].as_u64().unwrap());
        }
    };
    for co2 in 1..=READINGS {
        device.send(
            "far/air",
            format!(r#"{{"co2":{co2}}}"#),
            eaves::io::mqtt::PublishMode::AtLeastOnce,
        );
        if co2 % 100 == 50 {
            hear_until(co2 - 49);
            gateway.kill();
            gateway.run();
        }
    }
    hear_until(READINGS);
    let mut values = Vec::from_iter(matches.into_values());
    values.sort_unstable();
    assert_eq!(values, Vec::from_iter(1..=READINGS));
}

#[test]
fn a_broker_that_cannot_work_is_an_error_that_says_why() {
    let source = "[[source]]\ntopic = 'a/{sensor}'\n";
    let url = "url = 'mqtt://127.0.0.1'\n";
    for (config, cause) in [
        (format!("{source}username = 'a'"), "`url`, which is missing"),
        (format!("{source}client_id = 'a'"), "`url`, which is missing"),
        (format!("{source}{url}{source}{url}client_id = 'a'"), "share a connection"),
        (format!("[[source]]\nserial = '/dev/null'\nsensor = 'a'\n{url}"), "`url`"),
    ] {
        let check = Gateway::new(&config).output(&["check"]);
        let said = String::from_utf8([check.stdout, check.stderr].concat()).unwrap();
        assert!(!check.status.success() && said.contains(cause), "{config}: {said}");
    }
}
