//! `eaves replay`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};

use super::archived::{self, Period, READINGS_PER_UPDATE};
use super::print::{self, Out, json_line, progress, rough, table};
use super::recording::{self, Mapping, Refusals};
use super::{ConfigFile, Usage};
use crate::archive::{Archive, Archived, Selection};
use crate::config::{Config, Loaded};
use crate::decode::Recording;
use crate::event::Name;
use crate::gateway::{Change, ChangeStream, Gateway, Notification, Reading, Settings};
use crate::messages::MessageCounter;
use crate::profile::ProfileKey;
use crate::site::{Plot, Site, Summary, Tally};
use crate::svg;
use crate::time::Now;

const NOTHING_TO_REPLAY: &str = "there are no readings to replay";

#[derive(clap::Args)]
pub struct Args {
    /// Recordings, as JSON lines or CSV; - is standard input. Without any, the archive is
    /// replayed, and --sensor and --zone select from it
    #[arg(value_name = "FILE")]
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
    period: Period,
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
                    self.plot
                        .iter_mut()
                        .for_each(|plot| plot.add_event(at.wall, event, site.gateway().view()));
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
        None if args.events && !args.files.is_empty() => {
            Config::parse(Path::new("eaves.toml"), "")?
        }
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
    let mut input = Input::open(&args, &config, &mut refusals)?;

    let (out, for_counting) = (print::stdout(), args.summary.then(|| config.clone()));
    let summary = for_counting.as_ref().map(|it| (Summary::default(), MessageCounter::new(it)));
    let mut results =
        Results { out, lines: Vec::new(), prints_events: args.events, summary, plot, refusals };
    let mut site = Site::new(config, profiles, Now::recorded(input.start()));
    if !results.prints_events && results.plot.is_none() {
        site.gateway_mut().omit_readings();
    }
    let end = input.play(&mut site, &mut results)?.context(NOTHING_TO_REPLAY)?;

    let Results { out, summary, plot, refusals, .. } = &mut results;
    if let Some((summary, messages)) = summary.take() {
        print_summary(out, summary.finish(site.gateway(), end), messages.finish(), args.json)?;
    }
    if let Some((plot, path)) = plot.take().zip(args.plot) {
        let picture = svg::document(&plot.finish(&settings, end), 1, 1100.0).to_string();
        std::fs::write(&path, picture)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    refusals.show_count_of_rest();
    out.flush()?;
    site.gateway().view().unreported().iter().for_each(|it| eprintln!("warning: {it}"));
    // The process ends here, and freeing a large site piece by piece would only hold that up.
    std::mem::forget(site);
    match &input {
        Input::Archive(archive, _) => archived::check_whole(archive),
        Input::Files(..) => Ok(()),
    }
}

/// What is replayed.
enum Input {
    /// With the time to which it is cut.
    Files(Box<Recording>, Selection),
    Archive(Archive, Selection),
}

impl Input {
    fn open(args: &Args, config: &Config, refusals: &mut Refusals) -> anyhow::Result<Input> {
        if args.files.is_empty() {
            let (archive, Mapping { sensor, zone, .. }) =
                (archived::open(config)?, &args.reading.mapping);
            let (sensors, zones) = (Vec::from_iter(sensor.clone()), Vec::from_iter(zone.clone()));
            let (mut selection, _) =
                archived::select(&archive, config, sensors, zones, &args.period)?;
            selection.since = archive.beginning(&selection)?;
            anyhow::ensure!(selection.since > Timestamp::MIN, NOTHING_TO_REPLAY);
            return Ok(Input::Archive(archive, selection));
        }
        let mut selection = args.period.selection(&config.gateway.timezone)?;
        let recording = args.reading.read(&args.files, config, refusals)?;
        selection.since = selection.since.max(recording.start().unwrap_or_default());
        Ok(Input::Files(Box::new(recording), selection))
    }

    fn start(&self) -> Timestamp {
        let (Input::Files(_, selection) | Input::Archive(_, selection)) = self;
        selection.since
    }

    /// Returns the time of the last reading.
    fn play(
        &mut self,
        site: &mut Site,
        results: &mut Results,
    ) -> anyhow::Result<Option<Timestamp>> {
        let bar = match results.summary {
            Some(_) => progress("Replaying", 1000)?,
            None => print::progress_beside_output("Replaying")?,
        };
        let (mut end, mut changes) = (None, ChangeStream::default());
        match self {
            Input::Files(recording, Selection { since, until, .. }) => {
                let (mut rows, length) = (0, recording.len() as f64);
                recording.try_play(|now, event| {
                    rows += 1;
                    if rows % READINGS_PER_UPDATE == 0 {
                        print::set_share(&bar, rows as f64 / length);
                    }
                    if !(*since..*until).contains(&now.wall) {
                        return Ok(());
                    }
                    end_days_before(now.wall, site, |site| {
                        site.take_changes(&mut changes);
                        results.follow(&changes, site)
                    })?;
                    site.recorded(now, event, |refusal| results.refusals.show(refusal));
                    site.take_changes(&mut changes);
                    end = Some(now.wall);
                    results.follow(&changes, site)
                })?;
            }
            Input::Archive(archive, selection) => {
                let Settings { schema, stale_after, .. } = site.gateway().settings().clone();
                let held = archive.held_at(selection, &schema, stale_after)?;
                let has_past = !held.is_empty();
                for held in held {
                    let held = held.still_at(selection.since, stale_after);
                    held.into_iter().for_each(|mut it| play_archived(&mut it, site.gateway_mut()));
                }
                let mut follow = |site: &mut Site| {
                    if has_past {
                        archive.fill_windows(site.gateway_mut(), &selection.zones, || true)?;
                    }
                    site.take_changes(&mut changes);
                    anyhow::Ok(results.follow(&changes, site)?)
                };
                follow(site)?;
                archived::for_each(archive.read(selection, &schema)?, &schema, bar, |reading| {
                    end = Some(reading.time);
                    end_days_before(reading.time, site, &mut follow)?;
                    site.follow_calendar(Now::recorded(reading.time));
                    play_archived(reading, site.gateway_mut());
                    follow(site)
                })?;
            }
        }
        results.out.write_all(&results.lines)?;
        Ok(end)
    }
}

/// Follows what timers do on each day up to `time` before tenancies end at its midnight, because a
/// departure drops what has not been followed yet.
#[inline]
fn end_days_before<E>(
    time: Timestamp,
    site: &mut Site,
    mut follow: impl FnMut(&mut Site) -> Result<(), E>,
) -> Result<(), E> {
    let has_passed = |midnight: &Timestamp| *midnight <= time && *midnight < Timestamp::MAX;
    while let Some(midnight) = site.next_midnight().filter(has_passed)
        && site.next_due().is_some()
    {
        site.advance(Now::recorded(midnight - SignedDuration::from_millis(1)));
        follow(site)?;
        site.follow_calendar(Now::recorded(midnight));
    }
    Ok(())
}

/// The archive has all that the gateway made of a reading, so only the zone is today's.
fn play_archived(reading: &mut Archived, gateway: &mut Gateway) {
    let (event, registry) = (&mut reading.event, gateway.registry());
    if let Some(zone) = registry.find(&event.sensor).and_then(|id| registry.configured_zone(id)) {
        event.set_zone(Some(zone));
    }
    reading.play(Now::recorded(reading.time), gateway);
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
