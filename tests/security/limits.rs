use std::process::Command;

use eaves::io::mqtt::PublishMode;

use crate::support::{Gateway, Mosquitto, memory};
use crate::{PROFILES, WARM};

const MEGABYTE: u64 = 1 << 20;

#[test]
#[ignore = "needs mosquitto and mosquitto-clients"]
fn an_oversized_retained_message_is_skipped_without_being_held() {
    let mosquitto = Mosquitto::start();
    let mut gateway = Gateway::start(&format!("{PROFILES}{}", mosquitto.mqtt_table()));
    let usual = memory(gateway.pid()).peak;
    gateway.stop();
    gateway.write("huge", vec![b'x'; 64 << 20]);
    let mut publish = Command::new("mosquitto_pub");
    publish.args(["-h", "127.0.0.1", "-p", &mosquitto.port.to_string(), "-q", "1", "-r"]);
    assert!(
        publish
            .args(["-t", "eaves/in/huge", "-f"])
            .arg(gateway.path("huge"))
            .status()
            .unwrap()
            .success()
    );

    gateway.run();
    let client = mosquitto.client(&["eaves/notify/ada/#"]);
    client.publish("eaves/in/desk", WARM);
    assert_eq!(client.next_json()["sensor"], "desk");
    gateway.wait_for_log("eaves/in/huge");
    assert!(memory(gateway.pid()).peak < usual + 8 * MEGABYTE);
    assert!(!gateway.log().contains("no connection"));
}

#[test]
fn a_flood_of_retained_junk_neither_stops_others_nor_fills_memory() {
    let gateway = Gateway::start(PROFILES);
    let (flooder, client) = (gateway.client(&[]), gateway.client(&["eaves/notify/ada/#"]));
    let (usual, junk) = (memory(gateway.pid()).peak, vec![b'x'; 100_000]);
    for n in 0..1500 {
        flooder.send(&format!("eaves/in/junk-{n}"), &junk, PublishMode::Retained);
    }
    client.publish("eaves/in/desk", WARM);
    assert_eq!(client.next_json()["sensor"], "desk");
    flooder.publish("eaves/in/last", WARM);
    assert_eq!(client.next_json()["sensor"], "last");
    assert!(memory(gateway.pid()).peak < usual + 75 * MEGABYTE);
    assert!(gateway.log().lines().count() < 100);
}

#[test]
fn a_filter_of_over_a_kilobyte_is_refused() {
    let (gateway, long) = (Gateway::start(""), "x".repeat(1025));
    assert_eq!(gateway.client(&[&long[1..], &long]).refused, [long]);
}

#[test]
fn names_from_outside_reach_no_topic_and_no_terminal() {
    let gateway = Gateway::start(&format!("{PROFILES}[[source]]\ntopic = 'raw'\nformat = 'json'"));
    let client = gateway.client(&["eaves/notify/#", "eaves/replies/#"]);
    for name in [r"a/b", r"#", r"..", r"\u001b[2J", r"x\nERROR forged", r"\u202e"] {
        client.publish("raw", format!(r#"{{"sensor":"{name}","temperature":30}}"#));
        client.publish("raw", format!(r#"{{"sensor":"z","zone":"/{name}","{name}":1}}"#));
    }
    client.publish("raw", r#"{"sensor":"desk","temperature":30}"#);
    assert_eq!(client.next_json()["sensor"], "desk");
    let shown = [gateway.log().into_bytes(), gateway.output(&["status"]).stdout].concat();
    let shown = String::from_utf8(shown).unwrap();
    assert!(!shown.contains(['\x1b', '\u{202e}']) && !shown.contains("\nERROR forged"), "{shown}");
}
