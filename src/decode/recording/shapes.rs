//! The fast way through a recording's lines, which nearly all have one of a few shapes.
//!
//! What stands between two values, such as `,"zone":`, is learnt the first time, and from then on
//! only compared. A line with anything unusual in it is left to the `json` decoder, which also
//! gives the refusals.

use jiter::Jiter;
use smallvec::SmallVec;

use super::rows::Cell;
use crate::decode::keys::{Label, Rule, Rules};
use crate::decode::{Field, number};
use crate::event::{AttrSet, Kind, MAX_VALUES, Schema};

pub(super) struct Shapes<'r> {
    rules: &'r Rules,
    schema: &'r Schema,
    /// The first stands for the start of a line.
    gaps: Vec<Gap<'r>>,
}

/// The text before a value, or after the last.
struct Gap<'r> {
    text: [u128; 2],
    mask: [u128; 2],
    length: usize,
    then: Then<'r>,
    followers: SmallVec<[u8; 8]>,
}

#[derive(Clone, Copy)]
enum Then<'r> {
    Time,
    Sensor,
    Zone,
    Number(&'r Field),
    Flag(&'r Field),
    Nothing,
    End,
}

/// What a line says besides its values, and how long it is with its end.
#[derive(Default)]
pub(super) struct Line<'t> {
    pub time: &'t str,
    pub sensor: &'t str,
    pub zone: &'t str,
    pub length: usize,
}

/// The next 32 bytes, as numbers that compare in a few instructions.
#[inline]
fn ahead(bytes: &[u8]) -> [u128; 2] {
    let mut padded = [0; 32];
    let bytes = bytes.first_chunk::<32>().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    let (halves, _) = bytes.as_chunks::<16>();
    [u128::from_le_bytes(halves[0]), u128::from_le_bytes(halves[1])]
}

impl<'r> Gap<'r> {
    fn new(text: &[u8], then: Then<'r>) -> Option<Gap<'r>> {
        let mask = ahead([0xff; 32].get(..text.len())?);
        Some(Gap { text: ahead(text), mask, length: text.len(), then, followers: SmallVec::new() })
    }
}

impl<'r> Shapes<'r> {
    pub fn new(rules: &'r Rules, schema: &'r Schema) -> Shapes<'r> {
        Shapes { rules, schema, gaps: Gap::new(b"", Then::Nothing).into_iter().collect() }
    }

    /// Reads the line that `text` starts with into `cells`, unless it is unusual.
    #[inline]
    pub fn read<'t>(&mut self, text: &'t str, cells: &mut Vec<Cell>) -> Option<Line<'t>> {
        let (mut line, mut attrs, mut gap) = (Line::default(), AttrSet::EMPTY, 0);
        let mut rest = text;
        cells.clear();
        loop {
            let next = ahead(rest.as_bytes());
            let fits = |follower: &u8| {
                let Gap { text, mask, .. } = &self.gaps[usize::from(*follower)];
                (next[0] ^ text[0]) & mask[0] | (next[1] ^ text[1]) & mask[1] == 0
            };
            gap = match self.gaps[gap].followers.iter().copied().find(fits) {
                Some(known) => known.into(),
                None => self.learn(gap, rest)?,
            };
            let Gap { length, then, .. } = self.gaps[gap];
            rest = rest.get(length..)?;
            match then {
                Then::Time => line.time = string(&mut rest)?,
                Then::Sensor => line.sensor = string(&mut rest)?,
                Then::Zone => line.zone = string(&mut rest)?,
                Then::Number(field) | Then::Flag(field) if attrs.contains(field.attr) => {
                    return None;
                }
                Then::Number(field) => {
                    let value = field.number(self.schema, decimal(&mut rest)?, None).ok()?;
                    attrs.insert(field.attr);
                    cells.push(Cell::number(field.attr, value));
                }
                Then::Flag(field) => {
                    attrs.insert(field.attr);
                    cells.push(Cell::flag(field.attr, flag(&mut rest)? != field.invert));
                }
                Then::Nothing if rest.starts_with('"') => drop(string(&mut rest)?),
                Then::Nothing => drop(decimal(&mut rest)?),
                Then::End => {
                    line.length = text.len() - rest.len();
                    return (1..=MAX_VALUES).contains(&cells.len()).then_some(line);
                }
            }
        }
    }

    #[cold]
    fn learn(&mut self, after: usize, text: &str) -> Option<usize> {
        let index = u8::try_from(self.gaps.len()).ok()?;
        let line = &text[..=memchr::memchr(b'\n', text.as_bytes())?];
        let mut parser = Jiter::new(line.as_bytes());
        let key = if after == 0 { parser.next_object() } else { parser.next_key() };
        let (then, length) = match key.ok()? {
            Some(key) => (self.meaning(key)?, parser.peek().map(|_| parser.current_index()).ok()?),
            None => (Then::End, parser.finish().map(|()| line.len()).ok()?),
        };
        let gap = Gap::new(&line.as_bytes()[..length], then)?;
        let known = self.gaps.iter().position(|it| (it.text, it.length) == (gap.text, gap.length));
        if known.is_none() {
            self.gaps.push(gap);
        }
        let index = known.map_or(index, |known| known as u8);
        self.gaps[after].followers.push(index);
        Some(index.into())
    }

    fn meaning(&self, key: &str) -> Option<Then<'r>> {
        let Some(node) = self.rules.root.get(key) else {
            return self.rules.root.any.is_none().then_some(Then::Nothing);
        };
        let &[rule] = &node.rules[..] else { return None };
        match &self.rules[rule] {
            Rule::Label(Label::Time) => Some(Then::Time),
            Rule::Label(Label::Sensor) => Some(Then::Sensor),
            Rule::Label(Label::Zone) => Some(Then::Zone),
            Rule::Label(_) => None,
            Rule::Value(mapping) => match self.schema[mapping.field.attr].kind {
                Kind::Number => Some(Then::Number(&mapping.field)),
                Kind::Boolean => Some(Then::Flag(&mapping.field)),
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
