//! All that the portal keeps for one occupant.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::token::TokenHash;
use crate::profile::{EmailAddress, Preferences};

/// A further login displaces the one that has been unused for longest.
const MAX_DEVICES: usize = 8;
/// Of each [`Inviter`]. A further one displaces the oldest.
const MAX_INVITATIONS: usize = 4;
/// How long an unused device stays logged in. Browsers keep no cookie for longer.
pub const SESSION_LASTS: SignedDuration = SignedDuration::from_hours(400 * 24);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The id of the tenancy to which all of this belongs.
    pub(super) tenancy: u64,
    invitations: Vec<Invitation>,
    pub devices: Vec<Device>,
    /// The occupant's own choices. The `email` here is one that they have confirmed.
    pub preferences: Preferences,
    pub unconfirmed: Option<UnconfirmedAddress>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub token: TokenHash,
    pub expires: Timestamp,
    pub inviter: Inviter,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Inviter {
    Operator,
    /// Whoever typed the occupant's address into the portal, which a stranger can do too.
    Visitor,
}

/// A browser that is logged in.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub session: TokenHash,
    /// Such as "Android, Firefox".
    pub label: String,
    pub since: Timestamp,
    /// When it was last used, to within a day.
    pub used: Timestamp,
    pub push: Option<PushSubscription>,
}

/// As the browser's `PushSubscription.toJSON` gives it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PushSubscription {
    pub endpoint: String,
    pub keys: PushKeys,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PushKeys {
    pub p256dh: String,
    pub auth: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UnconfirmedAddress {
    pub address: EmailAddress,
    pub token: TokenHash,
    pub expires: Timestamp,
}

impl Account {
    pub(super) fn new(tenancy: u64) -> Account {
        Account { tenancy, ..Account::default() }
    }

    /// Every token that leads to this account.
    pub(super) fn tokens(&self) -> impl Iterator<Item = &TokenHash> {
        let invitations = self.invitations.iter().map(|invitation| &invitation.token);
        let sessions = self.devices.iter().map(|device| &device.session);
        invitations.chain(sessions).chain(self.unconfirmed.iter().map(|address| &address.token))
    }

    pub fn invite(&mut self, invitation: Invitation) {
        let is_alike = |other: &Invitation| other.inviter == invitation.inviter;
        if self.invitations.iter().filter(|other| is_alike(other)).count() >= MAX_INVITATIONS
            && let Some(oldest) = self.invitations.iter().position(is_alike)
        {
            self.invitations.remove(oldest);
        }
        self.invitations.push(invitation);
    }

    /// Uses an invitation up to log `device` in. Returns false if there is no valid one.
    pub fn accept_invitation(&mut self, token: &TokenHash, device: Device) -> bool {
        let is_valid = |it: &Invitation| it.token == *token && device.since < it.expires;
        let Some(index) = self.invitations.iter().position(is_valid) else { return false };
        self.invitations.remove(index);
        // A device that only receives pushes is in use, however long ago it was opened.
        self.devices.sort_by_key(|device| (device.push.is_some(), device.used));
        self.devices.drain(..self.devices.len().saturating_sub(MAX_DEVICES - 1));
        self.devices.push(device);
        true
    }

    pub fn device(&self, session: &TokenHash) -> Option<&Device> {
        self.devices.iter().find(|device| device.session == *session)
    }

    pub fn device_mut(&mut self, session: &TokenHash) -> Option<&mut Device> {
        self.devices.iter_mut().find(|device| device.session == *session)
    }

    /// Puts the address that was sent this token in force. Returns false if there is none.
    pub fn confirm_address(&mut self, now: Timestamp, token: &TokenHash) -> bool {
        let confirmed = self.unconfirmed.take_if(|it| it.token == *token && now < it.expires);
        confirmed.map(|it| self.preferences.email = Some(it.address)).is_some()
    }

    /// Ends every way in. That includes an address of their own, to which whoever found a lost
    /// phone could have a new link sent. Returns how many devices there were.
    pub fn shut_out(&mut self) -> usize {
        self.invitations.clear();
        (self.preferences.email, self.unconfirmed) = (None, None);
        std::mem::take(&mut self.devices).len()
    }
}
