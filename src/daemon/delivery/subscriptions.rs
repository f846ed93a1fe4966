//! The filters that a persistent session may hold at an external broker. They are stored, so that
//! a later run can withdraw those that it no longer wants.

use std::collections::BTreeSet;

use super::NAMESPACE;
use crate::saved::{Changes, Namespace, Saved};

/// A record for each filter, under the connection's name, a tab and the filter.
pub(super) const FILTERS: Namespace = "subscription";

pub(super) struct Subscriptions {
    /// What the keys of this connection's records begin with.
    prefix: String,
    wanted: BTreeSet<String>,
    stored: BTreeSet<String>,
}

impl Subscriptions {
    pub fn restore(connection: &str, saved: &Saved) -> Subscriptions {
        let prefix = format!("{connection}\t");
        let keys = saved.read::<()>(FILTERS).filter_map(|(key, ())| key.strip_prefix(&prefix));
        let stored = keys.map(str::to_owned).collect();
        Subscriptions { prefix, wanted: BTreeSet::new(), stored }
    }

    /// Takes over the one list that format 1 of the store had.
    pub fn migrate(&mut self, saved: &Saved, changes: &mut Changes) {
        if let Some(filters) = saved.get::<Vec<String>>(NAMESPACE, "subscriptions") {
            self.want(&filters, changes);
            changes.delete(NAMESPACE, "subscriptions");
        }
    }

    /// Says whether there is a filter to store.
    pub fn want(&mut self, filters: &[String], changes: &mut Changes) -> bool {
        self.wanted = filters.iter().cloned().collect();
        let added: Vec<_> = self.wanted.difference(&self.stored).cloned().collect();
        added.iter().for_each(|filter| changes.put(FILTERS, &self.key(filter), &()));
        self.stored.extend(added.iter().cloned());
        !added.is_empty()
    }

    pub fn unwanted(&self) -> Vec<String> {
        self.stored.difference(&self.wanted).cloned().collect()
    }

    /// The broker is known to have withdrawn the unwanted filters.
    pub fn withdrawn(&mut self, changes: &mut Changes) {
        for filter in self.unwanted() {
            changes.delete(FILTERS, &self.key(&filter));
            self.stored.remove(&filter);
        }
    }

    fn key(&self, filter: &str) -> String {
        [&self.prefix, filter].concat()
    }
}
