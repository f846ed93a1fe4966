//! Conditions in their normal form: alternatives (terms), each a set of keys for some attributes.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::intervals::{self, Span};
use super::normalize::{DraftTerm, MAX_REWORK, MAX_WORK, normalize};
use super::{Attr, Expr, Intervals, Key, MAX_ATTRS, Point, TooComplex};

/// A condition in normal form. Clones share their memory.
///
/// Expressions that differ only in order, repetition, nesting or redundant parts give equal conditions.
/// With serde it is a list of terms, each a list of `[attribute, [[low, high], ...]]`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Condition {
    /// The terms, one after another. A term is the number of words that follow, then its tests in the order
    /// of their attributes. A test is `intervals << 8 | attribute`, then the two ends of each interval.
    words: Arc<[Key]>,
}

impl Condition {
    /// Brings `expr` into normal form, or refuses it within a bounded number of steps.
    pub fn new(expr: &Expr) -> Result<Self, TooComplex> {
        normalize(expr, MAX_WORK).map(|terms| Self::pack(&terms))
    }

    fn pack(terms: &[DraftTerm]) -> Self {
        let mut words = smallvec::SmallVec::<[Key; 32]>::new();
        for term in terms {
            let start = words.len();
            words.push(0);
            for (attr, keys) in term {
                words.push((keys.spans().len() as Key) << 8 | Key::from(attr.0));
                words.extend_from_slice(keys.spans().as_flattened());
            }
            words[start] = (words.len() - start - 1) as Key;
        }
        Self { words: words.as_slice().into() }
    }

    /// Whether it is true of `point`. This is the definition that the engine is held to.
    #[inline]
    pub fn matches(&self, point: &Point) -> bool {
        self.terms().any(|term| term.matches(point))
    }

    /// Whether each term of `other` lies within a term of this one, so that whatever matches `other` matches this.
    ///
    /// It is never wrongly true. It misses only a term of `other` that takes several terms together to cover.
    pub fn covers(&self, other: &Self) -> bool {
        other.terms().all(|inner| self.terms().any(|outer| outer.covers(inner)))
    }

    /// Whether no point can match.
    pub fn is_never(&self) -> bool {
        self.words.is_empty()
    }

    /// The attributes that it tests, as a bit mask.
    pub fn attrs(&self) -> u64 {
        self.terms().fold(0, |mask, term| mask | term.attrs())
    }

    /// The alternatives, of which one must hold.
    #[inline]
    pub fn terms(&self) -> impl Iterator<Item = Term<'_>> + Clone {
        let mut rest = &*self.words;
        std::iter::from_fn(move || {
            let (&length, tail) = rest.split_first()?;
            let (words, tail) = tail.split_at(length as usize);
            rest = tail;
            Some(Term { words })
        })
    }

    /// The bounds of all its tests (see [`Test::bounds`]). One that several terms have is listed for each.
    pub fn bounds(&self) -> impl Iterator<Item = (Attr, Key)> + '_ {
        self.terms()
            .flat_map(Term::tests)
            .flat_map(|test| test.bounds().map(move |bound| (test.attr, bound)))
    }

    /// An expression whose normal form is this condition.
    pub fn to_expr(&self) -> Expr {
        let all = |term: Term<'_>| {
            Expr::All(term.tests().map(|test| Expr::Test(test.attr, test.intervals())).collect())
        };
        Expr::Any(self.terms().map(all).collect())
    }

    /// The same with attribute `n` as `attrs[n]`. Those must differ from each other.
    ///
    /// # Panics
    /// If it tests an attribute for which `attrs` has no entry.
    pub fn renumbered(&self, attrs: &[Attr]) -> Self {
        let renumbered = |term: Term<'_>| {
            let tests = term.tests().map(|it| (attrs[usize::from(it.attr.0)], it.intervals()));
            let mut tests = DraftTerm::from_iter(tests);
            tests.sort_unstable_by_key(|(attr, _)| *attr);
            tests
        };
        let mut terms = Vec::from_iter(self.terms().map(renumbered));
        terms.sort_unstable();
        Self::pack(&terms)
    }

    /// The bytes that it holds on the heap, which its clones share.
    pub fn memory_usage(&self) -> usize {
        2 * size_of::<usize>() + size_of_val(&*self.words)
    }
}

/// One alternative of a [`Condition`]: tests on different attributes, which must all hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term<'a> {
    words: &'a [Key],
}

