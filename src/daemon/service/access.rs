//! Who is asking, and what they may see and do.

use crate::event::Name;
use crate::site::Request;

pub(super) const LOG_IN: &str = "log in first";

#[derive(Clone, Debug)]
pub enum Asker {
    /// Whoever can open the control socket, or gets past the page's guard.
    Operator,
    /// Whoever the broker lets publish on this occupant's topics, or has their session or link.
    Occupant(Name),
    /// Anyone who reaches the portal.
    Visitor,
}

/// What a call concerns.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// Any sensor, and any occupant.
    Site,
    /// This occupant's profiles and notifications.
    Occupant(&'a str),
}

impl Asker {
    /// The operator may see and do everything, and an occupant only what is their own. Which
    /// sensors a profile may watch depends on its occupant's grant, whoever sends it.
    pub(super) fn permit(&self, subject: Subject) -> Result<(), String> {
        match (self, subject) {
            (Asker::Operator, _) => Ok(()),
            (Asker::Occupant(asker), Subject::Occupant(owner)) if **asker == *owner => Ok(()),
            (Asker::Occupant(asker), _) => Err(format!("{asker} may ask only about their own")),
            (Asker::Visitor, _) => Err(LOG_IN.into()),
        }
    }
}

impl<'a> Subject<'a> {
    pub fn of(request: &'a Request) -> Subject<'a> {
        match request {
            Request::Put { profile, .. }
            | Request::Remove { profile }
            | Request::Acknowledge { profile, .. } => Subject::Occupant(profile.occupant()),
            Request::Pause { subject, .. } => Subject::of_key(subject),
        }
    }

    pub fn of_key(key: &'a str) -> Subject<'a> {
        Subject::Occupant(occupant_in(key))
    }
}

/// The occupant in `occupant` or `occupant/profile`.
pub(super) fn occupant_in(key: &str) -> &str {
    key.split_once('/').map_or(key, |(occupant, _)| occupant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_occupant_is_permitted_only_what_is_their_own() {
        let ada = Asker::Occupant(Name::new("ada").unwrap());
        for key in ["ada", "ada/warm"] {
            assert!(ada.permit(Subject::of_key(key)).is_ok());
        }
        for subject in [Subject::Site, Subject::of_key("adam/warm"), Subject::of_key("bo/ada")] {
            assert!(ada.permit(subject).is_err());
            assert!(Asker::Operator.permit(subject).is_ok());
        }
    }
}
