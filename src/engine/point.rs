//! The values that conditions are tested against.

use smallvec::SmallVec;

use super::{Attr, Key};

/// A value for each of some attributes: one sensor's state, say.
#[derive(Default, PartialEq, Eq)]
pub struct Point {
    present: u64,
    /// One key for each bit of `present`, in the order of the bits.
    keys: SmallVec<[Key; 6]>,
}

impl Point {
    /// The value of `attr`, if there is one.
    #[inline]
    pub fn get(&self, attr: Attr) -> Option<Key> {
        (self.present & attr.bit() != 0).then(|| self.keys[self.position(attr)])
    }

    /// Gives `attr` a value.
    ///
    /// # Panics
    /// If `attr` is not below [`MAX_ATTRS`](super::MAX_ATTRS).
    #[inline]
    pub fn set(&mut self, attr: Attr, key: Key) {
        assert!(attr.bit() != 0, "{attr:?} is out of range");
        let position = self.position(attr);
        if self.present & attr.bit() == 0 {
            self.present |= attr.bit();
            self.keys.insert(position, key);
        } else {
            self.keys[position] = key;
        }
    }

    /// Forgets the value of `attr`.
    pub fn unset(&mut self, attr: Attr) {
        if self.present & attr.bit() != 0 {
            self.keys.remove(self.position(attr));
            self.present &= !attr.bit();
        }
    }

    /// Forgets every value.
    pub fn clear(&mut self) {
        self.present = 0;
        self.keys.clear();
    }

    /// The attributes that have a value, as a bit mask.
    #[inline]
    pub fn attrs(&self) -> u64 {
        self.present
    }

    /// The values, in the order of their attributes.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Attr, Key)> + '_ {
        Attr::each(self.present).zip(self.keys.iter().copied())
    }

    #[inline]
    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    #[inline]
    fn position(&self, attr: Attr) -> usize {
        (self.present & (attr.bit() - 1)).count_ones() as usize
    }
}

impl Clone for Point {
    #[inline]
    fn clone(&self) -> Self {
        Self { present: self.present, keys: SmallVec::from_slice(&self.keys) }
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        self.present = source.present;
        if self.keys.len() == source.keys.len() {
            self.keys.copy_from_slice(&source.keys);
        } else {
            self.keys.clear();
            self.keys.extend_from_slice(&source.keys);
        }
    }
}

impl FromIterator<(Attr, Key)> for Point {
    fn from_iter<I: IntoIterator<Item = (Attr, Key)>>(values: I) -> Self {
        let mut point = Self::default();
        for (attr, key) in values {
            point.set(attr, key);
        }
        point
    }
}

impl std::fmt::Debug for Point {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
