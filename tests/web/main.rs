//! The page, `/metrics` and `/healthz` of the built binary.

#![cfg(all(feature = "web", feature = "broker"))]
#![allow(clippy::unwrap_used)]

mod chromium;
mod editor;
mod guard;
mod http;
mod judging;
mod lists;
mod monitoring;
#[path = "../support/mod.rs"]
mod support;
mod views;

use http::Page;
use serde_json::Value;
use support::{Gateway, wait_for, wait_until};

const WEB: &str = "[web]\nlisten = '127.0.0.1:0'\n";

const HOUSE: &str = r#"
[occupant.ada]
home = "north/214"

[[profile]]
id = "too-warm"
occupant = "ada"
zone = "{home}"
when = "temperature > 26"
"#;

/// The page whose address stands last in `said`.
fn page_in(said: impl Fn() -> String) -> Page {
    wait_for("the page's address is printed", || {
        let said = said();
        let port = said.rsplit_once("http://127.0.0.1:")?.1.split_once('\n')?.0;
        Some(Page { port: port.parse().ok()? })
    })
}

fn start(config: &str) -> (Gateway, Page) {
    let gateway = Gateway::start(&format!("{WEB}{config}"));
    let page = page_in(|| gateway.log());
    (gateway, page)
}

/// Publishes readings to the inbox, and waits until the gateway has taken them in.
fn report(gateway: &Gateway, page: Page, readings: impl IntoIterator<Item = (String, Value)>) {
    let received = || {
        let overview = page.get("/api/overview").json();
        overview["sources"].as_array().unwrap().last().unwrap()["received"].as_u64().unwrap()
    };
    let (client, mut expected) = (gateway.client(&[]), received());
    for (sensor, reading) in readings {
        client.publish(&format!("eaves/in/{sensor}"), reading.to_string());
        expected += 1;
    }
    wait_until("the readings have arrived", || received() == expected);
}

/// One field of each item of a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
