//! The fast way through a recording's lines, which nearly all have one of a few layouts.
//!
//! What stands between two values, such as `,"zone":`, is learnt the first time, and from then on
//! only compared. A line with anything unusual in it is left to the `json` decoder, which also
//! gives the refusals. Parsing every key of every line instead, with jiter or with serde, makes
//! `replay` more than a quarter slower.

use jiter::Jiter;
use smallvec::SmallVec;

use super::packed::PackedValue;
use crate::decode::keys::{Label, Rule, Rules};
use crate::decode::{Field, number};
use crate::event::{AttrSet, Kind, Schema};

pub(super) struct Layouts<'r> {
    rules: &'r Rules,
    schema: &'r Schema,
    /// Every text that has been seen between values. The first is empty, and stands for the start
    /// of a line.
    key_texts: Vec<KeyText<'r>>,
}

/// The text before a value, such as `,"zone":`, or after the last value.
struct KeyText<'r> {
    text: [u128; 2],
    mask: [u128; 2],
    length: usize,
    follows: Follows<'r>,
    /// The indices of the texts that have come next in some line.
    successors: SmallVec<[u8; 8]>,
}

/// What comes after a [`KeyText`].
#[derive(Clone, Copy)]
enum Follows<'r> {
    Time,
    Sensor,
    Zone,
    Number(&'r Field),
    Flag(&'r Field),
    Ignored,
    End,
}

/// What a line says besides its values, and its length including the line end.
#[derive(Default)]
pub(super) struct Labels<'t> {
    pub time: &'t str,
    pub sensor: &'t str,
    pub zone: &'t str,
    pub length: usize,
}

/// The next 32 bytes, as numbers that compare in a few instructions.
#[inline]
fn next_32_bytes(bytes: &[u8]) -> [u128; 2] {
    let mut padded = [0; 32];
    let bytes = bytes.first_chunk::<32>().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    let (halves, _) = bytes.as_chunks::<16>();
    [u128::from_le_bytes(halves[0]), u128::from_le_bytes(halves[1])]
}

impl<'r> KeyText<'r> {
    fn new(text: &[u8], follows: Follows<'r>) -> Option<KeyText<'r>> {
        let mask = next_32_bytes([0xff; 32].get(..text.len())?);
        Some(KeyText {
            text: next_32_bytes(text),
            mask,
            length: text.len(),
            follows,
            successors: SmallVec::new(),
        })
    }
}

impl<'r> Layouts<'r> {
    pub fn new(rules: &'r Rules, schema: &'r Schema) -> Layouts<'r> {
        Layouts {
            rules,
            schema,
            key_texts: KeyText::new(b"", Follows::Ignored).into_iter().collect(),
        }
    }

