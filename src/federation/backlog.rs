//! The latest reports for one neighbour, to send again after its link has been down.

use std::collections::VecDeque;

use super::wire::{EncodedReport, Report, Trailer};
use crate::time::{Span, Tick};

/// The most memory that one backlog takes.
pub const MAX_BACKLOG_BYTES: usize = 1 << 20;
/// A report that was sent longer ago than this, on a link that is still up, has arrived.
pub const IN_FLIGHT: Span = Span::seconds(90);

#[derive(Default)]
pub(super) struct Backlog {
    reports: VecDeque<(Tick, EncodedReport)>,
    bytes: usize,
    /// How many reports were dropped without having been sent.
    dropped: u64,
    last_dropped: Option<Tick>,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.reports.len()
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// A warning, for an hour after reports were dropped.
    pub fn trouble(&self, now: Tick) -> Option<String> {
        let words = "readings that waited for it were dropped in the last hour, so it may have missed alerts";
        self.last_dropped.filter(|at| now < *at + Span::hours(1)).map(|_| words.to_owned())
    }

    /// Keeps a report that has been sent, for as long as it may be in flight.
    pub fn push_sent(&mut self, now: Tick, report: &EncodedReport) {
        self.push(now, report);
        while self.reports.front().is_some_and(|(sent, _)| *sent + IN_FLIGHT < now) {
            self.pop();
        }
    }

    /// Keeps a report for a link that is not up.
    pub fn push_unsent(&mut self, now: Tick, report: &EncodedReport) {
        let evicted = self.push(now, report);
        self.count_dropped(now, evicted);
    }

    /// Gives up on a neighbour that has been away for too long.
    pub fn drop_all(&mut self, now: Tick) {
        let count = std::mem::take(&mut self.reports).len();
        self.count_dropped(now, count as u64);
        self.bytes = 0;
    }

    /// Empties the backlog. Each report comes with its age as of `now`.
    pub fn take(&mut self, now: Tick) -> impl Iterator<Item = EncodedReport> + use<> {
        self.bytes = 0;
        std::mem::take(&mut self.reports)
            .into_iter()
            .map(move |(since, report)| Trailer::aged(&report, now - since))
    }

    pub fn retain(&mut self, keep: impl Fn(Report) -> bool) {
        self.reports.retain(|(_, report)| Report::decode(report).is_some_and(&keep));
        self.bytes = self.reports.iter().map(|(_, report)| memory_of(report)).sum();
    }

    /// Returns how many old reports had to make room.
    fn push(&mut self, now: Tick, report: &EncodedReport) -> u64 {
        self.reports.push_back((now, report.clone()));
        self.bytes += memory_of(report);
        let mut evicted = 0;
        while self.bytes > MAX_BACKLOG_BYTES {
            self.pop();
            evicted += 1;
        }
        evicted
    }

    fn count_dropped(&mut self, now: Tick, count: u64) {
        if count > 0 {
            (self.dropped, self.last_dropped) = (self.dropped + count, Some(now));
        }
    }

    fn pop(&mut self) {
        self.bytes -= self.reports.pop_front().map_or(0, |(_, report)| memory_of(&report));
    }
}

/// A report's bytes, its entry in the queue and the two counts of its `Arc`.
fn memory_of(report: &EncodedReport) -> usize {
    report.len() + size_of::<(Tick, EncodedReport)>() + 2 * size_of::<usize>()
}
