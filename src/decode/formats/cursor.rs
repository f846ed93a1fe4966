//! Reading JSON in one pass, without building anything.
//!
//! Keys, strings without escapes and short decimals are nearly all that sensors send, and are read
//! here. Everything else goes to jiter, except the bare `nan` of a sketch's `Serial.print`,
//! which no JSON parser takes and which must not cost the message its other values.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};

use crate::decode::field::Raw;
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};

pub(in crate::decode) struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

/// Room for a string with its escapes undone.
#[derive(Debug, Default)]
pub(in crate::decode) struct Spare {
    tape: Vec<u8>,
    text: String,
}

/// Why a text is not JSON.
#[derive(Clone, Copy, Debug)]
pub(in crate::decode) enum NotJson {
    Syntax,
    TooDeep,
}

type Result<T> = std::result::Result<T, NotJson>;

impl From<JiterError> for NotJson {
    fn from(error: JiterError) -> NotJson {
        match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => NotJson::TooDeep,
            _ => NotJson::Syntax,
        }
    }
}

impl From<NotJson> for Fault {
    fn from(error: NotJson) -> Fault {
        match error {
            NotJson::Syntax => Fault::malformed("this is not a complete, valid JSON object"),
            NotJson::TooDeep => Cause::TooDeep.into(),
        }
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline]
pub(in crate::decode) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let stops = (equal(word, b'"') | equal(word, b'\\') | below(word, 0x20)) & (ONES << 7);
        if stops != 0 {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(**byte, b'"' | b'\\' | ..0x20);
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        Cursor { text, at: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not white space; 0 at the end.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                byte => return byte.copied().unwrap_or(0),
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte) { Ok(()) } else { Err(NotJson::Syntax) }
    }

    /// Enters an object or an array, and returns whether it has a first member.
    #[inline]
    pub fn open(&mut self, brackets: &[u8; 2]) -> Result<bool> {
        self.expect(brackets[0])?;
        Ok(!self.take(brackets[1]))
    }

    /// After a member, returns whether there is another.
    #[inline]
    pub fn more(&mut self, brackets: &[u8; 2]) -> Result<bool> {
        if self.take(b',') { Ok(true) } else { self.expect(brackets[1]).map(|()| false) }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.peek();
        if self.rest().is_empty() { Ok(()) } else { Err(NotJson::Syntax) }
    }

    #[inline]
    pub fn key<'s>(&mut self, spare: &'s mut Spare) -> Result<&'s str>
    where
        'a: 's,
    {
        let key = self.string(spare)?;
        self.expect(b':').map(|()| key)
    }

    #[inline]
    fn string<'s>(&mut self, spare: &'s mut Spare) -> Result<&'s str>
    where
        'a: 's,
    {
        self.expect(b'"')?;
        let (start, end) = (self.at, self.at + plain_length(self.rest()));
        if self.text.as_bytes().get(end) != Some(&b'"') {
            return self.escaped_string(spare);
        }
        self.at = end + 1;
        self.text.get(start..end).ok_or(NotJson::Syntax)
    }

    #[cold]
    fn escaped_string<'s>(&mut self, spare: &'s mut Spare) -> Result<&'s str> {
        self.at -= 1;
        let mut jiter = Jiter::with_tape(self.rest(), std::mem::take(&mut spare.tape));
        jiter.next_str()?.clone_into(&mut spare.text);
        self.at += jiter.current_index();
        spare.tape = jiter.into_tape();
        Ok(&spare.text)
    }

    /// Any value, and how it is written.
    #[inline]
    pub fn value<'s>(&mut self, spare: &'s mut Spare) -> Result<(Raw<&'s str>, &'a str)>
    where
        'a: 's,
    {
        let first = self.peek();
        let start = self.at;
        let raw = if first == b'"' {
            return Ok((Raw::Text(self.string(spare)?), ""));
        } else if let Some((number, length)) = number::plain(self.rest()) {
            self.at += length;
            Raw::Number(number, None)
        } else {
            self.rare_value(&mut spare.tape)?
        };
        Ok((raw, self.text.get(start..self.at).unwrap_or_default()))
    }

    fn rare_value(&mut self, tape: &mut Vec<u8>) -> Result<Raw<&'static str>> {
        let rest = self.rest();
        let letters = rest.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'-');
        let word = self.text.get(self.at..self.at + letters.count()).unwrap_or_default();
        let raw = match word {
            "true" | "false" => Raw::Bool(word == "true"),
            _ if word.len() > 2 && number::is_unknown(word) => Raw::Bad(Cause::UnknownValue),
            _ => {
                let mut jiter = Jiter::with_tape(rest, std::mem::take(tape));
                let raw = match rest.first() {
                    Some(b'{' | b'[') => jiter.next_skip().map(|()| Raw::Bad(Cause::WrongType)),
                    _ => jiter.next_float().map(|number| Raw::Number(number, None)),
                };
                self.at += jiter.current_index();
                *tape = jiter.into_tape();
                return Ok(raw?);
            }
        };
        self.at += word.len();
        Ok(raw)
    }
}
