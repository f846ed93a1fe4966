//! Who holds each occupant's name, and where they have lived.
//!
//! Everything personal is kept under a name, and a name such as `room-101` can pass to someone
//! else. This is the one place that decides when it has. A name has a new holder when
//!
//! - it has a new `name` with a new `moves_in` (see [`TenancyRecord`]),
//! - the operator says so with `occupant forget`,
//! - its accounts carry another `person` than before, or
//! - its tables are removed from the configuration and return with another webhook address.
//!
//! Tables that return as they were, a new home and a new address alone all keep the holder.
//!
//! The operator's files may lag behind a move or a handover. Whatever in them would then tell one
//! person about another's home is suspended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::tenancy::{HANDOVER_TAKES, Tenancy, TenancyRecord, Turn};
use crate::config::{Config, Webhook};
use crate::event::{Name, Zone};
use crate::profile::{Occupant, Profile, ProfileKey, Standing};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Now, Tick};

/// A [`Holder`] under each name.
const NAMESPACE: Namespace = "holder";
const MAX_FORMER_HOMES: usize = 16;
const MAX_REVOKED_LOGINS: usize = 64;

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

/// A digest of an account's salted password. The account gets another with each new password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoginId(pub u64);

/// All accounts of one occupant.
#[derive(Clone, Debug, Default)]
pub struct OccupantAccounts {
    pub owner: AccountOwner,
    pub logins: Vec<LoginId>,
}

/// The accounts that no longer work, though the accounts file may still have them.
#[derive(Debug, Default, PartialEq)]
pub struct LockOut {
    leavers: BTreeSet<Name>,
    /// Those of a name's earlier holders.
    revoked: BTreeMap<Name, Vec<LoginId>>,
}

/// Something in the operator's files that is out of force.
#[derive(Clone, Debug, PartialEq)]
pub enum Suspension {
    Profile {
        key: ProfileKey,
        former_home: Zone,
    },
    /// A webhook of this occupant still has the address of the name's last holder.
    Webhook(Name),
    /// This occupant's `email` is still that of the name's last holder.
    Email(Name),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Holder {
    listing: Listing,
    absence: Option<Absence>,
    /// A digest of the first webhook's last address that was known to be this person's.
    address: Option<u64>,
    /// When that replaced another.
    address_changed: Option<Tick>,
    /// The last holder's address, for as long as the configuration has it.
    leavers_address: Option<u64>,
    email: KnownAddress,
    /// By label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    further_webhooks: BTreeMap<String, KnownAddress>,
    has_had_account: bool,
    /// When the accounts last passed to a new person.
    accounts_passed: Option<Tick>,
    logins: Vec<LoginId>,
    revoked_logins: Vec<LoginId>,
    tenancy: TenancyRecord,
    person: Option<String>,
    home: Option<Zone>,
    /// Oldest first. They stay with the name, as do the profiles that may name them.
    former_homes: Vec<Zone>,
}

/// Digests of a name's `email`, or of a labelled webhook's address.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct KnownAddress {
    address: Option<u64>,
    changed: Option<Tick>,
    /// The last holder's, for as long as the configuration has it.
    leavers: Option<u64>,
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

    /// Takes in a configuration that is going into force, and takes out of it what is suspended.
    pub fn review_files(&mut self, now: Now, config: &mut Config) -> Vec<(Name, Turn)> {
        self.suspended.clear();
        let listed = config.occupants.named.keys().chain(config.webhooks.keys());
        let names: BTreeSet<_> = listed.chain(self.by_name.keys()).cloned().collect();
        let today = config.gateway.timezone.to_datetime(now.wall).date();
        let is_first_list = self.by_name.values().all(|holder| holder.last_home().is_none());
        let review = |name: Name| {
            let listed = config.occupants.named.get(&name);
            let turn = self.update(&name, |holder| {
                if is_first_list {
                    // These people have lived here all along, as far as no date says otherwise.
                    holder.home = listed.and_then(|occupant| occupant.home.clone());
                }
                let had_leavers = holder.leavers_address.or(holder.email.leavers).is_some();
                let known = holder.addresses();
                holder.relist(now.tick, Listing::of(&name, config));
                holder.email.update(now.tick, listed.and_then(email_digest));
                let webhooks = config.webhooks.get(&name).map_or(&[][..], Vec::as_slice);
                holder.note_labelled(now.tick, webhooks);
                let address = webhooks.first().map(|hook| hook.address_digest());
                let is_readdressed = holder.readdress(now.tick, address);
                let turn = holder.review_tenancy(now, today, listed);
                holder.keep_leavers_among(&known);
                if had_leavers {
                    // Replacing a leaver's address ends the last handover, and begins no other.
                    (holder.address_changed, holder.email.changed) = (None, None);
                }
                if !is_readdressed || turn == Some(Turn::IsOver) {
                    return turn;
                }
                holder.tenancy.pass_on(now, listed);
                Some(Turn::IsOver)
            });
            Some((name, turn?))
        };
        let turns = names.into_iter().filter_map(review).collect();
        self.enforce(config);
        turns
    }

