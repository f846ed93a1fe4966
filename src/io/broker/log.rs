//! Warnings about clients, at a rate that no client can turn into a flood.

use std::fmt::Arguments;

use super::allowance::Allowance;
use crate::time::{Span, Tick};

pub struct ClientLog {
    lines: Allowance,
}

impl ClientLog {
    pub fn new() -> ClientLog {
        ClientLog { lines: Allowance::new(20, Span::seconds(5)) }
    }

    pub fn warn(&mut self, now: Tick, line: Arguments) {
        if self.lines.take(now) {
            tracing::warn!("{line}");
        }
    }
}

/// As much of a client's text as belongs in a log line.
pub fn shown(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
