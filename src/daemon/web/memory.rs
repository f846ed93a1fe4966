//! What the loop remembers only for the page.

use std::collections::{BTreeMap, VecDeque};

use crate::daemon::observers::Observers;
use crate::gateway::{Gateway, Notification};
use crate::history::History;
use crate::site::Site;
use crate::time::{Now, Span, Tick};

const RECENT: usize = 100;
const FOLLOW_EVERY: Span = Span::seconds(10);

pub(in crate::daemon) struct Memory {
    pub history: History,
    /// The latest notifications, oldest first.
    pub(super) recent: VecDeque<Notification>,
    /// How many notifications of each kind there have been.
    pub(super) kinds: BTreeMap<&'static str, u64>,
    next_follow: Tick,
}

impl Memory {
    pub(super) fn new(gateway: &Gateway, history_bytes: usize, now: Now) -> Memory {
        let mut history = History::new(gateway.settings(), history_bytes, now);
        history.follow(now, gateway);
        let kinds = ["raised", "reminder", "cleared", "lapsed", "match"].map(|kind| (kind, 0));
        Memory {
            history,
            recent: VecDeque::new(),
            kinds: kinds.into(),
            next_follow: now.tick + FOLLOW_EVERY,
        }
    }

    /// Keeps the history's list of sensors in step with the gateway's.
    pub fn follow_sensors(now: Now, site: &mut Site<Observers>) {
        if let Some(mut memory) = site.tap_mut().page.take_if(|it| it.next_follow <= now.tick) {
            memory.next_follow = now.tick + FOLLOW_EVERY;
            memory.history.follow(now, site.gateway());
            site.tap_mut().page = Some(memory);
        }
    }

    pub fn notified(&mut self, notifications: &[Notification]) {
        for notification in notifications {
            *self.kinds.entry(notification.kind.name()).or_default() += 1;
        }
        let latest = &notifications[notifications.len().saturating_sub(RECENT)..];
        self.recent.drain(..(self.recent.len() + latest.len()).saturating_sub(RECENT));
        self.recent.extend(latest.iter().cloned());
    }
}
