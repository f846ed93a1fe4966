//! When someone moves, or a name passes to a new tenant, does each person's data stay theirs?

use eaves::io::mqtt::Options;
use serde_json::{Value, json};

use crate::support::{Client, Gateway, Signal, free_port, wait_until};
use crate::{WARM, add_account, login};

const BUILDING: &str = "[sensor.desk]\nzone = 'a/101'\n\
    [[profile]]\nid = 'warm'\noccupant = '*'\nzone = '{home}'\nwhen = 'temperature > 25'\n\
    [[profile]]\nid = 'mild'\noccupant = '*'\nzone = '{home}'\nwhen = 'temperature > 20'\n";
const TENANT: &str = "[occupant.room]\nhome = 'a/101'\n";

fn reload(gateway: &Gateway, config: &str) {
    let reloads = || gateway.log().matches("reloaded;").count();
    let before = reloads();
    gateway.configure(config);
    gateway.signal(Signal::HUP);
    wait_until("it has reloaded", || reloads() > before);
}

/// The tenant's phone, under the client id that every tenant of the room would use.
fn phone(gateway: &Gateway, account: &str) -> Result<Client, String> {
    let topics = ["eaves/notify/room/#", "eaves/state/room/#"];
    let options = login(gateway.port, gateway.directory(), account, &topics);
    Client::with(Options { client_id: "phone".into(), persistent: true, ..options })
}

/// The tenant is away, with a private profile, a pause, and two notifications queued.
fn tenant_is_away(tables: &str) -> Gateway {
    let mut gateway = Gateway::new(&format!("{BUILDING}{tables}"));
    add_account(&gateway, "room", &[]);
    add_account(&gateway, "desk", &["--publish", "eaves/in/desk"]);
    gateway.run();
    drop(phone(&gateway, "room").unwrap());
    let keys = ["--zone", "{home}", "--when", "temperature > 28", "--message", "private"];
    gateway.printed(&[&["profile", "add", "room/private"][..], &keys].concat());
    gateway.printed(&["profile", "pause", "room/mild", "14d"]);
    let desk = Client::with(login(gateway.port, gateway.directory(), "desk", &[])).unwrap();
    desk.publish("eaves/in/desk", WARM);
    wait_until("both are raised", || gateway.status()["counts"]["raised"] == 2);
    gateway
}

fn assert_inherits_nothing(gateway: &Gateway) {
    let phone = phone(gateway, "room").unwrap();
    let listed = gateway.printed(&["profile", "list", "room"]);
    assert!(!listed.contains("private") && !listed.contains("paused"), "{listed}");
    // Whatever the session had kept would come before this.
    gateway.printed(&["profile", "add", "room/last", "--zone", "{home}", "--when", "online"]);
    let is_earlier = |topic: &str| topic != "eaves/notify/room/last";
    for message in std::iter::repeat_with(|| phone.next()).take_while(|it| is_earlier(&it.topic)) {
        let payload = String::from_utf8_lossy(&message.payload);
        assert!(message.topic.starts_with("eaves/state/"), "{message:?}");
        assert!(payload.is_empty() || !message.topic.contains("private"), "{message:?}");
        assert!(!payload.contains("\"paused_until\":\""), "{message:?}");
    }
    assert_eq!(gateway.status()["counts"]["raised"], 3);
}

fn assert_keeps_everything(gateway: &Gateway) {
    let listed = gateway.printed(&["profile", "list", "room"]);
    assert!(listed.contains("room/private") && listed.contains("paused until"), "{listed}");
    let phone = phone(gateway, "room").unwrap();
    while phone.next().topic != "eaves/notify/room/private" {}
}

#[test]
fn replacing_an_account_needs_to_know_whose_it_is_where_anything_is_held() {
    let mut gateway = tenant_is_away(TENANT);
    let refusal = |gateway: &Gateway| {
        let output = gateway.output(&["account", "add", "room", "--replace"]);
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal(&gateway).contains("keeps 1 profile, 1 pause, "), "{}", refusal(&gateway));
    add_account(&gateway, "empty", &[]);
    add_account(&gateway, "empty", &["--replace"]);
    add_account(&gateway, "desk", &["--replace", "--publish", "eaves/in/#"]);
    gateway.stop();
    assert!(refusal(&gateway).contains("--same-person"));
    add_account(&gateway, "room", &["--replace", "--same-person"]);
    gateway.run();
    assert_keeps_everything(&gateway);
}

#[test]
fn a_new_person_inherits_nothing_and_the_leavers_accounts_end() {
    for is_stopped in [false, true] {
        let mut gateway = tenant_is_away(TENANT);
        add_account(&gateway, "tablet", &["--occupant", "room"]);
        is_stopped.then(|| gateway.kill());
        add_account(&gateway, "room", &["--replace", "--new-person"]);
        is_stopped.then(|| gateway.run());
        assert_inherits_nothing(&gateway);
        assert!(phone(&gateway, "tablet").is_err());

        // The handover happens once.
        gateway.stop();
        gateway.run();
        assert!(gateway.printed(&["profile", "list", "room"]).contains("room/last"));
    }
}

