//! Who holds each occupant's name, and where they have lived.
//!
//! Everything personal is kept under a name, and a name such as `room-101` can pass to someone
//! else. This is the one place that decides when it has. A name has a new holder when
//!
//! - its accounts carry another `person` than before, or
//! - its tables are removed from the configuration and return with another webhook address.
//!
//! Tables that return as they were, a new home and a new address alone all keep the holder.
//!
//! The operator's files may lag behind a move or a handover. Whatever in them would then tell one
//! person about another's home is suspended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Webhook, Webhooks};
use crate::event::{Name, Zone};
use crate::profile::{Profile, ProfileKey};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Span, Tick};

/// A [`Holder`] under each name.
const NAMESPACE: Namespace = "holder";
const MAX_FORMER_HOMES: usize = 16;
/// Edits that are at most this far apart count as steps of one handover.
const HANDOVER_TAKES: Span = Span::hours(24);

#[derive(Default)]
pub(super) struct Holders {
    by_name: BTreeMap<Name, Holder>,
    suspended: Vec<Suspension>,
    unsaved: Changes,
}

/// What the accounts of one occupant say about the person who has them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct AccountOwner {
    /// An id that `eaves account add` makes up for each new person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// The person is new even if the name has never had an account.
    #[serde(rename = "new_person", skip_serializing_if = "std::ops::Not::not")]
    pub is_new: bool,
}

/// Something in the operator's files that is out of force.
#[derive(Clone, Debug, PartialEq)]
pub enum Suspension {
    Profile {
        key: ProfileKey,
        former_home: Zone,
    },
    /// This occupant's webhook still has the address of the name's last holder.
    Webhook(Name),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Holder {
    listing: Listing,
    absence: Option<Absence>,
    /// A digest of the last webhook address that was known to be this person's.
    address: Option<u64>,
    /// When that replaced another.
    address_changed: Option<Tick>,
    /// The last holder's address, for as long as the configuration has it.
    leavers_address: Option<u64>,
    has_had_account: bool,
    person: Option<String>,
    home: Option<Zone>,
    /// Oldest first. They stay with the name, as do the profiles that may name them.
    former_homes: Vec<Zone>,
}

/// The table through which the configuration knows a name, from the weakest to the strongest.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Listing {
    #[default]
    Unlisted,
    Webhook,
    Occupant,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Absence {
    Removed,
    /// The table came back then, and no address has yet shown whose it is.
    Returned(Tick),
}

impl Holders {
    pub fn restored(saved: &Saved) -> Holders {
        let named = |(name, holder): (&str, _)| Some((Name::new(name).ok()?, holder));
        Holders { by_name: saved.read(NAMESPACE).filter_map(named).collect(), ..Holders::default() }
    }

    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
    }

    /// Takes in a configuration that is going into force. Returns the names with a new holder.
    pub fn review_tables(&mut self, now: Tick, config: &Config) -> Vec<Name> {
        self.suspended.clear();
        let listed = config.occupants.named.keys().chain(config.webhooks.keys());
        let names: BTreeSet<_> = listed.chain(self.by_name.keys()).cloned().collect();
        let has_new_holder = |name: &Name| {
            self.update(name, |holder| {
                holder.move_to(config.occupants.home(name));
                holder.relist(now, Listing::of(name, config));
                holder.readdress(now, config.webhooks.get(name).map(|hook| hook.address_digest()))
            })
        };
        names.into_iter().filter(has_new_holder).collect()
    }

    /// Notes which tables an edit removes. It may be replaced before it ever goes into force.
    pub fn note_removals(&mut self, now: Tick, config: &Config) {
        for name in Vec::from_iter(self.by_name.keys().cloned()) {
            let listing = Listing::of(&name, config);
            if listing < self.by_name[&name].listing {
                self.update(&name, |holder| holder.relist(now, listing));
            }
        }
    }

    /// Takes in the accounts file. Returns the names with a new holder.
    pub fn review_accounts(
        &mut self,
        now: Tick,
        owners: BTreeMap<Name, AccountOwner>,
    ) -> Vec<Name> {
        let has_new_holder = |(name, owner): (Name, AccountOwner)| {
            self.update(&name, |holder| holder.take_account(now, owner)).then_some(name)
        };
        owners.into_iter().filter_map(has_new_holder).collect()
    }

