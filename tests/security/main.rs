//! Who is let in and what they reach, on the embedded broker and on Mosquitto.

#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod accounts;
mod exactly_once;
mod handovers;
mod leavers;
mod limits;
mod logins;
mod queues;
#[path = "../support/mod.rs"]
mod support;
mod tls;

use std::path::Path;

use eaves::config::Secret;
use eaves::io::mqtt::Options;
use support::{Client, Gateway};

const PROFILES: &str = r#"
[occupant.ada]
home = "a"
[occupant.bob]
home = "b"

[[profile]]
id = "warm"
occupant = ["ada", "bob"]
when = "temperature > 25"
"#;

const WARM: &str = r#"{"temperature":30}"#;
const COOL: &str = r#"{"temperature":20}"#;

/// Adds an account, and leaves its password in a file of its name.
fn add_account(gateway: &Gateway, name: &str, options: &[&str]) {
    let output = gateway.output(&[&["account", "add", name], options].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    gateway.write(name, output.stdout);
}

/// Options for logging in with the password in the file `name`.
fn login(port: u16, directory: &Path, name: &str, subscriptions: &[&str]) -> Options {
    let mut options = Client::options(port, subscriptions);
    options.endpoint.username = Some(name.to_owned());
    options.endpoint.password = Some(Secret::File(directory.join(name)));
    options
}
