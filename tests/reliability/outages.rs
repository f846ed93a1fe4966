use std::collections::HashSet;

use eaves::io::mqtt::{Options, PublishMode};

use crate::script::{PROFILES, Script};
use crate::support::{Client, Direction, Gateway, Line, Mosquitto, Proxy, wait_until};
use crate::{NOTIFICATIONS, WARM, delivery};

const SERIAL: &str = "[[source]]\nserial = 'port'\nformat = 'json'\n";

fn through(proxy: &Proxy) -> String {
    format!("{PROFILES}[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n", proxy.port)
}

fn wait_for_connection(gateway: &Gateway, count: u64) {
    wait_until("the gateway has connected", || delivery(gateway)["connections"] == count);
}

#[test]
#[ignore = "needs mosquitto"]
fn connections_cut_with_bytes_lost_either_way_lose_nothing_and_double_nothing() {
    let (mosquitto, mut script) = (Mosquitto::start(), Script::new());
    let proxy = Proxy::to(mosquitto.port);
    let gateway = Gateway::start(&through(&proxy));
    let (publisher, subscriber) = (mosquitto.client(&[]), mosquitto.client(NOTIFICATIONS));
    for cut in 0..6 {
        script.publish(&publisher, 300);
        let direction = [Direction::ToServer, Direction::ToClient][cut as usize % 2];
        if direction == Direction::ToServer {
            // Otherwise every reading that the broker may have in flight could be with it already.
            script.verify(&subscriber);
        }
        proxy.swallow(direction, || script.publish(&publisher, 100));
        proxy.cut();
        wait_for_connection(&gateway, cut + 2);
    }
    script.finish(&publisher, &subscriber);
    assert!(
        delivery(&gateway)["redelivered"].as_u64() > Some(0),
        "the test cut at no telling time"
    );
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_that_restarts_with_its_sessions_loses_nothing() {
    let (mut mosquitto, mut script) = (Mosquitto::start(), Script::new());
    let gateway = Gateway::start(&format!("{PROFILES}{}", mosquitto.mqtt_table()));
    let subscriber = Client::persistent(mosquitto.port, "ada", NOTIFICATIONS);
    let publisher = mosquitto.client(&[]);
    for restart in 0..3 {
        script.publish(&publisher, 1000);
        mosquitto.stop();
        mosquitto.run();
        wait_for_connection(&gateway, restart + 2);
    }
    script.finish(&publisher, &subscriber);
}

#[test]
#[ignore = "needs mosquitto"]
fn notifications_outlast_a_broker_that_forgets_everything_and_a_kill_meanwhile() {
    let (mut mosquitto, mut script) = (Mosquitto::start(), Script::new());
    let proxy = Proxy::to(mosquitto.port);
    let mut gateway = Gateway::new(&(through(&proxy) + SERIAL));
    let mut line = Line::at(&gateway.path("port"));
    gateway.run();
    gateway.wait_for_log("reading port");
    proxy.block(true);
    mosquitto.kill();
    (0..500).for_each(|_| line.write(&(script.reading().1 + "\n")));
    line.write(&(script.closing_reading().1 + "\n"));
    wait_until("all is in the outbox", || delivery(&gateway)["outbox"] == script.expected());
    // This returns once its change is stored, and so all before it.
    assert!(gateway.output(&["sensor", "forget", "gauge"]).status.success());
    gateway.kill();
    gateway.spawn(gateway.command(&["run"]));

    mosquitto.run();
    let subscriber = mosquitto.client(NOTIFICATIONS);
    proxy.block(false);
    script.verify(&subscriber);
    let status = mosquitto.client(&["eaves/status/north"]);
    assert_eq!(status.next_json()["online"], true);
    script.finish(&mosquitto.client(&[]), &subscriber);
}

#[test]
#[ignore = "needs mosquitto"]
fn the_status_says_offline_after_a_kill_and_after_a_stop() {
    let mosquitto = Mosquitto::start();
    let status = mosquitto.client(&["eaves/status/north"]);
    let mut gateway = Gateway::new(&mosquitto.mqtt_table());
    for end in [Gateway::kill, |gateway: &mut Gateway| assert!(gateway.stop().success())] {
        gateway.run();
        assert_eq!(status.next_json()["online"], true);
        end(&mut gateway);
        while status.next_json()["online"] == true {}
        assert_eq!(mosquitto.client(&["eaves/status/north"]).next_json()["online"], false);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_source_that_was_removed_is_withdrawn_from_the_session() {
    let mosquitto = Mosquitto::start();
    let config = format!("{PROFILES}{}", mosquitto.mqtt_table());
    let mut gateway =
        Gateway::start(&format!("{config}[[source]]\ntopic = 'old/{{sensor}}'\nformat = 'json'"));
    gateway.stop();
    gateway.configure(&config);
    gateway.run();
    let client = mosquitto.client(NOTIFICATIONS);
    // The first round trip lets the broker finish with what the gateway asked as it connected.
    let received_after = |topic| {
        client.publish(topic, WARM);
        client.next();
        delivery(&gateway)["received"].as_u64().unwrap()
    };
    received_after("eaves/in/a");
    let before = received_after("eaves/in/b");
    client.publish("old/c", WARM);
    assert_eq!(received_after("eaves/in/d"), before + 1);
}

#[test]
fn the_will_of_a_device_on_the_embedded_broker_reaches_the_gateway() {
    let gateway = Gateway::start(PROFILES);
    let (proxy, subscriber) = (Proxy::to(gateway.port), gateway.client(NOTIFICATIONS));
    let will = Some(("eaves/in/desk".to_owned(), WARM.into()));
    let _device = Client::with(Options { will, ..Client::options(proxy.port, &[]) }).unwrap();
    proxy.cut();
    assert_eq!(subscriber.next_json()["sensor"], "desk");
}

#[test]
fn a_storm_of_several_times_the_outbox_waits_as_readings_and_loses_nothing() {
    let profile =
        |n| format!("[[profile]]\nid = 'p'\noccupant = 'o{n}'\nwhen = 'temperature > 25'\n");
    let profiles = (0..100).map(profile).collect::<String>();
    let gateway = Gateway::start(&(profiles + "[mqtt]\noutbox_megabytes = 1"));
    let client = gateway.client(NOTIFICATIONS);
    (0..100).for_each(|n| client.send(&format!("eaves/in/s{n}"), WARM, PublishMode::AtMostOnce));
    let ids: HashSet<_> = (0..10_000).map(|_| client.next_json()["id"].to_string()).collect();
    assert_eq!((ids.len(), &delivery(&gateway)["dropped"]), (10_000, &0.into()));
}

#[test]
fn half_a_line_before_an_unplugging_is_not_joined_to_what_comes_after() {
    let source = "[[source]]\nserial = 'port'\nformat = 'text'\nsensor = 'probe'\n";
    let mut gateway = Gateway::new(&format!("{PROFILES}{source}"));
    let mut line = Line::at(&gateway.path("port"));
    gateway.run();
    let subscriber = gateway.client(NOTIFICATIONS);
    gateway.wait_for_log("reading port");
    line.write("T=30\nT=2");
    assert_eq!(subscriber.next_json()["kind"], "raised");
    drop(line);
    gateway.wait_for_log("port is disconnected");

    let mut line = Line::at(&gateway.path("port"));
    wait_until("the port is read again", || gateway.log().matches("reading port").count() == 2);
    line.write("1\nT=19\n");
    let ending = subscriber.next_json();
    assert_eq!(
        (&ending["kind"], &ending["values"]["temperature"]),
        (&"cleared".into(), &19.into())
    );
}
