//! `eaves watch`

use std::fmt;
use std::io::Write;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::ConfigFile;
use super::client::Answers;
use super::print::{Format, stdout};
use crate::config::Config;
use crate::daemon::control::Command;
use crate::event::printable;

const REDIAL_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Show only this OCCUPANT, or this OCCUPANT/PROFILE
    only: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// The part of a notification that people read; it displays as one line.
#[derive(Deserialize)]
pub struct NotificationText {
    time: Timestamp,
    pub kind: String,
    occupant: String,
    pub profile: String,
    message: String,
}

impl fmt::Display for NotificationText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let NotificationText { time, kind, occupant, profile, message } = self;
        let (time, key) = (
            TimeZone::system().to_datetime(*time).strftime("%H:%M:%S"),
            format!("{occupant}/{profile}"),
        );
        printable(&format!("{time}  {kind:8}  {key:28}  {message}")).fmt(f)
    }
}

pub fn run(file: &ConfigFile, Args { only, format }: Args) -> anyhow::Result<()> {
    let (state_dir, command) = (Config::state_dir_of(file.path()?)?, Command::Watch { only });
    let mut answers = Answers::to(&state_dir, &command)?;
    let mut greeting = "Watching for notifications; Ctrl-C stops.";
    loop {
        show(&mut answers, format, greeting)?;
        greeting = "The gateway is back; what it sent as it started is not shown.";
        eprintln!("The gateway has stopped; waiting for it.");
        answers = loop {
            std::thread::sleep(REDIAL_EVERY);
            if let Ok(answers) = Answers::to(&state_dir, &command) {
                break answers;
            }
        };
    }
}

/// Prints notifications until the gateway hangs up.
fn show(answers: &mut Answers, format: Format, greeting: &str) -> anyhow::Result<()> {
    let mut out = stdout();
    while let Some(answer) = answers.read::<Option<&RawValue>>()? {
        match answer {
            Ok(Some(json)) if format.json => writeln!(out, "{json}")?,
            Ok(Some(json)) => {
                writeln!(out, "{}", serde_json::from_str::<NotificationText>(json.get())?)?
            }
            Ok(None) => eprintln!("{greeting}"),
            Err(warning) => {
                out.flush()?;
                eprintln!("warning: {warning}");
            }
        }
        if !answers.has_more() {
            out.flush()?;
        }
    }
    Ok(())
}
