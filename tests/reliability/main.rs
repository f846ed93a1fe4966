//! The promises of docs/reliability.md, held against the real binary and counted by id.
//!
//! `KILLS=100 cargo test --release --test reliability -- --include-ignored` is the long version;
//! `SEED` chooses other readings and other moments.

#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod clock;
mod commits;
mod disk;
mod kills;
mod outages;
mod script;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

const WARM: &str = r#"{"temperature":30}"#;
const COOL: &str = r#"{"temperature":20}"#;
const NOTIFICATIONS: &[&str] = &["eaves/notify/#"];

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// What `eaves status` says about delivery.
fn delivery(gateway: &support::Gateway) -> Value {
    let output = gateway.output(&["status", "--json"]);
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["mqtt"].take()
}
