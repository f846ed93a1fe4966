//! A store of every released format keeps opening, whole. The files under `stores` never change.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod support;

use serde_json::{Value, json};
use support::Gateway;

#[test]
fn format_1_keeps_its_alerts_profiles_pauses_and_rain() {
    let gateway = &mut Gateway::new(include_str!("stores/1/eaves.toml"));
    gateway.write("state/state.db", include_bytes!("stores/1/state.db"));
    gateway.write("state/state.db-wal", include_bytes!("stores/1/state.db-wal"));
    gateway.run();

    let status: Value =
        serde_json::from_slice(&gateway.output(&["status", "--json"]).stdout).unwrap();
    let raised = status["raised"].as_array().unwrap().iter();
    let raised: Vec<_> =
        raised.map(|alert| json!([alert["profile"], alert["acknowledged"]])).collect();
    assert_eq!(raised, [json!(["warm", false]), json!(["window", true])]);
    let counts = ["profiles", "paused", "notifications"].map(|count| &status["counts"][count]);
    assert_eq!((json!(counts), &status["troubles"]), (json!([4, 1, 0]), &json!([])));

    let client = gateway.client(&["eaves/notify/ada/wet"]);
    client.publish("eaves/in/roof", r#"{"rain_total":10.4}"#);
    assert_eq!(client.next_json()["values"], json!({ "rain": 0.4 }));
}
