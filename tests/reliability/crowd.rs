//! With many occupants, every notification that is made is received or counted as lost, and what
//! one occupant's profiles do costs no other anything.

use std::collections::HashSet;
use std::io::Write;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use bytes::BytesMut;
use eaves::io::mqtt::PublishMode;
use rumqttc::{Connect, Packet};
use serde_json::{Value, json};

use crate::kills::kill_under_load;
use crate::script::Script;
use crate::support::{Client, Gateway, Line, Mosquitto, Proxy, statistic, wait_until};
use crate::{COOL, NOTIFICATIONS};

const EACH: usize = 4;

/// The occupants who are connected and reading, or away, or connected and not reading.
fn names(attendance: &str) -> impl Iterator<Item = String> {
    (0..EACH).map(move |n| format!("{attendance}-{n}"))
}

fn everyone() -> impl Iterator<Item = String> {
    ["present", "absent", "stalled"].into_iter().flat_map(names)
}

fn profile(occupant: &str, keys: &str) -> String {
    format!("[[profile]]\noccupant = '{occupant}'\n{keys}\n")
}

/// Gives everyone the same profile, and so the same notifications.
fn crowd_profiles() -> String {
    everyone().map(|name| profile(&name, "id = 'warm'\nwhen = 'temperature > 25'")).collect()
}

fn subscriber(port: u16, name: &str) -> Client {
    Client::persistent(port, name, &[&format!("eaves/notify/{name}/#")])
}

/// Resumes the stalled occupants' sessions, and neither reads nor acknowledges anything.
fn stall(port: u16) -> Vec<TcpStream> {
    let connect = |name: String| {
        let (mut stream, mut bytes) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), BytesMut::new());
        let connect = Connect { clean_session: false, keep_alive: 3600, ..Connect::new(name) };
        Packet::Connect(connect).write(&mut bytes, usize::MAX).unwrap();
        stream.write_all(&bytes).unwrap();
        stream
    };
    names("stalled").map(connect).collect()
}

fn lost(status: &Value, occupant: &str) -> usize {
    status["losses"][occupant]["count"].as_u64().unwrap_or(0) as usize
}

/// `port` is the broker's. Returns how many notifications the absent and the stalled have missed.
fn kill_amid_a_crowd(gateway: &mut Gateway, port: u16) -> usize {
    let (publisher, mut script) = (Client::connect(port, &[]), Script::new());
    everyone().for_each(|name| drop(subscriber(port, &name)));
    let present: Vec<_> = names("present").map(|name| subscriber(port, &name)).collect();
    let mut stalled = stall(port);
    for _ in 0..1500 {
        let (sensor, payload) = script.temperature();
        publisher.send(&format!("eaves/in/{sensor}"), payload, PublishMode::AtLeastOnce);
    }
    publisher.publish("eaves/in/barrier", COOL);
    // A temperature that is sent again, as this client does after a break, changes nothing.
    let load = || {
        let (sensor, payload) = script.temperature();
        publisher.publish(&format!("eaves/in/{sensor}"), payload);
        sleep(Duration::from_millis(2));
    };
    kill_under_load(gateway, Duration::from_millis(150), load, || stalled = stall(port));
    drop(stalled);

    let (sensor, payload) = script.closing_reading();
    publisher.publish(&format!("eaves/in/{sensor}"), payload);
    present.iter().for_each(|client| assert_eq!(script.count_missing(client), 0));
    let (status, mut missed) = (gateway.status(), 0);
    for name in names("absent").chain(names("stalled")) {
        let (missing, counted) =
            (script.count_missing(&subscriber(port, &name)), lost(&status, &name));
        assert!(missing <= counted, "{name} misses {missing}, and {counted} are counted");
        missed += missing;
    }
    let (made, counted) = (script.expected() * 3 * EACH, &status["mqtt"]["dropped"]);
    println!("{made} notifications, {missed} not received, {counted} counted as dropped");
    missed
}

#[test]
#[ignore = "needs mosquitto"]
fn kills_cost_a_crowd_on_mosquitto_nothing() {
    let mosquitto = Mosquitto::start();
    let mut gateway = Gateway::start(&(crowd_profiles() + &mosquitto.mqtt_table()));
    assert_eq!(kill_amid_a_crowd(&mut gateway, mosquitto.port), 0);
}

#[test]
fn kills_cost_a_crowd_on_the_embedded_broker_only_what_a_full_outbox_counts() {
    let mut gateway = Gateway::start(&(crowd_profiles() + "[mqtt]\noutbox_megabytes = 1"));
    let port = gateway.port;
    assert!(kill_amid_a_crowd(&mut gateway, port) > 0, "the outbox was never full");
}

/// A gateway that takes readings over a serial line, and cannot reach Mosquitto for now.
fn cut_off(mosquitto: &Mosquitto, profiles: &str, megabytes: u32) -> (Gateway, Line, Proxy) {
    let proxy = Proxy::to(mosquitto.port);
    let mut gateway = Gateway::new(&format!(
        "{profiles}[[source]]\nserial = 'port'\nformat = 'json'\n\
         [mqtt]\nurl = 'mqtt://127.0.0.1:{}'\noutbox_megabytes = {megabytes}\n",
        proxy.port
    ));
    let line = Line::at(&gateway.path("port"));
    gateway.run();
    gateway.wait_for_log("reading port");
    proxy.block(true);
    proxy.cut();
    gateway.wait_for_log("no connection");
    (gateway, line, proxy)
}

