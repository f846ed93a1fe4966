//! `eaves profile`

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::print::{self, Format, moment, table};
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::daemon::service::ProfileView;
use crate::decode::MAX_PAYLOAD_BYTES;
use crate::event::Name;
use crate::gateway::AlertId;
use crate::profile::ProfileKey;
use crate::site::{Reply, Request};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add or replace a profile of an occupant's own, within their grant
    Add {
        #[arg(value_name = "OCCUPANT/PROFILE")]
        profile: ProfileKey,
        /// Its keys as TOML or JSON; standard input if there is neither this nor --when
        #[arg(conflicts_with = "keys")]
        file: Option<PathBuf>,
        #[command(flatten)]
        keys: Box<Keys>,
    },
    /// List the profiles in force
    List { occupant: Option<Name> },
    /// Remove a profile of an occupant's own
    Remove {
        #[arg(value_name = "OCCUPANT/PROFILE")]
        profile: ProfileKey,
    },
    /// Pause one profile, or all of an occupant's
    Pause {
        #[arg(value_name = "OCCUPANT[/PROFILE]")]
        subject: String,
        /// A duration such as 14d, or an end such as 2027-08-01
        end: String,
    },
    /// End a pause
    Resume {
        #[arg(value_name = "OCCUPANT[/PROFILE]")]
        subject: String,
    },
    /// Take what is raised now, which stops its reminders and its escalation
    Ack {
        #[arg(value_name = "OCCUPANT/PROFILE")]
        profile: ProfileKey,
        /// Take only this one, as a notification's `alert` names it
        #[arg(long, value_name = "ID")]
        alert: Option<AlertId>,
        /// A few words for the others who were told, and for the log
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
}

/// The usual keys, for a profile that fits on a command line.
#[derive(clap::Args, serde::Serialize)]
#[group(id = "keys", requires = "when")]
struct Keys {
    /// The condition, such as "temperature > 26"
    #[arg(long, value_name = "CONDITION")]
    when: Option<String>,
    /// A zone to watch; {home} is the occupant's
    #[arg(long)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    zone: Vec<String>,
    /// A sensor to watch
    #[arg(long)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sensor: Vec<String>,
    /// The gateway that the zone is on, or * for all
    #[arg(long)]
    gateway: Option<String>,
    /// What must also be true for it to end
    #[arg(long, value_name = "CONDITION")]
    until: Option<String>,
    /// How long it must hold before it is raised
    #[arg(long = "for", value_name = "DURATION")]
    #[serde(rename = "for")]
    hold: Option<String>,
    /// How often to remind
    #[arg(long, value_name = "DURATION")]
    repeat: Option<String>,
    /// When it applies, such as "mon-fri 08:00-18:00"
    #[arg(long, value_name = "WINDOW")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    during: Vec<String>,
    /// The text to send, with values such as {temperature}
    #[arg(long)]
    message: Option<String>,
    /// How pressing it is on a person's channels
    #[arg(long, value_parser = ["urgent", "normal", "low"])]
    priority: Option<String>,
}

pub fn run(file: &ConfigFile, Args { action, format }: Args) -> anyhow::Result<()> {
    let (done, request) = match action {
        Action::List { occupant } => return list(file, occupant, format),
        Action::Add { profile, file, keys } => (
            format!("{profile} is in force"),
            Request::Put { profile, text: text_of(file, &keys)? },
        ),
        Action::Remove { profile } => {
            (format!("{profile} is removed"), Request::Remove { profile })
        }
        Action::Ack { profile, alert, note } => {
            (format!("{profile} is acknowledged"), Request::Acknowledge { profile, alert, note })
        }
        Action::Pause { subject, end } if !end.is_empty() => {
            (format!("{subject} is paused"), Request::Pause { subject, end })
        }
        Action::Pause { subject, .. } | Action::Resume { subject } => {
            (format!("{subject} is resumed"), Request::Pause { subject, end: String::new() })
        }
    };
    let outcome = client::ask::<()>(file, &Command::Request(request));
    let reply = Reply::from(outcome.as_ref().map(drop).map_err(ToString::to_string));
    format.print(&reply, |out, reply| if reply.ok { writeln!(out, "{done}") } else { Ok(()) })?;
    outcome
}

fn text_of(file: Option<PathBuf>, keys: &Keys) -> anyhow::Result<String> {
    let source: Box<dyn Read> = match file.filter(|file| file.as_os_str() != "-") {
        _ if keys.when.is_some() => return Ok(toml::to_string(keys)?),
        Some(file) => {
            Box::new(File::open(&file).with_context(|| format!("cannot read {}", file.display()))?)
        }
        None => Box::new(io::stdin()),
    };
    let text = io::read_to_string(crate::text::decoded(source.take(MAX_PAYLOAD_BYTES as u64)));
    text.context("cannot read the profile")
}

fn list(file: &ConfigFile, occupant: Option<Name>, format: Format) -> anyhow::Result<()> {
    let profiles: Vec<ProfileView> = client::list(file, &Command::Profiles { occupant })?;
    let mut out = print::stdout();
    if format.json {
        profiles.iter().try_for_each(|profile| print::json_line(&mut out, profile))?;
    } else if profiles.is_empty() {
        writeln!(out, "No profiles.")?;
    } else {
        let rows = profiles.into_iter().map(|view| {
            let state = match (view.paused_until, view.raised) {
                (Some(end), _) => format!("paused until {}", moment(end)),
                (None, 0) => "-".to_owned(),
                (None, count) => format!("raised for {}", print::counted(count, "sensor")),
            };
            let owner = if view.own { "occupant" } else { "operator" }.to_owned();
            [format!("{}/{}", view.occupant, view.profile), owner, state, view.scope, view.when]
        });
        table(&mut out, ["PROFILE", "SET BY", "STATE", "SCOPE", "WHEN"], rows)?;
    }
    Ok(out.flush()?)
}
