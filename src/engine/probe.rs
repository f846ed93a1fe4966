//! Points, laid out for a search.

use wide::u64x2;

use super::{Attr, Key, Point};

/// A key as an unsigned number in the same order. On x86-64, adding up the results of unsigned
/// comparisons takes half the instructions that signed ones take.
#[inline(always)]
pub(super) fn ordinal(key: Key) -> u64 {
    (key ^ Key::MIN) as u64
}

/// One attribute's key before and after a move.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Values {
    /// Each key's [`ordinal`].
    exact: u64x2,
    /// Each key, rounded to an `f32`.
    rounded: [f32; 2],
}

impl Values {
    const MISSING: Self = Self { exact: u64x2::ZERO, rounded: [Key::MIN as f32; 2] };
}

/// A move from one point to another, whose keys can be read without a branch. Missing ones are [`Key::MIN`].
#[derive(Debug)]
pub(super) struct Move {
    /// The attributes of the old point and of the new one, as bit masks.
    present: [u64; 2],
    may_hide_crossing: bool,
    /// Indexed by attribute. There is an element for every `u8`, which saves a bounds check.
    values: [Values; 256],
}

impl Move {
    #[inline]
    pub fn load(&mut self, old: &Point, new: &Point) {
        let (mut rest, mut signs) = (new.attrs(), 0);
        for gone in Attr::each((self.present[0] | self.present[1]) & !rest) {
            self.values[usize::from(gone.0)] = Values::MISSING;
        }
        self.present = [old.attrs(), rest];
        if old.attrs() != rest {
            return self.load_differing_attrs(old, new);
        }
        for (&from, &to) in old.keys().iter().zip(new.keys()) {
            self.set(Attr(rest.trailing_zeros() as u8), from, to);
            rest &= rest.wrapping_sub(1);
            signs |= from ^ to;
        }
        self.may_hide_crossing = signs < 0;
    }

    #[cold]
    fn load_differing_attrs(&mut self, old: &Point, new: &Point) {
        for attr in Attr::each(old.attrs() | new.attrs()) {
            self.set(attr, old.get(attr).unwrap_or(Key::MIN), new.get(attr).unwrap_or(Key::MIN));
        }
        self.may_hide_crossing = true;
    }

    #[inline(always)]
    fn set(&mut self, attr: Attr, from: Key, to: Key) {
        let values = &mut self.values[usize::from(attr.0)];
        values.exact = u64x2::from([from as u64, to as u64]) ^ u64x2::splat(ordinal(0));
        values.rounded[0] = from as f32;
        values.rounded[1] = to as f32;
    }

    #[inline(always)]
    pub fn from(&self) -> Probe<'_> {
        Probe { of: self, is_new: false }
    }

    #[inline(always)]
    pub fn to(&self) -> Probe<'_> {
        Probe { of: self, is_new: true }
    }

    /// The [`ordinal`] of the key before and of the key after.
    #[inline(always)]
    pub fn ordinals(&self, attr: Attr) -> u64x2 {
        self.values(attr).exact
    }

    #[inline(always)]
    fn values(&self, attr: Attr) -> &Values {
        &self.values[usize::from(attr.0)]
    }

    /// Whether an attribute appears or vanishes, or a key changes its sign. The quick test in
    /// `List::changes` can miss a crossed bound only in such a move.
    #[inline(always)]
    pub fn may_hide_crossing(&self) -> bool {
        self.may_hide_crossing
    }
}

impl Default for Move {
    fn default() -> Self {
        Self { present: [0; 2], may_hide_crossing: false, values: [Values::MISSING; _] }
    }
}

/// One of the two points of a [`Move`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Probe<'a> {
    of: &'a Move,
    is_new: bool,
}

impl Probe<'_> {
    #[inline(always)]
    pub fn attrs(self) -> u64 {
        self.of.present[usize::from(self.is_new)]
    }

    #[inline(always)]
    pub fn has(self, attr: Attr) -> bool {
        self.attrs() >> attr.index() & 1 != 0
    }

    #[inline(always)]
    pub fn key(self, attr: Attr) -> Key {
        self.ordinal(attr) as Key ^ Key::MIN
    }

    #[inline(always)]
    pub fn ordinal(self, attr: Attr) -> u64 {
        self.of.values(attr).exact.as_array()[usize::from(self.is_new)]
    }

    /// The key, rounded.
    #[inline(always)]
    pub fn rounded(self, attr: Attr) -> f32 {
        self.of.values(attr).rounded[usize::from(self.is_new)]
    }
}
