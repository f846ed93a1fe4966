//! The command line, with a file for each command.

#[cfg(feature = "broker")]
mod account;
mod archived;
mod backup;
mod check;
mod client;
mod completions;
mod decode;
#[cfg(feature = "broker")]
mod demo;
mod doctor;
mod explain;
mod export;
mod find;
mod help;
mod import;
mod init;
#[cfg(feature = "portal")]
mod invite;
mod log;
mod manual;
mod moves;
mod occupant;
#[cfg(feature = "web")]
mod page;
mod print;
mod profile;
pub mod recording;
mod replay;
mod restore;
mod rules;
mod run;
mod runtime;
#[cfg(any(feature = "bacnet", feature = "knx"))]
mod scan;
mod sensor;
mod silence;
mod status;
mod system_user;
mod watch;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Config, Loaded, Problems};

/// A sensor gateway for buildings: it reads sensors, and tells people what they care about.
#[derive(Parser)]
#[command(name = "eaves", version, after_help = manual::NOTES)]
pub struct Cli {
    #[command(flatten)]
    config: ConfigFile,
    /// How much to log: error, warn, info, debug or trace
    #[arg(long, global = true, env = "EAVES_LOG", default_value = "info", value_name = "LEVEL")]
    log: LevelFilter,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a simulated building through the real gateway; needs no configuration
    #[cfg(feature = "broker")]
    Demo(demo::Args),
    /// Find the board's ports and probes, and write a first configuration
    Init(init::Args),
    /// Look for troubles with the board, the ports and the broker, and name their fixes
    Doctor(print::Format),
    /// Run the gateway
    Run(run::Args),
    /// Read the configuration and the profiles, and report every error
    Check(check::Args),
    /// List the ready-made rules, or print one
    Rules(rules::Args),
    /// Add, list or remove accounts of the embedded broker
    #[cfg(feature = "broker")]
    #[command(subcommand)]
    Account(account::Action),
    /// List the points of a BACnet network or a KNX line, as a sheet for `points`
    #[cfg(any(feature = "bacnet", feature = "knx"))]
    Scan(Box<scan::Args>),
    /// Print the events in raw device output, and why anything is refused
    Decode(Box<decode::Args>),
    /// Run the archive or a recording through the profiles, on the clock of its readings
    Replay(Box<replay::Args>),
    /// Print the archive's readings as CSV or JSON, or their lowest, mean and highest
    Export(export::Args),
    /// Add recordings to the archive; it raises nothing, and adds nothing twice
    Import(Box<import::Args>),
    /// Show a running gateway's sources, sensors, refusals and what is raised
    Status(print::Format),
    /// Print the link that logs in to the operator's page
    #[cfg(feature = "web")]
    Page,
    /// Show notifications as they come
    Watch(watch::Args),
    /// Show why a profile is raised or is not, sensor by sensor
    Explain(explain::Args),
    /// Add, list, remove, pause and acknowledge occupants' profiles
    Profile(profile::Args),
    /// List, invite and forget occupants, and test their channels
    Occupant(occupant::Args),
    /// Raise nothing in a zone or for a sensor for a while, as during maintenance
    Silence(silence::Args),
    /// List and retire sensors
    Sensor(sensor::Args),
    /// List the sensors that report an attribute, on this gateway and all linked ones
    Find(Box<find::Args>),
    /// Print who was told what, and who acknowledged, paused or changed what
    Log(Box<log::Args>),
    /// Write all that the gateway has stored to one file, also while it runs
    Backup(backup::Args),
    /// Put a backup in place, for a gateway that is stopped
    Restore(restore::Args),
    /// Print a shell's completions
    Completions(completions::Args),
    /// Print the man page
    Manual(manual::Args),
}

/// The `-c` option, and where to look without it.
#[derive(Clone, clap::Args)]
pub struct ConfigFile {
    /// The configuration [default: eaves.toml, then /etc/eaves/eaves.toml]
    #[arg(short = 'c', long = "config", global = true, value_name = "FILE")]
    named: Option<PathBuf>,
}

/// An error in how a command was called, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

impl ConfigFile {
    const DEFAULTS: [&str; 2] = ["eaves.toml", "/etc/eaves/eaves.toml"];

    /// The file that was named, or the first default that exists.
    pub fn find(&self) -> Option<&Path> {
        let default = || ConfigFile::DEFAULTS.map(Path::new).into_iter().find(|file| file.exists());
        self.named.as_deref().or_else(default)
    }

    pub fn path(&self) -> Result<&Path, Usage> {
        let [here, system] = ConfigFile::DEFAULTS;
        let fix = "name one with -c FILE, or write one with `eaves init`";
        self.find().ok_or_else(|| Usage(format!("there is no {here} here and no {system}; {fix}")))
    }

    pub fn load(&self) -> anyhow::Result<Loaded> {
        Ok(Config::load(self.path()?)?)
    }
}

pub fn main() -> ExitCode {
    let matches = help::with_grouped_commands(Cli::command()).get_matches();
    let Cli { config, log, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    start_logging(log);
    let result = match command {
        #[cfg(feature = "broker")]
        Command::Demo(args) => demo::run(args),
        Command::Run(args) => run::run(&config, args),
        Command::Export(args) => export::run(&config, args),
        Command::Import(args) => import::run(&config, *args),
        Command::Replay(args) => replay::run(&config, *args),
        Command::Status(format) => status::run(&config, format),
        #[cfg(feature = "web")]
        Command::Page => page::run(&config),
        Command::Watch(args) => watch::run(&config, args),
        Command::Explain(args) => explain::run(&config, args),
        Command::Profile(args) => profile::run(&config, args),
        Command::Silence(args) => silence::run(&config, args),
        Command::Sensor(args) => sensor::run(&config, args),
        Command::Find(args) => find::run(&config, *args),
        #[cfg(feature = "broker")]
        Command::Account(action) => account::run(&config, action),
        Command::Log(args) => log::run(&config, *args),
        Command::Backup(args) => backup::run(&config, args),
        Command::Restore(args) => restore::run(&config, args),
        Command::Init(args) => init::run(&config, args),
        Command::Doctor(format) => doctor::run(&config, format),
        Command::Completions(args) => completions::run(args),
        Command::Manual(args) => manual::run(args),
        Command::Check(args) => check::run(&config, args),
        Command::Rules(args) => rules::run(args),
        Command::Occupant(args) => occupant::run(&config, args),
        #[cfg(any(feature = "bacnet", feature = "knx"))]
        Command::Scan(args) => scan::run(&config, *args),
        Command::Decode(args) => decode::run(&config, *args),
    };
    result.map_or_else(|error| print_error(&error), |()| ExitCode::SUCCESS)
}

fn start_logging(level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    // Libraries log what peers send them, at any rate and unescaped, so only `trace` shows them.
    let libraries = if level == LevelFilter::TRACE { LevelFilter::INFO } else { LevelFilter::OFF };
    let filter = Targets::new().with_default(libraries).with_target("eaves", level);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

fn print_error(error: &anyhow::Error) -> ExitCode {
    let io_kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    let json_kind = error.downcast_ref::<serde_json::Error>().and_then(|json| json.io_error_kind());
    // A reader that closes the pipe early, as `head` does, is no failure.
    if io_kind.or(json_kind) == Some(std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    match error.downcast_ref::<Problems>() {
        Some(problems) => eprintln!("{problems}"),
        None => eprintln!("error: {error:#}"),
    }
    ExitCode::from(if error.is::<Problems>() || error.is::<Usage>() { 2 } else { 1 })
}
