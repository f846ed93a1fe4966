//! `eaves scan`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::ConfigFile;
use super::print::{self, Format, counted};
use crate::config::Config;
use crate::event::{Schema, printable};
use crate::sources::{Offer, Proposer, read_export};
use crate::time::Span;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    bus: Bus,
    /// Take the points from another tool's export: EDE or VOLTTRON for BACnet, ETS for KNX
    #[arg(long, global = true, value_name = "FILE")]
    from: Option<PathBuf>,
    /// How long to listen [default: 3s for BACnet, 30s for KNX]
    #[arg(long, global = true, value_name = "DURATION")]
    wait: Option<Span>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Bus {
    /// Find the BACnet devices, and read the names, units and values of their points
    #[cfg(feature = "bacnet")]
    Bacnet(bacnet::Args),
    /// Listen to a KNX line, and with --from ask it for the values of its sensors
    #[cfg(feature = "knx")]
    Knx(knx::Args),
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let schema = file.find().and_then(Config::schema_of).unwrap_or_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let bar =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    match &args.bus {
        #[cfg(feature = "bacnet")]
        Bus::Bacnet(own) => {
            let offers = match &args.from {
                Some(export) => read_export(export)?,
                None => runtime.block_on(bacnet::scan(file, own, args.wait, &bar))?,
            };
            bar.finish_and_clear();
            let place = |offer: &Offer<_>| {
                [
                    offer.device.as_ref().map(|it| it.0.to_string()).unwrap_or_default(),
                    format!("{}", offer.place),
                ]
            };
            print_sheet(&offers, ["bacnet", "object"], place, &schema, args.format)
        }
        #[cfg(feature = "knx")]
        Bus::Knx(own) => {
            let mut offers = args.from.as_deref().map(read_export).transpose()?.unwrap_or_default();
            // An export alone is only turned into a sheet.
            if args.from.is_none() || own.access.is_some() {
                runtime.block_on(knx::scan(file, own, args.wait, &mut offers, &bar))?;
            }
            bar.finish_and_clear();
            print_sheet(
                &offers,
                ["group", "dpt"],
                |it| [it.place.to_string(), it.place.dpt()],
                &schema,
                args.format,
            )
        }
    }
}

fn print_sheet<P: Display>(
    offers: &[Offer<P>],
    headings: [&str; 2],
    place: impl Fn(&Offer<P>) -> [String; 2],
    schema: &Schema,
    format: Format,
) -> anyhow::Result<()> {
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    offers.iter().for_each(|offer| devices.entry(&offer.device).or_default().push(offer));
    let headings =
        [&headings[..], &["sensor", "attribute", "zone", "unit", "name", "value", "note"]].concat();
    let (mut proposer, mut rows, mut undeclared) =
        (Proposer::new(schema), Vec::new(), BTreeSet::new());
    let mut proposed = 0;
    for (device, offers) in devices {
        let proposals = proposer.propose(&offers, device.as_ref().map(|it| it.1.as_str()));
        for (offer, proposal) in offers.into_iter().zip(proposals) {
            proposed += usize::from(proposal.attr.is_some());
            undeclared.extend(proposal.undeclared);
            let attribute = proposal.attr.map_or("", |attr| schema.name(attr));
            let rest = [
                &proposal.sensor,
                attribute,
                "",
                offer.unit.symbol(),
                &offer.name,
                &offer.value,
                &offer.note,
            ];
            rows.push(Vec::from_iter(place(offer).into_iter().chain(rest.map(str::to_owned))));
        }
    }
    let mut out = print::stdout();
    if format.json {
        for row in &rows {
            print::json_line(&mut out, &BTreeMap::from_iter(headings.iter().zip(row)))?;
        }
    } else {
        let mut sheet = csv::Writer::from_writer(&mut out);
        sheet.write_record(&headings).map_err(std::io::Error::from)?;
        for row in &rows {
            sheet
                .write_record(row.iter().map(|cell| as_text(cell)))
                .map_err(std::io::Error::from)?;
        }
        sheet.flush()?;
    }
    out.flush()?;
    eprintln!(
        "{}. The attributes of {proposed} are proposed from their units and names: check them. A row without one is not read.",
        counted(rows.len(), "point")
    );
    if !undeclared.is_empty() {
        let names = Vec::from_iter(undeclared).join(", ");
        eprintln!(
            "More are proposed once [attribute.NAME] tables declare these with a unit: {names}."
        );
    }
    Ok(())
}

/// Keeps a spreadsheet from taking a device's text for a formula.
fn as_text(cell: &str) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    format!("{}{}", if is_formula { "'" } else { "" }, printable(cell))
}

#[cfg(feature = "bacnet")]
mod bacnet {
    use std::net::SocketAddrV4;
    use std::ops::RangeInclusive;

    use super::*;
    use crate::sources::Host;
    use crate::sources::bacnet::{Object, PORT, Scan, ScanEvent, Search, Settings};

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
        let is_valid =
            |it: &RangeInclusive<u32>| !it.is_empty() && ALL_INSTANCES.contains(it.end());
        range.filter(is_valid).ok_or("write it like 1001 or 1000-1999")
    }

    pub async fn scan(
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
        let (devices, wait) = (
            args.device.clone().unwrap_or(ALL_INSTANCES),
            wait.unwrap_or(Span::seconds(3)).to_std(),
        );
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
}

#[cfg(feature = "knx")]
mod knx {
    use anyhow::Context;

    use super::*;
    use crate::sources::Device;
    use crate::sources::knx::{Access, Group, find_interfaces, listen};

    #[derive(clap::Args)]
    pub struct Args {
        /// The interface's address, or `routing` [default: the configured one, or the first found]
        #[arg(value_name = "ADDRESS", value_parser = Access::parse)]
        pub access: Option<Access>,
    }

    pub async fn scan(
        file: &ConfigFile,
        args: &Args,
        wait: Option<Span>,
        offers: &mut Vec<Offer<Group>>,
        bar: &ProgressBar,
    ) -> anyhow::Result<()> {
        let config = file.load().ok().map(|loaded| loaded.config);
        let configured = config.iter().flat_map(|it| &it.devices).find_map(|device| match device {
            Device::Knx(knx) => Some(knx.access.clone()),
            _ => None,
        });
        let access = match args.access.clone().or(configured) {
            Some(access) => access,
            None => {
                let found = find_interfaces().await.unwrap_or_default();
                found
                    .iter()
                    .for_each(|it| bar.suspend(|| eprintln!("there is an interface at {it}")));
                let first = found
                    .first()
                    .context("no KNX interface has answered; name its address, or `routing`")?;
                Access::parse(&first.to_string()).map_err(anyhow::Error::msg)?
            }
        };
        let (wait, stop) = (wait.unwrap_or(Span::seconds(30)), crate::cli::run::stop_signal()?);
        bar.suspend(|| {
            eprintln!("listening to {access} for {wait}; Ctrl-C prints what has been heard so far")
        });
        let progress = |heard| bar.set_message(format!("{} heard", counted(heard, "group")));
        tokio::select! {
            ended = listen(&access, offers, wait.to_std(), progress) => ended.with_context(|| access.to_string())?,
            () = stop => {}
        }
        anyhow::ensure!(
            !offers.is_empty(),
            "nothing was heard; listen longer with --wait, or name an ETS export with --from"
        );
        Ok(())
    }
}
