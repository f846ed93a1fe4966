//! How far the mirrors of other gateways' sensors can be relied on.
//!
//! A mirror is brought up to date only when its sensor crosses a bound that was asked for, so its
//! values say nothing about a newer condition. When a profile about other gateways comes into
//! force, all mirrors therefore stop being current, each until its sensor's next step, which the
//! links then ask for.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::step::Interest;
use crate::profile::{Area, Profile, ProfileKey};
use crate::saved::{Changes, Namespace, Saved};
use crate::sensors::{PerSensor, SensorId};
use crate::time::Tick;

/// Under `digest`.
const PROFILES: Namespace = "remote-profiles";

#[derive(Default)]
pub(in crate::gateway) struct Mirrors {
    mirrors: PerSensor<Mirror>,
    /// Grows whenever the mirrors stop being current.
    generation: u64,
    /// The sum of the digests of the profiles about other gateways: now, and on disk.
    digest: u64,
    saved_digest: u64,
    /// Whether the mirrors are from the store, and no profile has been put in force since.
    is_just_restored: bool,
    /// When each profile came into force that has done so since the start, and the last of them.
    arrivals: HashMap<ProfileKey, Tick>,
    last_arrival: Option<Tick>,
}

#[derive(Default)]
struct Mirror {
    /// Whether its gateway has confirmed the sensor since it last came within reach.
    is_confirmed: bool,
    /// The generation of its latest step.
    generation: u64,
    /// The time of its latest step, and whether some profile has come into force after that.
    last_step: Tick,
    is_early: bool,
}

/// What a profile asks of mirrors, as a number; none for one that is all local.
fn digest(profile: &Profile) -> Option<u64> {
    Interest::concerns(profile).then(|| {
        let hash = |seed, area: &Area| xxh3_64_with_seed(area.to_string().as_bytes(), seed);
        profile.areas().fold(u64::from(profile.fingerprint()) << 8 | profile.notify as u64, hash)
    })
}

impl Mirrors {
    pub fn add(&mut self, id: SensorId) {
        self.mirrors.get_or_insert_with(id, Mirror::default);
    }

    pub fn remove(&mut self, id: SensorId) {
        self.mirrors.remove(id);
    }

    /// Whether any profile is about other gateways.
    pub fn are_wanted(&self) -> bool {
        self.digest != 0
    }

    pub fn ids(&self) -> impl Iterator<Item = SensorId> + '_ {
        self.mirrors.iter().map(|(id, _)| id)
    }

    /// Whether this is a mirror that has had no step since the profiles last changed.
    #[inline]
    pub fn is_outdated(&self, id: SensorId) -> bool {
        self.mirrors.get(id).is_some_and(|mirror| mirror.generation < self.generation)
    }

    /// Notes a step of a sensor, made at `time`. Returns whether all profiles must now look at it:
    /// if it [was outdated](Mirrors::is_outdated), or its last step [predated](Mirrors::predates) some.
    #[inline]
    pub fn refresh(&mut self, id: SensorId, time: Tick) -> bool {
        let Some(mirror) = self.mirrors.get_mut(id) else { return false };
        let is_early = self.last_arrival.is_some_and(|arrival| time < arrival);
        let was_early = std::mem::replace(&mut mirror.is_early, is_early);
        mirror.last_step = time;
        std::mem::replace(&mut mirror.generation, self.generation) < self.generation || was_early
    }

    /// Whether this is a mirror whose latest step came out of a backlog, and is older than the
    /// profile. The profile may be a new tenant's, so that step is none of its business.
    #[inline]
    pub fn predates(&self, id: SensorId, profile: &ProfileKey) -> bool {
        let step = self.mirrors.get(id).filter(|mirror| mirror.is_early).map(|it| it.last_step);
        step.is_some_and(|step| self.arrivals.get(profile).is_some_and(|arrival| step < *arrival))
    }

    /// Whether this is a mirror whose gateway is within reach, and may have newer values at `now`.
    pub fn may_lag(&self, id: SensorId, now: Tick) -> bool {
        self.mirrors.get(id).is_some_and(|mirror| mirror.is_confirmed && mirror.last_step < now)
    }

    /// Notes which of these profiles are new, changed or resumed as of `now`.
    pub fn note_arrivals(&mut self, now: Tick, interests: &[Interest]) {
        let unpaused = || interests.iter().filter(|interest| !interest.paused);
        let departed = unpaused().filter(|interest| !interest.in_force);
        let mut departed: HashMap<_, _> =
            departed.map(|it| (&it.profile.key, digest(&it.profile))).collect();
        for Interest { profile, .. } in unpaused().filter(|interest| interest.in_force) {
            if departed.remove(&profile.key) != Some(digest(profile)) {
                self.arrivals.insert(profile.key.clone(), *self.last_arrival.insert(now));
            }
        }
        departed.into_keys().for_each(|key| _ = self.arrivals.remove(key));
    }

    pub fn is_confirmed(&self, id: SensorId) -> bool {
        self.mirrors.get(id).is_some_and(|mirror| mirror.is_confirmed)
    }

    pub fn set_confirmed(&mut self, id: SensorId, is_confirmed: bool) {
        self.mirrors[id].is_confirmed = is_confirmed;
    }

    /// These profiles are about to come into force. Mirrors from the store stay current for them if
    /// they are the very profiles that the mirrors were saved under.
    pub fn prepare_for(&mut self, profiles: &[Arc<Profile>]) {
        let digests = profiles.iter().filter_map(|profile| digest(profile));
        let Some(sum) = digests.reduce(u64::wrapping_add) else { return };
        let is_as_saved = std::mem::take(&mut self.is_just_restored) && sum == self.saved_digest;
        self.generation += u64::from(!is_as_saved);
    }

    pub fn follow(&mut self, interest: &Interest) {
        let digest = digest(&interest.profile).unwrap_or_default();
        let change = if interest.in_force { digest } else { digest.wrapping_neg() };
        self.digest = self.digest.wrapping_add(change);
        self.generation += u64::from(interest.in_force);
    }

    pub fn restore(&mut self, saved: &Saved) {
        self.saved_digest = saved.get(PROFILES, "digest").unwrap_or_default();
        self.is_just_restored = true;
    }

    pub fn save(&mut self, changes: &mut Changes) {
        if std::mem::replace(&mut self.saved_digest, self.digest) != self.digest {
            changes.put(PROFILES, "digest", &self.digest);
        }
    }
}
