//! `json`, and the walk that every format made of JSON shares.
//!
//! ```text
//! {"time":"2027-01-04T09:30:00Z","sensor":"desk-7","zone":"north/2/214","temperature":21.5}
//! ```

use super::Scan;
use super::cursor::{Cursor, NotJson, Spare};
use crate::decode::Cause;
use crate::decode::field::Raw;
use crate::decode::found::{Found, Piece};
use crate::decode::keys::{Key, Label, Node, Rules, label, own_names};
use crate::decode::refusal::Fault;
use crate::event::Schema;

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
    let mut more = cursor.open(b"[]")?;
    while more {
        scan.found.clear();
        let Scan { rules, found, spare, .. } = scan;
        Walk { cursor: &mut cursor, rules, found, spare }.object(&rules.root, Piece::default())?;
        reading(scan)?;
        more = cursor.more(b"[]")?;
    }
    Ok(cursor.finish()?)
}

fn reading(scan: &mut Scan) -> Result<(), Fault> {
    match (scan.found.hits.is_empty(), scan.found.strangers) {
        (false, _) => scan.fill(),
        (true, true) => Err(Cause::NoValues.into()),
        // Nothing but a name: a sign of life.
        (true, false) => scan.batch.open_labelled(scan.found).map(drop),
    }
}

/// Finds the values of a whole message.
pub(in crate::decode) fn read(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    read_from(scan, &scan.rules.root, text)
}

/// Like [`read`], for a message that is only the value under `node`.
pub(super) fn read_from(scan: &mut Scan, node: &Node, text: &str) -> Result<(), Fault> {
    let Scan { rules, found, spare, .. } = scan;
    let mut cursor = Cursor::new(text);
    let is_array = cursor.peek() == b'[';
    let mut walk = Walk { cursor: &mut cursor, rules, found, spare };
    match is_array {
        true => walk.array(node, Piece::default())?,
        false => walk.object(node, Piece::default())?,
    }
    Ok(cursor.finish()?)
}

/// A descent along the paths that have rules, so no deeper than the longest of them.
struct Walk<'w, 'a> {
    cursor: &'w mut Cursor<'a>,
    rules: &'w Rules,
    found: &'w mut Found,
    spare: &'w mut Spare,
}

impl Walk<'_, '_> {
    fn object(&mut self, node: &Node, part: Piece) -> Result<(), NotJson> {
        let mut more = self.cursor.open(b"{}")?;
        while more {
            let key = self.cursor.key(self.spare)?;
            match (node.get(key), &node.any) {
                (Some(child), _) => self.value(child, part)?,
                (None, Some(any)) => {
                    let part = self.found.keep(key);
                    self.value(any, part)?;
                }
                (None, None) => self.skip()?,
            }
            more = self.cursor.more(b"{}")?;
        }
        Ok(())
    }

    fn array(&mut self, node: &Node, part: Piece) -> Result<(), NotJson> {
        let (mut more, mut index) = (self.cursor.open(b"[]")?, 0_usize);
        while more {
            match node.get(itoa::Buffer::new().format(index)) {
                Some(child) => self.value(child, part)?,
                None => self.skip()?,
            }
            (more, index) = (self.cursor.more(b"[]")?, index + 1);
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, node: &Node, part: Piece) -> Result<(), NotJson> {
        match self.cursor.peek() {
            b'{' if node.has_children() => self.object(node, part),
            b'[' if node.has_children() => self.array(node, part),
            _ => {
                let (raw, written): (Raw<&str>, _) = self.cursor.value(self.spare)?;
                self.found.put_at(self.rules, node, raw, written, part);
                Ok(())
            }
        }
    }

    fn skip(&mut self) -> Result<(), NotJson> {
        self.found.strangers = true;
        self.cursor.value(self.spare).map(drop)
    }
}
