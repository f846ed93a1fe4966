//! Dividing a leaf that has grown too large, so that most points can skip one of the halves.

use super::leaf::{Leaf, weight};
use super::list::{List, Piece};
use super::probe::Probe;
use super::{Attr, Id, Key, MAX_ATTRS};

/// A rule is chosen from about this many entries.
const SAMPLE: usize = 256;

/// Which entries are on the inner side of a fork.
#[derive(Clone, Copy, Debug)]
pub(super) enum SplitRule {
    /// Those that accept the attribute only from `low` to `high`.
    Within { attr: Attr, low: Key, high: Key },
    /// Those whose hashed id is below this number, for entries too alike to divide by key. Entries
    /// whose hash equals it may be on either side.
    IdBelow(u32),
}

impl SplitRule {
    /// Divides `list`, of weight `total`, into the inner and the outer side, unless one would be under an eighth.
    pub fn divide_by_keys(list: &List, total: usize) -> Option<(Self, Leaf, Leaf)> {
        let rule = Self::choose(&list.entries().collect::<Vec<_>>())?;
        let (mut inner, mut outer) = (Leaf::default(), Leaf::default());
        for entry in list.entries() {
            if rule.takes(entry) { &mut inner } else { &mut outer }.insert(entry);
        }
        (inner.weight().min(outer.weight()) >= total / 8).then_some((rule, inner, outer))
    }

    /// Divides `list`, of weight `total`, into halves.
    pub fn divide_by_ids(list: &List, total: usize) -> (Self, Leaf, Leaf) {
        let mut entries: Vec<&[Piece]> = list.entries().collect();
        let (mut inner, mut outer) = (Leaf::default(), Leaf::default());
        entries.sort_unstable_by_key(|entry| hash_id(entry[0].id));
        let mut pivot = 0;
        for entry in entries {
            if inner.weight() + weight(entry) / 2 < total / 2 && outer.weight() == 0 {
                pivot = hash_id(entry[0].id);
                inner.insert(entry);
            } else {
                outer.insert(entry);
            }
        }
        (Self::IdBelow(pivot), inner, outer)
    }

    /// Whether a new `entry` goes to the inner side.
    pub fn takes(self, entry: &[Piece]) -> bool {
        match self {
            Self::Within { attr, low, high } => {
                let mut test = entry.iter().filter(|piece| piece.attr == attr);
                test.next().is_some_and(|first| {
                    low <= first.low && test.next_back().unwrap_or(first).high <= high
                })
            }
            Self::IdBelow(pivot) => hash_id(entry[0].id) < pivot,
        }
    }

    /// Whether `entry` may be on the inner side although new ones like it go to the outer.
    pub fn is_tie(self, entry: &[Piece]) -> bool {
        matches!(self, Self::IdBelow(pivot) if hash_id(entry[0].id) == pivot)
    }

    /// Whether anything on the inner side can match.
    #[inline]
    pub fn admits(self, probe: Probe<'_>) -> bool {
        match self {
            Self::Within { attr, low, high } => {
                probe.has(attr) && (low..=high).contains(&probe.key(attr))
            }
            Self::IdBelow(_) => true,
        }
    }

    /// The rule that lets points skip the most, supposing that they fall where the bounds are.
    fn choose(entries: &[&[Piece]]) -> Option<Self> {
        let sample = entries.iter().step_by(entries.len().div_ceil(SAMPLE));
        let size = sample.len();
        let mut ends: [[Vec<Key>; 2]; MAX_ATTRS] = std::array::from_fn(|_| Default::default());
        for test in sample.flat_map(|entry| entry.chunk_by(|a, b| a.attr == b.attr)) {
            let [lows, highs] = &mut ends[test[0].attr.index()];
            lows.push(test[0].low);
            highs.push(test[test.len() - 1].high);
        }
        let mut best = None;
        let mut best_gain = 0.0;
        for (attr, [mut lows, mut highs]) in Attr::each(u64::MAX).zip(ends) {
            lows.sort_unstable();
            highs.sort_unstable();
            let mut bounds: Vec<Key> = [&lows[..], &highs[..]].concat();
            bounds.retain(|&key| key != Key::MIN && key != Key::MAX);
            bounds.sort_unstable();
            let below = |keys: &[Key], low: Key| keys.partition_point(|&key| key < low);
            let above =
                |keys: &[Key], high: Key| keys.len() - keys.partition_point(|&key| key <= high);
            let from =
                lows.iter().map(|&low| (low, Key::MAX, below(&lows, low), below(&bounds, low)));
            let up_to = highs
                .iter()
                .map(|&high| (Key::MIN, high, above(&highs, high), above(&bounds, high)));
            for (low, high, left_out, skipping) in from.chain(up_to) {
                let share = (lows.len() - left_out) as f64 / size as f64;
                let gain = share * (skipping + 1) as f64 / (bounds.len() + 2) as f64;
                if (0.25..=0.75).contains(&share) && gain > best_gain {
                    (best, best_gain) = (Some(Self::Within { attr, low, high }), gain);
                }
            }
        }
        best
    }
}

/// Ids tend to arrive in ascending order. Unhashed, each new one would go to the same side of
/// every fork.
fn hash_id(id: Id) -> u32 {
    id.0.wrapping_mul(0x9E37_79B9)
}
