//! Telling whether a configuration's files have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A hash of some files' names and metadata, in any order. It changes when one of them is edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub fn digest(self) -> u64 {
        self.0
    }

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

/// The further files that a configuration names, such as sheets. An edit of one causes a reload.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    files: Vec<PathBuf>,
    /// Of each file, from just before it was read.
    stamp: Stamp,
}

impl Inputs {
    /// Notes a file that is about to be read.
    pub fn add(&mut self, file: &Path) {
        if !self.files.iter().any(|known| known == file) {
            self.stamp = self.stamp.and(&[file]);
            self.files.push(file.to_owned());
        }
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// `other`, with the state in which these files were read added to it.
    pub fn stamp_with(&self, other: Stamp) -> Stamp {
        Stamp(self.stamp.0.wrapping_add(other.0))
    }
}
