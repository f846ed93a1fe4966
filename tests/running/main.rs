//! `eaves run` as its operator meets it: reloading, status, watching, recording and stopping.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod discovery;
mod edits;
mod slips;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod troubles;
mod units;
mod windows;

use std::fs::File;

use serde_json::Value;
use support::{Client, Gateway, Process, Signal, wait_for, wait_until};

const CONFIG: &str = "[gateway]\nid = 'north'\nprofiles = ['profiles/*.toml']\n";

fn profile(id: &str, keys: &str) -> String {
    format!("[[profile]]\nid = '{id}'\noccupant = 'ada'\n{keys}\n")
}

fn told(client: &Client) -> String {
    let told = client.next_json();
    format!("{} {}", told["profile"].as_str().unwrap(), told["kind"].as_str().unwrap())
}

fn json(gateway: &Gateway, arguments: &[&str]) -> Value {
    serde_json::from_slice(&gateway.output(&[arguments, &["--json"]].concat()).stdout).unwrap()
}

#[test]
fn a_reload_keeps_what_is_unchanged_and_a_broken_edit_changes_nothing() {
    let (warm, slow) = (
        profile("warm", "when = 'temperature > 26'"),
        profile("slow", "when = 'temperature > 26'\nfor = '1h'"),
    );
    let gateway = Gateway::start(&format!("{CONFIG}{warm}{slow}"));
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/desk", r#"{"temperature":30}"#);
    assert_eq!(told(&client), "warm raised");
    let due = || {
        json(&gateway, &["explain", "ada/slow"])["sensors"][0]["due"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    let first_due = due();

    gateway.write("profiles/new.toml", profile("hot", "when = 'temperature > 28'"));
    assert_eq!(told(&client), "hot raised");
    gateway.write("profiles/new.toml", profile("hot", "when = 'temperature >'"));
    gateway.wait_for_log("profiles/new.toml:4:");
    assert!(json(&gateway, &["status"])["troubles"][0].as_str().unwrap().contains("not in force"));

    // A changed profile that still holds is not announced again.
    gateway.write("profiles/new.toml", profile("hot", "when = 'temperature > 29'"));
    wait_until("it is in force", || {
        json(&gateway, &["explain", "ada/hot"])["when"] == "temperature > 29"
    });
    gateway.configure(&format!("{CONFIG}stale_after = '1h'\n{slow}[sensor.desk]\nzone = 'a'\n"));
    gateway.signal(Signal::HUP);
    assert_eq!(told(&client), "warm lapsed");
    gateway.wait_for_log("`stale_after` under [gateway] needs a restart");
    client.publish("eaves/in/desk", r#"{"temperature":28.5}"#);
    assert_eq!(
        client.next_json()["message"],
        "Hot (cleared): desk in a reports temperature 28.5 °C."
    );
    assert!(due().duration_since(first_due).abs().as_millis() < 300, "the timer began anew");
}

#[test]
fn status_shows_sensors_refusals_and_what_is_raised() {
    let gateway = Gateway::start(
        &(profile("gone", "when = 'not online'") + "[sensor.never]\nstale_after = '1s'\n"),
    );
    let client = gateway.client(&["eaves/status/north"]);
    assert_eq!(client.next_json()["online"], true);
    for payload in ["{\"temperature\":", "\x1b[2J", r#"{"temperature":21}"#] {
        client.publish("eaves/in/desk", payload);
    }
    let status = wait_for("one is heard and one silent", || {
        Some(json(&gateway, &["status"]))
            .filter(|status| status["counts"]["online"] == 1 && status["counts"]["silent"] == 1)
    });
    assert_eq!(
        (&status["raised"][0]["sensor"], &status["ailing"][0]["sensor"]),
        (&"never".into(), &"never".into())
    );
    let refused = status["sources"][0]["refused"].as_array().unwrap().iter();
    assert_eq!(refused.map(|cause| cause["count"].as_u64().unwrap()).sum::<u64>(), 2);
    let shown = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!(shown.contains("1 online, 1 silent") && shown.contains("ada/gone"), "{shown}");
    assert!(!(shown + &gateway.log()).contains('\x1b'));

    assert!(gateway.output(&["sensor", "forget", "desk"]).status.success());
    assert_eq!(json(&gateway, &["sensor", "list"])["sensors"].as_array().unwrap().len(), 1);
}

#[test]
fn what_is_watched_live_is_what_its_recording_replays_to() {
    let mut gateway = Gateway::new(
        &(profile("warm", "when = 'temperature > 26'") + "[mqtt]\npublish_events = true\n"),
    );
    gateway.run_with(gateway.command(&["run", "--record", "readings.jsonl"]));
    let file = |name| File::create(gateway.path(name)).unwrap();
    let read = |name| std::fs::read_to_string(gateway.path(name)).unwrap();
    let _watch = Process(
        gateway
            .command(&["watch", "ada", "--json"])
            .stdout(file("watched"))
            .stderr(file("said"))
            .spawn()
            .unwrap(),
    );
    wait_until("it watches", || read("said").contains("Watching"));

    let client = gateway.client(&["eaves/events/#"]);
    for temperature in [27, 20] {
        client.publish("eaves/in/desk", format!(r#"{{"temperature":{temperature}}}"#));
        assert_eq!(client.next_json()["temperature"], temperature);
    }
    wait_until("both are shown", || read("watched").matches('\n').count() == 2);
    let watched = read("watched");
    assert!(gateway.stop().success());
    let replayed = String::from_utf8(gateway.output(&["replay", "readings.jsonl"]).stdout).unwrap();
    // Each run has its own clock, and names notifications and alerts by it.
    let without_clock = |lines: &str| {
        let mut told: Vec<serde_json::Map<_, _>> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(told[0]["alert"], told[1]["alert"]);
        for key in ["id", "time", "alert"] {
            told.iter_mut().for_each(|notification| _ = notification.remove(key).unwrap());
        }
        told
    };
    assert_eq!(without_clock(&replayed), without_clock(&watched));
}

#[test]
fn either_signal_stops_it_cleanly_however_deep_its_state_lies() {
    let mut gateway = Gateway::new(&format!("[gateway]\nstate_dir = '{}'\n", "deep/".repeat(30)));
    for signal in [Signal::INT, Signal::TERM] {
        gateway.run();
        assert!(gateway.output(&["status"]).status.success());
        gateway.signal(signal);
        assert!(gateway.wait().success());
        let asked = gateway.output(&["status"]);
        assert_eq!(asked.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&asked.stderr).contains("no gateway is running"));
    }
}

#[test]
fn the_demo_rains_on_open_windows_even_when_its_port_is_taken() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut demo = Gateway::new("");
    demo.spawn(demo.command(&["demo", "--port", &taken.local_addr().unwrap().port().to_string()]));
    wait_until("it has rained", || demo.stdout().contains("It is raining and the window"));
    let said = demo.stdout();
    let after = |mark: &str| said.split(mark).nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(said.contains("1000 sensors and 10000 profiles"), "{said}");
    let status = || json(&demo, &["-c", after(" -c "), "status"]);
    wait_until("all are heard", || status()["counts"]["online"] == 1000);
    assert!(
        status()["sources"].as_array().unwrap()[..3]
            .iter()
            .all(|source| source["readings"].as_u64() > Some(0))
    );
    let subscriber = Client::connect(after(" -p ").parse().unwrap(), &["eaves/notify/#"]);
    assert_eq!(subscriber.next_json()["gateway"], "demo");
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
    assert!(!std::path::Path::new(after(" -c ")).exists());
}

#[test]
fn a_tip_that_is_sent_again_with_qos_2_counts_once() {
    use std::io::{Read, Write};

    let profile = "[[profile]]\nid = 'tip'\noccupant = 'ada'\nwhen = 'rain > 0'\nnotify = 'every'";
    let gateway = Gateway::start(profile);
    let ada = gateway.client(&["eaves/notify/#"]);
    let connect = (0x10, &b"\0\x04MQTT\x04\0\0\x3c\0\x05gauge"[..]);
    let (tip, release) = (&b"\0\x0aeaves/in/a\0\x01{\"rain\":0.2}"[..], (0x62, &b"\0\x01"[..]));
    // The first connection breaks before the release. After that, the packet id is free again.
    for packets in [&[connect, (0x34, tip)][..], &[connect, (0x3c, tip), release, (0x34, tip)]] {
        let mut gauge = std::net::TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
        gauge.set_read_timeout(Some(support::PATIENCE)).unwrap();
        for (kind, body) in packets {
            gauge.write_all(&[&[*kind, body.len() as u8][..], body].concat()).unwrap();
            gauge.read_exact(&mut [0; 4]).unwrap();
        }
    }
    ada.publish("eaves/in/b", r#"{"rain":0.2}"#);
    assert_eq!([(); 3].map(|()| ada.next_json()["sensor"].clone()), ["a", "a", "b"]);
}

#[test]
fn a_renamed_device_takes_its_values_along_and_leaves_no_sensor_behind() {
    let config = |gauge: &str, window: &str| {
        let open = profile("open", "zone = 'office'\nwhen = 'open'");
        let sources = "[[source]]\nformat = 'zigbee2mqtt'\n[[source]]\ntopic = 'gauge'\n";
        format!("{CONFIG}{open}{sources}sensor = '{gauge}'\n{window}")
    };
    let window = |name: &str| format!("[sensor.{name}]\ndevice = 'Window 1'\nzone = 'office'\n");
    let sensors = |gateway: &Gateway| {
        let listed = String::from_utf8(gateway.output(&["sensor", "list"]).stdout).unwrap();
        let names = listed.lines().skip(1).map(|line| line.split("  ").next().unwrap().to_owned());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    };
    let mut gateway = Gateway::start(&config("gauge-1", ""));
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("gauge", r#"{"rain_total":3}"#);
    client.publish("zigbee2mqtt/Window 1", r#"{"contact":false}"#);
    assert_eq!(sensors(&gateway), ["Window 1", "gauge-1"]);

    gateway.configure(&config("gauge-1", &window("window")));
    assert_eq!(told(&client), "open raised");
    assert_eq!(sensors(&gateway), ["gauge-1", "window"]);

    gateway.stop();
    gateway.configure(&config("roof", &window("office-window")));
    gateway.run();
    assert_eq!(sensors(&gateway), ["office-window", "roof"]);
    let raised = &json(&gateway, &["explain", "ada/open"])["sensors"][0];
    assert_eq!(raised["standing"], "raised", "{raised}");
}
