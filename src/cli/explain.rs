//! `eaves explain`

use std::io::{self, Write};

use super::print::{Format, Out, counted, moment, sensor_key};
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::gateway::{ComparisonView, Explanation, Health, SensorExplanation, Standing, TermView};
use crate::profile::ProfileKey;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "OCCUPANT/PROFILE")]
    profile: ProfileKey,
    /// Show at most this many sensors, the raised and waiting ones first
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    format: Format,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let command =
        Command::Explain { profile: args.profile, limit: args.limit.unwrap_or(usize::MAX) };
    args.format.print(&client::ask(file, &command)?, describe)
}

fn describe(out: &mut Out, explanation: &Explanation) -> io::Result<()> {
    let Explanation { profile, gateway, scope, when, in_scope, sensors, .. } = explanation;
    let subject = if explanation.per_zone { "zone" } else { "sensor" };
    writeln!(out, "{profile} watches {scope} ({})", counted(*in_scope, subject))?;
    writeln!(out, "  when {when}")?;
    if let Some(until) = &explanation.until {
        writeln!(out, "  until {until}")?;
    }
    for gate in &explanation.gates {
        let changes = gate.changes_at.map(|time| format!(" until {}", moment(time)));
        writeln!(out, "  {}: {}{}", gate.text, gate.holds, changes.unwrap_or_default())?;
        for sensor in &gate.sensors {
            writeln!(out, "    {}", place(gateway, sensor))?;
            comparisons(out, "      ", &sensor.comparisons)?;
        }
    }
    if let Some(end) = explanation.paused_until {
        writeln!(out, "  paused until {}", moment(end))?;
    }
    for sensor in sensors {
        writeln!(out, "\n{}: {}", place(gateway, sensor), standing(sensor))?;
        comparisons(out, "  ", &sensor.comparisons)?;
        if !sensor.until.is_empty() {
            writeln!(out, "  to end, it also needs:")?;
            comparisons(out, "  ", &sensor.until)?;
        }
    }
    if *in_scope > sensors.len() {
        writeln!(out, "\n… and {} more", in_scope - sensors.len())?;
    }
    explanation.notes.iter().try_for_each(|note| writeln!(out, "\nnote: {note}"))
}

fn place(here: &str, explained: &SensorExplanation) -> String {
    let sensor = &explained.sensor;
    if let Some(zone) = sensor.zone.as_ref().filter(|_| sensor.sensor.is_empty()) {
        return zone.to_string();
    }
    let zone = sensor.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
    let health = match sensor.health {
        Health::Online => "",
        Health::Faulty => " (faulty)",
        Health::Silent => " (silent)",
        Health::Waiting => " (not heard yet)",
    };
    format!("{}{zone}{health}", sensor_key(here, &sensor.gateway, &sensor.sensor))
}

fn standing(sensor: &SensorExplanation) -> String {
    let (since, blocking) =
        (sensor.since.map(moment).unwrap_or_default(), sensor.blocking.join("; "));
    let due = |what| sensor.due.map(|due| format!("{what} {}", moment(due))).unwrap_or_default();
    match sensor.standing {
        Standing::Raised => format!("raised since {since}{}", due("; the next reminder is at")),
        Standing::Acknowledged => format!("raised since {since}, and acknowledged"),
        Standing::Pending => due("holds; if it lasts, it is raised at"),
        Standing::Holds => "holds".to_owned(),
        Standing::Blocked | Standing::Idle => format!("not raised; blocked by {blocking}"),
    }
}

fn comparisons(out: &mut Out, indent: &str, comparisons: &[ComparisonView]) -> io::Result<()> {
    comparisons.iter().try_for_each(
        |ComparisonView { text, value, holds, of, waits_for, terms }| {
            // After `not online`, "now false" would seem to deny the comparison.
            let flag =
                text.strip_prefix("not ").filter(|rest| !rest.contains([' ', '<', '>', '=']));
            // A comparison of two values has become one of their difference.
            let rearranged = of.as_deref().filter(|of| !text.starts_with(of));
            let value = match (value, rearranged.or(flag)) {
                (None, _) => no_value(waits_for.as_deref()),
                (Some(value), Some(subject)) => format!("{subject} is {value}"),
                (Some(value), None) => format!("now {value}"),
            };
            writeln!(out, "{indent}{:3}  {text}  ({value})", if *holds { "yes" } else { "no" })?;
            terms.iter().try_for_each(|TermView { text, value, .. }| {
                writeln!(
                    out,
                    "{indent}       {text}: {}",
                    value.clone().unwrap_or_else(|| no_value(None))
                )
            })
        },
    )
}

fn no_value(waits_for: Option<&str>) -> String {
    waits_for.map_or("no value".to_owned(), |what| format!("no value; it waits for {what}"))
}
