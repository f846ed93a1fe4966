//! Notifications on their way to `eaves watch`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;

use super::Answers;
use crate::daemon::{Daemon, Handle};
use crate::event::{nearest, printable};
use crate::profile::ProfileKey;

/// What may wait for one reader: a storm of 100,000 notifications, which comes in one batch.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(in crate::daemon) struct Watchers(Vec<Weak<Watcher>>);

#[derive(Default)]
struct Watcher {
    /// An occupant, or a profile's key.
    only: Option<String>,
    backlog: Mutex<Backlog>,
    grown: Notify,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    missed: u64,
}

impl Watchers {
    /// Passes a notification, as `json`, to those who watch its profile.
    pub fn send(&mut self, key: &ProfileKey, json: &[u8]) {
        self.0.retain(|watcher| watcher.upgrade().inspect(|it| it.offer(key, json)).is_some());
    }

    fn add(&mut self, watcher: &Arc<Watcher>) {
        self.0.retain(|watcher| watcher.strong_count() > 0);
        self.0.push(Arc::downgrade(watcher));
    }
}

impl Watcher {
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

/// Sends a warning if `only` names nothing yet, `null` once it is listening, then each notification.
pub(super) async fn serve(
    handle: &Handle,
    only: Option<String>,
    out: &mut Answers,
) -> anyhow::Result<()> {
    let watcher = Arc::new(Watcher { only, ..Watcher::default() });
    let added = watcher.clone();
    let begin = move |daemon: &mut Daemon, _| {
        daemon.watchers.add(&added);
        added.only.as_deref().and_then(|only| daemon.doubt(only))
    };
    if let Some(doubt) = handle.ask(begin).await? {
        out.refuse(doubt).await?;
    }
    out.send(Ok(())).await?;
    loop {
        out.0.flush().await?;
        watcher.grown.notified().await;
        let Backlog { lines, missed } = std::mem::take(&mut *watcher.backlog());
        out.0.write_all(&lines).await?;
        if missed > 0 {
            out.refuse(format!("{missed} notifications came too fast to be shown")).await?;
        }
    }
}

impl Daemon {
    /// Why an occupant or a profile's key seems to be misspelt.
    fn doubt(&self, subject: &str) -> Option<String> {
        let (gateway, named) = (self.site.gateway(), &self.site.config().occupants.named);
        let occupant = subject.split('/').next().unwrap_or_default();
        if named.contains_key(occupant) || gateway.profiles_of(occupant).next().is_some() {
            let is_known = subject == occupant || gateway.profile(subject).is_some();
            return (!is_known).then(|| match subject.parse() {
                Ok(key) => self.no_such_profile(&key),
                Err(error) => error,
            });
        }
        let mut known: Vec<_> = gateway.profiles().map(|profile| profile.key.occupant()).collect();
        known.dedup();
        known.extend(named.keys().map(|name| name.as_str()));
        let advice = match nearest(occupant, known) {
            Some(near) => format!("did you mean {near}?"),
            None => "`eaves profile list` shows who has".to_owned(),
        };
        Some(format!("no occupant \"{}\" has a profile; {advice}", printable(occupant)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_stalled_reader_has_no_room_for_is_counted() {
        let (mut watchers, watcher) = (Watchers::default(), Arc::default());
        watchers.add(&watcher);
        let (key, json) = ("ada/warm".parse().unwrap(), vec![b'1'; MAX_BACKLOG_BYTES / 4]);
        (0..7).for_each(|_| watchers.send(&key, &json));
        assert_eq!(watcher.backlog().missed, 3);
        drop(watcher);
        watchers.send(&key, &json);
        assert!(watchers.0.is_empty());
    }
}
