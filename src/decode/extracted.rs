//! The keys and raw values that a format extracts from one message. The buffers are reused from one
//! message to the next.

use super::field::Raw;
use super::keys::{Label, Node, Rule, Rules};
use crate::event::Name;

/// A piece of [`Extracted`]'s text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct TextRange(u32, u32);

/// A value under a key that has a rule.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    pub rule: u16,
    pub raw: Raw<TextRange>,
    /// Which of the device's sensors it is from; at first, the key that `*` stood for.
    pub part: TextRange,
}

#[derive(Debug, Default)]
pub(super) struct Extracted {
    pub items: Vec<Item>,
    labels: [TextRange; Label::COUNT],
    text: String,
    /// Whether there were keys without a rule.
    pub has_unread_keys: bool,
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
    #[inline]
    pub fn clear(&mut self) {
        self.text.clear();
        self.start_over();
    }

    /// Makes way for the next reading in the same text.
    #[inline]
    pub fn start_over(&mut self) {
        self.items.clear();
        self.labels = Default::default();
        self.has_unread_keys = false;
    }

    #[inline]
    pub fn keep(&mut self, text: &str) -> TextRange {
        let start = self.text.len() as u32;
        if !text.is_empty() {
            self.text.push_str(text);
        }
        TextRange(start, self.text.len() as u32)
    }

    #[inline(always)]
    pub fn text(&self, piece: TextRange) -> &str {
        // Not `""`: on its dangling pointer, the C library's `memcmp` can take 100 ns.
        if piece.is_empty() {
            &self.text[..0]
        } else {
            &self.text[piece.0 as usize..piece.1 as usize]
        }
    }

    /// Empty if the message has none.
    #[inline(always)]
    pub fn label(&self, label: Label) -> &str {
        self.text(self.labels[label as usize])
    }

    pub fn set_label(&mut self, label: Label, text: TextRange) {
        self.labels[label as usize] = text;
    }

    pub fn join(&mut self, first: TextRange, second: TextRange) -> TextRange {
        let start = self.text.len() as u32;
        for piece in [first, second] {
            self.text.extend_from_within(piece.0 as usize..piece.1 as usize);
        }
        TextRange(start, self.text.len() as u32)
    }

    /// Notes a value under a key at the top of the message, and returns whether it has a rule.
    pub fn put(&mut self, rules: &Rules, key: &str, raw: Raw<&str>) -> bool {
        let node = rules.root.get(key).filter(|node| !node.rules.is_empty());
        match node {
            Some(node) => self.put_at(rules, node, raw, "", TextRange::default()),
            None => self.has_unread_keys = true,
        }
        node.is_some()
    }

    /// `written` is a number or a boolean as the message has it.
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

    /// Like [`Extracted::put_at`], for text that is here already.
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
