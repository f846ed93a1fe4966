//! The promises of docs/reliability.md, held against the real binary and counted by id.
//!
//! `KILLS=1000 cargo test --release --test reliability crowd::kills -- --include-ignored` is the
//! long version; `SEED` chooses other readings and other moments.

#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod brokers;
mod clock;
mod commits;
mod crowd;
mod deafness;
mod disk;
mod kills;
#[path = "../linked/nats.rs"]
#[allow(dead_code)]
mod nats;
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
    gateway.status()["mqtt"].take()
}
