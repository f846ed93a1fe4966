//! The seeded workloads, in the engine's terms.

use eaves::engine::{Attr, Condition, Expr, Id, Intervals, Key, Point, Scope};
use fastrand::Rng;

use crate::common::building::{self, Comparison};

pub const NAMES: [&str; 8] =
    ["building", "wide", "equality", "distinct", "jumps", "sets", "either", "skewed"];
/// A power of two, and too many for a branch predictor to learn.
const EVENTS: usize = 1 << 15;
/// The number of sensors that take turns.
const TURN: usize = building::ROOMS as usize;
const DOMAIN: Key = 1_000_000;
pub const EQUALITY_ATTRS: u8 = 5;
pub const EQUALITY_VALUES: Key = 8;
const SKEWED_ATTRS: u8 = 24;

pub struct Workload {
    pub name: &'static str,
    /// A profile's id is its place here.
    pub profiles: Vec<(Scope, Condition)>,
    events: Vec<Event>,
}

pub struct Event {
    pub scopes: smallvec::SmallVec<[Scope; 4]>,
    pub point: Point,
}

impl Workload {
    pub fn new(name: &'static str, size: usize) -> Self {
        let rng = &mut Rng::with_seed(7);
        let (profiles, events) = match name {
            "building" => (building_profiles(1).take(size).collect(), building_events()),
            "distinct" => return distinct(size),
            "jumps" => {
                // Everything in one scope, and each reading from another sensor than the one before.
                let mut points: Vec<Point> =
                    building_events().into_iter().map(|event| event.point).collect();
                rng.shuffle(&mut points);
                let profiles =
                    building_profiles(1).take(size).map(|(_, condition)| (Scope(0), condition));
                (profiles.collect(), points.into_iter().map(in_one_scope).collect())
            }
            "either" => {
                let mut all = building_profiles(1);
                let pairs = std::iter::from_fn(|| all.next().zip(all.next())).take(size);
                let either = |a: Condition, b: Condition| {
                    condition(&Expr::Any(vec![a.to_expr(), b.to_expr()]))
                };
                (
                    pairs.map(|((scope, a), (_, b))| (scope, either(a, b))).collect(),
                    building_events(),
                )
            }
            "wide" => (
                conjunctions(size, || half_ranges(rng, 20, 10)),
                points(20, |_| rng.i64(0..DOMAIN)),
            ),
            "equality" => (
                conjunctions(size, || equalities(rng)),
                points(EQUALITY_ATTRS, |_| rng.i64(0..EQUALITY_VALUES)),
            ),
            "sets" => (conjunctions(size, || set_tests(rng)), points(4, |_| word(rng))),
            "skewed" => (
                conjunctions(size, || half_ranges(rng, SKEWED_ATTRS, SKEWED_ATTRS)),
                skewed_events(&[20, 22]),
            ),
            _ => unreachable!("{name} is not in NAMES"),
        };
        Self { name, profiles, events }
    }

    /// Replaces the events of the skewed workload by ones in which other attributes are the selective ones.
    pub fn shift_skew(&mut self) {
        self.events = skewed_events(&[3, 11]);
    }

    pub fn with_ids(&self) -> impl Iterator<Item = (Scope, Id, &Condition)> {
        self.profiles.iter().zip(0..).map(|((scope, condition), id)| (*scope, Id(id), condition))
    }

    /// The event of any step; they repeat.
    #[inline]
    pub fn event(&self, step: usize) -> &Event {
        &self.events[TURN + step % EVENTS]
    }

    /// What the same sensor read before.
    #[inline]
    pub fn before(&self, step: usize) -> &Point {
        &self.events[step % EVENTS].point
    }
}

pub fn building_profiles(seed: u64) -> impl Iterator<Item = (Scope, Condition)> {
    building::profiles(seed).map(|profile| (profile.place.scope(), profile.condition()))
}

