//! The files of the log, to which its lines move when the journal is folded.
//!
//! Each day of UTC has a file, or several if it is a busy one. A file is a row of [`Block`]s, which
//! are gzip members, so `zcat` reads it. A block names the last piece of the journal that it holds
//! lines of. Lines that a kill leaves both here and in the journal therefore count once.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use flate2::{Compression, GzBuilder, bufread::GzDecoder};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::archive;

const DIRECTORY: &str = "archive/log";
const SUFFIX: &str = ".jsonl.gz";
const DAY_SECONDS: i64 = 86_400;
/// A day goes on in another file from this size. A file is read into memory whole.
const FILE_BYTES: u64 = 1 << 20;
/// How each block begins: gzip's header, with one extra field of eight bytes named `ev`.
const BLOCK_START: &[u8; 16] = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x0c\0ev\x08\0";
/// The log may take this part of the archive's limit.
const SHARE_OF_ARCHIVE: u64 = 4;
/// If the log has been empty for longer before today, the clock is more likely wrong than not.
const LONGEST_GAP_DAYS: i32 = 366;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileName {
    pub day: i32,
    part: u32,
}

pub(super) struct LogFiles {
    directory: PathBuf,
    /// The file that was last written.
    end: Option<End>,
}

/// Where a day's lines end.
#[derive(Clone, Copy)]
struct End {
    file: FileName,
    offset: u64,
    through: i64,
}

pub(super) struct Block {
    /// The id of the last piece whose lines it holds.
    pub through: i64,
    pub lines: String,
    /// Of the compressed block.
    pub bytes: usize,
}

pub(super) fn day_of(time: Timestamp) -> i32 {
    time.as_second().div_euclid(DAY_SECONDS) as i32
}

fn date(day: i32) -> Date {
    let midnight = Timestamp::from_second(i64::from(day) * DAY_SECONDS).unwrap_or_default();
    TimeZone::UTC.to_datetime(midnight).date()
}

/// The offsets in a file at which a block begins.
pub(super) fn block_starts(file: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(file, BLOCK_START).collect()
}

impl FileName {
    fn parse(name: &str) -> Option<FileName> {
        let (date, part) = name.strip_suffix(SUFFIX)?.split_once('.')?;
        let midnight = TimeZone::UTC.to_timestamp(date.parse::<Date>().ok()?.into()).ok()?;
        Some(FileName { day: day_of(midnight), part: part.parse().ok()? })
    }
}

impl Block {
    fn pack(through: i64, lines: &[u8]) -> io::Result<Vec<u8>> {
        let extra = [&BLOCK_START[12..], &through.to_le_bytes()].concat();
        let mut block = GzBuilder::new().extra(extra).write(Vec::new(), Compression::default());
        block.write_all(lines)?;
        block.finish()
    }

    /// The block at the front of `bytes`, unless it is damaged or cut off.
    pub fn unpack(bytes: &[u8]) -> Option<Block> {
        let through = i64::from_le_bytes(*bytes.strip_prefix(BLOCK_START)?.first_chunk()?);
        let (mut rest, mut lines) = (bytes, String::new());
        GzDecoder::new(&mut rest).read_to_string(&mut lines).ok()?;
        Some(Block { through, lines, bytes: bytes.len() - rest.len() })
    }
}

