//! What an edit of the operator's files has done to the profiles.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::gateway::View;
use crate::log::{Entry, Interface, OPERATOR, What};
use crate::profile::Profile;
use crate::time::Now;

/// An edit that changes more profiles than this is logged by their ids, without the occupants.
const MAX_LISTED: usize = 10_000;
/// Ids beyond this many share the digest of the empty id.
const MAX_DIGESTS: usize = 1000;

/// The profiles that were in force before a reload.
pub(in crate::daemon) struct InForce(Vec<Arc<Profile>>);

/// For each id in the files, a hash of all profiles that have it. It is small enough to be stored,
/// and shows the next start which were edited while the gateway was stopped.
#[derive(Serialize, Deserialize)]
pub(in crate::daemon) struct Digests(BTreeMap<String, u64>);

fn entry(now: Now, action: &str) -> Entry {
    let entry = Entry::new(now.wall, What::Change, &format!("The profile was {action}."));
    entry.with("action", action).by(OPERATOR, Interface::File)
}

impl InForce {
    pub fn of(view: View) -> InForce {
        InForce(view.profiles().cloned().collect())
    }

    pub(super) fn changes(self, after: View, now: Now) -> Vec<Entry> {
        // The gateway keeps its copy of a profile that has not changed.
        let mut gone = foldhash::HashSet::from_iter(self.0.iter().map(Arc::as_ptr));
        let new = Vec::from_iter(after.profiles().filter(|it| !gone.remove(&Arc::as_ptr(it))));
        let gone = self.0.iter().filter(|it| gone.contains(&Arc::as_ptr(it)));
        let mut gone = BTreeMap::from_iter(gone.map(|it| (&it.key, it)));
        let mut changes = Vec::new();
        for profile in new {
            match gone.remove(&profile.key) {
                Some(old) if old == profile => {}
                Some(_) => changes.push((profile, "changed")),
                None => changes.push((profile, "added")),
            }
        }
        changes.extend(gone.into_values().map(|profile| (profile, "removed")));

        let (listed, others) = changes.split_at(changes.len().min(MAX_LISTED));
        let mut counts = BTreeMap::<_, usize>::new();
        others
            .iter()
            .for_each(|(it, action)| *counts.entry((it.key.id(), action)).or_default() += 1);
        let listed = listed.iter().map(|(profile, action)| {
            entry(now, action).profile(&profile.key).with("when", profile.when.text())
        });
        let counted = counts.into_iter().take(MAX_LISTED).map(|((id, action), count)| {
            entry(now, action).with("profile", id).with("count", count)
        });
        listed.chain(counted).collect()
    }
}

impl Digests {
    pub fn of(profiles: &[Arc<Profile>]) -> Digests {
        let (mut digests, mut text) = (BTreeMap::<&str, u64>::new(), String::new());
        for profile in profiles {
            let Profile { key, area, repeat, notify, message, pausable, priority, .. } = &**profile;
            let (rules, message) = (profile.fingerprint(), message.as_ref().map(|it| it.text()));
            text.clear();
            _ = write!(text, "{key} {area} {rules} {:?} {message:?}", repeat.map(|it| it.0));
            _ = write!(text, "{} {pausable} {}", *notify as u8, priority.name());
            profile
                .steps()
                .iter()
                .for_each(|step| _ = write!(text, "{} {}", step.after.0, step.to));
            let has_room = digests.len() < MAX_DIGESTS || digests.contains_key(key.id());
            let digest = digests.entry(if has_room { key.id() } else { "" }).or_default();
            *digest = digest.wrapping_add(xxh3_64(text.as_bytes()));
        }
        Digests(digests.into_iter().map(|(id, digest)| (id.to_owned(), digest)).collect())
    }

    pub(super) fn changes_since(&self, earlier: &Digests, now: Now) -> Vec<Entry> {
        let ids = BTreeSet::from_iter(self.0.keys().chain(earlier.0.keys()));
        let entries = ids.into_iter().filter_map(|id| {
            let action = match (earlier.0.get(id), self.0.get(id)) {
                (old, new) if old == new => return None,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            Some(entry(now, action).with("profile", Some(id).filter(|id| !id.is_empty())))
        });
        entries.collect()
    }
}
