//! What the loop remembers only for the page.

use std::collections::{BTreeMap, VecDeque};

use crate::gateway::{ChangeStream, Gateway, Notification, Settings};
use crate::history::History;
use crate::time::Now;

const RECENT: usize = 100;

pub(in crate::daemon) struct Memory {
    pub(super) history: History,
    /// The latest notifications, oldest first.
    pub(super) recent: VecDeque<Notification>,
    /// How many notifications of each kind there have been.
    pub(super) kinds: BTreeMap<&'static str, u64>,
}

impl Memory {
    pub fn new(settings: &Settings, history_bytes: usize, now: Now) -> Memory {
        let kinds = ["raised", "reminder", "cleared", "lapsed", "match"].map(|kind| (kind, 0));
        let history = History::new(settings, history_bytes, now);
        Memory { history, recent: VecDeque::new(), kinds: kinds.into() }
    }

    pub fn follow(&mut self, now: Now, changes: &ChangeStream, gateway: &Gateway) {
        self.history.follow(now, changes, gateway);
        for notification in changes.notifications() {
            *self.kinds.entry(notification.kind.name()).or_default() += 1;
        }
        let older = changes.notification_count().saturating_sub(RECENT);
        self.recent.extend(changes.notifications().skip(older).cloned());
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
    }
}
