//! The condition language.
//!
//! ```text
//! any        = all { "or" all }
//! all        = single { "and" single }
//! single     = "not" single | "(" any ")" | attribute [ test ]
//! test       = operator value | [ "not" ] "between" value "and" value | [ "not" ] "in" "[" values "]"
//! ```
//! `not` is pushed down to the comparisons, each of which is false of a missing value.

use std::ops::Range;

use crate::engine::{self, Expr, Intervals};
use crate::event::{Attr, Attribute, Implausible, Kind, Schema, Text, Unit, Value};

pub const MAX_NESTING: usize = 64;
pub const MAX_CONDITION_BYTES: usize = 64 * 1024;

/// A parsed condition.
#[derive(Clone, Debug)]
pub enum Syntax {
    Compare(Comparison),
    All(Vec<Syntax>),
    Any(Vec<Syntax>),
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub attr: Attr,
    /// The keys of the values that make it true.
    pub accepts: Intervals,
    /// The values that it is written with, in the attribute's unit.
    pub operands: Vec<Value>,
    /// Where it stands in the text.
    pub span: Range<usize>,
    /// Whether a `not` in front reverses what stands there.
    pub negated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub span: Range<usize>,
    pub message: String,
}

impl Syntax {
    pub fn parse(text: &str, schema: &Schema) -> Result<Syntax, SyntaxError> {
        let mut parser = Parser { text, at: 0, schema };
        if text.len() > MAX_CONDITION_BYTES {
            return parser.fail(format!("a condition is at most {MAX_CONDITION_BYTES} bytes long"));
        }
        let syntax = parser.any(0, false)?;
        match parser.rest().chars().next() {
            None => Ok(syntax),
            Some(')') => parser.fail("this `)` closes nothing"),
            Some(',') => parser.fail("write decimals with a point, and join with `and` or `or`"),
            Some(_) => parser.fail("expected `and`, `or` or the end of the condition"),
        }
    }

