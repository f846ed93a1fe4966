//! The grammar of the condition language.
//!
//! ```text
//! any      = all { "or" all }
//! all      = single { "and" single }
//! single   = { "not" } sum [ test ]
//! test     = relation sum | [ "not" ] "between" sum "and" sum | [ "not" ] "in" "[" sums "]"
//! sum      = product { ( "+" | "-" ) product }
//! product  = signed { ( "*" | "/" ) signed }
//! signed   = { "+" | "-" } primary [ "of" text ]
//! primary  = number [ unit ] | text | "true" | "false" | name | function "(" anys ")" | "(" any ")"
//! ```
//! A word is a function only before `(`, so an attribute may be named like one.

use super::arithmetic::Function;
use super::calls::{Callee, unknown_function};
use super::definitions::Definitions;
use super::number::{Misfit, Number};
use super::operand::{Meaning, Operand, Relation, require_order, share_unit};
use super::scanner::Scanner;
use super::syntax::{Comparison, Syntax, SyntaxError};
use super::term::Term;
use crate::engine::Intervals;
use crate::event::{Attr, Name, Schema, Text, Value, nearest};

pub const MAX_NESTING: usize = 64;
/// With the text of each `let` name counted wherever it is used.
pub const MAX_CONDITION_BYTES: usize = 64 * 1024;
/// Operators, arguments of functions, and comparisons other than those of a plain attribute.
const MAX_OPERATIONS: usize = 500;

/// The longer spellings come first, so that `<` does not take the start of `<=`.
const RELATIONS: &[(Relation, &[&str])] = &[
    (Relation::AtMost, &["<=", "≤"]),
    (Relation::AtLeast, &[">=", "≥"]),
    (Relation::Unequal, &["!=", "≠", "<>"]),
    (Relation::Below, &["<"]),
    (Relation::Above, &[">"]),
    (Relation::Equal, &["==", "="]),
];
const MINUS: &[&str] = &["-", "−", "–"];

type Parsed<T> = Result<T, SyntaxError>;

