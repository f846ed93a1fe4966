//! `eaves scan bacnet`

use std::net::SocketAddrV4;
use std::ops::RangeInclusive;
use std::path::Path;

use indicatif::ProgressBar;

use super::sheet::Findings;
use crate::cli::ConfigFile;
use crate::cli::print::counted;
use crate::event::printable;
use crate::sources::bacnet::{Object, PORT, Scan, ScanEvent, Search, Settings};
use crate::sources::{Host, Offer, read_export};
use crate::time::Span;

#[derive(clap::Args)]
pub struct Args {
    /// Ask only this device or router, in place of a broadcast
    #[arg(long, value_name = "ADDRESS", value_parser = host)]
    host: Option<Host>,
    /// Only this device instance, or a range such as 1000-1999
    #[arg(long, value_name = "INSTANCE", value_parser = instances)]
    device: Option<RangeInclusive<u32>>,
    /// Register at this BBMD as a foreign device [default: `bbmd` under [bacnet]]
    #[arg(long, value_name = "ADDRESS", value_parser = host)]
    bbmd: Option<Host>,
    /// Send from this address and port [default: `listen` under [bacnet]]
    #[arg(long, value_name = "ADDRESS", value_parser = Settings::address)]
    listen: Option<SocketAddrV4>,
}

const ALL_INSTANCES: RangeInclusive<u32> = 0..=4_194_303;

fn host(text: &str) -> Result<Host, String> {
    Host::parse(text, PORT)
}

fn instances(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let range = low.parse().ok().zip(high.parse().ok()).map(|(low, high)| low..=high);
    let is_valid = |it: &RangeInclusive<u32>| !it.is_empty() && ALL_INSTANCES.contains(it.end());
    range.filter(is_valid).ok_or("write it like 1001 or 1000-1999")
}

/// Takes the points from an export, or else from the network.
pub async fn find(
    file: &ConfigFile,
    args: &Args,
    export: Option<&Path>,
    wait: Option<Span>,
    bar: &ProgressBar,
) -> anyhow::Result<Findings<Object>> {
    let offers = match export {
        Some(export) => read_export(export)?,
        None => scan(file, args, wait, bar).await?,
    };
    let mut source = match offers.iter().any(|offer| offer.device.is_some()) {
        true => "bacnet = \"all\"".to_owned(),
        false => "bacnet = 1001   # the device's instance".to_owned(),
    };
    source.extend(args.host.iter().map(|host| format!("\nhost = \"{host}\"")));
    if args.bbmd.is_some() || args.listen.is_some() {
        source += "\n\n[bacnet]";
        source.extend(args.bbmd.iter().map(|bbmd| format!("\nbbmd = \"{bbmd}\"")));
        source.extend(args.listen.iter().map(|listen| format!("\nlisten = \"{listen}\"")));
    }
    let place = |offer: &Offer<Object>| {
        let device = offer.device.as_ref().map(|(number, _)| number.to_string());
        [device.unwrap_or_default(), offer.place.to_string()]
    };
    Ok(Findings { offers, headings: ["bacnet", "object"], place, source })
}

async fn scan(
    file: &ConfigFile,
    args: &Args,
    wait: Option<Span>,
    bar: &ProgressBar,
) -> anyhow::Result<Vec<Offer<Object>>> {
    let usual = file.find().map(Settings::of_file).transpose()?.unwrap_or_default();
    let settings = Settings {
        listen: args.listen.or(usual.listen),
        bbmd: args.bbmd.clone().or(usual.bbmd),
        ..usual
    };
    let (devices, wait) =
        (args.device.clone().unwrap_or(ALL_INSTANCES), wait.unwrap_or(Span::seconds(3)).to_std());
    bar.set_message("looking for devices");
    let mut scan =
        Scan::start(&Search { settings, host: args.host.clone(), devices, wait }).await?;
    let (mut offers, mut total) = (Vec::new(), 0);
    while let Some(event) = scan.next().await {
        match event {
            ScanEvent::Device { number, name, address, points } => {
                total += points;
                bar.suspend(|| {
                    eprintln!(
                        "device {number} at {address} is {}, with {}",
                        printable(&name),
                        counted(points, "point")
                    )
                });
            }
            ScanEvent::Points(more) => offers.extend(more),
            ScanEvent::Trouble(text) => bar.suspend(|| eprintln!("warning: {text}")),
        }
        bar.set_message(format!("{} of {total} points", offers.len()));
    }
    anyhow::ensure!(
        !offers.is_empty(),
        "no device with points has answered; on another subnet, try --host or --bbmd"
    );
    Ok(offers)
}
