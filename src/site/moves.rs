//! Moving in and out: what the site does when an edit, or a new day, changes who lives here.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

use super::Site;
use super::admission::waiting_for_own_past;
use super::core::Core;
use super::holders::{Holders, LockOut};
use super::tenancy::{Tenancy, Turn};
use crate::config::{Config, ProfileEdits};
use crate::event::{Name, Zone};
use crate::gateway::Gateway;
use crate::profile::{Occupants, Profile, Step};
use crate::sensors::SensorId;
use crate::time::Now;

/// What is needed to follow tenancies from day to day. Only a site that has dates keeps it.
pub(super) struct Calendar {
    /// The day of the last review.
    today: Range<Timestamp>,
    /// All of the operator's profiles, also those of people who are away.
    profiles: Arc<[Arc<Profile>]>,
}

impl Site {
    pub fn tenancy(&self, occupant: &str) -> Tenancy {
        self.holders.tenancy(occupant, &self.core.config.gateway.timezone)
    }

    /// The accounts that may no longer log in.
    pub fn lock_out(&self) -> LockOut {
        self.holders.lock_out()
    }

    /// Whether an occupant has an account that is not locked out.
    pub fn can_log_in(&self, occupant: &str) -> bool {
        self.holders.can_log_in(occupant)
    }

    /// Every name that has had a table, a row, a webhook or an account, in order.
    pub fn occupant_names(&self) -> impl Iterator<Item = &Name> {
        self.holders.names()
    }

    /// Whether anybody has come, gone or been replaced since the last call.
    pub fn take_turnover(&mut self) -> bool {
        std::mem::take(&mut self.has_turnover)
    }

    /// Forgets all that is kept under a name. Whoever has it next inherits nothing.
    pub fn forget_occupant(&mut self, now: Now, occupant: &Name) {
        self.advance(now);
        self.holders.forget(now, occupant, &mut self.core.config);
        self.hand_over_without_edit(now, occupant);
    }

    /// A name has passed on although the files are as they were, so no reload has made the
    /// operator's profiles wait for the newcomer's own past.
    pub(super) fn hand_over_without_edit(&mut self, now: Now, occupant: &Name) {
        let (view, arrival) = (self.gateway().view(), self.tenancy(occupant).since);
        let zone_of = |sensor: &Name| view.zone_of(sensor).cloned();
        let waiting = Vec::from_iter(
            (view.profiles_of(occupant))
                .filter_map(|it| for_newcomer(it, self.config(), |_| arrival, &zone_of, now)),
        );
        if !waiting.is_empty() {
            self.core.gateway.edit_profiles(now, &[], waiting);
        }
        self.hand_over(now, occupant);
    }

    /// Puts in force those of the operator's `profiles`, and of occupants' own, that today's
    /// tenancies allow. `moves` are the sensors that change their zone at the same time.
    pub(super) fn install_profiles(
        &mut self,
        now: Now,
        moves: &[(SensorId, Option<Zone>)],
        mut profiles: Vec<Arc<Profile>>,
    ) {
        let (config, gateway) = (&self.core.config, &mut self.core.gateway);
        self.calendar = (self.holders.is_waiting(config))
            .then(|| Calendar { today: day_of(now, gateway), profiles: profiles[..].into() });
        let moving: foldhash::HashMap<_, _> = moves.iter().map(|(id, to)| (*id, to)).collect();
        let coming_zone = |sensor: &Name| {
            let id = gateway.registry().find(sensor)?;
            moving.get(&id).copied().unwrap_or(&gateway.registry().identity(id).zone).clone()
        };
        self.holders.lift_suspensions(|_| true);
        fit_to_tenancies(now, &mut profiles, &mut self.holders, config, &coming_zone);
        let arrival_of = |name: &str| self.holders.tenancy(name, &config.gateway.timezone).since;
        self.core.own.review(now, config, &mut profiles, arrival_of, &coming_zone);
        gateway.reconfigure(now, moves, profiles);
    }

    /// Puts some edits of the operator's profiles in force, under the configuration as it is. With
    /// these and the edits still to come, the files have `all`.
    pub fn edit_profiles(&mut self, now: Now, edits: ProfileEdits, all: &Arc<[Arc<Profile>]>) {
        self.advance(now);
        self.calendar.iter_mut().for_each(|calendar| calendar.profiles = all.clone());
        let ProfileEdits { mut put, removed } = edits;
        let Core { config, gateway, own, .. } = &mut self.core;
        let zone_of = |sensor: &Name| gateway.view().zone_of(sensor).cloned();
        let mut keys = BTreeSet::from_iter(put.iter().map(|it| it.key.clone()).chain(removed));
        self.holders.lift_suspensions(|key| keys.contains(key));
        fit_to_tenancies(now, &mut put, &mut self.holders, config, &zone_of);
        // An occupant's own profile gives way to the operator's of its name, and returns after it.
        let mut reader = config.profile_reader();
        for profile in &put {
            own.judge(now, &profile.key, true, &mut reader, config, &zone_of);
            keys.remove(&profile.key);
        }
        keys.retain(|key| {
            let returning = own.judge(now, key, false, &mut reader, config, &zone_of);
            returning.map(|profile| put.push(profile)).is_none()
        });
        gateway.edit_profiles(now, &Vec::from_iter(keys), put);
    }

