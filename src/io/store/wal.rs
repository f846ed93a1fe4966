//! Telling damage in SQLite's write-ahead log from a write that was cut off.
//!
//! SQLite stops reading the log at the first frame whose checksum is wrong, and says nothing. A
//! power cut can spoil only the last commit. If further commits follow the bad frame, they were
//! complete once, and have been lost. <https://www.sqlite.org/fileformat.html#walformat>

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// The write-ahead log that belongs to a database file.
pub(super) fn path_of(database: &Path) -> PathBuf {
    database.with_extension("db-wal")
}

/// Whether the log holds whole commits that SQLite will pass over.
pub(super) fn has_lost_commits(database: &Path) -> bool {
    let log = File::open(path_of(database)).map(BufReader::new);
    log.ok().and_then(commits_from_first_bad_frame).is_some_and(|commits| commits > 1)
}

fn commits_from_first_bad_frame(mut log: impl Read) -> Option<usize> {
    let mut header = [0; HEADER_BYTES];
    log.read_exact(&mut header).ok()?;
    let (page_bytes, salts) = (field(&header, 8).min(1 << 16) as usize, &header[16..24]);
    let word = if header[3] & 1 == 1 { u32::from_be_bytes } else { u32::from_le_bytes };
    let add = |[a, b]: [u32; 2], bytes: &[u8]| {
        bytes.as_chunks::<4>().0.chunks_exact(2).fold([a, b], |[a, b], pair| {
            let a = a.wrapping_add(word(pair[0])).wrapping_add(b);
            [a, b.wrapping_add(word(pair[1])).wrapping_add(a)]
        })
    };
    let (mut sum, mut frame) =
        (add([0, 0], &header[..24]), vec![0; FRAME_HEADER_BYTES + page_bytes]);
    let (mut is_intact, mut commits) = (sum == [field(&header, 24), field(&header, 28)], 0);
    while log.read_exact(&mut frame).is_ok() {
        // Frames with other salts are left over from before the log was last started anew.
        let is_current = frame[8..16] == *salts;
        if is_intact {
            sum = add(add(sum, &frame[..8]), &frame[FRAME_HEADER_BYTES..]);
            is_intact = is_current && sum == [field(&frame, 16), field(&frame, 20)];
        }
        commits += usize::from(!is_intact && is_current && field(&frame, 4) != 0);
    }
    Some(commits)
}

fn field(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|n| bytes[at + n]))
}
