//! The life of one profile on one sensor.
//!
//! ```text
//! (none) ─when→ Blocked ─gates open→ Pending ─for→ Raised ─ending→ Blocked or (none)
//! ```

use crate::gateway::notification::{Kind, Reason};
use crate::time::{Span, Tick};

/// A profile has an alert for each sensor of which its `when` is true, or for which it is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alert {
    /// A `while` entry, `during` or a pause is in the way.
    Blocked,
    /// It holds, and `for` is running.
    Pending {
        due: Tick,
    },
    Raised {
        since: Tick,
        reminder: Tick,
    },
    /// Raised, with no reminder to come: the profile has no `repeat`, or the alert is acknowledged.
    RaisedWithoutReminder {
        since: Tick,
        acknowledged: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Cleared,
    Lapsed(Reason),
}

impl Alert {
    /// Raised at `since`. Its next reminder is the first that falls later than `after`.
    pub fn raised(since: Tick, repeat: Option<Span>, after: Tick) -> Alert {
        let Some(Span(repeat)) = repeat else {
            return Alert::RaisedWithoutReminder { since, acknowledged: false };
        };
        let sent = (after - since).0.max(0) / repeat.max(1);
        Alert::Raised { since, reminder: since + Span(repeat.saturating_mul(sent + 1)) }
    }

    pub fn raised_since(self) -> Option<Tick> {
        match self {
            Alert::Raised { since, .. } | Alert::RaisedWithoutReminder { since, .. } => Some(since),
            Alert::Blocked | Alert::Pending { .. } => None,
        }
    }

    pub fn due(self) -> Option<Tick> {
        match self {
            Alert::Pending { due } | Alert::Raised { reminder: due, .. } => Some(due),
            Alert::Blocked | Alert::RaisedWithoutReminder { .. } => None,
        }
    }

    /// Whether it has a record on disk. A blocked one follows from the sensor's values.
    pub fn is_stored(self) -> bool {
        self != Alert::Blocked
    }

    pub fn is_acknowledged(self) -> bool {
        matches!(self, Alert::RaisedWithoutReminder { acknowledged: true, .. })
    }
}

impl From<Ending> for Kind {
    fn from(ending: Ending) -> Kind {
        match ending {
            Ending::Cleared => Kind::Cleared,
            Ending::Lapsed(reason) => Kind::Lapsed(reason),
        }
    }
}
