//! What one load of the files leaves for the next, so that a reload costs little where little has
//! changed.

use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::profile_files::{KnownTables, ProfileFiles};
use crate::profile::{Profile, ProfileKey};

/// The operator's profiles, as the files had them at one time.
#[derive(Clone)]
pub struct Revision {
    profiles: Arc<[Arc<Profile>]>,
    /// See [`ProfileFiles`] for both.
    tables: Arc<[Option<NonZeroU64>]>,
    basis: u64,
}

/// How the operator's profiles differ from those before.
#[derive(Debug, Default)]
pub struct ProfileEdits {
    /// The new and the changed ones.
    pub put: Vec<Arc<Profile>>,
    pub removed: Vec<ProfileKey>,
}

impl Revision {
    pub fn of(files: &ProfileFiles) -> Revision {
        let (profiles, tables) = (files.profiles[..].into(), files.tables[..].into());
        Revision { profiles, tables, basis: files.basis }
    }

    pub fn profiles(&self) -> &Arc<[Arc<Profile>]> {
        &self.profiles
    }

    /// Whether a later load has found all but the profiles as it was.
    pub fn has_same_settings(&self, later: &ProfileFiles) -> bool {
        self.basis == later.basis
    }

    pub(super) fn known_tables(&self) -> KnownTables<'_> {
        let (mut known, mut rest) = (KnownTables::default(), &self.profiles[..]);
        for table in self.tables.chunk_by(|a, b| a == b) {
            let profiles;
            (profiles, rest) = rest.split_at(table.len());
            known.extend(table[0].map(|digest| (digest, profiles)));
        }
        known
    }

    /// Finds what has changed. `later` gets this revision's copy of each profile that has not, so
    /// that the gateway knows it by its address.
    pub fn compare(&self, later: &mut ProfileFiles) -> ProfileEdits {
        let mut unmatched = HashSet::from_iter(self.profiles.iter().map(Arc::as_ptr));
        let parsed = later.profiles.iter_mut().filter(|it| !unmatched.remove(&Arc::as_ptr(it)));
        let parsed = Vec::from_iter(parsed);
        let others = || self.profiles.iter().filter(|it| unmatched.contains(&Arc::as_ptr(it)));
        let mut by_key = HashMap::from_iter(others().map(|it| (&it.key, it)));
        let mut put = Vec::new();
        for profile in parsed {
            match by_key.remove(&profile.key) {
                Some(earlier) if earlier == profile => *profile = earlier.clone(),
                _ => put.push(profile.clone()),
            }
        }
        let removed = others().map(|it| &it.key).filter(|key| by_key.contains_key(key));
        ProfileEdits { put, removed: removed.cloned().collect() }
    }
}

impl ProfileEdits {
    pub fn is_empty(&self) -> bool {
        self.put.is_empty() && self.removed.is_empty()
    }

    /// Takes out up to `count` edits. Removals come last, so that a window or a subscription that
    /// passes from one profile to another is never dropped in between.
    pub fn take(&mut self, count: usize) -> ProfileEdits {
        let put = self.put.split_off(self.put.len().saturating_sub(count));
        let removed = self.removed.split_off(self.removed.len().saturating_sub(count - put.len()));
        ProfileEdits { put, removed }
    }
}
