//! Matches points against many conditions, which may come and go at any time.
//!
//! The engine knows only integer [keys](Key), [attributes](Attr), [scopes](Scope) and [ids](Id), and needs nothing
//! else from this crate. `docs/engine.md` explains how it works, and [`Scan`] defines what it computes.
//!
//! ```
//! use eaves::engine::{Attr, Changes, Condition, Engine, Expr, Id, Intervals, Point, Scope};
//!
//! const TEMPERATURE: Attr = Attr(0);
//! const HUMIDITY: Attr = Attr(1);
//! let (office, everywhere) = (Scope(0), Scope(1));
//!
//! let warm = Expr::Test(TEMPERATURE, Intervals::at_least(26));
//! let muggy = Condition::new(&Expr::All(vec![warm.clone(), Expr::Test(HUMIDITY, Intervals::at_least(65))]))?;
//! let warm = Condition::new(&warm)?;
//!
//! let mut engine = Engine::default();
//! engine.insert(office, Id(1), &warm);
//! engine.insert(everywhere, Id(2), &muggy);
//!
//! let noon = Point::from_iter([(TEMPERATURE, 27), (HUMIDITY, 50)]);
//! let mut ids = Vec::new();
//! engine.matches(&[office, everywhere], &noon, &mut ids);
//! assert_eq!(ids, [Id(1)]);
//!
//! let evening = Point::from_iter([(TEMPERATURE, 26), (HUMIDITY, 70)]);
//! let mut changes = Changes::default();
//! engine.changes(&[office, everywhere], &noon, &evening, &mut changes);
//! assert_eq!((changes.entered, changes.left), (vec![Id(2)], vec![]));
//!
//! ids.clear();
//! engine.covering(&[office], &muggy, &mut ids);
//! assert_eq!(ids, [Id(1)]);
//!
//! assert!(engine.remove(office, Id(1), &warm));
//! println!("{} profile in {} bytes", engine.len(), engine.memory_usage());
//! # Ok::<(), eaves::engine::TooComplex>(())
//! ```

#![warn(missing_docs)]

mod compound;
mod condition;
mod cursor;
mod forest;
mod intervals;
mod leaf;
mod list;
mod matcher;
mod normalize;
mod point;
mod probe;
mod scan;
mod split;
mod tree;

pub use condition::{Condition, Term, Test};
pub use cursor::Cursor;
pub use intervals::Intervals;
pub use matcher::Engine;
pub use normalize::{Expr, MAX_DEPTH, MAX_INTERVALS, MAX_TERMS, TooComplex};
pub use point::Point;
pub use scan::Scan;
use serde::{Deserialize, Serialize};

/// A value of an attribute. The caller maps numbers, booleans and text to keys.
pub type Key = i64;

/// How many attributes there can be.
pub const MAX_ATTRS: usize = 64;

/// An attribute: a number below [`MAX_ATTRS`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Attr(pub u8);

impl Attr {
    /// Its bit in a mask of attributes; 0 if it is out of range.
    #[inline]
    pub fn bit(self) -> u64 {
        1u64.checked_shl(self.0.into()).unwrap_or(0)
    }

    /// Its place in an array of [`MAX_ATTRS`], in a form that needs no bounds check.
    #[inline]
    fn index(self) -> usize {
        usize::from(self.0) % MAX_ATTRS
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
