//! `eaves replay`

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::print::{self, Out, counted, json_line, progress, rough, table};
use super::{ConfigFile, Usage, recording};
use crate::config::{Config, Loaded};
use crate::decode::{ReadOptions, Recording, Refusal};
use crate::event::Name;
use crate::gateway::{Change, ChangeStream, Notification, Reading};
use crate::messages::MessageCounter;
use crate::profile::ProfileKey;
use crate::site::{Plot, Site, Summary, Tally};
use crate::svg;
use crate::time::Now;

/// After this many refusals, the rest are only counted.
const MAX_REFUSALS_SHOWN: usize = 100;
/// Rows between two updates of the progress bar.
const ROWS_PER_UPDATE: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// Recordings, as JSON lines or CSV; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the normalized events instead of notifications; needs no configuration
    #[arg(long, conflicts_with_all = ["summary", "plot"])]
    events: bool,
    /// Print how often and how long each profile would have been raised, and how many messages each
    /// person would have got, instead
    #[arg(long)]
    summary: bool,
    /// Print the summary as JSON lines
    #[arg(long)]
    json: bool,
    /// Also draw one profile's readings, thresholds and raised spans
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Replay only this profile; --plot needs it where there are several
    #[arg(long, value_name = "OCCUPANT/PROFILE")]
    profile: Option<ProfileKey>,
    #[command(flatten)]
    reading: recording::Args,
}

/// Where the results of a replay go.
struct Results<'a> {
    out: Out,
    /// Notifications that are yet to be written to `out`.
    lines: Vec<u8>,
    prints_events: bool,
    summary: Option<(Summary, MessageCounter<'a>)>,
    plot: Option<Plot>,
    refusals: Refusals,
}

#[derive(Default)]
struct Refusals(usize);

impl Refusals {
    fn show(&mut self, refusal: &Refusal) {
        self.0 += 1;
        if self.0 <= MAX_REFUSALS_SHOWN {
            eprintln!("refused: {refusal}");
        }
    }
}

impl Results<'_> {
    /// Prints, plots or counts what one row has caused.
    fn follow(&mut self, changes: &ChangeStream, site: &Site) -> io::Result<()> {
        let settings = site.gateway().settings();
        for change in changes.iter() {
            match change {
                Change::Reading(Reading { at, event, .. }) => {
                    if self.prints_events {
                        json_line(&mut self.out, &event.json(at.wall, &settings.schema))?;
                    }
                    self.plot.iter_mut().for_each(|plot| plot.add_event(at.wall, event));
                }
                Change::Notification(notification) => self.add(notification, site)?,
                _ => (),
            }
        }
        Ok(())
    }

    fn add(&mut self, notification: &Notification, site: &Site) -> io::Result<()> {
        self.plot.iter_mut().for_each(|plot| plot.add(notification));
        if let Some((summary, messages)) = &mut self.summary {
            summary.add(notification);
            messages.add(notification);
            return Ok(());
        }
        let locale = site.locale(notification.profile.occupant());
        notification.write_json(site.gateway().settings(), &locale, &mut self.lines);
        self.lines.push(b'\n');
        // A write of this size bypasses the writer's own buffer, which saves a copy.
        if self.lines.len() >= self.out.capacity() {
            self.out.write_all(&self.lines)?;
            self.lines.clear();
        }
        Ok(())
    }
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let Loaded { config, files, .. } = match file.find() {
        None if args.events => Config::parse(Path::new("eaves.toml"), "")?,
        _ => file.load()?,
    };
    let mut profiles = files.profiles;
    profiles.retain(|profile| {
        !args.events && args.profile.as_ref().is_none_or(|only| *only == profile.key)
    });
    let plot = match (&args.profile, &args.plot, profiles.as_slice()) {
        (Some(key), _, []) if !args.events => {
            return Err(Usage(format!("the files have no profile {key}")).into());
        }
        (_, None, _) => None,
        (_, Some(_), [profile]) => Some(Plot::new(profile.clone())),
        _ => {
            return Err(
                Usage("say which profile to plot, with --profile OCCUPANT/PROFILE".into()).into()
            );
        }
    };
    let (settings, mut refusals) = (config.gateway.clone(), Refusals::default());
    let options = args.reading.options(config.recording.clone(), &settings.schema)?;
    let mut recording = read(&args.files, &config, &options, &mut refusals)?;

    let (out, for_counting) = (print::stdout(), args.summary.then(|| config.clone()));
    let summary = for_counting.as_ref().map(|it| (Summary::default(), MessageCounter::new(it)));
    let mut results =
        Results { out, lines: Vec::new(), prints_events: args.events, summary, plot, refusals };
    let start = recording.start().unwrap_or_default();
    let mut site = Site::new(config, profiles, Now::recorded(start));
    if !results.prints_events && results.plot.is_none() {
        site.gateway_mut().omit_readings();
    }
    let end = play(&mut recording, &mut site, &mut results)?.unwrap_or(start);

    let Results { out, summary, plot, refusals, .. } = &mut results;
    if let Some((summary, messages)) = summary.take() {
        print_summary(out, summary.finish(site.gateway(), end), messages.finish(), args.json)?;
    }
    if let Some((plot, path)) = plot.take().zip(args.plot) {
        let picture = svg::document(&plot.finish(&settings, end), 1, 1100.0).to_string();
        std::fs::write(&path, picture)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if refusals.0 > MAX_REFUSALS_SHOWN {
        eprintln!("… and {}", counted(refusals.0 - MAX_REFUSALS_SHOWN, "more refusal"));
    }
    out.flush()?;
    site.gateway().view().unreported().iter().for_each(|it| eprintln!("warning: {it}"));
    // The process ends here, and freeing a large site piece by piece would only hold that up.
    std::mem::forget(site);
    Ok(())
}

