//! Random campuses, played both on linked gateways and on one big gateway that has all sensors.
//!
//! Each gateway shares its zone `a` and keeps `b` to itself. To the big gateway, the sensor `s1`
//! in `a/1` at `g2` is `g2.s1` in `g2/a/1`.

use std::collections::BTreeSet;
use std::sync::Arc;

use eaves::event::{Attr, Event, Milli, Value};
use eaves::federation::Strategy;
use eaves::gateway::{Gateway, Kind, Notification, PauseEnd, Reason, Settings};
use eaves::profile::{Profile, ProfileKey};
use eaves::time::{Now, Span};
use fastrand::Rng;

use crate::network::{Network, Plan, name, random_tree};
use crate::support::{compile, settings};

const ZONES: [&str; 5] = ["a", "a/1", "a/1/101", "a/10", "b"];
const SENSORS: usize = 3;

/// What a campus has besides readings and plain profiles.
#[derive(Clone, Copy)]
pub struct Features {
    /// Profiles come, go and change, and sensors move and retire.
    pub churn: bool,
    pub silence_and_faults: bool,
    /// `while`, `during`, `for`, `repeat` and pauses.
    pub timing: bool,
    pub until: bool,
    /// Arithmetic, windows and `{zone}`.
    pub computing: bool,
}

/// The time in milliseconds, the profile, the sensor, the kind, and the zone and values.
pub type Told = (i64, String, String, Kind, String);

pub struct Campus {
    pub network: Network,
    pub links: Vec<(usize, usize)>,
    pub rng: Rng,
    big: Gateway,
    features: Features,
    rules: Vec<Rule>,
    zones: Vec<[&'static str; SENSORS]>,
    /// Each happening has a millisecond of its own, so no timers of two gateways coincide.
    happenings: i64,
}

struct Rule {
    home: usize,
    key: ProfileKey,
    /// Its own scope, as the home and as the big gateway write it.
    scope: [String; 2],
    whiles: [String; 2],
    is_every: bool,
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Each home has lengths of its own, as the big gateway would let one's profile share another's window.
fn computed(rng: &mut Rng, home: usize) -> String {
    let (operator, value) = (pick(rng, &["<", ">"]), rng.u8(1..5));
    let expression = match rng.u8(..8) {
        0 => return format!("duration(open, 10m{home}s) {operator} {value}m"),
        1 => "temperature - lowest(temperature, 5m)",
        2 => "mean(humidity, 10m)",
        3 => "change(temperature, 3m)",
        4 => "changes(open, 20m)",
        5 => "highest(humidity, 7m)",
        6 => "abs(temperature - 3)",
        _ => "12 / humidity",
    };
    let expression = expression.replace("m)", &format!("m{home}s)"));
    format!("{expression} {operator} {value}")
}

fn condition(rng: &mut Rng, depth: u8, computes_at: Option<usize>) -> String {
    if let Some(home) = computes_at.filter(|_| rng.u8(..3) == 0) {
        return computed(rng, home);
    }
    let (attr, value) = (pick(rng, &["temperature", "humidity"]), rng.u8(0..6));
    match rng.u8(..if depth == 0 { 7 } else { 11 }) {
        0..4 => format!("{attr} {} {value}", pick(rng, &["<", "<=", ">", ">=", "==", "!="])),
        4 => format!("{attr} between {value} and {}", value + rng.u8(..3)),
        5 | 6 => pick(rng, &["open", "not open", "not online", "online", "faulty"]).to_owned(),
        kind => {
            let word = if kind < 9 { "and" } else { "or" };
            format!(
                "({}) {word} ({})",
                condition(rng, depth - 1, computes_at),
                condition(rng, depth - 1, computes_at)
            )
        }
    }
}

/// A scope as the gateway `home` writes it, and as the big one does.
fn scope(rng: &mut Rng, home: usize, gateways: usize) -> [String; 2] {
    let (named, reached): (String, Vec<_>) = match rng.usize(..gateways.max(4)) {
        0 => ("*".into(), (0..gateways).collect()),
        _ => {
            let other = rng.usize(..gateways);
            (name(other).to_string(), vec![other])
        }
    };
    let (own, big) = match rng.u8(..5) {
        0 => {
            let sensors: Vec<_> = reached.iter().map(|index| format!("g{index}.s0")).collect();
            ("sensor = 's0'".to_owned(), format!("sensor = {sensors:?}"))
        }
        kind => {
            let zone = if kind < 3 { "*" } else { pick(rng, &ZONES) };
            let seen = |index: &usize| match zone {
                "*" if *index == home => format!("g{index}"),
                "*" => format!("g{index}/a"),
                "b" if *index != home => "nowhere".to_owned(),
                _ => format!("g{index}/{zone}"),
            };
            (
                format!("zone = '{zone}'"),
                format!("zone = {:?}", Vec::from_iter(reached.iter().map(seen))),
            )
        }
    };
    [format!("gateway = '{named}'\n{own}\n"), big + "\n"]
}

impl Campus {
    pub fn new(
        seed: u64,
        gateways: usize,
        features: Features,
        strategy: impl Fn(usize) -> Strategy,
    ) -> Campus {
        let mut rng = Rng::with_seed(seed);
        let links = random_tree(gateways, &mut rng);
        let stale_after =
            if features.silence_and_faults { Span::minutes(20) } else { Span::hours(999) };
        let plan = |index| Plan {
            durable: true,
            stale_after,
            ..Plan::new(settings(strategy(index), "a"))
        };
        let network = Network::new(gateways, &links, plan);
        let big =
            Settings { id: "big".parse().unwrap(), ..network.nodes[0].gateway.settings().clone() };
        let rule = |index| {
            let home = rng.usize(..gateways);
            let mut whiles = [String::new(), String::new()];
            for _ in 0..pick(&mut rng, &[0, 0, 0, 1, 2]) * u8::from(features.timing) {
                let when = condition(&mut rng, 1, features.computing.then_some(home));
                for (text, scope) in whiles.iter_mut().zip(scope(&mut rng, home, gateways)) {
                    *text += &format!("[[while]]\n{scope}when = '{when}'\n");
                }
            }
            if features.computing && rng.u8(..4) == 0 {
                whiles
                    .iter_mut()
                    .for_each(|it| *it += "[[while]]\nzone = '{zone}'\nwhen = 'open'\n");
            }
            let (key, is_every) = (format!("o/{index}").parse().unwrap(), rng.u8(..4) == 0);
            Rule { home, key, scope: scope(&mut rng, home, gateways), whiles, is_every }
        };
        let rules = (0..10 + 2 * gateways).map(rule).collect();
        let zones = (0..gateways).map(|_| ["a/1", pick(&mut rng, &ZONES), "b"]).collect();
        let big = Gateway::new(big, 0, network.now);
        let mut campus = Campus { network, links, rng, big, features, rules, zones, happenings: 0 };
        (0..campus.rules.len()).for_each(|rule| campus.put(rule));
        campus.network.settle();
        campus
    }

