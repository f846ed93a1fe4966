//! Asking a running gateway.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;

use super::ConfigFile;
use crate::config::Config;
use crate::daemon::control::{Command, with_address};

/// The gateway's answers to a command, as they come. The outer error is the connection's.
pub fn answers<T: DeserializeOwned>(
    file: &ConfigFile,
    command: &Command,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Result<T, String>>> + use<T>> {
    let state_dir = Config::state_dir_of(file.path()?)?;
    let mut stream = with_address(&state_dir, UnixStream::connect).map_err(|error| {
        let directory = state_dir.display();
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
                let is_service = state_dir.starts_with("/var/lib/eaves");
                let start = if is_service { "sudo systemctl start eaves" } else { "eaves run" };
                anyhow!(
                    "no gateway is running in the directory {directory}; start it with `{start}`"
                )
            }
            io::ErrorKind::PermissionDenied => {
                anyhow!("{directory} is not yours to open; try with sudo")
            }
            _ => anyhow!("cannot reach the gateway in {directory}: {error}"),
        }
    })?;
    stream.write_all(&[serde_json::to_vec(command)?, vec![b'\n']].concat())?;
    let lines = BufReader::new(stream).lines();
    Ok(lines.map(|line| {
        serde_json::from_str(&line?)
            .context("the gateway's answer makes no sense; is it another version?")
    }))
}

/// The one answer to a command.
pub fn ask<T: DeserializeOwned>(file: &ConfigFile, command: &Command) -> anyhow::Result<T> {
    let answer = answers(file, command)?.next().context("the gateway stopped without an answer")?;
    answer?.map_err(anyhow::Error::msg)
}
