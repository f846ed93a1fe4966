//! How many messages people would have got.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::digest::Digest;
use super::notice::Notice;
use super::pacing::Pacing;
use super::routine::Routine;
use crate::config::{Config, USUAL_QUIET};
use crate::event::Name;
use crate::gateway::{Notification, Settings};
use crate::profile::{Preferences, Priority};
use crate::time::Now;

/// Counts as if each occupant had one channel, which has the usual pace and never fails.
pub struct MessageCounter<'a> {
    settings: &'a Settings,
    preferences: Box<dyn Fn(&str) -> Preferences + Send + 'a>,
    occupants: BTreeMap<Name, Inbox>,
}

struct Inbox {
    routine: Routine,
    lanes: [Lane; 3],
    messages: u64,
}

/// The notifications of one priority that wait.
struct Lane {
    priority: Priority,
    pacing: Pacing,
    waiting: Digest,
}

impl<'a> MessageCounter<'a> {
    pub fn new(config: &'a Config) -> MessageCounter<'a> {
        MessageCounter::with_preferences(&config.gateway, |name| config.occupants.preferences(name))
    }

    pub fn with_preferences(
        settings: &'a Settings,
        preferences: impl Fn(&str) -> Preferences + Send + 'a,
    ) -> MessageCounter<'a> {
        MessageCounter { settings, preferences: Box::new(preferences), occupants: BTreeMap::new() }
    }

    /// Takes notifications in order of time.
    pub fn add(&mut self, notification: &Notification) {
        if !notification.is_for_people() {
            return;
        }
        let occupant = notification.profile.occupant();
        let inbox = match self.occupants.get_mut(occupant) {
            Some(inbox) => inbox,
            None => {
                let routine = Routine::new(&(self.preferences)(occupant), &self.settings.timezone);
                self.occupants.entry(Name::lossy(occupant)).or_insert(Inbox::new(routine))
            }
        };
        for lane in inbox.lanes.iter_mut().filter(|lane| lane.priority == notification.priority) {
            inbox.messages += u64::from(lane.send_before(notification.time, &inbox.routine));
            lane.pacing.heard(Now::recorded(notification.time).tick, notification);
            lane.waiting.add(0, Notice::wordless(notification, self.settings));
        }
    }

    /// Each occupant's count, with the messages that would have followed the last notification.
    pub fn finish(self) -> BTreeMap<Name, u64> {
        let count = |Inbox { routine, lanes, messages }| {
            let last = lanes.map(|mut lane| u64::from(lane.send_before(Timestamp::MAX, &routine)));
            messages + last.iter().sum::<u64>()
        };
        self.occupants.into_iter().map(|(name, inbox)| (name, count(inbox))).collect()
    }
}

impl Inbox {
    fn new(routine: Routine) -> Inbox {
        let lane = |priority| Lane {
            priority,
            pacing: Pacing::new(priority, USUAL_QUIET),
            waiting: Digest::default(),
        };
        let lanes = [Priority::Urgent, Priority::Normal, Priority::Low].map(lane);
        Inbox { routine, lanes, messages: 0 }
    }
}

impl Lane {
    /// Sends what waits if that is due before `time`, and says whether a message came of it.
    fn send_before(&mut self, time: Timestamp, routine: &Routine) -> bool {
        let Some(due) = self.pacing.due() else { return false };
        let due = Now::recorded(self.waiting.last().time).at(due).wall;
        let due = match self.priority {
            Priority::Low => routine.awaits_digest(due, time).is_none().then_some(due),
            _ => Some(routine.held_until(self.priority, due).unwrap_or(due))
                .filter(|due| *due < time),
        };
        let Some(due) = due else { return false };
        self.pacing.sent(Now::recorded(due).tick);
        let waiting = std::mem::take(&mut self.waiting);
        self.priority != Priority::Normal || !waiting.subjects().all(|it| it.has_passed(routine))
    }
}