    /// Puts a rule in force with new conditions.
    pub fn put(&mut self, index: usize) {
        let (rule, rng, features) = (&self.rules[index], &mut self.rng, self.features);
        let mut keys =
            format!("when = '{}'\n", condition(rng, 2, features.computing.then_some(rule.home)));
        let until =
            format!("until = '{}'", condition(rng, 1, features.computing.then_some(rule.home)));
        for (key, is_possible) in [
            ("notify = 'every'", rule.is_every),
            (until.as_str(), !rule.is_every && features.until && rng.u8(..3) == 0),
            ("for = '61s'", !rule.is_every && features.timing && rng.u8(..4) == 0),
            ("repeat = '389s'", !rule.is_every && features.timing && rng.u8(..4) == 0),
            ("during = '00:20-01:00'", features.timing && rng.u8(..6) == 0),
        ] {
            keys.extend([key, "\n"].into_iter().filter(|_| is_possible));
        }
        let text = |side: usize| format!("{}{keys}{}", rule.scope[side], rule.whiles[side]);
        let home = &self.network.nodes[rule.home].gateway;
        let profiles: [Arc<Profile>; 2] =
            [compile(home, &rule.key, &text(0)), compile(&self.big, &rule.key, &text(1))];
        self.both(rule.home, |gateway, now, is_big| {
            gateway.edit_profiles(now, &[], [profiles[usize::from(is_big)].clone()]);
        });
    }

    pub fn withdraw(&mut self, index: usize) {
        let (home, keys) = (self.rules[index].home, [self.rules[index].key.clone()]);
        self.both(home, |gateway, now, _| gateway.edit_profiles(now, &keys, []));
    }

    /// Does the same at a running gateway and at the big one.
    fn both(&mut self, index: usize, act: impl Fn(&mut Gateway, Now, bool)) {
        if self.network.nodes[index].is_running {
            act(&mut self.big, self.network.now, true);
            self.network.act(index, |node, now| act(&mut node.gateway, now, false));
        }
    }

    pub fn wait(&mut self, seconds: i64) {
        self.happenings += 1;
        let millisecond = self.happenings % 999 + 1 - self.network.now.tick.0 % 1000;
        self.network.wait(Span((seconds + 1) * 1000 + millisecond));
        self.big.advance(self.network.now);
    }

