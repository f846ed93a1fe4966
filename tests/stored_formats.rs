//! A store of every released format keeps opening, whole. The files under `stores` never change.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

#[path = "webhooks/server.rs"]
#[allow(dead_code)]
mod server;
mod support;

use serde_json::{Value, json};
use support::{Gateway, Peer};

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

/// Opens a store in which three notifications wait for the broker and for a webhook.
#[cfg(feature = "webhooks")]
fn sends_what_waited(store: &str) {
    let read = |name| std::fs::read(format!("tests/stores/{store}/{name}")).unwrap();
    let (broker, webhook) = (Gateway::start(""), server::Server::start(|_, _| 200));
    let client = broker.client(&["eaves/notify/#"]);
    let config = String::from_utf8(read("eaves.toml")).unwrap();
    let config = config.replace(":18831", &format!(":{}", broker.port));
    let gateway = &mut Gateway::new(&config.replace(":18832", &format!(":{}", webhook.port)));
    gateway.write("state/state.db", read("state.db"));
    gateway.write("state/state.db-wal", read("state.db-wal"));
    gateway.run();

    let published = [(); 3].map(|()| client.next_json());
    let told = published.each_ref().map(|it| json!([it["sensor"], it["kind"]]));
    assert_eq!(json!(told), json!([["desk", "raised"], ["desk", "cleared"], ["shelf", "raised"]]));
    assert_eq!([(); 3].map(|()| webhook.next().body), published);
    let status: Value =
        serde_json::from_slice(&gateway.output(&["status", "--json"]).stdout).unwrap();
    assert_eq!(status["raised"][0]["sensor"], "shelf");
    assert_eq!(status["counts"]["notifications"], 0, "nothing is raised again");
    assert!(gateway.stop().success());
    let file = rusqlite::Connection::open(gateway.path("state/state.db")).unwrap();
    assert_eq!(file.pragma_query_value(None, "page_size", |row| row.get(0)), Ok(1024));
}

#[test]
#[cfg(feature = "webhooks")]
fn format_1_keeps_what_waited_in_its_tables_and_its_journal() {
    sends_what_waited("1-queued");
}

#[test]
fn format_1_keeps_its_accounts_sessions_and_what_they_were_owed() {
    let config = include_str!("stores/1-sessions/eaves.toml").replace(":18833", ":{port}");
    let mut gateway = Gateway::new(&config);
    let (port, read) = (gateway.port, |it| std::fs::read(format!("tests/stores/1-sessions/{it}")));
    for name in ["state.db", "state.db-wal"] {
        gateway.write(&format!("state/{name}"), read(name).unwrap());
    }
    gateway.run();
    assert!(Peer::try_connect(port, Peer::persistent("phone")).is_err(), "it had accounts");
    assert!(gateway.stop().success());
    gateway.write("state/accounts.toml", read("accounts.toml").unwrap());
    gateway.run();

    for client_id in ["phone", "tablet"] {
        let login = Some(rumqttc::Login::new("ada", "5a9axf82w95ge4fevgqiwgf4"));
        let mut ada =
            Peer::connect(port, rumqttc::Connect { login, ..Peer::persistent(client_id) });
        let told = [(); 3].map(|()| serde_json::from_slice::<Value>(&ada.take().payload).unwrap());
        assert_eq!(
            json!(told.map(|it| json!([it["sensor"], it["kind"]]))),
            json!([["desk", "raised"], ["desk", "cleared"], ["shelf", "raised"]])
        );
        ada.ping();
    }
}

#[test]
#[cfg(feature = "webhooks")]
fn format_2_keeps_what_waited_in_its_tables_and_its_journal() {
    sends_what_waited("2");
}

#[test]
#[cfg(feature = "webhooks")]
fn format_3_keeps_what_waited_in_its_tables_and_its_journal() {
    sends_what_waited("3");
}

#[test]
fn format_3_keeps_its_log_in_its_file_and_its_journal() {
    let gateway = Gateway::new(include_str!("stores/3/eaves.toml"));
    let day = "2027-01-02.000.jsonl.gz";
    for (name, directory) in
        [("state.db", "state"), ("state.db-wal", "state"), (day, "state/archive/log")]
    {
        let bytes = std::fs::read(format!("tests/stores/3/{name}")).unwrap();
        gateway.write(&format!("{directory}/{name}"), bytes);
    }
    let lines = gateway.output(&["log", "--json", "--profile", "warm"]).stdout;
    let entries = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>().flatten();
    assert_eq!(
        Value::from_iter(entries.map(|it| json!([it["sensor"], it["kind"], it["by"]]))),
        json!([
            ["desk", "raised", null],
            ["desk", "cleared", null],
            ["shelf", "raised", null],
            ["shelf", null, "operator"]
        ])
    );
}
