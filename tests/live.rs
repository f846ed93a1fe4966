//! Readings over a pseudo-terminal and through Mosquitto notify just as their replay does.
#![allow(clippy::unwrap_used)]

mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use eaves::io::mqtt::PublishMode;
use serde_json::{Value, json};
use support::{Gateway, Mosquitto, Process, wait_until};
use tokio_serial::{SerialPort, SerialStream};

const PROFILES: &str = "
[[profile]]
id = 'warm'
occupant = 'ada'
when = 'temperature > 73.4 °F'
until = 'temperature < 22'

[[profile]]
id = 'steam'
occupant = 'ben'
zone = 'flat'
when = 'humidity between 95 and 100'
notify = 'every'
";

/// Each sensor's notifications keep their order; the two ways in may overtake each other.
fn comparable(notifications: impl Iterator<Item = String>) -> Vec<[String; 5]> {
    let fields = |line: String| {
        let told: Value = serde_json::from_str(&line).unwrap();
        ["sensor", "profile", "kind", "values", "message"].map(|key| told[key].to_string())
    };
    let mut told: Vec<_> = notifications.map(fields).collect();
    told.sort_by(|a, b| a[..2].cmp(&b[..2]));
    told
}

#[test]
#[ignore = "needs mosquitto and mosquitto_sub"]
fn mosquitto_sub_hears_what_a_replay_prints() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let (device, held) = runtime.block_on(async { SerialStream::pair() }).unwrap();
    let mosquitto = Mosquitto::start();
    let source = format!("[[source]]\nserial = {:?}\nformat = 'json'\n", held.name().unwrap());
    let gateway = Gateway::start(&[PROFILES, &source, &mosquitto.mqtt_table()].concat());

    let mut rng = fastrand::Rng::with_seed(2);
    let reading = |second: i64| {
        let (sensor, time) = (
            format!("room{}", second % 4),
            jiff::Timestamp::from_second(1_800_000_000 + second).unwrap(),
        );
        let (temperature, humidity) = (f64::from(rng.u8(210..240)) / 10.0, rng.u8(80..=100));
        json!({ "time": time, "zone": format!("flat/{sensor}"), "sensor": sensor, "temperature": temperature, "humidity": humidity })
    };
    let readings: Vec<Value> = (0..2000).map(reading).collect();
    gateway.write(
        "readings.jsonl",
        readings.iter().map(|reading| format!("{reading}\n")).collect::<String>(),
    );
    let expected = comparable(
        gateway.output(&["replay", "readings.jsonl"]).stdout.lines().map(Result::unwrap),
    );
    assert!(expected.len() > 500);

    // The retained status comes first, and so shows that the subscription stands.
    let options = format!(
        "-h 127.0.0.1 -p {} -q 1 -W 60 -t eaves/notify/# -t eaves/status/north",
        mosquitto.port
    );
    let mut subscriber = Process(
        Command::new("mosquitto_sub")
            .args(options.split(' '))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut heard = BufReader::new(subscriber.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(heard.next().unwrap().contains(r#""online":true"#));
    gateway.wait_for_log("reading /dev/");

    let (publisher, mut device) = (mosquitto.client(&[]), device);
    for (index, mut reading) in readings.into_iter().enumerate() {
        reading.as_object_mut().unwrap().remove("time");
        if index % 2 == 0 {
            publisher.send(
                &format!("eaves/in/{}", reading["sensor"].as_str().unwrap()),
                reading.to_string(),
                PublishMode::AtLeastOnce,
            );
            continue;
        }
        let mut unsent =
            format!("{}{reading}\r\n", if index % 101 == 0 { "\u{0}{\"garb\r\n" } else { "" })
                .into_bytes();
        wait_until("the line is written", || {
            unsent.drain(..device.write(&unsent).unwrap_or(0));
            unsent.is_empty()
        });
    }
    assert_eq!(
        comparable(heard.filter(|line| line.contains("\"kind\"")).take(expected.len())),
        expected
    );
}
