//! How far the archive has been sent, in a file of its own: a commit would cost the card more.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::archive::Arrival;

const FILE_NAME: &str = "influxdb.sent";

pub(super) struct Cursor {
    path: PathBuf,
    /// Known once the file has been read. It is ahead of the file while that cannot be written.
    sent: Option<Arrival>,
}

impl Cursor {
    pub fn new(state_dir: &Path) -> Cursor {
        Cursor { path: state_dir.join(FILE_NAME), sent: None }
    }

    pub fn get(&mut self) -> Result<Arrival, String> {
        if let Some(sent) = self.sent {
            return Ok(sent);
        }
        let sent = match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Arrival::START),
            Err(error) => Err(error.to_string()),
            Ok(text) if text.is_empty() => Ok(Arrival::START),
            Ok(text) => text.trim().parse().map(Arrival).map_err(|_| "it is damaged".to_owned()),
        };
        let path = self.path.display();
        let sent = sent
            .map_err(|why| format!("cannot read {path}: {why}; without it, all is sent again"))?;
        Ok(*self.sent.insert(sent))
    }

    pub fn set(&mut self, sent: Arrival) {
        self.sent = Some(sent);
        // In place and of one length, so that it is a single write to one sector.
        let write = |file: File| {
            file.write_all_at(format!("{:020}\n", sent.0).as_bytes(), 0)
                .and_then(|()| file.sync_data())
        };
        let file = File::options().write(true).create(true).truncate(false).open(&self.path);
        if let Err(error) = file.and_then(write) {
            tracing::debug!("cannot write {}: {error}", self.path.display());
        }
    }
}
