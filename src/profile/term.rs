//! The values that a condition compares. Expressions that mean the same are equal terms, so the
//! gateway works each out once, however many profiles have it.

use std::sync::Arc;

use super::arithmetic::{Function, Real};
use super::measure::Measure;
use crate::engine::{Intervals, Key};
use crate::event::{Attr, AttrSet, Kind, Milli, Name, Schema, Value};
use crate::time::Span;

/// A value about one sensor or zone. It is a [`Key`]: thousandths for a number, milliseconds for a
/// duration, 0 or 1 for a truth, and a hash for text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Attr(Attr),
    /// A term of another sensor. That term has no `Of` or `Zone` in it.
    Of(Arc<Term>, Box<Name>),
    Window(Window, Arc<Term>, Span),
    /// A term over all the sensors of a zone. That term has no `Zone` in it.
    Zone(Aggregate, Arc<Term>),
    Formula(Formula),
}

/// What is worked out over the recent past of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Window {
    /// The value now, less the one held when the window began.
    Change,
    Mean,
    Lowest,
    Highest,
    /// For how long a truth was true.
    Duration,
    /// How often the value changed.
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aggregate {
    Mean,
    Min,
    Max,
    Sum,
    /// Of how many sensors a truth is true.
    Count,
}

/// A calculation with no memory. Only its result is rounded to a thousandth.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Formula {
    root: Node,
    /// The leaves of `root`, from left to right.
    inputs: Box<[Arc<Term>]>,
    measure: Measure,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Node {
    /// Any term but a formula.
    Input(Arc<Term>),
    /// Nodes with their factors, and a constant.
    Sum(Arc<[(Node, Real)]>, Real),
    Call(Function, Arc<[Node]>),
    Test(Arc<Node>, Arc<Test>),
}

/// A comparison that is used as a value, as in `duration(humidity > 80, 24h)`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Test {
    pub accepts: Intervals,
    /// The same in words, such as `> 80`, since text cannot be told from its key.
    pub wording: String,
}

impl Window {
    pub const ALL: [Window; 6] = {
        use Window::*;
        [Change, Mean, Lowest, Highest, Duration, Changes]
    };

    pub fn name(self) -> &'static str {
        ["change", "mean", "lowest", "highest", "duration", "changes"][self as usize]
    }
}

impl Aggregate {
    pub const ALL: [Aggregate; 5] = {
        use Aggregate::*;
        [Mean, Min, Max, Sum, Count]
    };

    pub fn name(self) -> &'static str {
        ["zone_mean", "zone_min", "zone_max", "zone_sum", "zone_count"][self as usize]
    }
}

impl Term {
    /// A window over `term`. One that reads only another sensor is kept at that sensor, once for
    /// all who compare with it.
    pub(super) fn window(window: Window, term: Arc<Term>, length: Span) -> Term {
        let elsewhere = match &*term {
            Term::Of(inner, sensor) => Some((inner.clone(), sensor.clone())),
            Term::Formula(formula) => formula.at_one_other_sensor(),
            _ => None,
        };
        match elsewhere {
            Some((inner, sensor)) => {
                Term::Of(Arc::new(Term::Window(window, inner, length)), sensor)
            }
            None => Term::Window(window, term, length),
        }
    }

    pub fn attr(&self) -> Option<Attr> {
        match self {
            Term::Attr(attr) => Some(*attr),
            _ => None,
        }
    }

    /// How far back the readings go that it rests on.
    pub fn look_back(&self) -> Span {
        let inner = self.inputs().iter().map(|input| input.look_back()).max().unwrap_or_default();
        match self {
            Term::Window(_, _, length) => Span(inner.0 + length.0),
            _ => inner,
        }
    }

    /// The terms from which this one is worked out directly.
    pub fn inputs(&self) -> &[Arc<Term>] {
        match self {
            Term::Attr(_) => &[],
            Term::Of(inner, _) | Term::Window(_, inner, _) | Term::Zone(_, inner) => {
                std::slice::from_ref(inner)
            }
            Term::Formula(formula) => formula.inputs(),
        }
    }

