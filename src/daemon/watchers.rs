//! Notifications on their way to `eaves watch`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::Notify;

use crate::profile::ProfileKey;

/// The most that may wait for one reader. It fits a storm of 100,000 notifications in one batch.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Watchers(Vec<Weak<Watcher>>);

#[derive(Default)]
pub(super) struct Watcher {
    /// An occupant, or a profile's key.
    only: Option<String>,
    backlog: Mutex<Backlog>,
    grown: Notify,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// Each notification as a line of the control socket.
    pub lines: Vec<u8>,
    /// How many found no room.
    pub missed: u64,
}

impl Watchers {
    pub fn add(&mut self, only: Option<String>) -> Arc<Watcher> {
        let watcher = Arc::new(Watcher { only, ..Watcher::default() });
        self.0.retain(|watcher| watcher.strong_count() > 0);
        self.0.push(Arc::downgrade(&watcher));
        watcher
    }

    /// Passes a notification, as `json`, to those who watch its profile.
    pub fn send(&mut self, key: &ProfileKey, json: &[u8]) {
        self.0.retain(|watcher| watcher.upgrade().inspect(|it| it.offer(key, json)).is_some());
    }
}

impl Watcher {
    /// Waits for notifications, and takes all that have come.
    pub async fn next(&self) -> Backlog {
        self.grown.notified().await;
        std::mem::take(&mut self.backlog())
    }

    fn offer(&self, key: &ProfileKey, json: &[u8]) {
        if self.only.as_ref().is_some_and(|only| only != key.occupant() && only != key.as_str()) {
            return;
        }
        let mut backlog = self.backlog();
        if backlog.lines.len() < MAX_BACKLOG_BYTES {
            for part in [&b"{\"Ok\":"[..], json, b"}\n"] {
                backlog.lines.extend_from_slice(part);
            }
        } else {
            backlog.missed += 1;
        }
        self.grown.notify_one();
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_stalled_reader_has_no_room_for_is_counted() {
        let mut watchers = Watchers::default();
        let watcher = watchers.add(None);
        let (key, json) = ("ada/warm".parse().unwrap(), vec![b'1'; MAX_BACKLOG_BYTES / 4]);
        (0..7).for_each(|_| watchers.send(&key, &json));
        assert_eq!(watcher.backlog().missed, 3);
        drop(watcher);
        watchers.send(&key, &json);
        assert!(watchers.0.is_empty());
    }
}
