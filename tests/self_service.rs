//! Occupants' own profiles, pauses and acknowledgements, through the binary and its broker.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod support;

use serde_json::{Value, json};
use support::{Client, Gateway, wait_for};

const CONFIG: &str = r#"
[gateway]
id = "north"
max_profiles_per_occupant = 2

[sensor.desk]
zone = "a/1"
[sensor.safe]
zone = "a/10"

[occupant.ada]
home = "a/1"
zones = ["outdoor"]

[[profile]]
id = "frost"
occupant = "*"
zone = "{home}"
when = "temperature < 5"
repeat = "1s"
pausable = false
"#;
const WARM: &str = "zone = '{home}'\nwhen = 'temperature > 26'";

struct Ada {
    gateway: Gateway,
    replies: Client,
    notifications: Client,
}

impl Ada {
    fn start() -> Ada {
        Ada::at(Gateway::start(CONFIG))
    }

    fn at(gateway: Gateway) -> Ada {
        let (replies, notifications) =
            (gateway.client(&["eaves/replies/#"]), gateway.client(&["eaves/notify/ada/#"]));
        Ada { gateway, replies, notifications }
    }

    /// The error in the reply, which is empty if all went well.
    fn ask(&self, topic: &str, payload: impl AsRef<[u8]>) -> String {
        self.replies.publish(&format!("eaves/{topic}"), payload);
        let reply = self.replies.next();
        assert_eq!(reply.topic, format!("eaves/replies/{}", topic.split_once('/').unwrap().1));
        let reply: Value = serde_json::from_slice(&reply.payload).unwrap();
        assert_eq!(reply["ok"], reply["error"].is_null());
        reply["error"].as_str().unwrap_or_default().to_owned()
    }

    fn measure(&self, temperature: f64) {
        self.replies.publish("eaves/in/desk", json!({ "temperature": temperature }).to_string());
    }

    fn told(&self) -> String {
        let told = self.notifications.next_json();
        ["profile", "kind", "reason"]
            .map(|key| told[key].as_str().unwrap_or_default())
            .join(" ")
            .trim()
            .to_owned()
    }

    fn run(&self, arguments: &[&str]) -> String {
        self.gateway.printed(arguments)
    }
}

#[test]
fn a_profile_is_added_raised_kept_across_a_kill_and_removed() {
    let ada = Ada::start();
    ada.measure(27.0);
    assert_eq!(
        ada.ask(
            "profiles/ada/warm",
            r#"{"sensor":"desk","when":"temperature > 26","occupant":"ben"}"#
        ),
        ""
    );
    assert_eq!(ada.told(), "warm raised");

    let mut gateway = ada.gateway;
    drop((ada.replies, ada.notifications));
    gateway.kill();
    gateway.run();
    let ada = Ada::at(gateway);
    let late = ada.gateway.client(&["eaves/state/ada/warm"]);
    assert_eq!(late.next_json()["raised"][0]["sensor"], "desk");
    assert_eq!(ada.ask("profiles/ada/warm", ""), "");
    assert_eq!(
        wait_for("it ends", || Some(ada.told()).filter(|told| told != "warm raised")),
        "warm lapsed removed"
    );
    wait_for("the state is emptied", || late.next().payload.is_empty().then_some(()));
}

#[test]
fn every_request_that_cannot_be_met_is_answered_with_its_cause() {
    let ada = Ada::start();
    // As deep as the TOML parser lets dotted keys and braces go together.
    let key = "a.".repeat(79) + "a";
    let deep = format!(
        "[zone.{}]\n{key}={}1{}",
        &key[4..],
        format!("{{{key}=").repeat(79),
        "}".repeat(79)
    );
    for (topic, payload, cause) in [
        ("profiles/ada/x", "zone = 'a/10'\nwhen = 'open'", "zone a/10 is not granted"),
        ("profiles/ada/x", "zone = ['a/1', 'a']\nwhen = 'open'", "zone a is not granted"),
        ("profiles/ada/x", "sensor = 'safe'\nwhen = 'open'", "no sensor safe in a granted zone"),
        (
            "profiles/ada/x",
            "sensor = 'unheard'\nwhen = 'open'",
            "no sensor unheard in a granted zone",
        ),
        ("profiles/ada/x", "when = 'open'", "everywhere"),
        ("profiles/ada/x", &format!("{WARM}\nwhile = [{{ when = 'open' }}]"), "everywhere"),
        (
            "profiles/ada/x",
            &format!("{WARM}\nwhile = [{{ sensor = 'safe', when = 'open' }}]"),
            "no sensor safe",
        ),
        ("profiles/eve/x", "zone = 'a/1'\nwhen = 'open'", "eve is granted no zone"),
        ("profiles/ada/frost", WARM, "the operator's"),
        ("profiles/ada/frost", "", "the operator's"),
        ("profiles/ada/x", "zone = 'a/1'\nwhen = 'opne'", "line 2, column 9"),
        ("profiles/ada/x", "{\"when\":", "not JSON"),
        ("profiles/ada/x", &"[".repeat(256 * 1024), "at most 16384 bytes"),
        ("profiles/ada/x", &format!("when = {}", "[".repeat(16_000)), "line 1"),
        ("profiles/ada/x", &deep, "nest at most 32 levels"),
        (
            "profiles/ada/x",
            &deep.replace("[zone.a.", "[a.").replace(']', "]\nb=1\nb=1"),
            "duplicate",
        ),
        ("profiles/ada/x", "profile = []", "one profile at a time"),
        ("profiles/ada/{x}", WARM, "cannot contain"),
        ("pause/ada/frost", "1h", "not to be paused"),
        ("pause/ada", "soon", "a duration"),
        ("pause/ada", "2020-01-01", "has passed"),
        ("ack/ada/x", "", "no such profile"),
        ("profiles/ada", WARM, "OCCUPANT/PROFILE"),
        ("profiles/ada/x/y", WARM, "cannot contain"),
        ("profiles/ada/x", "", "no such profile"),
    ] {
        let error = ada.ask(topic, payload);
        assert!(error.contains(cause), "{topic} {payload:.80}: {error:?}");
    }
    assert_eq!(
        ["a", "b", "a"].map(|id| ada.ask(&format!("profiles/ada/{id}"), WARM)),
        ["", "", ""]
    );
    assert!(ada.ask("profiles/ada/c", WARM).contains("has 2 profiles"));
}

