//! Pauses: of one profile, or of all that an occupant may pause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Alerts, Context};
use crate::gateway::effects::Effects;
use crate::profile::{Profile, ProfileKey};
use crate::saved::{Namespace, Saved};
use crate::time::{Now, Span, Tick};

/// Under `occupant` or `occupant/profile`.
const PAUSES: Namespace = "pause";

/// When a pause ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseEnd {
    After(Span),
    At(Timestamp),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PauseError {
    #[error("there is no such profile")]
    NoProfile,
    #[error("this occupant has no profile to pause")]
    NoOccupant,
    #[error("the operator has set this profile not to be paused")]
    NotPausable,
    #[error("all of this occupant's profiles are paused; resume them together")]
    AllPaused,
    #[error("that time has passed")]
    Past,
    #[error("expected a duration such as 14d, or an end such as 2027-08-01 or 2027-08-01 08:00")]
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pause {
    pub ends: Tick,
    /// Where the end was given on the wall clock, which it follows if that steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
}

/// Pauses by their subject: `occupant` or `occupant/profile`.
#[derive(Default)]
pub(super) struct Pauses {
    pauses: BTreeMap<Arc<str>, Pause>,
    ends: BTreeSet<(Tick, Arc<str>)>,
}

impl PauseEnd {
    /// Reads a duration, a time with an offset, or a local date with or without a time.
    pub fn parse(text: &str, timezone: &TimeZone) -> Result<PauseEnd, PauseError> {
        let text = text.trim().trim_matches('"');
        let local = || timezone.to_timestamp(text.parse().ok()?).ok();
        let time = text.parse::<Timestamp>().ok().or_else(local);
        (time.map(PauseEnd::At).or(text.parse().ok().map(PauseEnd::After)))
            .ok_or(PauseError::Unreadable)
    }
}

impl Pause {
    pub fn until(end: PauseEnd, now: Now) -> Result<Pause, PauseError> {
        let pause = match end {
            PauseEnd::After(span) => Pause { ends: now.tick + span, at: None },
            PauseEnd::At(at) => Pause { ends: now.tick_of(at), at: Some(at) },
        };
        if pause.ends > now.tick { Ok(pause) } else { Err(PauseError::Past) }
    }

    /// The pause after a step of the clock or a restart. It ends no sooner than now, so that nothing
    /// is raised in the past.
    pub fn recalculated(self, now: Now) -> Pause {
        Pause { ends: self.at.map_or(self.ends, |at| now.tick_of(at)).max(now.tick), ..self }
    }
}

impl Pauses {
    pub fn set(&mut self, subject: &str, pause: Option<Pause>, effects: &mut Effects) {
        let old = self.pauses.remove_entry(subject).map(|(subject, old)| {
            self.ends.remove(&(old.ends, subject));
            old
        });
        if let Some(pause) = pause {
            let subject: Arc<str> = subject.into();
            self.ends.insert((pause.ends, subject.clone()));
            self.pauses.insert(subject, pause);
        }
        if old != pause {
            effects.save(PAUSES, subject, pause);
        }
    }

    /// When a profile is resumed, if it is paused.
    pub fn end_for(&self, profile: &Profile) -> Option<Tick> {
        let subjects = [profile.key.occupant(), profile.key.as_str()];
        let pauses = subjects.into_iter().filter_map(|subject| self.pauses.get(subject));
        pauses.map(|pause| pause.ends).max().filter(|_| profile.pausable)
    }
}

impl Alerts {
    /// Pauses `occupant` or `occupant/profile` until `end`, or with no end resumes it.
    pub fn pause(
        &mut self,
        subject: &str,
        end: Option<PauseEnd>,
        context: &mut Context,
    ) -> Result<(), PauseError> {
        let pause = end.map(|end| Pause::until(end, context.now)).transpose()?;
        if subject.contains('/') {
            let profile = self.profile(subject).ok_or(PauseError::NoProfile)?;
            match pause {
                Some(_) if !profile.pausable => return Err(PauseError::NotPausable),
                None if profile.pausable
                    && self.pauses.pauses.contains_key(profile.key.occupant()) =>
                {
                    return Err(PauseError::AllPaused);
                }
                _ => (),
            }
        } else if pause.is_none() {
            for (key, _) in self.by_key.range(ProfileKey::range_of(subject)) {
                self.pauses.set(key.as_str(), None, context.effects);
            }
        } else if self.profiles_of(subject).next().is_none() {
            return Err(PauseError::NoOccupant);
        }
        self.set_pause(subject, pause, context.effects);
        self.settle(context);
        Ok(())
    }

    /// Drops the pause of a subject that has no profile in force.
    pub fn drop_pause(&mut self, subject: &str, effects: &mut Effects) {
        self.pauses.set(subject, None, effects);
    }

    /// Drops an occupant's pauses, of all their profiles and of single ones, without resuming any.
    pub(super) fn drop_pauses_of(&mut self, occupant: &str, effects: &mut Effects) {
        for subject in Vec::from_iter(self.pauses_of(occupant).cloned()) {
            self.drop_pause(&subject, effects);
        }
    }

    /// The subjects of an occupant's pauses, those of profiles that are out of force included.
    pub fn pauses_of(&self, occupant: &str) -> impl Iterator<Item = &Arc<str>> {
        self.pauses.pauses.keys().filter(move |it| it.split('/').next() == Some(occupant))
    }

    /// The end of the pause of `occupant` or `occupant/profile`.
    pub fn pause_end(&self, subject: &str) -> Option<Tick> {
        self.pauses.pauses.get(subject).map(|pause| pause.ends)
    }

    pub fn paused_subjects(&self) -> impl Iterator<Item = &str> {
        self.pauses.pauses.keys().map(|subject| &**subject)
    }

    fn set_pause(&mut self, subject: &str, pause: Option<Pause>, effects: &mut Effects) {
        self.pauses.set(subject, pause, effects);
        let of_occupant = self.by_key.range(ProfileKey::range_of(subject)).map(|(_, id)| id);
        for id in self.by_key.get(subject).into_iter().chain(of_occupant) {
            let active = &mut self.profiles[id.index()];
            let (before, paused) =
                (active.interest(false), self.pauses.end_for(&active.profile).is_some());
            let was_paused = std::mem::replace(&mut active.paused, paused);
            if paused != was_paused {
                self.interests.extend(active.interest(true).into_iter().chain(before));
            }
            if was_paused || paused {
                effects.note_profile_state(&active.profile.key);
                self.step.pairs.extend(active.alerts.sensors().map(|sensor| (*id, sensor)));
            }
        }
    }

    #[inline]
    pub fn next_pause_end(&self) -> Option<Tick> {
        self.pauses.ends.first().map(|(end, _)| *end)
    }

    pub fn end_due_pauses(&mut self, now: Tick, effects: &mut Effects) {
        while let Some((_, subject)) = self.pauses.ends.first().filter(|(end, _)| *end <= now) {
            self.set_pause(&subject.clone(), None, effects);
        }
    }

    /// After the wall clock has stepped, moves the ends that were given on it.
    pub fn recalculate_pauses(&mut self, now: Now, effects: &mut Effects) {
        for (subject, pause) in self.pauses.pauses.clone() {
            self.pauses.set(&subject, Some(pause.recalculated(now)), effects);
        }
        self.silences.recalculate(now, effects);
    }

    pub(super) fn restore_pauses(&mut self, now: Now, saved: &Saved, effects: &mut Effects) {
        for (subject, pause) in saved.read::<Pause>(PAUSES) {
            self.pauses.set(subject, Some(pause.recalculated(now)), effects);
        }
    }
}
