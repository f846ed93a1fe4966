//! `eaves manual`

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use super::Cli;

/// Follows the commands and options, in `--help` and in the man page.
pub const NOTES: &str = "\
`eaves COMMAND --help` lists a command's options. Results go to standard output and logs to
standard error. The exit status is 0 when done, 1 on failure, and 2 for bad usage or configuration.

The Debian package runs the gateway as eaves.service, with its configuration in
/etc/eaves/eaves.toml, its state in /var/lib/eaves and its manual in /usr/share/doc/eaves.";

#[derive(clap::Args)]
pub struct Args {
    /// Write a page for every command into this directory
    #[arg(long, value_name = "DIRECTORY")]
    into: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let command = Cli::command().disable_help_subcommand(true);
    let Some(directory) = args.into else {
        return Ok(clap_mangen::Man::new(command).render(&mut std::io::stdout())?);
    };
    std::fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(command, &directory))
        .with_context(|| format!("cannot write to {}", directory.display()))
}
