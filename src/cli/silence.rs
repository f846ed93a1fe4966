//! `eaves silence`

use std::io::{self, Write};

use super::print::{self, Format, moment, or_dash, table};
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::event::{Zone, printable};
use crate::gateway::{Silence, SilenceScope};
use crate::text::canonical;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("scope"), group = clap::ArgGroup::new("action").required(true))]
pub struct Args {
    /// A duration such as 2h, or an end such as "2027-08-01 17:00"
    #[arg(value_name = "DURATION", group = "action", requires = "scope")]
    until: Option<String>,
    /// The zone to silence, with all within it
    #[arg(long, group = "scope")]
    zone: Option<Zone>,
    /// The sensor to silence, or GATEWAY/NAME for another gateway's
    #[arg(long, group = "scope")]
    sensor: Option<String>,
    /// Why, for the status, the page and the log
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["list", "end"])]
    reason: Option<String>,
    /// List the silences in force
    #[arg(long, group = "action", conflicts_with = "scope")]
    list: bool,
    /// End the silence of --zone or --sensor now, or with neither end all
    #[arg(long, group = "action")]
    end: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let Args { until, zone, sensor, reason, list, format, .. } = args;
    let sensor = sensor.map(|key| SilenceScope::Sensor(canonical(&key).into_owned()));
    let command = match (zone.map(SilenceScope::Zone).or(sensor), until) {
        (Some(scope), Some(end)) => Command::Silence { scope, end, reason },
        _ if list => Command::Silences,
        (scope, _) => Command::EndSilence { scope },
    };
    let (silences, mut out) = (client::ask::<Vec<Silence>>(file, &command)?, print::stdout());
    match command {
        _ if format.json => silences.iter().try_for_each(|it| print::json_line(&mut out, it)),
        _ if silences.is_empty() => writeln!(out, "Nothing is silenced."),
        Command::Silence { .. } => silences.iter().try_for_each(|it| {
            writeln!(out, "{} is silenced until {}", it.scope, moment(it.until))
        }),
        Command::EndSilence { .. } => {
            silences.iter().try_for_each(|it| writeln!(out, "{} is watched again", it.scope))
        }
        _ => print_table(&mut out, &silences),
    }?;
    Ok(out.flush()?)
}

fn print_table(out: &mut impl Write, silences: &[Silence]) -> io::Result<()> {
    let rows = silences.iter().map(|Silence { scope, reason, until, .. }| {
        [scope.to_string(), moment(*until), or_dash(reason.as_ref())]
    });
    table(out, ["SILENCED", "UNTIL", "REASON"], rows)
}

/// One line for `eaves status`.
pub(super) fn describe(Silence { scope, reason, until, .. }: &Silence) -> String {
    let reason = reason.as_ref().map(|it| format!(": {}", printable(it))).unwrap_or_default();
    format!("{scope} until {}{reason}", moment(*until))
}
