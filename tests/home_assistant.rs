//! Home Assistant's discovery, as a client of the real binary's broker sees it.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod support;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use support::{Client, Gateway, Mosquitto, wait_until};

const WARM: &str =
    "[[profile]]\nid = 'warm'\noccupant = ['ada', 'bob']\nwhen = 'temperature > 26'\n";
const FILTERS: [&str; 3] = ["homeassistant/+/+/+/config", "eaves/ha/#", "eaves/status/#"];
const DESK: &str = "eaves/ha/north/sensor/desk";
const TEMPERATURE: &str = "homeassistant/sensor/eaves-north/sensor__desk__temperature/config";
const PROFILE: &str = "homeassistant/binary_sensor/eaves-north/profile__ada__warm/config";
const PROFILE_STATE: &str = "eaves/ha/north/profile/ada/warm";

/// The latest payload of each topic; null after an empty one.
struct Watcher {
    client: Client,
    seen: BTreeMap<String, Value>,
}

impl Watcher {
    fn at(port: u16) -> Watcher {
        Watcher { client: Client::connect(port, &FILTERS), seen: BTreeMap::new() }
    }

    #[track_caller]
    fn until(&mut self, topic: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_until(&format!("{topic} is as expected"), || {
            for message in self.client.drain() {
                let payload = serde_json::from_slice(&message.payload).unwrap_or_default();
                self.seen.insert(message.topic, payload);
            }
            self.seen.get(topic).is_some_and(&holds)
        });
        self.seen[topic].clone()
    }

    #[track_caller]
    fn get(&mut self, topic: &str) -> Value {
        self.until(topic, Value::is_object)
    }

    fn mentions(&self, word: &str) -> bool {
        self.seen.iter().any(|(topic, payload)| topic.contains(word) && !payload.is_null())
    }
}

#[test]
fn readings_become_entities_with_their_classes_and_units() {
    let gateway = Gateway::start("[home_assistant]\n[attribute.pm25]\nunit = 'µg/m³'\n");
    let mut watcher = Watcher::at(gateway.port);
    let reading =
        json!({"zone": "a/1", "temperature": 21.5, "rain_total": 3, "open": true, "pm25": 7});
    watcher.client.publish("eaves/in/desk", reading.to_string());
    let document = watcher.get(TEMPERATURE);
    assert_eq!(document["unique_id"], "eaves-north__sensor__desk__temperature");
    assert_eq!(
        (&document["state_topic"], &document["availability_mode"]),
        (&json!(DESK), &json!("all"))
    );
    let available = [0, 1].map(|n| document["availability"][n]["topic"].clone());
    assert_eq!(available, ["eaves/status/north", DESK]);
    assert_eq!(document["device"]["suggested_area"], "a/1");
    for (component, attribute, expected) in [
        ("sensor", "temperature", json!(["temperature", "°C", "measurement"])),
        ("sensor", "rain_total", json!(["precipitation", "mm", "total_increasing"])),
        ("sensor", "pm25", json!([null, "µg/m³", "measurement"])),
        ("binary_sensor", "open", json!(["opening", null, null])),
        ("binary_sensor", "faulty", json!(["problem", null, null])),
    ] {
        let topic =
            format!("homeassistant/{component}/eaves-north/sensor__desk__{attribute}/config");
        let document = watcher.get(&topic);
        let found =
            ["device_class", "unit_of_measurement", "state_class"].map(|key| &document[key]);
        assert_eq!(json!(found), expected);
    }
    let readings = &watcher.get(DESK)["readings"];
    assert_eq!((&readings["temperature"], &readings["open"]), (&json!(21.5), &json!("ON")));
}

