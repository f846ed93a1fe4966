//! What passes between the core and the links.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::event::{Attr, AttrSet, Event, Value};
use crate::gateway::notification::Reason;
use crate::gateway::state::{Loss, SensorState};
use crate::profile::{Profile, Reach};
use crate::sensors::Identity;
use crate::time::Span;

/// A sensor's whole state after one step, on its way from or to another gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorStep {
    pub sensor: Arc<Identity>,
    /// In order of attribute, except that a reading's `rain` comes last.
    pub values: SmallVec<[(Attr, Value); 6]>,
    pub stale_after: Span,
    pub cause: StepCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepCause {
    /// A live event that carried these attributes.
    Reading(AttrSet),
    /// These attributes were forgotten after bad values.
    Fault(AttrSet),
    /// Silence, a cached or derived event, or a change of configuration.
    Other,
    /// Nothing has happened; this repeats the present state.
    Snapshot,
    /// The sensor is retired or no longer shared. Its present zone must not be passed on.
    Gone,
}

/// A profile that names other gateways has come into force, or gone out of it.
#[derive(Clone, Debug)]
pub struct Interest {
    pub profile: Arc<Profile>,
    pub paused: bool,
    pub in_force: bool,
}

impl SensorStep {
    fn says(&self, attr: Attr, flag: bool) -> bool {
        self.values.contains(&(attr, Value::Bool(flag)))
    }

    pub(in crate::gateway) fn is_silent(&self) -> bool {
        self.says(Attr::ONLINE, false)
    }

    /// The reading that caused it, if one did.
    pub(in crate::gateway) fn reading(&self) -> Option<Event> {
        let StepCause::Reading(carried) = self.cause else { return None };
        let mut event = Event::new(self.sensor.name.clone());
        event.set_zone(self.sensor.zone.as_ref());
        event.stale_after = Some(self.stale_after);
        for (attr, value) in self.values.iter().filter(|(attr, _)| carried.contains(*attr)) {
            event.values.set(*attr, value.clone());
        }
        Some(event)
    }

    /// What a mirror in this state loses by the step. The step in which the sensor lost it may have
    /// been missed, so the values decide.
    pub(in crate::gateway) fn loss_from(&self, mirror: &SensorState) -> Option<Loss> {
        let attrs = self.values.iter().map(|(attr, _)| *attr).collect();
        let vanished = mirror.values().attrs().without(attrs);
        match self.cause {
            _ if self.is_silent() => (!mirror.is_silent()).then_some(Loss::SILENCE),
            StepCause::Fault(attrs) => Some(Loss::fault(attrs.union(vanished))),
            // A cached event can fill a sensor that has not spoken, which then has no `online`.
            _ if vanished.without(AttrSet::HEALTH).is_empty() => None,
            _ if self.says(Attr::FAULTY, true) => Some(Loss::fault(vanished)),
            _ => Some(Loss { reason: Reason::Stale, attrs: vanished }),
        }
    }
}

impl Interest {
    /// Whether a profile names other gateways.
    pub(in crate::gateway) fn concerns(profile: &Profile) -> bool {
        profile.areas().any(|area| area.reach() != [Reach::Here])
    }
}
