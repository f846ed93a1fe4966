//! What the loop remembers only for the page.

use std::collections::{BTreeMap, VecDeque};

use crate::gateway::{Gateway, Notification};
use crate::history::History;
use crate::time::Now;

const RECENT: usize = 100;

pub(in crate::daemon) struct Memory {
    pub history: History,
    /// The oldest first.
    pub(super) recent: VecDeque<Notification>,
    /// How many notifications of each kind there have been.
    pub(super) kinds: BTreeMap<&'static str, u64>,
}

impl Memory {
    pub(super) fn new(gateway: &Gateway, history_bytes: usize, now: Now) -> Memory {
        let mut history = History::new(gateway.settings(), history_bytes, now);
        history.follow(now, gateway);
        let kinds = ["raised", "reminder", "cleared", "lapsed", "match"].map(|kind| (kind, 0));
        Memory { history, recent: VecDeque::new(), kinds: kinds.into() }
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
