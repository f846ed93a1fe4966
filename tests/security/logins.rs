//! Who gets into the embedded broker, and what a subscriber learns of others.

use std::io::{Read, Write};
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::{QoS as QoS5, v5};
use rumqttc::{Connect, ConnectReturnCode, LastWill, Login, Packet, Publish, QoS};

use crate::support::{Gateway, Logins, Peer, allow_many_sockets, wait_for};
use crate::{PROFILES, WARM};

fn with_accounts(accounts: String) -> Gateway {
    let mut gateway = Gateway::new(PROFILES);
    gateway.write("state/accounts.toml", accounts);
    gateway.run();
    gateway
}

#[test]
fn impatient_clients_with_chosen_passwords_all_get_in_and_keep_no_device_waiting() {
    allow_many_sockets();
    let (chosen, generated) = (Logins::chosen(10_000), Logins::generated());
    let names: Vec<_> = (0..6).map(|n| format!("o{n}")).collect();
    let accounts: String = names.iter().map(|name| chosen.occupant(name)).collect();
    let gateway = with_accounts(accounts + &generated.device("desk"));
    let dial = |connect| {
        let mut peer = Peer::dial(gateway.port);
        peer.send(Packet::Connect(connect));
        // Far shorter than a hash takes.
        peer.stream.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
        peer
    };
    // Each of these would take a hash, were its client still waiting when its turn came.
    let guess = |n| Login::new("o0", format!("guess {n}"));
    let guesses =
        (0..800).map(|n| dial(Connect { login: Some(guess(n)), ..Connect::new("guess") }));
    let guesses: Vec<_> = guesses.collect();
    Peer::connect(gateway.port, generated.connect("desk")).publish("eaves/in/desk", WARM);
    Peer::connect(gateway.port, chosen.connect("o1")).ping();
    drop(guesses);

    for name in &names {
        let answer = wait_for("it gets in", || dial(chosen.connect(name)).try_next());
        assert!(matches!(answer, Packet::ConnAck(ack) if ack.code == ConnectReturnCode::Success));
    }
    let wrong = Connect { login: Some(guess(0)), ..chosen.connect("o0") };
    assert_eq!(
        Peer::try_connect(gateway.port, wrong).err(),
        Some(ConnectReturnCode::NotAuthorized)
    );
}

#[test]
fn a_store_that_had_accounts_opens_the_broker_only_when_told_to() {
    let logins = Logins::generated();
    let accounts = logins.occupant("ada") + &logins.device("desk");
    let mut gateway = with_accounts(accounts.clone());
    let port = gateway.port;
    drop(Peer::connect(port, logins.connect("ada")).subscribe(&["eaves/notify/ada/#"]));
    Peer::connect(port, logins.connect("desk")).publish("eaves/in/desk", WARM);
    let restart_without_accounts = |gateway: &mut Gateway| {
        gateway.stop();
        std::fs::remove_file(gateway.path("state/accounts.toml")).unwrap();
        gateway.run();
    };
    restart_without_accounts(&mut gateway);
    let refusal = Peer::try_connect(port, Peer::persistent("ada")).err();
    assert_eq!(refusal, Some(ConnectReturnCode::NotAuthorized));
    let status = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!([status, gateway.log()].iter().all(|it| it.contains("accounts.toml is missing")));

    gateway.write("state/accounts.toml", accounts);
    assert_eq!(Peer::connect(port, logins.connect("ada")).take().topic, "eaves/notify/ada/warm");

    let broker = "[broker]\nlisten = '127.0.0.1:{port}'\nallow_anonymous = true";
    gateway.configure(&format!("{PROFILES}{broker}"));
    restart_without_accounts(&mut gateway);
    let (_, has_session) = Peer::try_connect(port, Peer::persistent("ada")).unwrap();
    assert!(!has_session, "an account's queue is not handed to an anonymous client");
}

