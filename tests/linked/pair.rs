//! What a technician sees of a link: `north` dials `south`, which has a gauge that it shares.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::Duration;

use eaves::config::Secret;
use eaves::io::mqtt::PublishMode;

use crate::support::{Client, Gateway, Mosquitto, wait_until};
use crate::{identity, link, links, wait_until_linked};

const WET: &str =
    "[[profile]]\nid = 'wet'\noccupant = 'ada'\ngateway = 'south'\nwhen = 'rain_rate > 1'\n";

fn south_config() -> String {
    link("north", None) + &identity("south", "auto")
}

fn north_config(port: u16) -> String {
    format!("{WET}{}{}", identity("north", "auto"), link("south", Some(port)))
}

/// Both with their embedded brokers, and Ada's client.
fn start_pair(south_keys: &str) -> (Gateway, Gateway, Client) {
    let south = Gateway::start(&(south_config() + south_keys));
    let north = Gateway::start(&north_config(south.port));
    wait_until_linked(&north, 1);
    let ada = north.client(&["eaves/notify/#"]);
    (north, south, ada)
}

fn rain(client: &Client, rate: u8) {
    client.publish("eaves/in/gauge", format!(r#"{{"zone":"a/roof","rain_rate":{rate}}}"#));
}

#[test]
fn an_occupant_hears_of_another_building_and_the_status_shows_the_traffic() {
    let (north, south, ada) = start_pair("");
    let gauge = south.client(&[]);
    [0, 5, 6, 7, 0].into_iter().for_each(|rate| rain(&gauge, rate));
    let (raised, cleared) = (ada.next_json(), ada.next_json());
    assert_eq!(
        [&raised["kind"], &raised["gateway"], &raised["zone"]],
        ["raised", "south", "a/roof"]
    );
    assert_eq!((&raised["values"]["rain_rate"], &cleared["kind"]), (&5.into(), &"cleared".into()));
    assert_eq!(links(&north)[0]["received"]["readings"], 3);
    let status = String::from_utf8(north.output(&["status"]).stdout).unwrap();
    let row = status.lines().find(|line| line.starts_with("south")).unwrap();
    assert!(
        [" up ", "profiles", "1 gateway", "3 readings"].iter().all(|it| row.contains(it)),
        "{row}"
    );
}

#[test]
fn a_kill_of_either_side_announces_nothing_twice_and_misses_no_ending() {
    let (mut north, mut south, _) = start_pair("");
    let ada = Client::persistent(north.port, "ada", &["eaves/notify/#"]);
    rain(&south.client(&[]), 5);
    let raised = ada.next_json();
    south.kill();
    wait_until("the link is down", || links(&north)[0]["state"] == "down");
    south.run();
    wait_until_linked(&north, 1);
    north.kill();
    rain(&south.client(&[]), 0);
    north.run();
    let mut later = std::iter::repeat_with(|| ada.next_json());
    assert_eq!(later.find(|told| told["id"] != raised["id"]).unwrap()["kind"], "cleared");
}

#[test]
fn the_sensors_of_a_dead_neighbour_wait_for_it_and_local_work_goes_on() {
    let mut south = Gateway::start(&(south_config() + "stale_after = '4s'"));
    let north = Gateway::start(&north_config(south.port).replace("'south'\nwhen", "'*'\nwhen"));
    let ada = north.client(&["eaves/notify/#"]);
    wait_until_linked(&north, 1);
    rain(&south.client(&[]), 5);
    assert_eq!(ada.next_json()["kind"], "raised");
    south.kill();
    assert!(ada.next_within(Duration::from_secs(5)).is_none(), "its backlog may yet come");
    rain(&ada, 5);
    assert_eq!(ada.next_json()["gateway"], "north");
    let status = String::from_utf8(north.output(&["status"]).stdout).unwrap();
    assert!(status.contains("the link to south is down: no connection to mqtt://"), "{status}");
}

#[test]
fn a_change_of_share_applies_at_once_and_one_of_links_asks_for_a_restart() {
    let (_north, south, ada) = start_pair("");
    rain(&south.client(&[]), 5);
    assert_eq!(ada.next_json()["kind"], "raised");
    south.configure(&(south_config().replace("'a'", "'b'") + &link("east", None)));
    assert_eq!(ada.next_json()["reason"], "removed");
    south.wait_for_log("a change to [[link]] needs a restart");
    south.configure(&south_config());
    assert_eq!(ada.next_json()["kind"], "raised");
}

#[test]
fn a_home_is_on_its_own_gateway_and_a_zone_elsewhere_needs_a_grant() {
    let south = Gateway::start(&south_config());
    let occupants = "[occupant.ada]\nhome = 'a/214'\n[occupant.bo]\nzones = 'a'\n\
                     [occupant.cy]\nzones_at = { south = 'a/214' }\n\
                     [[profile]]\nid = 'home'\noccupant = 'ada'\ngateway = '*'\nzone = '{home}'\nwhen = 'occupied'\n";
    let north = Gateway::start(&(occupants.to_owned() + &north_config(south.port)));
    wait_until_linked(&north, 1);
    let (replies, told) = (north.client(&["eaves/replies/#"]), north.client(&["eaves/notify/#"]));
    let error = |occupant: &str, gateway: &str, zone: &str| {
        let profile = format!("gateway = '{gateway}'\nzone = '{zone}'\nwhen = 'occupied'");
        replies.publish(&format!("eaves/profiles/{occupant}/in"), profile);
        replies.next_json()["error"].as_str().unwrap_or_default().to_owned()
    };
    assert!(error("ada", "south", "a/214").contains("at south, ada is granted no zone"));
    assert!(error("ada", "*", "a/214").contains("at other gateways, ada is granted no zone"));
    assert!(error("ada", "south", "{home}").contains("{home} is on this gateway"));
    assert!(error("cy", "north", "a/214").contains("is not granted"));
    assert!(error("cy", "*", "a/214").contains("is not granted"));
    assert_eq!([error("bo", "*", "a/214"), error("cy", "south", "a/214")], ["", ""]);

    let next = || {
        let told = told.next_json();
        format!("{} {}", told["occupant"].as_str().unwrap(), told["gateway"].as_str().unwrap())
    };
    south.client(&[]).publish("eaves/in/room", r#"{"zone":"a/214","occupied":true}"#);
    assert_eq!(
        BTreeSet::from([(); 2].map(|()| next())),
        ["bo south", "cy south"].map(String::from).into()
    );
    replies.publish("eaves/in/room", r#"{"zone":"a/214","occupied":true}"#);
    assert_eq!(
        BTreeSet::from([(); 2].map(|()| next())),
        ["ada north", "bo north"].map(String::from).into()
    );
}

#[test]
fn a_link_that_only_one_end_names_carries_nothing_and_says_so() {
    let south = Gateway::start(&(link("east", None) + &identity("south", "events")));
    let north = Gateway::start(&north_config(south.port));
    rain(&south.client(&[]), 5);
    wait_until("it has called twice", || links(&north)[0]["sent"]["frames"].as_u64() > Some(1));
    let report = links(&north).remove(0);
    assert_eq!((&report["state"], &report["received"]["bytes"]), (&"waiting".into(), &0.into()));
    assert!(report["problem"].as_str().unwrap().contains("name north in a [[link]]"));
}

#[test]
fn the_link_that_would_close_a_loop_is_refused() {
    let (names, gateways) = (["g0", "g1", "g2"], &mut [(); 3].map(|()| Gateway::new("")));
    for index in 0..3 {
        let (next, last) = ((index + 1) % 3, (index + 2) % 3);
        let links = link(names[next], Some(gateways[next].port)) + &link(names[last], None);
        gateways[index].configure(&(links + &identity(names[index], "auto")));
        gateways[index].run();
    }
    wait_until("two links are up and one is refused, at both ends", || {
        let all = Vec::from_iter(gateways.iter().flat_map(links));
        let count = |state| all.iter().filter(|link| link["state"] == state).count();
        (count("up"), count("refused")) == (4, 2)
    });
    assert!(gateways.iter().any(|gateway| gateway.log().contains("would close a loop")));
}

#[test]
#[ignore = "needs mosquitto"]
fn on_a_shared_broker_each_match_comes_once_though_both_sides_are_killed_in_turn() {
    const READINGS: u64 = 1200;
    let broker = Mosquitto::start();
    let mqtt = |prefix| format!("{}prefix = '{prefix}'\n", broker.mqtt_table());
    let log = WET.replace("'rain_rate > 1'", "'co2 > 0'\nnotify = 'every'");
    let north = log + &identity("north", "auto") + &link("south", None) + &mqtt("north");
    let mut gateways =
        [north, south_config() + &mqtt("south")].map(|config| Gateway::start(&config));
    gateways.iter().for_each(|gateway| wait_until_linked(gateway, 1));
    let client = broker.client(&["north/notify/#"]);
    // Delivery is at least once, so what counts is the id.
    let mut matches = BTreeMap::new();
    for co2 in 1..=READINGS {
        let reading = format!(r#"{{"zone":"a","co2":{co2}}}"#);
        client.send("south/in/air", reading, PublishMode::AtLeastOnce);
        if co2 % 200 == 100 {
            while matches.len() < co2 as usize - 99 {
                let told = client.next_json();
                matches.insert(told["id"].to_string(), told["values"]["co2"].as_u64().unwrap());
            }
            let gateway = &mut gateways[(co2 / 200 % 2) as usize];
            gateway.kill();
            gateway.run();
        }
    }
    while !matches.values().any(|co2| *co2 == READINGS) {
        let told = client.next_json();
        matches.insert(told["id"].to_string(), told["values"]["co2"].as_u64().unwrap());
    }
    let mut values: Vec<_> = matches.into_values().collect();
    values.sort_unstable();
    assert_eq!(values, Vec::from_iter(1..=READINGS));
}

#[test]
#[ignore = "needs mosquitto"]
fn the_example_acl_lets_a_link_work_and_gives_it_nothing_else() {
    let mut south = Gateway::new("");
    let acls = [
        include_str!("../../config/mosquitto.acl"),
        include_str!("../../config/mosquitto-link.acl"),
    ];
    south.write("eaves.acl", acls.concat());
    south.write("eaves.passwords", "");
    for name in ["eaves", "north", "ada", "desk-7"] {
        let mut add = Command::new("mosquitto_passwd");
        add.arg("-b").arg(south.path("eaves.passwords")).args([name, name]);
        assert!(add.status().unwrap().success());
        south.write(name, name);
    }
    let example = include_str!("../../config/mosquitto.conf")
        .replace("/etc/mosquitto", south.directory().to_str().unwrap())
        .replace("listener 1883 127.0.0.1", "");
    let broker = Mosquitto::start_with(&example);
    let directory = south.directory().to_owned();
    let keys = |name| format!("username = '{name}'\npassword_file = {:?}\n", directory.join(name));
    let login = |name: &str, filters| {
        let mut options = Client::options(broker.port, filters);
        options.endpoint.username = Some(name.to_owned());
        options.endpoint.password = Some(Secret::File(directory.join(name)));
        Client::with(options).unwrap()
    };
    south.configure(&(south_config() + &broker.mqtt_table() + &keys("eaves")));
    south.run();
    let (occupant, desk) = (login("ada", &["#"]), login("desk-7", &[]));
    let report =
        |rate| desk.publish("eaves/in/desk-7", format!(r#"{{"zone":"a","rain_rate":{rate}}}"#));

    // The link's account sees its own topic and no other, and cannot send readings.
    let account = login("north", &["#"]);
    account.publish("eaves/in/forged", r#"{"zone":"a","rain_rate":9}"#);
    report(5);
    assert_eq!(account.next().topic, "eaves-link/south/north");
    assert!(account.drain().iter().all(|message| message.topic == "eaves-link/south/north"));
    drop(account);

    let mut north = Gateway::new(&(north_config(broker.port) + &keys("north")));
    let wet = north.path("eaves.toml");
    let config = std::fs::read_to_string(&wet).unwrap();
    north.write("eaves.toml", config.replace(WET, ""));
    north.run();
    let ada = north.client(&["eaves/notify/#"]);
    north.write("eaves.toml", config);
    assert_eq!(ada.next_json()["sensor"], "desk-7");

    // An occupant can neither read the link nor write to it.
    occupant.send("eaves-link/north/south", [0xff], PublishMode::AtMostOnce);
    occupant.publish("eaves-link/south/north", [0xff]);
    report(0);
    assert_eq!(ada.next_json()["kind"], "cleared");
    assert!(occupant.next_within(Duration::from_millis(100)).is_none());
    assert!(!(north.log() + &south.log()).contains("link format"));
}

#[test]
#[ignore = "needs mosquitto"]
fn two_gateways_with_one_prefix_on_one_broker_say_so_while_both_run() {
    let broker = Mosquitto::start();
    let [north, mut south] =
        ["north", "south"].map(|id| Gateway::start(&(identity(id, "auto") + &broker.mqtt_table())));
    north.wait_for_log("gateway south has the same prefix");
    south.wait_for_log("gateway north has the same prefix");
    let complains =
        || String::from_utf8(north.output(&["status"]).stdout).unwrap().contains("prefix");
    assert!(complains());
    south.kill();
    wait_until("the trouble is over", || !complains());
}

#[test]
fn a_neighbours_sensor_goes_by_its_gateway_and_is_retired_with_the_link() {
    let (mut north, south, _) = start_pair("");
    let ada = Client::persistent(north.port, "ada", &["eaves/notify/#"]);
    rain(&south.client(&[]), 5);
    let raised = ada.next_json();
    for command in ["status", "explain ada/wet", "sensor list"] {
        let shown = north.output(&Vec::from_iter(command.split(' '))).stdout;
        assert!(String::from_utf8(shown).unwrap().contains("south/gauge"), "{command}");
    }
    let refusal = north.output(&["sensor", "forget", "south/gauge"]).stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("forget it there"));

    north.stop();
    north.configure(&format!("{WET}{}", identity("north", "auto")));
    north.run();
    let mut later = std::iter::repeat_with(|| ada.next_json());
    assert_eq!(later.find(|told| told["id"] != raised["id"]).unwrap()["reason"], "removed");
}
