//! Warnings about clients, at a rate that no client can turn into a flood.

use std::fmt::Arguments;

use crate::allowance::{Allowance, Rate};
use crate::time::Tick;

/// After the first twenty, one every five seconds.
const LINES: Rate = Rate { per_day: 17_280, burst: 20 };

#[derive(Default)]
pub struct ClientLog {
    lines: Allowance,
}

impl ClientLog {
    pub fn warn(&mut self, now: Tick, line: Arguments) {
        if self.lines.try_spend(now, LINES, 1) {
            tracing::warn!("{line}");
        }
    }
}

/// As much of a client's text as belongs in a log line.
pub fn shown(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
