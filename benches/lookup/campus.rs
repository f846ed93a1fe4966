//! The campus that every scheme is given, and the one interface that they share.

use std::collections::BTreeSet;

use eaves::event::{Name, Zone};
use eaves::federation::find::{Findings, Hit, QueryId, Question, Request};
use eaves::federation::wire::{Lookup, Message};
use eaves::gateway::Health;
use eaves::profile::Part;
use fastrand::Rng;
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::network::{MQTT_OVERHEAD, Tally, name, random_tree};

/// Each of the rare kinds is on one gateway of the campus.
pub const KINDS: [&str; 14] = [
    "temperature",
    "humidity",
    "co2",
    "rain_rate",
    "radon",
    "ozone",
    "noise",
    "soil_moisture",
    "snow_depth",
    "water_level",
    "vibration",
    "dust",
    "uv_index",
    "pollen",
];
pub const TEMPERATURE: usize = 0;
pub const RAIN: usize = 3;
pub const RARE: std::ops::Range<usize> = 4..KINDS.len();
pub const FLOORS: usize = 4;
const ROOMS: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sensor {
    pub name: String,
    pub zone: String,
    /// Places in [`KINDS`].
    pub kinds: Vec<usize>,
}

/// The sensors of one kind, anywhere or in a zone.
#[derive(Clone, Debug)]
pub struct Wish {
    pub kind: usize,
    pub zone: Option<String>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// Gateways and the names of their sensors.
    pub found: BTreeSet<(usize, String)>,
    /// The messages that the query took, one after another, to the first gateway with a hit.
    pub hops: Option<usize>,
}

#[derive(Clone)]
pub struct Campus {
    /// Each joins a gateway to a later one.
    pub links: Vec<(usize, usize)>,
    pub neighbours: Vec<Vec<usize>>,
    pub sensors: Vec<Vec<Sensor>>,
}

pub trait Scheme {
    fn find(&mut self, campus: &Campus, asker: usize, wish: &Wish) -> Outcome;

    /// A sensor has come to a gateway, or gone from it. `campus` is as it is afterwards.
    fn change(&mut self, _campus: &Campus, _gateway: usize, _sensor: &Sensor) {}

    /// A gateway leaves, and comes back with its sensors and nothing else.
    fn restart(&mut self, _campus: &Campus, _gateway: usize) {}

    /// The bytes that each gateway keeps for lookups, and then any other machine.
    fn state(&self, campus: &Campus) -> Vec<usize>;

    /// All that it has sent.
    fn sent(&self) -> Tally;
}

impl Sensor {
    pub fn new(gateway: usize, name: &str, place: &str, kinds: &[usize]) -> Sensor {
        Sensor { name: name.into(), zone: format!("b{gateway}/{place}"), kinds: kinds.into() }
    }

    pub fn suits(&self, wish: &Wish) -> bool {
        let is_inside = |zone: &String| {
            self.zone
                .strip_prefix(zone)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.kinds.contains(&wish.kind) && wish.zone.as_ref().is_none_or(is_inside)
    }
}

impl Wish {
    pub fn anywhere(kind: usize) -> Wish {
        Wish { kind, zone: None }
    }

    pub fn request(&self) -> Request {
        let zone = self.zone.as_ref().map(|zone| Box::new(Zone::new(zone).unwrap()));
        let part = zone.map_or(Part::Everywhere, Part::Zone);
        Request::new(Question::anywhere(KINDS[self.kind].parse().ok(), part))
    }

    /// The size of the query. All schemes send queries and answers in the product's encoding.
    pub fn bytes(&self) -> usize {
        size_of(&Message::Lookup(Lookup::Query(QueryId(0), self.request())))
    }
}

impl Outcome {
    /// Takes in what suits among a gateway's sensors, and gives that as hits.
    pub fn collect(&mut self, at: usize, of: &[Sensor], wish: &Wish, hops: usize) -> Vec<Hit> {
        let mut hits = Vec::new();
        for sensor in of.iter().filter(|sensor| sensor.suits(wish)) {
            self.found.insert((at, sensor.name.clone()));
            self.hops = Some(self.hops.map_or(hops, |least| least.min(hops)));
            hits.push(Hit {
                gateway: name(at),
                sensor: Name::lossy(&sensor.name),
                zone: sensor.zone.parse().ok(),
                health: Health::Online,
                hops: 0,
            });
        }
        hits
    }
}

impl Campus {
    /// A building a gateway, in a random tree. Each room has a thermometer with a hygrometer, a
    /// quarter of them measure CO2 too, and every tenth roof has a rain gauge.
    pub fn new(gateways: usize, rng: &mut Rng) -> Campus {
        let links = random_tree(gateways, rng);
        let mut campus = Campus {
            neighbours: vec![Vec::new(); gateways],
            sensors: vec![Vec::new(); gateways],
            links,
        };
        for &(a, b) in &campus.links {
            campus.neighbours[a].push(b);
            campus.neighbours[b].push(a);
        }
        for (gateway, sensors) in campus.sensors.iter_mut().enumerate() {
            for room in 0..FLOORS * ROOMS {
                let kinds = &[0, 1, 2][..if rng.u8(..4) == 0 { 3 } else { 2 }];
                let (name, place) =
                    (format!("s{gateway}-{room}"), format!("{}/{room}", room / ROOMS));
                sensors.push(Sensor::new(gateway, &name, &place, kinds));
            }
        }
        let rainy = rng.choose_multiple(0..gateways, gateways.div_ceil(10));
        let rare = RARE.map(|kind| (rng.usize(..gateways), kind));
        for (gateway, kind) in rainy.into_iter().map(|gateway| (gateway, RAIN)).chain(rare) {
            campus.sensors[gateway].push(Sensor::new(gateway, KINDS[kind], "roof", &[kind]));
        }
        campus
    }

    pub fn size(&self) -> usize {
        self.sensors.len()
    }

    /// The right answer.
    pub fn truth(&self, wish: &Wish) -> BTreeSet<(usize, String)> {
        let all = self.sensors.iter().enumerate();
        let all = all.flat_map(|(at, sensors)| sensors.iter().map(move |sensor| (at, sensor)));
        all.filter(|(_, one)| one.suits(wish)).map(|(at, one)| (at, one.name.clone())).collect()
    }

    /// The neighbours of a gateway but the one that a message came from.
    pub fn onward(&self, at: usize, from: Option<usize>) -> impl Iterator<Item = usize> + '_ {
        self.neighbours[at].iter().copied().filter(move |next| Some(*next) != from)
    }
}

/// The hash of a kind in a zone, or with none anywhere.
pub fn key(kind: usize, zone: &str) -> u64 {
    xxh3_64_with_seed(zone.as_bytes(), xxh3_64(KINDS[kind].as_bytes()))
}

pub fn size_of(value: &impl Serialize) -> usize {
    postcard::to_allocvec(value).unwrap().len()
}

pub fn answer_bytes(hits: &[Hit]) -> usize {
    let findings = Findings { hits: hits.to_vec(), gaps: Vec::new() };
    size_of(&Message::Lookup(Lookup::Answer { id: QueryId(0), findings, is_last: true }))
}

impl Tally {
    pub fn send(&mut self, messages: usize, bytes_each: usize) {
        self.frames += messages as u64;
        self.bytes += messages as u64 * (bytes_each as u64 + MQTT_OVERHEAD);
    }
}