#[test]
fn a_holiday_silences_all_but_frost_and_afterwards_only_what_holds_is_raised() {
    let ada = Ada::start();
    ada.ask("profiles/ada/warm", WARM);
    ada.measure(27.0);
    assert_eq!(ada.told(), "warm raised");
    assert_eq!(ada.ask("pause/ada", "14d"), "");
    assert_eq!(ada.told(), "warm lapsed paused");
    assert!(ada.run(&["profile", "list", "ada"]).contains("paused until"));

    ada.measure(2.0);
    assert_eq!([ada.told(), ada.told()], ["frost raised", "frost reminder"]);
    assert_eq!(ada.ask("ack/ada/frost", ""), "");
    assert!(ada.run(&["explain", "ada/frost"]).contains("acknowledged"));
    ada.measure(28.0);
    assert_eq!(
        wait_for("it ends", || Some(ada.told()).filter(|told| told != "frost reminder")),
        "frost cleared"
    );
    assert_eq!(ada.ask("pause/ada", ""), "");
    assert_eq!(ada.told(), "warm raised");
}

#[test]
fn withdrawing_a_grant_or_moving_a_sensor_out_of_it_ends_the_profile() {
    let ada = Ada::start();
    ada.replies.publish("eaves/in/roamer", r#"{"zone":"outdoor/shed","open":true}"#);
    ada.ask("profiles/ada/named", "sensor = 'roamer'\nwhen = 'open'");
    assert_eq!(ada.told(), "named raised");
    ada.replies.publish("eaves/in/roamer", r#"{"zone":"a/10","open":false}"#);
    assert_eq!(ada.told(), "named lapsed removed");
    assert_eq!(ada.replies.next_json()["ok"], false);

    ada.replies.publish("eaves/in/gate", r#"{"zone":"outdoor","open":true}"#);
    ada.ask("profiles/ada/gate", "zone = 'outdoor'\nwhen = 'open'");
    assert_eq!(ada.told(), "gate raised");
    ada.gateway.configure(&CONFIG.replace(r#"["outdoor"]"#, "[]"));
    assert_eq!(ada.told(), "gate lapsed removed");
    assert!(ada.replies.next_json()["error"].as_str().unwrap().contains("outdoor is not granted"));
}

#[test]
fn the_shell_does_the_same_and_explains_why_nothing_came() {
    let ada = Ada::start();
    ada.measure(27.0);
    ada.replies.publish("eaves/in/window", r#"{"zone":"a/1","open":true}"#);
    ada.ask("pause/ada", "");
    ada.run(&[
        "profile",
        "add",
        "ada/warm",
        "--zone",
        "{home}",
        "--when",
        "temperature > 26",
        "--for",
        "1h",
    ]);
    let explained = ada.run(&["explain", "ada/warm"]);
    for part in [
        "yes  temperature > 26  (now 27 °C)",
        "raised at",
        "window in a/1: not raised",
        "(no value)",
    ] {
        assert!(explained.contains(part), "{part} in\n{explained}");
    }
    ada.gateway
        .write("mixed.toml", "zone = 'a/1'\nwhen = 'open and temperature > 20 or co2 > 900'");
    ada.run(&["profile", "add", "ada/mixed", "mixed.toml"]);
    let explained = ada.run(&["explain", "ada/mixed"]);
    assert!(
        explained.contains("`co2`, which no sensor") && explained.contains("into a `while`"),
        "{explained}"
    );

    ada.run(&["profile", "pause", "ada/warm", "2099-01-01"]);
    ada.run(&["profile", "remove", "ada/mixed"]);
    let listed = ada.run(&["profile", "list", "--json"]);
    let listed: Vec<Value> =
        listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let brief =
        |view: &Value| json!([view["profile"], view["own"], view["paused_until"].is_string()]);
    assert_eq!(
        listed.iter().map(brief).collect::<Vec<_>>(),
        [json!(["frost", false, false]), json!(["warm", true, true])]
    );
    assert_eq!(ada.gateway.output(&["profile", "remove", "ada/frost"]).status.code(), Some(1));
}

#[test]
fn a_request_whose_name_fits_no_topic_is_answered_and_not_counted_as_a_loss() {
    let gateway = Gateway::start(CONFIG);
    let ada = gateway.client(&["eaves/replies/ada/#"]);
    // The longest topic that the client sends; that of its reply is four bytes longer.
    ada.publish(&format!("{:x<1024}", "eaves/ack/ada/"), "");
    let reply = ada.next();
    assert_eq!(reply.topic, "eaves/replies/ada");
    assert!(String::from_utf8_lossy(&reply.payload).contains("at most 95 bytes"));
    let status = gateway.output(&["status", "--json"]).stdout;
    assert_eq!(serde_json::from_slice::<Value>(&status).unwrap()["mqtt"]["dropped"], 0);
}
