//! Matches points against many conditions, which may come and go at any time.

mod condition;
mod intervals;
mod normalize;
mod point;
mod scan;

pub use condition::{Condition, Term, Test};
pub use intervals::Intervals;
pub use normalize::{Expr, MAX_DEPTH, MAX_INTERVALS, MAX_TERMS, TooComplex};
pub use point::Point;
pub use scan::Scan;
use serde::{Deserialize, Serialize};

/// A value of an attribute. The caller maps numbers, booleans and text to keys.
pub type Key = i64;

/// How many attributes there can be.
pub const MAX_ATTRS: usize = 64;

/// An attribute: a number below [`MAX_ATTRS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attr(pub u8);

impl Attr {
    /// Its bit in a mask of attributes; 0 if it is out of range.
    #[inline]
    pub fn bit(self) -> u64 {
        1u64.checked_shl(self.0.into()).unwrap_or(0)
    }

    /// The attributes in `mask`, lowest first.
    #[inline]
    pub fn each(mut mask: u64) -> impl Iterator<Item = Attr> + Clone {
        std::iter::from_fn(move || {
            let lowest = (mask != 0).then(|| Attr(mask.trailing_zeros() as u8));
            mask &= mask.wrapping_sub(1);
            lowest
        })
    }
}

/// A set of profiles that is asked as a whole: those of one room, say. Number them densely from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope(pub u32);

/// The caller's name for a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u32);

/// What a move from one point to another changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// The profiles that match now and did not before.
    pub entered: Vec<Id>,
    /// The profiles that matched before and do not now.
    pub left: Vec<Id>,
    /// Whether the move passed any bound of any condition in the scopes, or an attribute that one of them tests
    /// appeared or vanished, even if no match changed.
    pub crossed: bool,
}

impl Changes {
    /// Makes it say that nothing changed, keeping its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.entered.clear();
        self.left.clear();
        self.crossed = false;
    }
}

/// The matcher.
#[derive(Debug, Default)]
pub struct Engine {
    scopes: Vec<Scan>,
}

impl Engine {
    /// Adds a profile to a scope.
    pub fn insert(&mut self, scope: Scope, id: Id, condition: &Condition) {
        self.scopes.resize_with(self.scopes.len().max(scope.0 as usize + 1), Scan::default);
        self.scopes[scope.0 as usize].insert(scope, id, condition);
    }

    /// Removes a profile from a scope, and tells whether it was there.
    pub fn remove(&mut self, scope: Scope, id: Id, condition: &Condition) -> bool {
        self.scopes.get_mut(scope.0 as usize).is_some_and(|scan| scan.remove(scope, id, condition))
    }

    /// Appends the profiles in `scopes` that match `point`, each once for each scope, in no particular order.
    pub fn matches(&mut self, scopes: &[Scope], point: &Point, out: &mut Vec<Id>) {
        self.within(scopes).for_each(|scan| scan.matches(scopes, point, out));
    }

    /// Replaces `out` with what the move from `old` to `new` changes in `scopes`.
    pub fn changes(&mut self, scopes: &[Scope], old: &Point, new: &Point, out: &mut Changes) {
        out.clear();
        let mut part = Changes::default();
        for scan in self.within(scopes) {
            scan.changes(scopes, old, new, &mut part);
            out.entered.append(&mut part.entered);
            out.left.append(&mut part.left);
            out.crossed |= part.crossed;
        }
    }

    /// Appends the profiles in `scopes` that [cover](Condition::covers) `inner`.
    pub fn covering(&self, scopes: &[Scope], inner: &Condition, out: &mut Vec<Id>) {
        self.within(scopes).for_each(|scan| scan.covering(scopes, inner, out));
    }

    /// Appends the profiles in `scopes` that `outer` [covers](Condition::covers).
    pub fn covered_by(&self, scopes: &[Scope], outer: &Condition, out: &mut Vec<Id>) {
        self.within(scopes).for_each(|scan| scan.covered_by(scopes, outer, out));
    }

    /// How many profiles it holds, each counted once for each of its scopes.
    pub fn len(&self) -> usize {
        self.scopes.iter().map(Scan::len).sum()
    }

    /// Whether it holds no profile.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that it holds on the heap.
    pub fn memory_usage(&self) -> usize {
        self.scopes.capacity() * size_of::<Scan>()
            + self.len() * size_of::<(Scope, Id, Condition)>()
    }

    fn within<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = &'a Scan> {
        scopes.iter().filter_map(|scope| self.scopes.get(scope.0 as usize))
    }
}
