//! Real gateways, linked through real brokers.
#![allow(clippy::unwrap_used)]

mod comparison;
mod nats;
mod pair;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use support::{Gateway, wait_for};

/// The links in `eaves status --json`, once the gateway answers.
fn links(gateway: &Gateway) -> Vec<Value> {
    let status = || serde_json::from_slice(&gateway.output(&["status", "--json"]).stdout).ok();
    let status: Value = wait_for("the gateway answers", status);
    status["links"].as_array().unwrap().clone()
}

/// Waits until a gateway's links reach so many others.
#[track_caller]
fn wait_until_linked(gateway: &Gateway, others: usize) {
    support::wait_until("the links are up", || {
        let up = links(gateway).into_iter().filter(|link| link["state"] == "up");
        up.map(|link| link["reaches"].as_array().unwrap().len()).sum::<usize>() == others
    });
}

/// The tables of a gateway that shares its zone `a`.
fn identity(id: &str, strategy: &str) -> String {
    format!("\n[federation]\nstrategy = '{strategy}'\nshare = 'a'\n[gateway]\nid = '{id}'\n")
}

fn link(gateway: &str, port: Option<u16>) -> String {
    let url = port.map(|port| format!("url = 'mqtt://127.0.0.1:{port}'\n"));
    format!("\n[[link]]\ngateway = '{gateway}'\n{}", url.unwrap_or_default())
}
