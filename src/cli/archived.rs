//! What the commands that read the archive have in common.

use anyhow::bail;
use indicatif::ProgressBar;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::client::{Answers, NotRunning};
use super::{Usage, print};
use crate::archive::{Archive, Archived, Readings, Selection, Survey};
use crate::config::Config;
use crate::daemon::control::Command;
use crate::event::{AttrSet, Name, Schema, Zone, nearest};
use crate::time::{Moment, Span};

/// Readings between two updates of a progress bar.
pub const READINGS_PER_UPDATE: u64 = 4096;

#[derive(clap::Args)]
pub struct Period {
    /// From this time on: ISO 8601, a date, a month such as 2027-01, or an age such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Up to this time; a date or a month includes all of it
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
}

impl Period {
    /// All readings of that time.
    pub fn selection(&self, timezone: &TimeZone) -> Result<Selection, Usage> {
        let (now, all) = (Timestamp::now(), Selection::default());
        let since = self.since.map_or(all.since, |since| since.start(now, timezone));
        let until = self.until.map_or(all.until, |until| until.end(now, timezone));
        match since < until {
            true => Ok(Selection { since, until, ..all }),
            false => Err(Usage("--since must be earlier than --until".into())),
        }
    }
}

/// The archive, with the newest readings of a gateway that is running.
pub fn open(config: &Config) -> anyhow::Result<Archive> {
    tell_gateway(config, &Command::FlushArchive)?;
    Ok(Archive::open(&config.state_dir, &config.archive))
}

/// A gateway that is stopping or not running has no need of it, nor has one of an earlier release.
pub fn tell_gateway(config: &Config, command: &Command) -> anyhow::Result<()> {
    match Answers::to(&config.state_dir, command) {
        Ok(mut answers) => answers.read::<()>().map(drop),
        Err(error) if error.is::<NotRunning>() => Ok(()),
        Err(error) => Err(error),
    }
}

/// No sensors, or no zones, stand for all. A name of which nothing is archived is an error.
pub fn select(
    archive: &Archive,
    config: &Config,
    sensors: Vec<Name>,
    zones: Vec<Zone>,
    period: &Period,
) -> anyhow::Result<(Selection, Survey)> {
    let selection = Selection {
        sensors: Some(sensors).filter(|sensors| !sensors.is_empty()),
        zones: Some(zones).filter(|zones| !zones.is_empty()),
        ..period.selection(&config.gateway.timezone)?
    };
    let survey = archive.survey(&selection)?;
    let has_sensor = |name: &&Name| survey.places().any(|place| place.sensor == **name);
    let has_zone = |zone: &&Zone| survey.places().flat_map(|it| &it.zone).any(|it| zone.covers(it));
    let sensor = selection.sensors.iter().flatten().find(|name| !has_sensor(name));
    let zone = selection.zones.iter().flatten().find(|zone| !has_zone(zone));
    let Some(missing) = sensor.map(Name::as_str).or(zone.map(Zone::as_str)) else {
        return Ok((selection, survey));
    };
    let all = archive.places(&Selection::default())?;
    let known: Vec<_> = match sensor {
        Some(_) => all.iter().map(|place| place.sensor.to_string()).collect(),
        None => all
            .iter()
            .flat_map(|it| &it.zone)
            .flat_map(Zone::lineage)
            .map(|it| it.to_string())
            .collect(),
    };
    let what = if sensor.is_some() { "of the sensor" } else { "from the zone" };
    match nearest(missing, known.iter().map(String::as_str)) {
        _ if known.iter().any(|name| name == missing) => {
            bail!(
                "the archive has no readings {what} {missing:?} that fit both --sensor and --zone"
            )
        }
        Some(near) => {
            bail!("the archive has no readings {what} {missing:?}; did you mean `{near}`?")
        }
        None => bail!("the archive has no readings {what} {missing:?}"),
    }
}

pub fn for_each(
    mut readings: Readings,
    schema: &Schema,
    bar: ProgressBar,
    mut each: impl FnMut(&mut Archived) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for count in 1.. {
        let Some(reading) = readings.read_next()? else { break };
        each(reading)?;
        if count % READINGS_PER_UPDATE == 0 {
            print::set_share(&bar, readings.progress());
        }
    }
    drop(bar);
    warn_of_misfits(readings.misfits(), schema);
    Ok(())
}

pub fn warn_of_misfits(misfits: AttrSet, schema: &Schema) {
    for name in misfits.iter().map(|attr| schema.name(attr)) {
        let fix = format!("declare [attribute.{name}] as it was then to get them");
        eprintln!("warning: values of `{name}` with another type or unit were left out; {fix}");
    }
}

/// `400d`, or `1d 12h`.
pub fn keeping_time(keep: Span) -> String {
    print::rough(keep).trim_end_matches(" 0h").to_owned()
}

/// Fails if damage has kept some readings out of what was printed.
pub fn check_whole(archive: &Archive) -> anyhow::Result<()> {
    anyhow::ensure!(archive.status().troubles.is_empty(), "damaged readings were left out");
    Ok(())
}