    /// Takes in a new day.
    pub fn review_tenancies(&mut self, now: Now, config: &mut Config) -> Vec<(Name, Turn)> {
        let today = config.gateway.timezone.to_datetime(now.wall).date();
        let names = Vec::from_iter(self.names().cloned());
        let review = |name: Name| {
            let listed = config.occupants.named.get(&name);
            let turn = self.update(&name, |holder| holder.review_tenancy(now, today, listed))?;
            Some((name, turn))
        };
        let turns = names.into_iter().filter_map(review).collect();
        self.enforce(config);
        turns
    }

    /// Gives a name to whoever comes next.
    pub fn forget(&mut self, now: Now, name: &Name, config: &mut Config) {
        self.update(name, |holder| {
            holder.tenancy.pass_on(now, config.occupants.named.get(name));
            holder.retire_addresses(now.tick);
            holder.revoke_logins();
        });
        self.enforce(config);
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.by_name.keys()
    }

    pub fn tenancy(&self, name: &str, timezone: &TimeZone) -> Tenancy {
        self.by_name.get(name).map(|holder| holder.tenancy.tenancy(timezone)).unwrap_or_default()
    }

    /// Whether a later day can change any tenancy.
    pub fn is_waiting(&self, config: &Config) -> bool {
        let named = &config.occupants.named;
        self.by_name.iter().any(|(name, holder)| holder.tenancy.is_waiting(named.get(name)))
    }

    pub fn can_log_in(&self, name: &str) -> bool {
        let holder = self.by_name.get(name).filter(|it| it.tenancy.standing() != Standing::Left);
        holder.is_some_and(|it| it.logins.iter().any(|login| !it.revoked_logins.contains(login)))
    }

    pub fn lock_out(&self) -> LockOut {
        let mut lock_out = LockOut::default();
        for (name, holder) in &self.by_name {
            if holder.tenancy.standing() == Standing::Left {
                lock_out.leavers.insert(name.clone());
            } else if !holder.revoked_logins.is_empty() {
                lock_out.revoked.insert(name.clone(), holder.revoked_logins.clone());
            }
        }
        lock_out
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
        now: Now,
        accounts: BTreeMap<Name, OccupantAccounts>,
        config: &mut Config,
    ) -> Vec<Name> {
        let without = self.names().filter(|name| !accounts.contains_key(*name));
        for name in Vec::from_iter(without.cloned()) {
            self.update(&name, |holder| holder.logins.clear());
        }
        let has_new_holder = |(name, accounts): (Name, OccupantAccounts)| {
            let listed = config.occupants.named.get(&name);
            self.update(&name, |holder| holder.take_accounts(now, accounts, listed)).then_some(name)
        };
        let names = accounts.into_iter().filter_map(has_new_holder).collect();
        self.enforce(config);
        names
    }

