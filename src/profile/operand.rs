//! A part of a condition that has been read, and how two of them are compared.

use std::ops::Range;
use std::sync::Arc;

use super::arithmetic::Function;
use super::measure::Measure;
use super::number::{Measured, Number};
use super::syntax::{Comparison, Syntax, SyntaxError};
use super::term::{Formula, Node, Term};
use crate::engine::Intervals;
use crate::event::{Milli, Schema, Value};

#[derive(Clone)]
pub(super) struct Operand<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
    pub meaning: Meaning,
}

#[derive(Clone)]
pub(super) enum Meaning {
    Number(Number),
    /// An attribute that is true or false.
    Truth(Arc<Term>),
    /// An attribute that is text.
    Text(Arc<Term>),
    /// `true`, `false` or text in quotes.
    Literal(Value),
    Condition(Syntax),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    AtMost,
    AtLeast,
    Below,
    Above,
    Equal,
    Unequal,
}

impl Meaning {
    pub fn of(term: Term, schema: &Schema) -> Meaning {
        match term.measure(schema) {
            Measure::Truth => Meaning::Truth(term.into()),
            Measure::Text => Meaning::Text(term.into()),
            _ => Meaning::Number(Number::Measured(Measured::of(term.into(), schema))),
        }
    }
}

impl Operand<'_> {
    pub fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(&self.span, message)
    }

    /// What to say of something that cannot be compared with this.
    pub fn expectation(&self) -> String {
        let name = self.text;
        match self.meaning {
            Meaning::Number(_) => format!("`{name}` is a number; expected one here"),
            Meaning::Text(_) | Meaning::Literal(Value::Text(_)) => {
                format!("`{name}` is text; write its value in quotes")
            }
            _ => format!("`{name}` is true or false; write `{name}` or `not {name}`"),
        }
    }

    pub fn is_measured(&self) -> bool {
        matches!(self.meaning, Meaning::Number(Number::Measured(_)))
    }

    pub fn into_number(self) -> Result<Number, SyntaxError> {
        let name = self.text;
        match self.meaning {
            Meaning::Number(number) => Ok(number),
            Meaning::Truth(_) | Meaning::Condition(_) => Err(self.error(format!(
                "`{name}` is not a number; `if({name}, 1, 0)` makes one of it, and \
                 `duration({name}, 1h)` tells how long it was true"
            ))),
            _ => Err(self.error(format!("`{name}` is not a number"))),
        }
    }

    pub fn into_condition(self) -> Option<Syntax> {
        match self.meaning {
            Meaning::Condition(syntax) => Some(syntax),
            Meaning::Truth(term) => {
                let text = self.text.to_owned();
                Some(Syntax::Compare(Comparison { text, ..equal(term, Value::Bool(true)) }))
            }
            _ => None,
        }
    }

    /// Its value as a term, unless it is a constant.
    pub fn into_term(self, schema: &Schema) -> Result<Option<Arc<Term>>, SyntaxError> {
        let term = match self.meaning {
            Meaning::Number(number) => {
                number.alone().map_err(|it| it.error(&self.span, self.text))?.into_term(schema)
            }
            Meaning::Truth(term) | Meaning::Text(term) => term,
            Meaning::Condition(syntax) => syntax.to_term(schema),
            Meaning::Literal(_) => return Ok(None),
        };
        Ok(Some(term).filter(|term| !is_constant(term)))
    }

    /// The comparison of this with `other`, as yet without its text.
    pub fn compare(
        self,
        relation: Relation,
        other: Operand,
        schema: &Schema,
    ) -> Result<Comparison, SyntaxError> {
        use Meaning::{Literal, Text, Truth};
        let comparison = match (&self.meaning, &other.meaning) {
            (Meaning::Number(_), Meaning::Number(_)) => {
                return self.compare_numbers(relation, other, schema);
            }
            (Truth(term), Literal(value @ Value::Bool(_)))
            | (Literal(value @ Value::Bool(_)), Truth(term))
            | (Text(term), Literal(value @ Value::Text(_)))
            | (Literal(value @ Value::Text(_)), Text(term)) => equal(term.clone(), value.clone()),
            (Truth(one), Truth(other)) | (Text(one), Text(other)) => {
                let mut nodes = [one, other].map(Node::of);
                nodes.sort_by_cached_key(|node| node.text(schema));
                let same = Formula::term(Node::Call(Function::Same, nodes.into()), Measure::Truth);
                equal(same, Value::Bool(true))
            }
            (Literal(_), Literal(_)) => return Err(self.error(NOTHING_MEASURED)),
            _ => return Err(other.error(self.expectation())),
        };
        Ok(if relation == Relation::Unequal { comparison.reversed() } else { comparison })
    }

    /// Moves all that is measured to the left and all that is constant to the right.
    fn compare_numbers(
        self,
        relation: Relation,
        other: Operand,
        schema: &Schema,
    ) -> Result<Comparison, SyntaxError> {
        let name = if self.is_measured() { self.text } else { other.text };
        let (span, right) = (self.span.start..other.span.end, other.span.clone());
        let difference = self.into_number()?.plus(other.into_number()?.times(-1.0));
        let difference = difference.and_then(Number::alone).and_then(|measured| {
            let levels = measured.levels;
            Ok(Measured { levels, ..measured.settled()? })
        });
        let mut difference = difference.map_err(|misfit| misfit.error(&span, name))?;
        let is_swapped = difference.value.begins_negative(schema);
        if is_swapped {
            difference.value = difference.value.times(-1.0);
        }
        let threshold = Milli::from_f64(-std::mem::take(&mut difference.value.constant))
            .ok_or_else(|| SyntaxError::new(&right, "this number is too large"))?;
        let term = difference.into_term(schema);
        if is_constant(&term) {
            return Err(SyntaxError::new(&span, NOTHING_MEASURED));
        }
        let (at_most, at_least) =
            (Intervals::at_most(threshold.0), Intervals::at_least(threshold.0));
        let (at_most, at_least) =
            if is_swapped { (at_least, at_most) } else { (at_most, at_least) };
        let comparison = equal(term, Value::Number(threshold));
        let accepts = match relation {
            Relation::AtMost => at_most,
            Relation::AtLeast => at_least,
            Relation::Below => at_least.complement(),
            Relation::Above => at_most.complement(),
            Relation::Equal => return Ok(comparison),
            Relation::Unequal => return Ok(comparison.reversed()),
        };
        Ok(Comparison { accepts, ..comparison })
    }
}

