//! The retained `state` topics.
//!
//! They are published once a second and cost no commit of their own. Only the list of topics that
//! may hold something is stored, with the raising that adds to it, so that after a crash or an
//! outage every one of them can be put right.

use foldhash::HashSet;

use super::delivery::Delivery;
use super::topics::{Topics, json};
use crate::gateway::Gateway;
use crate::profile::ProfileKey;
use crate::saved::{Changes, Namespace, Saved};
use crate::time::Now;
use crate::topics::Topic;

const NAMESPACE: Namespace = "state";
/// The share of the room for retained messages that states may take. The rest wait a second.
const MAX_SHARE: f32 = 0.25;

#[derive(Default)]
pub(super) struct States {
    /// The profiles for which the broker may be retaining something.
    listed: HashSet<ProfileKey>,
    outdated: HashSet<ProfileKey>,
}

impl States {
    pub fn restored(saved: &Saved) -> States {
        let listed = saved.read::<()>(NAMESPACE).filter_map(|(key, ())| key.parse().ok()).collect();
        States { listed, outdated: HashSet::default() }
    }

    /// Marks a profile's topic as outdated.
    pub fn note(&mut self, key: &ProfileKey, changes: &mut Changes) {
        if self.listed.insert(key.clone()) {
            changes.put(NAMESPACE, key.as_str(), &());
        }
        self.outdated.insert(key.clone());
    }

    /// Marks every topic as outdated, for a broker that may have lost what was retained.
    pub fn repeat_all(&mut self) {
        self.outdated.clone_from(&self.listed);
    }

    pub fn publish(
        &mut self,
        now: Now,
        gateway: &Gateway,
        topics: &Topics,
        delivery: &mut Delivery,
    ) {
        if self.outdated.is_empty() || !delivery.is_connected() {
            return;
        }
        let mut buffer = Vec::new();
        let mut outdated = self.outdated.extract_if(|_| true);
        while delivery.retained_share() < MAX_SHARE
            && let Some(key) = outdated.next()
        {
            let state = gateway.view().state(now, key.as_str());
            let payload = state.map_or(&[][..], |state| json(&mut buffer, &state));
            delivery.retain(&topics.of(Topic::State, key.as_str()), payload);
        }
    }

    /// Takes off the list the topics that the broker is known to have emptied.
    pub fn prune(&mut self, gateway: &Gateway, delivery: &mut Delivery) {
        if delivery.is_caught_up() {
            let is_empty = |key: &ProfileKey| {
                !gateway.view().has_state(key.as_str()) && !self.outdated.contains(key)
            };
            self.listed
                .extract_if(is_empty)
                .for_each(|key| delivery.changes().delete(NAMESPACE, key.as_str()));
        }
    }
}