fn building_events() -> Vec<Event> {
    let event = |reading: building::Reading| Event {
        scopes: reading.scopes()[..].into(),
        point: reading.point(),
    };
    building::readings(2).take(TURN + EVENTS).map(event).collect()
}

/// The building in finer units, in which no two thresholds are equal.
fn distinct(size: usize) -> Workload {
    const SCALE: Key = 1 << 24;
    let rng = &mut Rng::with_seed(7);
    let mut spread = |key: Key| key * SCALE + rng.i64(0..100 * SCALE);
    let profiles = building::profiles(1).take(size).map(|mut profile| {
        for comparison in &mut profile.comparisons {
            match comparison {
                Comparison::Above(_, key) | Comparison::Below(_, key) => *key = spread(*key),
                Comparison::Between(_, low, high) => (*low, *high) = (spread(*low), spread(*high)),
            }
        }
        (profile.place.scope(), profile.condition())
    });
    let mut events = building_events();
    for event in &mut events {
        event.point = event.point.iter().map(|(attr, key)| (attr, key * SCALE)).collect();
    }
    Workload { name: "distinct", profiles: profiles.collect(), events }
}

/// Ranges half the domain wide, on `tested` of the attributes.
fn half_ranges(rng: &mut Rng, attrs: u8, tested: u8) -> Vec<Expr> {
    let chosen = rng.choose_multiple(0..attrs, tested.into());
    let test = |attr| {
        let low = rng.i64(0..DOMAIN / 2);
        Expr::Test(Attr(attr), Intervals::between(low, low + DOMAIN / 2))
    };
    chosen.into_iter().map(test).collect()
}

fn equalities(rng: &mut Rng) -> Vec<Expr> {
    let test = |attr| {
        (rng.u32(0..100) < 85)
            .then(|| Expr::Test(Attr(attr), Intervals::one_of([rng.i64(0..EQUALITY_VALUES)])))
    };
    (0..EQUALITY_ATTRS).filter_map(test).collect()
}

/// Tests on two of four text attributes, each with up to 16 words; one in five is `not in`.
fn set_tests(rng: &mut Rng) -> Vec<Expr> {
    let chosen = rng.choose_multiple(0..4, 2);
    let test = |attr| {
        let words = Intervals::one_of((0..rng.u32(1..=16)).map(|_| word(rng)));
        Expr::Test(Attr(attr), if rng.u32(0..5) == 0 { words.complement() } else { words })
    };
    chosen.into_iter().map(test).collect()
}

/// The hash of one of 2,000 words, of which some are much more common than others.
fn word(rng: &mut Rng) -> Key {
    Rng::with_seed((rng.f64().powi(2) * 2000.0) as u64).i64(..)
}

/// Values that most profiles accept, except that the `selective` attributes mostly have one that few do.
fn skewed_events(selective: &[u8]) -> Vec<Event> {
    let rng = &mut Rng::with_seed(9);
    points(SKEWED_ATTRS, |attr| {
        if selective.contains(&attr) {
            rng.i64(0..DOMAIN / 200)
        } else {
            rng.i64(DOMAIN * 9 / 20..DOMAIN * 11 / 20)
        }
    })
}

fn conjunctions(size: usize, mut tests: impl FnMut() -> Vec<Expr>) -> Vec<(Scope, Condition)> {
    (0..size).map(|_| (Scope(0), condition(&Expr::All(tests())))).collect()
}

fn points(attrs: u8, mut value: impl FnMut(u8) -> Key) -> Vec<Event> {
    (0..TURN + EVENTS)
        .map(|_| in_one_scope((0..attrs).map(|attr| (Attr(attr), value(attr))).collect()))
        .collect()
}

fn in_one_scope(point: Point) -> Event {
    Event { scopes: [Scope(0)][..].into(), point }
}

fn condition(expr: &Expr) -> Condition {
    Condition::new(expr).expect("the workloads are within every limit")
}
