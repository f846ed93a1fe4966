//! The operator's silences, which stand in the way of every profile, pausable or not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::alert::Ending;
use super::pauses::{Pause, PauseEnd, PauseError};
use super::{Alerts, Context};
use crate::event::nearest;
use crate::gateway::effects::Effects;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::Reason;
use crate::gateway::sensors::Sensors;
use crate::gateway::silence::{Silence, SilenceChange, SilenceEvent, SilenceScope};
use crate::gateway::stream::Change;
use crate::gateway::timers::Timer;
use crate::saved::{Namespace, Saved};
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

/// Under `zone NAME` or `sensor KEY`.
const SILENCES: Namespace = "silence";
/// Each is held against every alert that changes.
const MAX_SILENCES: usize = 500;

#[derive(Default)]
pub(super) struct Silences(BTreeMap<SilenceScope, Entry>);

#[derive(Serialize, Deserialize)]
struct Entry {
    silence: Silence,
    end: Pause,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SilenceError {
    #[error(transparent)]
    End(#[from] PauseError),
    #[error("{0} matches no sensor; `eaves sensor list` shows them")]
    NoSensor(String),
    #[error("{0} matches no sensor; did you mean {1}?")]
    Misspelt(String, String),
    #[error("{0} has no silence of its own; `eaves silence --list` shows those in force")]
    NotSilenced(String),
    #[error("there are {MAX_SILENCES} silences already; silence a whole zone instead")]
    TooMany,
}

impl Silences {
    pub fn iter(&self) -> impl Iterator<Item = &Silence> {
        self.0.values().map(|entry| &entry.silence)
    }

    pub fn covering<'a>(&'a self, sensor: &'a Identity) -> impl Iterator<Item = &'a Silence> {
        self.iter().filter(|silence| silence.scope.covers(sensor))
    }

    /// The ending that a silence causes, if one covers the sensor.
    #[inline]
    pub fn obstacle(&self, sensor: SensorId, sensors: Sensors) -> Option<Ending> {
        let is_covered =
            !self.0.is_empty() && self.covering(sensors.identity(sensor)).next().is_some();
        is_covered.then_some(Ending::Lapsed(Reason::Silenced))
    }

    /// Adds a silence, or replaces the one of the same scope.
    fn put(&mut self, mut entry: Entry, now: Now, effects: &mut Effects) -> &Silence {
        entry.end = entry.end.recalculated(now);
        entry.silence.until = now.at(entry.end.ends).wall;
        // A timer that is left over from an earlier end finds nothing to do.
        effects.timers.reset(Timer::MaintenanceEnd, None, Some(entry.end.ends));
        effects.save(SILENCES, &entry.silence.scope.to_string(), Some(&entry));
        &self.0.entry(entry.silence.scope.clone()).insert_entry(entry).into_mut().silence
    }

    /// After the wall clock has stepped, moves the ends that were given on it.
    pub fn recalculate(&mut self, now: Now, effects: &mut Effects) {
        for entry in std::mem::take(&mut self.0).into_values() {
            self.put(entry, now, effects);
        }
    }

    pub fn restore(&mut self, now: Now, saved: &Saved, effects: &mut Effects) {
        for (_, entry) in saved.read(SILENCES) {
            self.put(entry, now, effects);
        }
    }
}

impl Alerts {
    pub fn silence(
        &mut self,
        scope: SilenceScope,
        end: PauseEnd,
        reason: Option<String>,
        context: &mut Context,
    ) -> Result<Silence, SilenceError> {
        let (now, end) = (context.now, Pause::until(end, context.now)?);
        let (since, reason) = match self.silences.0.get(&scope) {
            Some(old) => (old.silence.since, reason.or_else(|| old.silence.reason.clone())),
            None if self.silences.0.len() >= MAX_SILENCES => return Err(SilenceError::TooMany),
            None => check_spelling(&scope, context.sensors).map(|()| (now.wall, reason))?,
        };
        let silence = Silence { scope, reason, since, until: now.at(end.ends).wall };
        let silence = self.silences.put(Entry { silence, end }, now, context.effects).clone();
        self.follow_silence(silence.clone(), SilenceEvent::Started, context);
        self.settle(context);
        Ok(silence)
    }

    /// Ends the silence of a scope, or with none ends all.
    pub fn end_silences(
        &mut self,
        only: Option<&SilenceScope>,
        context: &mut Context,
    ) -> Result<Vec<Silence>, SilenceError> {
        let ended = self.silences.0.extract_if(.., |scope, _| only.is_none_or(|it| it == scope));
        let ended = Vec::from_iter(ended.map(|(_, entry)| entry.silence));
        if let Some(scope) = only.filter(|_| ended.is_empty()) {
            return Err(SilenceError::NotSilenced(scope.to_string()));
        }
        ended.iter().for_each(|it| self.follow_silence(it.clone(), SilenceEvent::Ended, context));
        self.settle(context);
        Ok(ended)
    }

    /// The step is left for the caller to settle.
    pub fn end_due_silences(&mut self, context: &mut Context) {
        let now = context.now.tick;
        let due = self.silences.0.extract_if(.., |_, entry| entry.end.ends <= now);
        for (_, entry) in Vec::from_iter(due) {
            self.follow_silence(entry.silence, SilenceEvent::Expired, context);
        }
    }

    /// Notes the alerts that a silence concerns, and tells the followers of it.
    fn follow_silence(&mut self, silence: Silence, what: SilenceEvent, context: &mut Context) {
        for (index, active) in &self.profiles {
            let is_covered = |id: &SensorId| silence.scope.covers(context.sensors.identity(*id));
            let covered = active.alerts.sensors().filter(is_covered);
            self.step.pairs.extend(covered.map(|sensor| (ProfileId(index as u32), sensor)));
        }
        if what != SilenceEvent::Started {
            context.effects.save(SILENCES, &silence.scope.to_string(), None::<()>);
        }
        let change = SilenceChange { time: context.now.wall, silence, what };
        context.effects.stream.push(Change::Silence(Box::new(change)));
    }
}

/// A silence with a slip in its name would seem to work, and let the whole floor be woken.
fn check_spelling(scope: &SilenceScope, sensors: Sensors) -> Result<(), SilenceError> {
    let all = || sensors.ids().map(|id| sensors.identity(id));
    if all().any(|sensor| scope.covers(sensor)) {
        return Ok(());
    }
    let local = all().filter(|sensor| sensor.is_local());
    let meant = match scope {
        SilenceScope::Sensor(key) => nearest(key, local.map(|sensor| sensor.name.as_str())),
        SilenceScope::Zone(zone) => {
            // Each sensor's zone, cut to as many levels as were typed.
            let depth = zone.matches('/').count();
            let zones = local.filter_map(|sensor| sensor.zone.as_deref());
            let cut = zones.map(|it| it.match_indices('/').nth(depth).map_or(it, |at| &it[..at.0]));
            nearest(zone, cut)
        }
    };
    Err(match meant {
        Some(meant) => SilenceError::Misspelt(scope.to_string(), meant.to_owned()),
        None => SilenceError::NoSensor(scope.to_string()),
    })
}