    /// When tenancies may next begin or end.
    #[inline]
    pub fn next_midnight(&self) -> Option<Timestamp> {
        self.calendar.as_ref().map(|calendar| calendar.today.end)
    }

    /// Lets tenancies begin and end, if the day is another than at the last call.
    #[inline]
    pub fn follow_calendar(&mut self, now: Now) {
        if self.calendar.as_ref().is_some_and(|calendar| !calendar.today.contains(&now.wall)) {
            self.begin_day(now);
        }
    }

    #[cold]
    fn begin_day(&mut self, now: Now) {
        let Some(calendar) = &mut self.calendar else { return };
        calendar.today = day_of(now, &self.core.gateway);
        let turns = self.holders.review_tenancies(now, &mut self.core.config);
        if !turns.is_empty() {
            let profiles = calendar.profiles.to_vec();
            self.core.gateway.advance(now);
            self.install_profiles(now, &[], profiles);
            self.take_turns(now, turns);
        }
    }

    pub(super) fn take_turns(&mut self, now: Now, turns: Vec<(Name, Turn)>) {
        self.has_turnover = true;
        for (occupant, turn) in turns {
            match turn {
                Turn::Arrives => self.core.gateway.report_arrival(&occupant),
                Turn::Leaves => {
                    self.core.own.withhold_endings(&occupant);
                    self.core.gateway.report_departure(&occupant);
                }
                Turn::IsOver => self.hand_over(now, &occupant),
            }
        }
    }

    /// Forgets all that was the last holder's. Followers of the stream drop what they hold too.
    fn hand_over(&mut self, now: Now, occupant: &Name) {
        self.has_turnover = true;
        self.portal.forget(occupant);
        let own = self.core.own.forget(occupant);
        self.core.gateway.edit_profiles(now, &own, []);
        self.core.gateway.forget_occupant(now, occupant);
    }
}

/// The day that `now` is in, on the gateway's clock.
fn day_of(now: Now, gateway: &Gateway) -> Range<Timestamp> {
    let local = now.wall.to_zoned_datetime(gateway.settings().timezone.clone());
    let [start, end] = [local.start_of_day(), local.tomorrow().and_then(|it| it.start_of_day())];
    start.map_or(Timestamp::MIN, |it| it.timestamp())
        ..end.map_or(Timestamp::MAX, |it| it.timestamp())
}

/// Takes out of the operator's `profiles` what today's tenancies do not allow.
fn fit_to_tenancies(
    now: Now,
    profiles: &mut Vec<Arc<Profile>>,
    holders: &mut Holders,
    config: &Config,
    zone_of: &impl Fn(&Name) -> Option<Zone>,
) {
    let arrival_of = |name: &str| holders.tenancy(name, &config.gateway.timezone).since;
    let occupants = &config.occupants;
    profiles.retain_mut(|profile| {
        if !occupants.away.is_empty() {
            if occupants.is_away(profile.key.occupant()) {
                return false;
            }
            skip_absent_recipients(profile, occupants);
        }
        if let Some(waiting) = for_newcomer(profile, config, arrival_of, zone_of, now) {
            *profile = waiting;
        }
        true
    });
    holders.suspend_profiles(config, profiles, zone_of);
}

/// What must replace one of the operator's profiles, if it watches its occupant's home and has a
/// window that reaches back before they came.
fn for_newcomer(
    profile: &Profile,
    config: &Config,
    arrival_of: impl FnOnce(&str) -> Option<Timestamp>,
    zone_of: &impl Fn(&Name) -> Option<Zone>,
    now: Now,
) -> Option<Arc<Profile>> {
    // Most profiles compute nothing, and a reload must not look up the home of each.
    profile.terms().next()?;
    let occupant = profile.key.occupant();
    let home = config.occupants.home(occupant)?;
    profile.local_zones(zone_of).find(|zone| home.covers(zone))?;
    waiting_for_own_past(profile, arrival_of(occupant), now).map(Arc::new)
}

/// Takes the steps out of `escalate` that name someone outside their tenancy.
fn skip_absent_recipients(profile: &mut Arc<Profile>, occupants: &Occupants) {
    let is_present = |step: &&Step| !occupants.is_away(&step.to);
    if !profile.steps().iter().all(|step| is_present(&step)) {
        let steps = Vec::from_iter(profile.steps().iter().filter(is_present).cloned());
        Arc::make_mut(profile).escalate = (!steps.is_empty()).then(|| steps.into());
    }
}
