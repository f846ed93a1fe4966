//! Whom the notifications in a channel's queue may go to, as its configuration changes.
//!
//! An address that has worked belongs to a person, so what waits for it never goes to another. An
//! address that has never worked is taken for a typing mistake, and its successor gets the queue.
//! What waits for an address that has been replaced or removed is kept for an hour, in case the
//! change is undone.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::saved::{Namespace, Saved};
use crate::time::{Span, Tick};

/// A [`Destination`] for each queue, under the queue's name.
pub const NAMESPACE: Namespace = "channel";
const KEPT_FOR: Span = Span::hours(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    /// A hash of the address. There is none for a queue from format 1 of the store.
    address: Option<u64>,
    has_worked: bool,
    /// The address before this one, if messages are kept for it.
    former: Option<(u64, Kept)>,
    /// Set while the configuration lacks the channel.
    removed: Option<Kept>,
}

/// The messages up to a number are kept until a time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Kept {
    through: u64,
    until: Tick,
}

pub fn restore(saved: &Saved) -> BTreeMap<String, Destination> {
    saved.read(NAMESPACE).map(|(name, destination)| (name.to_owned(), destination)).collect()
}

impl Destination {
    /// The configuration names this address, and `last` is the number of the outbox's last message.
    /// Returns the numbers of messages that can now go nowhere.
    pub fn set(&mut self, now: Tick, address: u64, last: u64) -> Option<RangeInclusive<u64>> {
        // A channel that comes back with another address is another person's, worked or not.
        let is_personal = self.removed.take().is_some() || self.has_worked;
        let old = self.address.replace(address).filter(|old| *old != address)?;
        if let Some((_, kept)) = self.former.take_if(|(former, _)| *former == address) {
            self.has_worked = true;
            return is_personal.then_some(kept.through + 1..=last);
        }
        if !is_personal {
            return None;
        }
        self.has_worked = false;
        let displaced = self.former.replace((old, Kept { through: last, until: now + KEPT_FOR }));
        displaced.map(|(_, kept)| 0..=kept.through)
    }

    /// The configuration lacks the channel. Says whether that is new.
    pub fn remove(&mut self, now: Tick, last: u64) -> bool {
        let is_new = self.removed.is_none();
        self.removed.get_or_insert(Kept { through: last, until: now + KEPT_FOR });
        is_new
    }

    /// A message has arrived. Says whether it is the first at this address.
    pub fn worked(&mut self) -> bool {
        !std::mem::replace(&mut self.has_worked, true)
    }

    /// The present address may have the messages above this number.
    pub fn readable_after(&self) -> u64 {
        self.former.map_or(0, |(_, kept)| kept.through)
    }

    pub fn next_expiry(&self) -> Option<Tick> {
        let kept = self.former.map(|(_, kept)| kept).into_iter().chain(self.removed);
        kept.map(|kept| kept.until).min()
    }

    /// The number up to which messages have been kept long enough for the former address.
    pub fn expire_former(&mut self, now: Tick) -> Option<u64> {
        self.former.take_if(|(_, kept)| kept.until <= now).map(|(_, kept)| kept.through)
    }

    /// If the channel has been removed for good, the last number that was queued before that.
    pub fn ended(&self, now: Tick) -> Option<u64> {
        self.removed.filter(|kept| kept.until <= now).map(|kept| kept.through)
    }

    /// The queue has been emptied, so no former address has a claim on it.
    pub fn forget_former(&mut self) {
        self.former = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn working(address: u64) -> Destination {
        Destination { address: Some(address), has_worked: true, ..Default::default() }
    }

    #[test]
    fn an_address_that_worked_keeps_its_messages_and_gets_them_if_the_change_is_undone() {
        let mut destination = working(1);
        assert_eq!((destination.set(Tick(0), 2, 10), destination.readable_after()), (None, 10));
        assert_eq!((destination.set(Tick(0), 3, 15), destination.readable_after()), (None, 10));
        assert_eq!(destination.clone().expire_former(Tick(0) + KEPT_FOR), Some(10));
        assert_eq!((destination.set(Tick(0), 1, 20), destination), (None, working(1)));
    }

    #[test]
    fn what_waits_for_a_second_working_address_goes_to_neither_the_first_nor_a_third() {
        let mut destination = working(1);
        destination.set(Tick(0), 2, 10);
        destination.worked();
        assert_eq!(destination.clone().set(Tick(0), 1, 20), Some(11..=20));
        assert_eq!(destination.set(Tick(0), 3, 20), Some(0..=10));
        assert_eq!(destination.readable_after(), 20);
    }

    #[test]
    fn a_removed_channel_is_kept_for_an_hour_and_only_for_its_own_address() {
        let mut destination = Destination::default();
        destination.set(Tick(0), 1, 0);
        destination.remove(Tick(0), 10);
        assert_eq!([Tick(1), Tick(0) + KEPT_FOR].map(|at| destination.ended(at)), [None, Some(10)]);
        for (address, readable_after) in [(1, 0), (2, 12)] {
            let mut returned = destination.clone();
            returned.set(Tick(1), address, 12);
            assert_eq!(returned.readable_after(), readable_after);
        }
    }
}
