//! `Delivery` between a real broker and a real store, with a loop that the test plays.

use std::path::Path;
use std::time::Duration;

use eaves::config::{BrokerSettings, Endpoint, MqttSettings};
use eaves::daemon::delivery::{Delivery, DeliveryStatus, Input, Setup, SourceBroker};
use rumqttc::Connect;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::support::{Client, Gateway, Logins, Mosquitto, PATIENCE, Peer, free_port};

fn embedded(directory: &Path, port: u16) -> Setup {
    Setup {
        mqtt: MqttSettings::new(&"north".parse().unwrap()),
        broker: BrokerSettings { listen: ([127, 0, 0, 1], port).into(), ..Default::default() },
        state_dir: directory.to_owned(),
        subscriptions: vec!["in/+".to_owned()],
        status_topic: "status".to_owned(),
    }
}

fn external(directory: &Path, port: u16) -> Setup {
    let mut setup = embedded(directory, 0);
    setup.mqtt.endpoint = Some(Endpoint::plain(([127, 0, 0, 1], port).into()));
    setup
}

async fn ready(setup: Setup) -> Delivery {
    let (mut delivery, ..) = Delivery::open(setup).await.unwrap();
    assert_eq!(timeout(PATIENCE, delivery.next()).await.unwrap(), Input::Ready);
    delivery
}

/// Answers each message on `out`, while `test` runs on another thread.
async fn echo<T: Send + 'static>(
    delivery: &mut Delivery,
    test: impl FnOnce() -> T + Send + 'static,
) -> T {
    let mut test = spawn_blocking(test);
    loop {
        tokio::select! {
            outcome = &mut test => return outcome.unwrap(),
            input = delivery.next() => if let Input::Message(message) = input {
                if message.payload != "quiet" {
                    delivery.changes().put("test", "last", &message.payload.len());
                    delivery.send("ada", "out", &message.payload);
                }
                delivery.commit();
            }
        }
    }
}

async fn run_until(delivery: &mut Delivery, done: impl Fn(&DeliveryStatus) -> bool) {
    let waiting = async {
        while !done(&delivery.status()) {
            echo(delivery, || std::thread::sleep(Duration::from_millis(10))).await;
        }
    };
    timeout(PATIENCE, waiting).await.unwrap();
}

async fn there_and_back(setup: Setup, port: u16) {
    let mut delivery = ready(setup.clone()).await;
    let client = echo(&mut delivery, move || {
        let client = Client::connect(port, &["out", "status"]);
        (0..50).for_each(|n| client.publish("in/a", n.to_string()));
        (0..50).for_each(|n| assert_eq!(client.next().payload, n.to_string()));
        client
    })
    .await;
    let status = delivery.close().await;
    assert_eq!((status.connection.received, status.delivered, status.outbox), (50, 50, 0));
    assert_eq!(client.next_json()["online"], false);

    let (delivery, saved, _) = Delivery::open(setup).await.unwrap();
    assert_eq!((saved.get("test", "last"), delivery.status().outbox), (Some(2), 0));
}

#[tokio::test]
async fn messages_go_through_the_embedded_broker_in_order() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    there_and_back(embedded(directory.path(), port), port).await;
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn messages_go_through_mosquitto_in_order() {
    let (directory, mosquitto) = (tempfile::tempdir().unwrap(), Mosquitto::start());
    there_and_back(external(directory.path(), mosquitto.port), mosquitto.port).await;
}

#[tokio::test]
async fn a_taken_port_is_told_apart() {
    let (one, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let first = ready(embedded(one.path(), 0)).await;
    let second =
        Delivery::open(embedded(other.path(), first.broker_address().unwrap().port())).await;
    assert!(second.is_err_and(|error| error.to_string().contains("is taken")));
}

#[tokio::test]
async fn readings_without_effect_are_acknowledged_and_cause_no_write() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let mut delivery = ready(embedded(directory.path(), port)).await;
    let client = echo(&mut delivery, move || Client::persistent(port, "device", &[])).await;
    run_until(&mut delivery, |status| status.store.commits == 1).await;
    echo(&mut delivery, move || (0..600).for_each(|_| client.publish("in/a", "quiet"))).await;
    assert_eq!((delivery.status().connection.received, delivery.status().store.commits), (600, 1));
}

