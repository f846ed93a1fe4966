//! A condition as it was written, with its form for the engine.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::definitions::Definitions;
use super::digest;
use super::parse::Parser;
use super::syntax::{Syntax, SyntaxError};
use super::term::Term;
use crate::engine::{self, Condition};
use crate::event::{Attr, AttrSet, Milli, Name, Schema, Value};

/// The most distinct values that a condition which computes may compare.
pub const MAX_COMPARED_TERMS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Clause {
    text: Box<str>,
    definitions: Option<Arc<Definitions>>,
    condition: Condition,
    terms: Box<[Arc<Term>]>,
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
            match *comparison.term {
                Term::Attr(attr) => digest(schema.name(attr), ends),
                ref term => digest(&term.display(schema).to_string(), ends),
            }
        }
        Syntax::All(parts) => digest("and", [sum(parts)]),
        Syntax::Any(parts) => digest("or", [sum(parts)]),
    }
}

/// The engine's own number for a term, which only an attribute has.
fn dimension(term: &Term) -> Option<engine::Attr> {
    match term {
        Term::Attr(attr) if attr.is_dimension() => Some(engine::Attr(attr.0)),
        _ => None,
    }
}

impl Clause {
    pub fn parse(text: &str, schema: &Schema) -> Result<Clause, SyntaxError> {
        Clause::parse_with(text, schema, None)
    }

    /// Parses a condition that may use the names of a `let` table.
    pub fn parse_with(
        text: &str,
        schema: &Schema,
        definitions: Option<&Arc<Definitions>>,
    ) -> Result<Clause, SyntaxError> {
        let names = definitions.map_or(Definitions::NONE, |it| it);
        let syntax = Parser::new(text, schema, names).whole_condition()?;
        let refuse = |message: String| SyntaxError::new(&(0..text.len()), message);
        let comparisons = syntax.comparisons();
        let compared = || comparisons.iter().map(|comparison| &comparison.term);
        let named = compared().map(|term| term.attrs()).fold(AttrSet::EMPTY, AttrSet::union);
        let is_plain = compared().all(|term| dimension(term).is_some());
        let terms = BTreeSet::from_iter(compared().filter(|_| !is_plain).cloned());
        let terms = Box::<[_]>::from_iter(terms);
        if terms.len() > MAX_COMPARED_TERMS {
            return Err(refuse(format!(
                "a condition that computes compares at most {MAX_COMPARED_TERMS} different values"
            )));
        }
        terms.iter().try_for_each(|term| term.check_lasting()).map_err(|it| refuse(it.into()))?;
        let number = |term: &Arc<Term>| match terms.binary_search(term) {
            Ok(position) => engine::Attr(position as u8),
            Err(_) => dimension(term).unwrap_or(engine::Attr(0)),
        };
        let condition =
            Condition::new(&syntax.to_expr(&number)).map_err(|error| refuse(error.to_string()))?;
        let (digest, definitions) = (digest_of(&syntax, schema), definitions.cloned());
        Ok(Clause { text: text.trim().into(), definitions, condition, terms, named, digest })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The `let` table of its profile.
    pub fn definitions(&self) -> &Definitions {
        self.definitions.as_deref().unwrap_or(Definitions::NONE)
    }

    /// Its form for the engine. That tests attributes by their numbers, or if it has
    /// [terms](Clause::terms), those by their positions.
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    /// All that it compares, sorted. None if it only compares attributes that the engine knows.
    pub fn terms(&self) -> &[Arc<Term>] {
        &self.terms
    }

    /// Every attribute that it reads from its sensor or from those of its zone, even one that makes
    /// no difference to the result.
    pub fn named(&self) -> AttrSet {
        self.named
    }

    /// The sensors that it names with `of`, some perhaps more than once.
    pub fn other_sensors(&self) -> impl Iterator<Item = &Name> {
        self.terms.iter().flat_map(|term| term.other_sensors())
    }

    /// Whether it reads the one sensor that it is about.
    pub fn needs_sensor(&self) -> bool {
        self.terms.is_empty() || self.terms.iter().any(|term| term.needs_sensor())
    }

    /// The comparisons as written. They are parsed anew, being needed only to explain and to draw.
    pub fn syntax(&self, schema: &Schema) -> Syntax {
        let parser = Parser::new(&self.text, schema, self.definitions());
        parser.whole_condition().unwrap_or(Syntax::Any(Vec::new()))
    }

    /// The numbers that it compares `attr` with, in order.
    pub fn thresholds(&self, attr: Attr, schema: &Schema) -> BTreeSet<Milli> {
        self.thresholds_of(&Term::Attr(attr), schema)
    }

    pub fn thresholds_of(&self, term: &Term, schema: &Schema) -> BTreeSet<Milli> {
        let syntax = self.syntax(schema);
        let comparisons = syntax.comparisons().into_iter();
        let comparisons = comparisons.filter(|comparison| *comparison.term == *term);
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
        let tested = |test: engine::Test| match self.terms.get(usize::from(test.attr.0)) {
            Some(term) => Term::clone(term),
            None => Term::Attr(Attr(test.attr.0)),
        };
        let possible = |test: engine::Test| {
            !test.intervals().intersection(&tested(test).range(schema)).is_empty()
        };
        let silent = |test| tested(test) == Term::Attr(Attr::ONLINE) && !test.contains(1);
        let is_attr = |test: &engine::Test| matches!(tested(*test), Term::Attr(_));
        // A sensor that is not online has no other value, so no further test of one can hold.
        self.condition.terms().any(|term| {
            term.tests().all(possible)
                && !(term.tests().any(silent) && term.tests().filter(is_attr).count() > 1)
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
