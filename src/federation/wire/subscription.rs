//! What one gateway asks of the others. A subscription holds nothing of a profile but conditions.

use serde::{Deserialize, Serialize};

use super::scope::{GatewayId, Scope, Slot};
use crate::engine::{Condition, Key, Term, Test};

/// The most intervals in one test of a condition.
pub const MAX_INTERVALS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subscription {
    /// Every report of every shared sensor: event forwarding.
    All,
    /// Every report of a sensor that has this attribute. The attribute's rendezvous node asks this.
    Attribute(Slot),
    /// The reports in which a value passes between `key - 1` and `key`. With the least key, which
    /// nothing passes, this is [`Subscription::every_marker`].
    Bound { scope: Scope, slot: Slot, key: Key },
    /// The reports after which a condition of one term is true.
    Match { scope: Scope, condition: Condition },
}

impl Subscription {
    /// Asks for no report, but says that a `notify = "every"` profile names this attribute in this
    /// scope, so that its reports must count exactly once. No other subscription covers a marker,
    /// and it is sent on flooded links too. It has the form of a bound, which release 0.1 accepts.
    pub fn every_marker(scope: Scope, slot: Slot) -> Subscription {
        Self::Bound { scope, slot, key: Key::MIN }
    }

    pub fn is_marker(&self) -> bool {
        matches!(self, Self::Bound { key: Key::MIN, .. })
    }

    /// The gateway that it is about, which may be any.
    pub fn gateway(&self) -> GatewayId {
        match self {
            Self::All | Self::Attribute(_) => GatewayId::ANY,
            Self::Bound { scope, .. } | Self::Match { scope, .. } => scope.gateway,
        }
    }

    /// The slots that a report must have to match it, as a mask.
    pub fn required_slots(&self) -> u64 {
        match self {
            Self::All | Self::Bound { key: Key::MIN, .. } => 0,
            Self::Attribute(slot) | Self::Bound { slot, .. } => slot.bit(),
            Self::Match { condition, .. } => condition.attrs(),
        }
    }

    /// Whether it is within the limits of the format.
    pub fn is_well_formed(&self) -> bool {
        match self {
            Self::All => true,
            Self::Attribute(slot) | Self::Bound { slot, .. } => slot.bit() != 0,
            Self::Match { condition, .. } => {
                let is_small = |test: Test| test.ranges().len() <= MAX_INTERVALS;
                condition.terms().count() == 1
                    && condition.attrs() != 0
                    && condition.terms().flat_map(Term::tests).all(is_small)
            }
        }
    }
}