    /// Takes out of the operator's `profiles` those that would tell an occupant about a home that
    /// they have left, and to which they have no grant.
    pub fn suspend_profiles(
        &mut self,
        config: &Config,
        profiles: &mut Vec<Arc<Profile>>,
        zone_of: &impl Fn(&Name) -> Option<Zone>,
    ) {
        let moved: foldhash::HashMap<_, _> = (self.by_name.iter())
            .filter(|(_, holder)| !holder.former_homes.is_empty())
            .map(|(name, holder)| (name.as_str(), (holder, config.occupants.grant(name))))
            .collect();
        let former_home_in = |profile: &Profile| {
            let (holder, grant) = moved.get(profile.key.occupant())?;
            let mut zones = profile.local_zones(zone_of).filter(|zone| !grant.covers(Some(zone)));
            zones.find_map(|zone| holder.former_homes.iter().find(|home| home.covers(&zone)))
        };
        profiles.retain(|profile| {
            let Some(former_home) = former_home_in(profile).cloned() else { return true };
            self.suspended.push(Suspension::Profile { key: profile.key.clone(), former_home });
            false
        });
    }

    /// Takes out the webhooks that still lead to a name's last holder.
    pub fn suspend_webhooks(&mut self, webhooks: &mut Webhooks) {
        let is_leavers = |name: &Name, webhook: &mut Arc<Webhook>| {
            let leavers = self.by_name.get(name).and_then(|holder| holder.leavers_address);
            leavers.is_some_and(|address| address == webhook.address_digest())
        };
        let names = webhooks.extract_if(.., is_leavers).map(|(name, _)| name);
        self.suspended.extend(names.map(Suspension::Webhook));
    }

    pub fn suspended(&self) -> &[Suspension] {
        &self.suspended
    }

    fn update<T>(&mut self, name: &Name, change: impl FnOnce(&mut Holder) -> T) -> T {
        let holder = self.by_name.entry(name.clone()).or_default();
        let before = holder.clone();
        let outcome = change(holder);
        if *holder != before {
            self.unsaved.put(NAMESPACE, name, holder);
        }
        outcome
    }
}

impl Listing {
    fn of(name: &Name, config: &Config) -> Listing {
        if config.occupants.named.contains_key(name) {
            Listing::Occupant
        } else if config.webhooks.contains_key(name) {
            Listing::Webhook
        } else {
            Listing::Unlisted
        }
    }
}

impl Holder {
    fn move_to(&mut self, home: Option<&Zone>) {
        if self.home.as_ref() != home {
            self.former_homes.extend(std::mem::replace(&mut self.home, home.cloned()));
            self.former_homes.retain(|former| Some(former) != home);
            self.former_homes.drain(..self.former_homes.len().saturating_sub(MAX_FORMER_HOMES));
        }
    }

    fn relist(&mut self, now: Tick, listing: Listing) {
        if listing < self.listing {
            self.absence = Some(Absence::Removed);
        } else if listing > self.listing && self.absence.is_some() {
            self.absence = Some(Absence::Returned(now));
        }
        self.listing = listing;
    }

    /// Returns whether the address shows that someone else holds the name now.
    fn readdress(&mut self, now: Tick, address: Option<u64>) -> bool {
        self.leavers_address = self.leavers_address.filter(|_| self.leavers_address == address);
        let has_just_returned = match self.absence {
            Some(Absence::Removed) => return false,
            Some(Absence::Returned(at)) => now < at + HANDOVER_TAKES,
            None => false,
        };
        let differs = has_just_returned && address != self.address;
        if differs && address.is_none() {
            return false;
        }
        if address.zip(self.address).is_some_and(|(new, old)| new != old) {
            self.address_changed = Some(now);
        }
        (self.absence, self.address) = (None, address.or(self.address));
        differs
    }

    /// Returns whether the account shows that someone else holds the name now.
    fn take_account(&mut self, now: Tick, AccountOwner { person, is_new }: AccountOwner) -> bool {
        let is_another = person.is_some() && person != self.person;
        let is_handover = is_another && (self.has_had_account || is_new);
        (self.has_had_account, self.person) = (true, person.or(self.person.take()));
        if is_handover {
            let is_newcomers =
                self.address_changed.take().is_some_and(|at| now < at + HANDOVER_TAKES);
            self.leavers_address = self.address.filter(|_| !is_newcomers);
            // Tables that return after this must not count as a second handover.
            self.absence = None;
        }
        is_handover
    }
}

impl std::fmt::Display for Suspension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Suspension::Profile { key, former_home } => write!(
                f,
                "{key} is suspended, as it watches {former_home}, where {0} no longer lives; write \
                 `zone = \"{{home}}\"` in it, or add that zone to {0}'s `zones`",
                key.occupant()
            ),
            Suspension::Webhook(name) => write!(
                f,
                "the webhook of {name} is suspended, as its `url` is that of the last person with \
                 this name; give it the new person's, or remove it"
            ),
        }
    }
}
