//! A point, laid out for a search.

use super::{Attr, Key, MAX_ATTRS, Point};

/// A [`Point`] whose keys can be read without a branch.
#[derive(Debug)]
pub(super) struct Probe {
    present: u64,
    keys: [Key; MAX_ATTRS],
}

impl Probe {
    #[inline]
    pub fn load(&mut self, point: &Point) {
        for gone in Attr::each(self.present & !point.attrs()) {
            self.keys[gone.index()] = 0;
        }
        self.present = point.attrs();
        for (attr, key) in point.iter() {
            self.keys[attr.index()] = key;
        }
    }

    #[inline]
    pub fn attrs(&self) -> u64 {
        self.present
    }

    #[inline]
    pub fn has(&self, attr: Attr) -> bool {
        self.present >> attr.index() & 1 != 0
    }

    /// 0 unless it [has](Self::has) the attribute.
    #[inline]
    pub fn key(&self, attr: Attr) -> Key {
        self.keys[attr.index()]
    }
}

impl Default for Probe {
    fn default() -> Self {
        Self { present: 0, keys: [0; MAX_ATTRS] }
    }
}
