//! `eaves check`

use std::io::Write;

use super::{ConfigFile, counted};
use crate::config::Loaded;

pub fn run(file: &ConfigFile) -> anyhow::Result<()> {
    let Loaded { config, files, mut warnings } = file.load()?;
    warnings.0.extend(files.redundancies());
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    for warning in &warnings.0 {
        writeln!(out, "{warning}\n")?;
    }
    let counts = [counted(files.profiles.len(), "profile"), counted(warnings.0.len(), "warning")];
    writeln!(out, "{} is valid: {}", config.file.display(), counts.join(", "))?;
    Ok(out.flush()?)
}
