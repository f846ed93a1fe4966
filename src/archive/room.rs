//! Keeping the archive within its limit, and off the last of the disk.

use super::database::Database;
use super::error::Result;
use super::handle::{Archive, Trouble};
use super::journal::Journal;

/// Trimming frees this part of the archive beyond what it must, so that it is seldom needed.
const HEADROOM: u64 = 50;
/// Removing pieces takes some room before it frees any. So an archive of a size worth freeing has a
/// file of this many bytes beside it, which it gives up first.
const SPARE_BYTES: usize = 2 << 20;
const MIN_BYTES_FOR_SPARE: u64 = 32 << 20;

impl Archive {
    /// The log has its folder in the archive's, and shares its limit.
    fn bytes_beside_database(&self) -> u64 {
        let log = std::fs::read_dir(self.0.path.with_file_name("log")).into_iter().flatten();
        let log: u64 = log.flatten().flat_map(|file| file.metadata()).map(|file| file.len()).sum();
        let spare = self.spare().metadata().map_or(0, |file| file.len());
        log + spare + Journal::beside(&self.0.path).bytes()
    }

    fn spare(&self) -> std::path::PathBuf {
        self.0.path.with_file_name("spare")
    }

    /// Removes the oldest readings if the archive is over its limit, or the disk is low.
    /// Returns whether the disk has room for more.
    pub(super) fn make_room(&self, database: &Database) -> Result<bool> {
        let settings = self.settings();
        let shortfall = || settings.disk_shortfall(&self.0.path);
        let lacking = shortfall();
        if lacking > 0 || database.file_bytes()? < MIN_BYTES_FOR_SPARE / 2 {
            _ = std::fs::remove_file(self.spare());
        } else if database.file_bytes()? >= MIN_BYTES_FOR_SPARE && !self.spare().exists() {
            std::fs::write(self.spare(), vec![0; SPARE_BYTES])?;
        }
        let beside = self.bytes_beside_database();
        if database.file_bytes()? + beside > settings.max_bytes {
            let room = (settings.max_bytes - settings.max_bytes / HEADROOM).saturating_sub(beside);
            if let Some(newest) = database.trim_to(room)? {
                let (limit, day) = (settings.max_bytes as f64 / 1e6, date(newest));
                let text = format!(
                    "the archive has reached its {limit} MB, so readings up to {day} were removed \
                     early; `max_megabytes` under [archive] gives it more"
                );
                self.report(Trouble::SizeLimit, text);
            }
        }
        if lacking > 0 {
            database.checkpoint()?;
            let bytes = database.file_bytes()?;
            let room = bytes.saturating_sub(lacking + lacking / 8 + bytes / HEADROOM);
            if let Some(newest) = database.trim_to(room)? {
                let day = date(newest);
                let text = format!("the disk is nearly full, so readings up to {day} were removed");
                self.report(Trouble::LowDisk, text);
            }
        }
        self.set_bytes(database.file_bytes()? + beside);
        Ok(shortfall() == 0)
    }
}

/// The day in UTC of a time in milliseconds.
pub(super) fn date(time: i64) -> String {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default().strftime("%F").to_string()
}
