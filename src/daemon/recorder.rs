//! `run --record`: readings as JSON lines, in two files that take turns, off the loop's thread.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use jiff::Timestamp;

use crate::decode::write_reading;
use crate::event::{Event, Schema};
use crate::gateway::{Change, ChangeStream};

const CHUNK_BYTES: usize = 32 * 1024;
/// How far a slow card may fall behind before readings are left out of the recording.
const QUEUED_CHUNKS: usize = 128;

pub struct Recorder {
    chunk: Vec<u8>,
    chunks: Option<SyncSender<Vec<u8>>>,
    writer: Option<JoinHandle<()>>,
    has_dropped: bool,
}

struct Files {
    path: PathBuf,
    /// The size of each of the two.
    limit: u64,
}

impl Recorder {
    /// Appends to `path`. At half of `limit` bytes it becomes `path.1`, in place of the older half.
    pub fn open(path: &Path, limit: u64) -> io::Result<Recorder> {
        let files = Files { path: path.to_owned(), limit: limit / 2 };
        files.open()?;
        let (chunks, queued) = sync_channel::<Vec<u8>>(QUEUED_CHUNKS);
        let writer = std::thread::Builder::new().name("recorder".into()).spawn(move || {
            let mut was_failing = false;
            for chunk in queued {
                let failure = files.write(&chunk).err();
                if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                    tracing::error!("cannot record to {}: {error}", files.path.display());
                }
                was_failing = failure.is_some();
            }
        })?;
        Ok(Recorder {
            chunk: Vec::new(),
            chunks: Some(chunks),
            writer: Some(writer),
            has_dropped: false,
        })
    }

    /// Records what this gateway's own devices measured.
    pub(super) fn follow(&mut self, changes: &ChangeStream, schema: &Schema) {
        for change in changes.iter() {
            if let Change::Reading(reading) = change
                && let Some(event) = reading.measured().filter(|_| reading.sensor.gateway.is_none())
            {
                self.add(reading.at.wall, event, schema);
            }
        }
    }

    fn add(&mut self, time: Timestamp, event: &Event, schema: &Schema) {
        // Writing to memory cannot fail.
        let _ = write_reading(&mut self.chunk, time, event, schema);
        if self.chunk.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        let Some(chunks) = self.chunks.as_ref().filter(|_| !self.chunk.is_empty()) else { return };
        let dropped = chunks.try_send(std::mem::take(&mut self.chunk)).is_err();
        if dropped && !std::mem::replace(&mut self.has_dropped, true) {
            tracing::error!("the disk is too slow for the recording, which will have gaps");
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.flush();
        self.chunks = None;
        self.writer.take().map(JoinHandle::join);
    }
}

impl Files {
    fn open(&self) -> io::Result<File> {
        let mut file = File::options().create(true).append(true).read(true).open(&self.path)?;
        let (length, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, length.saturating_sub(1))?;
        // A line that a power cut left unfinished must not take the next one with it.
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }

    fn write(&self, chunk: &[u8]) -> io::Result<()> {
        // Opened anew each time: it may have been moved or deleted, or a full disk have cut a line.
        let mut file = self.open()?;
        let metadata = file.metadata()?;
        if metadata.len() + chunk.len() as u64 > self.limit && metadata.is_file() {
            std::fs::rename(&self.path, self.path.with_added_extension("1"))?;
            file = self.open()?;
        }
        file.write_all(chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_goes_on_after_its_file_is_taken_away_or_cut_in_a_line() {
        let directory = tempfile::tempdir().unwrap();
        let (path, taken) = (directory.path().join("readings"), directory.path().join("taken"));
        let files = Files { path: path.clone(), limit: 100 };
        files.write(b"one\n").unwrap();
        std::fs::rename(&path, &taken).unwrap();
        files.write(b"tw").unwrap();
        files.write(b"three\n").unwrap();
        let kept = [taken, path].map(|file| std::fs::read_to_string(file).unwrap());
        assert_eq!(kept, ["one\n", "tw\nthree\n"]);
    }

    #[test]
    fn a_recording_keeps_its_newest_lines_within_its_limit() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("readings.jsonl");
        let mut recorder = Recorder::open(&path, 200_000).unwrap();
        let event = Event::new("desk".parse().unwrap());
        for second in 0..20_000 {
            recorder.add(Timestamp::from_second(second).unwrap(), &event, &Schema::default());
        }
        drop(recorder);
        let kept = [path.with_added_extension("1"), path]
            .map(|file| std::fs::read_to_string(file).unwrap())
            .concat();
        assert!((60_000..=200_000).contains(&kept.len()), "{}", kept.len());
        assert!(
            kept.starts_with(r#"{"time""#) && kept.ends_with("05:33:19Z\",\"sensor\":\"desk\"}\n")
        );
    }
}
