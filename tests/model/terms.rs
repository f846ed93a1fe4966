//! Random expressions, and their values worked out from scratch over all that has ever happened.
//!
//! Every window is an hour long. With readings on whole minutes it is then exact, and not out by a
//! sixtieth; `windows.rs` has the other lengths and times.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::site::{SENSORS, State, covers, pick};

/// Attributes without a unit, so that any expression over them makes sense.
pub const PLAIN: [&str; 2] = ["x", "y"];
const WINDOWS: [&str; 5] = ["change", "mean", "lowest", "highest", "changes"];
const AGGREGATES: [&str; 4] = ["zone_mean", "zone_min", "zone_max", "zone_sum"];
const HOUR: i64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Sensor(usize),
    Zone(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expr {
    Attr(&'static str),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    Above(Box<Expr>, i64),
    Of(Box<Expr>, usize),
    Window(&'static str, Box<Expr>),
    Zone(&'static str, Box<Expr>),
}

/// What an expression may read.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    Zone,
    AnySensor,
    OwnSensor,
}

impl Expr {
    /// One that reads its subject.
    pub fn random(rng: &mut Rng, reads: Reads, depth: u8) -> Expr {
        let atom = Expr::atom(rng, reads, depth);
        let other = match rng.u8(..5) {
            0 if reads != Reads::OwnSensor => Expr::of(rng, depth),
            1 | 2 => Expr::atom(rng, reads, depth),
            _ => return atom,
        };
        if atom == other {
            return atom;
        }
        let (first, second) = (atom.clone().min(other.clone()), atom.max(other));
        Expr::Binary(pick(rng, &["-", "-", "+", "/", "max"]), first.into(), second.into())
    }

    fn atom(rng: &mut Rng, reads: Reads, depth: u8) -> Expr {
        if depth > 0 && rng.bool() {
            return Expr::Window(pick(rng, &WINDOWS), Expr::random(rng, reads, depth - 1).into());
        }
        if reads != Reads::Zone {
            return Expr::Attr(pick(rng, &PLAIN));
        }
        let inner = Expr::random(rng, Reads::AnySensor, depth.saturating_sub(1));
        match rng.u8(..5) {
            0 => Expr::Zone("zone_count", Expr::Above(inner.into(), rng.i64(0..4)).into()),
            _ => Expr::Zone(pick(rng, &AGGREGATES), inner.into()),
        }
    }

    fn of(rng: &mut Rng, depth: u8) -> Expr {
        Expr::Of(Expr::atom(rng, Reads::OwnSensor, depth).into(), rng.usize(..SENSORS))
    }

    pub fn duration(rng: &mut Rng, reads: Reads) -> Expr {
        let above = Expr::Above(Expr::random(rng, reads, 0).into(), rng.i64(0..4));
        Expr::Window("duration", above.into())
    }

    pub fn is_duration(&self) -> bool {
        matches!(self, Expr::Window("duration", _))
    }

    /// Whether it reads this attribute from its own sensor.
    pub fn names(&self, name: &str) -> bool {
        match self {
            Expr::Attr(attr) => *attr == name,
            Expr::Binary(_, a, b) => a.names(name) || b.names(name),
            Expr::Above(inner, _) | Expr::Window(_, inner) => inner.names(name),
            Expr::Of(..) | Expr::Zone(..) => false,
        }
    }

    /// Itself and all that is in it.
    pub fn parts(&self) -> Vec<&Expr> {
        let inner = match self {
            Expr::Attr(_) => Vec::new(),
            Expr::Binary(_, a, b) => [a.parts(), b.parts()].concat(),
            Expr::Above(it, _) | Expr::Window(_, it) | Expr::Of(it, _) | Expr::Zone(_, it) => {
                it.parts()
            }
        };
        [vec![self], inner].concat()
    }

    pub fn text(&self) -> String {
        match self {
            Expr::Attr(attr) => (*attr).to_owned(),
            Expr::Binary("max", a, b) => format!("max({}, {})", a.text(), b.text()),
            Expr::Binary(operator, a, b) => format!("{} {operator} {}", a.text(), b.text()),
            Expr::Above(inner, bound) => format!("{} > {bound}", inner.text()),
            Expr::Of(inner, sensor) => format!("{} of 's{sensor}'", inner.text()),
            Expr::Window(name, inner) => format!("{name}({}, 1h)", inner.text()),
            Expr::Zone(name, inner) => format!("{name}({})", inner.text()),
        }
    }
}

/// Every value that a window's input has had, with the minute from which it held.
#[derive(Default)]
struct History {
    values: Vec<(i64, Option<i64>)>,
    /// The minute to which the window has moved.
    clock: i64,
}

/// The values in thousandths, and minutes for a duration, of all that one pass was asked for.
#[derive(Default)]
pub struct Terms {
    pub values: BTreeMap<(Subject, ExprId), Option<i64>>,
    /// The sensors that have a value for each zone function.
    pub contributors: BTreeMap<(Subject, ExprId), BTreeSet<usize>>,
}

/// Equal expressions share their window, wherever they stand.
#[derive(Default)]
pub struct Windows(BTreeMap<(Subject, String), History>);

/// An expression by its address, which is quicker to compare.
pub type ExprId = *const Expr;

pub struct Pass<'a> {
    pub minute: i64,
    /// The zone and state of each sensor.
    pub sensors: BTreeMap<usize, (&'static str, &'a State)>,
    /// Whether a subject's windows move to this minute even if their inputs stay as they are.
    pub moves: &'a dyn Fn(Subject) -> bool,
    /// Those of the last pass, of which the ones that are still needed go to `windows`.
    pub earlier: Windows,
    pub windows: Windows,
    pub after: Terms,
}

impl Windows {
    pub fn forget(&mut self, is_gone: impl Fn(Subject) -> bool) {
        self.0.retain(|(subject, _), _| !is_gone(*subject));
    }
}

impl Pass<'_> {
    pub fn value(&mut self, subject: Subject, expr: &Expr) -> Option<i64> {
        let key = (subject, expr as ExprId);
        if let Some(known) = self.after.values.get(&key) {
            return *known;
        }
        let value = match (expr, subject) {
            (Expr::Attr(attr), Subject::Sensor(id)) => {
                self.sensors.get(&id).and_then(|(_, state)| state.get(attr)).map(|it| it * 1000)
            }
            (Expr::Binary(operator, a, b), _) => {
                let both = self.value(subject, a).zip(self.value(subject, b));
                both.and_then(|(a, b)| match *operator {
                    "-" => Some(a - b),
                    "+" => Some(a + b),
                    "max" => Some(a.max(b)),
                    _ => (b != 0).then(|| ratio(a * 1000, b)),
                })
            }
            (Expr::Above(inner, bound), _) => {
                self.value(subject, inner).map(|value| i64::from(value > bound * 1000))
            }
            (Expr::Of(inner, sensor), _) => self.value(Subject::Sensor(*sensor), inner),
            (Expr::Window(name, inner), _) => {
                let input = self.value(subject, inner);
                let key = (subject, expr.text());
                let earlier = self.earlier.0.remove(&key).unwrap_or_default();
                let history = self.windows.0.entry(key).or_insert(earlier);
                let has_changed = history.values.last().and_then(|last| last.1) != input;
                history.values.extend(has_changed.then_some((self.minute, input)));
                if has_changed || (self.moves)(subject) {
                    history.clock = self.minute;
                }
                history.value(name)
            }
            (Expr::Zone(name, inner), Subject::Zone(zone)) => {
                let within = self.sensors.iter().filter(|(_, sensor)| covers(zone, sensor.0));
                let values: BTreeMap<_, _> = Vec::from_iter(within.map(|(id, _)| *id))
                    .into_iter()
                    .filter_map(|id| Some((id, self.value(Subject::Sensor(id), inner)?)))
                    .collect();
                self.after.contributors.insert(key, values.keys().copied().collect());
                let sum = values.values().copied().reduce(|a, b| a + b);
                match *name {
                    "zone_mean" => sum.map(|sum| ratio(sum, values.len() as i64)),
                    "zone_min" => values.into_values().min(),
                    "zone_max" => values.into_values().max(),
                    "zone_count" => sum.map(|sum| sum * 1000),
                    _ => sum,
                }
            }
            _ => unreachable!("{expr:?} is not for {subject:?}"),
        };
        *self.after.values.entry(key).or_insert(value)
    }
}

fn ratio(a: i64, b: i64) -> i64 {
    (a as f64 / b as f64).round() as i64
}

impl History {
    fn value(&self, function: &str) -> Option<i64> {
        let (start, now) = (self.clock - HOUR, self.values.last()?.1?);
        let first = self.values.iter().rposition(|(minute, _)| *minute <= start)?;
        let ends = self.values[first + 1..].iter().map(|(minute, _)| *minute).chain([self.clock]);
        let (mut sum, mut minutes) = (0, 0);
        for ((from, value), to) in self.values[first..].iter().zip(ends) {
            let held = value.map_or(0, |_| to - start.max(*from));
            (sum, minutes) = (sum + value.unwrap_or(0) * held, minutes + held);
        }
        let within = self.values[first..].iter().filter_map(|(_, value)| *value);
        match function {
            "change" => Some(now - self.values[first].1?),
            "mean" => (minutes > 0).then(|| ratio(sum, minutes)),
            "duration" => Some(sum),
            "lowest" => within.min(),
            "highest" => within.max(),
            _ => {
                let known = Vec::from_iter(self.values.iter().filter(|it| it.1.is_some()));
                let changes = known.windows(2).filter(|it| it[1].0 > start && it[0].1 != it[1].1);
                Some(changes.count() as i64 * 1000)
            }
        }
    }
}
