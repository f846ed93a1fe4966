//! A cursor over JSON text, which builds nothing.
//!
//! Keys, strings without escapes and short decimals are nearly all that sensors send, and are read
//! here: through jiter's own calls, `eaves decode` was over a fifth slower. All else goes to jiter,
//! except the bare `nan` of a sketch's `Serial.print`. No JSON parser takes that, and it should not
//! cost a message its other values.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};

use crate::decode::extracted::Unescaped;
use crate::decode::field::Raw;
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};

#[derive(Clone, Copy)]
pub(in crate::decode) struct Cursor<'a> {
    text: &'a str,
    rest: &'a [u8],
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

/// How many bytes come before the first quote, backslash or control character. It tests eight bytes
/// at a time: `below` sets the top bit of each byte that is less than `limit`.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let mut rest = bytes;
    while let Some((word, after)) = rest.split_first_chunk() {
        let word = u64::from_le_bytes(*word);
        // Flipping bit 1 turns the quote into 0x20, so one test finds it and the control characters.
        let stops = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if stops & (ONES << 7) != 0 {
            return bytes.len() - rest.len() + (stops & (ONES << 7)).trailing_zeros() as usize / 8;
        }
        rest = after;
    }
    let is_plain = |byte: &&u8| !matches!(**byte, b'"' | b'\\' | ..0x20);
    bytes.len() - rest.len() + rest.iter().take_while(is_plain).count()
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        Cursor { text, rest: text.as_bytes() }
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    #[inline(always)]
    fn skip(&mut self, length: usize) {
        self.rest = &self.rest[length.min(self.rest.len())..];
    }

    /// The next byte that is not white space; 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.rest {
                [byte, ..] if *byte > b' ' => return *byte,
                [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] => self.rest = rest,
                _ => return 0,
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.rest.first() == Some(&byte) || self.peek() == byte;
        if found {
            self.skip(1);
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte) { Ok(()) } else { Err(NotJson::Syntax) }
    }

    /// Enters an object or an array, and returns whether it has a first member.
    #[inline(always)]
    pub fn open(&mut self, brackets: &[u8; 2]) -> Result<bool> {
        self.expect(brackets[0])?;
        Ok(!self.take(brackets[1]))
    }

    /// After a member, returns whether there is another.
    #[inline(always)]
    pub fn more(&mut self, brackets: &[u8; 2]) -> Result<bool> {
        let next = self.peek();
        self.skip(1);
        if next == b',' || next == brackets[1] { Ok(next == b',') } else { Err(NotJson::Syntax) }
    }

    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        self.peek();
        if self.rest.is_empty() { Ok(()) } else { Err(NotJson::Syntax) }
    }

    #[inline]
    pub fn key<'s>(&mut self, buffers: &'s mut Unescaped) -> Result<&'s str>
    where
        'a: 's,
    {
        let key = self.string(buffers)?;
        self.expect(b':').map(|()| key)
    }

    #[inline]
    fn string<'s>(&mut self, buffers: &'s mut Unescaped) -> Result<&'s str>
    where
        'a: 's,
    {
        match self.plain_string() {
            Some(range) => self.text.get(range).ok_or(NotJson::Syntax),
            None => self.escaped_string(buffers),
        }
    }

    /// Takes a string if it has no escapes, and returns where it stands.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<Range<usize>> {
        self.peek();
        let inner = self.rest.strip_prefix(b"\"")?;
        let (string, after) = inner.split_at_checked(plain_length(inner))?;
        let start = self.position() + 1;
        self.rest = after.strip_prefix(b"\"")?;
        Some(start..start + string.len())
    }

    /// The string that [`Cursor::plain_string`] has left.
    #[inline(always)]
    pub fn escaped_string<'s>(&mut self, buffers: &'s mut Unescaped) -> Result<&'s str> {
        self.skip(buffers.unescape(self.rest)?);
        Ok(&buffers.text)
    }

    #[inline]
    pub fn value<'s>(&mut self, buffers: &'s mut Unescaped) -> Result<Raw<&'s str>>
    where
        'a: 's,
    {
        if self.peek() == b'"' {
            self.string(buffers).map(Raw::Text)
        } else {
            self.unquoted(buffers)
        }
    }

    /// The value that has been peeked at, which is no string.
    #[inline(always)]
    pub fn unquoted<T>(&mut self, buffers: &mut Unescaped) -> Result<Raw<T>> {
        let (raw, length) = match number::plain(self.rest) {
            Some((number, length)) => (Raw::Number(number, None), length),
            None => buffers.rare_value(self.text.get(self.position()..).unwrap_or_default())?,
        };
        self.skip(length);
        Ok(raw)
    }
}

// These take no cursor, so that the hot loops can keep theirs in registers.
impl Unescaped {
    /// Reads the string that `json` starts with, and returns its length as written.
    #[cold]
    fn unescape(&mut self, json: &[u8]) -> Result<usize> {
        let mut jiter = Jiter::with_tape(json, std::mem::take(&mut self.tape));
        jiter.next_str()?.clone_into(&mut self.text);
        let length = jiter.current_index();
        self.tape = jiter.into_tape();
        Ok(length)
    }

    /// The value that `json` starts with, and its length.
    #[inline(never)]
    fn rare_value<T>(&mut self, json: &str) -> Result<(Raw<T>, usize)> {
        let letters = json.bytes().take_while(|byte| byte.is_ascii_alphabetic() || *byte == b'-');
        let word = &json[..letters.count()];
        if matches!(word, "true" | "false") {
            return Ok((Raw::Bool(word == "true"), word.len()));
        }
        if word.len() > 2 && number::is_unknown(word) {
            return Ok((Raw::Bad(Cause::UnknownValue), word.len()));
        }
        let mut jiter = Jiter::with_tape(json.as_bytes(), std::mem::take(&mut self.tape));
        let raw = match json.as_bytes().first() {
            Some(b'{' | b'[') => jiter.next_skip().map(|()| Raw::Bad(Cause::WrongType)),
            _ => jiter.next_float().map(|number| Raw::Number(number, None)),
        };
        let length = jiter.current_index();
        self.tape = jiter.into_tape();
        Ok((raw?, length))
    }
}
