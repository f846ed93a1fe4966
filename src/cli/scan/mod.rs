//! `eaves scan`

#[cfg(feature = "bacnet")]
mod bacnet;
#[cfg(feature = "knx")]
mod knx;
mod sheet;

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::ConfigFile;
use super::print::Format;
use crate::config::Config;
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
    let from = args.from.as_deref();
    match &args.bus {
        #[cfg(feature = "bacnet")]
        Bus::Bacnet(own) => {
            let found = runtime.block_on(bacnet::find(file, own, from, args.wait, &bar));
            bar.finish_and_clear();
            Ok(sheet::print(&found?, &schema, args.format)?)
        }
        #[cfg(feature = "knx")]
        Bus::Knx(own) => {
            let found = runtime.block_on(knx::find(file, own, from, args.wait, &bar));
            bar.finish_and_clear();
            Ok(sheet::print(&found?, &schema, args.format)?)
        }
    }
}
