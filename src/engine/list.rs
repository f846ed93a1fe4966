//! Terms in a flat list: those of a scope too small for a tree, or those added since a tree was built.

use wide::u64x2;

use super::cursor::QuietBox;
use super::probe::{Move, Probe};
use super::{Attr, Changes, Id, Key, Term};

/// One interval of one test. A term and its id, an *entry*, is a run of these in the order of the term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub low: Key,
    pub high: Key,
    pub id: Id,
    pub attr: Attr,
    /// On an entry's last piece, the number of its tests; otherwise [`Piece::NOT_LAST`].
    pub tests: u8,
}

impl Piece {
    const NOT_LAST: u8 = u8::MAX;

    fn is_last(&self) -> bool {
        self.tests != Self::NOT_LAST
    }

    /// Adds this piece's verdict to the `hits` of its entry, and tells whether that completes a match.
    /// A test's intervals are disjoint, so a term holds when it has as many hits as tests.
    #[inline]
    fn completes(&self, probe: Probe<'_>, hits: &mut u8) -> bool {
        let key = probe.key(self.attr);
        let total = *hits + u8::from(probe.has(self.attr) & (self.low <= key) & (key <= self.high));
        *hits = std::hint::select_unpredictable(self.is_last(), 0, total);
        total == self.tests
    }
}

/// Entries, one after another.
#[derive(Debug, Default)]
pub(super) struct List {
    pieces: Vec<Piece>,
}

impl List {
    /// Adds an entry given as intervals, of which there is at least one, sorted by attribute and key.
    pub fn push_intervals(&mut self, intervals: impl Iterator<Item = (Attr, Key, Key)>, id: Id) {
        let mut attrs = 0;
        for (attr, low, high) in intervals {
            attrs |= attr.bit();
            self.pieces.push(Piece { low, high, id, attr, tests: Piece::NOT_LAST });
        }
        if let Some(last) = self.pieces.last_mut() {
            last.tests = attrs.count_ones() as u8;
        }
    }

    pub fn push(&mut self, entry: &[Piece]) {
        // Most scopes hold a handful of profiles, for which doubling would waste a third of the memory.
        if self.pieces.len() < 32 {
            self.pieces.reserve_exact(entry.len());
        }
        self.pieces.extend_from_slice(entry);
    }

    pub fn remove(&mut self, entry: &[Piece]) -> bool {
        let found = (0..self.pieces.len()).rev().find(|&at| {
            self.pieces[at].id == entry[0].id
                && (at == 0 || self.pieces[at - 1].is_last())
                && self.pieces[at..].starts_with(entry)
        });
        let Some(at) = found else { return false };
        self.pieces.drain(at..at + entry.len());
        if self.pieces.len() < self.pieces.capacity() / 4 || self.pieces.is_empty() {
            self.pieces.shrink_to_fit();
        }
        true
    }

    pub fn clear(&mut self) {
        self.pieces.clear();
    }

    pub fn reserve(&mut self, pieces: usize) {
        self.pieces.reserve_exact(pieces);
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn entries(&self) -> impl Iterator<Item = &[Piece]> + Clone {
        self.pieces.split_inclusive(Piece::is_last)
    }

    #[inline]
    pub fn matches(&self, probe: Probe<'_>, out: &mut Vec<Id>) {
        let mut hits = 0;
        for piece in &self.pieces {
            if piece.completes(probe, &mut hits) {
                out.push(piece.id);
            }
        }
    }

    /// Adds what the move changes to `out`, and sets `out.crossed` if it passes a bound.
    #[inline(always)]
    pub fn changes(&self, step: &Move, out: &mut Changes) {
        // A bound lies between the old key and the new if subtracting it from them gives different
        // signs. An overflow can cause a false alarm, which `compare` rules out. It can hide a
        // crossing only in a move that says so.
        let sign_changes = |signs: u64x2, piece: &Piece| {
            let bounds = u64x2::from([piece.low as u64, piece.high as u64]) + u64x2::from([0, 1]);
            let keys = step.ordinals(piece.attr);
            let [from, to] = keys.to_array();
            signs | ((keys - bounds) ^ (u64x2::from([to, from]) - bounds))
        };
        if !self.pieces.is_empty() {
            let [lows, highs] = self.pieces.iter().fold(u64x2::default(), sign_changes).to_array();
            if ((lows | highs) as i64) < 0 || step.may_hide_crossing() {
                self.compare(step.from(), step.to(), out);
            }
        }
    }

    #[inline(never)]
    fn compare(&self, old: Probe<'_>, new: Probe<'_>, out: &mut Changes) {
        let passes = |piece: &Piece| {
            let (from, to) = (old.key(piece.attr), new.key(piece.attr));
            (from < piece.low) != (to < piece.low)
                || (from > piece.high) != (to > piece.high)
                || old.has(piece.attr) != new.has(piece.attr)
        };
        if !self.pieces.iter().any(passes) {
            return;
        }
        out.crossed = true;
        let (mut old_hits, mut new_hits) = (0, 0);
        for piece in &self.pieces {
            let (before, after) =
                (piece.completes(old, &mut old_hits), piece.completes(new, &mut new_hits));
            if before != after {
                std::hint::select_unpredictable(after, &mut out.entered, &mut out.left)
                    .push(piece.id);
            }
        }
    }

    /// Shrinks `quiet` until it holds none of these bounds.
    pub fn narrow(&self, probe: Probe<'_>, quiet: &mut QuietBox) {
        for piece in &self.pieces {
            let key = probe.key(piece.attr);
            let (low, high) = if key < piece.low {
                (Key::MIN, piece.low - 1)
            } else if key > piece.high {
                (piece.high + 1, Key::MAX)
            } else {
                (piece.low, piece.high)
            };
            quiet.narrow(piece.attr, low, high);
        }
    }

    /// Calls `visit` with each term and its id.
    pub fn each(&self, visit: &mut dyn FnMut(Term<'_>, &[Id])) {
        let mut words = Vec::new();
        for entry in self.entries() {
            visit(Term::assemble(intervals(entry), &mut words), &[entry[0].id]);
        }
    }

    pub fn memory_usage(&self) -> usize {
        self.pieces.capacity() * size_of::<Piece>()
    }
}

/// An entry's term, as its intervals.
pub(super) fn intervals(entry: &[Piece]) -> impl Iterator<Item = (Attr, Key, Key)> + '_ {
    entry.iter().map(|piece| (piece.attr, piece.low, piece.high))
}
