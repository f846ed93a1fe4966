//! How much writing to the disk an occupant may cause, with their requests and their own profiles.
//!
//! Each profile has a small allowance to itself, and draws on its owner's beyond that. So a profile
//! that seldom speaks, such as a frost alarm, goes on however noisy the others are. All amounts are
//! estimates in kilobytes.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::allowance::{Allowance, Rate};
use crate::profile::ProfileKey;
use crate::time::{Span, Tick};

/// What a commit costs the card, however little it holds.
const COMMIT: u32 = 10;
/// A notification in the outbox, with its alert's record.
const NOTIFICATION: u32 = 1;

const OF_AN_OCCUPANT: Rate = Rate { per_day: 30_000, burst: 15_000 };
const OF_A_PROFILE: Rate = Rate { per_day: 100, burst: 40 };
/// So that an occupant in debt can still acknowledge, and remove a profile.
const OF_CALMING_REQUESTS: Rate = Rate { per_day: 3_000, burst: 1_500 };
/// How long a profile is held back after its owner's debt is paid, so that it has credit to run on.
const REST: Span = Span::hours(1);
/// The most occupants that are told apart. An open broker lets anyone make names up, so those
/// beyond it share one account.
const MAX_ACCOUNTS: usize = 100_000;

#[derive(Default)]
pub(super) struct WriteBudgets {
    occupants: HashMap<Box<str>, Account>,
    profiles: HashMap<ProfileKey, Allowance>,
    /// The profiles that are held back, and until when.
    held_back: BTreeMap<ProfileKey, Tick>,
}

#[derive(Default)]
struct Account {
    main: Allowance,
    requests: Allowance,
}

impl WriteBudgets {
    fn account(&mut self, occupant: &str) -> &mut Account {
        let has_room = self.occupants.len() < MAX_ACCOUNTS || self.occupants.contains_key(occupant);
        self.occupants.entry(if has_room { occupant } else { "" }.into()).or_default()
    }

    /// Charges for a request of this size and its reply. Returns false if it must be refused.
    /// While its sender is in debt, only a request that `is_calming` is let through.
    pub fn charge_request(
        &mut self,
        now: Tick,
        occupant: &str,
        bytes: usize,
        is_calming: bool,
    ) -> bool {
        // Its text is written twice: into the journal, then into its table.
        let (cost, account) = (COMMIT + (bytes / 512) as u32, self.account(occupant));
        account.main.try_spend(now, OF_AN_OCCUPANT, cost)
            || is_calming && account.requests.try_spend(now, OF_CALMING_REQUESTS, cost)
    }

    /// Charges for what a request has set off: notifications, and sensors that had to be saved.
    pub fn charge_effects(&mut self, now: Tick, occupant: &str, records: usize) {
        self.account(occupant).main.spend(now, OF_AN_OCCUPANT, NOTIFICATION * records as u32);
    }

    /// Charges for a new profile's own allowance, which would otherwise be free with each new name.
    pub fn charge_new_profile(&mut self, now: Tick, profile: &ProfileKey) {
        self.account(profile.occupant()).main.spend(now, OF_AN_OCCUPANT, OF_A_PROFILE.burst);
    }

    /// Charges for a profile's notifications in one commit, of which it shares the cost with
    /// `sharers` profiles in all. Returns false if it must now be held back.
    pub fn charge_notifications(
        &mut self,
        now: Tick,
        profile: &ProfileKey,
        count: u32,
        sharers: u32,
    ) -> bool {
        let cost = COMMIT.div_ceil(sharers) + NOTIFICATION * count;
        if self.profiles.entry(profile.clone()).or_default().try_spend(now, OF_A_PROFILE, cost) {
            return true;
        }
        let main = &mut self.account(profile.occupant()).main;
        main.spend(now, OF_AN_OCCUPANT, cost);
        let Some(paid) = main.in_debt_until(now) else { return true };
        self.held_back.insert(profile.clone(), paid + REST);
        false
    }

    pub fn is_held_back(&self, profile: &ProfileKey) -> bool {
        self.held_back.contains_key(profile)
    }

    /// The profiles that have been held back for long enough. Allowances that are full again are
    /// forgotten.
    pub fn release(&mut self, now: Tick) -> Vec<ProfileKey> {
        self.profiles.retain(|_, allowance| !allowance.is_full(now, OF_A_PROFILE));
        self.occupants.retain(|_, it| {
            !(it.main.is_full(now, OF_AN_OCCUPANT) && it.requests.is_full(now, OF_CALMING_REQUESTS))
        });
        self.held_back.extract_if(.., |_, until| *until <= now).map(|(key, _)| key).collect()
    }
}
