//! Which QoS 1 messages have had their effect, for as long as the broker might send them again.
//!
//! A commit stores the receipts of all messages whose acknowledgement is not known to have
//! arrived, also of those that changed nothing: an old reading, delivered again before a newer one
//! that is then skipped, would undo it. A receipt is forgotten as soon as possible, since a broker
//! may give its packet id to a new message with the same payload, such as the next tip of a gauge.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::commit_log::Commit;
use crate::io::mqtt::Receipt;

/// Stands for the commit of a message whose effect is still being worked out.
const UNSEALED: Commit = Commit(u64::MAX);

pub(super) struct Receipts {
    /// This connection's messages whose acknowledgement is not known to have arrived, in order.
    open: VecDeque<Pending>,
    /// How many of them have been acknowledged.
    acknowledged: usize,
    /// The messages of earlier connections and runs whose acknowledgement is not known to have
    /// arrived.
    inherited: VecDeque<Fingerprint>,
    /// Whether the store holds a receipt that has been forgotten.
    outdated: bool,
}

struct Pending {
    receipt: Receipt,
    fingerprint: Option<Fingerprint>,
    /// The commit that must be on disk before the acknowledgement.
    commit: Commit,
}

#[derive(Clone, Copy)]
struct Fingerprint {
    /// Stands for sender, packet id, topic and payload.
    hash: u64,
    stored: bool,
    /// Whether its effect is in a batch.
    sealed: bool,
}

impl Receipts {
    pub fn new(stored: Vec<u64>) -> Receipts {
        let inherited =
            stored.into_iter().map(|hash| Fingerprint { hash, stored: true, sealed: true });
        Receipts {
            open: VecDeque::new(),
            acknowledged: 0,
            inherited: inherited.collect(),
            outdated: false,
        }
    }

    /// Notes a delivery, and says whether it is the first.
    pub fn is_new(&mut self, receipt: Receipt, topic: &str, payload: &[u8]) -> bool {
        let hash = receipt.sender.map(|sender| {
            let seed = u64::from(sender) << 16 | u64::from(receipt.packet_id);
            xxh3_64_with_seed(payload, xxh3_64_with_seed(topic.as_bytes(), seed)) >> 16
        });
        let known =
            (hash.filter(|_| receipt.may_be_duplicate)).and_then(|hash| self.find(hash, receipt));
        let fingerprint =
            known.or(hash.map(|hash| Fingerprint { hash, stored: false, sealed: false }));
        self.open.push_back(Pending { receipt, fingerprint, commit: UNSEALED });
        known.is_none()
    }

    fn find(&mut self, hash: u64, receipt: Receipt) -> Option<Fingerprint> {
        if let Some(at) = self.inherited.iter().position(|known| known.hash == hash) {
            return self.inherited.remove(at);
        }
        // NATS repeats a message on the live connection if its acknowledgement takes long. The
        // embedded broker, whose senders have other numbers than 0, finds such repeats itself.
        let mut live = self.open.iter().filter_map(|pending| pending.fingerprint);
        live.find(|known| known.hash == hash).filter(|_| receipt.sender == Some(0))
    }

    /// The effects of all messages so far are in `commit` or before it.
    pub fn seal(&mut self, commit: Commit) {
        for open in self.open.iter_mut().rev().take_while(|open| open.commit == UNSEALED) {
            open.commit = commit;
            open.fingerprint.iter_mut().for_each(|fingerprint| fingerprint.sealed = true);
        }
        let unsealed =
            self.inherited.iter_mut().rev().take_while(|fingerprint| !fingerprint.sealed);
        unsealed.for_each(|fingerprint| fingerprint.sealed = true);
    }

    /// Seals a message that was not handed out, since the loop will not end a batch for it.
    pub fn seal_last(&mut self, commit: Commit) {
        if self.open.iter().nth_back(1).is_none_or(|before| before.commit != UNSEALED)
            && let Some(last) = self.open.back_mut()
        {
            last.commit = commit;
        }
    }

