//! Wired devices and raw output through the real binary.
#![allow(clippy::unwrap_used)]

mod command;
mod modbus;
mod onewire;
mod serial;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

use support::{Gateway, wait_for};

/// Starts a gateway that records every reading.
fn record(gateway: &mut Gateway) {
    gateway.run_with(gateway.command(&["run", "--record", "readings.jsonl"]));
}

/// Waits until a sensor has given `count` values of an attribute, and returns all so far.
#[track_caller]
fn values(gateway: &Gateway, sensor: &str, attribute: &str, count: usize) -> Vec<f64> {
    wait_for(&format!("{sensor} has given {count} of {attribute}"), || {
        let recorded = std::fs::read_to_string(gateway.path("readings.jsonl")).ok()?;
        let readings = recorded.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let own = readings.filter(|reading| reading["sensor"] == sensor);
        let values: Vec<_> = own.filter_map(|reading| reading[attribute].as_f64()).collect();
        (values.len() >= count).then_some(values)
    })
}