#[test]
fn a_subscriber_learns_nothing_of_the_publisher_but_what_it_sent() {
    let logins = Logins::generated();
    let gateway = with_accounts(logins.device("desk") + "subscribe = ['eaves/in/+']");
    let Login { username, password } = logins.connect("desk").login.unwrap();
    let connect =
        v5::Connect { keep_alive: 0, client_id: "v5".into(), clean_start: true, properties: None };
    let filter = v5::Filter::new("eaves/in/+", QoS5::AtMostOnce);
    let subscribe = v5::Subscribe { pkid: 1, ..v5::Subscribe::new(filter, None) };
    let properties = v5::PublishProperties {
        user_properties: vec![("colour".into(), "red".into())],
        ..Default::default()
    };
    let own = v5::Publish::new("eaves/in/own", QoS5::AtMostOnce, WARM, Some(properties));
    let (mut subscriber, mut bytes) = (Peer::dial(gateway.port).stream, BytesMut::new());
    let login = v5::Packet::Connect(connect, None, Some(v5::Login::new(username, password)));
    for packet in [login, v5::Packet::Subscribe(subscribe), v5::Packet::Publish(own.clone())] {
        packet.write(&mut bytes, None).unwrap();
    }
    subscriber.write_all(&bytes.split()).unwrap();
    let mut next_message = || loop {
        match v5::Packet::read(&mut bytes, None) {
            Ok(v5::Packet::Publish(publish)) => break publish,
            Ok(_) => {}
            Err(_) => {
                let mut byte = [0];
                subscriber.read_exact(&mut byte).unwrap();
                bytes.extend_from_slice(&byte);
            }
        }
    };
    assert_eq!(next_message(), own);
    Peer::connect(gateway.port, logins.connect("desk")).publish("eaves/in/desk", WARM);
    assert_eq!(next_message(), v5::Publish::new("eaves/in/desk", QoS5::AtMostOnce, WARM, None));
}

#[test]
fn ids_with_slashes_and_mqtt_3_1_get_in_and_whoever_does_not_is_logged() {
    let mut gateway = Gateway::start(PROFILES);
    let port = gateway.port;
    let phone = || Peer::connect(port, Peer::persistent("mosqsub/12-pi ü"));
    drop(phone().subscribe(&["eaves/notify/ada/#"]));
    let mut old = Peer::dial(port);
    old.stream.write_all(b"\x10\x11\0\x06MQIsdp\x03\x02\0\0\0\x03old").unwrap();
    assert!(matches!(old.next(), Packet::ConnAck(ack) if ack.code == ConnectReturnCode::Success));
    old.publish("eaves/in/desk", WARM);
    gateway.kill();
    gateway.run();
    assert_eq!(phone().take().topic, "eaves/notify/ada/warm");

    let mut future = Peer::dial(port);
    future.stream.write_all(b"\x10\x0d\0\x04MQTT\x06\x02\0\0\0\x01x").unwrap();
    let refused = ConnectReturnCode::RefusedProtocolVersion;
    assert!(matches!(future.next(), Packet::ConnAck(ack) if ack.code == refused));
    gateway.wait_for_log("none of MQTT 3.1, 3.1.1 and 5");
}

#[test]
fn a_will_is_published_only_where_its_account_may() {
    let logins = Logins::generated();
    let gateway =
        with_accounts(logins.occupant("ada") + &logins.occupant("bob") + &logins.device("desk"));
    let mut ada =
        Peer::connect(gateway.port, logins.connect("ada")).subscribe(&["eaves/notify/ada/#"]);
    let fail = |name, topic| {
        let last_will = Some(LastWill::new(topic, WARM, QoS::AtLeastOnce, false));
        drop(Peer::connect(gateway.port, Connect { last_will, ..logins.connect(name) }));
    };
    fail("bob", "eaves/in/forged");
    gateway.wait_for_log("no right to publish to \"eaves/in/forged\"");
    fail("desk", "eaves/in/desk");
    assert!(String::from_utf8_lossy(&ada.take().payload).contains(r#""sensor":"desk""#));
}

#[test]
fn a_tip_that_is_sent_again_on_a_new_connection_counts_once() {
    let wet = "[[profile]]\nid = 'wet'\noccupant = 'ada'\nwhen = 'rain > 0'\nnotify = 'every'";
    let gateway = Gateway::start(&format!("{PROFILES}{wet}"));
    let ada = gateway.client(&["eaves/notify/ada/#"]);
    for (pkid, dup) in [(1, false), (1, true), (2, true)] {
        let mut gauge = Peer::connect(gateway.port, Peer::persistent("gauge"));
        let tip = Publish::new("eaves/in/gauge", QoS::AtLeastOnce, r#"{"rain":0.2}"#);
        gauge.send(Packet::Publish(Publish { pkid, dup, ..tip }));
        assert!(matches!(gauge.next(), Packet::PubAck(_)));
    }
    ada.publish("eaves/in/desk", WARM);
    assert_eq!([(); 3].map(|()| ada.next_json()["kind"].take()), ["match", "match", "raised"]);
}
