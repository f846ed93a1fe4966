//! The portal's part of the site: who may come in, on which devices, and what they have chosen.
//!
//! All of it belongs to a tenancy. It is out of force while its occupant is away, and is removed
//! when their name passes on.

mod account;
mod accounts;
mod home;
mod keys;
mod link;
mod recipe;
mod token;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;

pub use account::{
    Account, Device, Invitation, Inviter, PushSubscription, SESSION_LASTS, UnconfirmedAddress,
};
pub(super) use accounts::Accounts;
pub use accounts::{ExpiryNote, Limited};
pub use home::{Home, HomeProfile, HomeSensor};
pub use keys::PortalKeys;
pub use link::{AlertLink, AlertLinks, LinkedAlert};
pub use recipe::{READY, Recipe};
pub use token::{Token, TokenHash};

use super::Site;
use crate::event::Name;
use crate::profile::{EmailAddress, Standing};
use crate::time::Now;

/// A device's last use is stored this coarsely, so that looking costs the disk next to nothing.
const USE_NOTED_EVERY: SignedDuration = SignedDuration::from_hours(24);

impl Site {
    pub fn set_portal_keys(&mut self, keys: PortalKeys) {
        self.portal_keys = Some(Arc::new(keys));
    }

    /// There are none without a portal.
    pub fn portal_keys(&self) -> Option<&Arc<PortalKeys>> {
        self.portal_keys.as_ref()
    }

    /// What makes the links in an occupant's messages, if there is a portal to serve them.
    pub fn alert_links(&self, occupant: &Name) -> Option<AlertLinks> {
        let (portal, keys) = (self.config().portal.as_ref()?, self.portal_keys.clone()?);
        Some(AlertLinks { portal: portal.url.clone(), keys, tenancy: self.tenancy(occupant).id })
    }

    /// The alert of a link that is valid now.
    pub fn linked_alert(&self, now: Now, token: &str) -> Option<LinkedAlert> {
        let tenancy_of = |occupant: &str| self.tenancy(occupant).id;
        let alert = link::verify(token, self.portal_keys()?, now.wall, tenancy_of)?;
        (!self.config().occupants.is_away(alert.profile.occupant())).then_some(alert)
    }

    /// An occupant's account, if they have one and it is in force.
    pub fn portal_account(&self, occupant: &str) -> Option<&Account> {
        self.kept_account(occupant).filter(|_| self.is_present(occupant))
    }

    fn kept_account(&self, occupant: &str) -> Option<&Account> {
        self.portal.get(occupant).filter(|account| account.tenancy == self.tenancy(occupant).id)
    }

    /// Changes an occupant's account, which begins empty.
    pub fn edit_portal_account<T>(
        &mut self,
        occupant: &Name,
        edit: impl FnOnce(&mut Account) -> T,
    ) -> T {
        let new = || Account::new(self.tenancy(occupant).id);
        let mut account = self.kept_account(occupant).cloned().unwrap_or_else(new);
        let outcome = edit(&mut account);
        self.portal.put(occupant, account);
        outcome
    }

    /// The present occupant whose invitation, session or confirmation this is.
    pub fn portal_token_owner(&self, token: &TokenHash) -> Option<Name> {
        let owner = self.portal.owner_of(token)?;
        self.portal_account(owner).and(Name::new(owner).ok())
    }

    /// The occupant who is logged in with this session.
    pub fn resume_session(&mut self, now: Now, session: &TokenHash) -> Option<Name> {
        let occupant = self.portal_token_owner(session)?;
        let unused = now.wall.duration_since(self.portal.get(&occupant)?.device(session)?.used);
        if (USE_NOTED_EVERY..SESSION_LASTS).contains(&unused) {
            self.edit_portal_account(&occupant, |account| {
                account.device_mut(session).into_iter().for_each(|device| device.used = now.wall);
            });
        }
        (unused < SESSION_LASTS).then_some(occupant)
    }

    /// The present occupants who have this address from the operator, or have confirmed it. Each
    /// comes with its spelling there, as a mail server may tell capitals apart.
    pub fn occupants_at(&self, typed: &EmailAddress) -> BTreeMap<Name, EmailAddress> {
        let listed = self.config().occupants.named.iter();
        let listed = listed.map(|(name, occupant)| (name.as_str(), &occupant.preferences));
        let own = self.portal.iter().map(|(name, account)| (name, &account.preferences));
        let found = listed.chain(own).filter_map(|(name, preferences)| {
            let address = preferences.email.as_ref()?;
            let is_it = address.as_str().eq_ignore_ascii_case(typed.as_str());
            (is_it && self.is_present(name)).then(|| (Name::lossy(name), address.clone()))
        });
        found.collect()
    }

    /// Takes `units` from one of an occupant's allowances, if it has them.
    pub fn admit_visit(&mut self, now: Now, occupant: &str, what: Limited, units: u32) -> bool {
        self.portal.try_spend(now.tick, occupant, what, units)
    }

    pub fn expiry_note(&self, occupant: &Name, subscription: &PushSubscription) -> ExpiryNote {
        self.portal.expiry_note(occupant.clone(), subscription.clone())
    }

    /// The occupants whose channels must be set up anew, since the last call.
    pub fn take_rerouted(&mut self) -> BTreeSet<Name> {
        self.portal.take_rerouted()
    }

    fn is_present(&self, occupant: &str) -> bool {
        self.tenancy(occupant).standing == Standing::Present
    }
}
