//! How pressing a profile's notifications are, and who hears of an alert that nobody takes.

use serde::{Deserialize, Serialize};

use crate::event::Name;
use crate::time::Span;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    Urgent,
}

/// One entry of `escalate`, for one occupant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Step {
    /// Counted from the raising.
    pub after: Span,
    pub to: Name,
}

impl Priority {
    /// The priority of a profile that states none.
    pub fn implied_by(pausable: bool) -> Priority {
        if pausable { Priority::Normal } else { Priority::Urgent }
    }

    pub fn name(self) -> &'static str {
        match self {
            Priority::Low => "low",
            Priority::Normal => "normal",
            Priority::Urgent => "urgent",
        }
    }

    pub fn is_normal(&self) -> bool {
        *self == Priority::Normal
    }
}
