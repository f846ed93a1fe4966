//! What is known of a few raised alerts, and is kept beside them so that the many stay small.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::gateway::alert_id::AlertId;
use crate::gateway::effects::Effects;
use crate::profile::ProfileKey;
use crate::saved::{Namespace, Saved};

/// Something that is stored for an alert, under `occupant/profile#alert`.
pub(super) trait Remark: Serialize + DeserializeOwned {
    const NAMESPACE: Namespace;
}

pub(super) struct Remarks<T>(BTreeMap<(AlertId, ProfileKey), T>);

impl<T> Default for Remarks<T> {
    fn default() -> Remarks<T> {
        Remarks(BTreeMap::new())
    }
}

impl<T: Remark> Remarks<T> {
    pub fn restored(saved: &Saved) -> Remarks<T> {
        let records = saved.read(T::NAMESPACE).filter_map(|(key, remark)| {
            let (profile, alert) = key.split_once('#')?;
            Some(((alert.parse().ok()?, profile.parse().ok()?), remark))
        });
        Remarks(records.collect())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ProfileKey, AlertId, &T)> {
        self.0.iter().map(|((alert, profile), remark)| (profile, *alert, remark))
    }

    pub fn get(&self, profile: &ProfileKey, alert: AlertId) -> Option<&T> {
        self.0.get(&(alert, profile.clone()))
    }

    pub fn put(&mut self, profile: &ProfileKey, alert: AlertId, remark: T, effects: &mut Effects) {
        effects.save(T::NAMESPACE, &format!("{profile}#{alert}"), Some(&remark));
        self.0.insert((alert, profile.clone()), remark);
    }

    #[inline]
    pub fn remove(&mut self, profile: &ProfileKey, alert: AlertId, effects: &mut Effects) {
        if !self.is_empty() && self.0.remove(&(alert, profile.clone())).is_some() {
            effects.save(T::NAMESPACE, &format!("{profile}#{alert}"), None::<()>);
        }
    }
}
