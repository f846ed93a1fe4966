//! A running gateway with a portal, a mail server and three occupants.

use serde_json::{Value, json};

use crate::http::Page;
use crate::mailbox::Mailbox;
use crate::phone::Phone;
use crate::support::{Client, Gateway, free_port, wait_until};

pub const PEOPLE: &str = r#"
[occupant."*"]
zones = ["outdoor"]

[occupant.ada]
home = "res/214"
name = "Ada Müller"
email = "ada@example.org"
moves_in = "2020-01-01"

[occupant.bo]
home = "res/215"
moves_in = "2020-01-01"

[occupant.cy]
home = "res/216"
email = "cy@example.org"
moves_in = "2020-01-01"
moves_out = "2100-01-01"

[sensor.desk-214]
zone = "res/214"
[sensor.desk-215]
zone = "res/215"
[sensor.desk-216]
zone = "res/216"
[sensor.roof]
zone = "outdoor"
"#;

/// Urgent, so that no pace holds a message back.
pub const FROST: &str = r#"
[[profile]]
id = "frost"
occupant = "*"
zone = "{home}"
when = "temperature < 5"
priority = "urgent"
"#;

pub struct Residence {
    pub gateway: Gateway,
    pub portal: Page,
    pub mailbox: Mailbox,
    /// The configuration in force.
    config: String,
}

impl Residence {
    /// `more` goes on under `[portal]`.
    pub fn new(more: &str) -> Residence {
        let (portal, mailbox) = (Page { port: free_port() }, Mailbox::start());
        let config = format!(
            "{PEOPLE}[email]\nurl = 'smtp://127.0.0.1:{}'\nfrom = 'eaves@example.org'\n\
             [portal]\nlisten = '127.0.0.1:{}'\n{more}",
            mailbox.port, portal.port
        );
        Residence { gateway: Gateway::new(&config), portal, mailbox, config }
    }

    pub fn start(more: &str) -> Residence {
        let mut residence = Residence::new(more);
        residence.run();
        residence
    }

    pub fn run(&mut self) {
        let runs = |gateway: &Gateway| gateway.log().matches("the portal is at").count();
        let before = runs(&self.gateway);
        self.gateway.run();
        wait_until("the portal is served", || runs(&self.gateway) > before);
    }

    /// Runs it with a wall clock that is off by what the file `offset` says at each moment.
    pub fn run_with_false_clock(&mut self) {
        let library =
            glob::glob("/usr/lib/*/faketime/libfaketimeMT.so.1").unwrap().flatten().next();
        let mut command = self.gateway.command(&["run"]);
        self.gateway.write("offset", "+0");
        command.env("LD_PRELOAD", library.expect("libfaketime must be installed"));
        command.env("FAKETIME_TIMESTAMP_FILE", self.gateway.path("offset"));
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        self.gateway.run_with(command);
        self.gateway.wait_for_log("the portal is at");
    }

    /// Replaces a part of the configuration, and waits until that is in force.
    pub fn edit(&mut self, old: &str, new: &str) {
        assert!(self.config.contains(old));
        self.config = self.config.replacen(old, new, 1);
        let reloads = || self.gateway.log().matches("reloaded").count();
        let before = reloads();
        self.gateway.configure(&self.config);
        wait_until("the edit is in force", || reloads() > before);
    }

    /// A command that must succeed, with its output as JSON.
    #[track_caller]
    pub fn command(&self, arguments: &[&str]) -> Value {
        let output = self.gateway.output(&[arguments, &["--json"]].concat());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    pub fn invite(&self, occupant: &str) -> String {
        self.command(&["occupant", "invite", occupant])[0]["link"].as_str().unwrap().to_owned()
    }

    pub fn stranger(&self) -> Phone {
        Phone::new(self.portal)
    }

    #[track_caller]
    pub fn phone_of(&self, occupant: &str) -> Phone {
        let mut phone = self.stranger();
        phone.follow(&self.invite(occupant)).json();
        phone
    }

    /// Publishes a reading, and waits until the gateway has taken it in.
    pub fn report(&self, sensor: &str, reading: Value) {
        let received = || {
            let status = self.command(&["status"]);
            status["sources"].as_array().unwrap().last().unwrap()["received"].as_u64().unwrap()
        };
        let before = received();
        let client = self.gateway.client(&[]);
        client.publish(&format!("eaves/in/{sensor}"), reading.to_string());
        wait_until("the reading has arrived", || received() > before);
    }

    pub fn warm(&self, sensor: &str, temperature: f64) {
        self.report(sensor, json!({ "temperature": temperature }));
    }

    pub fn notifications_of(&self, occupant: &str) -> Client {
        self.gateway.client(&[&format!("eaves/notify/{occupant}/#")])
    }
}

/// One field of each item of a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub fn too_warm(above: f64) -> Value {
    json!({"id": "my-too-warm", "recipe": {"attribute": "temperature", "test": {"above": above}}})
}
