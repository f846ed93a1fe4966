//! What the embedded broker owes its subscribers: absent ones, stalled ones, and crowds.

use std::collections::HashSet;

use rumqttc::{Connect, Packet, Publish, QoS};
use serde_json::json;

use crate::support::{Gateway, Logins, Peer, allow_many_sockets, memory, statistic, wait_until};
use crate::{COOL, PROFILES, WARM};

/// So many profiles for an occupant, which each reading of the sensor `desk` raises or clears.
fn profiles(occupant: &str, count: usize) -> String {
    let one = |n| {
        format!("[[profile]]\nid = 'p{n}'\noccupant = '{occupant}'\nwhen = 'temperature > 25'\n")
    };
    (0..count).map(one).collect()
}

fn flap(device: &mut Peer, times: usize) {
    [WARM, COOL].iter().cycle().take(times).for_each(|it| device.publish("eaves/in/desk", *it));
}

fn commits(gateway: &Gateway) -> u64 {
    gateway.status()["mqtt"]["store"]["commits"].as_u64().unwrap()
}

/// Takes so many different notifications, and fails if any more are waiting.
fn take_notifications(subscriber: &mut Peer, count: usize) {
    let mut payloads = HashSet::new();
    while payloads.len() < count {
        let message = subscriber.take();
        payloads.extend(message.topic.starts_with("eaves/notify/").then_some(message.payload));
    }
    subscriber.send(Packet::PingReq);
    while let Packet::Publish(message) = subscriber.next() {
        assert!(message.topic.starts_with("eaves/state/"), "{message:?}");
    }
}

#[test]
fn an_absent_subscriber_gets_all_and_its_queue_takes_little_memory() {
    let gateway = Gateway::start(&profiles("ada", 500));
    let connect = || Peer::connect(gateway.port, Peer::persistent("phone"));
    drop(connect().subscribe(&["eaves/notify/ada/#", "eaves/state/ada/#"]));
    let mut device = Peer::connect(gateway.port, Connect::new("desk"));
    flap(&mut device, 16);
    let early = memory(gateway.pid()).now;
    flap(&mut device, 40);
    // The 20,000 later notifications are 7 MB of text.
    wait_until("memory is as it was", || memory(gateway.pid()).now < early + (3 << 20));
    take_notifications(&mut connect(), 28_000);
    assert_eq!(gateway.status()["mqtt"]["dropped"], 0);
}

#[test]
fn a_subscriber_that_stops_reading_gets_all_after_a_restart() {
    let mut gateway = Gateway::start(&profiles("ada", 1000));
    let port = gateway.port;
    let connect = || Peer::connect(port, Peer::persistent("phone"));
    let _stalled = connect().subscribe(&["eaves/notify/ada/#"]);
    flap(&mut Peer::connect(port, Connect::new("desk")), 60);
    assert!(gateway.stop().success());
    gateway.run();
    take_notifications(&mut connect(), 60_000);
    assert_eq!(gateway.status()["mqtt"]["dropped"], 0);
}

#[test]
fn an_account_with_a_thousand_sessions_costs_another_nothing_and_the_disk_little() {
    let mut gateway = Gateway::new(&(profiles("ada", 100) + &profiles("bob", 100)));
    let (logins, port) = (Logins::generated(), gateway.port);
    let accounts = [logins.occupant("ada"), logins.occupant("bob"), logins.device("desk")];
    gateway.write("state/accounts.toml", accounts.concat());
    gateway.run();
    drop(Peer::connect(port, logins.connect("ada")).subscribe(&["eaves/notify/ada/#"]));
    let bob = |n: usize| Connect { client_id: format!("bob-{n}"), ..logins.connect("bob") };
    (0..1000).for_each(|n| drop(Peer::connect(port, bob(n)).subscribe(&["eaves/notify/bob/#"])));
    flap(&mut Peer::connect(port, logins.connect("desk")), 1);
    assert!(statistic(gateway.pid(), "io", "write_bytes:") < 5 << 20);

    gateway.kill();
    gateway.run();
    take_notifications(&mut Peer::connect(port, logins.connect("ada")), 100);
    take_notifications(&mut Peer::connect(port, bob(999)), 100);
    assert!(!Peer::try_connect(port, bob(0)).unwrap().1, "the oldest session has ended");
}

#[test]
fn a_full_outbox_drops_only_for_whoever_fills_it_and_counts_that() {
    let config = profiles("ada", 1) + &profiles("bob", 200) + "[mqtt]\noutbox_megabytes = 1";
    let gateway = Gateway::start(&config);
    let connect = |name| Peer::connect(gateway.port, Peer::persistent(name));
    drop(connect("phone").subscribe(&["eaves/notify/ada/#"]));
    drop(connect("tablet").subscribe(&["eaves/notify/bob/#"]));
    flap(&mut Peer::connect(gateway.port, Connect::new("desk")), 40);

    let status = gateway.status();
    let dropped = status["mqtt"]["dropped"].as_u64().unwrap() as usize;
    let troubles = status["troubles"].to_string();
    assert!(dropped > 0 && troubles.contains("bob") && !troubles.contains("ada"), "{troubles}");
    take_notifications(&mut connect("phone"), 40);
    take_notifications(&mut connect("tablet"), 8000 - dropped);
}

