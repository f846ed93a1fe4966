//! One parameter at a time, in the setting of the study that first compared the three strategies:
//! every profile is about all gateways and hears of every match, and an event has one attribute.
//!
//! A profile is a band of values of one kind. An event that is to match has a value where the
//! bands lie; the others have one below them.

use std::sync::Arc;

use eaves::event::{Attribute, Event, Kind, Milli, Schema, Value};
use eaves::federation::Strategy;
use eaves::svg::{Axis, Chart, Scale, Series, document};
use eaves::time::Span;
use fastrand::Rng;

use crate::network::{Network, Plan, random_tree};
use crate::{Cost, STRATEGIES, compile, measure, sharing_all};

const SENSORS: usize = 20;
/// The width of the range of values that all gateways share, and of the one that each has alone.
const RANGE: i64 = 1_000_000;
/// A minute has this many events, in ten bursts.
const EVENTS: usize = 500;
const SETTLING_MINUTES: usize = 8;
const MEASURED_MINUTES: usize = 4;

/// The shares are in percent.
#[derive(Clone, Copy)]
pub struct Load {
    gateways: usize,
    profiles: usize,
    kinds: usize,
    /// Of the profiles of its kind, those that a matching event matches.
    matching_profiles: f64,
    matching_events: f64,
    /// Profiles that lie within an earlier one at their gateway.
    covered: f64,
    /// Profiles and events in their gateway's own range.
    locality: f64,
    /// Profiles replaced, for each hundred events.
    churn: f64,
}

const USUAL: Load = Load {
    gateways: 10,
    profiles: 2000,
    kinds: 4,
    matching_profiles: 0.5,
    matching_events: 30.0,
    covered: 0.0,
    locality: 0.0,
    churn: 1.0,
};

pub struct Sweep {
    pub name: &'static str,
    label: &'static str,
    is_logarithmic: bool,
    values: &'static [f64],
    load: fn(f64) -> Load,
}

pub const SWEEPS: [Sweep; 8] = [
    Sweep {
        name: "matching-profiles",
        label: "matching profiles, %",
        is_logarithmic: true,
        values: &[0.05, 0.2, 0.5, 2.0, 10.0],
        load: |matching_profiles| Load { matching_profiles, ..USUAL },
    },
    Sweep {
        name: "matching-events",
        label: "matching events, %",
        is_logarithmic: false,
        values: &[0.0, 10.0, 30.0, 60.0, 90.0, 100.0],
        load: |matching_events| Load { matching_events, matching_profiles: 10.0, ..USUAL },
    },
    Sweep {
        name: "gateways",
        label: "gateways",
        is_logarithmic: true,
        values: &[2.0, 5.0, 10.0, 30.0, 100.0],
        load: |count| Load { gateways: count as usize, ..USUAL },
    },
    Sweep {
        name: "covering",
        label: "covered profiles, %",
        is_logarithmic: false,
        values: &[0.0, 25.0, 50.0, 75.0, 95.0],
        load: |covered| Load { covered, ..USUAL },
    },
    Sweep {
        name: "kinds",
        label: "kinds of event",
        is_logarithmic: true,
        values: &[1.0, 2.0, 4.0, 10.0, 30.0],
        load: |count| Load { kinds: count as usize, ..USUAL },
    },
    Sweep {
        name: "locality",
        label: "locality, %",
        is_logarithmic: false,
        values: &[0.0, 25.0, 50.0, 75.0, 100.0],
        load: |locality| Load { locality, ..USUAL },
    },
    Sweep {
        name: "profiles",
        label: "profiles in all",
        is_logarithmic: true,
        values: &[200.0, 2000.0, 10_000.0],
        load: |count| Load { profiles: count as usize, ..USUAL },
    },
    Sweep {
        name: "churn",
        label: "profiles replaced in 100 events",
        is_logarithmic: true,
        values: &[1.0, 10.0, 30.0, 60.0, 100.0, 300.0],
        load: |churn| Load { churn, ..USUAL },
    },
];

