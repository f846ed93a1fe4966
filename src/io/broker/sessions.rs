//! All sessions: finding them, keeping their number within bounds, and storing them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;

use super::SessionKey;
use super::session::{Record, Session};
use crate::allowance::{Allowance, Rate};
use crate::io::outbox::Outbox;
use crate::saved::{Changes, Namespace, Saved};
use crate::time::Tick;

/// Keyed by client id.
pub const NAMESPACE: Namespace = "broker-session";
const MAX_SESSIONS: usize = 16_384;
/// For an account that is only an occupant's. Each session stores its own copy of a notification.
const MAX_OCCUPANT_SESSIONS: usize = 16;
/// How often such an account's changes to its sessions are stored at once. Further ones wait for
/// [`Sessions::stop_deferring`], so that subscribing in a loop cannot wear out the disk.
const OCCUPANT_WRITES: Rate = Rate { per_day: 96, burst: 64 };

#[derive(Default)]
pub struct Sessions {
    all: Slab<Session>,
    by_client_id: HashMap<Arc<str>, SessionKey>,
    by_account: HashMap<Option<Arc<str>>, AccountSessions>,
    /// The client ids that have a record in the store.
    stored: BTreeSet<Arc<str>>,
    /// The client ids whose record is out of date, and is to be written now or later.
    changed: BTreeSet<Arc<str>>,
    deferred: BTreeSet<Arc<str>>,
}

struct AccountSessions {
    keys: Vec<SessionKey>,
    writes: Allowance,
}

/// Whether a stored session belongs to an account.
pub fn any_has_an_account(saved: &Saved) -> bool {
    saved.read::<Record>(NAMESPACE).any(|(_, record)| record.user.is_some())
}

impl Sessions {
    pub fn get(&self, key: SessionKey) -> Option<&Session> {
        self.all.get(key.0)
    }

    pub fn get_mut(&mut self, key: SessionKey) -> Option<&mut Session> {
        self.all.get_mut(key.0)
    }

    pub fn find(&self, client_id: &str) -> Option<(SessionKey, &Session)> {
        let key = *self.by_client_id.get(client_id)?;
        Some((key, self.get(key)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (SessionKey, &Session)> {
        self.all.iter().map(|(index, session)| (SessionKey(index), session))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        self.all.iter_mut().map(|(_, session)| session)
    }

    /// No other session may have its client id.
    pub fn insert(&mut self, session: Session) -> SessionKey {
        let key = SessionKey(self.all.vacant_key());
        self.by_client_id.insert(session.client_id.clone(), key);
        let account = self.by_account.entry(session.identity.account.clone());
        let none = || AccountSessions { keys: Vec::new(), writes: Allowance::default() };
        account.or_insert_with(none).keys.push(key);
        self.all.insert(session);
        key
    }

    /// Like [`Sessions::insert`], for one that was read from the store.
    pub fn insert_stored(&mut self, session: Session) -> SessionKey {
        self.stored.insert(session.client_id.clone());
        self.insert(session)
    }

    pub fn remove(&mut self, key: SessionKey) -> Option<Session> {
        let session = self.all.try_remove(key.0)?;
        self.by_client_id.remove(&session.client_id);
        if let Some(account) = self.by_account.get_mut(&session.identity.account) {
            account.keys.retain(|other| *other != key);
        }
        if !self.stored.contains(&session.client_id) {
            self.changed.remove(&session.client_id);
            self.deferred.remove(&session.client_id);
        }
        Some(session)
    }

    /// The session that must end because `newest` has begun, if there are now too many. It belongs
    /// to the account with the most, so that nobody can push out the session of another.
    pub fn surplus(&self, newest: SessionKey, outbox: &Outbox) -> Option<SessionKey> {
        let identity = &self.get(newest)?.identity;
        let own = &self.by_account.get(&identity.account)?.keys;
        let is_away = |key: &SessionKey| self.get(*key).is_some_and(|it| it.connection().is_none());
        let candidates = if identity.is_occupant_only && own.len() > MAX_OCCUPANT_SESSIONS {
            own
        } else if self.all.len() > MAX_SESSIONS {
            let all = self.by_account.values().map(|account| &account.keys);
            all.filter(|keys| keys.iter().any(is_away)).max_by_key(|keys| keys.len())?
        } else {
            return None;
        };
        let worth = |key: &SessionKey| {
            let session = self.get(*key)?;
            let is_owed = session.queue.as_ref().is_some_and(|queue| outbox.len(queue.id()) > 0);
            Some((session.connection().is_some(), session.past, is_owed, session.presence))
        };
        candidates.iter().copied().filter(|key| *key != newest).min_by_key(worth)
    }

    /// Notes that a session's record is out of date, or will be once the session has been removed.
    /// Says whether the next [`Sessions::save`] writes it.
    pub fn note_change(&mut self, key: SessionKey, now: Tick) -> bool {
        let Some(session) = self.all.get(key.0) else { return false };
        let client_id = &session.client_id;
        if !session.is_persistent() && !self.stored.contains(client_id) {
            return false;
        }
        let is_prompt = !session.identity.is_occupant_only
            || self.changed.contains(client_id)
            || (self.by_account.get_mut(&session.identity.account))
                .is_some_and(|account| account.writes.try_spend(now, OCCUPANT_WRITES, 1));
        if is_prompt { &mut self.changed } else { &mut self.deferred }.insert(client_id.clone());
        is_prompt
    }

    /// A message is being stored for this session, and would be lost without its record.
    pub fn stop_deferring_one(&mut self, key: SessionKey) {
        let client_id = self.all.get(key.0).and_then(|it| self.deferred.take(&it.client_id));
        self.changed.extend(client_id);
    }

    pub fn stop_deferring(&mut self) {
        self.changed.append(&mut self.deferred);
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn save(&mut self, changes: &mut Changes) {
        for client_id in std::mem::take(&mut self.changed) {
            self.deferred.remove(&client_id);
            if let Some((_, session)) = self.find(&client_id).filter(|it| it.1.is_persistent()) {
                changes.put(NAMESPACE, &client_id, &session.record());
                self.stored.insert(client_id);
            } else if self.stored.remove(&client_id) {
                changes.delete(NAMESPACE, &client_id);
            }
        }
    }
}
