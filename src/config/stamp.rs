//! Telling whether a configuration's files have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A hash of some files' names and metadata, in any order. It changes when one of them is edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    /// This stamp with the present state of `files` added to it.
    pub fn and(self, files: &[impl AsRef<Path>]) -> Stamp {
        let digests = files.iter().map(AsRef::as_ref).map(|file| {
            let facts = file.metadata().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
            let mut hasher = DefaultHasher::new();
            (file, facts.ok()).hash(&mut hasher);
            hasher.finish()
        });
        Stamp(digests.fold(self.0, u64::wrapping_add))
    }
}
