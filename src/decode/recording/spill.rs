//! The rows of a large recording in a temporary file, as runs that are each in order of time.
//!
//! Reading them back merges the runs, and opens each only when its time has come. So a recording
//! that is in order of time takes the same memory however long it is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use lz4_flex::block as lz4;

/// A run is compressed in blocks of about this size, and has one in memory while it is open.
const BLOCK_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct Spill {
    file: File,
    /// The time of each run's first row, and where it is in the file.
    runs: Vec<(i64, Range<u64>)>,
}

/// Each row is the step in time from the one before, the number of its words, and those words.
struct OpenRun {
    unread: Range<u64>,
    block: Vec<u8>,
    offset: usize,
}

impl Spill {
    pub fn new() -> io::Result<Spill> {
        // Unlike /tmp, /var/tmp is never in memory.
        let on_disk =
            std::env::var_os("TMPDIR").is_none().then(|| tempfile::tempfile_in("/var/tmp"));
        let file = on_disk.and_then(Result::ok).map_or_else(tempfile::tempfile, Ok)?;
        Ok(Spill { file, runs: Vec::new() })
    }

    /// Adds a run of rows, each a time and some words.
    pub fn add_run<W>(&mut self, rows: impl Iterator<Item = (i64, W)>) -> io::Result<()>
    where
        W: Iterator<Item = i64>,
    {
        let mut rows = rows.peekable();
        let Some(&(first, _)) = rows.peek() else { return Ok(()) };
        let (mut block, mut run, mut last) = (Vec::new(), Vec::new(), first);
        while let Some((time, words)) = rows.next() {
            block.extend((time - std::mem::replace(&mut last, time)).to_le_bytes());
            let start = block.len();
            block.extend([0; 2]);
            words.for_each(|word| block.extend(word.to_le_bytes()));
            let count = ((block.len() - start) / 8) as u16;
            block[start..start + 2].copy_from_slice(&count.to_le_bytes());
            if block.len() >= BLOCK_BYTES || rows.peek().is_none() {
                let packed = lz4::compress_prepend_size(&block);
                run.extend((packed.len() as u32).to_le_bytes());
                run.extend(packed);
                block.clear();
            }
        }
        let start = self.runs.last().map_or(0, |(_, bytes)| bytes.end);
        self.file.write_all(&run)?;
        self.runs.push((first, start..start + run.len() as u64));
        Ok(())
    }

    /// Hands over each row's time and words in order of time, and as they were added among equals.
    pub fn merge<E: From<io::Error>>(
        &self,
        mut each: impl FnMut(i64, &[[u8; 8]]) -> Result<(), E>,
    ) -> Result<(), E> {
        let closed = |(_, bytes): &(i64, Range<u64>)| OpenRun {
            unread: bytes.clone(),
            block: Vec::new(),
            offset: 0,
        };
        let mut runs: Vec<_> = self.runs.iter().map(closed).collect();
        let mut queue: BinaryHeap<_> =
            self.runs.iter().map(|run| run.0).zip(0..).map(Reverse).collect();
        while let Some(Reverse((mut time, index))) = queue.pop() {
            let run: &mut OpenRun = &mut runs[index];
            run.fill(&self.file)?;
            loop {
                each(time, run.take_row())?;
                let Some(step) = run.fill(&self.file)? else { break };
                time += step;
                if queue.peek().is_some_and(|Reverse(next)| *next < (time, index)) {
                    queue.push(Reverse((time, index)));
                    break;
                }
            }
        }
        Ok(())
    }
}

impl OpenRun {
    /// Reads a block if it must, and returns the step in time to the next row.
    fn fill(&mut self, file: &File) -> io::Result<Option<i64>> {
        if self.offset == self.block.len() {
            (self.block, self.offset) = (Vec::new(), 0);
            if !self.unread.is_empty() {
                let mut length = [0; 4];
                file.read_exact_at(&mut length, self.unread.start)?;
                let mut packed = vec![0; u32::from_le_bytes(length) as usize];
                file.read_exact_at(&mut packed, self.unread.start + 4)?;
                self.unread.start += 4 + packed.len() as u64;
                self.block = lz4::decompress_size_prepended(&packed)
                    .map_err(|it| io::Error::other(it.to_string()))?;
            }
        }
        Ok(self.block[self.offset..].first_chunk().copied().map(i64::from_le_bytes))
    }

    fn take_row(&mut self) -> &[[u8; 8]] {
        let row = &self.block[self.offset..];
        let length = 8 * usize::from(u16::from_le_bytes([row[8], row[9]]));
        self.offset += 10 + length;
        row[10..][..length].as_chunks().0
    }
}
