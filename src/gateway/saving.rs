//! When a sensor that has crossed a bound is worth a write of its own.
//!
//! As a rule it is saved at once, so that a kill loses nothing. But a write costs a card some 9 KB,
//! and a sensor that flaps under `for` or `until` crosses a bound with each reading. Crossings that
//! notify nobody therefore draw on an allowance. The write that finds it empty marks the sensor as
//! *flapping*; from then on the sensor goes to disk with other writes, or once a minute, until it
//! has settled. A start that finds the mark knows that the last crossings may be missing.

use super::ids::{Map, Set};
use crate::allowance::{Allowance, Rate};
use crate::sensors::{PerSensor, SensorId};
use crate::time::{Span, Tick};

/// Writes that each sensor has to itself, so that no other's flapping can cost it its exactness.
const OWN_WRITES: Rate = Rate { per_day: 24, burst: 8 };
/// Writes for all sensors that have used up their own: about 25 MB a day.
const SHARED_WRITES: Rate = Rate { per_day: 2880, burst: 100 };
/// A flapping sensor has settled when it has crossed no bound for this long.
const SETTLED_AFTER: Span = Span::seconds(3);
/// The longest that a crossing stays unsaved.
const LONGEST_DELAY: Span = Span::minutes(1);
const REVIEW_EVERY: Span = Span::seconds(1);

#[derive(Default)]
pub(super) struct SavePolicy {
    own: PerSensor<Allowance>,
    shared: Allowance,
    /// With the time of each one's latest crossing.
    flapping: Map<SensorId, Tick>,
    /// The sensors that have crossed a bound since the last [`SavePolicy::select`].
    crossed: Set<SensorId>,
    /// The sensors whose crossings are being held back, and since when any has been.
    held: Set<SensorId>,
    held_since: Option<Tick>,
    last_review: Option<Tick>,
}

/// What the commit that is being made holds, apart from crossings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitContents {
    /// Nothing, so it takes place only for their sake.
    Empty,
    /// Records of the decoders, which may be there only because of a crossing.
    Incidental,
    /// Notifications, or records that cannot wait.
    Needed,
}

impl SavePolicy {
    pub fn note_crossing(&mut self, id: SensorId) {
        self.crossed.insert(id);
    }

    pub fn is_flapping(&self, id: SensorId) -> bool {
        self.flapping.contains_key(&id)
    }

    /// For a sensor whose record has the mark.
    pub fn restore_flapping(&mut self, now: Tick, id: SensorId) {
        self.flapping.insert(id, now);
    }

    pub fn is_holding_back(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn remove(&mut self, id: SensorId) {
        self.own.remove(id);
        self.flapping.remove(&id);
        self.crossed.remove(&id);
        self.held.remove(&id);
    }

    /// The sensors to write now. Any commit takes all that are held back, so that the sensors on
    /// disk always fit the alerts there.
    #[inline]
    pub fn select(&mut self, now: Tick, commit: CommitContents) -> Set<SensorId> {
        if self.crossed.is_empty() && self.flapping.is_empty() {
            return Set::default();
        }
        let mut is_due = commit != CommitContents::Empty;
        // One write serves all the sensors in it, so the shared allowance pays for it only once.
        let mut is_paid = commit == CommitContents::Needed;
        for id in self.crossed.drain() {
            self.held.insert(id);
            if let Some(last_crossing) = self.flapping.get_mut(&id) {
                *last_crossing = now;
                continue;
            }
            is_due = true;
            let own = self.own.get_or_insert_with(id, Allowance::default);
            if !is_paid && !own.try_spend(now, OWN_WRITES, 1) {
                is_paid = self.shared.try_spend(now, SHARED_WRITES, 1);
                self.flapping.extend((!is_paid).then_some((id, now)));
            }
        }
        is_due |= self.review(now);
        if self.held.is_empty() {
            return Set::default();
        }
        if !is_due && now - *self.held_since.get_or_insert(now) < LONGEST_DELAY {
            return Set::default();
        }
        if !is_due {
            self.shared.spend(now, SHARED_WRITES, 1);
        }
        self.held_since = None;
        std::mem::take(&mut self.held)
    }

    /// Takes the mark off the sensors that have settled, and returns whether there were any. Each
    /// pays for two writes: this one, and the one that may have to put the mark back.
    fn review(&mut self, now: Tick) -> bool {
        if self.last_review.is_some_and(|last| now - last < REVIEW_EVERY) {
            return false;
        }
        self.last_review = Some(now);
        let before = self.flapping.len();
        let settled = self.flapping.extract_if(|id, last_crossing| {
            let own = self.own.get_or_insert_with(*id, Allowance::default);
            now - *last_crossing >= SETTLED_AFTER
                && (own.try_spend(now, OWN_WRITES, 2)
                    || self.shared.try_spend(now, SHARED_WRITES, 2))
        });
        self.held.extend(settled.map(|(id, _)| id));
        self.flapping.len() < before
    }
}
