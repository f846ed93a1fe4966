//! Is every step of an escalation sent, and under one id, wherever the gateway is killed?

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Client, Gateway, Mosquitto, wait_until};
use crate::{COLD, WARM};

const FROST: &str = r#"
[[profile]]
id = "frost"
occupant = "ada"
when = "temperature < 5"
escalate = [{ after = "1s", to = "bo" }, { after = "2s", to = "cy" }, { after = "1h", to = "di" }]
"#;
const SENSORS: usize = 20;

/// The ids under which each occupant has got each kind, by sensor.
#[derive(Default)]
struct Received(BTreeMap<(String, String), BTreeSet<String>>);

impl Received {
    fn take(&mut self, client: &Client) {
        for message in client.drain() {
            let it: Value = serde_json::from_slice(&message.payload).unwrap();
            let text = |key: &str| it[key].as_str().unwrap().to_owned();
            let what = format!("{} {}", text("occupant"), text("kind"));
            assert_eq!(it["owner"].as_str(), (it["occupant"] != "ada").then_some("ada"));
            self.0.entry((what, text("sensor"))).or_default().insert(text("id"));
        }
    }

    fn count(&self, what: &str) -> usize {
        self.0.keys().filter(|(known, _)| known == what).count()
    }
}

/// Kills the gateway as soon as each stage has begun, and again once it is complete.
fn escalate_through_kills(mut gateway: Gateway, port: u16) {
    let watcher = Client::persistent(port, "watcher", &["eaves/notify/#"]);
    let (sender, mut received) = (Client::connect(port, &[]), Received::default());
    let report = |payload| {
        (0..SENSORS).for_each(|n| {
            sender.publish(&format!("eaves/in/s{n}"), payload);
            // So that a step falls due for some sensors before the kill, and for others after it.
            std::thread::sleep(Duration::from_millis(5));
        })
    };
    let stages: [(&str, &dyn Fn()); 5] = [
        ("ada raised", &|| report(COLD)),
        ("bo escalated", &|| ()),
        ("cy escalated", &|| ()),
        ("ada acknowledged", &|| sender.publish("eaves/ack/cy/frost", r#"{"note":"Mine"}"#)),
        ("bo cleared", &|| report(WARM)),
    ];
    for (what, begin) in stages {
        begin();
        for wanted in [1, SENSORS] {
            wait_until(what, || {
                received.take(&watcher);
                received.count(what) >= wanted
            });
            gateway.kill();
            gateway.run();
        }
    }
    let endings = ["ada", "bo", "cy"]
        .map(|it| ["acknowledged", "cleared"].map(|kind| format!("{it} {kind}")));
    wait_until("all have heard all", || {
        received.take(&watcher);
        endings.iter().flatten().all(|what| received.count(what) == SENSORS)
    });
    assert_eq!(received.0.len(), (3 + 6) * SENSORS);
    assert_eq!(received.0.iter().find(|(_, ids)| ids.len() > 1), None);
}

#[test]
fn with_the_embedded_broker() {
    let gateway = Gateway::start(FROST);
    let port = gateway.port;
    escalate_through_kills(gateway, port);
}

#[test]
#[ignore = "needs Mosquitto"]
fn with_mosquitto() {
    let mosquitto = Mosquitto::start();
    escalate_through_kills(Gateway::start(&(mosquitto.mqtt_table() + FROST)), mosquitto.port);
}
