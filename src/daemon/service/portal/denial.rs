//! Why the portal does not do what it is asked.

use crate::daemon::service::Error;

#[derive(Debug)]
pub enum Denial {
    /// No present occupant has this session, invitation or link. Why not is never told.
    Unknown,
    /// It does not exist, or is not theirs to see, which must look the same.
    NotFound,
    Invalid,
    /// A preview would cost too much.
    TooLarge,
    TooOften,
    /// They have as many profiles as are allowed.
    Full,
    /// The reason is in English, so the page does not show it.
    Refused(String),
    /// The change is in force, but the disk has refused it.
    Unsaved,
    Unavailable,
}

impl From<Error> for Denial {
    fn from(error: Error) -> Denial {
        match error {
            Error::Refused(reason) => Denial::Refused(reason),
            Error::Stopped => Denial::Unavailable,
        }
    }
}

impl From<std::io::Error> for Denial {
    fn from(error: std::io::Error) -> Denial {
        tracing::error!("the portal cannot answer: {error}");
        Denial::Unavailable
    }
}