    pub fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Syntax::Compare(comparison) => vec![comparison],
            Syntax::All(parts) | Syntax::Any(parts) => {
                parts.iter().flat_map(Syntax::comparisons).collect()
            }
        }
    }

    pub fn into_expr(self) -> Expr {
        match self {
            Syntax::Compare(test) => Expr::Test(engine::Attr(test.attr.0), test.accepts),
            Syntax::All(parts) => Expr::All(parts.into_iter().map(Syntax::into_expr).collect()),
            Syntax::Any(parts) => Expr::Any(parts.into_iter().map(Syntax::into_expr).collect()),
        }
    }

    fn join(mut parts: Vec<Syntax>, all: bool) -> Syntax {
        match (parts.len(), all) {
            (1, _) => parts.swap_remove(0),
            (_, true) => Syntax::All(parts),
            (_, false) => Syntax::Any(parts),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    AtMost,
    AtLeast,
    Below,
    Above,
    Equal,
    Unequal,
    Between,
    In,
}

/// The longer spellings come first, so that `<` does not take the start of `<=`.
const OPERATORS: &[(Operator, &[&str])] = &[
    (Operator::AtMost, &["<=", "≤"]),
    (Operator::AtLeast, &[">=", "≥"]),
    (Operator::Unequal, &["!=", "≠", "<>"]),
    (Operator::Below, &["<"]),
    (Operator::Above, &[">"]),
    (Operator::Equal, &["==", "="]),
    (Operator::Between, &["between"]),
    (Operator::In, &["in"]),
];

/// A value before its unit is settled: in `between 60 and 70 °F`, the one unit serves both.
enum Operand {
    Number { number: f64, unit: Option<Unit>, span: Range<usize> },
    Other(Value),
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    schema: &'a Schema,
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    /// The text from the next token on.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    /// The run of characters from the next token on that `belongs` accepts, not yet consumed.
    fn peek(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())]
    }

    /// Consumes the next token if it is one of `spellings`.
    fn eat(&mut self, spellings: &[&str]) -> bool {
        let (rest, word) = (self.rest(), self.peek(is_word_char));
        let found = spellings.iter().find(|spelling| match spelling.starts_with(is_word_char) {
            true => word.eq_ignore_ascii_case(spelling),
            false => rest.starts_with(**spelling),
        });
        self.at += found.map_or(0, |spelling| spelling.len());
        found.is_some()
    }

    /// An error at the next token.
    fn fail<T>(&mut self, message: impl Into<String>) -> Result<T, SyntaxError> {
        let length = self.peek(|c| !c.is_whitespace()).len();
        Err(SyntaxError { span: self.at..self.at + length, message: message.into() })
    }

    fn any(&mut self, depth: usize, negated: bool) -> Result<Syntax, SyntaxError> {
        let mut parts = vec![self.all(depth, negated)?];
        while self.eat(&["or", "||"]) {
            parts.push(self.all(depth, negated)?);
        }
        Ok(Syntax::join(parts, negated))
    }

    fn all(&mut self, depth: usize, negated: bool) -> Result<Syntax, SyntaxError> {
        let mut parts = vec![self.single(depth, negated)?];
        while self.eat(&["and", "&&"]) {
            parts.push(self.single(depth, negated)?);
        }
        Ok(Syntax::join(parts, !negated))
    }

    fn single(&mut self, depth: usize, mut negated: bool) -> Result<Syntax, SyntaxError> {
        while self.eat(&["not", "!"]) {
            negated = !negated;
        }
        if depth == MAX_NESTING && self.rest().starts_with('(') {
            return self.fail(format!("a condition nests at most {MAX_NESTING} levels deep"));
        }
        if !self.eat(&["("]) {
            return self.comparison(negated).map(Syntax::Compare);
        }
        let inner = self.any(depth + 1, negated)?;
        if self.eat(&[")"]) { Ok(inner) } else { self.fail("expected `)`, `and` or `or`") }
    }

    fn comparison(&mut self, negated: bool) -> Result<Comparison, SyntaxError> {
        let name = self.peek(is_word_char);
        let mut span = self.at..self.at + name.len();
        if !name.starts_with(char::is_alphabetic) {
            return self.fail("expected an attribute, as in `temperature > 26`");
        }
        let located = |message| SyntaxError { span: span.clone(), message };
        let attr = self.schema.require(name).map_err(located)?;
        if !attr.is_dimension() {
            return Err(located(format!("`{name}` is not among the first 64 attributes")));
        }
        let attribute = &self.schema[attr];
        self.at = span.end;

        let reversed = self.eat(&["not"]);
        let operator = OPERATORS.iter().find(|(_, spellings)| self.eat(spellings)).map(|row| row.0);
        let operands = match operator {
            None if attribute.kind == Kind::Boolean && !reversed => vec![Value::Bool(true)],
            Some(operator) if !reversed || matches!(operator, Operator::Between | Operator::In) => {
                let ordered =
                    !matches!(operator, Operator::Equal | Operator::Unequal | Operator::In);
                if ordered && attribute.kind != Kind::Number {
                    let fix = "so it has no order; use `==`, `!=` or `in`";
                    return Err(located(format!("`{name}` is not a number, {fix}")));
                }
                self.operands(operator, attribute)?
            }
            _ if reversed => {
                return self.fail("after an attribute, `not` goes with `in` or `between`");
            }
            _ => {
                return self
                    .fail(format!("expected a comparison after `{name}`, such as `>` or `==`"));
            }
        };
        span.end = self.text[..self.at].trim_end().len();

        let mut accepts = accepted(operator.unwrap_or(Operator::Equal), &operands);
        if reversed != negated {
            accepts = accepts.complement();
        }
        if attribute.kind == Kind::Boolean {
            accepts = accepts.intersection(&Intervals::between(0, 1));
        }
        Ok(Comparison { attr, accepts, operands, span, negated })
    }

    fn operands(&mut self, operator: Operator, of: &Attribute) -> Result<Vec<Value>, SyntaxError> {
        if operator == Operator::In && !self.eat(&["["]) {
            return self.fail("expected a list, as in `in [600, 800]`");
        }
        let mut operands = vec![self.operand(of)?];
        if operator == Operator::Between {
            if !self.eat(&["and"]) {
                return self.fail("expected `and`, as in `between 40 and 60`");
            }
            operands.push(self.operand(of)?);
        }
        while operator == Operator::In && !self.eat(&["]"]) {
            if !self.eat(&[","]) {
                return self.fail("expected `,` or `]`");
            }
            if !self.rest().starts_with(']') {
                operands.push(self.operand(of)?);
            }
        }
        settle_units(operands, of)
    }

    fn operand(&mut self, of: &Attribute) -> Result<Operand, SyntaxError> {
        let name = &of.name;
        match of.kind {
            Kind::Number => self.number(of),
            Kind::Text => self.quoted(name).map(|text| Operand::Other(Value::Text(text))),
            Kind::Boolean if self.eat(&["true"]) => Ok(Operand::Other(Value::Bool(true))),
            Kind::Boolean if self.eat(&["false"]) => Ok(Operand::Other(Value::Bool(false))),
            Kind::Boolean => {
                self.fail(format!("`{name}` is true or false; write `{name}` or `not {name}`"))
            }
        }
    }

    fn quoted(&mut self, name: &str) -> Result<Text, SyntaxError> {
        let mut chars = self.rest().chars();
        let closing = match chars.next() {
            Some(quote @ ('"' | '\'')) => quote,
            Some('“') => '”',
            _ => return self.fail(format!("`{name}` is text; write its value in quotes")),
        };
        let Some((text, after)) = chars.as_str().split_once(closing) else {
            return self.fail("this quote is never closed");
        };
        let Ok(text) = text.try_into() else {
            return self
                .fail(format!("a text value is at most {} bytes long", Text::new().capacity()));
        };
        self.at = self.text.len() - after.len();
        Ok(text)
    }

    fn number(&mut self, of: &Attribute) -> Result<Operand, SyntaxError> {
        // No unit begins with an `e`, so one that follows digits is an exponent.
        let digits =
            self.peek(|c| c.is_ascii_digit() || matches!(c, '.' | '-' | '−' | '+' | 'e' | 'E'));
        let Ok(number) = digits.replace('−', "-").parse::<f64>() else {
            return self.fail(format!("`{}` is a number; expected one here", of.name));
        };
        let start = self.at;
        self.at += digits.len();
        let span = start..self.at;

        let word = self.peek(|c| !c.is_whitespace() && !"()[],&|<>=!".contains(c));
        let joins = ["", "and", "or"].iter().any(|join| word.eq_ignore_ascii_case(join));
        let unit = match Unit::parse(word) {
            _ if joins => return Ok(Operand::Number { number, unit: None, span }),
            Some(unit) if of.unit.is_some_and(|own| own.quantity() == unit.quantity()) => {
                Some(unit)
            }
            _ if word == of.symbol => None,
            None if self.schema.find(word).is_some() => return self.fail("expected `and` or `or`"),
            _ => {
                let units = of.unit.map_or(of.symbol.clone(), Unit::compatible_symbols);
                let fix =
                    if units.is_empty() { "it has none".into() } else { format!("use {units}") };
                return self.fail(format!("`{word}` is not a unit of `{}`; {fix}", of.name));
            }
        };
        self.at += word.len();
        Ok(Operand::Number { number, unit, span })
    }
}