struct Workload {
    load: Load,
    rng: Rng,
    schema: Arc<Schema>,
    /// The kind and the ends of each profile. Its number tells its gateway.
    bands: Vec<(usize, i64, i64)>,
}

impl Workload {
    fn happens(&mut self, percent: f64) -> bool {
        self.rng.f64() * 100.0 < percent
    }

    /// A value in the shared range, or in that of this gateway.
    fn value(&mut self, gateway: usize) -> i64 {
        let range = if self.happens(self.load.locality) { 1 + gateway as i64 } else { 0 };
        range * 2 * RANGE + self.rng.i64(0..RANGE)
    }

    fn band(&mut self, number: usize) -> (usize, i64, i64) {
        let (gateway, earlier) = (number % self.load.gateways, number / self.load.gateways);
        if earlier > 0 && self.happens(self.load.covered) {
            let outer = gateway + self.rng.usize(..earlier) * self.load.gateways;
            let (kind, low, high) = self.bands[outer];
            let margin = self.rng.i64(0..=(high - low) / 50);
            return (kind, low + margin, high - margin);
        }
        let half = (self.load.matching_profiles / 200.0 * RANGE as f64) as i64;
        let middle = self.value(gateway);
        (self.rng.usize(..self.load.kinds), middle - half, middle + half)
    }

    fn put(&self, network: &mut Network, gateway: usize, numbers: impl Iterator<Item = usize>) {
        let text = |number: usize| {
            let (kind, low, high) = self.bands[number];
            let when = format!("k{kind} between {low} and {high}");
            (number, format!("gateway = '*'\nnotify = 'every'\nwhen = '{when}'"))
        };
        network.act(gateway, |node, now| {
            let profiles = compile(&node.gateway, numbers.map(text));
            node.gateway.edit_profiles(now, &[], profiles);
        });
        network.settle();
    }

    fn send_event(&mut self, network: &mut Network) {
        let (gateway, sensor) = (self.rng.usize(..self.load.gateways), self.rng.usize(..SENSORS));
        let is_matching = self.happens(self.load.matching_events);
        let value = if is_matching { self.value(gateway) } else { -RANGE - self.rng.i64(0..RANGE) };
        self.send(network, gateway, sensor, value);
    }

    fn send(&self, network: &mut Network, gateway: usize, sensor: usize, value: i64) {
        let kind = format!("k{}", (gateway * SENSORS + sensor) % self.load.kinds);
        let mut event = Event::new(format!("s{sensor}").parse().unwrap());
        event.values.set(self.schema.find(&kind).unwrap(), Value::Number(Milli(value * 1000)));
        network.act(gateway, |node, now| node.gateway.apply(now, &event));
        network.settle();
    }

    fn play(&mut self, network: &mut Network, minutes: usize) -> (usize, usize) {
        let (mut notifications, mut changes_due) = (0, 0.0);
        for _ in 0..minutes * 10 {
            for _ in 0..EVENTS / 10 {
                self.send_event(network);
                changes_due += self.load.churn / 100.0;
                while changes_due >= 1.0 {
                    let number = self.rng.usize(..self.load.profiles);
                    self.bands[number] = self.band(number);
                    self.put(network, number % self.load.gateways, [number].into_iter());
                    changes_due -= 1.0;
                }
                notifications += network.notifications.drain(..).count();
            }
            network.wait(Span::seconds(6));
        }
        (minutes * EVENTS, notifications)
    }
}

