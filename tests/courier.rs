//! The courier between a real broker and a real store, with a loop that the test plays.

#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod support;

use std::path::Path;
use std::time::Duration;

use eaves::config::{BrokerSettings, Endpoint, MqttSettings};
use eaves::daemon::courier::{Courier, Input, OpenError, Report, Setup};
use support::{Client, Mosquitto, PATIENCE, free_port};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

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

async fn ready(setup: Setup) -> Courier {
    let (mut courier, ..) = Courier::open(setup).await.unwrap();
    assert_eq!(timeout(PATIENCE, courier.next()).await.unwrap(), Input::Ready);
    courier
}

/// Answers each message on `out`, while `test` runs on another thread.
async fn echo<T: Send + 'static>(
    courier: &mut Courier,
    test: impl FnOnce() -> T + Send + 'static,
) -> T {
    let mut test = spawn_blocking(test);
    loop {
        tokio::select! {
            outcome = &mut test => return outcome.unwrap(),
            input = courier.next() => if let Input::Message(message) = input {
                if message.payload != "quiet" {
                    courier.changes().put("test", "last", &message.payload.len());
                    courier.send("out", &message.payload, false);
                }
                courier.commit();
            }
        }
    }
}

async fn run_until(courier: &mut Courier, done: impl Fn(&Report) -> bool) {
    let waiting = async {
        while !done(&courier.report()) {
            echo(courier, || std::thread::sleep(Duration::from_millis(10))).await;
        }
    };
    timeout(PATIENCE, waiting).await.unwrap();
}

async fn there_and_back(setup: Setup, port: u16) {
    let mut courier = ready(setup.clone()).await;
    let client = echo(&mut courier, move || {
        let client = Client::connect(port, &["out", "status"]);
        (0..50).for_each(|n| client.publish("in/a", n.to_string()));
        (0..50).for_each(|n| assert_eq!(client.next().payload, n.to_string()));
        client
    })
    .await;
    let report = courier.close().await;
    assert_eq!((report.received, report.delivered, report.outbox), (50, 50, 0));
    assert_eq!(client.next_json()["online"], false);

    let (courier, saved, _) = Courier::open(setup).await.unwrap();
    assert_eq!((saved.get("test", "last"), courier.report().outbox), (Some(2), 0));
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
        Courier::open(embedded(other.path(), first.broker_address().unwrap().port())).await;
    assert!(second.err().as_ref().is_some_and(OpenError::is_port_taken));
}

#[tokio::test]
async fn readings_without_effect_are_acknowledged_and_cause_no_write() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let mut courier = ready(embedded(directory.path(), port)).await;
    let client = echo(&mut courier, move || Client::persistent(port, "device", &[])).await;
    run_until(&mut courier, |report| report.store.commits == 1).await;
    echo(&mut courier, move || (0..600).for_each(|_| client.publish("in/a", "quiet"))).await;
    assert_eq!((courier.report().received, courier.report().store.commits), (600, 1));
}

#[tokio::test]
async fn a_full_outbox_drops_its_oldest_and_counts_them_for_good() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let mut setup = external(directory.path(), port);
    setup.mqtt.outbox_limit = 100 * (3 + 4 + 100);
    let (mut courier, ..) = Courier::open(setup).await.unwrap();
    (1000..1250).for_each(|n| courier.send("out", n.to_string().as_bytes(), false));
    let report = courier.close().await;
    assert_eq!((report.outbox, report.dropped), (100, 150));

    let other = tempfile::tempdir().unwrap();
    let mut broker = ready(embedded(other.path(), port)).await;
    let client = echo(&mut broker, move || Client::connect(port, &["out"])).await;
    let mut courier = ready(external(directory.path(), port)).await;
    run_until(&mut courier, |report| report.outbox == 0).await;
    (1150..1250).for_each(|n| assert_eq!(client.next().payload, n.to_string()));
    assert_eq!(courier.report().dropped, 150);
}

#[tokio::test]
async fn a_side_lane_keeps_its_entries_until_they_are_retired() {
    let directory = tempfile::tempdir().unwrap();
    let mut courier = ready(embedded(directory.path(), 0)).await;
    let mut lane = courier.lane("hook/ada");
    courier.send_on("hook/ada", "a", b"1");
    courier.send_on("hook/bob", "b", b"2");
    courier.send_on("hook/ada", "c", b"3");
    courier.commit();
    assert_eq!(lane.peek(0, 10), [], "nothing leaves before it is stored");
    let entries = tokio::select! {
        entries = lane.read(0, 10) => entries,
        input = courier.next() => panic!("{input:?}"),
    };
    lane.retire(entries[0].number);
    courier.close().await;

    let mut courier = ready(embedded(directory.path(), 0)).await;
    let mut lane = courier.lane("hook/ada");
    assert_eq!(lane.read(0, 10).await, entries[1..]);
    assert_eq!(courier.report().lanes, 2);
}
