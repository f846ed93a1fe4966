//! What discovery waits for. Setting a timer again moves it.

use std::collections::{BTreeMap, BTreeSet};

use super::DeviceId;
use crate::event::Attr;
use crate::time::Tick;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// The device's announcements have come to rest.
    Settled(DeviceId),
    /// This part of the device has been unavailable for too long.
    Unavailable(DeviceId, Box<str>),
    /// The `off_delay` of this part's attribute is over.
    TurnOff(DeviceId, Box<str>, Attr),
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    dues: BTreeMap<Timer, Tick>,
    queue: BTreeSet<(Tick, Timer)>,
}

impl Timers {
    pub fn next_due(&self) -> Option<Tick> {
        self.queue.first().map(|(due, _)| *due)
    }

    pub fn is_set(&self, timer: &Timer) -> bool {
        self.dues.contains_key(timer)
    }

    pub fn set(&mut self, timer: Timer, due: Tick) {
        self.cancel(&timer);
        self.dues.insert(timer.clone(), due);
        self.queue.insert((due, timer));
    }

    pub fn cancel(&mut self, timer: &Timer) {
        if let Some(due) = self.dues.remove(timer) {
            self.queue.remove(&(due, timer.clone()));
        }
    }

    pub fn pop(&mut self) -> Option<Timer> {
        let (_, timer) = self.queue.pop_first()?;
        self.dues.remove(&timer);
        Some(timer)
    }
}