    /// This term and all that it rests on, some perhaps more than once.
    pub fn descendants(&self) -> impl Iterator<Item = &Term> {
        let mut left = vec![self];
        std::iter::from_fn(move || {
            let term = left.pop()?;
            left.extend(term.inputs().iter().map(|input| &**input));
            Some(term)
        })
    }

    /// The attributes that it reads from its own sensor, or from the sensors of its zone.
    pub fn attrs(&self) -> AttrSet {
        match self {
            Term::Attr(attr) => AttrSet::of(*attr),
            Term::Of(..) => AttrSet::EMPTY,
            _ => self.inputs().iter().map(|it| it.attrs()).fold(AttrSet::EMPTY, AttrSet::union),
        }
    }

    /// Whether it reads the one sensor that it is about, which a zone does not have.
    pub fn needs_sensor(&self) -> bool {
        match self {
            Term::Attr(_) => true,
            Term::Of(..) | Term::Zone(..) => false,
            _ => self.inputs().iter().any(|input| input.needs_sensor()),
        }
    }

    pub fn needs_zone(&self) -> bool {
        self.descendants().any(|term| matches!(term, Term::Zone(..)))
    }

    /// Refuses to work anything out from `rain`, which is gone once its event is.
    pub(super) fn check_lasting(&self) -> Result<(), &'static str> {
        match self.descendants().skip(1).any(|term| *term == Term::Attr(Attr::RAIN)) {
            true => Err("`rain` lasts for its own event only, so nothing can be worked out from \
                         it; use `rain_1h`, `rain_24h` or `change(rain_total, 3h)`"),
            false => Ok(()),
        }
    }

    /// The sensors that it names with `of`, some perhaps more than once.
    pub fn other_sensors(&self) -> impl Iterator<Item = &Name> {
        self.descendants().filter_map(|term| match term {
            Term::Of(_, sensor) => Some(&**sensor),
            _ => None,
        })
    }

    pub fn measure(&self, schema: &Schema) -> Measure {
        match self {
            Term::Attr(attr) => Measure::of(&schema[*attr]),
            Term::Window(Window::Duration, ..) => Measure::Time,
            Term::Window(Window::Changes, ..) | Term::Zone(Aggregate::Count, _) => Measure::Plain,
            Term::Window(Window::Change, inner, _) => inner.measure(schema).difference(),
            Term::Of(inner, _) | Term::Window(_, inner, _) | Term::Zone(_, inner) => {
                inner.measure(schema)
            }
            Term::Formula(formula) => formula.measure.clone(),
        }
    }

    /// The value that has this key, with a duration in seconds. Text cannot be told from its key.
    pub fn value(&self, key: Key, schema: &Schema) -> Option<Value> {
        match self.measure(schema) {
            Measure::Text => None,
            Measure::Truth => Some(Value::Bool(key != 0)),
            _ => Some(Value::Number(Milli(key))),
        }
    }

    /// The value that has this key, as people read it: `21.5 °C`, `6h 10m`, `true`.
    pub fn show(&self, key: Key, schema: &Schema) -> String {
        self.measure(schema).show(key)
    }

    /// The keys that it can have, as far as that is easy to tell.
    pub(super) fn range(&self, schema: &Schema) -> Intervals {
        match self {
            Term::Attr(attr) if schema[*attr].kind == Kind::Number => {
                let key = |limit| Milli::from_f64(limit).unwrap_or_default().0;
                Intervals::between(key(schema[*attr].min), key(schema[*attr].max))
            }
            Term::Window(Window::Duration, _, length) => Intervals::between(0, length.0),
            Term::Window(Window::Changes, ..) | Term::Zone(Aggregate::Count, _) => {
                Intervals::at_least(0)
            }
            Term::Of(inner, _)
            | Term::Window(Window::Mean | Window::Lowest | Window::Highest, inner, _)
            | Term::Zone(Aggregate::Mean | Aggregate::Min | Aggregate::Max, inner) => {
                inner.range(schema)
            }
            _ => Intervals::at_least(Key::MIN),
        }
    }
}

impl Formula {
    /// The term for `root`, which is no formula if there is nothing to work out.
    pub(super) fn term(root: Node, measure: Measure) -> Arc<Term> {
        if let Node::Input(term) = root {
            return term;
        }
        let mut inputs = Vec::new();
        root.visit(&mut |node| {
            if let Node::Input(term) = node {
                inputs.push(term.clone());
            }
        });
        Arc::new(Term::Formula(Formula { root, inputs: inputs.into(), measure }))
    }

