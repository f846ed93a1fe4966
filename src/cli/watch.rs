//! `eaves watch`

use std::fmt;
use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::print::Format;
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::event::printable;

#[derive(clap::Args)]
pub struct Args {
    /// Show only this OCCUPANT, or this OCCUPANT/PROFILE
    only: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// The part of a notification that people read; it displays as one line.
#[derive(Deserialize)]
pub struct Line {
    time: Timestamp,
    pub kind: String,
    occupant: String,
    pub profile: String,
    message: String,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Line { time, kind, occupant, profile, message } = self;
        let (time, key) = (
            TimeZone::system().to_datetime(*time).strftime("%H:%M:%S"),
            format!("{occupant}/{profile}"),
        );
        printable(&format!("{time}  {kind:8}  {key:28}  {message}")).fmt(f)
    }
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    for answer in client::answers::<Option<Box<RawValue>>>(file, &Command::Watch)? {
        let json = match answer? {
            Ok(Some(json)) => json,
            Ok(None) => {
                eprintln!("Watching for notifications; Ctrl-C stops.");
                continue;
            }
            Err(warning) => {
                eprintln!("warning: {warning}");
                continue;
            }
        };
        let line: Line = serde_json::from_str(json.get())?;
        let is_about = |only: &String| match only.split_once('/') {
            Some((occupant, profile)) => occupant == line.occupant && profile == line.profile,
            None => *only == line.occupant,
        };
        if args.only.as_ref().is_none_or(is_about) {
            if args.format.json { writeln!(out, "{json}") } else { writeln!(out, "{line}") }?;
        }
    }
    anyhow::bail!("the gateway has stopped")
}
