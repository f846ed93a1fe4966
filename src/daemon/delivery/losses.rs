//! How many messages have been dropped, in all and for each occupant. The counts outlast a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::NAMESPACE;
use crate::event::printable;
use crate::io::outbox::{DropCause, Outbox};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Now, Span, Tick};

const BY_OWNER: Namespace = "dropped";
/// How long after an occupant's last loss their count is kept.
const KEPT_FOR: Span = Span::hours(30 * 24);
/// How long a loss is a trouble.
const RECENT: Span = Span::hours(1);
/// A client of an open broker can make up any number of owners. Later ones count in the total only.
const MAX_OWNERS: usize = 20_000;

/// What one occupant, or one account of the embedded broker, has lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DropCount {
    pub count: u64,
    /// When the last message was dropped, and why.
    pub last: Timestamp,
    pub cause: DropCause,
}

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    loss: DropCount,
    tick: Tick,
}

pub(super) struct Losses {
    total: u64,
    by_owner: BTreeMap<String, Record>,
    /// The owners whose records are out of date. The total's is whenever there is one.
    unsaved: BTreeSet<Arc<str>>,
    has_logged: bool,
}

impl Losses {
    pub fn restore(now: Tick, saved: &Saved, changes: &mut Changes) -> Losses {
        let mut by_owner = BTreeMap::new();
        for (owner, record) in saved.read::<Record>(BY_OWNER) {
            match now < record.tick + KEPT_FOR {
                true => _ = by_owner.insert(owner.to_owned(), record),
                false => changes.delete(BY_OWNER, owner),
            }
        }
        let total = saved.get(NAMESPACE, "dropped").unwrap_or(0);
        Losses { total, by_owner, unsaved: BTreeSet::new(), has_logged: false }
    }

    /// Counts what the outbox has dropped since the last call.
    pub fn collect(&mut self, now: Now, outbox: &mut Outbox) {
        for ((owner, cause), count) in outbox.take_losses() {
            let before = self.total;
            self.total += count;
            self.unsaved.insert(owner.clone());
            if cause == DropCause::Handover {
                continue;
            }
            // Once for each doubling, so that a long outage does not fill the log.
            if self.total.checked_ilog2() != before.checked_ilog2() || !self.has_logged {
                let (owner, why, total) = (printable(&owner), explain(cause), self.total);
                tracing::error!("dropped {count} for {owner}, because {why}; {total} in all");
                self.has_logged = true;
            }
            let earlier = self.by_owner.get(&*owner).map(|record| record.loss.count);
            if earlier.is_some() || self.by_owner.len() < MAX_OWNERS {
                let loss = DropCount { count: earlier.unwrap_or(0) + count, last: now.wall, cause };
                self.by_owner.insert(owner.to_string(), Record { loss, tick: now.tick });
            }
        }
    }

    pub fn forget(&mut self, owner: &str) {
        self.by_owner.remove(owner);
        self.unsaved.insert(owner.into());
    }

    pub fn save(&mut self, changes: &mut Changes) {
        if !self.unsaved.is_empty() {
            changes.put(NAMESPACE, "dropped", &self.total);
        }
        for owner in std::mem::take(&mut self.unsaved) {
            match self.by_owner.get(&*owner) {
                Some(record) => changes.put(BY_OWNER, &owner, record),
                None => changes.delete(BY_OWNER, &owner),
            }
        }
    }

    /// Since the store was made.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn of(&self, owner: &str) -> Option<&DropCount> {
        self.by_owner.get(owner).map(|record| &record.loss)
    }

    pub fn by_owner(&self) -> impl Iterator<Item = (&str, &DropCount)> {
        self.by_owner.iter().map(|(owner, record)| (owner.as_str(), &record.loss))
    }

    /// Who has lost something lately, and why.
    pub fn recent(&self, now: Tick) -> impl Iterator<Item = (&str, &'static str)> {
        let recent = self.by_owner.iter().filter(move |(_, record)| now < record.tick + RECENT);
        recent.map(|(owner, record)| (owner.as_str(), explain(record.loss.cause)))
    }
}

pub(super) fn explain(cause: DropCause) -> &'static str {
    match cause {
        DropCause::Full => "the outbox was full",
        DropCause::Refused => "the broker or server refused them",
        DropCause::Expired => "their session or channel had ended",
        DropCause::Handover => "the name has passed to someone else",
        DropCause::Unreadable => "the store could not give them back",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_a_trouble_for_an_hour_and_is_counted_across_restarts() {
        let (now, mut saved) = (Now::recorded(Timestamp::UNIX_EPOCH), Saved::default());
        let (mut outbox, mut changes) = (Outbox::new(Default::default(), 0), Changes::default());
        outbox.count_dropped("ada", DropCause::Full, 3);
        outbox.count_dropped("bob", DropCause::Handover, 4);
        let mut losses = Losses::restore(now.tick, &saved, &mut changes);
        losses.collect(now, &mut outbox);
        losses.save(&mut changes);
        saved.apply(&changes);

        let losses = Losses::restore(now.tick, &saved, &mut changes);
        let counts: Vec<_> = losses.by_owner().map(|(owner, loss)| (owner, loss.count)).collect();
        assert_eq!((losses.total(), counts), (7, vec![("ada", 3)]));
        assert_eq!([now.tick, now.tick + RECENT].map(|at| losses.recent(at).count()), [1, 0]);
    }
}
