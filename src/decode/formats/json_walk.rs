//! Extracting values from JSON in one pass, for every format that is made of it.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::Scan;
use crate::decode::extracted::{Extracted, TextRange};
use crate::decode::field::Raw;
use crate::decode::keys::{Node, Rules};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};

pub(super) const NOT_JSON: Fault = Fault::malformed("this is not a complete, valid JSON object");

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Fault {
        match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
                Cause::TooDeep.into()
            }
            _ => NOT_JSON,
        }
    }
}

/// Extracts the values of a whole message.
pub(super) fn read(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    read_under(scan, &scan.rules.root, text)
}

/// Like [`read`], for a message that is only the value under `node`.
pub(super) fn read_under(scan: &mut Scan, node: &Node, text: &str) -> Result<(), Fault> {
    parse(scan, text, |scan, json| extract(scan, json, node))
}

/// Lets `read` take all of `text`. If that is not JSON, it gets a second try at the mended text.
#[inline(always)]
pub(super) fn parse(
    scan: &mut Scan,
    text: &str,
    mut read: impl FnMut(&mut Scan, &mut Jiter) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut attempt = |scan: &mut Scan, text: &str| {
        let mut json = Jiter::with_tape(text.as_bytes(), std::mem::take(&mut scan.extracted.tape));
        let done = read(scan, &mut json).and_then(|()| Ok(json.finish()?));
        scan.extracted.tape = json.into_tape();
        done
    };
    match attempt(scan, text) {
        Err(fault) if fault == NOT_JSON => {
            scan.extracted.clear();
            scan.batch.clear();
            attempt(scan, &mended(text))
        }
        done => done,
    }
}

/// Sketches build JSON with `Serial.print`, which writes a failed read as a bare `nan` or `ovf` and
/// may pad a number with zeros. Neither should cost the message its other values.
#[cold]
fn mended(text: &str) -> String {
    let mut mended = String::with_capacity(text.len());
    let (mut in_string, mut is_escaped) = (false, false);
    let ends_token = |c: char| {
        let closes = in_string && c == '"' && !is_escaped;
        is_escaped = in_string && c == '\\' && !is_escaped;
        in_string = !closes && (in_string || c == '"');
        !in_string && matches!(c, ':' | ',' | '[' | ']' | '}')
    };
    for piece in text.split_inclusive(ends_token) {
        let token = piece.trim_end_matches([':', ',', '[', ']', '}']);
        let word = token.trim_ascii();
        match number::plain(word.as_bytes()) {
            Some((number, length)) if length == word.len() => mended += &number.to_string(),
            _ if word.len() > 2 && number::is_unknown(word) => mended += "null",
            _ => mended += token,
        }
        mended += &piece[token.len()..];
    }
    mended
}

/// Extracts the values of the object or array that comes next.
#[inline(always)]
pub(super) fn extract(scan: &mut Scan, json: &mut Jiter, node: &Node) -> Result<(), Fault> {
    let mut walk = Walk { rules: scan.rules, extracted: scan.extracted };
    match json.peek()? {
        Peek::Array => walk.array(json, node, TextRange::default()),
        Peek::Object => walk.object(json, node, TextRange::default()),
        _ => Err(NOT_JSON),
    }
}

/// The value that has been peeked at. An object or array is passed over.
#[inline(always)]
pub(super) fn scalar(
    json: &mut Jiter,
    peek: Peek,
    extracted: &mut Extracted,
) -> Result<Raw<TextRange>, JiterError> {
    Ok(match peek {
        Peek::String => Raw::Text(extracted.keep(json.known_str()?)),
        Peek::True | Peek::False => Raw::Bool(json.known_bool(peek)?),
        Peek::Null => json.known_null().map(|()| Raw::Bad(Cause::UnknownValue))?,
        Peek::Object | Peek::Array => json.known_skip(peek).map(|()| Raw::Bad(Cause::WrongType))?,
        _ => Raw::Number(json.known_float(peek)?, None),
    })
}

/// A descent along the paths that have rules, so no deeper than the longest of them.
struct Walk<'w> {
    rules: &'w Rules,
    extracted: &'w mut Extracted,
}

impl Walk<'_> {
    fn object(&mut self, json: &mut Jiter, node: &Node, part: TextRange) -> Result<(), Fault> {
        let mut next = json.known_object()?;
        while let Some(key) = next {
            let (child, part) = match (node.get(key), node.any.as_deref()) {
                (None, Some(any)) => (Some(any), self.extracted.keep(key)),
                (named, _) => (named, part),
            };
            let peek = json.peek()?;
            self.value(json, peek, child, part)?;
            next = json.next_key()?;
        }
        Ok(())
    }

    fn array(&mut self, json: &mut Jiter, node: &Node, part: TextRange) -> Result<(), Fault> {
        let (mut next, mut index) = (json.known_array()?, 0_usize);
        while let Some(peek) = next {
            self.value(json, peek, node.get(itoa::Buffer::new().format(index)), part)?;
            (next, index) = (json.array_step()?, index + 1);
        }
        Ok(())
    }

    /// Without a node, the value is passed over.
    #[inline(always)]
    fn value(
        &mut self,
        json: &mut Jiter,
        peek: Peek,
        node: Option<&Node>,
        part: TextRange,
    ) -> Result<(), Fault> {
        let Some(node) = node else {
            self.extracted.has_unread_keys = true;
            return Ok(json.known_skip(peek)?);
        };
        match peek {
            Peek::Object if node.has_children() => self.object(json, node, part),
            Peek::Array if node.has_children() => self.array(json, node, part),
            _ => {
                let start = json.current_index();
                let raw = scalar(json, peek, self.extracted)?;
                self.extracted.put_kept(self.rules, node, raw, json.slice_to_current(start), part);
                Ok(())
            }
        }
    }
}
