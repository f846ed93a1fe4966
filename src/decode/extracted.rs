//! The keys and raw values that a format extracts from one message. The buffers are reused from one
//! message to the next.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::field::Raw;
use super::keys::{Label, Node, Rule, Rules};
use crate::event::Name;

/// Where a string is within an [`Extracted`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct TextRange(u32, u32);

/// A value under a key that has a rule.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    pub rule: u16,
    pub raw: Raw<TextRange>,
    /// Which of the device's sensors it is from. In JSON, that is the key that `*` stood for.
    pub part: TextRange,
}

#[derive(Debug, Default)]
pub(super) struct Extracted {
    pub items: Vec<Item>,
    labels: [TextRange; Label::COUNT],
    text: String,
    pub unescaped: Unescaped,
    /// Whether there were keys without a rule.
    pub has_unread_keys: bool,
    /// Those of them that have a value, in the whole message.
    unread: Vec<Unread>,
    /// How many readings of the message came before the one being extracted.
    pub readings_before: usize,
    /// A hash of the unread keys, by which a message with no new ones is known.
    pub unread_hash: u64,
}

/// Room for a JSON string with its escapes undone, and for jiter to work in.
#[derive(Debug, Default)]
pub(super) struct Unescaped {
    pub text: String,
    pub tape: Vec<u8>,
}

/// A value under a key that has no rule.
#[derive(Clone, Copy, Debug)]
struct Unread {
    key: TextRange,
    raw: Raw<TextRange>,
    reading: usize,
}

impl TextRange {
    pub fn within(self, range: std::ops::Range<usize>) -> TextRange {
        TextRange(self.0 + range.start as u32, self.0 + range.end as u32)
    }

    pub fn is_empty(self) -> bool {
        self.0 == self.1
    }
}

impl Extracted {
    const MAX_UNREAD: usize = 256;

    #[inline]
    pub fn clear(&mut self) {
        self.text.clear();
        self.unread.clear();
        (self.readings_before, self.unread_hash) = (0, 0);
        self.start_over();
    }

    /// Begins the next reading of the same message.
    #[inline]
    pub fn start_over(&mut self) {
        self.items.clear();
        self.labels = Default::default();
        self.has_unread_keys = false;
    }

    /// Copies a string, so that it outlives the parser's buffer.
    #[inline]
    pub fn keep(&mut self, text: &str) -> TextRange {
        let start = self.text.len() as u32;
        append(&mut self.text, text);
        TextRange(start, self.text.len() as u32)
    }

    #[inline(always)]
    pub fn text(&self, range: TextRange) -> &str {
        // A literal `""` has a dangling pointer, on which the C library's `memcmp` can take 100 ns.
        if range.is_empty() {
            &self.text[..0]
        } else {
            &self.text[range.0 as usize..range.1 as usize]
        }
    }

    /// Empty if the message has none.
    #[inline(always)]
    pub fn label(&self, label: Label) -> &str {
        self.text(self.labels[label as usize])
    }

    pub fn label_range(&self, label: Label) -> TextRange {
        self.labels[label as usize]
    }

    pub fn set_label(&mut self, label: Label, text: TextRange) {
        self.labels[label as usize] = text;
    }

    pub fn join(&mut self, first: TextRange, second: TextRange) -> TextRange {
        let start = self.text.len() as u32;
        for range in [first, second] {
            self.text.extend_from_within(range.0 as usize..range.1 as usize);
        }
        TextRange(start, self.text.len() as u32)
    }

    /// The path of a JSON key within the object at `path`.
    #[inline]
    pub fn path_to(&mut self, path: TextRange, key: TextRange) -> TextRange {
        if path.is_empty() {
            return key;
        }
        let start = self.text.len() as u32;
        self.text.extend_from_within(path.0 as usize..path.1 as usize);
        self.text.push('.');
        self.text.extend_from_within(key.0 as usize..key.1 as usize);
        TextRange(start, self.text.len() as u32)
    }

