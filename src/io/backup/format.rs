//! The names in a backup, and its manifest.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::io::store;

pub(super) const MANIFEST: &str = "eaves-backup.json";
pub(super) const STATE: &str = "state";
pub(super) const CHECKSUMS: &str = "checksums.json";
/// Where the accounts are in a backup, wherever the configuration has them.
pub const ACCOUNTS: &str = "accounts.toml";
pub(super) const ARCHIVE: &str = "archive";
/// The gateway's own names in that directory, which may be the root of a disk with other things on it.
pub(super) const IN_ARCHIVE: [&str; 5] =
    ["readings.db", "readings.db-wal", "readings.db-shm", "journal", "log"];
const FORMAT: u32 = 1;

/// By the file's path within the state directory.
pub(super) type Checksums = BTreeMap<PathBuf, u32>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    store_format: i64,
    /// Of the release that made it.
    pub version: String,
    pub gateway: String,
    pub time: Timestamp,
}

/// A reader that sums up what passes through it.
pub(super) struct Summed<R> {
    reader: R,
    sum: crc32fast::Hasher,
    bytes: u64,
}

impl Manifest {
    pub fn new(gateway: &str, time: Timestamp) -> Manifest {
        let (version, gateway) = (env!("CARGO_PKG_VERSION").to_owned(), gateway.to_owned());
        Manifest { format: FORMAT, store_format: store::VERSION, version, gateway, time }
    }

    pub(super) fn is_from_later_release(&self) -> bool {
        self.format > FORMAT || self.store_format > store::VERSION
    }
}

impl<R> Summed<R> {
    pub fn new(reader: R) -> Summed<R> {
        Summed { reader, sum: crc32fast::Hasher::new(), bytes: 0 }
    }

    pub fn length(&self) -> u64 {
        self.bytes
    }

    pub fn sum(self) -> u32 {
        self.sum.finalize()
    }
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.sum.update(&buffer[..count]);
        self.bytes += count as u64;
        Ok(count)
    }
}