    /// Forgets the suspensions of the profiles that are about to be judged again.
    pub fn lift_suspensions(&mut self, is_due: impl Fn(&ProfileKey) -> bool) {
        self.suspended.retain(|it| !matches!(it, Suspension::Profile { key, .. } if is_due(key)));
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
        if moved.is_empty() {
            return;
        }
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

    /// Tells the configuration who is away, and takes out of it the addresses that still lead to
    /// a name's last holder.
    fn enforce(&mut self, config: &mut Config) {
        let is_away =
            |it: &Holder| matches!(it.tenancy.standing(), Standing::Coming | Standing::Left);
        let away = self.by_name.iter().filter(|(_, holder)| is_away(holder));
        config.occupants.away = away.map(|(name, _)| name.clone()).collect();
        let mut suspended = Vec::new();
        config.webhooks.retain(|name, theirs| {
            let holder = self.by_name.get(name);
            let is_leavers = |it: &mut Arc<Webhook>| holder.is_some_and(|own| own.is_leavers(it));
            if theirs.extract_if(.., is_leavers).count() > 0 {
                suspended.push(Suspension::Webhook(name.clone()));
            }
            !theirs.is_empty()
        });
        for (name, occupant) in &mut config.occupants.named {
            let leavers = self.by_name.get(name).and_then(|holder| holder.email.leavers);
            if leavers.is_some() && leavers == email_digest(occupant) {
                occupant.preferences.email = None;
                suspended.push(Suspension::Email(name.clone()));
            }
        }
        // Nothing is sent to someone who has left, so the operator has nothing to put right.
        self.suspended.extend(suspended.into_iter().filter(|suspension| match suspension {
            Suspension::Webhook(name) | Suspension::Email(name) => {
                self.by_name[name].tenancy.standing() != Standing::Left
            }
            Suspension::Profile { .. } => true,
        }));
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
    fn last_home(&self) -> Option<&Zone> {
        self.home.as_ref().or(self.former_homes.last())
    }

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

    fn review_tenancy(&mut self, now: Now, today: Date, listed: Option<&Occupant>) -> Option<Turn> {
        let home = listed.and_then(|occupant| occupant.home.as_ref());
        // A row that was missing for a while and returns as it was is no move.
        let has_moved = home.is_some() && home != self.last_home();
        self.move_to(home);
        let turn = self.tenancy.review(now, today, listed, has_moved);
        // Accounts that have just passed on are the newcomer's, and so are the addresses by now.
        if turn == Some(Turn::IsOver) && !is_recent(self.accounts_passed.take(), now.tick) {
            self.retire_addresses(now.tick);
            self.revoke_logins();
        }
        turn
    }

    /// Returns whether the accounts show that someone else holds the name now.
    fn take_accounts(
        &mut self,
        now: Now,
        OccupantAccounts { owner: AccountOwner { person, is_new }, logins }: OccupantAccounts,
        listed: Option<&Occupant>,
    ) -> bool {
        let is_another = person.is_some() && person != self.person;
        let is_handover = is_another && (self.has_had_account || is_new);
        let has_just_passed = !self.has_had_account && !self.revoked_logins.is_empty();
        self.has_had_account |= logins.iter().any(|login| !self.revoked_logins.contains(login));
        (self.logins, self.person) = (logins, person.or(self.person.take()));
        if is_handover {
            self.tenancy.pass_on(now, listed);
        }
        if is_handover && !has_just_passed {
            self.accounts_passed = Some(now.tick);
            self.retire_addresses(now.tick);
        }
        is_handover
    }

    fn note_labelled(&mut self, now: Tick, webhooks: &[Arc<Webhook>]) {
        for label in webhooks.iter().filter_map(|webhook| webhook.label.clone()) {
            self.further_webhooks.entry(label).or_default();
        }
        for (label, known) in &mut self.further_webhooks {
            let webhook = webhooks.iter().find(|webhook| webhook.label.as_ref() == Some(label));
            known.update(now, webhook.map(|webhook| webhook.address_digest()));
        }
    }

    fn is_leavers(&self, webhook: &Webhook) -> bool {
        let further = self.further_webhooks.values().filter_map(|known| known.leavers);
        further.chain(self.leavers_address).any(|address| address == webhook.address_digest())
    }

    /// At a handover, marks the addresses as the leaver's, unless they were changed shortly before.
    fn retire_addresses(&mut self, now: Tick) {
        self.leavers_address =
            self.address.filter(|_| !is_recent(self.address_changed.take(), now));
        self.further_webhooks.values_mut().chain([&mut self.email]).for_each(|it| it.retire(now));
        // Tables that return after this must not count as a second handover.
        self.absence = None;
    }

    fn addresses(&self) -> Vec<u64> {
        let known = self.further_webhooks.values().chain([&self.email]);
        known.filter_map(|it| it.address).chain(self.address).collect()
    }

    /// An address that first comes with the newcomer's row was never the leaver's.
    fn keep_leavers_among(&mut self, earlier: &[u64]) {
        let known = self.further_webhooks.values_mut().chain([&mut self.email]);
        for leavers in known.map(|it| &mut it.leavers).chain([&mut self.leavers_address]) {
            leavers.take_if(|address| !earlier.contains(address));
        }
    }

    /// The next account is then the new holder's first, and no handover of its own.
    fn revoke_logins(&mut self) {
        self.revoked_logins.retain(|login| !self.logins.contains(login));
        self.revoked_logins.drain(..self.revoked_logins.len().saturating_sub(MAX_REVOKED_LOGINS));
        self.revoked_logins.extend(&self.logins);
        self.has_had_account = false;
    }
}

fn is_recent(step: Option<Tick>, now: Tick) -> bool {
    step.is_some_and(|at| now < at + HANDOVER_TAKES)
}

fn email_digest(occupant: &Occupant) -> Option<u64> {
    let address = occupant.preferences.email.as_ref()?.as_str().to_lowercase();
    Some(xxhash_rust::xxh3::xxh3_64(address.as_bytes()))
}

impl KnownAddress {
    fn retire(&mut self, now: Tick) {
        self.leavers = self.address.filter(|_| !is_recent(self.changed.take(), now));
    }

    fn update(&mut self, now: Tick, address: Option<u64>) {
        if address.zip(self.address).is_some_and(|(new, old)| new != old) {
            self.changed = Some(now);
        }
        self.leavers = self.leavers.filter(|_| self.leavers == address);
        self.address = address.or(self.address);
    }
}

impl LockOut {
    pub fn bars(&self, occupant: &str, login: LoginId) -> bool {
        self.leavers.contains(occupant)
            || self.revoked.get(occupant).is_some_and(|revoked| revoked.contains(&login))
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
            Suspension::Email(name) => write!(
                f,
                "no mail goes to {name}, as their `email` is that of the last person with this \
                 name; put in the new person's, or remove it"
            ),
        }
    }
}
