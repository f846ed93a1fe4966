//! Twenty buildings in a random tree. A tenth of each one's profiles are about a room, a floor or
//! the rain gauge of another.

use std::sync::Arc;

use eaves::event::{Attr, Event, Milli, Value};
use eaves::federation::{Economies, Settings, Strategy};
use eaves::profile::Profile;
use eaves::time::Span;
use fastrand::Rng;

use crate::common::building::{self, Place, ROOMS, Reading};
use crate::network::{Network, Plan, random_tree};
use crate::{Cost, compile, measure, sharing_all};

const GATEWAYS: usize = 20;
const PROFILES: usize = 10_000;
/// Each sensor reports once a minute.
const SETTLING_MINUTES: usize = 1;
const MEASURED_MINUTES: usize = 6;

fn profile_texts(home: usize) -> impl Iterator<Item = (usize, String)> {
    let mut rng = Rng::with_seed(home as u64);
    building::profiles(100 + home as u64).take(PROFILES).enumerate().map(
        move |(number, profile)| {
            let zone = profile.place.zone().map(|zone| format!("zone = '{zone}'"));
            let keys = match (number % 10 == 0, zone) {
                (true, None) => format!(
                    "sensor = 'gauge'\nwhen = 'rain_rate > {}'",
                    f64::from(rng.u8(1..=100)) / 10.0
                ),
                (_, zone) => format!("{}\nwhen = '{}'", zone.unwrap_or_default(), profile.when()),
            };
            let other = if number % 10 == 0 { rng.usize(1..GATEWAYS) } else { 0 };
            (number, format!("gateway = 'g{}'\n{keys}", (home + other) % GATEWAYS))
        },
    )
}

/// A room's event and, beside the first room's, the gauge's.
fn events(reading: Reading) -> impl Iterator<Item = Event> {
    let attrs = [Attr::TEMPERATURE, Attr::HUMIDITY, Attr::CO2, Attr::RAIN_RATE];
    let event = |sensor: &str, zone: &str, skipped: usize| {
        let mut event = Event { zone: zone.parse().ok(), ..Event::new(sensor.parse().unwrap()) };
        for (attr, value) in attrs.into_iter().zip(reading.values).skip(skipped) {
            event.values.set(attr, Value::Number(Milli(value))).unwrap();
        }
        event
    };
    let room = event(&format!("s{}", reading.room), &Place::Room(reading.room).zone().unwrap(), 0);
    [room].into_iter().chain((reading.room == 0).then(|| event("gauge", "outdoor", 3)))
}

/// Also gives the bytes of the start: all profiles, and every sensor's first reading.
fn cost(settings: Settings, profiles: &mut Vec<Vec<Arc<Profile>>>) -> (Cost, u64) {
    let links = random_tree(GATEWAYS, &mut Rng::with_seed(1));
    let mut network = Network::new(GATEWAYS, &links, |_| Plan::new(settings.clone()));
    for home in 0..GATEWAYS {
        if profiles.len() == home {
            profiles.push(compile(&network.nodes[home].gateway, profile_texts(home)));
        }
        network.act(home, |node, now| node.gateway.edit_profiles(now, &[], profiles[home].clone()));
        network.settle();
    }
    let mut readings: Vec<_> = (0..GATEWAYS as u64).map(building::readings).collect();
    let mut play = |network: &mut Network, minutes: usize| {
        let (mut count, mut notifications) = (0, 0);
        for _ in 0..minutes * ROOMS as usize {
            for (index, readings) in readings.iter_mut().enumerate() {
                for event in events(readings.next().unwrap()) {
                    network.act(index, |node, now| node.gateway.apply(now, &event));
                    network.settle();
                    count += 1;
                }
            }
            notifications += network.notifications.drain(..).count();
            network.wait(Span(60_000 / i64::from(ROOMS)));
        }
        (count, notifications)
    };
    play(&mut network, SETTLING_MINUTES);
    let start = network.tally.bytes;
    (measure(&mut network, |network| play(network, MEASURED_MINUTES)), start)
}

pub fn run() {
    let partly = |covering, crossings, directed| Settings {
        economies: Economies { covering, crossings, directed },
        ..sharing_all(Strategy::Profiles)
    };
    let variants = [
        ("events", sharing_all(Strategy::Events)),
        ("every profile, everywhere", partly(false, false, false)),
        ("  with covering", partly(true, false, false)),
        ("  with crossings", partly(false, true, false)),
        ("  with direction", partly(false, false, true)),
        ("  with direction and covering", partly(true, false, true)),
        ("profiles (all three)", sharing_all(Strategy::Profiles)),
        ("rendezvous", sharing_all(Strategy::Rendezvous)),
        ("auto", sharing_all(Strategy::Auto)),
    ];
    println!("\ncampus; time, messages and bytes are for each event");
    let headings = [
        "µs",
        "messages",
        "bytes",
        "of events",
        "tables KiB",
        "of every",
        "states KiB",
        "start KiB",
    ];
    println!("{:30}{}", "", headings.map(|heading| format!("{heading:>12}")).concat());
    let (mut profiles, mut costs) = (Vec::new(), Vec::new());
    for (name, settings) in variants {
        let (cost, start) = cost(settings, &mut profiles);
        costs.push(cost);
        assert_eq!(cost.notifications, costs[0].notifications, "{name}");
        let traffic = 100.0 * cost.bytes / costs[0].bytes;
        let memory = costs.get(1).map_or(0.0, |every| 100.0 * cost.table_bytes / every.table_bytes);
        let [tables, states, start] =
            [cost.table_bytes, cost.state_bytes, start as f64].map(|it| it / 1024.0);
        println!(
            "{name:30}{:12.1}{:12.3}{:12.1}{traffic:10.1} %{tables:12.0}{memory:10.1} %{states:12.0}{start:12.0}",
            cost.micros, cost.messages, cost.bytes
        );
    }
    println!("{} notifications in each", costs[0].notifications);
}
