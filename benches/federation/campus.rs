//! Twenty buildings in a random tree. A tenth of each one's profiles are about a room, a floor or
//! the rain gauge of another.

use std::sync::Arc;

use eaves::event::{Attr, Event, Milli, Value};
use eaves::federation::{Settings, Strategy};
use eaves::profile::Profile;
use eaves::time::Span;
use fastrand::Rng;

use crate::common::building::{self, Place, ROOMS, Reading};
use crate::network::{Network, Plan, random_tree};
use crate::{Cost, STRATEGIES, compile, measure, sharing_all};

const GATEWAYS: usize = 20;
const PROFILES: usize = 10_000;
/// Each sensor reports once a minute.
const SETTLING_MINUTES: usize = 1;
const MEASURED_MINUTES: usize = 6;

/// What a third of the profiles about other gateways have besides their threshold. They take the
/// keys of a mix in turn. `RAIN` stands for a `while` on that gateway's rain gauge.
type Mix = (&'static str, &'static [&'static str]);

const FOR: &str = "for = '2m'";
const WHILE: &str = "RAIN";
const REPEAT: &str = "repeat = '5m'";
/// It begins and ends within the measured minutes.
const DURING: &str = "during = '00:02-00:06'";
const MIXES: [Mix; 7] = [
    ("thresholds", &[""]),
    ("timed", &[FOR, WHILE, REPEAT, DURING]),
    ("for-while", &["for = '2m'\nRAIN"]),
    ("for", &[FOR]),
    ("while", &[WHILE]),
    ("repeat", &[REPEAT]),
    ("during", &[DURING]),
];

pub fn mixes() -> [&'static str; 7] {
    MIXES.map(|(name, _)| name)
}

fn profile_texts(home: usize, (_, extras): Mix) -> impl Iterator<Item = (usize, String)> {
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
            let gateway = format!("gateway = 'g{}'", (home + other) % GATEWAYS);
            let mut text = format!("{gateway}\n{keys}");
            if number % 30 == 0 {
                let rain =
                    format!("[[while]]\n{gateway}\nsensor = 'gauge'\nwhen = 'rain_rate > 0.5'");
                text += "\n";
                text += &extras[number / 30 % extras.len()].replace(WHILE, &rain);
            }
            (number, text)
        },
    )
}

/// A room's event and, beside the first room's, the gauge's.
fn events(reading: Reading) -> impl Iterator<Item = Event> {
    let attrs = [Attr::TEMPERATURE, Attr::HUMIDITY, Attr::CO2, Attr::RAIN_RATE];
    let event = |sensor: &str, zone: &str, skipped: usize| {
        let mut event = Event { zone: zone.parse().ok(), ..Event::new(sensor.parse().unwrap()) };
        for (attr, value) in attrs.into_iter().zip(reading.values).skip(skipped) {
            event.values.set(attr, Value::Number(Milli(value)));
        }
        event
    };
    let room = event(&format!("s{}", reading.room), &Place::Room(reading.room).zone().unwrap(), 0);
    [room].into_iter().chain((reading.room == 0).then(|| event("gauge", "outdoor", 3)))
}

/// Also gives the bytes of the start: all profiles, and every sensor's first reading.
fn cost(settings: Settings, mix: Mix, profiles: &mut Vec<Vec<Arc<Profile>>>) -> (Cost, u64) {
    let links = random_tree(GATEWAYS, &mut Rng::with_seed(1));
    let mut network = Network::new(GATEWAYS, &links, |_| Plan::new(settings.clone()));
    for home in 0..GATEWAYS {
        if profiles.len() == home {
            profiles.push(compile(&network.nodes[home].gateway, profile_texts(home, mix)));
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

pub fn run(is_picked: impl Fn(&str) -> bool) {
    for mix in MIXES.into_iter().filter(|(name, _)| is_picked(name)) {
        println!("\ncampus, {}; time, messages and bytes are for each event", mix.0);
        let headings = ["µs", "messages", "bytes", "of events", "tables KiB", "start KiB"];
        println!("{:12}{}", "", headings.map(|heading| format!("{heading:>12}")).concat());
        let (mut profiles, mut costs) = (Vec::new(), Vec::new());
        // Bare thresholds compare the strategies, and the other mixes the default with flooding.
        let compared = |it: &_| mix == MIXES[0] || matches!(it, Strategy::Events | Strategy::Auto);
        for strategy in STRATEGIES.into_iter().filter(compared) {
            let (cost, start) = cost(sharing_all(strategy), mix, &mut profiles);
            costs.push(cost);
            assert_eq!(cost.notifications, costs[0].notifications, "{strategy}");
            let traffic = 100.0 * cost.bytes / costs[0].bytes;
            let [tables, start] = [cost.table_bytes, start as f64].map(|it| it / 1024.0);
            println!(
                "{strategy:12}{:12.1}{:12.3}{:12.1}{traffic:10.1} %{tables:12.0}{start:12.0}",
                cost.micros, cost.messages, cost.bytes
            );
        }
        println!("{} notifications in each", costs[0].notifications);
    }
}
