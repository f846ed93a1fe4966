//! Reading the log: its files, and its [`Tail`], which is still in the journal.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::batch::Operation;
use super::database::{Database, FILE_NAME};
use super::journal::{Piece, PieceId};
use super::log_files::{Block, FileName, LogFiles, block_starts, day_of};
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
    let mut reader = Reader::new(state_dir, tail)?;
    let days = reader.days(query);
    for (index, &day) in days.iter().enumerate() {
        progress(index as f64 / days.len() as f64);
        let mut filed = PieceId(i64::MIN);
        for path in reader.paths(day) {
            let file = LogFile::read(path)?;
            for at in 0..file.starts.len() {
                let Some(block) = reader.block(&file, at, day) else { continue };
                filed = PieceId(block.through);
                select(block.lines.lines(), query).try_for_each(&mut found)?;
            }
            reader.check_beginning(file, day);
        }
        select(tail.after(day, filed), query).try_for_each(&mut found)?;
    }
    Ok(reader.damaged)
}

/// What a reader comes past on its way back in time.
pub enum Passed<'a> {
    Line(&'a str),
    /// All from this time on has been read, and there is more before it.
    Midnight(Timestamp),
}

/// Like [`read_log`], newest first, and only until `visit` has had enough.
pub fn read_log_backwards(
    state_dir: &Path,
    tail: &Tail,
    query: &Query,
    mut visit: impl FnMut(Passed) -> ControlFlow<()>,
) -> io::Result<BTreeSet<PathBuf>> {
    let mut reader = Reader::new(state_dir, tail)?;
    let days = reader.days(query);
    'days: for (index, &day) in days.iter().enumerate().rev() {
        let mut pass = |lines: &mut dyn Iterator<Item = &str>| {
            select(lines, query).rev().any(|line| visit(Passed::Line(line)).is_break())
        };
        // Only the day's last block says which lines of the tail are in no file.
        let mut unread_tail = Some(tail);
        for path in reader.paths(day).into_iter().rev() {
            let file = LogFile::read(path)?;
            for at in (0..file.starts.len()).rev() {
                let Some(block) = reader.block(&file, at, day) else { continue };
                let filed = PieceId(block.through);
                if unread_tail.take().is_some_and(|tail| pass(&mut tail.after(day, filed)))
                    || pass(&mut block.lines.lines())
                {
                    break 'days;
                }
            }
            reader.check_beginning(file, day);
        }
        let midnight = Timestamp::from_second(i64::from(day) * 86_400).unwrap_or_default();
        if unread_tail.is_some_and(|tail| pass(&mut tail.after(day, PieceId(i64::MIN))))
            || index > 0 && visit(Passed::Midnight(midnight)).is_break()
        {
            break;
        }
    }
    Ok(reader.damaged)
}

struct Reader<'a> {
    files: LogFiles,
    names: Vec<FileName>,
    tail: &'a Tail,
    damaged: BTreeSet<PathBuf>,
}

struct LogFile {
    path: PathBuf,
    bytes: Vec<u8>,
    /// Of its blocks.
    starts: Vec<usize>,
}

impl Tail {
    /// A day's lines that are newer than the piece `filed`.
    fn after(&self, day: i32, filed: PieceId) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |it| it.day == day && it.piece > filed).map(|it| &*it.line)
    }
}

impl LogFile {
    fn read(path: PathBuf) -> io::Result<LogFile> {
        let bytes = match fs::read(&path) {
            // It has been pruned just now.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        Ok(LogFile { path, starts: block_starts(&bytes), bytes })
    }
}

impl<'a> Reader<'a> {
    fn new(state_dir: &Path, tail: &'a Tail) -> io::Result<Reader<'a>> {
        let files = LogFiles::new(state_dir);
        Ok(Reader { names: files.list()?, files, tail, damaged: BTreeSet::new() })
    }

    /// Those that have lines and that the query reaches into, oldest first.
    fn days(&self, query: &Query) -> Vec<i32> {
        let last = query.until.and_then(|it| it.checked_sub(SignedDuration::from_nanos(1)).ok());
        let wanted = query.since.map_or(i32::MIN, day_of)..=last.map_or(i32::MAX, day_of);
        let days = self.names.iter().map(|it| it.day).chain(self.tail.0.iter().map(|it| it.day));
        Vec::from_iter(BTreeSet::from_iter(days.filter(|day| wanted.contains(day))))
    }

    fn paths(&self, day: i32) -> Vec<PathBuf> {
        let names = self.names.iter().filter(|name| name.day == day);
        names.map(|name| self.files.path(*name)).collect()
    }

    /// One of a file's blocks. The file is damaged unless that reaches to the next.
    fn block(&mut self, file: &LogFile, at: usize, day: i32) -> Option<Block> {
        let (start, next) = (file.starts[at], file.starts.get(at + 1).copied());
        let block = Block::unpack(&file.bytes[start..]);
        self.check_gap(file, start + block.as_ref().map_or(0, |it| it.bytes), next, day);
        block
    }

    fn check_beginning(&mut self, file: LogFile, day: i32) {
        self.check_gap(&file, 0, file.starts.first().copied(), day);
    }

    /// Takes where readable bytes end, and where the next block begins.
    fn check_gap(&mut self, file: &LogFile, end: usize, next: Option<usize>, day: i32) {
        // A last block that is not whole is no loss while the journal has its lines.
        let is_in_journal = || self.tail.after(day, PieceId(i64::MIN)).next().is_some();
        if next.map_or_else(|| end != file.bytes.len() && !is_in_journal(), |next| next != end) {
            self.damaged.insert(file.path.clone());
        }
    }
}

/// In order of time.
fn select<'a>(
    lines: impl Iterator<Item = &'a str>,
    query: &Query,
) -> impl DoubleEndedIterator<Item = &'a str> {
    let selected = lines.filter(|line| query.may_select(line)).filter_map(|line| {
        let fields = serde_json::from_str::<Fields>(line).ok()?;
        query.selects(&fields).then_some((fields.time, line))
    });
    let mut selected = Vec::from_iter(selected);
    // A delivery is committed with whatever happens next, and behind it.
    selected.sort_by_key(|(time, _)| *time);
    selected.into_iter().map(|(_, line)| line)
}