fn settle_units(operands: Vec<Operand>, of: &Attribute) -> Result<Vec<Value>, SyntaxError> {
    let shared = operands.iter().rev().find_map(|operand| match operand {
        Operand::Number { unit, .. } => *unit,
        Operand::Other(_) => None,
    });
    let settle = |operand| match operand {
        Operand::Other(value) => Ok(value),
        Operand::Number { number, unit, span } => {
            let too_large =
                |_: Implausible| SyntaxError { span, message: "this number is too large".into() };
            of.convert(number, unit.or(shared)).map(Value::Number).map_err(too_large)
        }
    };
    operands.into_iter().map(settle).collect()
}

fn accepted(operator: Operator, operands: &[Value]) -> Intervals {
    let keys = operands.iter().map(Value::key);
    let (first, last) = (keys.clone().next().unwrap_or(0), keys.clone().next_back().unwrap_or(0));
    match operator {
        Operator::AtMost => Intervals::at_most(first),
        Operator::AtLeast => Intervals::at_least(first),
        Operator::Below => Intervals::at_least(first).complement(),
        Operator::Above => Intervals::at_most(first).complement(),
        Operator::Between => Intervals::between(first, last),
        Operator::Equal | Operator::In => Intervals::one_of(keys),
        Operator::Unequal => Intervals::one_of(keys).complement(),
    }
}
