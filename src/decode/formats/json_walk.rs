//! Extracting values from JSON in one pass, for every format that is made of it.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::Scan;
use crate::decode::extracted::{Extracted, TextRange, append};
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
    read_under(scan, Some(&scan.rules.root), "", text)
}

/// Like [`read`], for a message that is only the value at `path`, whose rules are under `node`.
pub(super) fn read_under(
    scan: &mut Scan,
    node: Option<&Node>,
    path: &str,
    text: &str,
) -> Result<(), Fault> {
    parse(scan, text, |scan, json| extract(scan, json, node, path))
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
pub(super) fn extract(
    scan: &mut Scan,
    json: &mut Jiter,
    node: Option<&Node>,
    path: &str,
) -> Result<(), Fault> {
    let mut buffer = std::mem::take(&mut scan.extracted.path);
    buffer.clear();
    append(&mut buffer, path);
    let values_path = scan.format.values_path;
    let mut walk = Walk { rules: scan.rules, extracted: scan.extracted, path: buffer, values_path };
    let place = Place { node, part: TextRange::default(), depth: 0 };
    let done = match json.peek() {
        Ok(Peek::Array) => walk.array(json, place),
        Ok(Peek::Object) => walk.object(json, place),
        _ => Err(NOT_JSON),
    };
    walk.extracted.path = walk.path;
    done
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

/// A descent along the paths that have rules, and a short way beyond them to list what is unread.
struct Walk<'w> {
    rules: &'w Rules,
    extracted: &'w mut Extracted,
    /// The path to the current value, as `fields` would have it. A leaf that has a rule is left off.
    path: String,
    /// Keys outside this path belong to the envelope, and are never listed as unread.
    values_path: &'w str,
}

/// Where a value is in a message.
#[derive(Clone, Copy)]
struct Place<'n> {
    /// None where no path with a rule leads.
    node: Option<&'n Node>,
    /// The last key that `*` stood for.
    part: TextRange,
    depth: usize,
}

impl Walk<'_> {
    const MAX_UNREAD_DEPTH: usize = 5;

    fn object(&mut self, json: &mut Jiter, outer: Place) -> Result<(), Fault> {
        let (mut next, length) = (json.known_object()?, self.path.len());
        while let Some(key) = next {
            let named = outer.node.and_then(|node| node.get(key));
            let (node, part) = match (named, outer.node.and_then(|node| node.any.as_deref())) {
                (None, Some(any)) => (Some(any), self.extracted.keep(key)),
                _ => (named, outer.part),
            };
            if node.is_none_or(Node::has_children) {
                self.path.extend((length > 0).then_some('.'));
                self.path.push_str(key);
            }
            let peek = json.peek()?;
            self.value(json, peek, Place { node, part, depth: outer.depth + 1 })?;
            self.path.truncate(length);
            next = json.next_key()?;
        }
        Ok(())
    }

    fn array(&mut self, json: &mut Jiter, outer: Place) -> Result<(), Fault> {
        let (mut next, mut index, length) = (json.known_array()?, 0_usize, self.path.len());
        while let Some(peek) = next {
            let mut digits = itoa::Buffer::new();
            let key = digits.format(index);
            self.path.extend(["[", key, "]"]);
            let node = outer.node.and_then(|node| node.get(key));
            self.value(json, peek, Place { node, depth: outer.depth + 1, ..outer })?;
            self.path.truncate(length);
            (next, index) = (json.array_step()?, index + 1);
        }
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, json: &mut Jiter, peek: Peek, place: Place) -> Result<(), Fault> {
        match (place.node, peek) {
            (Some(node), Peek::Object) if node.has_children() => self.object(json, place),
            (Some(node), Peek::Array) if node.has_children() => self.array(json, place),
            (Some(node), _) if !node.rules.is_empty() => {
                let start = json.current_index();
                let raw = scalar(json, peek, self.extracted)?;
                let written = json.slice_to_current(start);
                self.extracted.put_kept(self.rules, node, raw, written, place.part);
                Ok(())
            }
            _ => self.unread(json, peek, Place { node: None, ..place }),
        }
    }

    fn unread(&mut self, json: &mut Jiter, peek: Peek, place: Place) -> Result<(), Fault> {
        self.extracted.has_unread_keys = true;
        let is_listed = self.path.starts_with(self.values_path)
            && place.depth <= Walk::MAX_UNREAD_DEPTH
            && self.extracted.has_room_for_unread();
        let start = json.current_index();
        let written = match peek {
            _ if !is_listed || peek == Peek::Null => return Ok(json.known_skip(peek)?),
            Peek::Object => return self.object(json, place),
            Peek::Array => return self.array(json, place),
            Peek::String => json.known_str()?,
            _ => {
                json.known_skip(peek)?;
                str::from_utf8(json.slice_to_current(start)).unwrap_or_default()
            }
        };
        self.extracted.put_unread(&self.path, Raw::Text(written));
        Ok(())
    }
}
