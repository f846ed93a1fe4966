//! What the gateway remembers and hands on: the log, backups, and readings for InfluxDB.

#![cfg(all(feature = "broker", feature = "webhooks"))]
#![allow(clippy::unwrap_used)]

mod backup;
mod entries;
mod files;
mod influxdb;
#[path = "../webhooks/server.rs"]
#[allow(dead_code)]
mod server;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use support::Gateway;

const HOUSE: &str = r#"
[occupant.ada]
home = "north/214"

[sensor.desk]
zone = "north/214"

[sensor.freezer]
zone = "cellar"

[[profile]]
id = "warm"
occupant = "ada"
zone = "{home}"
when = "temperature > 26"

[[profile]]
id = "thaw"
occupant = "bob"
sensor = "freezer"
when = "temperature > -15"
"#;
const WARM: &str = r#"{"temperature":30}"#;

/// What a command complains of, which must fail.
#[track_caller]
fn refusal(gateway: &Gateway, arguments: &[&str]) -> String {
    let output = gateway.output(arguments);
    assert!(!output.status.success(), "{arguments:?} succeeded");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn log(gateway: &Gateway, options: &[&str]) -> Vec<Value> {
    let lines = gateway.printed(&[&["log", "--json"], options].concat());
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// These keys of each entry, as words. Those that it lacks are left out.
fn words(entries: &[Value], keys: &[&str]) -> Vec<String> {
    let line =
        |entry: &Value| Vec::from_iter(keys.iter().filter_map(|key| entry[key].as_str())).join(" ");
    entries.iter().map(line).collect()
}
