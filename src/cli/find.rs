//! `eaves find`

use std::io::Write;

use anyhow::bail;

use super::print::{Format, json_line, or_dash, stdout, table};
use super::{ConfigFile, Usage, client};
use crate::daemon::Found;
use crate::daemon::control::Command;
use crate::event::{Name, Zone};
use crate::federation::find::{Hit, Question, Request};
use crate::profile::Part;
use crate::time::Span;

#[derive(clap::Args)]
pub struct Args {
    /// Such as temperature or rain_rate; every sensor has `online`
    attribute: Name,
    /// Only in this zone and those inside it
    #[arg(long)]
    zone: Option<Zone>,
    /// Stop at the nearest sensor
    #[arg(long)]
    first: bool,
    /// Cross at most this many links; 0 asks only this gateway
    #[arg(long, value_name = "N", default_value_t = Request::HOPS)]
    hops: u8,
    /// How long to wait for other gateways
    #[arg(long, value_name = "DURATION", default_value_t = Request::TIMEOUT)]
    timeout: Span,
    #[command(flatten)]
    format: Format,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let Args { attribute, zone, first, hops, timeout, format } = args;
    let within = zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
    let part = zone.map_or(Part::Everywhere, |zone| Part::Zone(Box::new(zone)));
    let question = Question::anywhere(Some(attribute.clone()), part);
    let request = Request { question, first, hops, timeout: timeout.0.try_into().unwrap_or(!0) };
    request.check().map_err(Usage)?;
    let Found { findings, is_linked, unknown } = client::ask(file, &Command::Find(request))?;

    let mut out = stdout();
    if format.json {
        findings.hits.iter().try_for_each(|hit| json_line(&mut out, hit))?;
    } else {
        let heading = ["GATEWAY", "SENSOR", "ZONE", "HEALTH", "HOPS"];
        table(&mut out, heading, findings.hits.iter().map(row))?;
    }
    out.flush()?;
    findings.gaps.iter().for_each(|gap| eprintln!("warning: {gap}"));
    match unknown {
        _ if !findings.hits.is_empty() => (),
        _ if !findings.gaps.is_empty() => {
            let hint = unknown.map(|unknown| format!(" (here, it is an {unknown})"));
            let hint = hint.unwrap_or_default();
            bail!("found no {attribute}{within}, but not every gateway answered{hint}")
        }
        Some(unknown) => return Err(Usage(unknown).into()),
        None if is_linked => {
            eprintln!(
                "No sensor{within} reports {attribute}, here or in what other gateways share."
            )
        }
        None => eprintln!("No sensor{within} reports {attribute}."),
    }
    Ok(())
}

fn row(Hit { gateway, sensor, zone, health, hops }: &Hit) -> [String; 5] {
    let health = health.name().to_owned();
    [gateway.to_string(), sensor.to_string(), or_dash(zone.as_ref()), health, hops.to_string()]
}
