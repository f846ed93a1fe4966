//! Sliding sums of rain in bounded memory.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::event::Milli;
use crate::time::{Span, Tick};

/// The rain of the last day, as a running total at each time when some fell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Window {
    falls: VecDeque<Fall>,
    /// The running total before the first of them.
    before: i64,
}

/// Its time, how many milliseconds it is spread over before that, and the total after it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Fall(Tick, i64, i64);

impl Window {
    pub const LONGEST: Span = Span::hours(24);
    const MAX_FALLS: usize = 512;

    /// Adds rain that fell evenly during the `spread` before `now`.
    pub fn add(&mut self, now: Tick, amount: Milli, spread: Span) {
        while let Some(old) = self.falls.pop_front_if(|fall| fall.0 <= now - Window::LONGEST) {
            self.before = old.2;
        }
        if self.falls.len() >= Window::MAX_FALLS {
            self.thin(now);
        }
        let now = self.falls.back().map_or(now, |last| last.0.max(now));
        self.falls.push_back(Fall(now, spread.0, self.total() + amount.0));
    }

    /// Merges falls into steps of 15 seconds in the last hour and 10 minutes before it. No rain
    /// is lost, but some leaves a sum up to one step late.
    fn thin(&mut self, now: Tick) {
        let step_of = |fall: &Fall| match now - fall.0 < Span::hours(1) {
            true => (1, fall.0.0.div_euclid(Span::seconds(15).0)),
            false => (0, fall.0.0.div_euclid(Span::minutes(10).0)),
        };
        let mut kept = 0;
        for at in 0..self.falls.len() {
            let fall = self.falls[at];
            if fall.1 > 0 || self.falls.get(at + 1).map(step_of) != Some(step_of(&fall)) {
                self.falls[kept] = fall;
                kept += 1;
            }
        }
        self.falls.truncate(kept);
    }

    fn total(&self) -> i64 {
        self.falls.back().map_or(self.before, |fall| fall.2)
    }

    fn first_within(&self, now: Tick, length: Span) -> usize {
        self.falls.partition_point(|fall| fall.0 <= now - length)
    }

    /// The rain after `now - length`.
    #[inline]
    pub fn sum(&self, now: Tick, length: Span) -> Milli {
        if self.falls.back().is_none_or(|last| last.0 <= now - length) {
            return Milli(0);
        }
        let at = self.first_within(now, length);
        let Some(&Fall(time, spread, after)) = self.falls.get(at) else { return Milli(0) };
        let before = at.checked_sub(1).map_or(self.before, |at| self.falls[at].2);
        let inside = (time - (now - length)).0;
        let share = if inside < spread { inside as f64 / spread as f64 } else { 1.0 };
        Milli(self.total() - after + ((after - before) as f64 * share).round() as i64)
    }

    /// When the sum over `length` next falls.
    pub fn next_drop(&self, now: Tick, length: Span) -> Option<Tick> {
        self.falls.get(self.first_within(now, length)).map(|fall| fall.0 + length)
    }
}
