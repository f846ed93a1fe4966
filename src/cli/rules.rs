//! `eaves rules`

use std::io::Write;

use super::Usage;
use super::print::{stdout, table};
use crate::config::{RULE_FILES, RuleFile};

#[derive(clap::Args)]
pub struct Args {
    /// Print this rule's profiles, with the names that `let` can tune
    name: Option<String>,
}

pub fn run(Args { name }: Args) -> anyhow::Result<()> {
    let mut out = stdout();
    match name {
        Some(name) => out.write_all(RuleFile::named(&name).map_err(Usage)?.text.as_bytes())?,
        None => {
            let rows = RULE_FILES.iter().map(|file| [file.name, file.summary()].map(str::to_owned));
            table(&mut out, ["RULE", "WATCHES FOR"], rows)?;
        }
    }
    Ok(out.flush()?)
}
