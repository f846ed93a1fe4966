//! The bound on what failing webhooks keep waiting, so that an outage cannot fill a small board.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::io::store::Entry;

/// Past this many bytes in all, those with more than an equal share drop their oldest.
const BUDGET: usize = 16 << 20;

/// What all failing webhooks hold.
#[derive(Default)]
pub struct Backlogs {
    bytes: AtomicUsize,
    count: AtomicUsize,
}

/// One failing webhook's part of that, for as long as this lives.
pub struct Backlog {
    all: Arc<Backlogs>,
    bytes: usize,
}

fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.topic.len() + entry.payload.len()
}

impl Backlog {
    pub fn among(all: Arc<Backlogs>) -> Backlog {
        all.count.fetch_add(1, Relaxed);
        Backlog { all, bytes: 0 }
    }

    /// Accounts for what waits now, and returns the number up to which it must be dropped.
    pub fn excess(&mut self, entries: &[Entry]) -> Option<u64> {
        let others = self.all.bytes.fetch_sub(self.bytes, Relaxed) - self.bytes;
        let room = BUDGET.saturating_sub(others).max(BUDGET / self.all.count.load(Relaxed));
        self.bytes = 0;
        let beyond = entries.iter().rev().find(|entry| {
            let fits = self.bytes == 0 || self.bytes + weight(entry) <= room;
            self.bytes += if fits { weight(entry) } else { 0 };
            !fits
        });
        self.all.bytes.fetch_add(self.bytes, Relaxed);
        beyond.map(|entry| entry.number)
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.all.bytes.fetch_sub(self.bytes, Relaxed);
        self.all.count.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_spent_budget_cuts_a_backlog_and_never_below_its_share() {
        let payload = bytes::Bytes::from(vec![0; (1 << 20) - size_of::<Entry>()]);
        let entry =
            |number| Entry { number, topic: "".into(), payload: payload.clone(), retain: false };
        let megabytes: Vec<_> = (1..=12).map(entry).collect();
        let all = Arc::new(Backlogs::default());
        let [mut first, mut second] = [all.clone(), all].map(Backlog::among);
        assert_eq!(first.excess(&megabytes), None);
        assert_eq!(second.excess(&megabytes), Some(4));
        assert_eq!(first.excess(&megabytes), Some(4));
        drop(second);
        assert_eq!(first.excess(&megabytes), None);
    }
}
