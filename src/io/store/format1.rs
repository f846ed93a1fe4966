//! The outbox and the journal of format 1, turned into today's operations.
//!
//! Format 1 had one lane for all that went to the broker, and retired a lane's messages up to a
//! number. It did not record whose a message was, nor its rank. It also kept names as they
//! were typed, where they are now [`canonical`].

use std::collections::BTreeMap;

use bytes::Buf;
use serde::Deserialize;

use super::batch::{Batch, Operation, Queued, read_field, read_operation, read_text};
use super::message::Rank;
use crate::text::canonical;

/// The shelves whose keys are made of names. Those of the others are topics and client ids.
#[rustfmt::skip]
const KEYED_BY_NAME: [&str; 12] = ["alert", "bound", "intake", "mark", "pause", "placed", "profile",
    "profile-ended", "remote-profiles", "report", "route", "sensor"];

fn needs_new_key(shelf: &str, key: &str) -> bool {
    canonical(key) != key && KEYED_BY_NAME.contains(&shelf)
}

#[derive(Default)]
pub(super) struct Conversion {
    /// The journal's records, and every message as it was added to its lane.
    operations: Batch,
    /// For each lane, the number up to which it was retired.
    retired: BTreeMap<String, u64>,
}

/// Of a notification. A reply has neither key.
#[derive(Default, Deserialize)]
struct Payload {
    occupant: String,
    kind: String,
}

impl Conversion {
    /// Takes in a row of the table of records, before the journal.
    pub fn record(&mut self, shelf: &str, key: &str, value: &[u8]) {
        if needs_new_key(shelf, key) {
            self.operations.push(Operation::Set { shelf, key, value: Some(value) });
        }
    }

    pub fn enqueue(&mut self, number: u64, lane: &str, topic: &str, payload: &[u8], retain: bool) {
        let (queue, owner, rank) = (lane, "", Rank::Ordinary);
        let queued = Queued { number, queue, owner, topic, payload, retain, rank };
        self.operations.push(Operation::Enqueue(queued));
    }

    /// Takes in the journal, as far as it can be read.
    pub fn replay(&mut self, mut journal: &[u8]) {
        while self.replay_one(&mut journal).is_some() {}
    }

    fn replay_one(&mut self, rest: &mut &[u8]) -> Option<()> {
        let tag = *rest.first()?;
        if !matches!(tag, b'E' | b'K' | b'R') {
            self.operations.push(read_operation(rest)?);
            return Some(());
        }
        rest.advance(1);
        let (number, lane) = (rest.try_get_u64_le().ok()?, read_text(rest)?);
        if tag == b'R' {
            let through = self.retired.entry(lane.to_owned()).or_default();
            *through = number.max(*through);
        } else {
            self.enqueue(number, lane, read_text(rest)?, read_field(rest)?, tag == b'K');
        }
        Some(())
    }

    pub fn finish(self) -> Batch {
        let (mut batch, mut renamed) = (Batch::default(), BTreeMap::new());
        for operation in self.operations.operations() {
            if let Operation::Set { shelf, key, value } = operation
                && needs_new_key(shelf, key)
            {
                renamed.insert((shelf, key), value);
                continue;
            }
            let Operation::Enqueue(old) = operation else {
                batch.push(operation);
                continue;
            };
            if self.retired.get(old.queue) >= Some(&old.number) {
                continue;
            }
            let Payload { occupant, kind } =
                serde_json::from_slice(old.payload).unwrap_or_default();
            let rank = match kind.as_str() {
                "reminder" => Rank::Reminder,
                "raised" | "cleared" | "lapsed" => Rank::Change,
                _ => Rank::Ordinary,
            };
            let own_queue = format!("mqtt/{occupant}");
            let queue = if old.queue.is_empty() { &own_queue } else { old.queue };
            let [queue, owner, topic] = &[queue, &occupant, old.topic].map(canonical);
            batch.push(Operation::Enqueue(Queued { queue, owner, topic, rank, ..old }));
        }
        for ((shelf, key), value) in renamed {
            batch.push(Operation::Set { shelf, key, value: None });
            if value.is_some() {
                batch.push(Operation::Set { shelf, key: &canonical(key), value });
            }
        }
        batch
    }
}
