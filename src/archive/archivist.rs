//! Handing a running gateway's readings to the archive's thread.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread::JoinHandle;

use super::collector::Collector;
use super::error::Error;
use super::handle::{Archive, Request, Trouble, lock};
use super::settings::Settings;
use super::writer::{FLUSH_CELLS, Writer};
use crate::event::Schema;
use crate::gateway::ChangeStream;

/// How far a stalled disk may fall behind before readings are left out.
const MAX_INBOX_CELLS: usize = 1 << 21;

/// The gateway's end, which never waits for the disk.
pub struct Archivist {
    archive: Archive,
    settings: Settings,
    collector: Collector,
    thread: Option<JoinHandle<()>>,
}

impl Archivist {
    pub fn start(state_dir: &Path, settings: &Settings) -> Archivist {
        let (archive, collector) = (Archive::open(state_dir, settings), Collector::default());
        let mut archivist = Archivist { archive, settings: *settings, collector, thread: None };
        // If none are to be kept, those of earlier runs must still be removed.
        if settings.keeps_readings() || archivist.archive.0.path.exists() {
            archivist.start_writer();
        }
        archivist
    }

    fn start_writer(&mut self) {
        let ((requests, received), archive) = (channel(), self.archive.clone());
        if archive.0.writer.set(requests).is_ok() {
            let thread = std::thread::Builder::new().name("archive".into());
            match thread.spawn(move || Writer::new(archive).run(&received)) {
                Ok(thread) => self.thread = Some(thread),
                Err(error) => {
                    self.archive.report(Trouble::Unwritable, Error::from(error).to_string())
                }
            }
        }
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    pub fn configure(&mut self, settings: &Settings) {
        if std::mem::replace(&mut self.settings, *settings) != *settings {
            *lock(&self.archive.0.settings) = *settings;
            self.start_writer();
            self.archive.ask(Request::ApplySettings);
        }
    }

    pub fn follow(&mut self, changes: &ChangeStream, schema: &Arc<Schema>) {
        if !self.settings.keeps_readings() {
            return;
        }
        let mut inbox = lock(&self.archive.0.inbox);
        let before = inbox.rows.cells();
        if before > MAX_INBOX_CELLS {
            let text = "the disk is too slow for the archive, which has gaps";
            return self.archive.report(Trouble::Behind, text.into());
        }
        self.collector.follow(changes, schema, &mut inbox);
        if before < FLUSH_CELLS && inbox.rows.cells() >= FLUSH_CELLS {
            self.archive.ask(Request::Flush(None));
        }
    }
}

impl Drop for Archivist {
    /// Waits until all is written.
    fn drop(&mut self) {
        self.archive.ask(Request::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}
