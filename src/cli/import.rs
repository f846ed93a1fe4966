//! `eaves import`

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use jiff::Timestamp;

use super::archived::{self, READINGS_PER_UPDATE};
use super::print::{self, counted, progress};
use super::recording::{self, Refusals};
use super::{ConfigFile, system_user};
use crate::archive::{Imported, Importer};
use crate::daemon::control::Command;
use crate::gateway::ChangeStream;
use crate::site::Site;
use crate::time::{Now, Span};

/// A logger's clock may be a little fast, or in another time zone.
const USUAL_LEAD: Span = Span::hours(24);
/// A reading that is dated further ahead is left out, since it would never expire.
const MAX_LEAD: Span = Span::hours(366 * 24);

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
    let (began, mut ahead, mut too_far_ahead) = (Timestamp::now().as_millisecond(), 0, 0);
    recording.try_play(|now, event| {
        let lead = Span(now.wall.as_millisecond() - began);
        if lead > MAX_LEAD {
            too_far_ahead += 1;
            return Ok(());
        }
        ahead += usize::from(lead > USUAL_LEAD);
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
    let check = "check the times in the file, and this machine's clock";
    if ahead > 0 {
        eprintln!("warning: found {} in the future; {check}", counted(ahead, "reading"));
    }
    let warn_or_fail = |why: String| {
        ensure!(imported.added + imported.known > 0, why);
        eprintln!("warning: {why}");
        Ok(())
    };
    if too_far_ahead > 0 {
        let count = counted(too_far_ahead, "reading");
        warn_or_fail(format!("left out {count} dated more than a year ahead; {check}"))?;
    }
    if imported.expired > 0 {
        let [keep, presence] = [settings.keep, settings.keep_presence].map(archived::keeping_time);
        warn_or_fail(format!(
            "left out {}: the archive keeps readings for {keep}, and `open` and `occupied` for \
             {presence}; raise `keep` or `keep_presence` under [archive], and import again",
            counted(imported.expired, "older value")
        ))?;
    }
    Ok(())
}
