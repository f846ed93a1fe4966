//! Brokers with habits of their own: one bad message stops nothing, and a repeat counts once.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{ConnAck, ConnectReturnCode, Packet, QoS, SubAck, SubscribeReasonCode};
use serde_json::json;

use crate::nats::Cluster;
use crate::script::PROFILES;
use crate::support::{Client, Gateway, Mosquitto, Signal, wait_for, wait_until};
use crate::{COOL, NOTIFICATIONS, WARM, delivery};

fn mqtt_table(port: u16) -> String {
    format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n")
}

/// Waits until notifications of `profile` and `kind` have come for so many sensors.
fn expect_sensors(client: &Client, profile: &str, kind: &str, count: usize) {
    let mut sensors = BTreeSet::new();
    while sensors.len() < count {
        let json = client.next_json();
        if json["profile"] == profile && json["kind"] == kind {
            sensors.insert(json["sensor"].to_string());
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn messages_over_mosquittos_limit_are_set_aside_and_named_and_the_rest_flows() {
    let mosquitto = Mosquitto::start_with("allow_anonymous true\nmax_packet_size 1024");
    let wordy = format!(
        "[[profile]]\nid = 'wordy'\noccupant = 'ada'\nsensor = 'room-0'\n\
         when = 'temperature > 25'\nmessage = '{}'\n",
        "x".repeat(1000)
    );
    let gateway = Gateway::start(&format!("{wordy}{PROFILES}{}", mosquitto.mqtt_table()));
    let client = mosquitto.client(NOTIFICATIONS);
    (0..12).for_each(|n| client.publish(&format!("eaves/in/room-{n}"), WARM));
    expect_sensors(&client, "warm", "raised", 12);
    let set_aside = json!(["eaves/notify/ada/wordy", "eaves/state/ada/warm"]);
    wait_until("both are set aside", || delivery(&gateway)["set_aside"] == set_aside);

    (0..12).for_each(|n| client.publish(&format!("eaves/in/room-{n}"), COOL));
    expect_sensors(&client, "warm", "cleared", 12);
    let status = gateway.status();
    assert_eq!(status["losses"]["ada"]["count"], 1);
    assert!(status["troubles"].to_string().contains("eaves/notify/ada/wordy"), "{status}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_name_that_nats_refuses_is_set_aside_and_named_and_the_rest_flows() {
    let nats = Cluster::start();
    let spaced = "[[profile]]\nid = 'too warm'\noccupant = 'ada'\nwhen = 'temperature > 25'\n";
    let gateway = Gateway::start(&format!("{spaced}{PROFILES}{}", mqtt_table(nats.ports[0])));
    let client = Client::connect(nats.ports[0], NOTIFICATIONS);
    (0..5).for_each(|n| client.publish(&format!("eaves/in/room-{n}"), WARM));
    expect_sensors(&client, "warm", "raised", 5);
    wait_until("all five are counted", || gateway.status()["losses"]["ada"]["count"] == 5);
    assert!(gateway.status()["troubles"].to_string().contains("eaves/notify/ada/too warm"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_event_that_nats_refuses_is_set_aside_and_costs_no_notification() {
    let nats = Cluster::start();
    let source = "[[source]]\ntopic = 'attic'\nformat = 'json'\nsensor = 'old attic'\n";
    let mqtt = mqtt_table(nats.ports[0]) + "publish_events = true\n";
    let gateway = Gateway::start(&format!("{source}{PROFILES}{mqtt}"));
    let client = Client::persistent(nats.ports[0], "ada", NOTIFICATIONS);
    let mut readings = [WARM, COOL].into_iter().cycle().enumerate();
    let last = wait_for("the event is set aside", || {
        let (count, payload) = readings.next()?;
        client.publish("attic", payload);
        (delivery(&gateway)["set_aside"] == json!(["eaves/events/old attic"])).then_some(count)
    });
    let mut ids = BTreeSet::new();
    while ids.len() <= last {
        ids.insert(client.next_json()["id"].to_string());
    }
    assert_eq!(delivery(&gateway)["dropped"], 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_tip_that_nats_repeats_on_the_live_connection_counts_once() {
    let nats = Cluster::start();
    let gateway = Gateway::start(&format!("{PROFILES}{}", mqtt_table(nats.ports[0])));
    let client = Client::connect(nats.ports[0], NOTIFICATIONS);
    gateway.signal(Signal::STOP);
    client.publish("eaves/in/gauge", r#"{"rain":1}"#);
    // This cluster repeats a message every two seconds until it is acknowledged.
    std::thread::sleep(Duration::from_secs(5));
    gateway.signal(Signal::CONT);
    client.publish("eaves/in/desk", WARM);
    assert_eq!([(); 2].map(|()| client.next_json()["kind"].take()), ["match", "raised"]);
    assert!(delivery(&gateway)["redelivered"].as_u64() > Some(0));
}

/// Plays a broker that grants QoS 0, and like AWS IoT hangs up on more than eight filters at once.
fn serve_frugally(listener: TcpListener) -> Option<()> {
    let (mut stream, mut incoming) = (listener.accept().ok()?.0, BytesMut::new());
    loop {
        let answer = match Packet::read(&mut incoming, usize::MAX) {
            Ok(Packet::Connect(_)) => {
                Packet::ConnAck(ConnAck::new(ConnectReturnCode::Success, false))
            }
            Ok(Packet::Subscribe(asked)) if asked.filters.len() > 8 => return None,
            Ok(Packet::Subscribe(asked)) => {
                let granted = SubscribeReasonCode::Success(QoS::AtMostOnce);
                Packet::SubAck(SubAck::new(asked.pkid, vec![granted; asked.filters.len()]))
            }
            Ok(_) => continue,
            Err(_) => {
                let mut bytes = [0; 4096];
                let length = stream.read(&mut bytes).ok().filter(|length| *length > 0)?;
                incoming.extend(&bytes[..length]);
                continue;
            }
        };
        let mut outgoing = BytesMut::new();
        answer.write(&mut outgoing, usize::MAX).ok()?;
        stream.write_all(&outgoing).ok()?;
    }
}

#[test]
fn filters_are_asked_for_eight_at_a_time_and_a_grant_of_qos_0_is_a_trouble() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(|| serve_frugally(listener));
    let source = |n| format!("[[source]]\ntopic = 'floor-{n}/{{sensor}}'\nformat = 'json'\n");
    let gateway = Gateway::start(&((0..20).map(source).collect::<String>() + &mqtt_table(port)));
    let status = gateway.status();
    assert!(status["mqtt"]["qos0_subscriptions"].as_array().unwrap().len() > 20);
    assert!(status["troubles"].to_string().contains("grants only QoS 0"), "{status}");
}
