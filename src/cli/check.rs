//! `eaves check`

use std::io::Write;
use std::path::PathBuf;

use super::ConfigFile;
use super::print::{counted, stdout, table};
use crate::config::{Config, Loaded};

#[derive(clap::Args)]
pub struct Args {
    /// Try these files in place of those that `occupants` names, and say who would move
    #[arg(long, value_name = "FILE", num_args = 1..)]
    occupants: Option<Vec<PathBuf>>,
}

pub fn run(file: &ConfigFile, Args { occupants }: Args) -> anyhow::Result<()> {
    let Loaded { config, files, mut warnings, .. } = match &occupants {
        Some(edited) => Config::load_with_occupants(file.path()?, edited)?,
        None => file.load()?,
    };
    warnings.0.extend(files.warnings(&config));
    let mut out = stdout();
    for warning in &warnings.0 {
        writeln!(out, "{warning}\n")?;
    }
    if occupants.is_some() {
        let today = config.gateway.timezone.to_datetime(jiff::Timestamp::now()).date();
        let moves = super::moves::between(&file.load()?.config.occupants, &config.occupants, today);
        if moves.is_empty() {
            writeln!(out, "Nobody would move.")?;
        }
        table(&mut out, ["OCCUPANT", "CHANGE", "DETAILS"], moves)?;
        writeln!(out)?;
    }
    let counts = [
        counted(config.sources.len(), "source"),
        counted(config.sensors.len(), "named sensor"),
        counted(files.profiles.len(), "profile"),
        counted(warnings.0.len(), "warning"),
    ];
    writeln!(out, "{} is valid: {}", config.file.display(), counts.join(", "))?;
    Ok(out.flush()?)
}
