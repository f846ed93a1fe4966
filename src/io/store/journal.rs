//! The journal as it is kept in memory: all that was committed and that the tables lack.
//!
//! It is a window over the latest commits, which is folded into the tables from its old end, a
//! [`Slice`] at a time. A record that is written again, or a message that is delivered, while it is
//! in the window never reaches the tables.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use lz4_flex::block as lz4;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::batch::{Batch, Operation, read_operation};

/// An operation weighs its bytes and this much more, since even a short one costs a row's work.
const OPERATION_WEIGHT: usize = 64;
/// A commit is cut into pieces of about this weight.
const PIECE_WEIGHT: usize = 32 << 10;
/// A slice ends at this weight, or at this many changed rows. A commit may have to wait for one.
const SLICE_WEIGHT: usize = 256 << 10;
const SLICE_ROWS: usize = 256;
/// A journal up to this weight is left as it is.
pub(super) const WINDOW_WEIGHT: usize = 1 << 20;
/// Past this weight, folding no longer waits for anything.
pub(super) const MAX_WEIGHT: usize = 8 << 20;
/// Most of a storm is delivered in this time. Messages wait no longer, as the outbox holds them in
/// memory until they are folded.
const MESSAGES_WAIT: Duration = Duration::from_secs(2);
/// Sensors are saved again in this time.
const RECORDS_WAIT: Duration = Duration::from_secs(6 * 60);

/// Rises with each piece, also from one run to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct PieceId(pub i64);

/// A commit or a part of one, compressed. It is one row of the journal.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub id: PieceId,
    pub packed: Arc<[u8]>,
}

#[derive(Default)]
pub(super) struct Journal {
    held: VecDeque<Held>,
    last_id: PieceId,
    weight: Weight,
    /// The last piece that writes each record, by the hash of its shelf and key.
    last_writes: HashMap<u128, PieceId>,
    /// The messages that some piece removes.
    removed: HashSet<u64>,
}

struct Held {
    piece: Piece,
    weight: Weight,
    since: Instant,
}

#[derive(Clone, Copy, Default)]
struct Weight {
    all: usize,
    of_records: usize,
}

/// The oldest pieces, unpacked.
pub(super) struct Slice(Vec<(PieceId, Batch)>);

fn record_hash(shelf: &str, key: &str) -> u128 {
    xxh3_128_with_seed(key.as_bytes(), xxh3_64(shelf.as_bytes()))
}

impl Piece {
    fn pack(id: PieceId, operations: &[u8]) -> Piece {
        // Records and notifications repeat themselves so much that this spares most of the writing.
        Piece { id, packed: lz4::compress_prepend_size(operations).into() }
    }

    pub fn unpack(&self) -> Batch {
        Batch(lz4::decompress_size_prepended(&self.packed).unwrap_or_default())
    }
}

impl Slice {
    pub fn operations(&self) -> impl Iterator<Item = (PieceId, Operation<'_>)> {
        self.0.iter().flat_map(|(id, batch)| batch.operations().map(|operation| (*id, operation)))
    }

    pub fn last_id(&self) -> Option<PieceId> {
        self.0.last().map(|(id, _)| *id)
    }
}