#[test]
fn a_storm_reaches_each_of_a_thousand_sessions_whether_present_absent_or_stalled() {
    allow_many_sockets();
    let names: Vec<_> = (0..1000).map(|n| format!("o{n}")).collect();
    let homes: String =
        names.iter().map(|it| format!("[occupant.{it}]\nhome = '{it}'\n")).collect();
    let mut gateway = Gateway::start(&(homes + &profiles("*", 10)));
    let port = gateway.port;
    let connect = |name: &str| Peer::connect(port, Peer::persistent(name));
    let ask = |name: &String| connect(name).begin_subscribing(&[&format!("eaves/notify/{name}/#")]);
    let asking: Vec<_> = names.iter().map(ask).collect();
    let mut present: Vec<_> = asking.into_iter().map(Peer::subscribed).collect();
    let _stalled = present.split_off(900);
    present.truncate(500);

    flap(&mut Peer::connect(port, Connect::new("desk")), 1);
    present.iter_mut().for_each(|subscriber| take_notifications(subscriber, 10));
    gateway.kill();
    gateway.run();
    names[500..].iter().for_each(|name| take_notifications(&mut connect(name), 10));
    assert_eq!(gateway.status()["mqtt"]["dropped"], 0);
}

#[test]
fn other_clients_retained_and_queued_messages_outlast_a_restart() {
    let mut gateway = Gateway::start("");
    let port = gateway.port;
    drop(Peer::connect(port, Peer::persistent("logger")).subscribe(&["$share/loggers/log"]));
    let publisher = gateway.client(&[]);
    publisher.publish_retained("lamp/on", [0xff, 0]);
    publisher.publish_retained("lamp/removed", "soon gone");
    publisher.publish("log", "first");
    assert!(gateway.stop().success());
    gateway.run();
    publisher.publish_retained("lamp/removed", "");
    publisher.publish("log", "second");
    assert!(gateway.stop().success());
    gateway.run();

    let mut logger = Peer::connect(port, Peer::persistent("logger"));
    assert_eq!([logger.take().payload, logger.take().payload], ["first", "second"]);
    let mut late = Peer::connect(port, Connect::new("late")).subscribe(&["lamp/#"]);
    let kept = late.take();
    assert_eq!((&*kept.topic, &*kept.payload, kept.retain), ("lamp/on", &[0xff, 0][..], true));
    late.ping();
}

#[test]
fn readings_cause_no_write_for_a_subscriber_that_takes_them_nor_for_being_retained() {
    let gateway = Gateway::start(PROFILES);
    let mut logger =
        Peer::connect(gateway.port, Peer::persistent("log")).subscribe(&["eaves/in/#"]);
    let mut device = Peer::connect(gateway.port, Connect::new("desk"));
    let before = commits(&gateway);
    for n in 0..500 {
        let reading = json!({ "temperature": 20.0 + f64::from(n) / 1000.0 }).to_string();
        let publish = Publish::new("eaves/in/desk", QoS::AtLeastOnce, reading.clone());
        device.send(Packet::Publish(Publish { pkid: 1, retain: true, ..publish }));
        assert!(matches!(device.next(), Packet::PubAck(_)));
        assert_eq!(logger.take().payload, reading);
    }
    assert!(commits(&gateway) < before + 65);
}

#[test]
fn a_slow_subscriber_gets_other_clients_messages_in_order_across_its_breaks() {
    let gateway = Gateway::start("");
    let connect = || Peer::connect(gateway.port, Peer::persistent("logger"));
    let mut logger = connect().subscribe(&["log"]);
    let mut publisher = Peer::connect(gateway.port, Connect::new("publisher"));
    // More than the broker keeps in memory for one subscriber.
    (0..600).for_each(|n| publisher.publish("log", format!("{n:10000}")));
    for n in 0..600 {
        assert_eq!(logger.take().payload, format!("{n:10000}"));
        if n % 200 == 50 {
            // The broker answers a ping only once it has read the acknowledgements before it.
            logger.send(Packet::PingReq);
            while logger.next() != Packet::PingResp {}
            logger = connect();
        }
    }
    logger.ping();
}

#[test]
fn a_subscriber_that_has_stalled_causes_no_commit_for_each_message() {
    let gateway = Gateway::start("");
    let _stalled = Peer::connect(gateway.port, Peer::persistent("logger")).subscribe(&["log"]);
    let mut publisher = Peer::connect(gateway.port, Connect::new("publisher"));
    // These fill its window, and then what the broker keeps in memory for it.
    (0..300).for_each(|_| publisher.publish("log", "small"));
    (0..5).for_each(|_| publisher.publish("log", vec![0; 1_000_000]));
    let before = commits(&gateway);
    for _ in 0..200 {
        publisher.publish("log", "small");
        // Longer than a commit takes, so that none would be shared.
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(commits(&gateway) < before + 65);
}
