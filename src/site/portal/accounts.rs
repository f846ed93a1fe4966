//! The portal's accounts, by name and by token.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};

use foldhash::HashMap;

use super::account::{Account, PushSubscription};
use super::token::TokenHash;
use crate::allowance::{Allowance, Rate};
use crate::event::Name;
use crate::saved::{Changes, Namespace, Saved};
use crate::time::Tick;

/// An [`Account`] under each name.
const NAMESPACE: Namespace = "portal";

#[derive(Default)]
pub(in crate::site) struct Accounts {
    by_name: HashMap<Arc<str>, Account>,
    by_token: HashMap<TokenHash, Arc<str>>,
    /// By occupant. Those that are full are left out.
    allowances: HashMap<Box<str>, Vec<(Limited, Allowance)>>,
    /// The occupants who are reached in another way than at the last call of `take_rerouted`.
    rerouted: BTreeSet<Name>,
    expiries: Expiries,
    unsaved: Changes,
}

/// The subscriptions that their push services have declared dead, on their way from the channels.
struct Expiries {
    sender: mpsc::Sender<(Name, PushSubscription)>,
    receiver: mpsc::Receiver<(Name, PushSubscription)>,
}

/// Lets a channel, on its own thread, have its subscription removed.
pub struct ExpiryNote {
    expiries: mpsc::Sender<(Name, PushSubscription)>,
    occupant: Name,
    subscription: PushSubscription,
}

impl Default for Expiries {
    fn default() -> Expiries {
        let (sender, receiver) = mpsc::channel();
        Expiries { sender, receiver }
    }
}

impl ExpiryNote {
    pub fn send(&self) {
        _ = self.expiries.send((self.occupant.clone(), self.subscription.clone()));
    }
}

/// What an occupant may have only so much of.
#[derive(PartialEq)]
pub enum Limited {
    /// Each device has its own, or a lost phone could keep its owner from logging it out.
    Requests(TokenHash),
    /// Sensors whose week is read from the archive, for a chart or a preview.
    History,
    /// Mails to confirm an address, which may be a stranger's.
    Confirmations,
    /// Mails with a new invitation.
    Invitations,
    /// Uses of the links in their messages, which others may have been forwarded.
    Links,
}

impl Limited {
    fn rate(&self) -> Rate {
        match self {
            Limited::Requests(_) | Limited::Links => Rate { per_day: 86_400, burst: 300 },
            Limited::History => Rate { per_day: 10_000, burst: 500 },
            Limited::Confirmations | Limited::Invitations => Rate { per_day: 6, burst: 3 },
        }
    }
}

impl Accounts {
    pub fn restored(saved: &Saved) -> Accounts {
        let mut accounts = Accounts::default();
        saved.read(NAMESPACE).for_each(|(name, account)| accounts.insert(name, account));
        accounts
    }

    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
    }

    pub fn get(&self, occupant: &str) -> Option<&Account> {
        self.by_name.get(occupant)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Account)> {
        self.by_name.iter().map(|(name, account)| (&**name, account))
    }

    pub fn owner_of(&self, token: &TokenHash) -> Option<&str> {
        self.by_token.get(token).map(|name| &**name)
    }

    pub fn put(&mut self, occupant: &Name, account: Account) {
        let before = self.remove(occupant).unwrap_or_default();
        if account != before {
            self.unsaved.put(NAMESPACE, occupant, &account);
        }
        let pushes = |account: &Account| {
            Vec::from_iter(account.devices.iter().filter_map(|device| device.push.clone()))
        };
        if account.preferences != before.preferences || pushes(&account) != pushes(&before) {
            self.rerouted.insert(occupant.clone());
        }
        self.insert(occupant, account);
    }

    /// Removes all that is kept for an occupant.
    pub fn forget(&mut self, occupant: &Name) {
        if self.remove(occupant).is_some() {
            self.unsaved.delete(NAMESPACE, occupant);
        }
        self.allowances.remove(occupant.as_str());
    }

    /// Takes `units` from an occupant's allowance, if it has them.
    pub fn try_spend(&mut self, now: Tick, occupant: &str, what: Limited, units: u32) -> bool {
        let theirs = self.allowances.entry(occupant.into()).or_default();
        theirs.retain(|(kind, allowance)| !allowance.is_full(now, kind.rate()));
        let earlier = theirs.extract_if(.., |(kind, _)| *kind == what).next();
        let mut allowance = earlier.map(|(_, allowance)| allowance).unwrap_or_default();
        let is_covered = allowance.try_spend(now, what.rate(), units);
        theirs.push((what, allowance));
        is_covered
    }

    pub fn expiry_note(&self, occupant: Name, subscription: PushSubscription) -> ExpiryNote {
        ExpiryNote { expiries: self.expiries.sender.clone(), occupant, subscription }
    }

    pub fn take_rerouted(&mut self) -> BTreeSet<Name> {
        while let Ok((occupant, expired)) = self.expiries.receiver.try_recv() {
            let Some(mut account) = self.get(&occupant).cloned() else { continue };
            for device in &mut account.devices {
                device.push.take_if(|subscription| *subscription == expired);
            }
            self.put(&occupant, account);
        }
        std::mem::take(&mut self.rerouted)
    }

    fn insert(&mut self, occupant: &str, account: Account) {
        let name: Arc<str> = occupant.into();
        self.by_token.extend(account.tokens().map(|token| (token.clone(), name.clone())));
        self.by_name.insert(name, account);
    }

    fn remove(&mut self, occupant: &str) -> Option<Account> {
        let account = self.by_name.remove(occupant)?;
        account.tokens().for_each(|token| _ = self.by_token.remove(token));
        Some(account)
    }
}
