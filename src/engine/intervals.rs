//! Sets of keys. Every comparison, range and set test is one of these.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::Key;

/// The lowest and the highest key of an interval.
pub(super) type Span = [Key; 2];

/// A set of keys, held as closed intervals that are sorted and neither overlap nor touch.
/// The default is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Intervals(SmallVec<[Span; 1]>);

impl Intervals {
    /// From `low` to `high`, both included; empty if `low > high`.
    pub fn between(low: Key, high: Key) -> Self {
        Self::from_iter([low..=high])
    }

    /// `key` and everything above it.
    pub fn at_least(key: Key) -> Self {
        Self::between(key, Key::MAX)
    }

    /// `key` and everything below it.
    pub fn at_most(key: Key) -> Self {
        Self::between(Key::MIN, key)
    }

    /// Just these keys, given in any order.
    pub fn one_of(keys: impl IntoIterator<Item = Key>) -> Self {
        keys.into_iter().map(|key| key..=key).collect()
    }

    /// Every key that is not in this set.
    #[must_use]
    pub fn complement(&self) -> Self {
        let mut gaps = SmallVec::new();
        let mut next = Some(Key::MIN);
        for &[low, high] in &self.0 {
            gaps.extend(next.filter(|&start| start < low).map(|start| [start, low - 1]));
            next = high.checked_add(1);
        }
        gaps.extend(next.map(|start| [start, Key::MAX]));
        Self(gaps)
    }

    /// The keys that are in both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let (mut ours, mut theirs) = (self.spans(), other.spans());
        let mut both = SmallVec::new();
        while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs) {
            let (low, high) = (a[0].max(b[0]), a[1].min(b[1]));
            if low <= high {
                both.push([low, high]);
            }
            if a[1] < b[1] {
                ours = our_rest;
            } else {
                theirs = their_rest;
            }
        }
        Self(both)
    }

    /// Whether `key` is in the set.
    pub fn contains(&self, key: Key) -> bool {
        contains(&self.0, key)
    }

    /// Whether no key is in the set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The intervals, lowest first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RangeInclusive<Key>> + '_ {
        self.0.iter().map(|&[low, high]| low..=high)
    }

    pub(super) fn spans(&self) -> &[Span] {
        &self.0
    }
}

/// The union of intervals given in any order.
impl FromIterator<RangeInclusive<Key>> for Intervals {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<Key>>>(ranges: I) -> Self {
        let mut spans: SmallVec<[Span; 1]> = ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .map(|range| [*range.start(), *range.end()])
            .collect();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next[0] <= kept[1].saturating_add(1);
            if joins {
                kept[1] = kept[1].max(next[1]);
            }
            joins
        });
        Self(spans)
    }
}

#[inline]
pub(super) fn contains(spans: &[Span], key: Key) -> bool {
    match spans {
        &[[low, high]] => low <= key && key <= high,
        _ => spans
            .get(spans.partition_point(|span| span[1] < key))
            .is_some_and(|span| span[0] <= key),
    }
}

/// Whether every key of `inner` is in `outer`.
pub(super) fn includes(outer: &[Span], inner: &[Span]) -> bool {
    inner.iter().all(|&[low, high]| {
        outer.get(outer.partition_point(|span| span[1] < high)).is_some_and(|span| span[0] <= low)
    })
}

/// The keys whose membership differs from that of the key just below, lowest first.
pub(super) fn bounds(spans: &[Span]) -> impl Iterator<Item = Key> + '_ {
    spans
        .iter()
        .flat_map(|&[low, high]| [(low > Key::MIN).then_some(low), high.checked_add(1)])
        .flatten()
}