#[test]
fn only_chosen_zones_and_profiles_are_shown() {
    let gateway =
        Gateway::start(&format!("{WARM}[home_assistant]\nzones = 'a'\nprofiles = 'ada/*'"));
    let mut watcher = Watcher::at(gateway.port);
    watcher.client.publish("eaves/in/bed", r#"{"zone":"ab","temperature":20}"#);
    watcher.client.publish("eaves/in/desk", r#"{"zone":"a/1","temperature":30}"#);
    let state = watcher.until(PROFILE_STATE, |state| state["state"] == "ON");
    assert_eq!(state["details"], json!({"count": 1, "sensors": ["desk"], "paused": false}));
    watcher.get(TEMPERATURE);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":20}"#);
    watcher.until(PROFILE_STATE, |state| state["state"] == "OFF");
    assert!(!watcher.mentions("bed") && !watcher.mentions("bob"));
}

#[test]
fn silence_is_no_all_clear_and_costs_no_entity_even_across_a_restart() {
    let silent = "[sensor.desk]\nstale_after = '4s'\n[home_assistant]\nprofiles = '*/warm'";
    let mut gateway = Gateway::start(&format!("{WARM}{silent}"));
    let mut watcher = Watcher::at(gateway.port);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":30}"#);
    watcher.until(PROFILE_STATE, |state| state["state"] == "ON");
    let state = watcher.until(DESK, |state| state["health"] == "silent");
    assert_eq!(state["readings"], json!({"online": "OFF", "faulty": "OFF"}));
    watcher.until(PROFILE_STATE, |state| state["state"].is_null());
    gateway.stop();
    gateway.run();
    let mut watcher = Watcher::at(gateway.port);
    watcher.get(TEMPERATURE);
    assert_eq!(watcher.get(PROFILE_STATE)["state"], Value::Null);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":20}"#);
    watcher.until(PROFILE_STATE, |state| state["state"] == "OFF");
}

#[test]
fn the_silence_of_any_raised_sensor_is_no_all_clear() {
    let silent = "[sensor.last]\nstale_after = '3s'\n[home_assistant]\nprofiles = 'ada/warm'";
    let gateway = Gateway::start(&format!("{WARM}{silent}"));
    let mut watcher = Watcher::at(gateway.port);
    let report = |watcher: &Watcher, sensor: &str, degrees: u8| {
        let reading = json!({ "temperature": degrees }).to_string();
        watcher.client.publish(&format!("eaves/in/{sensor}"), reading);
    };
    let others = || (0..30).map(|number| format!("s{number}"));
    // A profile's state lists only the first twenty sensors.
    others().for_each(|sensor| report(&watcher, &sensor, 30));
    report(&watcher, "last", 30);
    watcher.until("eaves/ha/north/sensor/last", |state| state["health"] == "silent");
    others().for_each(|sensor| report(&watcher, &sensor, 20));
    let state = watcher
        .until(PROFILE_STATE, |state| state["details"]["count"] == 0 && state["state"] != "OFF");
    assert_eq!(state["state"], Value::Null);
    report(&watcher, "last", 20);
    watcher.until(PROFILE_STATE, |state| state["state"] == "OFF");
}

#[test]
fn the_silence_of_a_sensor_in_a_while_is_no_all_clear() {
    let rest = "while = [{ sensor = 'gauge', when = 'rain_rate > 1' }]\n\
                [sensor.gauge]\nstale_after = '3s'\n[home_assistant]\nprofiles = 'ada/warm'";
    let gateway = Gateway::start(&format!("{WARM}{rest}"));
    let mut watcher = Watcher::at(gateway.port);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":30}"#);
    watcher.client.publish("eaves/in/gauge", r#"{"rain_rate":5}"#);
    watcher.until(PROFILE_STATE, |state| state["state"] == "ON");
    assert_eq!(watcher.until(PROFILE_STATE, |state| state["state"] != "ON")["state"], Value::Null);
    watcher.client.publish("eaves/in/gauge", r#"{"rain_rate":0}"#);
    watcher.until(PROFILE_STATE, |state| state["state"] == "OFF");
}

#[test]
fn a_door_that_is_open_for_a_moment_is_seen_each_time() {
    let door = "[[profile]]\nid = 'warm'\noccupant = 'ada'\nwhen = 'open'\n";
    let gateway = Gateway::start(&format!("{door}[home_assistant]\nprofiles = 'ada/*'"));
    let (mut watcher, ada) = (Watcher::at(gateway.port), gateway.client(&["eaves/notify/#"]));
    ada.publish("eaves/in/desk", r#"{"open":false}"#);
    watcher.get(DESK);
    watcher.get(PROFILE_STATE);
    let states = gateway.client(&[DESK, PROFILE_STATE]);
    for is_open in [true, false].repeat(5) {
        ada.publish("eaves/in/desk", json!({ "open": is_open }).to_string());
        ada.next();
    }
    let mut openings = [0, 0];
    while openings != [5, 5] {
        let state = states.next_json();
        openings[0] += u8::from(state["readings"]["open"] == "ON");
        openings[1] += u8::from(state["state"] == "ON");
    }
}

#[test]
fn it_is_switched_on_by_a_reload_and_answers_the_birth_message() {
    let gateway = Gateway::start("");
    let mut watcher = Watcher::at(gateway.port);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":21}"#);
    watcher.get("eaves/status/north");
    assert_eq!(watcher.seen.len(), 1);
    gateway.configure("[home_assistant]");
    watcher.get(TEMPERATURE);
    watcher.get(DESK);
    watcher.seen.clear();
    watcher.client.publish("homeassistant/status", "online");
    watcher.get(TEMPERATURE);
    watcher.get(DESK);
}

#[test]
fn the_birth_message_is_heard_at_its_default_topic_under_any_discovery_prefix() {
    for birth in ["homeassistant/status", "annex/status"] {
        let gateway = Gateway::start("[home_assistant]\ndiscovery_prefix = 'annex'");
        let mut watcher = Watcher::at(gateway.port);
        watcher.client.publish("eaves/in/desk", r#"{"temperature":21}"#);
        watcher.get(DESK);
        watcher.seen.clear();
        watcher.client.publish(birth, "online");
        watcher.get(DESK);
    }
}

#[test]
fn the_embedded_broker_takes_a_subscription_for_every_sensor_that_can_be_shown() {
    let gateway = Gateway::start("");
    let topics: Vec<_> = (0..2000).map(|n| format!("eaves/ha/north/sensor/s{n}")).collect();
    let client = gateway.client(&topics.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(client.refused.len(), 0);
}

#[test]
fn more_states_than_there_is_room_for_cost_neither_a_state_nor_an_entity() {
    const PROFILES: usize = 2200;
    let long = "x".repeat(58);
    let occupants: Vec<_> = (0..PROFILES).map(|n| format!("{long}{n}")).collect();
    let mut gateway = Gateway::start(&format!(
        "[[profile]]\nid = '{long}'\noccupant = {occupants:?}\nwhen = 'temperature > 26'\n\
         [home_assistant]"
    ));
    let (client, zone) = (gateway.client(&[]), format!("{long}/{long}"));
    for sensor in (1..20).map(|n| format!("{long}{n}")).chain(["desk".to_owned()]) {
        let reading = json!({"zone": zone, "temperature": 30});
        client.publish(&format!("eaves/in/{sensor}"), reading.to_string());
    }
    // At a start all of them are due at once.
    gateway.stop();
    gateway.run();
    let client = gateway.client(&["eaves/state/#"]);
    let mut sizes = BTreeMap::new();
    while sizes.len() < PROFILES {
        let state = client.next();
        sizes.insert(state.topic, state.payload.len());
    }
    assert!(sizes.values().sum::<usize>() > 16 << 20);
    Watcher::at(gateway.port).get(TEMPERATURE);
}

#[test]
fn a_forgotten_sensor_and_a_removed_profile_take_their_entities_along() {
    let table = "[home_assistant]\nprofiles = ['ada/warm']";
    let gateway = Gateway::start(&format!("{WARM}{table}"));
    let mut watcher = Watcher::at(gateway.port);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":21}"#);
    watcher.get(TEMPERATURE);
    watcher.get(PROFILE);
    assert!(gateway.output(&["sensor", "forget", "desk"]).status.success());
    gateway.configure(table);
    for topic in [TEMPERATURE, DESK, PROFILE, PROFILE_STATE] {
        watcher.until(topic, Value::is_null);
    }
    assert!(!watcher.mentions("desk") && watcher.mentions("/gateway/"));
}

#[test]
fn a_wide_source_does_not_read_the_documents_back() {
    let gateway = Gateway::start("[home_assistant]\n[[source]]\ntopic = '#'\nformat = 'json'\n");
    let mut watcher = Watcher::at(gateway.port);
    watcher.client.publish("eaves/in/desk", r#"{"sensor":"desk","temperature":21}"#);
    watcher.get(TEMPERATURE);
    watcher.client.publish("eaves/in/desk", r#"{"sensor":"desk","temperature":22}"#);
    watcher.until(DESK, |state| state["readings"]["temperature"] == 22);
    let status = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!(status.contains("1 online") && !status.contains("REFUSED"), "{status}");
}

#[test]
#[ignore = "needs mosquitto"]
fn mosquitto_gets_all_again_after_a_loss_and_is_emptied_when_it_is_switched_off() {
    let mut mosquitto = Mosquitto::start();
    let mut gateway = Gateway::start(&format!("[home_assistant]{}", mosquitto.mqtt_table()));
    let mut watcher = Watcher::at(mosquitto.port);
    watcher.client.publish("eaves/in/desk", r#"{"temperature":21}"#);
    watcher.get(TEMPERATURE);
    mosquitto.kill();
    mosquitto.run();
    let mut watcher = Watcher::at(mosquitto.port);
    watcher.get(TEMPERATURE);
    watcher.get(DESK);

    gateway.kill();
    watcher.until("eaves/status/north", |status| status["online"] == false);
    gateway.configure(&mosquitto.mqtt_table());
    gateway.run();
    watcher.until(DESK, Value::is_null);
    assert!(!watcher.mentions("homeassistant"));
}
