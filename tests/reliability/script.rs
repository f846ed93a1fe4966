//! Seeded readings whose notifications are known in advance, and the count of what arrived.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::Value;

use crate::support::Client;

pub const PROFILES: &str = r#"
[[profile]]
id = "warm"
occupant = "ada"
when = "temperature > 25"

[[profile]]
id = "tip"
occupant = "ada"
when = "rain > 0.1"
notify = "every"
"#;

/// A notification's kind, sensor and value.
type Summary = (String, String, f64);

pub struct Script {
    pub random: fastrand::Rng,
    warm: [bool; 16],
    expected: Vec<Summary>,
    received: Vec<Summary>,
    by_id: HashMap<String, Bytes>,
    pub readings: usize,
    pub repeats: usize,
}

impl Script {
    pub fn new() -> Script {
        let random = fastrand::Rng::with_seed(crate::setting("SEED", 6));
        let (warm, expected, received, by_id) = Default::default();
        Script { random, warm, expected, received, by_id, readings: 0, repeats: 0 }
    }

    /// A room's temperature, which crosses the bound one time in four: sensor and payload.
    pub fn temperature(&mut self) -> (String, String) {
        let (room, crosses) = (self.random.usize(..self.warm.len()), self.random.u8(..4) == 0);
        self.warm[room] ^= crosses;
        let lowest = if self.warm[room] { 2600 } else { 1500 };
        let value = f64::from(lowest + self.random.u16(..900)) / 100.0;
        let (kind, sensor) =
            (if self.warm[room] { "raised" } else { "cleared" }, format!("room-{room}"));
        self.expected.extend(crosses.then(|| (kind.to_owned(), sensor.clone(), value)));
        self.readings += 1;
        (sensor.clone(), format!(r#"{{"sensor":"{sensor}","temperature":{value}}}"#))
    }

    /// The same, or now and then the tip of a gauge, which is just like every other tip.
    pub fn reading(&mut self) -> (String, String) {
        if self.random.u8(..8) > 0 {
            return self.temperature();
        }
        self.expected.push(("match".to_owned(), "gauge".to_owned(), 0.2));
        self.readings += 1;
        ("gauge".to_owned(), r#"{"sensor":"gauge","rain":0.2}"#.to_owned())
    }

    /// Publishes readings with QoS 1, and waits until the broker has them all.
    pub fn publish(&mut self, publisher: &Client, count: usize) {
        for left in (0..count).rev() {
            let (sensor, payload) = self.reading();
            let topic = format!("eaves/in/{sensor}");
            match left {
                0 => publisher.publish(&topic, payload),
                _ => publisher.send(&topic, payload, eaves::io::mqtt::PublishMode::AtLeastOnce),
            }
        }
    }

    /// A last reading that must notify, so that anything extra shows up before its notification.
    pub fn closing_reading(&mut self) -> (String, String) {
        let (sensor, value) = (format!("end-{}", self.readings), 30.0);
        self.expected.push(("raised".to_owned(), sensor.clone(), value));
        self.readings += 1;
        (sensor.clone(), format!(r#"{{"sensor":"{sensor}","temperature":{value}}}"#))
    }

    /// Checks that each notification so far has come, in order, and under one id only.
    #[track_caller]
    pub fn verify(&mut self, subscriber: &Client) {
        while let Some(expected) = self.expected.get(self.received.len()) {
            let Some(summary) = receive(subscriber, &mut self.by_id) else {
                self.repeats += 1;
                continue;
            };
            assert_eq!(&summary, expected, "notification {}", self.received.len());
            self.received.push(summary);
        }
    }

    /// Takes a subscriber's notifications up to the last that is expected, checks that they come in
    /// order and under one id only, and returns how many were left out.
    pub fn count_missing(&self, subscriber: &Client) -> usize {
        let (mut expected, mut by_id) = (self.expected.iter(), HashMap::new());
        while expected.len() > 0 {
            if let Some(summary) = receive(subscriber, &mut by_id) {
                assert!(expected.any(|it| *it == summary), "{summary:?} is out of order or extra");
            }
        }
        self.expected.len() - by_id.len()
    }

    pub fn expected(&self) -> usize {
        self.expected.len()
    }

    /// Expects everything once more, for another subscriber.
    pub fn start_over(&mut self) {
        self.received.clear();
        self.by_id.clear();
    }

    #[track_caller]
    pub fn finish(&mut self, publisher: &Client, subscriber: &Client) {
        let (sensor, payload) = self.closing_reading();
        publisher.publish(&format!("eaves/in/{sensor}"), payload);
        self.verify(subscriber);
        let (readings, count, repeats) = (self.readings, self.received.len(), self.repeats);
        println!("{readings} readings, {count} notifications, {repeats} sent again under their id");
    }
}

/// The next notification, unless it has come before.
fn receive(subscriber: &Client, by_id: &mut HashMap<String, Bytes>) -> Option<Summary> {
    let payload = subscriber.next().payload;
    let json: Value = serde_json::from_slice(&payload).unwrap();
    let text = |key: &str| json[key].as_str().unwrap().to_owned();
    if let Some(first) = by_id.insert(text("id"), payload.clone()) {
        assert_eq!(first, payload, "two notifications share an id");
        return None;
    }
    let value = json["values"].as_object().unwrap().values().next().unwrap();
    Some((text("kind"), text("sensor"), value.as_f64().unwrap()))
}
