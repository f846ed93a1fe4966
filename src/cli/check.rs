//! `eaves check`

use std::io::Write;

use super::ConfigFile;
use super::print::{counted, stdout};
use crate::config::Loaded;

pub fn run(file: &ConfigFile) -> anyhow::Result<()> {
    let Loaded { config, files, mut warnings, .. } = file.load()?;
    warnings.0.extend(files.typo_warnings(&config));
    warnings.0.extend(files.privacy_warnings(&config));
    warnings.0.extend(files.redundancies());
    let mut out = stdout();
    for warning in &warnings.0 {
        writeln!(out, "{warning}\n")?;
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