    /// The terms whose values it needs. None is a formula, and one may come several times.
    pub fn inputs(&self) -> &[Arc<Term>] {
        &self.inputs
    }

    /// The result, given a value for each of its [inputs](Formula::inputs) in their order. There is
    /// none if it rests on a missing value, divides by zero or is too large.
    pub fn evaluate(&self, values: impl IntoIterator<Item = Option<Key>>) -> Option<Key> {
        self.root.key(&mut values.into_iter())
    }

    /// How many steps it takes to work out.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.root.visit(&mut |_| size += 1);
        size
    }

    pub(super) fn root(&self) -> &Node {
        &self.root
    }

    /// If all its inputs are `of` one sensor: the formula as that sensor has it, and the sensor.
    fn at_one_other_sensor(&self) -> Option<(Arc<Term>, Box<Name>)> {
        let Term::Of(_, sensor) = &**self.inputs.first()? else { return None };
        Some((Formula::term(self.root.seen_from(sensor)?, self.measure.clone()), sensor.clone()))
    }
}

impl Node {
    pub fn of(term: &Arc<Term>) -> Node {
        match &**term {
            Term::Formula(formula) => formula.root.clone(),
            _ => Node::Input(term.clone()),
        }
    }

    /// Its value, if it has one that rests on no input.
    pub fn constant(&self) -> Option<f64> {
        let mut has_input = false;
        self.visit(&mut |node| has_input |= matches!(node, Node::Input(_)));
        self.number(&mut std::iter::empty()).filter(|_| !has_input)
    }

    fn visit(&self, see: &mut impl FnMut(&Node)) {
        see(self);
        match self {
            Node::Input(_) => (),
            Node::Sum(parts, _) => parts.iter().for_each(|(node, _)| node.visit(see)),
            Node::Call(_, arguments) => arguments.iter().for_each(|node| node.visit(see)),
            Node::Test(subject, _) => subject.visit(see),
        }
    }

    fn seen_from(&self, sensor: &Name) -> Option<Node> {
        Some(match self {
            Node::Input(term) => match &**term {
                Term::Of(inner, other) if **other == *sensor => Node::of(inner),
                _ => return None,
            },
            Node::Sum(parts, constant) => {
                let part = |(node, factor): &(Node, Real)| Some((node.seen_from(sensor)?, *factor));
                Node::Sum(parts.iter().map(part).collect::<Option<_>>()?, *constant)
            }
            Node::Call(function, arguments) => {
                let arguments = arguments.iter().map(|node| node.seen_from(sensor));
                Node::Call(*function, arguments.collect::<Option<_>>()?)
            }
            Node::Test(subject, test) => {
                Node::Test(subject.seen_from(sensor)?.into(), test.clone())
            }
        })
    }

    fn key(&self, inputs: &mut impl Iterator<Item = Option<Key>>) -> Option<Key> {
        match self {
            Node::Input(_) => inputs.next()?,
            Node::Test(..) | Node::Call(Function::Same | Function::All | Function::Any, _) => {
                self.number(inputs).map(|truth| truth as Key)
            }
            _ => Milli::from_f64(self.number(inputs)?).map(|number| number.0),
        }
    }

    /// Takes all of its inputs even when one is missing, so that the next node finds its own.
    fn number(&self, inputs: &mut impl Iterator<Item = Option<Key>>) -> Option<f64> {
        match self {
            Node::Input(_) => Some(Milli(inputs.next()??).to_f64()),
            Node::Sum(parts, constant) => {
                let mut sum = Some(constant.0);
                for (node, factor) in parts.iter() {
                    sum = sum.zip(node.number(inputs)).map(|(sum, part)| sum + part * factor.0);
                }
                sum
            }
            Node::Call(function, arguments) => {
                let mut values = arguments.iter().map(|node| node.number(inputs));
                let result = function.apply(&mut values);
                values.for_each(drop);
                result.filter(|result| result.is_finite())
            }
            Node::Test(subject, test) => Some(test.accepts.contains(subject.key(inputs)?).into()),
        }
    }
}
