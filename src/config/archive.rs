//! The `[archive]` table: how long readings are kept, and in how much room.

use super::Table;
use crate::archive::Settings;
use crate::time::Span;

const MEGABYTE: u64 = 1_000_000;
const MAX_MEGABYTES: u64 = 10_000_000;
/// What the store takes beside its outbox, with room to spare.
const STORE_BYTES: u64 = 64 * MEGABYTE;

/// Reads `[archive]` out of the top table. A full outbox passes through SQLite's log, so the disk
/// must have room for it twice.
pub fn archive(root: &mut Table, outbox_bytes: u64) -> Settings {
    root.table_or_empty("archive", |table| {
        let default = Settings::default();
        let keep = table.get::<Span>("keep").unwrap_or(default.keep);
        let keep_presence = table.get::<Span>("keep_presence");
        if keep_presence.is_some_and(|presence| presence > keep) {
            table.error("keep_presence", "`keep_presence` cannot be longer than `keep`");
        }
        let megabytes = table.get::<u64>("max_megabytes").unwrap_or(default.max_bytes / MEGABYTE);
        if !(1..=MAX_MEGABYTES).contains(&megabytes) {
            let none = "`keep = \"0s\"` keeps no readings";
            table.error(
                "max_megabytes",
                format!("`max_megabytes` is from 1 to {MAX_MEGABYTES}; {none}"),
            );
        }
        Settings {
            keep,
            keep_presence: keep_presence.unwrap_or(default.keep_presence).min(keep),
            max_bytes: megabytes.min(MAX_MEGABYTES) * MEGABYTE,
            reserve_bytes: STORE_BYTES + 2 * outbox_bytes,
        }
    })
}