impl LogFiles {
    pub fn new(state_dir: &Path) -> LogFiles {
        LogFiles { directory: state_dir.join(DIRECTORY), end: None }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn path(&self, FileName { day, part }: FileName) -> PathBuf {
        self.directory.join(format!("{}.{part:03}{SUFFIX}", date(day)))
    }

    /// Oldest first.
    pub fn list(&self) -> io::Result<Vec<FileName>> {
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let names = entries.iter().filter_map(|it| FileName::parse(it.file_name().to_str()?));
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        Ok(names)
    }

    /// Adds those of a day's lines that its files lack, and returns once they are on disk. Each line
    /// comes with the id of its piece. Says whether that began a new file.
    pub fn append(&mut self, day: i32, lines: &[(i64, &[u8])]) -> io::Result<bool> {
        let mut end = match self.end.take().filter(|end| end.file.day == day) {
            Some(end) if self.path(end.file).metadata().is_ok_and(|it| it.len() == end.offset) => {
                end
            }
            _ => self.find_end(day)?,
        };
        let lines = &lines[lines.partition_point(|(piece, _)| *piece <= end.through)..];
        let Some(&(through, _)) = lines.last() else { return Ok(false) };
        if end.offset >= FILE_BYTES {
            (end.file.part, end.offset) = (end.file.part + 1, 0);
        }
        let text = Vec::from_iter(lines.iter().flat_map(|(_, line)| [*line, b"\n"])).concat();
        let (block, is_new) = (Block::pack(through, &text)?, end.offset == 0);
        fs::DirBuilder::new().recursive(true).mode(0o750).create(&self.directory)?;
        let file =
            File::options().create(true).write(true).truncate(false).open(self.path(end.file))?;
        let offset = end.offset + block.len() as u64;
        file.write_all_at(&block, end.offset)?;
        // What lies behind it is the rest of a write that was cut off.
        file.set_len(offset)?;
        file.sync_data()?;
        for directory in self.directory.ancestors().take(if is_new { 3 } else { 0 }) {
            File::open(Path::new(".").join(directory))?.sync_all()?;
        }
        self.end = Some(End { offset, through, ..end });
        Ok(is_new)
    }

    fn find_end(&self, day: i32) -> io::Result<End> {
        let mut end = End { file: FileName { day, part: 0 }, offset: 0, through: i64::MIN };
        if let Some(file) = self.list()?.into_iter().rfind(|file| file.day == day) {
            end.file = file;
            let bytes = fs::read(self.path(file))?;
            let mut starts = block_starts(&bytes).into_iter().rev();
            if let Some((start, last)) =
                starts.find_map(|at| Some((at, Block::unpack(&bytes[at..])?)))
            {
                (end.offset, end.through) = ((start + last.bytes) as u64, last.through);
            }
        }
        Ok(end)
    }

    /// Deletes the files that have expired, and the oldest others as far as room is short. For those
    /// it returns what to report.
    pub fn prune(&self, now: Timestamp, archive: &archive::Settings) -> io::Result<Option<String>> {
        let keep =
            if archive.keeps_readings() { archive.keep } else { archive::Settings::default().keep };
        let first_day = day_of(now.checked_sub(keep.to_std()).unwrap_or(Timestamp::MIN));
        let (files, today) = (self.list()?, day_of(now));
        let last_day = files.iter().map(|file| file.day).rfind(|day| *day < today);
        let is_clock_plausible = last_day.is_some_and(|day| today - day <= LONGEST_GAP_DAYS);
        // Readings go first, as the archive keeps twice as much of the disk free.
        let last_reserve =
            archive::Settings { reserve_bytes: archive.reserve_bytes / 2, ..*archive };
        let size = |file: &FileName| self.path(*file).metadata().map_or(0, |it| it.len());
        let (mut bytes, mut report) = (files.iter().map(size).sum::<u64>(), None);
        for (index, file) in files.iter().enumerate() {
            if !(is_clock_plausible && file.day < first_day) {
                let why = match index + 1 == files.len() {
                    false if bytes > archive.max_bytes / SHARE_OF_ARCHIVE => {
                        "the log has reached its quarter of `max_megabytes` under [archive]"
                    }
                    false if last_reserve.disk_shortfall(&self.directory) > 0 => {
                        "the disk is nearly full"
                    }
                    _ => break,
                };
                report = Some(format!(
                    "{why}, so the log's entries up to {} were removed",
                    date(file.day)
                ));
            }
            bytes = bytes.saturating_sub(size(file));
            fs::remove_file(self.path(*file))?;
        }
        Ok(report.inspect(|report| tracing::warn!("{report}")))
    }
}
