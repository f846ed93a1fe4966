//! Who was told what, and who did what: `eaves log` on the built binary.

use std::collections::BTreeSet;

use serde_json::json;

use crate::server::Server;
use crate::support::{Client, Gateway, Mosquitto, Signal, free_port, wait_until};
use crate::{HOUSE, WARM, log, refusal, words};

fn wait_for_entries(gateway: &Gateway, options: &[&str], count: usize) {
    wait_until("the entries are there", || log(gateway, options).len() >= count);
}

#[test]
fn it_tells_who_was_told_and_who_acknowledged_whether_or_not_the_gateway_runs() {
    let hook = Server::start(|_, _| 200);
    let mut gateway =
        Gateway::start(&format!("{HOUSE}[webhook.bob]\nurl = '{}'\nquiet = '0s'", hook.url("/")));
    let phone = Client::persistent(gateway.port, "phone", &["eaves/notify/bob/#"]);
    phone.publish("eaves/in/desk", WARM);
    phone.publish("eaves/in/freezer", WARM);
    let published = phone.next_json();
    wait_for_entries(&gateway, &["--what", "delivery"], 2);
    phone.publish("eaves/ack/bob/thaw", r#"{"note":"door was open"}"#);

    let story = log(&gateway, &["--sensor", "freezer"]);
    assert_eq!(words(&story, &["what"]), ["notification", "delivery", "delivery", "ack"]);
    let mut notification = story[0].clone();
    notification.as_object_mut().unwrap().remove("what");
    assert_eq!(notification, published);
    let deliveries = BTreeSet::from_iter(words(&story[1..3], &["channel", "client", "outcome"]));
    assert_eq!(Vec::from_iter(deliveries), ["mqtt phone delivered", "webhook delivered"]);
    assert!(story[1..3].iter().all(|it| it["id"] == published["id"]));
    assert_eq!(
        words(&story[3..], &["by", "via", "note", "zone"]),
        ["bob mqtt door was open cellar"]
    );
    let text = gateway.printed(&["log", "--sensor", "freezer"]);
    assert!(
        text.contains("\"raised\" over webhook") && text.contains("by bob, via mqtt"),
        "{text}"
    );

    let selections = [
        ["--occupant", "bob"],
        ["--profile", "thaw"],
        ["--profile", "bob/thaw"],
        ["--zone", "cellar"],
    ];
    for selection in selections {
        assert_eq!(log(&gateway, &selection), story, "{selection:?}");
    }
    gateway.kill();
    assert_eq!(log(&gateway, &["--sensor", "freezer"]), story, "from the journal");
    gateway.run();
    assert!(gateway.stop().success());
    assert_eq!(log(&gateway, &["--sensor", "freezer"]), story, "from the files");

    let moment = story[3]["time"].as_str().unwrap();
    assert_eq!(log(&gateway, &["--sensor", "freezer", "--since", moment]), story[3..]);
    assert_eq!(log(&gateway, &["--sensor", "freezer", "--until", moment]), story[..3]);
    assert_eq!(words(&log(&gateway, &["--zone", "north", "--since", "1h"]), &["sensor"]), ["desk"]);
    assert!(log(&gateway, &["--until", "1h"]).is_empty());
    for (option, typed, meant) in
        [("--sensor", "frezer", "freezer"), ("--profile", "bob/thw", "thaw")]
    {
        let said = String::from_utf8(gateway.output(&["log", option, typed]).stderr).unwrap();
        assert!(said.contains(&format!("Did you mean `{meant}`?")), "{said}");
    }
    assert!(refusal(&gateway, &["log", "--since", "Tuesday"]).contains("is not a time"));
}

#[test]
fn each_change_says_who_made_it_and_how() {
    let mut gateway = Gateway::start(HOUSE);
    let client = gateway.client(&["eaves/replies/#"]);
    client.publish("eaves/profiles/ada/cold", "zone = '{home}'\nwhen = 'temperature < 17'");
    client.publish("eaves/profiles/ada/spy", "zone = 'cellar'\nwhen = 'open'");
    client.publish("eaves/pause/ada", "14d");
    assert_eq!([(); 3].map(|()| client.next_json()["ok"] == true), [true, false, true]);
    gateway.printed(&["profile", "resume", "ada"]);
    gateway.printed(&["profile", "remove", "ada/cold"]);
    gateway.configure(&HOUSE.replace("> 26", "> 27"));
    gateway.wait_for_log("reloaded");
    let keys = ["what", "action", "profile", "by", "via"];
    let expected = [
        "change saved cold ada mqtt",
        "pause paused ada mqtt",
        "pause resumed operator command",
        "change removed cold operator command",
        "change changed warm operator file",
    ];
    let entries = log(&gateway, &["--occupant", "ada"]);
    assert_eq!(words(&entries, &keys), expected);
    let time = |key| entries[1][key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("until").duration_since(time("time")).as_secs(), 14 * 86_400);

    gateway.printed(&["silence", "--zone", "north", "2h", "--reason", "painting"]);
    gateway.printed(&["silence", "--end"]);
    assert_eq!(
        words(&log(&gateway, &["--zone", "north/214"]), &["what", "action", "reason", "by"]),
        ["silence started painting operator", "silence ended painting operator"]
    );

    gateway.stop();
    gateway.configure(&HOUSE.replace("> 26", "> 27").replace("> -15", "> -12"));
    gateway.run();
    assert_eq!(
        words(&log(&gateway, &["--profile", "thaw"]), &keys),
        ["change changed thaw operator file"]
    );
    assert_eq!(log(&gateway, &["--profile", "warm"]).len(), 1);
}

#[test]
fn starts_stops_kills_and_troubles_are_there() {
    let mut gateway = Gateway::start(HOUSE);
    gateway.configure("not toml");
    gateway.signal(Signal::HUP);
    gateway.wait_for_log("not reloaded");
    gateway.configure(&format!("{HOUSE}[[profile]]"));
    let is_mistake = |it: &String| it.contains("the last edit is not in force");
    wait_until("it is logged", || words(&log(&gateway, &[]), &["message"]).iter().any(is_mistake));
    gateway.configure(HOUSE);
    wait_until("it is over", || gateway.status()["troubles"] == json!([]));
    gateway.stop();
    let troubles = words(&log(&gateway, &["--what", "trouble"]), &["action"]);
    let count = |action: &str| troubles.iter().filter(|it| *it == action).count();
    assert!(count("began") > 0 && count("began") == count("ended"), "{troubles:?}");

    gateway.run();
    log(&gateway, &[]);
    gateway.kill();
    gateway.run();
    let mut actions = words(&log(&gateway, &[]), &["action"]);
    actions.retain(|it| !["began", "ended", "reloaded"].contains(&it.as_str()));
    assert_eq!(actions, ["started", "stopped", "started", "interrupted", "started"]);
}

#[test]
fn what_a_full_outbox_drops_is_named_even_if_it_was_on_disk_only() {
    let config = format!(
        "{HOUSE}[[profile]]\nid = 'all'\noccupant = 'cy'\nwhen = 'co2 > 0'\nnotify = 'every'\n[mqtt]\noutbox_megabytes = 1\n"
    );
    let mut gateway = Gateway::start(&config);
    drop(Client::persistent(gateway.port, "away", &["eaves/notify/#"]));
    for _ in 0..2 {
        let device = gateway.client(&[]);
        (0..2000)
            .for_each(|n| device.publish("eaves/in/desk", format!(r#"{{"co2":{}}}"#, 400 + n)));
        gateway.stop();
        gateway.run();
    }
    let dropped = log(&gateway, &["--what", "delivery"]);
    assert!(dropped.len() > 1000);
    assert_eq!(gateway.status()["mqtt"]["dropped"], dropped.len());
    let told = words(&log(&gateway, &["--what", "notification"]), &["id"]);
    assert_eq!((told.len(), &words(&dropped, &["id"])[..]), (4000, &told[..dropped.len()]));
    assert_eq!(words(&dropped[..1], &["outcome", "error"]), ["dropped the outbox was full"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn across_kills_the_log_has_each_notification_that_was_received_exactly_once() {
    let broker = Mosquitto::start();
    let subscriber = Client::persistent(broker.port, "ada", &["house/notify/#"]);
    let profiles =
        (0..40).map(|n| format!("[[profile]]\nid = 'p{n}'\noccupant = 'ada'\nwhen = 'open'\n"));
    let mqtt = format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\nprefix = 'house'\n", broker.port);
    let mut gateway = Gateway::start(&(String::from_iter(profiles) + &mqtt));
    let (device, mut random) = (broker.client(&[]), fastrand::Rng::with_seed(16));
    let (mut received, mut sent) = (BTreeSet::new(), 0);
    let mut receive = |count| {
        while received.len() < count {
            received.insert(subscriber.next_json()["id"].as_str().unwrap().to_owned());
        }
    };
    for round in 0..8 {
        for _ in 0..20 {
            sent += 1;
            device.publish("house/in/door", json!({ "open": sent % 2 == 1 }).to_string());
        }
        receive(40 * sent - random.usize(..700));
        if round == 4 {
            wait_until("folding has begun", || gateway.path("state/archive/log").is_dir());
        }
        gateway.kill();
        gateway.run();
    }
    receive(40 * sent);
    wait_until("all is delivered", || gateway.status()["mqtt"]["outbox"] == 0);
    for what in ["notification", "delivery"] {
        let mut logged = words(&log(&gateway, &["--what", what]), &["id"]);
        logged.sort();
        assert!(logged.iter().eq(&received), "{} of {} as {what}", logged.len(), received.len());
    }
}

#[test]
fn a_broker_that_is_away_is_a_trouble() {
    let mut gateway = Gateway::new(&format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'", free_port()));
    gateway.spawn(gateway.command(&["run"]));
    gateway.wait_for_log("is running");
    wait_for_entries(&gateway, &["--what", "trouble"], 1);
    assert!(gateway.printed(&["log"]).contains("no connection to"));
}
