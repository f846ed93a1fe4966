//! Extracting values from JSON in one pass, for every format that is made of it.

mod cursor;

use super::Scan;
use crate::decode::extracted::{Extracted, TextRange};
use crate::decode::field::Raw;
use crate::decode::keys::{Node, Rules};
use crate::decode::refusal::Fault;
pub(in crate::decode) use cursor::{Cursor, NotJson};

/// Extracts the values of a whole message.
pub(super) fn read(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    read_under(scan, Some(&scan.rules.root), "", text)
}

/// Like [`read`], for a message that is only the value at `path`, whose rules are under `node`.
#[inline(always)]
pub(super) fn read_under(
    scan: &mut Scan,
    node: Option<&Node>,
    path: &str,
    text: &str,
) -> Result<(), Fault> {
    let (mut cursor, whole) = (Cursor::new(text), scan.extracted.keep(text));
    let place = Place { path: scan.extracted.keep(path), ..Place::top(node) };
    let mut walk = Walk::new(scan, whole);
    match cursor.peek() {
        b'[' => walk.array(&mut cursor, place)?,
        _ => walk.object(&mut cursor, place)?,
    }
    Ok(cursor.finish()?)
}

/// Extracts the values of each object in an array, and calls `then` after each.
pub(super) fn read_each(
    scan: &mut Scan,
    text: &str,
    then: impl Fn(&mut Scan) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (mut cursor, whole) = (Cursor::new(text), scan.extracted.keep(text));
    let (mut more, place) = (cursor.open(b"[]")?, Place::top(Some(&scan.rules.root)));
    while more {
        scan.extracted.start_over();
        scan.extracted.readings_before = scan.batch.readings().len();
        Walk::new(scan, whole).object(&mut cursor, place)?;
        then(scan)?;
        more = cursor.more(b"[]")?;
    }
    Ok(cursor.finish()?)
}

/// A descent along the paths that have rules, and a short way beyond them to list what is unread.
struct Walk<'w> {
    /// The whole message. One copy of that is cheaper than one of each string.
    whole: TextRange,
    rules: &'w Rules,
    extracted: &'w mut Extracted,
    /// Keys outside this path belong to the envelope, and are never listed as unread.
    values_path: &'w str,
}

/// Where an object or an array is in a message.
#[derive(Clone, Copy)]
struct Place<'n> {
    /// None where no path with a rule leads.
    node: Option<&'n Node>,
    /// The last key that `*` stood for.
    part: TextRange,
    /// As `fields` would have it.
    path: TextRange,
    depth: usize,
}

impl<'n> Place<'n> {
    fn top(node: Option<&'n Node>) -> Place<'n> {
        Place { node, part: TextRange::default(), path: TextRange::default(), depth: 0 }
    }
}

impl<'w> Walk<'w> {
    const MAX_UNREAD_DEPTH: usize = 4;
    /// A longer array is a series or a list of neighbours, not a few probes.
    const MAX_UNREAD_ELEMENTS: usize = 4;
    /// Each unread key copies its path, so a long one could make a message cost many times its size.
    const MAX_UNREAD_PATH_BYTES: usize = 200;

    fn new(scan: &'w mut Scan, whole: TextRange) -> Walk<'w> {
        let values_path = scan.format.values_path.trim_end_matches('.');
        Walk { whole, rules: scan.rules, extracted: scan.extracted, values_path }
    }

    fn lists_unread(&self, place: Place) -> bool {
        let path = self.extracted.text(place.path);
        place.depth <= Walk::MAX_UNREAD_DEPTH
            && path.len() <= Walk::MAX_UNREAD_PATH_BYTES
            && (self.values_path.is_empty() || path.starts_with(self.values_path))
    }

    fn object(&mut self, outer: &mut Cursor, place: Place) -> Result<(), NotJson> {
        // A copy of the cursor can stay in registers.
        let mut cursor = *outer;
        let (mut more, lists_unread) = (cursor.open(b"{}")?, self.lists_unread(place));
        while more {
            let key = self.string(&mut cursor)?;
            cursor.expect(b':')?;
            let named = place.node.and_then(|node| node.get(self.extracted.text(key)));
            let (node, part) = match (named, place.node.and_then(|node| node.any.as_deref())) {
                (None, Some(any)) => (Some(any), key),
                _ => (named, place.part),
            };
            let path = |extracted: &mut Extracted| extracted.path_to(place.path, key);
            self.value(&mut cursor, Place { node, part, ..place }, lists_unread, path)?;
            more = cursor.more(b"{}")?;
        }
        *outer = cursor;
        Ok(())
    }

    fn array(&mut self, cursor: &mut Cursor, place: Place) -> Result<(), NotJson> {
        let (mut more, mut index) = (cursor.open(b"[]")?, 0_usize);
        let lists_unread = self.lists_unread(place);
        while more {
            let mut digits = itoa::Buffer::new();
            let key = digits.format(index);
            let node = place.node.and_then(|node| node.get(key));
            let path = |extracted: &mut Extracted| extracted.path_to_element(place.path, key);
            let is_listed = lists_unread && index < Walk::MAX_UNREAD_ELEMENTS;
            self.value(cursor, Place { node, ..place }, is_listed, path)?;
            (more, index) = (cursor.more(b"[]")?, index + 1);
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, cursor: &mut Cursor) -> Result<TextRange, NotJson> {
        Ok(match cursor.plain_string() {
            Some(range) => self.whole.within(range),
            None => {
                cursor.escaped_string(&mut self.extracted.unescaped)?;
                self.extracted.keep_unescaped()
            }
        })
    }

    /// Reads one member. `place` has the member's node and part, but the path of what holds it.
    /// `path` makes the member's own, which a value with a rule never needs.
    #[inline(always)]
    fn value(
        &mut self,
        cursor: &mut Cursor,
        place: Place,
        lists_unread: bool,
        path: impl FnOnce(&mut Extracted) -> TextRange,
    ) -> Result<(), NotJson> {
        let (first, start) = (cursor.peek(), cursor.position());
        let ruled = place.node.filter(|node| !node.rules.is_empty());
        let is_listed = ruled.is_none() && lists_unread && self.extracted.has_room_for_unread();
        let raw = match first {
            b'"' => Raw::Text(self.string(cursor)?),
            b'{' | b'[' if is_listed || place.node.is_some_and(Node::has_children) => {
                self.extracted.has_unread_keys |= place.node.is_none();
                let is_too_long =
                    self.extracted.text(place.path).len() > Walk::MAX_UNREAD_PATH_BYTES;
                let path = if is_too_long { place.path } else { path(self.extracted) };
                let place = Place { path, depth: place.depth + 1, ..place };
                let mut inner = *cursor;
                match first {
                    b'{' => self.object(&mut inner, place)?,
                    _ => self.array(&mut inner, place)?,
                }
                *cursor = inner;
                return Ok(());
            }
            _ => cursor.unquoted(&mut self.extracted.unescaped)?,
        };
        match ruled {
            Some(node) => {
                let written = self.whole.within(start..cursor.position());
                self.extracted.put_kept(self.rules, node, raw, written, place.part);
            }
            None if is_listed => {
                let path = path(self.extracted);
                self.extracted.put_kept_unread(path, raw);
            }
            None => self.extracted.has_unread_keys = true,
        }
        Ok(())
    }
}
