//! The log's entries for requests.

use jiff::tz::TimeZone;

use crate::gateway::PauseEnd;
use crate::log::{Entry, What};
use crate::site::Request;
use crate::time::Now;

/// For a request that has been carried out.
pub(super) fn entry_for(request: &Request, now: Now, timezone: &TimeZone) -> Option<Entry> {
    let change =
        |action, message| Entry::new(now.wall, What::Change, message).with("action", action);
    Some(match request {
        Request::Put { profile, text } => {
            change("saved", "The profile was saved.").profile(profile).with("text", text)
        }
        Request::Remove { profile } => {
            change("removed", "The profile was removed.").profile(profile)
        }
        Request::Pause { subject, end } => {
            let until = PauseEnd::parse(end, timezone).ok().map(|end| match end {
                PauseEnd::After(span) => now.at(now.tick + span).wall,
                PauseEnd::At(time) => time,
            });
            let entry = match until {
                Some(_) => Entry::new(now.wall, What::Pause, "Paused.").with("action", "paused"),
                None => Entry::new(now.wall, What::Pause, "Resumed.").with("action", "resumed"),
            };
            match subject.split_once('/') {
                Some((occupant, id)) => entry.occupant(occupant).with("profile", id),
                None => entry.occupant(subject),
            }
            .with("until", until)
        }
        // The core says which alerts that has taken, and the logbook follows it.
        Request::Acknowledge { .. } => return None,
    })
}