fn read(
    paths: &[PathBuf],
    config: &Config,
    options: &ReadOptions,
    refusals: &mut Refusals,
) -> anyhow::Result<Recording> {
    let (mut recording, settings) = (Recording::default(), &config.gateway);
    let bar =
        progress("Reading", paths.iter().flat_map(std::fs::metadata).map(|file| file.len()).sum())?;
    for path in paths {
        let name = path.to_string_lossy();
        let bytes: Box<dyn Read> = match &*name {
            "-" => Box::new(io::stdin()),
            _ => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
        };
        let refused = |refusal: &Refusal| bar.suspend(|| refusals.show(refusal));
        recording.read(
            &name,
            bar.wrap_read(bytes),
            &settings.schema,
            &settings.timezone,
            options,
            refused,
        )?;
    }
    anyhow::ensure!(!recording.is_empty(), "there are no readings to replay");
    Ok(recording)
}

/// Returns the time of the last row.
fn play(
    recording: &mut Recording,
    site: &mut Site,
    results: &mut Results,
) -> anyhow::Result<Option<Timestamp>> {
    // Lines that scroll by are progress enough, and a bar would cut into them.
    let is_quiet = results.summary.is_some() || !io::IsTerminal::is_terminal(&io::stdout());
    let bar = if is_quiet {
        progress("Replaying", recording.len() as u64)?
    } else {
        ProgressBar::hidden()
    };
    let (mut rows, mut end, mut changes) = (0, None, ChangeStream::default());
    recording.try_play(|now, event| {
        site.recorded(now, event, |refusal| results.refusals.show(refusal));
        site.take_changes(&mut changes);
        (rows, end) = (rows + 1, Some(now.wall));
        if rows % ROWS_PER_UPDATE == 0 {
            bar.set_position(rows);
        }
        results.follow(&changes, site)
    })?;
    results.out.write_all(&results.lines)?;
    Ok(end)
}

fn print_summary(
    out: &mut Out,
    tallies: BTreeMap<ProfileKey, Tally>,
    messages: BTreeMap<Name, u64>,
    as_json: bool,
) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct SummaryRow<'a> {
        occupant: &'a str,
        profile: &'a str,
        #[serde(flatten)]
        tally: Tally,
        /// For all of the occupant's profiles together.
        occupant_messages: u64,
    }
    if as_json {
        return tallies.into_iter().try_for_each(|(key, tally)| {
            let (occupant, profile) = key.parts();
            let occupant_messages = messages.get(occupant).copied().unwrap_or_default();
            json_line(out, &SummaryRow { occupant, profile, tally, occupant_messages })
        });
    }
    let rows = tallies.into_iter().map(|(key, tally)| {
        let [raised, reminders, lapsed, matches, escalated] =
            [tally.raised, tally.reminders, tally.lapsed, tally.matches, tally.escalated]
                .map(|count| count.to_string());
        let (total, longest) = (rough(tally.total), rough(tally.longest));
        [key.to_string(), raised, total, longest, reminders, lapsed, matches, escalated]
    });
    let heading =
        ["PROFILE", "RAISED", "IN ALL", "LONGEST", "REMINDERS", "LAPSED", "MATCHES", "ESCALATED"];
    table(out, heading, rows)?;
    if !messages.is_empty() {
        writeln!(out)?;
    }
    let rows = messages.into_iter().map(|(name, count)| [name.to_string(), count.to_string()]);
    table(out, ["OCCUPANT", "MESSAGES"], rows)
}
