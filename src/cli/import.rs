//! `eaves import`

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;

use super::archived::{self, READINGS_PER_UPDATE};
use super::print::{self, counted, progress};
use super::recording::{self, Refusals};
use super::{ConfigFile, system_user};
use crate::archive::{Imported, Importer};
use crate::daemon::control::Command;
use crate::gateway::ChangeStream;
use crate::site::Site;
use crate::time::Now;

#[derive(clap::Args)]
pub struct Args {
    /// Recordings, as JSON lines or CSV; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: print::Format,
    #[command(flatten)]
    reading: recording::Args,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let (config, mut refusals) = (file.load()?.config, Refusals::default());
    ensure!(config.archive.keeps_readings(), "`keep` under [archive] says to keep no readings");
    let mut recording = args.reading.read(&args.files, &config, &mut refusals)?;
    ensure!(!recording.is_empty(), "there are no readings to import");
    // The files may be root's alone, and the archive must be the service's.
    system_user::assume_user(file)?;
    let (settings, mut importer) = (config.archive, Importer::new(&archived::open(&config)?)?);

    // A site without profiles gives readings their zones and their sums of rain, and raises nothing.
    let mut site =
        Site::new(config, Vec::new(), Now::recorded(recording.start().unwrap_or_default()));
    let (bar, mut changes, mut rows) =
        (progress("Importing", recording.len() as u64)?, ChangeStream::default(), 0);
    recording.try_play(|now, event| {
        site.recorded(now, event, |refusal| bar.suspend(|| refusals.show(refusal)));
        site.take_changes(&mut changes);
        rows += 1;
        if rows % READINGS_PER_UPDATE == 0 {
            bar.set_position(rows);
        }
        anyhow::Ok(importer.follow(&changes, &site.gateway().settings().schema)?)
    })?;
    let imported = importer.finish()?;
    archived::tell_gateway(site.config(), &Command::Imported)?;
    drop(bar);
    refusals.show_count_of_rest();
    args.format.print(&imported, |out, Imported { added, known, .. }| match known {
        0 => writeln!(out, "Added {} to the archive.", counted(*added, "value")),
        _ => writeln!(
            out,
            "Added {} to the archive, which had {known} already.",
            counted(*added, "value")
        ),
    })?;
    if imported.expired > 0 {
        let [keep, presence] = [settings.keep, settings.keep_presence].map(print::rough);
        let why = format!(
            "left out {}: the archive keeps readings for {keep}, and `open` and `occupied` for \
             {presence}; raise `keep` or `keep_presence` under [archive], and import again",
            counted(imported.expired, "older value")
        );
        ensure!(imported.added + imported.known > 0, why);
        eprintln!("warning: {why}");
    }
    Ok(())
}
