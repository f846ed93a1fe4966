//! `json`, and the walk that every format made of JSON shares.
//!
//! ```text
//! {"time":"2027-01-04T09:30:00Z","sensor":"desk-7","zone":"north/2/214","temperature":21.5}
//! ```

use super::cursor::{Cursor, NotJson, Spare};
use super::{Naming, Scan, Spec};
use crate::decode::Cause;
use crate::decode::extracted::{Extracted, TextRange};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Node, Rules, label, own_names};
use crate::decode::refusal::Fault;
use crate::event::Schema;

pub(in crate::decode) static JSON: Spec = Spec {
    naming: Naming::ByUser,
    trial_topics: &["{sensor}", "+/{sensor}", "+/+/{sensor}", "+/+/+/{sensor}", "#"],
    ..Spec::new("json", keys, decode)
};

pub(in crate::decode) fn keys(schema: &Schema) -> Vec<Key> {
    let labels = [
        label("sensor", Label::Sensor),
        label("zone", Label::Zone),
        label("time", Label::Time),
        label("retained", Label::Retained),
        label("retained_edition", Label::Edition),
    ];
    [&labels[..], &own_names(schema, "")].concat()
}

/// One object, or an array of them with a reading in each.
pub(in crate::decode) fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    let mut cursor = Cursor::new(text);
    if cursor.peek() != b'[' || scan.rules.root.get("0").is_some() {
        return read(scan, text).and_then(|()| reading(scan));
    }
    let (mut more, whole) = (cursor.open(b"[]")?, scan.extracted.keep(text));
    while more {
        scan.extracted.start_over();
        let Scan { rules, extracted, spare, .. } = scan;
        Walk { whole, rules, extracted, spare }.object(
            &mut cursor,
            &rules.root,
            TextRange::default(),
        )?;
        reading(scan)?;
        more = cursor.more(b"[]")?;
    }
    Ok(cursor.finish()?)
}

#[inline(always)]
fn reading(scan: &mut Scan) -> Result<(), Fault> {
    match (scan.extracted.items.is_empty(), scan.extracted.has_unread_keys) {
        (false, _) => scan.fill(),
        (true, true) => Err(Cause::NoValues.into()),
        // Nothing but a name: a sign of life.
        (true, false) => scan.batch.open_labelled(scan.extracted).map(drop),
    }
}

/// Finds the values of a whole message.
pub(in crate::decode) fn read(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    read_from(scan, &scan.rules.root, text)
}

/// Like [`read`], for a message that is only the value under `node`.
#[inline(always)]
pub(super) fn read_from(scan: &mut Scan, node: &Node, text: &str) -> Result<(), Fault> {
    let Scan { rules, extracted, spare, .. } = scan;
    let mut cursor = Cursor::new(text);
    let mut walk = Walk { whole: extracted.keep(text), rules, extracted, spare };
    match cursor.peek() {
        b'[' => walk.array(&mut cursor, node, TextRange::default())?,
        _ => walk.object(&mut cursor, node, TextRange::default())?,
    }
    Ok(cursor.finish()?)
}

/// A descent along the paths that have rules, so no deeper than the longest of them.
struct Walk<'w> {
    /// The whole message. One copy of that is cheaper than one of each string.
    whole: TextRange,
    rules: &'w Rules,
    extracted: &'w mut Extracted,
    spare: &'w mut Spare,
}

impl Walk<'_> {
    fn object(&mut self, outer: &mut Cursor, node: &Node, part: TextRange) -> Result<(), NotJson> {
        let mut cursor = *outer;
        let mut more = cursor.open(b"{}")?;
        while more {
            let (key, named) = match cursor.plain_string() {
                Some((range, key)) => (self.whole.within(range), node.get_bytes(key)),
                None => {
                    let key = cursor.escaped_string(self.spare)?;
                    (self.extracted.keep(key), node.get(key))
                }
            };
            cursor.expect(b':')?;
            let part = if named.is_some() { part } else { key };
            self.value(&mut cursor, named.or(node.any.as_deref()), part)?;
            more = cursor.more(b"{}")?;
        }
        *outer = cursor;
        Ok(())
    }

    fn array(&mut self, cursor: &mut Cursor, node: &Node, part: TextRange) -> Result<(), NotJson> {
        let (mut more, mut index) = (cursor.open(b"[]")?, 0_usize);
        while more {
            self.value(cursor, node.get(itoa::Buffer::new().format(index)), part)?;
            (more, index) = (cursor.more(b"[]")?, index + 1);
        }
        Ok(())
    }

    /// Without a node, the value is passed over.
    #[inline(always)]
    fn value(
        &mut self,
        cursor: &mut Cursor,
        node: Option<&Node>,
        part: TextRange,
    ) -> Result<(), NotJson> {
        let (first, start) = (cursor.peek(), cursor.position());
        let raw = match (first, node) {
            (b'"', _) => Raw::Text(match cursor.plain_string() {
                Some((range, _)) => self.whole.within(range),
                None => self.extracted.keep(cursor.escaped_string(self.spare)?),
            }),
            (b'{' | b'[', Some(node)) if node.has_children() => {
                let mut inner = *cursor;
                match first {
                    b'{' => self.object(&mut inner, node, part)?,
                    _ => self.array(&mut inner, node, part)?,
                }
                *cursor = inner;
                return Ok(());
            }
            _ => cursor.unquoted(self.spare)?,
        };
        let written = self.whole.within(start..cursor.position());
        match node {
            Some(node) => self.extracted.put_kept(self.rules, node, raw, written, part),
            None => self.extracted.has_unread_keys = true,
        }
        Ok(())
    }
}
