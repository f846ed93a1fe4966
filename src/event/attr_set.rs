//! Attributes' numbers, and sets of them.

/// An attribute's index in the [`Schema`](super::Schema).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attr(pub u8);

/// A set of attributes, a bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AttrSet([u64; 4]);

impl Attr {
    /// Whether the engine, which has 64 dimensions, knows it under its own number.
    pub const fn is_dimension(self) -> bool {
        self.0 < 64
    }

    const fn word(self) -> usize {
        self.0 as usize / 64
    }

    const fn bit(self) -> u64 {
        1 << (self.0 % 64)
    }
}

impl AttrSet {
    pub const EMPTY: AttrSet = AttrSet([0; 4]);
    pub const ALL: AttrSet = AttrSet([u64::MAX; 4]);

    pub const fn of(attr: Attr) -> AttrSet {
        let mut words = [0; 4];
        words[attr.word()] = attr.bit();
        AttrSet(words)
    }

    /// The set in one of the engine's masks.
    pub const fn from_mask(mask: u64) -> AttrSet {
        AttrSet([mask, 0, 0, 0])
    }

    pub const fn from_words(words: [u64; 4]) -> AttrSet {
        AttrSet(words)
    }

    /// Its bits, the lowest attributes first.
    pub const fn words(self) -> [u64; 4] {
        self.0
    }

    pub const fn union(self, other: AttrSet) -> AttrSet {
        let (a, b) = (self.0, other.0);
        AttrSet([a[0] | b[0], a[1] | b[1], a[2] | b[2], a[3] | b[3]])
    }

    pub const fn intersection(self, other: AttrSet) -> AttrSet {
        let (a, b) = (self.0, other.0);
        AttrSet([a[0] & b[0], a[1] & b[1], a[2] & b[2], a[3] & b[3]])
    }

    pub const fn without(self, other: AttrSet) -> AttrSet {
        let (a, b) = (self.0, other.0);
        AttrSet([a[0] & !b[0], a[1] & !b[1], a[2] & !b[2], a[3] & !b[3]])
    }

    pub const fn intersects(self, other: AttrSet) -> bool {
        !self.intersection(other).is_empty()
    }

    pub const fn contains(&self, attr: Attr) -> bool {
        self.0[attr.word()] & attr.bit() != 0
    }

    pub const fn is_empty(self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    pub fn len(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline]
    pub fn insert(&mut self, attr: Attr) {
        self.0[attr.word()] |= attr.bit();
    }

    #[inline]
    pub fn remove(&mut self, attr: Attr) {
        self.0[attr.word()] &= !attr.bit();
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Attr> + Clone {
        std::iter::from_fn(move || {
            let (at, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
            let lowest = Attr(at as u8 * 64 + word.trailing_zeros() as u8);
            *word &= *word - 1;
            Some(lowest)
        })
    }
}

impl FromIterator<Attr> for AttrSet {
    fn from_iter<I: IntoIterator<Item = Attr>>(attrs: I) -> AttrSet {
        let mut set = AttrSet::EMPTY;
        attrs.into_iter().for_each(|attr| set.insert(attr));
        set
    }
}
