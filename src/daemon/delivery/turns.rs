//! Which occupant's queue sends its next message to the broker.
//!
//! Without a backlog, messages leave in the order in which they were made. With one, they leave in
//! rounds of one for each occupant, so that a storm holds up only those whom it concerns. A queue
//! that holds an urgent message goes first in each round, and sends many.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::io::outbox::{Outbox, QueueId, Reader};

/// More waiting messages than this are a backlog.
const BACKLOG: usize = 256;
const URGENT_PER_ROUND: u32 = 64;

#[derive(Default)]
pub(super) struct Turns {
    line: BTreeMap<Place, QueueId>,
    cursors: HashMap<QueueId, Cursor>,
    round: u64,
}

/// The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    round: u64,
    is_ordinary: bool,
    /// Of the queue's next message.
    number: u64,
}

#[derive(Default)]
struct Cursor {
    /// The number of the last message sent on this connection.
    sent: u64,
    sent_in_round: u32,
    /// The earliest round in which it may send again.
    round: u64,
    place: Option<Place>,
}

impl Turns {
    /// Gives a queue its place in line, if it has something to send.
    pub fn enter(&mut self, id: QueueId, outbox: &Outbox) {
        self.leave(id);
        let cursor = self.cursors.entry(id).or_default();
        let is_ordinary = !(has_backlog(outbox) && outbox.has_urgent(id, cursor.sent));
        let round = cursor.round.max(self.round);
        let next = outbox.next_number(id, cursor.sent);
        cursor.place = next.map(|number| Place { round, is_ordinary, number });
        self.line.extend(cursor.place.map(|place| (place, id)));
    }

    pub fn leave(&mut self, id: QueueId) {
        if let Some(place) = self.cursors.get_mut(&id).and_then(|cursor| cursor.place.take()) {
            self.line.remove(&place);
        }
    }

    /// The queue has been closed.
    pub fn forget(&mut self, id: QueueId) {
        self.leave(id);
        self.cursors.remove(&id);
    }

    /// The queue whose turn it is, and the number of the last message that it has sent.
    pub fn first(&self) -> Option<(QueueId, u64)> {
        let id = *self.line.values().next()?;
        Some((id, self.cursors.get(&id)?.sent))
    }

    pub fn sent(&mut self, id: QueueId, number: u64, outbox: &Outbox) {
        let cursor = self.cursors.entry(id).or_default();
        let Some(place) = cursor.place else { return };
        self.round = place.round;
        (cursor.sent, cursor.sent_in_round) = (number, cursor.sent_in_round + 1);
        if place.is_ordinary || cursor.sent_in_round >= URGENT_PER_ROUND {
            (cursor.round, cursor.sent_in_round) = (self.round + u64::from(has_backlog(outbox)), 0);
        }
        self.enter(id, outbox);
    }

    /// Starts every queue over from its oldest message, for a new connection.
    pub fn rewind(&mut self, outbox: &Outbox) {
        *self = Turns::default();
        outbox.queues(Reader::Broker).for_each(|(id, _)| self.enter(id, outbox));
    }
}

fn has_backlog(outbox: &Outbox) -> bool {
    outbox.depth(Reader::Broker).messages > BACKLOG
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::outbox::{Message, Rank};

    /// The occupants in the order in which they send, for messages made in this order.
    fn order(made: impl IntoIterator<Item = (String, Rank)>) -> Vec<String> {
        let (mut outbox, mut turns) = (Outbox::new(Default::default(), 1 << 30), Turns::default());
        for (occupant, rank) in made {
            let id = outbox.open(&format!("mqtt/{occupant}"), &occupant);
            let topic = occupant.into();
            outbox.push(id, Message { topic, payload: Default::default(), retain: false, rank });
        }
        outbox.stored(outbox.last_number());
        turns.rewind(&outbox);
        let next = || {
            let (id, after) = turns.first()?;
            let entry = outbox.next(id, after)?;
            turns.sent(id, entry.number, &outbox);
            Some(entry.message.topic.to_string())
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn without_a_backlog_the_order_is_that_of_making() {
        let names = ["ada", "ada", "bob", "ada", "eve", "bob"];
        let rank = |name| if name == "eve" { Rank::Urgent } else { Rank::Change };
        assert_eq!(order(names.map(|name| (name.to_owned(), rank(name)))), names);
    }

    #[test]
    fn a_storm_delays_others_by_one_round_and_an_urgent_message_not_at_all() {
        let storm = (0..10_000).map(|n| ((n % 100).to_string(), Rank::Change));
        let later = [("bob".to_owned(), Rank::Change), ("eve".to_owned(), Rank::Urgent)];
        let order = order(storm.chain(later));
        assert_eq!((&*order[0], &*order[101], order.len()), ("eve", "bob", 10_002));
    }
}