fn wait_until_made(gateway: &Gateway, count: usize) {
    wait_until("all are made", || gateway.status()["counts"]["notifications"] == count);
}

/// Returns once its own change is stored, and so all before it.
fn wait_until_stored(gateway: &Gateway, sensor: &str) {
    assert!(gateway.output(&["sensor", "forget", sensor]).status.success());
}

#[test]
#[ignore = "needs mosquitto"]
fn an_outage_with_a_kill_in_it_costs_a_crowd_nothing() {
    let (mosquitto, mut script) = (Mosquitto::start(), Script::new());
    everyone().for_each(|name| drop(subscriber(mosquitto.port, &name)));
    let present: Vec<_> = names("present").map(|name| subscriber(mosquitto.port, &name)).collect();
    let stalled = stall(mosquitto.port);
    let (mut gateway, mut line, proxy) = cut_off(&mosquitto, &crowd_profiles(), 64);
    line.write("{\"sensor\":\"spare\",\"co2\":400}\n");
    (0..2000).for_each(|_| line.write(&(script.temperature().1 + "\n")));
    line.write(&(script.closing_reading().1 + "\n"));
    wait_until_made(&gateway, script.expected() * 3 * EACH);
    wait_until_stored(&gateway, "spare");
    gateway.kill();
    proxy.block(false);
    gateway.run();

    present.iter().for_each(|client| assert_eq!(script.count_missing(client), 0));
    drop(stalled);
    for name in names("absent").chain(names("stalled")) {
        assert_eq!(script.count_missing(&subscriber(mosquitto.port, &name)), 0);
    }
}

/// A hundred profiles of one occupant, each of which tells of every tip.
fn greedy_profiles() -> String {
    let keys = |n| format!("id = 'p{n}'\nwhen = 'rain > 0'\nnotify = 'every'");
    (0..100).map(|n| profile("greedy", &keys(n))).collect()
}

const TIP: &str = "{\"sensor\":\"gauge\",\"rain\":0.2}\n";

#[test]
#[ignore = "needs mosquitto"]
fn a_full_outbox_costs_only_who_fills_it_and_spares_their_raising() {
    let mosquitto = Mosquitto::start();
    let frost = |who| profile(who, "id = 'frost'\nwhen = 'temperature < 3'");
    let profiles = greedy_profiles() + &frost("caretaker") + &frost("greedy");
    let (gateway, mut line, proxy) = cut_off(&mosquitto, &profiles, 1);
    line.write("{\"sensor\":\"early\",\"temperature\":1}\n");
    (0..60).for_each(|_| line.write(TIP));
    line.write("{\"sensor\":\"late\",\"temperature\":1}\n");
    wait_until_made(&gateway, 6004);
    let status = gateway.status();
    assert_eq!(Vec::from_iter(status["losses"].as_object().unwrap().keys()), ["greedy"]);
    assert!(status["troubles"].to_string().contains("for greedy were dropped"));

    let client = mosquitto.client(NOTIFICATIONS);
    proxy.block(false);
    let received: Vec<_> = (lost(&status, "greedy")..6004).map(|_| client.next_json()).collect();
    let frosts = |who: &str| {
        let all = received.iter().enumerate();
        let theirs = all.filter(|(_, it)| it["profile"] == "frost" && it["occupant"] == who);
        theirs.map(|(place, it)| (place, it["sensor"].clone())).unzip::<_, _, Vec<_>, Vec<_>>()
    };
    assert_eq!([frosts("caretaker").1, frosts("greedy").1], [["early", "late"]; 2]);
    assert!(frosts("caretaker").0[1] < received.len() / 4, "it waited behind the backlog");
}

#[test]
#[ignore = "needs mosquitto"]
fn what_waits_for_the_broker_is_on_disk_and_not_in_memory() {
    let mosquitto = Mosquitto::start();
    let (gateway, mut line, proxy) = cut_off(&mosquitto, &greedy_profiles(), 64);
    let kilobytes = || statistic(gateway.pid(), "status", "RssAnon:");
    let mut make = |tips: std::ops::Range<usize>| {
        for tip in tips.step_by(10) {
            line.write(TIP.repeat(10));
            wait_until_made(&gateway, (tip + 10) * 100);
        }
    };
    make(0..100);
    let early = kilobytes();
    make(100..600);
    // They weigh 17 MB, and are in memory until the store has moved them into its table.
    wait_until("50,000 more notifications take no room", || kilobytes() < early + 6000);

    let client = mosquitto.client(NOTIFICATIONS);
    proxy.block(false);
    let payloads: HashSet<_> = (0..60_000).map(|_| client.next().payload).collect();
    assert_eq!((payloads.len(), &gateway.status()["mqtt"]["dropped"]), (60_000, &json!(0)));
}