    /// Whether some sender has lately wanted acknowledgements, and so would be slowed by a pause.
    pub fn are_in_use(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn are_awaited(&self) -> bool {
        self.acknowledged < self.open.len()
    }

    pub fn acknowledge(&mut self, on_disk: Commit, mut ack: impl FnMut(Receipt)) {
        while let Some(open) = self.open.get(self.acknowledged).filter(|o| o.commit <= on_disk) {
            ack(open.receipt);
            self.acknowledged += 1;
        }
    }

    /// The oldest acknowledgements have arrived. Says whether the store is now out of date.
    pub fn confirmed(&mut self, count: usize) -> bool {
        let count = count.min(self.acknowledged);
        self.acknowledged -= count;
        self.outdated |= self
            .open
            .drain(..count)
            .filter_map(|o| o.fingerprint)
            .any(|fingerprint| fingerprint.stored);
        self.outdated
    }

    pub fn disconnected(&mut self) {
        self.inherited.extend(self.open.drain(..).filter_map(|open| open.fingerprint));
        self.acknowledged = 0;
    }

    /// Says whether that leaves the store out of date.
    pub fn forget_inherited(&mut self) -> bool {
        let stored = self.inherited.drain(..).any(|fingerprint| fingerprint.stored);
        self.outdated |= stored;
        stored
    }

    /// The receipts to store, if they differ from the stored ones. A commit without effects only
    /// takes receipts away, or a stream of readings that change nothing would keep causing writes.
    pub fn for_commit(&mut self, has_effects: bool) -> Option<Vec<u64>> {
        let (mut changed, mut hashes) = (std::mem::take(&mut self.outdated), Vec::new());
        let open = self.open.iter_mut().filter_map(|open| open.fingerprint.as_mut());
        for fingerprint in self.inherited.iter_mut().chain(open) {
            if has_effects && fingerprint.sealed && !fingerprint.stored {
                (fingerprint.stored, changed) = (true, true);
            }
            hashes.extend(fingerprint.stored.then_some(fingerprint.hash));
        }
        changed.then_some(hashes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deliver(receipts: &mut Receipts, packet_id: u16, again: bool, payload: &str) -> bool {
        receipts.is_new(
            Receipt { packet_id, sender: Some(0), may_be_duplicate: again },
            "t",
            payload.as_bytes(),
        )
    }

    fn acknowledged(receipts: &mut Receipts, on_disk: u64) -> Vec<u16> {
        let mut ids = Vec::new();
        receipts.acknowledge(Commit(on_disk), |receipt| ids.push(receipt.packet_id));
        ids
    }

    #[test]
    fn an_acknowledgement_waits_for_its_commit() {
        let mut receipts = Receipts::new(vec![]);
        deliver(&mut receipts, 1, false, "quiet");
        receipts.seal(Commit(0));
        deliver(&mut receipts, 2, false, "hot");
        assert_eq!(acknowledged(&mut receipts, 0), [1]);
        receipts.seal(Commit(1));
        assert_eq!(acknowledged(&mut receipts, 0), [0; 0]);
        assert_eq!(acknowledged(&mut receipts, 1), [2]);
    }

    #[test]
    fn a_commit_covers_earlier_readings_that_changed_nothing_and_no_later_ones() {
        let mut receipts = Receipts::new(vec![]);
        deliver(&mut receipts, 1, false, "quiet");
        receipts.seal(Commit(0));
        acknowledged(&mut receipts, 0);
        deliver(&mut receipts, 2, false, "hot");
        receipts.seal(Commit(1));
        deliver(&mut receipts, 3, false, "being worked out");

        let mut restarted = Receipts::new(receipts.for_commit(true).unwrap());
        assert!(!deliver(&mut restarted, 1, true, "quiet"));
        assert!(!deliver(&mut restarted, 2, true, "hot"));
        assert!(deliver(&mut restarted, 3, true, "being worked out"));
    }

    #[test]
    fn a_repeat_on_the_live_connection_has_no_second_effect() {
        let mut receipts = Receipts::new(vec![]);
        let tips = [(1, false), (1, true), (2, true), (1, true)];
        let are_new = tips.map(|(id, again)| deliver(&mut receipts, id, again, "tip"));
        assert_eq!(are_new, [true, false, true, false]);
    }

    #[test]
    fn a_second_tip_under_the_same_packet_id_counts() {
        let mut receipts = Receipts::new(vec![]);
        deliver(&mut receipts, 1, false, "tip");
        receipts.seal(Commit(1));
        let stored = receipts.for_commit(true).unwrap();
        assert!(deliver(&mut Receipts::new(stored), 1, false, "tip"), "it has no DUP flag");

        acknowledged(&mut receipts, 1);
        assert!(receipts.confirmed(1));
        assert_eq!(receipts.for_commit(false), Some(vec![]));
        receipts.disconnected();
        assert!(deliver(&mut receipts, 1, true, "tip"), "the first was known to be done with");
    }
}