impl<'a> Term<'a> {
    /// The term that has these [intervals](Self::intervals), kept in `words`.
    pub(super) fn assemble(
        intervals: impl Iterator<Item = (Attr, Key, Key)>,
        words: &'a mut Vec<Key>,
    ) -> Self {
        words.clear();
        let mut head = 0;
        for (attr, low, high) in intervals {
            if words.get(head).is_none_or(|&word| word as u8 != attr.0) {
                head = words.len();
                words.push(attr.0.into());
            }
            words[head] += 1 << 8;
            words.extend([low, high]);
        }
        Self { words }
    }

    /// The intervals of all its tests, sorted by attribute and key.
    pub(super) fn intervals(self) -> impl Iterator<Item = (Attr, Key, Key)> + 'a {
        self.tests()
            .flat_map(|test| test.spans.iter().map(move |&[low, high]| (test.attr, low, high)))
    }

    /// The tests, in the order of their attributes.
    #[inline]
    pub fn tests(self) -> impl Iterator<Item = Test<'a>> + Clone {
        let mut rest = self.words;
        std::iter::from_fn(move || {
            let (&head, tail) = rest.split_first()?;
            let (ends, tail) = tail.split_at((head >> 8) as usize * 2);
            rest = tail;
            Some(Test { attr: Attr(head as u8), spans: ends.as_chunks().0 })
        })
    }

    /// The attributes that it tests, as a bit mask.
    pub fn attrs(self) -> u64 {
        self.tests().fold(0, |mask, test| mask | test.attr.bit())
    }

    /// Whether it is true of `point`.
    #[inline]
    pub fn matches(self, point: &Point) -> bool {
        self.tests().all(|test| point.get(test.attr).is_some_and(|key| test.contains(key)))
    }

    /// Whether every point that matches `other` matches this.
    pub fn covers(self, other: Term<'_>) -> bool {
        let mut theirs = other.tests();
        self.tests().all(|ours| {
            theirs
                .find(|test| test.attr == ours.attr)
                .is_some_and(|test| intervals::includes(ours.spans, test.spans))
        })
    }
}

/// One test of a [`Term`]: the attribute has a value, and that is one of a set of keys, which is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test<'a> {
    /// The attribute that it tests.
    pub attr: Attr,
    pub(super) spans: &'a [Span],
}

impl<'a> Test<'a> {
    /// Whether it accepts `key`.
    #[inline]
    pub fn contains(self, key: Key) -> bool {
        intervals::contains(self.spans, key)
    }

    /// The intervals that it accepts, lowest first.
    pub fn ranges(self) -> impl ExactSizeIterator<Item = RangeInclusive<Key>> + 'a {
        self.spans.iter().map(|&[low, high]| low..=high)
    }

    /// The keys that it accepts.
    pub fn intervals(self) -> Intervals {
        self.ranges().collect()
    }

    /// The keys on which its verdict differs from that on the key just below, lowest first.
    /// A move between `a` and `b > a` passes the bound `c` when `a < c && c <= b`.
    pub fn bounds(self) -> impl Iterator<Item = Key> + 'a {
        intervals::bounds(self.spans)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.terms()).finish()
    }
}

impl fmt::Debug for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.tests().map(|test| (test.attr, test.spans))).finish()
    }
}

impl Serialize for Condition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let terms = self
            .terms()
            .map(|term| term.tests().map(|test| (test.attr.0, test.spans)).collect::<Vec<_>>());
        terms.collect::<Vec<_>>().serialize(serializer)
    }
}

/// What arrives is normalized afresh, and held to the limits on terms and intervals.
impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;

        let test = |(attr, spans): (u8, Vec<Span>)| {
            if usize::from(attr) >= MAX_ATTRS {
                return Err(D::Error::custom(format_args!(
                    "attribute {attr} is not below {MAX_ATTRS}"
                )));
            }
            if let Some([low, high]) = spans.iter().find(|[low, high]| low > high) {
                return Err(D::Error::custom(format_args!(
                    "the interval from {low} to {high} runs backwards"
                )));
            }
            Ok(Expr::Test(Attr(attr), spans.into_iter().map(|[low, high]| low..=high).collect()))
        };
        let terms = Vec::<Vec<_>>::deserialize(deserializer)?
            .into_iter()
            .map(|tests| tests.into_iter().map(test).collect::<Result<_, _>>().map(Expr::All))
            .collect::<Result<_, _>>()?;
        normalize(&Expr::Any(terms), MAX_REWORK)
            .map(|terms| Self::pack(&terms))
            .map_err(D::Error::custom)
    }
}
