use std::fs::{self, File};
use std::process::Command;

use eaves::io::mqtt::{Options, PublishMode};

use crate::support::{Client, Gateway, Mosquitto, wait_until};
use crate::{COOL, PROFILES, WARM, add_account, login};

const OWN_PROFILE: &str = "zone = 'b'\nwhen = 'temperature < 0'";

/// Each refused message would have made a notification or a reply before the expected one.
fn everyone_keeps_to_their_own_topics(gateway: &Gateway, port: u16) {
    let client = |name, filters| Client::with(login(port, gateway.directory(), name, filters));
    assert!(Client::with(Client::options(port, &[])).is_err(), "no login");
    gateway.write("stranger", "not a password");
    assert!(client("stranger", &[]).is_err());

    let wide = ["#", "eaves/notify/+/warm", "eaves/notify/bob/#", "eaves/notify/ada/#"];
    let ada = client("ada", &wide).unwrap();
    let bob = client("bob", &["eaves/notify/bob/#", "eaves/replies/bob/+"]).unwrap();
    let device = client("desk-7", &["eaves/notify/#"]).unwrap();
    ada.publish("eaves/in/desk-7", WARM);
    ada.publish("eaves/profiles/bob/planted", OWN_PROFILE);
    ada.publish("eaves/pause/bob", "1h");
    ada.publish("eaves/notify/bob/warm", "forged");
    device.publish("eaves/in/desk-8", WARM);
    device.publish("eaves/notify/bob/warm", "forged");

    bob.publish("eaves/profiles/bob/own", OWN_PROFILE);
    assert_eq!(bob.next().topic, "eaves/replies/bob/own");
    device.publish("eaves/in/desk-7", r#"{"temperature":26}"#);
    device.publish("eaves/in/desk-7", COOL);
    let raised = bob.next_json();
    assert_eq!(
        (&raised["sensor"], &raised["values"]["temperature"]),
        (&"desk-7".into(), &26.into())
    );
    assert_eq!(bob.next_json()["kind"], "cleared");
    loop {
        let message = ada.next();
        assert_eq!(message.topic.split('/').nth(2), Some("ada"), "{message:?}");
        if String::from_utf8_lossy(&message.payload).contains("cleared") {
            break;
        }
    }
    assert_eq!(device.drain(), []);
}

#[test]
fn the_embedded_broker_confines_occupants_and_devices() {
    let mut gateway = Gateway::new(PROFILES);
    add_account(&gateway, "ada", &[]);
    add_account(&gateway, "bob", &[]);
    add_account(&gateway, "desk-7", &["--publish", "eaves/in/desk-7"]);
    gateway.run();
    everyone_keeps_to_their_own_topics(&gateway, gateway.port);

    let password = fs::read_to_string(gateway.path("ada")).unwrap();
    let kept = fs::read_to_string(gateway.path("state/accounts.toml")).unwrap();
    assert!(!(kept + &gateway.log()).contains(password.trim()));
}

#[test]
#[ignore = "needs mosquitto"]
fn the_example_for_mosquitto_confines_occupants_and_devices() {
    let mut gateway = Gateway::new("");
    gateway.write("eaves.acl", include_str!("../../config/mosquitto.acl"));
    gateway.write("eaves.passwords", "");
    for name in ["eaves", "ada", "bob", "desk-7"] {
        let password = format!("secret of {name}");
        let mut add = Command::new("mosquitto_passwd");
        add.arg("-b").arg(gateway.path("eaves.passwords")).args([name, &password]);
        assert!(add.status().unwrap().success());
        gateway.write(name, password);
    }
    let example = include_str!("../../config/mosquitto.conf")
        .replace("/etc/mosquitto", gateway.directory().to_str().unwrap())
        .replace("listener 1883 127.0.0.1", "");
    let mosquitto = Mosquitto::start_with(&example);
    let login = "username = 'eaves'\npassword_env = 'BROKER_PASSWORD'";
    gateway.configure(&format!("{PROFILES}{}{login}", mosquitto.mqtt_table()));
    let mut command = gateway.command(&["run", "--log", "trace"]);
    command.env("BROKER_PASSWORD", "secret of eaves");
    gateway.run_with(command);
    everyone_keeps_to_their_own_topics(&gateway, mosquitto.port);

    let status = String::from_utf8(gateway.output(&["status", "--json"]).stdout).unwrap();
    assert!(status.contains("mqtt://") && !(status + &gateway.log()).contains("secret of"));
}

#[test]
fn without_accounts_the_broker_refuses_to_listen_beyond_loopback() {
    let gateway = Gateway::new("[broker]\nlisten = '0.0.0.0:{port}'");
    let output = gateway.output(&["run"]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("eaves account add"));
}

#[test]
fn accounts_come_and_go_while_the_gateway_runs() {
    let gateway = Gateway::start(PROFILES);
    let client =
        |name, filters| Client::with(login(gateway.port, gateway.directory(), name, filters));
    let anonymous = gateway.client(&["eaves/notify/#"]);
    add_account(&gateway, "ada", &[]);
    gateway.write("desk", "a chosen password\r\n");
    let mut add = gateway.command(&["account", "add", "desk", "--publish", "eaves/in/+"]);
    add.arg("--password-stdin").stdin(File::open(gateway.path("desk")).unwrap());
    assert!(add.output().unwrap().status.success());
    assert_eq!(gateway.output(&["account", "add", "ada"]).status.code(), Some(1));

    let (ada, desk) =
        (client("ada", &["eaves/notify/ada/+"]).unwrap(), client("desk", &[]).unwrap());
    wait_until("the client without an account is turned out", || anonymous.breaks() > 0);
    desk.publish("eaves/in/desk", WARM);
    assert_eq!(ada.next_json()["kind"], "raised");

    assert!(gateway.output(&["account", "remove", "ada"]).status.success());
    wait_until("the removed account is turned out", || ada.breaks() > 0);
    assert!(client("ada", &[]).is_err());
    assert_eq!((desk.breaks(), anonymous.drain()), (0, vec![]));
    let list = gateway.output(&["account", "list"]).stdout;
    assert_eq!(String::from_utf8(list).unwrap(), "desk\n  publish    eaves/in/+\n");
}

#[test]
fn a_lost_or_garbled_accounts_file_lets_nobody_new_in() {
    let mut gateway = Gateway::new(PROFILES);
    add_account(&gateway, "ada", &[]);
    gateway.run();
    gateway.write("state/accounts.toml", "[ada]\npassword = 'typed in plain'");
    assert!(Client::with(Client::options(gateway.port, &[])).is_err());
    assert!(Client::with(login(gateway.port, gateway.directory(), "ada", &[])).is_ok());
    gateway.wait_for_log("accounts.toml:2");
    assert!(!gateway.log().contains("typed in plain"));

    fs::remove_file(gateway.path("state/accounts.toml")).unwrap();
    assert!(Client::with(Client::options(gateway.port, &[])).is_err());
}

#[test]
fn one_account_can_neither_end_nor_read_the_session_of_another() {
    let mut gateway = Gateway::new(PROFILES);
    add_account(&gateway, "ada", &[]);
    add_account(&gateway, "bob", &["--occupant", "bob", "--publish", "eaves/in/+"]);
    gateway.run();
    let (port, directory) = (gateway.port, gateway.directory().to_owned());
    let phone = |name, persistent, filters| {
        let options = login(port, &directory, name, filters);
        Client::with(Options { client_id: "phone".to_owned(), persistent, ..options })
    };
    drop(phone("ada", true, &["eaves/notify/ada/#"]).unwrap());
    let bob = Client::with(login(port, &directory, "bob", &["eaves/notify/bob/#"])).unwrap();
    bob.send("eaves/in/desk", WARM, PublishMode::AtMostOnce);
    bob.next();
    gateway.kill();
    gateway.run();

    assert!(phone("bob", false, &[]).is_err() && phone("bob", true, &[]).is_err());
    assert_eq!(phone("ada", true, &[]).unwrap().next_json()["occupant"], "ada");
}

#[test]
fn an_account_that_loses_a_right_is_not_sent_what_was_queued_under_it() {
    let mut gateway = Gateway::new(PROFILES);
    add_account(&gateway, "phone", &["--occupant", "ada"]);
    add_account(&gateway, "desk", &["--publish", "eaves/in/+", "--subscribe", "eaves/notify/#"]);
    gateway.run();
    let log_in = |name, filters| login(gateway.port, gateway.directory(), name, filters);
    let phone = |filters| {
        let options = Options { persistent: true, ..log_in("phone", filters) };
        Client::with(Options { client_id: "phone".to_owned(), ..options }).unwrap()
    };
    drop(phone(&["eaves/notify/ada/#"]));
    add_account(&gateway, "phone", &["--occupant", "bob", "--replace"]);
    let desk = Client::with(log_in("desk", &["eaves/notify/#"])).unwrap();
    desk.publish("eaves/in/desk", WARM);
    assert_eq!([desk.next_json()["kind"].clone(), desk.next_json()["kind"].clone()], ["raised"; 2]);

    let phone = phone(&["eaves/notify/bob/#"]);
    desk.publish("eaves/in/desk", COOL);
    let first = phone.next_json();
    assert_eq!([&first["occupant"], &first["kind"]], ["bob", "cleared"]);
}

#[test]
fn an_account_whose_accents_are_stored_apart_logs_in_under_either_spelling() {
    let (composed, decomposed) = ("zo\u{eb}", "zoe\u{308}");
    let mut gateway = Gateway::new(
        &PROFILES.replace("occupant = [\"ada\"", &format!("occupant = [\"{decomposed}\"")),
    );
    add_account(&gateway, composed, &[]);
    add_account(&gateway, "desk", &["--publish", "eaves/in/+"]);
    fs::copy(gateway.path(composed), gateway.path(decomposed)).unwrap();
    let accounts = fs::read_to_string(gateway.path("state/accounts.toml")).unwrap();
    gateway.write("state/accounts.toml", accounts.replace(composed, decomposed));
    gateway.run();

    let client = |name, filters: &[&str]| {
        Client::with(login(gateway.port, gateway.directory(), name, filters)).unwrap()
    };
    let filter = format!("eaves/notify/{composed}/#");
    let clients = [composed, decomposed].map(|name| client(name, &[&filter]));
    let desk = client("desk", &[]);
    desk.publish("eaves/in/desk", WARM);
    for client in clients {
        assert_eq!(client.next_json()["occupant"], composed);
    }
}
