//! A condition as it was written, with its form for the engine.

use std::collections::BTreeSet;
use std::fmt;

use super::digest;
use super::parse::{Syntax, SyntaxError};
use crate::engine::{self, Condition, Intervals};
use crate::event::{Attr, AttrSet, Kind, Milli, Schema, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Clause {
    text: Box<str>,
    condition: Condition,
    named: AttrSet,
    /// A hash of the condition's meaning: spacing, the order of comparisons and units do not change it.
    pub(super) digest: u64,
}

fn digest_of(syntax: &Syntax, schema: &Schema) -> u64 {
    let sum = |parts: &[Syntax]| {
        parts.iter().map(|part| digest_of(part, schema)).fold(0, u64::wrapping_add).cast_signed()
    };
    match syntax {
        Syntax::Compare(comparison) => {
            let ends = comparison.accepts.iter().flat_map(|run| [*run.start(), *run.end()]);
            digest(schema.name(comparison.attr), ends)
        }
        Syntax::All(parts) => digest("and", [sum(parts)]),
        Syntax::Any(parts) => digest("or", [sum(parts)]),
    }
}

impl Clause {
    pub fn parse(text: &str, schema: &Schema) -> Result<Clause, SyntaxError> {
        let syntax = Syntax::parse(text, schema)?;
        let named = syntax.comparisons().iter().map(|comparison| comparison.attr).collect();
        let digest = digest_of(&syntax, schema);
        let condition = Condition::new(&syntax.into_expr())
            .map_err(|error| SyntaxError { span: 0..text.len(), message: error.to_string() })?;
        Ok(Clause { text: text.trim().into(), condition, named, digest })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    /// Every attribute in the text, even one that makes no difference to the result.
    pub fn named(&self) -> AttrSet {
        self.named
    }

    /// The comparisons as written. They are parsed anew, being needed only to explain and to draw.
    pub fn syntax(&self, schema: &Schema) -> Syntax {
        Syntax::parse(&self.text, schema).unwrap_or(Syntax::Any(Vec::new()))
    }

    /// The numbers that it compares `attr` with, in order.
    pub fn thresholds(&self, attr: Attr, schema: &Schema) -> BTreeSet<Milli> {
        let syntax = self.syntax(schema);
        let comparisons =
            syntax.comparisons().into_iter().filter(|comparison| comparison.attr == attr);
        let numbers =
            comparisons.flat_map(|comparison| &comparison.operands).filter_map(|operand| {
                match operand {
                    Value::Number(number) => Some(*number),
                    _ => None,
                }
            });
        numbers.collect()
    }

    /// Whether some state that a sensor can really be in makes the condition true.
    pub fn can_hold(&self, schema: &Schema) -> bool {
        let possible = |test: engine::Test| {
            let attribute = &schema[Attr(test.attr.0)];
            let key = |limit| Milli::from_f64(limit).unwrap_or_default().0;
            let range = Intervals::between(key(attribute.min), key(attribute.max));
            attribute.kind != Kind::Number || !test.intervals().intersection(&range).is_empty()
        };
        let silent = |test: engine::Test| test.attr.0 == Attr::ONLINE.0 && !test.contains(1);
        // A sensor that is not online has no other value, so no further test can hold for it.
        self.condition.terms().any(|term| {
            term.tests().all(possible) && !(term.tests().any(silent) && term.tests().count() > 1)
        })
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A condition may be written over several lines.
        let words: Vec<_> = self.text.split_whitespace().collect();
        crate::event::printable(&words.join(" ")).fmt(f)
    }
}
