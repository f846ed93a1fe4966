//! All of a state directory in one tar file, and back again.
//!
//! ```text
//! eaves-backup.json    the manifest
//! state/…              the files, the store first
//! checksums.json       a CRC-32 of each file; a backup that lacks it was cut off
//! ```

mod format;
mod pack;
mod unpack;

pub use format::{ACCOUNTS, Manifest};
pub use pack::{Packer, files_in};
pub use unpack::{Staged, is_backup, occupied};