pub(super) fn require_order(subject: &Operand) -> Result<(), SyntaxError> {
    match subject.meaning {
        Meaning::Number(_) => Ok(()),
        _ => Err(subject.error(format!(
            "`{}` is not a number, so it has no order; use `==`, `!=` or `in`",
            subject.text
        ))),
    }
}

/// In `between 60 and 70 °F` and in a list, the last unit serves the numbers that have none.
pub(super) fn share_unit(operands: &mut [Operand]) {
    let numbers = operands.iter_mut().filter_map(|operand| match &mut operand.meaning {
        Meaning::Number(number) => Some(number),
        _ => None,
    });
    let numbers: Vec<_> = numbers.collect();
    if let Some(suffix) = numbers.iter().rev().find_map(|number| number.suffix()).cloned() {
        numbers.into_iter().for_each(|number| number.share(&suffix));
    }
}

const NOTHING_MEASURED: &str = "expected an attribute here, as in `temperature > 26`";

fn is_constant(term: &Term) -> bool {
    matches!(term, Term::Formula(formula) if formula.inputs().is_empty())
}

fn equal(term: Arc<Term>, value: Value) -> Comparison {
    Comparison {
        term,
        accepts: Intervals::one_of([value.key()]),
        is_truth: matches!(value, Value::Bool(_)),
        operands: vec![value],
        text: String::new(),
        negated: false,
    }
}
