//! `eaves log`

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::ConfigFile;
use super::archived::Period;
use super::client::{Answers, NotRunning};
use super::print::{Format, counted, progress_beside_output, set_share, stdout};
use crate::archive::{Archive, Selection};
use crate::config::{Config, Loaded};
use crate::daemon::control::Command;
use crate::event::{Zone, nearest, printable};
use crate::io::store::{JournalCopy, Tail, read_log_with_progress};
use crate::log::{Query, What};
use crate::text::canonical;

#[derive(clap::Args)]
pub struct Args {
    /// Only what was for this occupant, or done by them; this and the next four may be repeated
    #[arg(long, value_name = "NAME", value_parser = name)]
    occupant: Vec<String>,
    /// Only this PROFILE of any occupant, or this OCCUPANT/PROFILE
    #[arg(long, value_parser = name)]
    profile: Vec<String>,
    /// Only this sensor
    #[arg(long, value_name = "NAME", value_parser = name)]
    sensor: Vec<String>,
    /// Only this zone, with all within it
    #[arg(long)]
    zone: Vec<Zone>,
    /// Only entries of this kind
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    what: Vec<What>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    format: Format,
}

fn name(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(canonical(text.trim()).into_owned())
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    let loaded = Config::load(file.path()?).ok();
    let (state_dir, timezone) = match &loaded {
        Some(Loaded { config, .. }) => (config.state_dir.clone(), config.gateway.timezone.clone()),
        // A bad edit is one of the things that the log is asked about.
        None => {
            let state_dir = Config::state_dir_of(file.path()?)?;
            eprintln!("warning: the configuration has errors, so times are in this machine's zone");
            (state_dir, TimeZone::system())
        }
    };
    let Selection { since, until, .. } = args.period.selection(&timezone)?;
    let query = Query {
        what: args.what,
        occupants: args.occupant,
        profiles: args.profile,
        sensors: args.sensor,
        zones: args.zone,
        words: Vec::new(),
        since: Some(since),
        until: Some(until),
    };
    let (mut out, mut is_empty) = (stdout(), true);
    let (tail, bar) = (tail(&state_dir)?, progress_beside_output("Searching")?);
    let progress = move |share| set_share(&bar, share);
    let damaged = read_log_with_progress(&state_dir, &tail, &query, progress, |line| {
        is_empty = false;
        match args.format.json {
            true => writeln!(out, "{line}"),
            false => describe(&mut out, &serde_json::from_str(line)?, &timezone),
        }
    })?;
    out.flush()?;
    if is_empty && !args.format.json {
        let hint = loaded.and_then(|loaded| slip(&query, &loaded));
        eprintln!("The log has nothing of the kind.{}", hint.unwrap_or_default());
    }
    let damaged = Vec::from_iter(damaged.iter().map(|path| path.display().to_string()));
    ensure!(damaged.is_empty(), "entries are missing from damaged {}", damaged.join(", "));
    Ok(())
}

/// A mistyped name must not pass for the answer that nobody was told.
fn slip(query: &Query, Loaded { config, files, .. }: &Loaded) -> Option<String> {
    let archive = Archive::open(&config.state_dir, &config.archive);
    let places = archive.places(&Selection::default()).unwrap_or_default();
    let sensors =
        places.iter().map(|it| &it.sensor).chain(config.sensors.iter().map(|it| &it.name));
    let keys = || files.profiles.iter().map(|profile| &profile.key);
    let lists = [
        (&query.sensors, Vec::from_iter(sensors.map(|name| name.as_str()))),
        (&query.occupants, keys().map(|key| key.occupant()).collect()),
        (&query.profiles, keys().map(|key| key.id()).collect()),
    ];
    lists.iter().find_map(|(typed, known)| {
        let typed = typed.iter().filter_map(|name| name.rsplit('/').next());
        let mut unknown = typed.filter(|name| !known.contains(name));
        let near = unknown.find_map(|name| nearest(name, known.iter().copied()))?;
        Some(format!(" Did you mean `{near}`?"))
    })
}

fn tail(state_dir: &Path) -> anyhow::Result<Tail> {
    match Answers::to(state_dir, &Command::LogTail) {
        Err(error) if error.is::<NotRunning>() => {
            Ok(JournalCopy::read(state_dir).context("cannot read the newest entries")?.tail())
        }
        answers => answers?.expect(),
    }
}

fn describe(out: &mut impl Write, entry: &Value, timezone: &TimeZone) -> io::Result<()> {
    let text = |key: &str| entry[key].as_str();
    let local = |key| {
        let time = text(key)?.parse::<Timestamp>().ok()?.to_zoned_datetime(timezone.clone());
        Some(time.strftime("%Y-%m-%d %H:%M:%S").to_string())
    };
    let whose = Vec::from_iter(["occupant", "profile"].into_iter().filter_map(text)).join("/");
    let (what, mut sentence) = match text("what").unwrap_or_default() {
        "notification" => (text("kind"), text("message").unwrap_or_default().to_owned()),
        "delivery" => (text("outcome"), delivery(entry)),
        what => (Some(what), text("message").unwrap_or_default().to_owned()),
    };
    let is_told = matches!(text("what"), Some("notification" | "delivery"));
    let details = [
        ("sensor", text("sensor").filter(|name| !sentence.contains(name)).map(str::to_owned)),
        ("when", text("when").filter(|_| !is_told).map(str::to_owned)),
        ("until", local("until")),
        ("by", text("by").filter(|_| !is_told).map(str::to_owned)),
        ("via", text("via").map(str::to_owned)),
        ("note:", text("note").filter(|_| !is_told).map(str::to_owned)),
        ("reason:", text("reason").filter(|_| !is_told).map(str::to_owned)),
        ("because", text("error").map(str::to_owned)),
    ];
    let details = details.into_iter().filter_map(|(label, it)| Some(format!("{label} {}", it?)));
    let details = Vec::from_iter(details);
    if !details.is_empty() {
        _ = write!(sentence, " ({})", details.join(", "));
    }
    let (time, what) = (local("time").unwrap_or_default(), what.unwrap_or_default());
    writeln!(out, "{}", printable(&format!("{time}  {what:12}  {whose:24}  {sentence}")))
}

/// Such as `"raised" over mqtt to phone`.
fn delivery(entry: &Value) -> String {
    let told = match (entry["kind"].as_str(), entry["count"].as_u64()) {
        (Some(kind), _) => format!("{kind:?}"),
        (None, Some(count)) => counted(count as usize, "message"),
        (None, None) => "An attempt".to_owned(),
    };
    let client = entry["client"].as_str().map(|client| format!(" to {client}")).unwrap_or_default();
    let channel = Vec::from_iter(["channel", "label"].iter().filter_map(|it| entry[it].as_str()));
    format!("{told} over {}{client}", channel.join(" "))
}
