//! The days for which an occupant has their home and their grant.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// `moves_in` and `moves_out`. Both days belong to the stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stay {
    pub moves_in: Option<Date>,
    pub moves_out: Option<Date>,
}

/// How the holder of a name stands to the building.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// No table or row has the name. It may still have an account or a webhook.
    #[default]
    Unlisted,
    Coming,
    Present,
    Left,
}

impl Stay {
    pub fn has_dates(self) -> bool {
        self != Stay::default()
    }

    pub fn standing(self, today: Date) -> Standing {
        if self.moves_in.is_some_and(|first| today < first) {
            Standing::Coming
        } else if self.moves_out.is_some_and(|last| today > last) {
            Standing::Left
        } else {
            Standing::Present
        }
    }
}

impl std::fmt::Display for Stay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.moves_in, self.moves_out) {
            (Some(first), Some(last)) => write!(f, "from {first} to {last}"),
            (Some(first), None) => write!(f, "from {first}"),
            (None, Some(last)) => write!(f, "until {last}"),
            (None, None) => f.write_str("without dates"),
        }
    }
}

impl std::fmt::Display for Standing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Standing::Unlisted => "unlisted",
            Standing::Coming => "coming",
            Standing::Present => "present",
            Standing::Left => "left",
        })
    }
}
