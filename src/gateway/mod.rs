//! The gateway's core: events and the time go in, notifications come out.
//!
//! It reads no clock, socket or file, so `run`, `replay`, previews and simulations all drive this
//! one value. Everything happens in steps. A step first moves the state of sensors, schedules and
//! pauses, noting which pairs of profile and sensor that may concern; then it settles each pair
//! against the state after all of it.

mod alert;
mod compact;
mod explain;
mod gate;
mod json;
mod listing;
mod message;
mod notification;
mod pause;
mod persist;
mod profiles;
mod readings;
mod remote;
mod report;
mod retained;
mod roster;
mod scopes;
mod sensor;
mod strays;
mod stream;
mod timers;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::fast::FixedState;
use jiff::tz::TimeZone;
use slab::Slab;

pub use explain::{ComparisonView, Explanation, GateView, SensorExplanation, Standing};
pub use listing::Listing;
pub use notification::{Kind, Notification, NotificationId, Reason};
pub use pause::{PauseEnd, PauseError};
pub use remote::{Cause, Interest, MAX_LINKED_SENSORS, Mark, SensorStep};
pub use report::{Counts, Health, ProfileState, RaisedView, SensorView};
pub use sensor::Identity;
pub use strays::MAX_SILENT_STRAYS;
pub use stream::{Change, ChangeStream, Happening, Reading, SensorChange};

use crate::engine::{Changes, Engine, Id, Point};
use crate::event::{Name, Schema};
use crate::profile::ProfileKey;
use crate::time::{Now, Span};

// A fixed hasher keeps the order of notifications, and so the output of a replay, repeatable.
type Map<K, V> = std::collections::HashMap<K, V, FixedState>;
type Set<T> = std::collections::HashSet<T, FixedState>;

/// What a gateway is, for all its life.
#[derive(Clone, Debug)]
pub struct Settings {
    pub id: Name,
    pub schema: Arc<Schema>,
    pub timezone: TimeZone,
    /// The limit of silence for events that state none.
    pub stale_after: Span,
}

pub struct Gateway {
    settings: Settings,
    sensors: Slab<sensor::Sensor>,
    /// This gateway's sensors by name, and others' by `gateway/name`.
    sensor_ids: compact::SensorIds,
    profiles: Slab<profiles::Slot>,
    profile_ids: BTreeMap<ProfileKey, ProfileId>,
    gates: gate::Gates,
    scopes: scopes::Scopes,
    pauses: pause::Pauses,
    timers: timers::Timers,
    /// `when`, `until` and `while` conditions, of which only the changes matter.
    crossings: Engine,
    /// The conditions of `notify = "every"`, of which all matches do.
    every: Engine,
    step: Step,
    unsaved: persist::Unsaved,
    remote: remote::Remote,
    /// Profiles whose raised sensors or pause have changed since that was last asked.
    restated: Set<ProfileKey>,
    notifications: Vec<Notification>,
    stream: ChangeStream,
    now: Now,
    next_id: NotificationId,
}

/// What the present step has yet to settle, and buffers that are kept so as not to allocate.
#[derive(Default)]
struct Step {
    pairs: Vec<(ProfileId, SensorId)>,
    gates: Vec<GateId>,
    /// Sensors that lost values, or their zone, in this step.
    bereft: Vec<SensorId>,
    before: Point,
    changes: Changes,
    matches: Vec<Id>,
}

macro_rules! ids {
    ($($id:ident),+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(u32);

        impl $id {
            fn at(index: usize) -> $id {
                $id(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )+};
}

ids!(SensorId, ProfileId, GateId);

/// Whose condition an id in the engine stands for.
#[derive(Clone, Copy)]
enum Watcher {
    When(ProfileId),
    Until(ProfileId),
    While(GateId),
}

impl From<Watcher> for Id {
    fn from(watcher: Watcher) -> Id {
        match watcher {
            Watcher::When(profile) => Id(profile.0 << 2),
            Watcher::Until(profile) => Id(profile.0 << 2 | 1),
            Watcher::While(gate) => Id(gate.0 << 2 | 2),
        }
    }
}

impl From<Id> for Watcher {
    fn from(Id(id): Id) -> Watcher {
        match id & 3 {
            0 => Watcher::When(ProfileId(id >> 2)),
            1 => Watcher::Until(ProfileId(id >> 2)),
            _ => Watcher::While(GateId(id >> 2)),
        }
    }
}

impl Gateway {
    /// A gateway with no sensors and no profiles. The ids of its notifications begin with `run`,
    /// so a live gateway needs a number that none of its earlier runs had.
    pub fn new(settings: Settings, run: u64, now: Now) -> Gateway {
        Gateway {
            settings,
            sensors: Slab::new(),
            sensor_ids: Default::default(),
            profiles: Slab::new(),
            profile_ids: BTreeMap::new(),
            gates: Default::default(),
            scopes: Default::default(),
            pauses: Default::default(),
            timers: timers::Timers::new(now),
            crossings: Engine::default(),
            every: Engine::default(),
            step: Step::default(),
            unsaved: Default::default(),
            remote: Default::default(),
            restated: Set::default(),
            notifications: Vec::new(),
            stream: ChangeStream::default(),
            now,
            next_id: NotificationId { run, serial: 1 },
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The notifications made since the last call, in order.
    pub fn notifications(&mut self) -> std::vec::Drain<'_, Notification> {
        self.output().1
    }

    /// The same, with the settings that it takes to put them into words.
    pub fn output(&mut self) -> (&Settings, std::vec::Drain<'_, Notification>) {
        self.stream.clear(|notification| self.notifications.push(notification));
        (&self.settings, self.notifications.drain(..))
    }

    pub fn waiting_notifications(&self) -> usize {
        self.stream.notification_count()
    }

    /// Replaces what `reader` holds by all that has changed since the last call.
    pub fn take_changes(&mut self, reader: &mut ChangeStream) {
        let restated = self.restated().map(Change::ProfileState);
        restated.for_each(|change| self.stream.push(change));
        _ = (self.take_steps(), self.take_interests());
        self.stream.hand_over(reader);
    }

    pub(crate) fn report_ended(&mut self, profile: ProfileKey, why: String) {
        self.stream.push(Change::ProfileEnded { profile, why });
    }

    fn report(&mut self, id: SensorId, what: Happening) {
        let (at, sensor) = (self.now, self.sensors[id.index()].identity.clone());
        self.stream.push(Change::Sensor(SensorChange { at, id, sensor, what }));
    }

    /// Ends a step.
    fn settle(&mut self, now: Now) {
        if self.step.pairs.is_empty() && self.step.gates.is_empty() && self.step.bereft.is_empty() {
            return;
        }
        self.settle_gates();
        let mut pairs = std::mem::take(&mut self.step.pairs);
        for (profile, sensor) in pairs.drain(..) {
            self.reconcile(now, profile, sensor);
        }
        self.step.pairs = pairs;
        for sensor in self.step.bereft.drain(..) {
            let sensor = &mut self.sensors[sensor.index()];
            (sensor.loss, sensor.former) = (None, None);
        }
    }
}
