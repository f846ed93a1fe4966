//! What the loop remembers only for the page.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::config::Origins;
use crate::gateway::{ChangeStream, Notification};

const RECENT: usize = 100;

pub(in crate::daemon) struct Memory {
    /// The latest notifications, oldest first.
    pub(super) recent: VecDeque<Notification>,
    /// How many notifications of each kind there have been.
    pub(super) kinds: BTreeMap<&'static str, u64>,
    pub origins: Arc<Origins>,
}

impl Memory {
    pub fn new(origins: Origins) -> Memory {
        let kinds =
            ["raised", "reminder", "escalated", "acknowledged", "cleared", "lapsed", "match"];
        let kinds = kinds.map(|kind| (kind, 0));
        Memory { recent: VecDeque::new(), kinds: kinds.into(), origins: Arc::new(origins) }
    }

    pub fn follow(&mut self, changes: &ChangeStream) {
        for notification in changes.notifications() {
            *self.kinds.entry(notification.kind.name()).or_default() += 1;
        }
        let older = changes.notification_count().saturating_sub(RECENT);
        self.recent.extend(changes.notifications().skip(older).cloned());
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
    }
}
