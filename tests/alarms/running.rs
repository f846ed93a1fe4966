//! Silences, acknowledgements and troubles, as the operator of a running gateway meets them.

use serde_json::Value;

use crate::server::Server;
use crate::support::{Gateway, Line, wait_until};

#[test]
fn a_silence_shows_in_the_status_and_outlasts_a_kill() {
    let frost =
        "[[profile]]\nid = 'frost'\noccupant = 'ada'\nwhen = 'temperature < 5'\npausable = false";
    let mut gateway = Gateway::start(frost);
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/pipe", r#"{"zone":"res/1","temperature":2}"#);
    assert_eq!(client.next_json()["priority"], "urgent");
    let alert = &serde_json::from_str::<Value>(&gateway.printed(&["status", "--json"])).unwrap()["raised"]
        [0]["alert"];
    gateway.printed(&[
        "profile",
        "ack",
        "ada/frost",
        "--alert",
        alert.as_str().unwrap(),
        "--note",
        "Seen",
    ]);
    assert!(gateway.printed(&["status"]).contains("acknowledged by operator"));

    let begun = gateway.printed(&["silence", "--zone", "res", "2h", "--reason", "New pipes"]);
    assert!(begun.starts_with("zone res is silenced until"), "{begun}");
    assert_eq!(client.next_json()["reason"], "silenced");
    gateway.kill();
    gateway.run();
    assert!(gateway.printed(&["status"]).contains(": New pipes\n"));
    let listed: Value =
        serde_json::from_str(&gateway.printed(&["silence", "--list", "--json"])).unwrap();
    assert_eq!((&listed["zone"], &listed["reason"]), (&"res".into(), &"New pipes".into()));
    for slip in
        [&["silence", "2h"][..], &["silence", "--zone", "res"], &["silence", "--sensor", "x", "2h"]]
    {
        assert!(!gateway.output(slip).status.success(), "{slip:?}");
    }

    let client = gateway.client(&["eaves/notify/#"]);
    assert_eq!(
        gateway.printed(&["silence", "--zone", "res", "--end"]),
        "zone res is watched again\n"
    );
    while client.next_json()["kind"] != "raised" {}
    assert_eq!(gateway.printed(&["silence", "--list"]), "Nothing is silenced.\n");
}

#[test]
fn an_unplugged_port_is_one_message_on_a_phone_and_each_sensors_on_mqtt() {
    let server = Server::start(|_, _| 200);
    let mut gateway = Gateway::new(&format!(
        "[[source]]\nserial = 'port'\nstale_after = '2s'\n\
         [[profile]]\nid = 'silent'\noccupant = 'ada'\nwhen = 'not online'\n\
         [webhook.ada]\nurl = '{}'\npreset = 'ntfy'\nquiet = '0s'",
        server.url("/topic")
    ));
    let port = gateway.path("port");
    let line = Line::at(&port);
    gateway.run();
    let client = gateway.client(&["eaves/notify/#"]);
    let speak = |mut line: Line| {
        wait_until("the sensors are online", || {
            (0..5).for_each(|n| line.write(format!("{{\"sensor\":\"s{n}\",\"open\":false}}\n")));
            gateway.printed(&["status"]).contains("5 online")
        });
        line
    };
    drop(speak(line));
    let down = server.next().body["message"].to_string();
    assert!(down.contains("port") && down.contains("5 sensors"), "{down}");
    (0..5)
        .for_each(|_| assert!(client.next_json()["cause"].as_str().unwrap().starts_with("port ")));
    let _line = speak(Line::at(&port));
    let back = server.next().body["message"].to_string();
    assert!(back.contains("is back"), "{back}");
}

#[test]
fn a_lost_broker_is_one_message_that_counts_its_sensors_and_its_return_another() {
    let server = Server::start(|_, _| 200);
    let mut broker = Gateway::start("[gateway]\nid = 'broker'\n[mqtt]\nprefix = 'other'");
    let gateway = Gateway::start(&format!(
        "[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n[webhook.ada]\nurl = '{}'\nquiet = '0s'\n\
         [[profile]]\nid = 'trouble'\noccupant = 'ada'\nwhen = 'gateway_trouble'\n\
         [[profile]]\nid = 'silent'\noccupant = 'ada'\nwhen = 'not online'",
        broker.port,
        server.url("/")
    ));
    let client = broker.client(&[]);
    wait_until("the sensors are online", || {
        (0..5).for_each(|n| client.publish(&format!("eaves/in/s{n}"), r#"{"open":false}"#));
        gateway.printed(&["status"]).contains("5 online")
    });
    let line = |state| {
        format!("The broker mqtt://127.0.0.1:{} is {state}; 5 sensors are behind it.", broker.port)
    };
    let (down, back) = (line("down"), line("back"));
    broker.kill();
    assert_eq!(server.next().body["message"], down);
    broker.run();
    assert_eq!(server.next().body["message"], back);
}

#[test]
fn the_operator_that_init_names_hears_of_an_edit_with_an_error() {
    let mut gateway = Gateway::new("");
    let written = gateway.printed(&["init", "--print", "--operator", "cy"]);
    let profiles = &written[written.find("[[profile]]").unwrap()..];
    gateway.configure(profiles);
    gateway.run();
    let client = gateway.client(&["eaves/notify/cy/#"]);
    gateway.configure(&format!("{profiles}\nwehn = 'open'"));
    let raised = client.next_json();
    assert!(
        raised["message"].as_str().unwrap().contains("the last edit is not in force"),
        "{raised}"
    );
    gateway.configure(profiles);
    assert_eq!(client.next_json()["kind"], "cleared");
}

#[test]
fn the_heartbeat_stops_while_the_broker_is_away_and_its_failure_is_a_trouble() {
    let server = Server::start(|path, _| if path == "/secret-gone" { 404 } else { 200 });
    let mut broker = Gateway::start("[gateway]\nid = 'broker'\n[mqtt]\nprefix = 'other'");
    let port = broker.port;
    let config = |path| {
        let url = server.url(path);
        format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n[heartbeat]\nurl = '{url}'\nevery = '1s'")
    };
    let gateway = Gateway::start(&config("/first"));
    (0..2).for_each(|_| assert!(server.next().head.starts_with("get /first ")));

    broker.kill();
    wait_until("it has noticed", || gateway.printed(&["status"]).contains("not connected"));
    gateway.configure(&config("/while-away"));
    // New settings ping at the next chance, so none must have come by the edit after them.
    let reloads = || gateway.log().matches("reloaded").count();
    wait_until("the edit is in force", || reloads() == 1);
    gateway.configure(&config("/secret-gone"));
    wait_until("the next is", || reloads() == 2);
    broker.run();
    let after = std::iter::repeat_with(|| server.next().path).find(|path| path != "/first");
    assert_eq!(after.unwrap(), "/secret-gone");

    let trouble = "the heartbeat is failing: the server answers 404";
    wait_until("it is a trouble", || gateway.printed(&["status"]).contains(trouble));
    assert!(!(gateway.log() + &gateway.printed(&["status", "--json"])).contains("secret"));
}
