//! How long readings are kept, and how much of the disk they may take.

use std::path::Path;

use jiff::Timestamp;

use crate::time::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub keep: Span,
    /// For `open` and `occupied`, which tell when people are at home. It is at most `keep`.
    pub keep_presence: Span,
    pub max_bytes: u64,
    /// How much of the disk is left free for the store and its outbox.
    pub reserve_bytes: u64,
}

/// The times of the oldest readings that are still kept, in milliseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cutoffs {
    pub all: i64,
    pub presence: i64,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            keep: Span::hours(400 * 24),
            keep_presence: Span::hours(30 * 24),
            max_bytes: 2_000_000_000,
            reserve_bytes: 200_000_000,
        }
    }
}

impl Settings {
    pub fn keeps_readings(&self) -> bool {
        self.keep > Span::ZERO
    }

    pub(super) fn cutoffs(&self, now: Timestamp) -> Cutoffs {
        let before = |keep: Span| match keep {
            Span::ZERO => i64::MAX,
            keep => now.as_millisecond().saturating_sub(keep.0),
        };
        Cutoffs { all: before(self.keep), presence: before(self.keep_presence) }
    }

    /// How many bytes the disk under `path` lacks of the reserve, which is at most a quarter of it.
    pub fn disk_shortfall(&self, path: &Path) -> u64 {
        let Ok(disk) = rustix::fs::statvfs(path) else { return 0 };
        let reserve = self.reserve_bytes.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 4);
        reserve.saturating_sub(disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}
