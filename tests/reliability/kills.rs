use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{Connect, Packet, Publish, QoS};

use crate::script::{PROFILES, Script};
use crate::support::{Client, Gateway, Mosquitto, PATIENCE, wait_until};
use crate::{COOL, NOTIFICATIONS, WARM, delivery, setting};

const LONGEST_RUN: Duration = Duration::from_millis(600);

/// Kills the gateway at random moments, some of them while it starts, under a steady `load`.
pub fn kill_under_load(
    gateway: &mut Gateway,
    longest_run: Duration,
    mut load: impl FnMut() + Send,
    mut restarted: impl FnMut() + Send,
) {
    let (mut random, done) = (fastrand::Rng::with_seed(setting("SEED", 6)), AtomicBool::new(false));
    scope(|threads| {
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                load();
            }
        });
        let killer = threads.spawn(|| {
            for _ in 0..setting("KILLS", 12) {
                sleep(longest_run.mul_f64(random.f64()));
                gateway.kill();
                if random.u8(..4) == 0 {
                    gateway.spawn(gateway.command(&["run"]));
                    sleep(Duration::from_micros(random.u64(..30_000)));
                    gateway.kill();
                }
                gateway.run();
                restarted();
            }
        });
        let outcome = killer.join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn kills_lose_nothing_and_double_nothing_on_mosquitto() {
    let (mosquitto, mut script) = (Mosquitto::start(), Script::new());
    let mut gateway = Gateway::start(&format!("{PROFILES}{}", mosquitto.mqtt_table()));
    let (publisher, subscriber) = (mosquitto.client(&[]), mosquitto.client(NOTIFICATIONS));
    let load = || {
        script.publish(&publisher, 10);
        sleep(Duration::from_millis(2));
    };
    kill_under_load(&mut gateway, LONGEST_RUN, load, || ());
    script.finish(&publisher, &subscriber);
}

#[test]
fn kills_lose_nothing_on_the_embedded_broker_for_present_and_absent_subscribers() {
    let (mut gateway, mut script) = (Gateway::start(PROFILES), Script::new());
    drop(Client::persistent(gateway.port, "away", NOTIFICATIONS));
    let present = Client::persistent(gateway.port, "present", NOTIFICATIONS);
    let publisher = gateway.client(&[]);
    // The sessions are stored no later than this.
    script.publish(&publisher, 10);
    // A temperature that is sent again, as this client does after a break, changes nothing.
    let load = || {
        let (sensor, payload) = script.temperature();
        publisher.publish(&format!("eaves/in/{sensor}"), payload);
        sleep(Duration::from_micros(500));
    };
    kill_under_load(&mut gateway, LONGEST_RUN, load, || ());
    script.finish(&publisher, &present);
    script.start_over();
    script.verify(&Client::persistent(gateway.port, "away", &[]));
}

#[test]
fn a_stop_sends_nothing_twice_and_keeps_what_an_absent_subscriber_is_owed() {
    let (mut gateway, mut script) = (Gateway::start(PROFILES), Script::new());
    drop(Client::persistent(gateway.port, "away", NOTIFICATIONS));
    let present = Client::persistent(gateway.port, "present", NOTIFICATIONS);
    let publisher = gateway.client(&[]);
    script.publish(&publisher, 200);
    script.verify(&present);
    wait_until("the outbox is empty", || delivery(&gateway)["outbox"] == 0);
    assert!(gateway.stop().success());
    gateway.run();
    script.finish(&publisher, &present);
    script.start_over();
    script.verify(&Client::persistent(gateway.port, "away", &[]));
    assert_eq!(script.repeats, 0);
}