fn cost(load: Load, strategy: Strategy) -> Cost {
    let (mut rng, mut schema) = (Rng::with_seed(1), Schema::default());
    for kind in 0..load.kinds {
        schema.declare(Attribute::new(&format!("k{kind}"), Kind::Number, "")).unwrap();
    }
    let plan = Plan { schema: Arc::new(schema), ..Plan::new(sharing_all(strategy)) };
    let links = random_tree(load.gateways, &mut rng);
    let mut network = Network::new(load.gateways, &links, |_| plan.clone());
    let mut workload = Workload { load, rng, schema: plan.schema, bands: Vec::new() };
    for number in 0..load.profiles {
        let band = workload.band(number);
        workload.bands.push(band);
    }
    for gateway in 0..load.gateways {
        workload.put(&mut network, gateway, (gateway..load.profiles).step_by(load.gateways));
    }
    for index in 0..load.gateways * SENSORS {
        workload.send(&mut network, index / SENSORS, index % SENSORS, -RANGE);
    }
    workload.play(&mut network, SETTLING_MINUTES);
    measure(&mut network, |network| workload.play(network, MEASURED_MINUTES))
}

/// The cost of each of [`STRATEGIES`] at each value.
pub type Outcome = (&'static Sweep, Vec<[Cost; 4]>);

/// How many times the bytes of the best fixed strategy `auto` takes.
fn regret([fixed @ .., auto]: &[Cost; 4]) -> f64 {
    auto.bytes / fixed.iter().map(|cost| cost.bytes).fold(f64::INFINITY, f64::min)
}

pub fn run(sweep: &'static Sweep) -> Outcome {
    println!("\n{}: events, profiles, rendezvous and auto", sweep.label);
    let headings = ["µs an event", "messages an event", "bytes an event", "tables, KiB"];
    println!("{:8}{}   auto/best", "", headings.map(|heading| format!("{heading:>35}")).concat());
    let point = |value: &f64| {
        let costs = STRATEGIES.map(|strategy| cost((sweep.load)(*value), strategy));
        assert!(costs.iter().all(|cost| cost.notifications == costs[0].notifications));
        let cells = |figure: fn(Cost) -> f64, digits: usize| {
            format!("   {}", costs.map(|cost| format!("{:8.digits$}", figure(cost))).concat())
        };
        let columns = [
            cells(|cost| cost.micros, 1),
            cells(|cost| cost.messages, 2),
            cells(|cost| cost.bytes, 1),
            cells(|cost| cost.table_bytes / 1024.0, 0),
        ];
        println!("{value:8}{}{:12.3}", columns.concat(), regret(&costs));
        costs
    };
    (sweep, sweep.values.iter().map(point).collect())
}

pub fn summarize(outcomes: &[Outcome]) {
    let regrets: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.1).map(regret).collect();
    let worst = regrets.iter().copied().fold(0.0, f64::max);
    println!("\nat {} points, auto takes at most {worst:.3} of the best's bytes", regrets.len());
    draw(outcomes, "time", "µs of CPU an event", |cost| cost.micros);
    draw(outcomes, "messages", "messages an event", |cost| cost.messages);
    draw(outcomes, "bytes", "bytes an event", |cost| cost.bytes);
    draw(outcomes, "memory", "KiB of tables", |cost| cost.table_bytes / 1024.0);
}

fn draw(outcomes: &[Outcome], name: &str, label: &str, figure: fn(&Cost) -> f64) {
    let chart = |(sweep, costs): &Outcome| {
        let series = STRATEGIES.iter().enumerate().map(|(index, strategy)| {
            let figures = costs.iter().map(|costs| figure(&costs[index]));
            let points = sweep.values.iter().copied().zip(figures).collect();
            Series { name: strategy.to_string(), points }
        });
        let scale = if sweep.is_logarithmic { Scale::Log } else { Scale::Linear };
        Chart {
            title: sweep.label.split(',').take(1).collect(),
            x: Axis { label: sweep.label.to_owned(), scale },
            y: Axis { label: label.to_owned(), scale: Scale::Linear },
            series: series.collect(),
            ..Chart::default()
        }
    };
    let charts: Vec<_> = outcomes.iter().map(chart).collect();
    let path = format!("{}/benches/federation/{name}.svg", env!("CARGO_MANIFEST_DIR"));
    std::fs::write(path, document(&charts, 2, 480.0).to_string()).unwrap();
}
