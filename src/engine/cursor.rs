//! The box around a point in which no bound lies, so that a move within it changes nothing.

use smallvec::SmallVec;

use super::intervals::Span;
use super::{Attr, Key, MAX_ATTRS, Point, Scope};

/// The box while it is being found: each scope narrows it.
#[derive(Debug)]
pub(super) struct Quiet {
    /// The attributes that some condition tests.
    tested: u64,
    sides: [Span; MAX_ATTRS],
}

impl Quiet {
    /// Starts again, from the box that holds everything with the attributes of `point`.
    pub fn open(&mut self, point: &Point) {
        self.tested = 0;
        for attr in Attr::each(point.attrs()) {
            self.sides[attr.index()] = [Key::MIN, Key::MAX];
        }
    }

    #[inline]
    pub fn narrow(&mut self, attr: Attr, low: Key, high: Key) {
        self.tested |= 1 << attr.index();
        let side = &mut self.sides[attr.index()];
        *side = [side[0].max(low), side[1].min(high)];
    }

    /// Whether `other` lies in this box, which is the one around `center`.
    pub fn holds(&self, center: &Point, other: &Point) -> bool {
        (center.attrs() ^ other.attrs()) & self.tested == 0
            && other.iter().all(|(attr, key)| {
                let [low, high] = self.sides[attr.index()];
                center.attrs() & attr.bit() == 0 || (low..=high).contains(&key)
            })
    }
}

impl Default for Quiet {
    fn default() -> Self {
        Self { tested: 0, sides: [[0; 2]; MAX_ATTRS] }
    }
}

/// What [`Engine::changes_with`](super::Engine::changes_with) remembers about one moving point.
///
/// It notices new profiles and other scopes by itself, and never needs resetting. Use it with one engine only.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    /// The number of inserts that the engine had seen. A removal only widens the true box.
    inserts: u64,
    attrs: u64,
    scopes: SmallVec<[Scope; 6]>,
    /// The places, among the keys of a point with `attrs`, of those that some condition tests.
    places: u64,
    /// One for each of those.
    sides: SmallVec<[Span; 4]>,
}

impl Cursor {
    #[inline]
    pub(super) fn holds(&self, inserts: u64, scopes: &[Scope], old: &Point, new: &Point) -> bool {
        let inside = |(&[low, high], Attr(place)): (&Span, Attr)| {
            let (from, to) = (old.keys()[usize::from(place)], new.keys()[usize::from(place)]);
            low <= from.min(to) && from.max(to) <= high
        };
        (self.inserts, self.attrs, self.attrs) == (inserts, old.attrs(), new.attrs())
            && self.sides.iter().zip(Attr::each(self.places)).all(inside)
            && self.scopes.iter().eq(scopes)
    }

    pub(super) fn remember(
        &mut self,
        inserts: u64,
        scopes: &[Scope],
        center: &Point,
        quiet: &Quiet,
    ) {
        (self.inserts, self.attrs, self.places) = (inserts, center.attrs(), 0);
        self.scopes.clear();
        self.scopes.extend_from_slice(scopes);
        self.sides.clear();
        for (place, attr) in
            Attr::each(self.attrs).enumerate().filter(|(_, attr)| quiet.tested & attr.bit() != 0)
        {
            self.places |= 1 << place;
            self.sides.push(quiet.sides[attr.index()]);
        }
    }
}
