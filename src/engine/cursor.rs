//! The box around a point in which no bound lies, so that a move within it changes nothing.

use smallvec::SmallVec;

use super::intervals::Span;
use super::{Attr, Key, MAX_ATTRS, Point, Scope};

/// That box, for one point. It starts unbounded, and each scope that is searched narrows it.
#[derive(Debug)]
pub(super) struct QuietBox {
    /// The attributes that some condition tests.
    tested: u64,
    sides: [Span; MAX_ATTRS],
}

impl QuietBox {
    /// Makes the box unbounded in each attribute of `point`.
    pub fn reset(&mut self, point: &Point) {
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

impl Default for QuietBox {
    fn default() -> Self {
        Self { tested: 0, sides: [[0; 2]; MAX_ATTRS] }
    }
}

/// What [`Engine::changes_with`](super::Engine::changes_with) remembers about one moving point.
///
/// It notices new profiles and other scopes by itself, and never needs resetting. Use it with one engine only.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    /// How many inserts the engine had seen when the box was found. An insert may put a bound
    /// inside the box; a removal cannot, so removals are not counted.
    inserts: u64,
    attrs: u64,
    scopes: SmallVec<[Scope; 6]>,
    /// A bit for each position in a point's keys whose attribute some condition tests.
    places: u64,
    /// The box's extent in each of those attributes.
    sides: SmallVec<[Span; 4]>,
}

impl Cursor {
    /// Whether the remembered box is still valid and contains both points.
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
        quiet: &QuietBox,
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
