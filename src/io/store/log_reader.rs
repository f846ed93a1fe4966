//! Reading the log: its files, and its [`Tail`], which is still in the journal.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::batch::Operation;
use super::database::{Database, FILE_NAME};
use super::journal::{Piece, PieceId};
use super::log_files::{Block, LogFiles, block_starts, day_of};
use crate::log::{Fields, Query};

/// The journal at one moment. It is quick to take, and [`JournalCopy::tail`] does the work.
pub struct JournalCopy(pub(super) Vec<Piece>);

/// The newest lines of the log. It must be taken before the files are read: lines that move to them
/// meanwhile are then found twice, which shows, and not missed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tail(Vec<TailLine>);

#[derive(Debug, Serialize, Deserialize)]
struct TailLine {
    piece: PieceId,
    day: i32,
    line: String,
}

impl JournalCopy {
    /// For a directory in which no gateway is running.
    pub fn read(state_dir: &Path) -> io::Result<JournalCopy> {
        let (path, mut pieces) = (state_dir.join(FILE_NAME), Vec::new());
        if path.try_exists()? {
            let database = Database::open_to_read(&path);
            let read = database.and_then(|database| database.read_journal(|it| pieces.push(it)));
            read.map_err(|fault| io::Error::other(format!("{}: {fault}", path.display())))?;
        }
        Ok(JournalCopy(pieces))
    }

    pub fn tail(self) -> Tail {
        let mut lines = Vec::new();
        for piece in self.0 {
            for operation in piece.unpack().operations() {
                if let Operation::Log { day, line } = operation {
                    let line = String::from_utf8_lossy(line).into_owned();
                    lines.push(TailLine { piece: piece.id, day, line });
                }
            }
        }
        Tail(lines)
    }
}

/// Hands `found` each line that the query selects, oldest first. Returns the files that are damaged,
/// of which it has read all that it could.
pub fn read_log(
    state_dir: &Path,
    tail: &Tail,
    query: &Query,
    found: impl FnMut(&str) -> io::Result<()>,
) -> io::Result<BTreeSet<PathBuf>> {
    read_log_with_progress(state_dir, tail, query, |_| (), found)
}

/// The same, and tells `progress` how much has been read, from 0 to 1.
pub fn read_log_with_progress(
    state_dir: &Path,
    tail: &Tail,
    query: &Query,
    progress: impl Fn(f64),
    mut found: impl FnMut(&str) -> io::Result<()>,
) -> io::Result<BTreeSet<PathBuf>> {
    let files = LogFiles::new(state_dir);
    let (names, mut damaged) = (files.list()?, BTreeSet::new());
    let days = names.iter().map(|name| name.day).chain(tail.0.iter().map(|line| line.day));
    let wanted = query.since.map_or(i32::MIN, day_of)..=query.until.map_or(i32::MAX, day_of);
    let days = BTreeSet::from_iter(days.filter(|day| wanted.contains(day)));
    for (index, &day) in days.iter().enumerate() {
        progress(index as f64 / days.len() as f64);
        let mut filed = PieceId(i64::MIN);
        let unfiled = || tail.0.iter().filter(|line| line.day == day);
        for path in names.iter().filter(|name| name.day == day).map(|name| files.path(*name)) {
            let bytes = match fs::read(&path) {
                // It has been pruned just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                bytes => bytes?,
            };
            let (mut end, mut has_gap) = (0, false);
            for start in block_starts(&bytes) {
                let Some(block) = Block::unpack(&bytes[start..]) else { continue };
                has_gap |= start != end;
                (end, filed) = (start + block.bytes, PieceId(block.through));
                select(block.lines.lines(), query, &mut found)?;
            }
            // A last block that is not whole is no loss while the journal has its lines.
            if has_gap || end != bytes.len() && unfiled().next().is_none() {
                damaged.insert(path);
            }
        }
        select(unfiled().filter(|it| it.piece > filed).map(|it| &*it.line), query, &mut found)?;
    }
    Ok(damaged)
}

fn select<'a>(
    lines: impl Iterator<Item = &'a str>,
    query: &Query,
    found: &mut impl FnMut(&str) -> io::Result<()>,
) -> io::Result<()> {
    let selected = lines.filter(|line| query.may_select(line)).filter_map(|line| {
        let fields = serde_json::from_str::<Fields>(line).ok()?;
        query.selects(&fields).then_some((fields.time, line))
    });
    let mut selected = Vec::from_iter(selected);
    // A delivery is committed with whatever happens next, and behind it.
    selected.sort_by_key(|(time, _)| *time);
    selected.into_iter().try_for_each(|(_, line)| found(line))
}