    /// Lets a little time pass, and then something happen.
    pub fn step(&mut self) {
        let seconds = pick(&mut self.rng, &[0, 2, 30, 150]) / (1 + self.zones.len() as i64 / 10);
        self.wait(seconds);
        let (rule, churn) = (self.rng.usize(..self.rules.len()), self.features.churn);
        let (home, key) = (self.rules[rule].home, self.rules[rule].key.clone());
        let (index, sensor) = (self.rng.usize(..self.zones.len()), self.rng.usize(..SENSORS));
        match self.rng.u8(..30) {
            0..3 if churn => self.put(rule),
            3 if churn => self.withdraw(rule),
            4 if churn => self.both(index, |gateway, now, is_big| {
                gateway.forget(now, &sensor_name(index, sensor, is_big));
            }),
            5 if self.features.timing => self.both(home, |gateway, now, _| {
                _ = gateway.pause(now, key.as_str(), Some(PauseEnd::After(Span::seconds(307))));
            }),
            _ => self.read(index, sensor),
        }
    }

    pub fn read(&mut self, index: usize, sensor: usize) {
        let rng = &mut self.rng;
        if self.features.churn && rng.u8(..8) == 0 {
            // A scope may name `s0`, which the big gateway could not hide in `b`.
            self.zones[index][sensor] = pick(rng, &ZONES[..if sensor == 0 { 4 } else { 5 }]);
        }
        let mut event = Event::new(name(0));
        for attr in [Attr::TEMPERATURE, Attr::HUMIDITY, Attr::OPEN] {
            let number = Value::Number(Milli(rng.i64(0..12) * 500));
            let value = if attr == Attr::OPEN { Value::Bool(rng.bool()) } else { number };
            match rng.u8(..12) {
                0 if self.features.silence_and_faults => event.unknown.insert(attr),
                0..4 => (),
                _ => event.values.set(attr, value),
            }
        }
        let zone = self.zones[index][sensor];
        self.both(index, |gateway, now, is_big| {
            let zone = if is_big { format!("g{index}/{zone}") } else { zone.to_owned() };
            let sensor = sensor_name(index, sensor, is_big).parse().unwrap();
            gateway.apply(now, &Event { sensor, zone: zone.parse().ok(), ..event.clone() });
        });
    }

    /// What the linked gateways and the big one have told so far, each in order of profile and
    /// sensor, and then in the order of telling.
    pub fn told(&mut self) -> [Vec<Told>; 2] {
        self.network.settle();
        let linked = self.network.notifications.drain(..).map(|(home, made)| {
            let gateway = made.sensor.gateway.as_deref().cloned().unwrap_or(name(home));
            let zone = made.sensor.zone.as_ref().map(|zone| format!("{gateway}/{zone}"));
            told(&made, format!("{gateway}.{}", made.sensor.name), zone)
        });
        let big = self.big.notifications().map(|made| {
            told(&made, made.sensor.name.to_string(), made.sensor.zone.as_deref().map(String::from))
        });
        let mut both: [Vec<_>; 2] = [linked.collect(), big.collect()];
        both.iter_mut().for_each(|list| list.sort_by(|a, b| (&a.1, &a.2).cmp(&(&b.1, &b.2))));
        both
    }

    /// The profiles and sensors that are raised on the linked gateways, and on the big one.
    pub fn raised(&self) -> [BTreeSet<(String, String)>; 2] {
        let now = self.network.now;
        let linked = self.network.nodes.iter().flat_map(|node| node.gateway.view().raised(now));
        [
            linked
                .map(|view| (view.profile, format!("{}.{}", view.gateway, view.sensor)))
                .collect(),
            self.big
                .view()
                .raised(now)
                .map(|view| (view.profile, view.sensor.to_string()))
                .collect(),
        ]
    }

    pub fn describe(&self, key: &str) -> String {
        let rule = self.rules.iter().find(|rule| rule.key.id() == key).unwrap();
        let profile = self.network.nodes[rule.home].gateway.view().profile(rule.key.as_str());
        format!("at g{}: {profile:?}", rule.home)
    }
}

fn sensor_name(gateway: usize, sensor: usize, is_big: bool) -> String {
    if is_big { format!("g{gateway}.s{sensor}") } else { format!("s{sensor}") }
}

fn told(made: &Notification, sensor: String, zone: Option<String>) -> Told {
    let details = match made.kind {
        // The big gateway tells where a sensor went, even into a zone that is not shared.
        Kind::Lapsed(Reason::Removed) => String::new(),
        _ => format!("{zone:?} {:?} {:?}", made.values, made.computed),
    };
    (made.time.as_millisecond(), made.profile.id().to_owned(), sensor, made.kind, details)
}
