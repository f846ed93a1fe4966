//! Keeping the archive within its limit, and off the last of the disk.

use super::database::Database;
use super::error::Result;
use super::handle::{Archive, Trouble};
use super::journal::Journal;

/// Trimming frees this part of the limit beyond what it must, so that it is seldom needed.
const HEADROOM: u64 = 50;

impl Archive {
    /// The log has its folder in the archive's, and shares its limit.
    fn bytes_beside_database(&self) -> u64 {
        let log = std::fs::read_dir(self.0.path.with_file_name("log")).into_iter().flatten();
        let log: u64 = log.flatten().flat_map(|file| file.metadata()).map(|file| file.len()).sum();
        log + Journal::beside(&self.0.path).bytes()
    }

    /// Removes the oldest readings if the archive is over its limit, or the disk is low.
    /// Returns whether the disk has room for more.
    pub(super) fn make_room(&self, database: &Database) -> Result<bool> {
        let (settings, beside) = (self.settings(), self.bytes_beside_database());
        let shortfall = || settings.disk_shortfall(&self.0.path);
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
        if shortfall() > 0 {
            database.checkpoint()?;
            let room = database.file_bytes()?.saturating_sub(shortfall() + shortfall() / 8);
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
