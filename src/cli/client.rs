//! Asking a running gateway.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ConfigFile;
use crate::config::Config;
use crate::daemon::control::{Command, with_address};

/// The gateway's answers to one command, as they come.
pub struct Answers {
    stream: BufReader<UnixStream>,
    line: Vec<u8>,
}

impl Answers {
    pub fn to(state_dir: &Path, command: &Command) -> anyhow::Result<Answers> {
        let line = [serde_json::to_vec(command)?, vec![b'\n']].concat();
        let connected = with_address(state_dir, UnixStream::connect);
        let stream = connected.and_then(|mut stream| stream.write_all(&line).map(|()| stream));
        let stream = stream.map_err(|error| unreached(state_dir, &error))?;
        Ok(Answers { stream: BufReader::with_capacity(1 << 16, stream), line })
    }

    /// Nothing once the gateway has hung up, even in the middle of a line. The inner error is the
    /// gateway's own.
    pub fn read<'a, T: Deserialize<'a>>(&'a mut self) -> anyhow::Result<Option<Result<T, String>>> {
        self.line.clear();
        if self.stream.read_until(b'\n', &mut self.line).is_err() || !self.line.ends_with(b"\n") {
            return Ok(None);
        }
        let answer = serde_json::from_slice(&self.line).map(Some);
        answer.context("the gateway's answer makes no sense; is it another version?")
    }

    /// The next answer, which must come.
    pub fn expect<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let answer = self.read()?.context("the gateway stopped before it had answered")?;
        answer.map_err(anyhow::Error::msg)
    }

    /// Tells a gateway that waits for this command to go on.
    pub fn go_on(&mut self) -> anyhow::Result<()> {
        // Not as an `io::Error`, since a broken pipe would pass for success.
        self.stream
            .get_mut()
            .write_all(b"\n")
            .map_err(|_| anyhow!("the gateway has stopped meanwhile"))
    }

    /// Whether the next answer has arrived already.
    pub fn has_more(&self) -> bool {
        self.stream.buffer().contains(&b'\n')
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no gateway is running in the directory {directory}; start it with `{start}`")]
pub struct NotRunning {
    directory: String,
    start: &'static str,
}

fn unreached(state_dir: &Path, error: &io::Error) -> anyhow::Error {
    let directory = state_dir.display();
    match error.kind() {
        io::ErrorKind::NotFound
        | io::ErrorKind::NotADirectory
        | io::ErrorKind::ConnectionRefused => {
            let is_service = state_dir.starts_with("/var/lib/eaves");
            let start = if is_service { "sudo systemctl start eaves" } else { "eaves run" };
            NotRunning { directory: directory.to_string(), start }.into()
        }
        io::ErrorKind::PermissionDenied => {
            anyhow!("{directory} is not yours to open; try with sudo")
        }
        _ => anyhow!("cannot reach the gateway in {directory}: {error}"),
    }
}

/// The one answer to a command.
pub fn ask<T: DeserializeOwned>(file: &ConfigFile, command: &Command) -> anyhow::Result<T> {
    Answers::to(&Config::state_dir_of(file.path()?)?, command)?.expect()
}

/// The items that answer a command. They end in `null`, so a part cannot pass for all.
pub fn list<T: DeserializeOwned>(file: &ConfigFile, command: &Command) -> anyhow::Result<Vec<T>> {
    let mut answers = Answers::to(&Config::state_dir_of(file.path()?)?, command)?;
    std::iter::from_fn(|| answers.expect().transpose()).collect()
}
