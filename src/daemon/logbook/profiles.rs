//! What an edit of the operator's files has done to the profiles.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::log::{Entry, Interface, OPERATOR, What};
use crate::profile::Profile;
use crate::time::Now;

/// An edit that changes more profiles than this is logged by their ids, without the occupants.
const MAX_LISTED: usize = 10_000;
/// Ids beyond this many share the digest, and the count, of the empty id.
const MAX_IDS: usize = 1000;

/// What one reload has done so far.
#[derive(Default)]
pub(super) struct Edits {
    listed: usize,
    /// Of those past [`MAX_LISTED`], by id and action.
    counts: BTreeMap<(String, &'static str), usize>,
}

/// For each id in the files, a hash of all profiles that have it. It is small enough to be stored,
/// and shows the next start which were edited while the gateway was stopped.
#[derive(Serialize, Deserialize)]
pub(in crate::daemon) struct Digests(BTreeMap<String, u64>);

fn entry(now: Now, action: &str) -> Entry {
    let entry = Entry::new(now.wall, What::Change, &format!("The profile was {action}."));
    entry.with("action", action).by(OPERATOR, Interface::File)
}

impl Edits {
    /// Takes a profile as it was and as it is. Returns its entry, unless it is only counted.
    pub fn note(&mut self, now: Now, versions: [Option<Arc<Profile>>; 2]) -> Option<Entry> {
        let (profile, action) = match versions {
            [Some(_), Some(new)] => (new, "changed"),
            [None, new] => (new?, "added"),
            [old, None] => (old?, "removed"),
        };
        if self.listed < MAX_LISTED {
            self.listed += 1;
            return Some(
                entry(now, action).profile(&profile.key).with("when", profile.when.text()),
            );
        }
        let mut key = (profile.key.id().to_owned(), action);
        if self.counts.len() >= MAX_IDS && !self.counts.contains_key(&key) {
            key.0.clear();
        }
        *self.counts.entry(key).or_default() += 1;
        None
    }

    pub fn counted(self, now: Now) -> impl Iterator<Item = Entry> {
        self.counts.into_iter().map(move |((id, action), count)| {
            let id = Some(id).filter(|id| !id.is_empty());
            entry(now, action).with("profile", id).with("count", count)
        })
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
            let has_room = digests.len() < MAX_IDS || digests.contains_key(key.id());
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
