//! Writing a notification's JSON by hand, because with serde a replay that prints many
//! notifications takes two fifths longer.
//!
//! A serializer spends much of its time looking for something to escape in each short string. Here
//! the whole is written as it stands and checked once. Only in the rare case that it has a character
//! to escape is it written again, with escapes.

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;

use crate::event::Value;

pub(super) struct Json<'o> {
    out: &'o mut Vec<u8>,
    escapes: bool,
    /// How many quotes belong to the syntax.
    quotes: usize,
}

/// Counts the quotes, backslashes and control characters, many bytes at a time.
fn specials(bytes: &[u8]) -> usize {
    let is_special = |byte: &u8| u8::from((*byte < b' ') | (*byte == b'"') | (*byte == b'\\'));
    bytes.chunks(224).map(|run| usize::from(run.iter().map(is_special).sum::<u8>())).sum()
}

impl Json<'_> {
    /// Appends what `content` writes. It may be called twice.
    #[inline]
    pub fn write(out: &mut Vec<u8>, content: impl Fn(&mut Json)) {
        let start = out.len();
        for escapes in [false, true] {
            out.truncate(start);
            let mut json = Json { out, escapes, quotes: 0 };
            content(&mut json);
            // Padded, so that no tail is left to go through a byte at a time.
            let (quotes, end) = (json.quotes, out.len());
            out.extend_from_slice(&[b' '; 32]);
            let found = specials(&out[start..start + (end - start).next_multiple_of(32)]);
            out.truncate(end);
            if found == quotes {
                break;
            }
        }
    }

    /// What `content` writes, as plain text.
    pub fn unescaped(content: impl FnOnce(&mut Json)) -> String {
        let mut out = Vec::with_capacity(128);
        content(&mut Json { out: &mut out, escapes: false, quotes: 0 });
        String::from_utf8(out).unwrap_or_default()
    }

    /// Keys, brackets and the quotes around strings.
    #[inline(always)]
    pub fn syntax(&mut self, syntax: &'static str) -> &mut Self {
        self.quotes += syntax.bytes().filter(|byte| *byte == b'"').count();
        self.ascii(syntax.as_bytes())
    }

    /// Letters, digits and signs of the program's own.
    #[inline(always)]
    pub fn ascii(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    /// Any text, as part of a string.
    #[inline(always)]
    pub fn text(&mut self, text: &str) -> &mut Self {
        if self.escapes { self.escaped(text) } else { self.ascii(text.as_bytes()) }
    }

    #[cold]
    fn escaped(&mut self, text: &str) -> &mut Self {
        let quoted = serde_json::Value::from(text).to_string();
        self.ascii(&quoted.as_bytes()[1..quoted.len() - 1])
    }

    /// A value as people read it, which for all but text is its JSON too.
    pub fn shown(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Number(number) => self.ascii(number.digits(&mut [0; 24])),
            Value::Bool(flag) => self.ascii(if *flag { b"true" } else { b"false" }),
            Value::Text(_) => self.text(&value.to_string()),
        }
    }

    pub fn time(&mut self, time: Timestamp) {
        // Writing to memory cannot fail.
        _ = DateTimePrinter::new().print_timestamp(&time, &mut *self.out);
    }
}
