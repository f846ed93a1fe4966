//! `eaves status`

use std::io::{self, Write};

use super::print::{Format, Out, counted, or_dash, relative, sensor_key, table};
use super::{ConfigFile, client, silence};
use crate::daemon::Status;
use crate::daemon::control::Command;
use crate::event::printable;
use crate::gateway::RaisedView;
use crate::profile::ChannelKind;

/// The most rows in one list for people.
const ROWS: usize = 20;

pub fn run(file: &ConfigFile, format: Format) -> anyhow::Result<()> {
    format.print(&client::ask(file, &Command::Status)?, describe)
}

fn describe(out: &mut Out, status: &Status) -> io::Result<()> {
    let Status { gateway, version, counts, mqtt, intake, .. } = status;
    writeln!(out, "Gateway   {gateway}, eaves {version}, started {}", relative(status.started))?;
    let connection = if mqtt.connection.connected { "connected" } else { "not connected" };
    let (broker, embedded) =
        (&mqtt.connection.broker, if mqtt.connection.embedded { ", embedded" } else { "" });
    writeln!(out, "Broker    {broker}{embedded}, {connection}, {} in the outbox", mqtt.outbox)?;
    let (online, silent, faulty, waiting) =
        (counts.online, counts.silent, counts.faulty, counts.waiting);
    writeln!(
        out,
        "Sensors   {online} online, {silent} silent, {faulty} faulty, {waiting} not heard yet"
    )?;
    writeln!(
        out,
        "Profiles  {} in force, {} paused, {} raised",
        counts.profiles, counts.paused, counts.raised
    )?;
    writeln!(out, "Archive   {:.1} MB", status.archive_bytes as f64 / 1e6)?;
    for (kind, heading) in ChannelKind::ALL.into_iter().zip(["Webhooks", "E-mail", "Push"]) {
        let channels = status.channels_of(kind);
        let failing = channels.clone().filter(|channel| channel.error.is_some()).count();
        let delivered: u64 = channels.clone().map(|channel| channel.delivered).sum();
        let waiting: usize = channels.clone().map(|channel| channel.waiting).sum();
        if let all @ 1.. = channels.count() {
            let counts = format!("{delivered} delivered, {waiting} waiting");
            writeln!(out, "{heading:<10}{all} set, {failing} failing; {counts}")?;
        }
    }
    for trouble in &status.troubles {
        writeln!(out, "Trouble   {}", printable(trouble))?;
    }
    for silence in &status.silences {
        writeln!(out, "Silenced  {}", silence::describe(silence))?;
    }
    for unreported in &status.unreported {
        writeln!(out, "Warning   {unreported}")?;
    }
    if !intake.unnamed.is_empty() {
        writeln!(
            out,
            "Unnamed   {}; see `eaves sensor list`",
            counted(intake.unnamed.len(), "device")
        )?;
    }

    let sources = intake.sources.iter().map(|source| {
        let (state, last) = (source.state.to_string(), or_dash(source.last_received.map(relative)));
        [source.source.clone(), source.format.clone(), state, source.readings.to_string(), last]
    });
    section(out, ["SOURCE", "FORMAT", "STATE", "READINGS", "LAST"], sources.collect(), 0)?;

    let links = status.links.iter().map(|link| {
        let [sent, received] = [link.sent, link.received].map(|traffic| {
            let readings = counted(traffic.readings as usize, "reading");
            format!("{readings}, {:.1} kB", traffic.bytes as f64 / 1000.0)
        });
        let (state, strategy) = (link.state.name().to_owned(), link.strategy.to_string());
        let reaches = counted(link.reaches.len(), "gateway");
        [link.gateway.to_string(), state, relative(link.since), strategy, reaches, sent, received]
    });
    let heading = ["LINK", "STATE", "SINCE", "STRATEGY", "REACHES", "SENT", "RECEIVED"];
    section(out, heading, links.collect(), 0)?;

    let refusals = intake.sources.iter().flat_map(|source| {
        source.refused.iter().map(|refused| {
            let (count, last) = (refused.count.to_string(), relative(refused.time));
            let cause = format!("{} ({})", refused.cause, refused.reason);
            [source.source.clone(), count, last, cause, refused.input.clone()]
        })
    });
    section(out, ["REFUSED FROM", "TIMES", "LAST", "CAUSE", "INPUT"], refusals.collect(), 0)?;

    let mut losses = Vec::from_iter(&status.losses);
    losses.sort_by_key(|(_, loss)| std::cmp::Reverse(loss.last));
    let losses = losses
        .into_iter()
        .take(ROWS)
        .map(|(owner, loss)| [owner.clone(), loss.count.to_string(), relative(loss.last)]);
    section(out, ["DROPPED FOR", "MESSAGES", "LAST"], losses.collect(), status.losses.len())?;

    let ailing = status.ailing.iter().take(ROWS).map(|sensor| {
        let heard = sensor.heard.map_or("never".to_owned(), relative);
        [
            sensor_key(gateway, &sensor.gateway, &sensor.sensor),
            or_dash(sensor.zone.as_ref()),
            sensor.health.name().to_owned(),
            heard,
        ]
    });
    section(out, ["SENSOR", "ZONE", "HEALTH", "HEARD"], ailing.collect(), silent + faulty)?;

    let raised = status.raised.iter().take(ROWS).map(|raised| {
        let since = relative(raised.since) + &handling(raised);
        let profile = format!("{}/{}", raised.occupant, raised.profile);
        [
            profile,
            or_dash(
                Some(sensor_key(gateway, &raised.gateway, &raised.sensor))
                    .filter(|it| !it.is_empty()),
            ),
            or_dash(raised.zone.as_ref()),
            since,
        ]
    });
    section(out, ["RAISED", "SENSOR", "ZONE", "SINCE"], raised.collect(), counts.raised)
}

/// Who has taken an alert, or else to whom it has been escalated.
fn handling(raised: &RaisedView) -> String {
    match &raised.acknowledgement {
        Some(it) => {
            let note = it.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            format!(", acknowledged by {} {}{note}", it.by, relative(it.time))
        }
        None if raised.acknowledged => ", acknowledged".to_owned(),
        None if raised.escalated_to.is_empty() => String::new(),
        None => format!(", escalated to {}", raised.escalated_to.join(", ")),
    }
}

/// A table of `rows`, which are the first of `all`.
fn section<const N: usize>(
    out: &mut Out,
    heading: [&str; N],
    rows: Vec<[String; N]>,
    all: usize,
) -> io::Result<()> {
    let more = all.saturating_sub(rows.len());
    if !rows.is_empty() {
        writeln!(out)?;
    }
    table(out, heading, rows)?;
    if more > 0 {
        writeln!(out, "… and {more} more")?;
    }
    Ok(())
}