pub(super) struct Parser<'a> {
    scanner: Scanner<'a>,
    schema: &'a Schema,
    definitions: &'a Definitions,
    /// The `let` names whose text is being read, outermost first.
    expanding: Vec<&'a str>,
    /// The sensor after the `of` that applies to what is being read.
    other_sensor: Option<Box<Name>>,
    is_in_aggregate: bool,
    calls: usize,
    depth: usize,
    bytes: usize,
    operations: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, schema: &'a Schema, definitions: &'a Definitions) -> Parser<'a> {
        Parser {
            scanner: Scanner::new(text, None),
            schema,
            definitions,
            expanding: Vec::new(),
            other_sensor: None,
            is_in_aggregate: false,
            calls: 0,
            depth: 0,
            bytes: 0,
            operations: 0,
        }
    }

    /// Reads all of the text, which must be true or false.
    pub fn whole_condition(mut self) -> Parsed<Syntax> {
        self.count_bytes()?;
        let operand = self.any()?;
        let condition = self.condition(operand)?;
        self.expect_end().map(|()| condition)
    }

    /// Reads all of the text, which may be any value.
    pub fn whole_value(&mut self) -> Parsed<Operand<'a>> {
        self.count_bytes()?;
        let operand = self.any()?;
        self.expect_end().map(|()| operand)
    }

    fn count_bytes(&mut self) -> Parsed<()> {
        self.bytes += self.scanner.rest().len();
        match self.bytes > MAX_CONDITION_BYTES {
            true => self.fail(format!("a condition is at most {MAX_CONDITION_BYTES} bytes long")),
            false => Ok(()),
        }
    }

    fn count_operation(&mut self) -> Parsed<()> {
        self.operations += 1;
        match self.operations > MAX_OPERATIONS {
            true => self.fail(format!("a condition computes at most {MAX_OPERATIONS} operations")),
            false => Ok(()),
        }
    }

    fn expect_end(&self) -> Parsed<()> {
        match self.scanner.rest().chars().next() {
            None => Ok(()),
            Some(')') => self.fail("this `)` closes nothing"),
            Some(',') => self.fail("write decimals with a point, and join with `and` or `or`"),
            Some('<' | '>' | '≤' | '≥') => {
                self.fail("write a range like `co2 between 600 and 800`")
            }
            Some(_) if self.scanner.sees(&["for"]) => {
                self.fail("`for` is a key of the profile; add a line like `for = \"10m\"`")
            }
            Some(_) => self.fail("expected `and` or `or`, or the end of the condition"),
        }
    }

    fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(self.scanner.error(message))
    }

    /// What has been read since `start`.
    fn operand(&self, start: usize, meaning: Meaning) -> Operand<'a> {
        Operand { text: self.scanner.since(start), span: self.scanner.span_since(start), meaning }
    }

    /// The operand that has just been read, where a condition is needed.
    fn condition(&self, operand: Operand) -> Parsed<Syntax> {
        let name = operand.text;
        operand.into_condition().ok_or_else(|| {
            self.scanner.error(format!("expected a comparison after `{name}`, such as `>` or `==`"))
        })
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return self.fail(format!("a condition nests at most {MAX_NESTING} levels deep"));
        }
        self.depth += 1;
        let inner = read(self)?;
        self.depth -= 1;
        Ok(inner)
    }

    fn any(&mut self) -> Parsed<Operand<'a>> {
        self.joined(&["or", "||"], Parser::all, Syntax::Any)
    }

    fn all(&mut self) -> Parsed<Operand<'a>> {
        self.joined(&["and", "&&"], Parser::single, Syntax::All)
    }

    fn joined(
        &mut self,
        joiner: &[&str],
        part: fn(&mut Self) -> Parsed<Operand<'a>>,
        join: fn(Vec<Syntax>) -> Syntax,
    ) -> Parsed<Operand<'a>> {
        let start = self.scanner.position();
        let first = part(self)?;
        if !self.scanner.sees(joiner) {
            return Ok(first);
        }
        let mut parts = vec![self.condition(first)?];
        while self.scanner.eat(joiner) {
            let next = part(self)?;
            parts.push(self.condition(next)?);
        }
        Ok(self.operand(start, Meaning::Condition(join(parts))))
    }

    fn single(&mut self) -> Parsed<Operand<'a>> {
        let (start, mut nots) = (self.scanner.position(), 0);
        while self.scanner.eat(&["not", "!"]) {
            nots += 1;
        }
        let operand = self.tested()?;
        if nots == 0 {
            return Ok(operand);
        }
        let condition = self.condition(operand)?;
        let condition = if nots % 2 == 1 { condition.negate() } else { condition };
        Ok(self.operand(start, Meaning::Condition(condition)))
    }

    /// A sum, and the test of it if one follows.
    fn tested(&mut self) -> Parsed<Operand<'a>> {
        let (start, before) = (self.scanner.position(), self.operations);
        let subject = self.sum()?;
        let in_subject = self.operations - before;
        let is_reversed = self.scanner.eat(&["not"]);
        let mut comparison = if self.scanner.eat(&["between"]) {
            let [low, high] = self.bounds(&subject)?;
            if low.term != high.term {
                // Each has its own copy of the subject, which would double with every nesting.
                (0..in_subject).try_for_each(|_| self.count_operation())?;
                let both = Syntax::All([low, high].map(Syntax::Compare).into());
                let condition = if is_reversed { both.negate() } else { both };
                return Ok(self.operand(start, Meaning::Condition(condition)));
            }
            let accepts = low.accepts.intersection(&high.accepts);
            Comparison { accepts, operands: [low.operands, high.operands].concat(), ..low }
        } else if self.scanner.eat(&["in"]) {
            self.list(&subject)?
        } else if is_reversed {
            return self.fail("after an attribute, `not` goes with `in` or `between`");
        } else if let Some((relation, _)) = RELATIONS.iter().find(|row| self.scanner.eat(row.1)) {
            if !matches!(relation, Relation::Equal | Relation::Unequal) {
                require_order(&subject)?;
            }
            let other = self.counterpart(&subject)?;
            self.compare(subject, *relation, other)?
        } else {
            return Ok(subject);
        };
        comparison.text = self.scanner.since(start).to_owned();
        let comparison = if is_reversed { comparison.reversed() } else { comparison };
        Ok(self.operand(start, Meaning::Condition(Syntax::Compare(comparison))))
    }

    fn compare(&mut self, left: Operand, relation: Relation, right: Operand) -> Parsed<Comparison> {
        let comparison = left.compare(relation, right, self.schema)?;
        if self.calls > 0 || !matches!(*comparison.term, Term::Attr(_)) {
            self.count_operation()?;
        }
        Ok(comparison)
    }

    /// What `subject` is compared with. A stray word there is seldom meant as an attribute.
    fn counterpart(&mut self, subject: &Operand) -> Parsed<Operand<'a>> {
        let (word, mut after) = (self.scanner.peek_word(), self.scanner.clone());
        after.skip(word);
        let is_stray = word.starts_with(char::is_alphabetic)
            && !self.scanner.sees(&["true", "false"])
            && !self.is_name(word)
            && !after.sees(&["("]);
        if !is_stray && !self.scanner.rest().is_empty() {
            return self.sum();
        }
        let near = nearest(word, self.names()).filter(|_| subject.is_measured());
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        let error = self.scanner.error(subject.expectation() + &hint);
        Err(SyntaxError { unknown_name: is_stray.then(|| word.into()), ..error })
    }

    /// The two comparisons that `between` stands for.
    fn bounds(&mut self, subject: &Operand) -> Parsed<[Comparison; 2]> {
        require_order(subject)?;
        let low = self.counterpart(subject)?;
        if !self.scanner.eat(&["and"]) {
            return self.fail("expected `and`, as in `between 40 and 60`");
        }
        let mut bounds = [low, self.counterpart(subject)?];
        share_unit(&mut bounds);
        let mut compare = |relation, sign, bound: Operand| {
            let text = format!("{} {sign} {}", subject.text, bound.text);
            Ok(Comparison { text, ..self.compare(subject.clone(), relation, bound)? })
        };
        let [low, high] = bounds;
        Ok([compare(Relation::AtLeast, ">=", low)?, compare(Relation::AtMost, "<=", high)?])
    }

    fn list(&mut self, subject: &Operand) -> Parsed<Comparison> {
        if !self.scanner.eat(&["["]) {
            return self.fail("expected a list, as in `in [600, 800]`");
        }
        let mut items = vec![self.counterpart(subject)?];
        while !self.scanner.eat(&["]"]) {
            if !self.scanner.eat(&[","]) {
                return self.fail("expected `,` or `]`");
            }
            if !self.scanner.sees(&["]"]) {
                items.push(self.counterpart(subject)?);
            }
        }
        share_unit(&mut items);
        let mut all = self.compare(subject.clone(), Relation::Equal, items.remove(0))?;
        for item in items {
            let span = item.span.clone();
            let one = self.compare(subject.clone(), Relation::Equal, item)?;
            if one.term != all.term {
                let message = "a list has only constants in it; join other comparisons with `or`";
                return Err(SyntaxError::new(&span, message));
            }
            all.operands.extend(one.operands);
        }
        all.accepts = Intervals::one_of(all.operands.iter().map(Value::key));
        Ok(all)
    }

    fn sum(&mut self) -> Parsed<Operand<'a>> {
        let start = self.scanner.position();
        let mut sum = self.product()?;
        loop {
            let sign = match () {
                () if self.scanner.eat(&["+"]) => 1.0,
                () if self.scanner.eat(MINUS) => -1.0,
                () => return Ok(sum),
            };
            let next = self.product()?;
            sum = self.calculate(start, sum, next, |sum, next| sum.plus(next.times(sign)))?;
        }
    }

    fn product(&mut self) -> Parsed<Operand<'a>> {
        let (start, schema) = (self.scanner.position(), self.schema);
        let mut product = self.signed()?;
        loop {
            let operator = match () {
                () if self.scanner.eat(&["*", "×"]) => Function::Multiply,
                () if self.scanner.eat(&["/", "÷"]) => Function::Divide,
                () => return Ok(product),
            };
            let next = self.signed()?;
            product =
                self.calculate(start, product, next, |a, b| a.combine(operator, b, schema))?;
        }
    }

    fn calculate(
        &mut self,
        start: usize,
        left: Operand,
        right: Operand,
        operation: impl FnOnce(Number, Number) -> Result<Number, Misfit>,
    ) -> Parsed<Operand<'a>> {
        self.count_operation()?;
        let name = if left.is_measured() { left.text } else { right.text };
        let result = operation(left.into_number()?, right.into_number()?)
            .map_err(|misfit| misfit.error(&self.scanner.span_since(start), name))?;
        Ok(self.operand(start, Meaning::Number(result)))
    }

    fn signed(&mut self) -> Parsed<Operand<'a>> {
        let (start, mut sign) = (self.scanner.position(), None);
        while self.scanner.sees(MINUS) || self.scanner.sees(&["+"]) {
            let next = if self.scanner.eat(MINUS) { -1.0 } else { 1.0 };
            sign = Some(sign.unwrap_or(1.0) * next);
            while self.scanner.eat(&["+"]) {}
        }
        let operand = self.of_some_sensor()?;
        let Some(sign) = sign else { return Ok(operand) };
        Ok(self.operand(start, Meaning::Number(operand.into_number()?.times(sign))))
    }

    /// A primary. If `of` follows, it is read once more as being about that sensor.
    fn of_some_sensor(&mut self) -> Parsed<Operand<'a>> {
        let (start, before) = (self.scanner.position(), self.scanner.clone());
        let counted = (self.bytes, self.operations);
        let mut meaning = self.primary()?;
        if self.scanner.sees(&["of"]) {
            if self.other_sensor.is_some() {
                return self.fail("this is already about another sensor; leave out one `of`");
            }
            self.scanner.skip("of");
            let at_name = self.scanner.clone();
            let Some(name) = self.scanner.quoted()? else {
                return self.fail("write the sensor in quotes, as in `temperature of \"roof\"`");
            };
            let name = Name::new(name).map_err(|error| at_name.error(error.to_string()))?;
            let after = std::mem::replace(&mut self.scanner, before);
            (self.other_sensor, (self.bytes, self.operations)) = (Some(Box::new(name)), counted);
            meaning = self.primary()?;
            (self.other_sensor, self.scanner) = (None, after);
        }
        Ok(self.operand(start, meaning))
    }

    fn primary(&mut self) -> Parsed<Meaning> {
        let (start, at_start) = (self.scanner.position(), self.scanner.clone());
        if self.scanner.rest().starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            let mut scanner = at_start;
            let (number, suffix) = scanner.number(self.schema, |word| self.is_name(word))?;
            self.scanner = scanner;
            return Ok(Meaning::Number(Number::written(number, suffix)));
        }
        if let Some(text) = self.scanner.quoted()? {
            let too_long = |_| {
                let most = Text::new().capacity();
                at_start.error(format!("a text value is at most {most} bytes long"))
            };
            return Ok(Meaning::Literal(Value::Text(text.try_into().map_err(too_long)?)));
        }
        if self.scanner.sees(&["("]) {
            return self.nested(|parser| {
                parser.scanner.skip("(");
                let inner = parser.any()?;
                match (parser.scanner.eat(&[")"]), inner.meaning) {
                    (true, meaning) => Ok(meaning),
                    (false, _) => parser.fail("expected `)`, `and` or `or`"),
                }
            });
        }
        let word = self.scanner.peek_word();
        if !word.starts_with(char::is_alphabetic) {
            return self.fail("expected an attribute, as in `temperature > 26`");
        }
        self.scanner.skip(word);
        match word.to_ascii_lowercase().parse() {
            Ok(truth) => Ok(Meaning::Literal(Value::Bool(truth))),
            Err(_) if self.scanner.sees(&["("]) => self.nested(|parser| parser.call(word, start)),
            Err(_) => self.named(word, start),
        }
    }

    fn call(&mut self, name: &str, start: usize) -> Parsed<Meaning> {
        let at_name = |message| SyntaxError::new(&self.scanner.span_since(start), message);
        let callee = Callee::find(name).ok_or_else(|| at_name(unknown_function(name)))?;
        let is_aggregate = matches!(callee, Callee::Zone(_));
        if is_aggregate && (self.is_in_aggregate || self.other_sensor.is_some()) {
            return Err(at_name(format!("`{name}` is about a whole zone, and here is one sensor")));
        }
        self.scanner.skip("(");
        self.is_in_aggregate |= is_aggregate;
        self.calls += 1;
        let mut arguments = vec![self.any()?];
        while self.scanner.eat(&[","]) {
            self.count_operation()?;
            if arguments.len() > 1 && callee.takes_more() && self.scanner.has_split_a_number() {
                return self.fail("write decimals with a point, and a space between values");
            }
            arguments.push(self.any()?);
        }
        if !self.scanner.eat(&[")"]) {
            return self.fail("expected `,` or `)`");
        }
        self.is_in_aggregate &= !is_aggregate;
        self.calls -= 1;
        self.count_operation()?;
        callee.call(arguments, &self.scanner.span_since(start), self.schema).map(Meaning::Number)
    }

    /// A `let` name or an attribute. In the text of a name, that name means the attribute it hides.
    fn named(&mut self, word: &str, start: usize) -> Parsed<Meaning> {
        let span = self.scanner.span_since(start);
        let attr = self.schema.find(word);
        let defined = self.definitions.find(word);
        let Some((name, text)) =
            defined.filter(|(name, _)| attr.is_none() || self.expanding.last() != Some(name))
        else {
            let attr = self.attribute(word).map_err(|message| SyntaxError {
                unknown_name: Some(word.into()),
                ..SyntaxError::new(&span, message)
            })?;
            let term = match self.other_sensor.clone() {
                Some(sensor) => Term::Of(Term::Attr(attr).into(), sensor),
                None => Term::Attr(attr),
            };
            return Ok(Meaning::of(term, self.schema));
        };
        if self.expanding.contains(&name) {
            return Err(SyntaxError::new(&span, format!("`{name}` is defined by itself")));
        }
        self.expanding.push(name);
        let outer = std::mem::replace(&mut self.scanner, Scanner::new(text, Some(span)));
        let inner = self.nested(Parser::whole_value).map_err(|error| SyntaxError {
            message: format!("in `{name}`: {}", error.message),
            ..error
        })?;
        self.scanner = outer;
        self.expanding.pop();
        Ok(inner.meaning)
    }

    fn attribute(&self, word: &str) -> Result<Attr, String> {
        self.schema.require(word).map_err(|message| {
            if let Some(callee) = Callee::find(word) {
                return format!("`{word}` is a function; {}", callee.usage());
            }
            match nearest(word, self.names()).filter(|near| self.schema.find(near).is_none()) {
                Some(near) => format!("unknown name {word:?}; did you mean `{near}`?"),
                None => message,
            }
        })
    }

    fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let attributes = self.schema.iter().map(|(_, attribute)| attribute.name.as_str());
        attributes.chain(self.definitions.iter().map(|(name, _)| name))
    }

    fn is_name(&self, word: &str) -> bool {
        self.names().any(|name| name.eq_ignore_ascii_case(word))
    }
}
