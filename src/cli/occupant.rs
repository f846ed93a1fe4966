//! `eaves occupant`

use std::io::{self, Write};

use super::print::{Format, Out, or_dash, table};
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::daemon::delivery::{TrialResult, trial};
use crate::daemon::service::OccupantView;
use crate::event::Name;
use crate::site::{Reply, Site};
use crate::time::Now;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List who there is, where they live, and how each is reached
    List,
    /// Make links and QR codes that let occupants into the portal
    #[cfg(feature = "portal")]
    Invite(super::invite::Args),
    /// Log all of an occupant's devices out of the portal, as when a phone is lost
    #[cfg(feature = "portal")]
    Logout { name: Name },
    /// Send a test message on each of an occupant's channels, and show the servers' answers
    Test { name: Name },
    /// Remove an occupant's own profiles, pauses, waiting messages, accounts and devices
    Forget { name: Name },
}

pub fn run(file: &ConfigFile, Args { action, format }: Args) -> anyhow::Result<()> {
    match action {
        Action::List => {
            let all: Vec<OccupantView> = client::ask(file, &Command::Occupants)?;
            format.print(&all, |out, all| describe(out, all))
        }
        #[cfg(feature = "portal")]
        Action::Invite(args) => super::invite::run(file, args, format),
        #[cfg(feature = "portal")]
        Action::Logout { name } => super::invite::log_out(file, name, format),
        Action::Test { name } => {
            let results = test_channels(file, &name)?;
            format.print(&results, |out, all| {
                all.iter().try_for_each(|it| describe_trial(out, it))
            })?;
            anyhow::ensure!(
                results.iter().all(|it| it.delivered),
                "not every channel of {name} works"
            );
            Ok(())
        }
        Action::Forget { name } => {
            client::ask::<()>(file, &Command::ForgetOccupant { occupant: name.clone() })?;
            #[cfg(feature = "broker")]
            super::account::remove_all_of(file, &name)?;
            format.print(&Reply::from(Ok(())), |out, _| writeln!(out, "{name} is forgotten"))
        }
    }
}

/// The running gateway also knows what the occupant has chosen, and has the service's secrets.
fn test_channels(file: &ConfigFile, name: &Name) -> anyhow::Result<Vec<TrialResult>> {
    match client::ask(file, &Command::TestChannels { occupant: name.clone() }) {
        Err(error) if error.is::<client::NotRunning>() => {}
        answer => return answer,
    }
    let now = Now::recorded(jiff::Timestamp::now());
    let site = Site::new(file.load()?.config, Vec::new(), now);
    let trial = trial(&site, name, now).map_err(anyhow::Error::msg)?;
    Ok(super::runtime::block_on(trial.run())??)
}

fn describe_trial(out: &mut Out, result: &TrialResult) -> io::Result<()> {
    writeln!(out, "{}: {}", result.channel, result.error.as_deref().unwrap_or("delivered"))?;
    result.answer.iter().try_for_each(|answer| writeln!(out, "  {answer}"))
}

fn describe(out: &mut Out, occupants: &[OccupantView]) -> io::Result<()> {
    if occupants.is_empty() {
        writeln!(out, "No occupants yet.")?;
    }
    let rows = occupants.iter().map(|it| {
        let reached = Some(it.channels.join(", ")).filter(|channels| !channels.is_empty());
        [
            it.occupant.to_string(),
            or_dash(it.name.as_ref()),
            or_dash(it.home.as_ref()),
            it.standing.to_string(),
            or_dash(it.moves_in),
            or_dash(it.moves_out),
            or_dash(reached),
        ]
    });
    table(out, ["OCCUPANT", "NAME", "HOME", "IS", "MOVES IN", "MOVES OUT", "REACHED BY"], rows)
}
