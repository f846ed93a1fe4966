//! Retained messages: the latest for each topic.
//!
//! Those of clients are stored. Those of the gateway are not, as it publishes them at each start.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::authenticator::Identity;
use super::publication::{Envelope, Publication, StoredPayload};
use crate::io::mqtt::topic::covers;
use crate::saved::{Changes, Namespace, Saved};

/// Keyed by topic.
const NAMESPACE: Namespace = "broker-retained";
/// For all clients together, and for one account that is only an occupant's.
const MAX_BYTES: usize = 16 << 20;
const MAX_OCCUPANT_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct RetainedMessages {
    by_topic: BTreeMap<Arc<str>, Retained>,
    client_bytes: usize,
    bytes_by_account: HashMap<Option<Arc<str>>, usize>,
    /// Topics whose record in the store is out of date, and whether there is such a record.
    unsaved: BTreeMap<Arc<str>, bool>,
}

struct Retained {
    publication: Publication,
    publisher: Publisher,
}

enum Publisher {
    Gateway,
    Client { account: Option<Arc<str>> },
}

#[derive(Serialize, Deserialize)]
struct Record {
    account: Option<Arc<str>>,
    payload: StoredPayload,
    envelope: Envelope,
}

impl RetainedMessages {
    pub fn restore(saved: &Saved) -> RetainedMessages {
        let mut messages = RetainedMessages::default();
        for (topic, Record { account, payload, envelope }) in saved.read(NAMESPACE) {
            let publication =
                Publication { topic: topic.into(), payload: payload.into(), envelope };
            messages.set(&publication, Publisher::Client { account });
        }
        messages.unsaved.clear();
        messages
    }

    /// An empty payload removes the topic's message, here and in [`Self::set_for_client`].
    pub fn set_for_gateway(&mut self, publication: &Publication) {
        self.set(publication, Publisher::Gateway);
    }

    /// Says whether there was room. If not, the topic's older message is removed all the same,
    /// since it is no longer the latest.
    pub fn set_for_client(&mut self, publication: &Publication, identity: &Identity) -> bool {
        let earlier = self.by_topic.get(&publication.topic);
        if earlier.is_some_and(|earlier| earlier.publication == *publication) {
            return true;
        }
        self.remove(&publication.topic);
        let own_bytes = self.bytes_by_account.get(&identity.account).unwrap_or(&0);
        let has_room = self.client_bytes + publication.weight() <= MAX_BYTES
            && (!identity.is_occupant_only
                || own_bytes + publication.weight() <= MAX_OCCUPANT_BYTES);
        if has_room {
            self.set(publication, Publisher::Client { account: identity.account.clone() });
        }
        has_room || publication.payload.is_empty()
    }

    pub fn get(&self, topic: &str) -> Option<&Publication> {
        self.by_topic.get(topic).map(|retained| &retained.publication)
    }

    pub fn matching(&self, filter: &str, now: Timestamp) -> impl Iterator<Item = &Publication> {
        // Only topics that begin like the filter can match. `a/#` also matches `a`, so the slash
        // before the first wildcard is left out.
        let start = filter.split(['+', '#']).next().unwrap_or_default().trim_end_matches('/');
        (self.by_topic.range::<str, _>((Bound::Included(start), Bound::Unbounded)))
            .take_while(move |(topic, _)| topic.starts_with(start))
            .map(|(_, retained)| &retained.publication)
            .filter(move |it| covers(filter, &it.topic) && !it.has_expired(now))
    }

    pub fn remove_matching(&mut self, filter: &str) {
        let matching = self.matching(filter, Timestamp::MIN).map(|it| it.topic.clone());
        Vec::from_iter(matching).iter().for_each(|topic| self.remove(topic));
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn save(&mut self, changes: &mut Changes) {
        for topic in std::mem::take(&mut self.unsaved).into_keys() {
            match self.by_topic.get(&topic) {
                Some(Retained { publication, publisher: Publisher::Client { account } }) => {
                    let record = Record {
                        account: account.clone(),
                        payload: (&publication.payload).into(),
                        envelope: publication.envelope.clone(),
                    };
                    changes.put(NAMESPACE, &topic, &record);
                }
                _ => changes.delete(NAMESPACE, &topic),
            }
        }
    }

    fn set(&mut self, publication: &Publication, publisher: Publisher) {
        self.remove(&publication.topic);
        if publication.payload.is_empty() {
            return;
        }
        if let Publisher::Client { account } = &publisher {
            self.client_bytes += publication.weight();
            *self.bytes_by_account.entry(account.clone()).or_default() += publication.weight();
            self.unsaved.entry(publication.topic.clone()).or_insert(false);
        }
        let retained = Retained { publication: publication.clone(), publisher };
        self.by_topic.insert(publication.topic.clone(), retained);
    }

    fn remove(&mut self, topic: &str) {
        if let Some(Retained { publication, publisher: Publisher::Client { account } }) =
            self.by_topic.remove(topic)
        {
            self.client_bytes -= publication.weight();
            *self.bytes_by_account.entry(account).or_default() -= publication.weight();
            // Topics that come and go between two saves must not pile up.
            if !*self.unsaved.entry(publication.topic).or_insert(true) {
                self.unsaved.remove(topic);
            }
        }
    }
}
