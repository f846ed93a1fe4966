//! `except`: days of the local calendar on which a profile does not hold.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use jiff::civil::{Date, date};

use crate::engine::Intervals;

#[derive(Debug, PartialEq, Eq)]
pub struct Exceptions {
    written: Box<[String]>,
    /// Counted from 1 January 1970.
    days: Intervals,
}

impl Exceptions {
    /// `written` are the entries of `except`, and `dates` all that they stand for.
    pub fn new(written: &[String], dates: impl Iterator<Item = RangeInclusive<Date>>) -> Self {
        let number = |day: &Date| day.duration_since(date(1970, 1, 1)).as_hours() / 24;
        let days = dates.map(|dates| number(dates.start())..=number(dates.end())).collect();
        Exceptions { written: written.into(), days }
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }

    pub(super) fn contains(&self, day: i64) -> bool {
        self.days.contains(day)
    }

    pub(super) fn has_any_of(&self, days: RangeInclusive<i64>) -> bool {
        self.days.iter().any(|run| run.start() <= days.end() && days.start() <= run.end())
    }

    /// The first day after `day` on which they begin or are over.
    pub(super) fn next_edge(&self, day: i64) -> Option<i64> {
        self.days.iter().flat_map(|run| [*run.start(), run.end() + 1]).find(|edge| *edge > day)
    }
}

/// A calendar has thousands of days, and each of thousands of profiles hashes it.
impl Hash for Exceptions {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.written.hash(hasher);
    }
}
