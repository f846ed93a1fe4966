//! The words, signs and numbers of a condition.

use std::ops::Range;

use super::number::Suffix;
use super::syntax::SyntaxError;
use crate::event::{Schema, Unit};
use crate::time::Span;

const OPERATORS: [char; 7] = ['+', '-', '−', '*', '/', '×', '÷'];
const KEYWORDS: [&str; 5] = ["not", "between", "in", "of", "for"];

#[derive(Clone)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    /// The end of what has been consumed.
    at: usize,
    /// The text from the next token on.
    rest: &'a str,
    /// For the text of a `let` name: where that name was used, which is where errors are shown.
    origin: Option<Range<usize>>,
}

pub(super) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, origin: Option<Range<usize>>) -> Scanner<'a> {
        Scanner { text, at: 0, rest: text.trim_start(), origin }
    }

    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// Where the next token starts.
    pub fn position(&self) -> usize {
        self.text.len() - self.rest().len()
    }

    /// What has been consumed since `start`.
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at.max(start)]
    }

    pub fn span_since(&self, start: usize) -> Range<usize> {
        self.origin.clone().unwrap_or(start..self.at.max(start))
    }

    /// The run of characters from the next token on that `belongs` accepts, not yet consumed.
    fn peek(&self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())]
    }

    pub fn peek_word(&self) -> &'a str {
        self.peek(is_word_char)
    }

    /// Consumes `token`, which comes next.
    pub fn skip(&mut self, token: &str) {
        self.at = self.position() + token.len();
        self.rest = self.text[self.at..].trim_start();
    }

    fn find<'s>(&self, spellings: &[&'s str]) -> Option<&'s str> {
        spellings.iter().copied().find(|spelling| {
            let is_word = spelling.starts_with(|c: char| c.is_ascii_alphabetic());
            self.rest.split_at_checked(spelling.len()).is_some_and(|(token, after)| {
                token.eq_ignore_ascii_case(spelling)
                    && !(is_word && after.starts_with(is_word_char))
            })
        })
    }

    /// Whether the next token is one of `spellings`.
    pub fn sees(&self, spellings: &[&str]) -> bool {
        self.find(spellings).is_some()
    }

    /// Consumes the next token if it is one of `spellings`.
    pub fn eat(&mut self, spellings: &[&str]) -> bool {
        self.find(spellings).map(|token| self.skip(token)).is_some()
    }

    /// Whether the comma that has just been consumed stands between two digits.
    pub fn has_split_a_number(&self) -> bool {
        let (before, after) = self.text.split_at(self.at);
        before.trim_end_matches(',').ends_with(char::is_numeric)
            && after.starts_with(char::is_numeric)
    }

    /// An error at the next token.
    pub fn error(&self, message: impl Into<String>) -> SyntaxError {
        let token = self.position()..self.position() + self.peek(|c| !c.is_whitespace()).len();
        SyntaxError::new(self.origin.as_ref().unwrap_or(&token), message)
    }

    /// Consumes text in quotes, if that comes next.
    pub fn quoted(&mut self) -> Result<Option<&'a str>, SyntaxError> {
        let mut chars = self.rest().chars();
        let closing = match chars.next() {
            Some(quote @ ('"' | '\'')) => quote,
            Some('“') => '”',
            Some('„') => '“',
            Some('‘') => '’',
            _ => return Ok(None),
        };
        let Some((text, after)) = chars.as_str().split_once(closing) else {
            return Err(self.error("this quote is never closed"));
        };
        self.skip(&self.rest[..self.rest.len() - after.len()]);
        Ok(Some(text))
    }

    /// Consumes a number and its unit. `is_name` tells what the condition can mean as a value.
    pub fn number(
        &mut self,
        schema: &Schema,
        is_name: impl Fn(&str) -> bool,
    ) -> Result<(f64, Option<Suffix>), SyntaxError> {
        let (start, rest) = (self.position(), self.rest());
        let mut length = self.peek(|c| c.is_ascii_digit() || c == '.').len();
        if let Some(exponent) = rest[length..].strip_prefix(['e', 'E']) {
            let digits = exponent.strip_prefix(['+', '-', '−']).unwrap_or(exponent);
            let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            length = if after.len() < digits.len() { rest.len() - after.len() } else { length };
        }
        let number = rest[..length].replace('−', "-").parse();
        let number: f64 = number.map_err(|_| self.error("this is not a number"))?;
        self.skip(&rest[..length]);

        let Some(word) = self.unit(schema, &is_name) else { return Ok((number, None)) };
        let word_start = self.position();
        self.skip(word);
        let span = self.span_since(word_start);
        if Unit::parse(word).is_some() {
            return Ok((number, Some(Suffix::new(word, None, span))));
        }
        let seconds = |text: &str| text.parse().ok().map(|span: Span| span.0 as f64 / 1000.0);
        // A duration may go on, as in `1h 30m`.
        while self.rest().starts_with(|c: char| c.is_ascii_digit()) {
            let mut further = self.clone();
            further.skip(self.peek_word());
            if seconds(further.since(start)).is_none() {
                break;
            }
            *self = further;
        }
        let has_parts = self.since(word_start).contains(|c: char| c.is_ascii_digit());
        Ok(match seconds(self.since(start)).filter(|_| has_parts) {
            Some(total) => (total, Some(Suffix::new("s", Some(1.0), span))),
            None => (number, Some(Suffix::new(word, seconds(&format!("1{word}")), span))),
        })
    }

    /// The word after a number, if it is meant as its unit. Units such as `mm/h` and `*C` have
    /// operators in them, so the longest known one is taken.
    fn unit(&self, schema: &Schema, is_name: &impl Fn(&str) -> bool) -> Option<&'a str> {
        const LONGEST: usize = 64;
        if self.sees(&["and", "or"]) {
            return None;
        }
        let rest = &self.rest()[..self.rest().floor_char_boundary(LONGEST)];
        let run = rest.split(|c: char| c.is_whitespace() || "()[],&|<>=!".contains(c)).next()?;
        let is_unit = |word: &&str| {
            let is_declared = || schema.iter().any(|(_, it)| it.symbol == *word);
            if word.is_empty() || !is_declared() && Unit::parse(word).is_none() {
                return false;
            }
            let mut after = self.clone();
            after.skip(word);
            let is_operand = after.rest().starts_with(|c| is_word_char(c) || c == '(');
            match word.strip_prefix(OPERATORS) {
                Some("") => !is_operand || after.sees(&["and", "or"]),
                Some(name) => name.contains(char::is_uppercase) || !is_name(name),
                None => !(word.eq_ignore_ascii_case("in") && after.sees(&["["])),
            }
        };
        let ends = [run.len()].into_iter().chain(run.rmatch_indices(OPERATORS).map(|it| it.0));
        let is_meant_as_unit = |word: &&str| {
            let is_duration = || format!("1{word}").parse::<Span>().is_ok();
            !word.is_empty()
                && !word.starts_with(|c: char| c.is_ascii_digit())
                && !self.sees(&KEYWORDS)
                && (!is_name(word) || is_duration())
        };
        let known = ends.map(|end| &run[..end]).find(is_unit);
        known.or_else(|| run.split(OPERATORS).next().filter(is_meant_as_unit))
    }
}