    /// Reads the line that `text` starts with into `values`, unless it is unusual.
    #[inline]
    pub fn read<'t>(&mut self, text: &'t str, values: &mut Vec<PackedValue>) -> Option<Labels<'t>> {
        let (mut line, mut attrs, mut key_text) = (Labels::default(), AttrSet::EMPTY, 0);
        let mut rest = text;
        values.clear();
        loop {
            let next = next_32_bytes(rest.as_bytes());
            let fits = |successor: &u8| {
                let KeyText { text, mask, .. } = &self.key_texts[usize::from(*successor)];
                (next[0] ^ text[0]) & mask[0] | (next[1] ^ text[1]) & mask[1] == 0
            };
            key_text = match self.key_texts[key_text].successors.iter().copied().find(fits) {
                Some(known) => known.into(),
                None => self.learn(key_text, rest)?,
            };
            let KeyText { length, follows, .. } = self.key_texts[key_text];
            rest = rest.get(length..)?;
            match follows {
                Follows::Time => line.time = string(&mut rest)?,
                Follows::Sensor => line.sensor = string(&mut rest)?,
                Follows::Zone => line.zone = string(&mut rest)?,
                Follows::Number(field) | Follows::Flag(field) if attrs.contains(field.attr) => {
                    return None;
                }
                Follows::Number(field) => {
                    let value = field.number(self.schema, decimal(&mut rest)?, None).ok()?;
                    attrs.insert(field.attr);
                    values.push(PackedValue::number(field.attr, value));
                }
                Follows::Flag(field) => {
                    attrs.insert(field.attr);
                    values.push(PackedValue::flag(field.attr, flag(&mut rest)? != field.invert));
                }
                Follows::Ignored if rest.starts_with('"') => drop(string(&mut rest)?),
                Follows::Ignored => drop(decimal(&mut rest)?),
                Follows::End => {
                    line.length = text.len() - rest.len();
                    return (!values.is_empty()).then_some(line);
                }
            }
        }
    }

    /// Parses the key that `text` starts with, and notes it as a successor of the text `after`.
    #[cold]
    fn learn(&mut self, after: usize, text: &str) -> Option<usize> {
        let index = u8::try_from(self.key_texts.len()).ok()?;
        let line = &text[..=memchr::memchr(b'\n', text.as_bytes())?];
        let mut parser = Jiter::new(line.as_bytes());
        let key = if after == 0 { parser.next_object() } else { parser.next_key() };
        let (follows, length) = match key.ok()? {
            Some(key) => (self.meaning(key)?, parser.peek().map(|_| parser.current_index()).ok()?),
            None => (Follows::End, parser.finish().map(|()| line.len()).ok()?),
        };
        let key_text = KeyText::new(&line.as_bytes()[..length], follows)?;
        let known = self
            .key_texts
            .iter()
            .position(|it| (it.text, it.length) == (key_text.text, key_text.length));
        if known.is_none() {
            self.key_texts.push(key_text);
        }
        let index = known.map_or(index, |known| known as u8);
        self.key_texts[after].successors.push(index);
        // The decoder must see each ignored key once, to tell the user that it is not read.
        let is_new_and_ignored = known.is_none() && matches!(follows, Follows::Ignored);
        (!is_new_and_ignored).then_some(index.into())
    }

    fn meaning(&self, key: &str) -> Option<Follows<'r>> {
        let Some(node) = self.rules.root.get(key) else {
            return self.rules.root.any.is_none().then_some(Follows::Ignored);
        };
        let &[rule] = &node.rules[..] else { return None };
        match &self.rules[rule] {
            Rule::Label(Label::Time) => Some(Follows::Time),
            Rule::Label(Label::Sensor) => Some(Follows::Sensor),
            Rule::Label(Label::Zone) => Some(Follows::Zone),
            Rule::Label(_) => None,
            Rule::Value(mapping) => match self.schema[mapping.field.attr].kind {
                Kind::Number => Some(Follows::Number(&mapping.field)),
                Kind::Boolean => Some(Follows::Flag(&mapping.field)),
                Kind::Text => None,
            },
        }
    }
}

/// A string without escapes, or the digits of a number.
#[inline(always)]
fn string<'t>(rest: &mut &'t str) -> Option<&'t str> {
    let (text, after) = if rest.starts_with('"') {
        let mut parser = Jiter::new(rest.as_bytes());
        let length = parser.next_str().ok()?.len();
        let (quoted, after) = rest.split_at_checked(parser.current_index())?;
        (quoted.get(1..=length).filter(|_| quoted.len() == length + 2)?, after)
    } else {
        rest.split_at_checked(number::plain(rest.as_bytes())?.1)?
    };
    *rest = after;
    Some(text)
}

#[inline(always)]
fn decimal(rest: &mut &str) -> Option<f64> {
    let (number, after) = match number::plain(rest.as_bytes()) {
        Some((number, length)) => (number, rest.get(length..)?),
        None => long_decimal(rest)?,
    };
    *rest = after;
    Some(number)
}

/// All 17 digits, as programs print what they have computed.
#[inline(never)]
fn long_decimal(text: &str) -> Option<(f64, &str)> {
    number::leading(text).filter(|_| !text.starts_with(['+', '.']))
}

#[inline]
fn flag(rest: &mut &str) -> Option<bool> {
    let is_true = rest.starts_with('t');
    *rest = rest.strip_prefix(if is_true { "true" } else { "false" })?;
    Some(is_true)
}