impl Journal {
    /// Adds a commit, and returns its pieces. An empty one has one too.
    pub fn add<'a>(&'a mut self, batch: &Batch) -> impl Iterator<Item = &'a Piece> + use<'a> {
        let (before, mut rest) = (self.held.len(), &batch.0[..]);
        while self.held.len() == before || !rest.is_empty() {
            let (id, all) = (PieceId(self.last_id.0 + 1), rest);
            let weight = self.index(id, &mut rest, PIECE_WEIGHT);
            self.hold(Piece::pack(id, &all[..all.len() - rest.len()]), weight);
        }
        self.held.range(before..).map(|held| &held.piece)
    }

    /// Adds a piece that was made before.
    pub fn restore(&mut self, piece: Piece) {
        let weight = self.index(piece.id, &mut &piece.unpack().0[..], usize::MAX);
        self.hold(piece, weight);
    }

    /// Puts operations before all others.
    pub fn prepend(&mut self, batch: &Batch) {
        let first = self.pieces().next().map_or(self.last_id, |piece| piece.id);
        let earlier = Vec::from_iter(Journal::default().add(batch).cloned());
        let ids = (first.0 - earlier.len() as i64..).map(PieceId);
        let earlier = earlier.into_iter().zip(ids).map(|(piece, id)| Piece { id, ..piece });
        self.rebuild(earlier.chain(self.pieces().cloned()).collect());
    }

    /// Later pieces get higher ids than this.
    pub fn number_from(&mut self, id: PieceId) {
        self.last_id = self.last_id.max(id);
    }

    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = &Piece> {
        self.held.iter().map(|held| &held.piece)
    }

    pub fn weight(&self) -> usize {
        self.weight.all
    }

    pub fn removes(&self, number: u64) -> bool {
        self.removed.contains(&number)
    }

    /// Whether an operation of a piece would change tables that hold no message with a number above
    /// `highest`, in a way that no later piece undoes.
    pub fn matters(&self, piece: PieceId, operation: Operation, highest: u64) -> bool {
        match operation {
            Operation::Set { shelf, key, .. } => {
                self.last_writes.get(&record_hash(shelf, key)) == Some(&piece)
            }
            Operation::Enqueue(queued) => !self.removes(queued.number),
            Operation::Remove(number) => number <= highest,
            Operation::Log { .. } => false,
        }
    }

    /// When the next slice should be folded, if nothing more is added.
    pub fn fold_due(&self) -> Option<Instant> {
        let Weight { all, of_records } = self.weight;
        let wait = match (all, all - of_records) {
            (..=WINDOW_WEIGHT, _) => return None,
            (_, WINDOW_WEIGHT..) | (MAX_WEIGHT.., _) => MESSAGES_WAIT,
            _ => RECORDS_WAIT,
        };
        self.held.front().filter(|_| self.held.len() > 1).map(|oldest| oldest.since + wait)
    }

    /// What to fold next. The newest piece always stays, so that the next run knows its id.
    pub fn slice(&self, highest: u64) -> Slice {
        let (mut slice, mut weight, mut rows) = (Vec::new(), 0, 0);
        for held in self.held.range(..self.held.len().saturating_sub(1)) {
            let (id, batch) = (held.piece.id, held.piece.unpack());
            weight += held.weight.all;
            rows += batch.operations().filter(|it| self.matters(id, *it, highest)).count();
            slice.push((id, batch));
            if weight >= SLICE_WEIGHT || rows >= SLICE_ROWS {
                break;
            }
        }
        Slice(slice)
    }

    /// Lets go of a slice that has been folded.
    pub fn release(&mut self, slice: &Slice) {
        for (id, operation) in slice.operations() {
            match operation {
                Operation::Set { shelf, key, .. } if self.matters(id, operation, 0) => {
                    self.last_writes.remove(&record_hash(shelf, key));
                }
                Operation::Remove(number) => _ = self.removed.remove(&number),
                _ => {}
            }
        }
        for Held { weight, .. } in self.held.drain(..slice.0.len()) {
            self.weight.all -= weight.all;
            self.weight.of_records -= weight.of_records;
        }
        // The room that a storm needed is not kept.
        self.last_writes.shrink_to(2 * self.last_writes.len());
        self.removed.shrink_to(2 * self.removed.len());
    }

    /// Keeps only what [matters](Journal::matters), and the newest lines of the log. This bounds the
    /// journal while the disk takes nothing.
    pub fn compact(&mut self, highest: u64) {
        let mut log_bytes = 0;
        let compacted = self.pieces().rev().filter_map(|piece| {
            let batch = piece.unpack();
            let kept = Batch::from_iter(batch.operations().filter(|operation| match operation {
                Operation::Log { line, .. } => {
                    log_bytes += line.len();
                    log_bytes < MAX_WEIGHT
                }
                _ => self.matters(piece.id, *operation, highest),
            }));
            (!kept.is_empty() || piece.id == self.last_id).then(|| Piece::pack(piece.id, &kept.0))
        });
        let mut compacted = Vec::from_iter(compacted);
        compacted.reverse();
        self.rebuild(compacted);
    }

    fn rebuild(&mut self, pieces: Vec<Piece>) {
        *self = Journal { last_id: self.last_id, ..Journal::default() };
        pieces.into_iter().for_each(|piece| self.restore(piece));
    }

    /// Takes operations from the front of `rest` for one piece, until they weigh `limit`.
    fn index(&mut self, id: PieceId, rest: &mut &[u8], limit: usize) -> Weight {
        let mut weight = Weight::default();
        while weight.all < limit {
            let before = rest.len();
            let Some(operation) = read_operation(rest) else {
                *rest = &[];
                break;
            };
            let own = before - rest.len() + OPERATION_WEIGHT;
            weight.all += own;
            match operation {
                Operation::Set { shelf, key, .. } => {
                    weight.of_records += own;
                    self.last_writes.insert(record_hash(shelf, key), id);
                }
                Operation::Remove(number) => _ = self.removed.insert(number),
                Operation::Enqueue(_) | Operation::Log { .. } => {}
            }
        }
        weight
    }

    fn hold(&mut self, piece: Piece, weight: Weight) {
        self.number_from(piece.id);
        self.weight.all += weight.all;
        self.weight.of_records += weight.of_records;
        self.held.push_back(Held { piece, weight, since: Instant::now() });
    }
}