#[tokio::test]
async fn a_session_whose_record_was_put_off_is_stored_in_the_commit_of_its_first_message() {
    let (directory, port, logins) =
        (tempfile::tempdir().unwrap(), free_port(), Logins::generated());
    std::fs::write(directory.path().join("accounts.toml"), logins.occupant("bob")).unwrap();
    let bob = |n: usize| Connect { client_id: format!("bob-{n}"), ..logins.connect("bob") };
    let (all, last) = (Vec::from_iter((0..100).map(bob)), bob(99));
    let (mut delivery, ..) = Delivery::open(embedded(directory.path(), port)).await.unwrap();
    let subscribe = move |it| drop(Peer::connect(port, it).subscribe(&["eaves/notify/bob/#"]));
    echo(&mut delivery, move || all.into_iter().for_each(subscribe)).await;
    delivery.drain(PATIENCE).await;

    // As at a kill, this commit is written and no later one begins.
    delivery.send("bob", "eaves/notify/bob/warm", b"raised");
    delivery.commit();
    drop(delivery);
    let reopened = async {
        loop {
            match Delivery::open(embedded(directory.path(), port)).await {
                Ok((delivery, ..)) => return delivery,
                // The store's thread has yet to let go of the directory.
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let mut delivery = timeout(PATIENCE, reopened).await.unwrap();
    let message = echo(&mut delivery, move || {
        let (mut phone, has_session) = Peer::try_connect(port, last).unwrap();
        assert!(has_session);
        phone.take()
    });
    assert_eq!(message.await.payload, "raised");
}

#[tokio::test]
async fn a_full_outbox_drops_its_oldest_and_counts_them_for_good() {
    let (directory, mut broker) = (tempfile::tempdir().unwrap(), Gateway::new(""));
    let port = broker.port;
    let mut setup = external(directory.path(), port);
    setup.mqtt.outbox_limit = 100 * (3 + 4 + 100);
    let (mut delivery, ..) = Delivery::open(setup).await.unwrap();
    (1000..1250).for_each(|n| delivery.send("ada", "out", n.to_string().as_bytes()));
    let status = delivery.close().await;
    assert_eq!((status.outbox, status.dropped), (100, 150));

    broker.run();
    let client = broker.client(&["out"]);
    let mut delivery = ready(external(directory.path(), port)).await;
    run_until(&mut delivery, |status| status.outbox == 0).await;
    (1150..1250).for_each(|n| assert_eq!(client.next().payload, n.to_string()));
    assert_eq!((delivery.status().dropped, delivery.losses()["ada"].count), (150, 150));
}

/// The next input, acknowledged as the loop would.
async fn take(delivery: &mut Delivery) -> Input {
    let input = timeout(PATIENCE, delivery.next()).await.unwrap();
    delivery.changes().put("test", "input", &());
    delivery.commit();
    input
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn the_backlog_is_taken_only_after_all_that_the_broker_had_queued() {
    let (directory, mosquitto) = (tempfile::tempdir().unwrap(), Mosquitto::start());
    let setup = external(directory.path(), mosquitto.port);
    ready(setup.clone()).await.close().await;
    let device = mosquitto.client(&[]);
    (0..2000).for_each(|n| device.publish("in/a", n.to_string()));

    let (mut delivery, ..) = Delivery::open(setup).await.unwrap();
    while take(&mut delivery).await != Input::BacklogTaken {}
    assert_eq!(delivery.status().connection.received, 2000);
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn a_sources_own_broker_keeps_its_readings_while_the_gateway_is_away() {
    let (directory, mosquitto) = (tempfile::tempdir().unwrap(), Mosquitto::start());
    let device = mosquitto.client(&[]);
    let source = SourceBroker {
        name: "farm".into(),
        endpoint: Endpoint::plain(([127, 0, 0, 1], mosquitto.port).into()),
        client_id: "north".to_owned(),
        filters: vec!["up/+".to_owned()],
    };
    for expected in [vec![], vec!["while away"], vec!["while away"]] {
        let mut delivery = ready(embedded(directory.path(), 0)).await;
        delivery.set_source_brokers(vec![source.clone()]);
        let mut payloads = Vec::new();
        loop {
            let Input::Source(_, input) = take(&mut delivery).await else { continue };
            match *input {
                Input::Message(message) => payloads.push(message.payload),
                Input::BacklogTaken => break,
                _ => {}
            }
        }
        assert_eq!(payloads, expected);
        delivery.close().await;
        device.publish("up/field", "while away");
    }
}