/// A device that keeps its session, publishes one tip as packet 1, and waits for the answer.
fn tip(port: u16) {
    let connect = Connect { clean_session: false, ..Connect::new("gauge") };
    let publish = Publish::new("eaves/in/gauge", QoS::AtLeastOnce, r#"{"rain":0.2}"#);
    let mut bytes = BytesMut::new();
    for packet in [Packet::Connect(connect), Packet::Publish(Publish { pkid: 1, ..publish })] {
        packet.write(&mut bytes, usize::MAX).unwrap();
    }
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&bytes).unwrap();
    stream.read_exact(&mut [0; 8]).unwrap();
}

#[test]
fn tips_under_one_packet_id_each_count() {
    let gateway = Gateway::start(PROFILES);
    let subscriber = gateway.client(NOTIFICATIONS);
    (0..3).for_each(|_| tip(gateway.port));
    subscriber.publish("eaves/in/desk", WARM);
    let kinds = [(); 4].map(|()| subscriber.next_json()["kind"].take());
    assert_eq!(kinds, ["match", "match", "match", "raised"]);
}

#[test]
fn a_tip_that_a_device_repeats_after_a_kill_counts_once() {
    let mut gateway = Gateway::start(PROFILES);
    let subscriber = Client::persistent(gateway.port, "ada", NOTIFICATIONS);
    tip(gateway.port);
    gateway.kill();
    gateway.run();
    tip(gateway.port);
    subscriber.publish("eaves/in/desk", WARM);
    let notifications = std::iter::repeat_with(|| subscriber.next_json());
    let tips = notifications.take_while(|json| json["kind"] == "match");
    assert_eq!(tips.map(|json| json["id"].to_string()).collect::<HashSet<_>>().len(), 1);
}

#[test]
fn what_occupants_did_and_what_was_running_survive_a_kill() {
    let mut gateway = Gateway::start(
        r#"
        [occupant.ada]
        zones = ["*"]
        [[profile]]
        id = "nagging"
        occupant = "ada"
        sensor = "hall"
        when = "temperature > 25"
        repeat = "3s"
        [[profile]]
        id = "paused"
        occupant = "ada"
        sensor = "cellar"
        when = "temperature > 25"
        [[profile]]
        id = "held"
        occupant = "ada"
        sensor = "attic"
        when = "temperature > 25"
        for = "6s"
        [[profile]]
        id = "wet"
        occupant = "ada"
        when = "rain_1h > 1"
        "#,
    );
    let client = Client::persistent(gateway.port, "ada", NOTIFICATIONS);
    let mut seen = HashSet::new();
    let mut next = || loop {
        let json = client.next_json();
        if seen.insert(json["id"].to_string()) {
            break json;
        }
    };
    client.publish("eaves/profiles/ada/own", "sensor = 'desk'\nwhen = 'temperature > 25'");
    client.publish("eaves/pause/ada/paused", "1h");
    client.publish("eaves/in/gauge", r#"{"rain":0.6}"#);
    client.publish("eaves/in/hall", WARM);
    client.publish("eaves/ack/ada/nagging", "");
    client.publish("eaves/in/attic", WARM);
    let began = jiff::Timestamp::now();
    assert_eq!(next()["profile"], "nagging");
    sleep(Duration::from_secs(2));
    gateway.kill();
    gateway.run();

    let held = next();
    let raised: jiff::Timestamp = held["time"].as_str().unwrap().parse().unwrap();
    assert_eq!(held["profile"], "held", "no reminder came, and nothing was raised again");
    assert!((raised.duration_since(began).as_secs_f64() - 6.0).abs() < 1.5, "{began} {raised}");
    for (sensor, payload) in [
        ("cellar", WARM),
        ("hall", WARM),
        ("desk", WARM),
        ("gauge", r#"{"rain":0.6}"#),
        ("hall", COOL),
    ] {
        client.publish(&format!("eaves/in/{sensor}"), payload);
    }
    let after =
        [(); 3].map(|()| next()).map(|json| format!("{} {}", json["profile"], json["kind"]));
    assert_eq!(after, [r#""own" "raised""#, r#""wet" "raised""#, r#""nagging" "cleared""#]);
}