    /// The path of an element of the JSON array at `path`.
    pub fn path_to_element(&mut self, path: TextRange, index: &str) -> TextRange {
        let start = self.text.len() as u32;
        self.text.extend_from_within(path.0 as usize..path.1 as usize);
        self.text.extend(["[", index, "]"]);
        TextRange(start, self.text.len() as u32)
    }

    /// Keeps the string that is in [`Extracted::unescaped`].
    pub fn keep_unescaped(&mut self) -> TextRange {
        let start = self.text.len() as u32;
        self.text.push_str(&self.unescaped.text);
        TextRange(start, self.text.len() as u32)
    }

    /// Notes a value under a key at the top of the message, and returns whether it has a rule.
    pub fn put(&mut self, rules: &Rules, key: &str, raw: Raw<&str>) -> bool {
        let node = rules.root.get(key).filter(|node| !node.rules.is_empty());
        match node {
            Some(node) => self.put_at(rules, node, raw, "", TextRange::default()),
            None => self.put_unread(key, raw),
        }
        node.is_some()
    }

    pub fn has_room_for_unread(&self) -> bool {
        self.unread.len() < Extracted::MAX_UNREAD
    }

    /// Notes a value that has no rule, so that the user can be told.
    pub fn put_unread(&mut self, key: &str, raw: Raw<&str>) {
        let (key, raw) = (self.keep(key), raw.map_text(|text| self.keep(text)));
        self.put_kept_unread(key, raw);
    }

    /// Like [`Extracted::put_unread`], for text that has been kept already.
    #[inline]
    pub fn put_kept_unread(&mut self, key: TextRange, raw: Raw<TextRange>) {
        self.has_unread_keys = true;
        let is_blank =
            matches!(raw, Raw::Bad(_)) || matches!(raw, Raw::Text(text) if text.is_empty());
        if !is_blank && self.has_room_for_unread() {
            let bytes = &self.text.as_bytes()[key.0 as usize..key.1 as usize];
            self.unread_hash = FixedState::with_seed(self.unread_hash).hash_one(bytes);
            self.unread.push(Unread { key, raw, reading: self.readings_before });
        }
    }

    /// Each key without a rule: its reading's place in the message, the key, and its value.
    #[inline]
    pub fn unread(&self) -> impl Iterator<Item = (usize, &str, Raw<&str>)> {
        self.unread
            .iter()
            .map(|it| (it.reading, self.text(it.key), it.raw.map_text(|text| self.text(text))))
    }

    /// Notes a value under each of a node's rules.
    #[inline]
    pub fn put_at(
        &mut self,
        rules: &Rules,
        node: &Node,
        raw: Raw<&str>,
        written: &str,
        part: TextRange,
    ) {
        let (raw, written) = (raw.map_text(|text| self.keep(text)), self.keep(written));
        self.put_kept(rules, node, raw, written, part);
    }

    /// Like [`Extracted::put_at`], for text that has been kept already. `written` is a number or a
    /// boolean as the message has it, which is what a label takes.
    #[inline(always)]
    pub fn put_kept(
        &mut self,
        rules: &Rules,
        node: &Node,
        raw: Raw<TextRange>,
        written: TextRange,
        part: TextRange,
    ) {
        for &rule in &node.rules {
            let Rule::Label(label) = rules[rule] else {
                self.items.push(Item { rule, raw, part });
                continue;
            };
            let text = match raw {
                Raw::Text(text) => text,
                Raw::Bad(_) => continue,
                _ => written,
            };
            match part.is_empty() {
                true => self.labels[label as usize] = text,
                false => self.items.push(Item { rule, raw: Raw::Text(text), part }),
            }
        }
    }
}

/// A stand-in for the name of an event that is about to get its own.
#[expect(clippy::unwrap_used, reason = "the name is a valid constant")]
pub(super) fn nameless() -> Name {
    Name::new("sensor").unwrap()
}

/// Most labels are empty, and skipping those saves a call to `memcpy` each.
#[inline(always)]
pub(super) fn append(to: &mut String, text: &str) {
    if !text.is_empty() {
        to.push_str(text);
    }
}
