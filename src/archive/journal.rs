//! The file to which the newest readings are added once a minute, until they are folded into pieces.
//!
//! It is a plain file, because each commit of SQLite would write several pages more than it adds,
//! and at this pace that is most of what the archive costs a card.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::codec::{self, Steps};
use super::database::PlaceId;
use super::rows::Rows;

/// Begins each entry, so that a reader finds the next one after damage.
const MARK: &[u8] = b"\xe4VES";

pub(super) struct Journal(PathBuf);

impl Journal {
    pub fn beside(database: &Path) -> Journal {
        Journal(database.with_file_name("journal"))
    }

    pub fn bytes(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }

    pub fn append(&self, rows: &Rows, places: &[PlaceId]) -> io::Result<()> {
        let ids: Vec<_> = places.iter().map(|place| place.0).collect();
        let block = codec::encode(rows, Steps::new(&ids));
        let mut file = File::options().create(true).append(true).open(&self.0)?;
        let is_new = file.metadata()?.len() == 0;
        file.write_all(&[MARK, &(block.len() as u32).to_le_bytes(), &block].concat())?;
        file.sync_data()?;
        match self.0.parent().filter(|_| is_new) {
            Some(directory) => File::open(directory)?.sync_all(),
            None => Ok(()),
        }
    }

    pub fn clear(&self) -> io::Result<()> {
        match std::fs::remove_file(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        match std::fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            bytes => bytes,
        }
    }
}

/// Hands each entry of a journal to `each`: rows in order of arrival, with the place of each.
/// Returns how many entries are damaged, apart from a last one that is not yet whole.
pub(super) fn for_each_entry(mut bytes: &[u8], mut each: impl FnMut(Rows, Vec<PlaceId>)) -> usize {
    let mut damaged = 0;
    while !bytes.is_empty() {
        let parts = bytes.strip_prefix(MARK).and_then(<[u8]>::split_first_chunk);
        let block =
            parts.map(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        if let Some(Some((block, rest))) = block
            && let Some((rows, places)) = codec::decode::<Steps>(block)
            && let Some(places) = places.expand(rows.len())
        {
            each(rows, places.into_iter().map(PlaceId).collect());
            bytes = rest;
            continue;
        }
        let next = memchr::memmem::find(&bytes[1..], MARK);
        let is_unfinished = matches!(block, Some(None)) || bytes.len() < MARK.len() + 4;
        damaged += usize::from(next.is_some() || !is_unfinished);
        bytes = next.map_or(&[], |next| &bytes[1 + next..]);
    }
    damaged
}
