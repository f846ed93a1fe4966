//! One call of an occupant who is logged in. It can reach only what is theirs.

use jiff::Timestamp;

use super::denial::Denial;
use crate::config::Config;
use crate::daemon::service::{Asker, Service};
use crate::event::Name;
use crate::locale::Locale;
use crate::profile::{Preferences, ProfileKey};
use crate::site::Request;
use crate::site::portal::{Account, Home, Limited, Recipe, TokenHash};

pub(in crate::daemon) struct Visit<'a, 'b> {
    pub(super) service: &'a mut Service<'b>,
    occupant: Name,
    session: TokenHash,
}

impl<'b> Service<'b> {
    pub fn visit(&mut self, session: TokenHash) -> Result<Visit<'_, 'b>, Denial> {
        let occupant = self.parts.site.resume_session(self.now, &session).ok_or(Denial::Unknown)?;
        self.asker = Asker::Occupant(occupant.clone());
        let requests = Limited::Requests(session.clone());
        let mut visit = Visit { service: self, occupant, session };
        visit.spend(requests, 1).map(|()| visit)
    }
}

impl Visit<'_, '_> {
    pub fn occupant(&self) -> &Name {
        &self.occupant
    }

    pub fn session(&self) -> &TokenHash {
        &self.session
    }

    pub fn now(&self) -> Timestamp {
        self.service.now.wall
    }

    pub fn config(&self) -> &Config {
        self.service.portal_config()
    }

    pub fn locale(&self) -> Locale {
        self.service.parts.site.locale(&self.occupant)
    }

    pub fn preferences(&self) -> Preferences {
        self.service.parts.site.preferences(&self.occupant)
    }

    pub fn account(&self) -> Account {
        self.service.parts.site.portal_account(&self.occupant).cloned().unwrap_or_default()
    }

    pub fn public_push_key(&self) -> Option<String> {
        Some(self.service.parts.site.portal_keys()?.public_push_key())
    }

    pub fn home(&self) -> Home {
        self.service.parts.site.home(self.service.now, &self.occupant)
    }

    pub fn key(&self, id: &Name) -> ProfileKey {
        ProfileKey::new(&self.occupant, id)
    }

    pub fn spend(&mut self, what: Limited, units: u32) -> Result<(), Denial> {
        let Service { now, parts, .. } = &mut *self.service;
        let is_admitted = parts.site.admit_visit(*now, &self.occupant, what, units);
        is_admitted.then_some(()).ok_or(Denial::TooOften)
    }

    pub fn request(&mut self, request: &Request) -> Result<(), Denial> {
        self.service.request_within_quota(&self.occupant, request)
    }

    /// Changes their account, within the quota of their requests. `text` is for the log.
    pub fn edit_account(
        &mut self,
        text: &str,
        edit: impl FnOnce(&mut Account),
    ) -> Result<(), Denial> {
        let Service { now, parts, .. } = &mut *self.service;
        if !parts.site.admit_request(*now, &self.occupant, None, 0) {
            return Err(Denial::TooOften);
        }
        parts.site.edit_portal_account(&self.occupant, edit);
        self.service.log_portal_change(&self.occupant, "settings", text);
        Ok(())
    }

    /// The text of the profile that these choices make, if they have room for it.
    pub fn profile_text(&self, id: &Name, recipe: &Recipe) -> Result<String, Denial> {
        let site = &self.service.parts.site;
        site.has_room_for(&self.key(id)).then_some(()).ok_or(Denial::Full)?;
        let rain_zone = recipe.in_rain.then(|| site.rain_zone(&self.occupant)).flatten();
        recipe.text(&self.config().gateway.schema, &self.locale(), rain_zone).ok_or(Denial::Invalid)
    }
}