#[test]
fn an_account_that_is_removed_and_added_again_is_a_new_persons_unless_told_otherwise() {
    let gateway = tenant_is_away(TENANT);
    gateway.printed(&["account", "remove", "room"]);
    add_account(&gateway, "room", &["--same-person"]);
    assert_keeps_everything(&gateway);
    gateway.printed(&["account", "remove", "room"]);
    add_account(&gateway, "room", &[]);
    assert_inherits_nothing(&gateway);
}

#[test]
fn tables_and_accounts_that_are_put_back_as_they_were_lose_nothing() {
    let gateway = tenant_is_away(TENANT);
    let accounts = std::fs::read(gateway.path("state/accounts.toml")).unwrap();
    gateway.printed(&["account", "remove", "room"]);
    reload(&gateway, BUILDING);
    assert!(phone(&gateway, "room").is_err());
    gateway.write("state/accounts.toml", accounts);
    reload(&gateway, &format!("{BUILDING}{TENANT}"));
    assert_keeps_everything(&gateway);
}

#[test]
#[cfg(feature = "webhooks")]
fn tables_that_return_with_another_address_are_a_new_persons() {
    let port = free_port();
    let tables = |path| format!("{TENANT}[webhook.room]\nurl = 'http://127.0.0.1:{port}/{path}'\n");
    let gateway = tenant_is_away(&tables("old"));
    let has_private = || gateway.printed(&["profile", "list"]).contains("private");
    for unchanged in [String::new(), tables("old"), tables("mended")] {
        reload(&gateway, &format!("{BUILDING}{unchanged}"));
    }
    assert!(has_private());

    // The removal counts even if it is replaced before it has gone into force.
    gateway.configure(BUILDING);
    gateway.wait_for_log("a file has lost lines");
    reload(&gateway, &format!("{BUILDING}{}", tables("new")));
    assert!(!has_private());
    // Only what is raised afresh for the newcomer waits: the room is both warm and mild.
    assert_eq!(gateway.status()["webhooks"]["room"]["waiting"], 2);
    assert_inherits_nothing(&gateway);
}

#[test]
#[cfg(feature = "webhooks")]
fn the_leavers_webhook_is_told_nothing_of_the_newcomer() {
    let port = free_port();
    let config = |path| format!("{TENANT}[webhook.room]\nurl = 'http://127.0.0.1:{port}/{path}'\n");
    let mut gateway = tenant_is_away(&config("leaver"));
    let is_suspended = |gateway: &Gateway| {
        let status = gateway.status();
        let is_told = status["troubles"].to_string().contains("webhook of room is suspended");
        assert_eq!(status["webhooks"]["room"].is_null(), is_told, "{status}");
        is_told
    };
    add_account(&gateway, "room", &["--replace", "--new-person"]);
    wait_until("it is suspended", || is_suspended(&gateway));
    gateway.stop();
    gateway.run();
    assert!(is_suspended(&gateway));
    reload(&gateway, &format!("{BUILDING}{}", config("newcomer")));
    assert!(!is_suspended(&gateway));

    // The address may just as well be changed first.
    reload(&gateway, &format!("{BUILDING}{}", config("next")));
    add_account(&gateway, "room", &["--replace", "--new-person"]);
    wait_until("it has passed on", || gateway.log().matches("is a new person").count() == 2);
    assert!(!is_suspended(&gateway));
}

#[test]
fn a_profile_that_names_a_former_home_is_suspended_and_the_operator_told() {
    let config = |ada: &str| {
        let profile = |id, scope| {
            format!(
                "[[profile]]\nid = '{id}'\noccupant = ['ada', 'caretaker']\n{scope}\nwhen = 'open'\n"
            )
        };
        let (by_zone, by_sensor) =
            (profile("zone", "zone = 'a/1'"), profile("sensor", "sensor = 'window'"));
        format!("[sensor.window]\nzone = 'a/1/bath'\n{by_zone}{by_sensor}[occupant.ada]\n{ada}\n")
    };
    let raised_for = |gateway: &Gateway| {
        let raised = gateway.status()["raised"].as_array().unwrap().clone();
        Value::from_iter(raised.iter().map(|alert| alert["occupant"].clone()))
    };
    let mut gateway = Gateway::start(&config("home = 'a/1'"));
    let moved = "home = 'a/2'\n[occupant.bo]\nhome = 'a/1'";
    reload(&gateway, &config(moved));
    gateway.wait_for_log("ada/zone is suspended");
    gateway.client(&[]).publish("eaves/in/window", r#"{"open":true}"#);
    for _ in ["after the reload", "after a restart"] {
        wait_until("it is raised", || raised_for(&gateway) == json!(["caretaker", "caretaker"]));
        assert!(gateway.status()["troubles"].to_string().contains("ada/sensor is suspended"));
        let explained = gateway.output(&["explain", "ada/zone"]).stderr;
        assert!(String::from_utf8_lossy(&explained).contains("no longer lives"));
        gateway.stop();
        gateway.run();
    }

    reload(&gateway, &config(&format!("zones = ['a/1']\n{moved}")));
    assert_eq!(gateway.status()["counts"]["raised"], 4);
    assert_eq!(gateway.status()["troubles"], json!([]));
}
