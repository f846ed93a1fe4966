//! What the link in a message can do.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::denial::Denial;
use crate::daemon::service::{Asker, Service};
use crate::event::Name;
use crate::gateway::RaisedView;
use crate::locale::Locale;
use crate::site::Request;
use crate::site::portal::{Limited, LinkedAlert};
use crate::time::Span;

#[derive(Clone, Copy, PartialEq)]
pub enum LinkAction {
    Look,
    Acknowledge,
    Pause(Span),
}

/// How a link's alert stands, after the action.
pub struct LinkState {
    pub title: String,
    pub raised: Option<RaisedView>,
    /// Whether acknowledging has found it ended.
    pub has_ended: bool,
    pub is_pausable: bool,
    pub paused_until: Option<Timestamp>,
    pub locale: Locale,
    pub timezone: TimeZone,
    pub now: Timestamp,
}

impl Service<'_> {
    pub fn follow_link(&mut self, token: &str, action: LinkAction) -> Result<LinkState, Denial> {
        let (now, site) = (self.now, &mut *self.parts.site);
        let LinkedAlert { profile, alert } =
            site.linked_alert(now, token).ok_or(Denial::Unknown)?;
        let occupant = Name::lossy(profile.occupant());
        if !site.admit_visit(now, &occupant, Limited::Links, 1) {
            return Err(Denial::TooOften);
        }
        let (view, key) = (site.gateway().view(), profile.as_str());
        // A profile of their own may have the same id as the one that was escalated to them.
        let is_escalated =
            view.escalated_to(now, &occupant).iter().any(|it| it.alert == Some(alert));
        let is_pausable = !is_escalated && view.profile(key).is_some_and(|it| it.pausable);
        let paused_until = view.standing_of(now, key).1;
        self.asker = Asker::Occupant(occupant.clone());
        let mut has_ended = false;
        match action {
            LinkAction::Look => (),
            LinkAction::Acknowledge => {
                let (profile, alert) = (profile.clone(), Some(alert));
                let request = Request::Acknowledge { profile, alert, note: None };
                match self.request_within_quota(&occupant, &request) {
                    Err(Denial::Refused(_)) => has_ended = true,
                    outcome => outcome?,
                }
            }
            LinkAction::Pause(_) if !is_pausable => return Err(Denial::Invalid),
            // A link never shortens a pause.
            LinkAction::Pause(span) if paused_until >= Some(now.at(now.tick + span).wall) => (),
            LinkAction::Pause(span) => {
                let request = Request::Pause { subject: key.to_owned(), end: span.to_string() };
                self.request_within_quota(&occupant, &request)?;
            }
        }
        let site = &*self.parts.site;
        let locale = site.locale(&occupant);
        Ok(LinkState {
            title: locale.title(profile.id()),
            raised: site.raised_for(now, &occupant).find(|raised| raised.alert == Some(alert)),
            has_ended,
            is_pausable,
            paused_until: site.gateway().view().standing_of(now, key).1.filter(|_| is_pausable),
            locale,
            timezone: site.gateway().settings().timezone.clone(),
            now: now.wall,
        })
    }
}
