//! Does a running gateway subscribe to what is announced, and leave its own announcements alone?

use super::json;
use super::support::{Client, Gateway, Mosquitto};

const SITE: &str = "[[source]]\nformat = 'discovery'\n[home_assistant]\n\
    [[profile]]\nid = 'warm'\noccupant = 'ada'\nwhen = 'temperature > 26'\n";

fn an_announced_device_is_read(mut gateway: Gateway, port: u16) {
    let ada = Client::persistent(port, "ada", &["eaves/notify/#"]);
    let own_announcements = Client::connect(port, &["homeassistant/sensor/+/+/config"]);
    ada.publish_retained("loft/t", "30");
    ada.publish(
        "homeassistant/sensor/loft/config",
        r#"{"~":"loft","stat_t":"~/t","dev_cla":"temperature","unit_of_meas":"°C",
            "dev":{"ids":"1","name":"Loft"}}"#,
    );
    let told = ada.next_json();
    assert_eq!((&told["sensor"], &told["kind"]), (&"Loft".into(), &"raised".into()));
    own_announcements.next();

    gateway.kill();
    gateway.run();
    Client::connect(port, &[]).publish("loft/t", "20");
    while ada.next_json()["kind"] != "cleared" {}
    let status = json(&gateway, &["status"]);
    assert_eq!(status["sources"][0]["refused"], serde_json::json!([]), "{status}");
    let listed = String::from_utf8(gateway.output(&["sensor", "list", "--json"]).stdout).unwrap();
    assert_eq!(listed.matches("\"health\"").count(), 1, "{listed}");
}

#[test]
#[cfg(feature = "broker")]
fn on_the_embedded_broker() {
    let gateway = Gateway::start(&format!("[broker]\nlisten = '127.0.0.1:{{port}}'\n{SITE}"));
    let port = gateway.port;
    an_announced_device_is_read(gateway, port);
}

#[test]
#[ignore = "needs Mosquitto"]
fn on_mosquitto() {
    let mosquitto = Mosquitto::start();
    an_announced_device_is_read(Gateway::start(&(mosquitto.mqtt_table() + SITE)), mosquitto.port);
}
