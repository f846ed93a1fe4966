//! Random sites: profiles, sensors and what happens to them, on a grid of whole minutes.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::terms::{Expr, PLAIN, Reads, Subject};

pub const SENSORS: usize = 5;
pub const ZONES: [&str; 5] = ["a", "a/1", "a/1/101", "a/10", "b"];
pub const NUMBERS: [&str; 2] = ["temperature", "humidity"];

/// Values by attribute, with booleans as 0 and 1.
pub type State = BTreeMap<&'static str, i64>;

#[derive(Clone, Debug)]
pub enum Test {
    Compare(&'static str, &'static str, i64),
    Between(&'static str, i64, i64),
    In(&'static str, bool, Vec<i64>),
    Flag(&'static str, bool),
    Computed(Expr, &'static str, i64),
    And(Box<Test>, Box<Test>),
    Or(Box<Test>, Box<Test>),
}

#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Zones(Vec<&'static str>),
    Sensor(usize),
    Per(&'static str),
    /// `{zone}`, in a profile whose sensors lie within this scope.
    SameZone(Box<Scope>),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub scope: Scope,
    pub when: Test,
    pub until: Option<Test>,
    pub whiles: Vec<(Scope, Test)>,
    /// The first hour inside and the first outside, each day.
    pub during: Option<(i64, i64)>,
    pub hold: i64,
    pub repeat: Option<i64>,
    pub every: bool,
}

#[derive(Clone, Debug)]
pub enum Happening {
    Reading {
        sensor: usize,
        zone: &'static str,
        values: State,
        bad: Option<&'static str>,
    },
    /// A millisecond passes, so all windows move.
    Moment,
    Add(usize),
    Remove(usize),
    Acknowledge(usize),
    Pause(usize, Option<i64>),
}

pub struct Site {
    pub rules: Vec<Rule>,
    pub stale_after: i64,
    /// By minute.
    pub happenings: Vec<(i64, Happening)>,
}

pub fn covers(outer: &str, zone: &str) -> bool {
    zone.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn compare(value: i64, operator: &str, bound: i64) -> bool {
    match operator {
        "<" => value < bound,
        "<=" => value <= bound,
        ">" => value > bound,
        ">=" => value >= bound,
        "==" => value == bound,
        _ => value != bound,
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

fn sometimes<T>(rng: &mut Rng, one_in: u8, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..one_in) == 0).then(|| make(rng))
}

impl Test {
    fn random(rng: &mut Rng, depth: u8) -> Test {
        let (attr, value) = (pick(rng, &NUMBERS), rng.i64(0..6));
        let part = |rng: &mut Rng| Box::new(Test::random(rng, depth - 1));
        match rng.u8(..if depth == 0 { 7 } else { 11 }) {
            0..3 => Test::Compare(attr, pick(rng, &["<", "<=", ">", ">=", "==", "!="]), value),
            3 => Test::Between(attr, value, value + rng.i64(0..3)),
            4 => Test::In(attr, rng.bool(), vec![value, rng.i64(0..6)]),
            5 | 6 => Test::Flag(pick(rng, &["open", "open", "online", "faulty"]), rng.bool()),
            7 | 8 => Test::And(part(rng), part(rng)),
            _ => Test::Or(part(rng), part(rng)),
        }
    }

    /// One that compares some of the site's expressions, or new ones.
    fn computing(rng: &mut Rng, reads: Reads, shared: &[Expr], depth: u8) -> Test {
        let part = |rng: &mut Rng| Box::new(Test::computing(rng, reads, shared, depth - 1));
        let (operator, bound) = (pick(rng, &["<", "<=", ">", ">=", "!="]), rng.i64(0..5));
        match rng.u8(..if depth == 0 { 6 } else { 10 }) {
            0 => Test::Computed(Expr::duration(rng, reads), operator, 10 + 10 * bound),
            1..3 => Test::Computed(Expr::random(rng, reads, 2), operator, bound),
            3..6 => Test::Computed(shared[rng.usize(..shared.len())].clone(), operator, bound),
            6 if reads != Reads::Zone => Test::And(part(rng), Box::new(Test::random(rng, 0))),
            7 => Test::And(part(rng), part(rng)),
            _ => Test::Or(part(rng), part(rng)),
        }
    }

    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Test::Computed(expr, ..) => vec![expr],
            Test::And(a, b) | Test::Or(a, b) => [a.exprs(), b.exprs()].concat(),
            _ => Vec::new(),
        }
    }

    pub fn holds(&self, state: &State, value_of: &dyn Fn(&Expr) -> Option<i64>) -> bool {
        let has =
            |attr: &str, test: &dyn Fn(i64) -> bool| state.get(attr).is_some_and(|v| test(*v));
        match self {
            Test::Compare(attr, operator, bound) => has(attr, &|it| compare(it, operator, *bound)),
            Test::Computed(expr, operator, bound) => {
                let bound = if expr.is_duration() { *bound } else { bound * 1000 };
                value_of(expr).is_some_and(|value| compare(value, operator, bound))
            }
            Test::Between(attr, low, high) => has(attr, &|value| (*low..=*high).contains(&value)),
            Test::In(attr, wanted, set) => has(attr, &|value| set.contains(&value) == *wanted),
            Test::Flag(attr, wanted) => has(attr, &|value| (value == 1) == *wanted),
            Test::And(a, b) => a.holds(state, value_of) && b.holds(state, value_of),
            Test::Or(a, b) => a.holds(state, value_of) || b.holds(state, value_of),
        }
    }

    pub fn names(&self, name: &str) -> bool {
        match self {
            Test::Compare(attr, ..)
            | Test::Between(attr, ..)
            | Test::In(attr, ..)
            | Test::Flag(attr, _) => *attr == name,
            Test::Computed(expr, ..) => expr.names(name),
            Test::And(a, b) | Test::Or(a, b) => a.names(name) || b.names(name),
        }
    }

    fn text(&self) -> String {
        let not = |wanted: &bool| if *wanted { "" } else { "not " };
        match self {
            Test::Compare(attr, operator, bound) => format!("{attr} {operator} {bound}"),
            Test::Between(attr, low, high) => format!("{attr} between {low} and {high}"),
            Test::In(attr, wanted, set) => format!("{attr} {}in {set:?}", not(wanted)),
            Test::Flag(attr, wanted) => format!("{}{attr}", not(wanted)),
            Test::Computed(expr, operator, bound) => {
                format!(
                    "{} {operator} {bound}{}",
                    expr.text(),
                    if expr.is_duration() { "m" } else { "" }
                )
            }
            Test::And(a, b) => format!("({}) and ({})", a.text(), b.text()),
            Test::Or(a, b) => format!("{} or {}", a.text(), b.text()),
        }
    }
}

impl Scope {
    fn random(rng: &mut Rng) -> Scope {
        match rng.u8(..4) {
            0 => Scope::All,
            1 => Scope::Sensor(rng.usize(..SENSORS)),
            _ => Scope::Zones((0..rng.u8(1..3)).map(|_| pick(rng, &ZONES)).collect()),
        }
    }

    pub fn has(&self, subject: Subject, zone: &str) -> bool {
        match (self, subject) {
            (Scope::Per(shape), Subject::Zone(_)) => {
                let stem = shape.trim_end_matches('*');
                let levels = |zone: &str| zone.matches('/').count();
                zone == *shape
                    || stem != *shape && zone.starts_with(stem) && levels(zone) == levels(shape)
            }
            (Scope::Per(_), _) | (_, Subject::Zone(_)) => false,
            (Scope::All, _) => true,
            (Scope::Sensor(only), _) => subject == Subject::Sensor(*only),
            (Scope::Zones(zones), _) => zones.iter().any(|outer| covers(outer, zone)),
            (Scope::SameZone(around), _) => around.has(subject, zone),
        }
    }

    /// Where the sensors lie that may share a zone with one of its subjects.
    fn around(&self) -> Scope {
        match self {
            Scope::Zones(_) => self.clone(),
            Scope::Per(_) => Scope::Zones(
                ZONES.into_iter().filter(|it| self.has(Subject::Zone(it), it)).collect(),
            ),
            _ => Scope::All,
        }
    }

    fn keys(&self) -> String {
        match self {
            Scope::All => String::new(),
            Scope::Zones(zones) => format!("zone = {zones:?}\n"),
            Scope::Sensor(sensor) => format!("sensor = \"s{sensor}\"\n"),
            Scope::Per(shape) => format!("per = {shape:?}\n"),
            Scope::SameZone(_) => "zone = \"{zone}\"\n".to_owned(),
        }
    }
}

impl Rule {
    fn random(rng: &mut Rng, shared: &[(Scope, Test)]) -> Rule {
        let every = rng.u8(..6) == 0;
        let entries =
            (0..pick(rng, &[0, 0, 1, 2])).map(|_| shared[rng.usize(..shared.len())].clone());
        Rule {
            whiles: entries.collect(),
            scope: Scope::random(rng),
            when: Test::random(rng, 2),
            until: sometimes(rng, 3, |rng| Test::random(rng, 1)).filter(|_| !every),
            during: sometimes(rng, 4, |rng| (rng.i64(0..6), rng.i64(0..6))).filter(|(a, b)| a != b),
            hold: if every { 0 } else { pick(rng, &[0, 0, 1, 5, 10]) },
            repeat: sometimes(rng, 3, |rng| pick(rng, &[5, 10])).filter(|_| !every),
            every,
        }
    }

    /// Gives it conditions that compute. `shared` has expressions for sensors, then for zones.
    fn make_compute(&mut self, rng: &mut Rng, shared: &[Vec<Expr>; 2]) {
        let of_sensor =
            |rng: &mut Rng, depth| Test::computing(rng, Reads::AnySensor, &shared[0], depth);
        let is_per = !self.every && rng.u8(..3) == 0;
        let test = |rng: &mut Rng| match is_per {
            true => Test::computing(rng, Reads::Zone, &shared[1], 1),
            false => of_sensor(rng, 1),
        };
        if is_per {
            self.scope = Scope::Per(pick(rng, &["*", "a/*", "a"]));
        }
        self.when = test(rng);
        self.until = self.until.as_ref().map(|_| test(rng));
        self.whiles = match rng.u8(..6) {
            0 => vec![(Scope::random(rng), of_sensor(rng, 0))],
            1 => vec![(Scope::SameZone(self.scope.around().into()), of_sensor(rng, 0))],
            2 => vec![(Scope::SameZone(self.scope.around().into()), Test::random(rng, 0))],
            _ => Vec::new(),
        };
    }

    pub fn toml(&self) -> String {
        let mut text = format!("{}when = {:?}\n", self.scope.keys(), self.when.text());
        text.extend(self.until.iter().map(|until| format!("until = {:?}\n", until.text())));
        text.extend(
            self.during.iter().map(|(from, to)| format!("during = \"{from}:00-{to}:00\"\n")),
        );
        text.extend(self.repeat.iter().map(|repeat| format!("repeat = \"{repeat}m\"\n")));
        text += &if self.every {
            "notify = \"every\"\n".into()
        } else {
            format!("for = \"{}m\"\n", self.hold)
        };
        for (scope, when) in &self.whiles {
            text += &format!("[[while]]\n{}when = {:?}\n", scope.keys(), when.text());
        }
        text
    }
}

impl Site {
    /// A `steady` site has no silence, faults, moves or new profiles, which depend on exact values.
    pub fn random(seed: u64, steady: bool) -> Site {
        let rng = &mut Rng::with_seed(seed);
        let shared: Vec<_> = (0..3).map(|_| (Scope::random(rng), Test::random(rng, 1))).collect();
        let rules: Vec<_> = (0..rng.usize(1..14)).map(|_| Rule::random(rng, &shared)).collect();
        let mut zones: Vec<_> = (0..SENSORS).map(|_| pick(rng, &ZONES)).collect();
        let mut happenings: Vec<_> =
            (0..rules.len()).map(|rule| (0, Happening::Add(rule))).collect();
        let mut minute = 0;
        for _ in 0..150 {
            minute += pick(rng, &[0, 0, 1, 1, 2, 5, 10]);
            let (rule, sensor) = (rng.usize(..rules.len()), rng.usize(..SENSORS));
            let happening = match rng.u8(..30) {
                0 if !steady => Happening::Add(rule),
                1 => Happening::Remove(rule),
                2 => Happening::Acknowledge(rule),
                3 => Happening::Pause(rule, sometimes(rng, 1, |rng| pick(rng, &[5, 30]))),
                4 => Happening::Pause(rule, None),
                _ => {
                    zones[sensor] = sometimes(rng, 25, |rng| pick(rng, &ZONES))
                        .filter(|_| !steady)
                        .unwrap_or(zones[sensor]);
                    let all = [(NUMBERS[0], 6), (NUMBERS[1], 6), ("open", 2)];
                    let mut values: State = all
                        .iter()
                        .filter_map(|(attr, end)| {
                            Some((*attr, sometimes(rng, 2, |rng| rng.i64(0..*end))?))
                        })
                        .collect();
                    let bad = sometimes(rng, 8, |rng| pick(rng, &NUMBERS)).filter(|_| !steady);
                    bad.map(|attr| values.remove(attr));
                    Happening::Reading { sensor, zone: zones[sensor], values, bad }
                }
            };
            happenings.push((minute, happening));
        }
        Site {
            rules,
            stale_after: if steady { 100_000 } else { pick(rng, &[10, 20, 40]) },
            happenings,
        }
    }

    /// The same with most rules computing, from attributes of their own.
    pub fn computing(seed: u64, steady: bool) -> Site {
        let (mut site, rng) = (Site::random(seed, steady), &mut Rng::with_seed(!seed));
        let shared = [Reads::AnySensor, Reads::Zone]
            .map(|reads| (0..3).map(|_| Expr::random(rng, reads, 1)).collect());
        site.rules.truncate(8);
        site.rules.iter_mut().skip(1).for_each(|rule| rule.make_compute(rng, &shared));
        site.stale_after *= 2;
        let mut zones = BTreeMap::new();
        for (minute, mut happening) in std::mem::take(&mut site.happenings) {
            // Whether these move a window before the other readings of the instant is left open.
            let is_edit = match &mut happening {
                Happening::Reading { sensor, zone, values, bad } => {
                    values.extend(
                        PLAIN.iter().filter_map(|it| sometimes(rng, 2, |rng| (*it, rng.i64(0..6)))),
                    );
                    *bad = bad.and(PLAIN.into_iter().find(|attr| !values.contains_key(attr)));
                    zones.insert(*sensor, *zone) != Some(zone)
                }
                Happening::Add(rule)
                | Happening::Remove(rule)
                | Happening::Acknowledge(rule)
                | Happening::Pause(rule, _) => {
                    *rule %= site.rules.len();
                    true
                }
                Happening::Moment => false,
            };
            site.happenings
                .extend((is_edit || rng.u8(..8) == 0).then_some((minute, Happening::Moment)));
            site.happenings.push((minute, happening));
        }
        site
    }
}
