//! `eaves scan knx`

use std::path::Path;

use anyhow::Context;
use indicatif::ProgressBar;

use super::sheet::Findings;
use crate::cli::ConfigFile;
use crate::cli::print::counted;
use crate::sources::knx::{Access, Group, find_interfaces, listen};
use crate::sources::{Device, Offer, read_export};
use crate::time::Span;

#[derive(clap::Args)]
pub struct Args {
    /// The interface's address, or `routing` [default: the configured one, or the first found]
    #[arg(value_name = "ADDRESS", value_parser = Access::parse)]
    access: Option<Access>,
}

/// Takes the groups from an export, from the line, or from both.
pub async fn find(
    file: &ConfigFile,
    args: &Args,
    export: Option<&Path>,
    wait: Option<Span>,
    bar: &ProgressBar,
) -> anyhow::Result<Findings<Group>> {
    let mut offers = export.map(read_export).transpose()?.unwrap_or_default();
    let access = match (&args.access, export) {
        (Some(access), _) => Some(access.clone()),
        // An export alone is only turned into a sheet.
        (None, Some(_)) => None,
        (None, None) => Some(usual_access(file, bar).await?),
    };
    if let Some(access) = &access {
        scan(access, wait.unwrap_or(Span::seconds(30)), &mut offers, bar).await?;
    }
    let source = match access {
        Some(Access::Tunnel(host)) => format!("knx = \"{host}\""),
        Some(Access::Routing { .. }) => "knx = \"routing\"".to_owned(),
        None => "knx = \"192.168.1.40\"   # the interface's address, or \"routing\"".to_owned(),
    };
    let place = |offer: &Offer<Group>| [offer.place.to_string(), offer.place.dpt()];
    Ok(Findings { offers, headings: ["group", "dpt"], place, source })
}

/// The configured one, or else the first interface that answers a search.
async fn usual_access(file: &ConfigFile, bar: &ProgressBar) -> anyhow::Result<Access> {
    for device in file.load().map(|loaded| loaded.config.devices).unwrap_or_default() {
        if let Device::Knx(knx) = device {
            return Ok(knx.access);
        }
    }
    let found = find_interfaces().await.unwrap_or_default();
    found.iter().for_each(|it| bar.suspend(|| eprintln!("there is an interface at {it}")));
    let first =
        found.first().context("no KNX interface has answered; name its address, or `routing`")?;
    Access::parse(&first.to_string()).map_err(anyhow::Error::msg)
}

async fn scan(
    access: &Access,
    wait: Span,
    offers: &mut Vec<Offer<Group>>,
    bar: &ProgressBar,
) -> anyhow::Result<()> {
    let stop = crate::cli::run::stop_signal()?;
    bar.suspend(|| {
        eprintln!("listening to {access} for {wait}; Ctrl-C prints what has been heard so far")
    });
    let progress = |heard| bar.set_message(format!("{} heard", counted(heard, "group")));
    let ended = tokio::select! {
        ended = listen(access, offers, wait.to_std(), progress) => ended,
        () = stop => Ok(()),
    };
    match ended {
        // What has been heard in a long wait is worth keeping.
        Err(error) if offers.iter().any(|offer| !offer.value.is_empty()) => {
            bar.suspend(|| eprintln!("warning: the scan has ended early. {access}: {error}"));
        }
        ended => ended.with_context(|| access.to_string())?,
    }
    anyhow::ensure!(
        !offers.is_empty(),
        "nothing was heard; listen longer with --wait, or name an ETS export with --from"
    );
    Ok(())
}
