//! A parsed condition: comparisons, joined by `and` and `or`. `not` is pushed down to the
//! comparisons, each of which is false of a missing value.

use std::ops::Range;
use std::sync::Arc;

use super::arithmetic::Function;
use super::measure::Measure;
use super::print::quoted;
use super::term::{Formula, Node, Term, Test};
use crate::engine::{self, Expr, Intervals, Key};
use crate::event::{Milli, Schema, Value};

#[derive(Clone, Debug)]
pub enum Syntax {
    Compare(Comparison),
    All(Vec<Syntax>),
    Any(Vec<Syntax>),
}

/// A term held against constants: `a < b - 5` is the term `a - b` held against -5.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub term: Arc<Term>,
    /// The keys of the values that make it true.
    pub accepts: Intervals,
    /// The constants, in the term's unit.
    pub operands: Vec<Value>,
    /// As it was written, but for a `not` in front.
    pub text: String,
    /// Whether a `not` in front reverses `text`.
    pub negated: bool,
    pub(super) is_truth: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub span: Range<usize>,
    pub message: String,
    /// The word that is neither an attribute nor a `let` name, if that is the trouble.
    pub unknown_name: Option<Box<str>>,
}

impl SyntaxError {
    pub(super) fn new(span: &Range<usize>, message: impl Into<String>) -> SyntaxError {
        SyntaxError { span: span.clone(), message: message.into(), unknown_name: None }
    }
}

impl Syntax {
    pub fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Syntax::Compare(comparison) => vec![comparison],
            Syntax::All(parts) | Syntax::Any(parts) => {
                parts.iter().flat_map(Syntax::comparisons).collect()
            }
        }
    }

    /// The condition for the engine, which knows each term by a `number`.
    pub(super) fn to_expr(&self, number: &impl Fn(&Arc<Term>) -> engine::Attr) -> Expr {
        let each = |parts: &[Syntax]| parts.iter().map(|part| part.to_expr(number)).collect();
        match self {
            Syntax::Compare(test) => Expr::Test(number(&test.term), test.accepts.clone()),
            Syntax::All(parts) => Expr::All(each(parts)),
            Syntax::Any(parts) => Expr::Any(each(parts)),
        }
    }

    pub(super) fn negate(self) -> Syntax {
        let each = |parts: Vec<Syntax>| parts.into_iter().map(Syntax::negate).collect();
        match self {
            Syntax::Compare(test) => {
                Syntax::Compare(Comparison { negated: !test.negated, ..test.reversed() })
            }
            Syntax::All(parts) => Syntax::Any(each(parts)),
            Syntax::Any(parts) => Syntax::All(each(parts)),
        }
    }

    /// The condition as a value, which is missing while the values that would decide it are.
    pub(super) fn to_term(&self, schema: &Schema) -> Arc<Term> {
        match self {
            Syntax::Compare(test) if test.is_truth && test.accepts == Intervals::one_of([1]) => {
                test.term.clone()
            }
            _ => Formula::term(self.to_node(schema), Measure::Truth),
        }
    }

    pub(super) fn to_node(&self, schema: &Schema) -> Node {
        let (function, parts) = match self {
            Syntax::Compare(test) => {
                let (accepts, wording) = (test.accepts.clone(), test.wording(schema));
                return Node::Test(Node::of(&test.term).into(), Test { accepts, wording }.into());
            }
            Syntax::All(parts) => (Function::All, parts),
            Syntax::Any(parts) => (Function::Any, parts),
        };
        let mut nodes = Vec::new();
        for part in parts {
            match part.to_node(schema) {
                Node::Call(inner, more) if inner == function => nodes.extend_from_slice(&more),
                node => nodes.push(node),
            }
        }
        nodes.sort_by_cached_key(|node| node.text(schema));
        nodes.dedup();
        if nodes.len() == 1 { nodes.swap_remove(0) } else { Node::Call(function, nodes.into()) }
    }
}

impl Comparison {
    /// The same, accepting all other values instead.
    pub(super) fn reversed(self) -> Comparison {
        let others = self.accepts.complement();
        match self.is_truth {
            true => Comparison { accepts: others.intersection(&Intervals::between(0, 1)), ..self },
            false => Comparison { accepts: others, ..self },
        }
    }

    /// What it accepts, in words that are the same however it was written.
    fn wording(&self, schema: &Schema) -> String {
        let measure = self.term.measure(schema);
        let show = |key: Key| match &measure {
            Measure::Text => {
                let operand = self.operands.iter().find(|operand| operand.key() == key);
                quoted(&operand.map(Value::to_string).unwrap_or_default())
            }
            Measure::Time | Measure::Truth => measure.show(key),
            _ => Milli(key).to_string(),
        };
        let is_open = self.accepts.contains(Key::MIN) && self.accepts.contains(Key::MAX);
        let inside = if is_open { self.accepts.complement() } else { self.accepts.clone() };
        let not = if is_open { "not " } else { "" };
        let runs: Vec<_> = inside.iter().map(|run| run.into_inner()).collect();
        let is_round = |key: Key| key % 10 == 0;
        match runs[..] {
            [(1, 1)] if self.is_truth => String::new(),
            [(0, 0)] if self.is_truth => "not".to_owned(),
            [(Key::MIN, high)] if is_round(high) => format!("<= {}", show(high)),
            [(Key::MIN, high)] => format!("< {}", show(high.saturating_add(1))),
            [(low, Key::MAX)] if is_round(low) => format!(">= {}", show(low)),
            [(low, Key::MAX)] => format!("> {}", show(low - 1)),
            [(low, high)] if low == high => {
                format!("{} {}", if is_open { "!=" } else { "==" }, show(low))
            }
            [(low, high)] if !self.is_truth => {
                format!("{not}between {} and {}", show(low), show(high))
            }
            _ => {
                let listed: Vec<_> = inside.iter().flatten().map(show).collect();
                format!("{not}in [{}]", listed.join(", "))
            }
        }
    }
}
