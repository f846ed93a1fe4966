//! Does the gateway invent or miss an alarm while it cannot hear? These tests let seconds pass,
//! since it is timers running out that they are about.

use std::thread::sleep;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::support::{Client, Direction, Gateway, Mosquitto, Proxy, Signal, wait_until};
use crate::{NOTIFICATIONS, delivery};

const PROFILES: &str = "
    profile = [
        { id = 'door', occupant = 'ada', when = 'open', for = '5s' },
        { id = 'warm', occupant = 'ada', when = 'temperature > 26' },
        { id = 'end', occupant = 'ada', when = 'occupied', for = '1s' },
    ]
    sensor.desk.stale_after = '6s'
";

/// Each notification's sensor and kind, up to that of a last reading, whose timer fires after all
/// that were waiting.
fn told_until_the_end(client: &Client) -> Vec<String> {
    client.publish("eaves/in/end", r#"{"occupied":true}"#);
    let all = std::iter::repeat_with(|| client.next_json());
    let told = all.take_while(|it| it["profile"] != "end");
    told.map(|it| format!("{} {}", it["sensor"], it["kind"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs mosquitto"]
fn an_outage_invents_no_alarm_and_hides_none_whether_or_not_the_connection_breaks() {
    for breaks in [true, false] {
        let mosquitto = Mosquitto::start();
        let proxy = Proxy::to(mosquitto.port);
        let gateway =
            Gateway::start(&format!("{PROFILES}[mqtt]\nurl = 'mqtt://127.0.0.1:{}'", proxy.port));
        let client = mosquitto.client(NOTIFICATIONS);
        let warm = || client.publish("eaves/in/desk", crate::WARM);
        client.publish("eaves/in/brief", r#"{"open":true}"#);
        warm();
        assert_eq!(client.next_json()["profile"], "warm");
        // Cut off from its acknowledgement, that notification would rightly come again.
        wait_until("the broker has acknowledged it", || delivery(&gateway)["outbox"] == 0);

        proxy.block(true);
        match breaks {
            true => proxy.cut(),
            false => proxy.swallow(Direction::ToClient, warm),
        }
        let long = |open: bool, time: Timestamp| {
            client.publish("eaves/in/long", format!(r#"{{"open":{open},"time":"{time}"}}"#))
        };
        let began = Timestamp::now();
        client.publish("eaves/in/brief", r#"{"open":false}"#);
        long(true, began);
        for _ in 0..7 {
            sleep(Duration::from_secs(1));
            warm();
        }
        long(false, began + SignedDuration::from_secs(7));
        proxy.cut();
        proxy.block(false);
        wait_until("the gateway is back", || {
            warm();
            delivery(&gateway)["connections"] == 2
        });
        assert_eq!(
            told_until_the_end(&client),
            ["long raised", "long cleared"],
            "breaks: {breaks}"
        );
    }
}

#[test]
fn a_process_that_was_stopped_sends_one_reminder_for_all_that_it_missed() {
    let gateway =
        Gateway::start("[[profile]]\nid = 'p'\noccupant = 'ada'\nwhen = 'open'\nrepeat = '1s'");
    let client = gateway.client(NOTIFICATIONS);
    client.publish("eaves/in/door", r#"{"open":true}"#);
    assert_eq!(client.next_json()["kind"], "raised");
    gateway.signal(Signal::STOP);
    let stopped = Timestamp::now();
    sleep(Duration::from_secs(5));
    let continued = Timestamp::now();
    gateway.signal(Signal::CONT);
    let times = std::iter::repeat_with(|| client.next_json()["time"].as_str().unwrap().parse());
    let times = times.map(Result::<Timestamp, _>::unwrap).take_while(|time| *time < continued);
    assert!(times.filter(|time| *time > stopped).count() <= 1);
    assert_eq!(gateway.status()["counts"]["raised"], 1);
}

#[test]
fn a_new_attribute_is_read_after_a_reload_and_status_warns_until_a_sensor_reports_it() {
    let gateway = Gateway::start("[attribute.voc]");
    let client = gateway.client(NOTIFICATIONS);
    client.publish("eaves/in/desk", r#"{"voc":7}"#);
    gateway.configure("[attribute.dust]\n[attribute.voc]\n[[profile]]\nid = 'p'\noccupant = 'ada'\nwhen = 'dust > 25 and voc > 5'");
    gateway.wait_for_log("reloaded; profiles in force: 1");
    let warning = "ada/p names `dust`, which no sensor in its scope reports";
    assert!(String::from_utf8(gateway.output(&["status"]).stdout).unwrap().contains(warning));
    client.publish("eaves/in/desk", r#"{"dust":40}"#);
    assert_eq!(client.next_json()["values"], serde_json::json!({ "dust": 40, "voc": 7 }));
    assert_eq!(gateway.status()["unreported"], serde_json::json!([]));
}
