//! The one way in for commands, the page and requests over MQTT.
//!
//! ```text
//! control socket, page ─ Handle ─┐
//!                                ├─→ Service (who asks, and may they?) ─→ the site
//! a request over MQTT ─ answer ──┘
//! ```
//!
//! A [`Service`] lives for one call, between two batches of input. Each of its methods first names
//! what it concerns, and [`Asker::permit`] alone decides whether the asker may have that.

mod access;
mod error;
mod handle;
mod logging;
mod mqtt;
mod occupants;
#[cfg(feature = "portal")]
pub mod portal;
mod silences;
mod stored;
mod view;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use access::Asker;
pub use error::Error;
pub(super) use handle::{Calls, Handle};
pub(super) use mqtt::answer;
pub use occupants::{Contact, OccupantView};
pub(super) use view::View;
pub use view::{ProfileView, SensorList};

use super::delivery::Delivery;
use super::find::{Finder, Lookups};
use super::links::Links;
use super::logbook::Logbook;
use super::publisher::Publisher;
use super::status::Monitor;
use super::watchers::Watcher;
use crate::archive::Archive;
use crate::log::{Entry, Interface, OPERATOR, What};
use crate::site::{Request, Site};
use crate::time::Now;
use access::Subject;

/// The parts of the running gateway, which the loop lends for one call.
pub(super) struct Parts<'a> {
    pub site: &'a mut Site,
    pub delivery: &'a mut Delivery,
    pub publisher: &'a mut Publisher,
    pub links: Option<&'a mut Links>,
    pub lookups: &'a mut Lookups,
    pub monitor: &'a Monitor,
    pub logbook: &'a mut Logbook,
    pub archive: &'a Archive,
    #[cfg(feature = "web")]
    pub page: Option<&'a super::web::Memory>,
}

/// What the gateway keeps for an occupant.
#[derive(Debug, Serialize, Deserialize)]
pub struct Holdings {
    /// Of their own, in force or not.
    pub profiles: usize,
    pub pauses: usize,
    pub messages: usize,
    pub sessions: usize,
    /// Those that are logged in to the portal.
    #[serde(default)]
    pub devices: usize,
}

impl Holdings {
    pub fn is_empty(&self) -> bool {
        matches!(self, Holdings { profiles: 0, pauses: 0, messages: 0, sessions: 0, devices: 0 })
    }
}

pub(super) struct Service<'a> {
    asker: Asker,
    via: Interface,
    now: Now,
    parts: Parts<'a>,
}

impl<'a> Service<'a> {
    fn new(asker: Asker, via: Interface, now: Now, parts: Parts<'a>) -> Service<'a> {
        parts.logbook.begin_call(via);
        Service { asker, via, now, parts }
    }

    /// Logs what the asker has done, with their name and the way by which they came.
    fn log(&mut self, entry: Entry) {
        let who = match &self.asker {
            Asker::Operator => OPERATOR,
            Asker::Occupant(name) => name,
            Asker::Visitor => "visitor",
        };
        self.parts.delivery.log(&entry.by(who, self.via));
    }

    /// The whole site, to read.
    pub fn view(&self) -> Result<View<'_>, Error> {
        self.asker.permit(Subject::Site)?;
        Ok(View::new(self.now, &self.parts))
    }

    /// Saves, removes, pauses or acknowledges a profile.
    pub fn request(&mut self, request: &Request) -> Result<(), Error> {
        self.asker.permit(Subject::of(request))?;
        match &self.asker {
            Asker::Operator => self.parts.site.request(self.now, request),
            Asker::Occupant(name) => self.parts.site.request_of(self.now, name, request),
            Asker::Visitor => Err(access::LOG_IN.into()),
        }?;
        let timezone = &self.parts.site.gateway().settings().timezone;
        if let Some(entry) = logging::entry_for(request, self.now, timezone) {
            self.log(entry);
        }
        Ok(())
    }

    pub fn holdings(&self, occupant: &str) -> Result<Holdings, Error> {
        self.asker.permit(Subject::Occupant(occupant))?;
        let Parts { site, delivery, .. } = &self.parts;
        Ok(Holdings {
            devices: site.portal_account(occupant).map_or(0, |account| account.devices.len()),
            profiles: site.count_own_profiles(occupant),
            pauses: site.gateway().view().count_pauses(occupant),
            messages: delivery.count_waiting(occupant),
            sessions: delivery.count_sessions(occupant),
        })
    }

    pub fn forget_sensor(&mut self, key: &str) -> Result<(), Error> {
        self.asker.permit(Subject::Site)?;
        self.parts.site.forget_sensor(self.now, key)?;
        let entry = Entry::new(self.now.wall, What::Change, "The sensor was retired.");
        self.log(entry.with("action", "retired").with("sensor", key));
        Ok(())
    }

    /// For looking up sensors, here and on linked gateways.
    pub fn finder(&mut self) -> Result<Finder<'_>, Error> {
        self.asker.permit(Subject::Site)?;
        let Parts { site, links, lookups, .. } = &mut self.parts;
        Ok(Finder::new(self.now, site.gateway(), links.as_deref_mut(), lookups))
    }

    /// Has the windows that are not full look at the archive again.
    pub fn refill_windows(&mut self) -> Result<(), Error> {
        self.asker.permit(Subject::Site)?;
        self.parts.site.gateway_mut().want_past_again();
        Ok(())
    }

    /// Passes notifications to the watcher that it returns, for as long as that is kept.
    /// `only` is an occupant or a profile's key.
    pub fn watch(&mut self, only: Option<String>) -> Result<Arc<Watcher>, Error> {
        self.asker.permit(only.as_deref().map_or(Subject::Site, Subject::of_key))?;
        Ok(self.parts.publisher.watchers().add(only))
    }
}
