//! `eaves backup`

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use indicatif::DecimalBytes;
use jiff::Timestamp;
use tempfile::{NamedTempFile, TempDir};

use super::client::{Answers, NotRunning};
use super::print::progress;
use super::{ConfigFile, Usage};
use crate::archive;
use crate::config::Config;
use crate::daemon::control::Command;
use crate::io::backup::{ACCOUNTS, Manifest, Packer, files_in, is_backup};
use crate::io::store;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output. An earlier backup there is replaced
    file: PathBuf,
}

pub fn run(file: &ConfigFile, Args { file: target }: Args) -> anyhow::Result<()> {
    let config = file.load()?.config;
    let state_dir = config.state_dir.display();
    let has_store = config.state_dir.join(store::FILE_NAME).try_exists();
    let has_store =
        has_store.with_context(|| format!("cannot look into {state_dir}; try with sudo"))?;
    ensure!(has_store || config.state_dir.is_dir(), "there is nothing stored in {state_dir} yet");
    if target == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), Usage("a backup is not for the terminal".to_owned()));
        return write(&config, io::stdout().lock(), &std::env::temp_dir());
    }
    let name = target.display();
    let is_empty = target.metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
    if target.exists() && !is_empty && !is_backup(&target) {
        bail!(Usage(format!("{name} is there and is no backup; name another file")));
    }
    let directory = std::path::absolute(&target)?.with_file_name("");
    // Only its owner may read it, and an earlier backup stays until this one is whole.
    let draft =
        NamedTempFile::new_in(&directory).with_context(|| format!("cannot write {name}"))?;
    write(&config, draft.as_file(), &directory)?;
    draft.as_file().sync_all()?;
    let bytes = draft.persist(&target)?.metadata()?.len();
    std::fs::File::open(directory)?.sync_all()?;
    eprintln!("{name} has all that is stored in {state_dir}: {}.", DecimalBytes(bytes));
    eprintln!("Keep a copy of {} and of the files that it names with it.", config.file.display());
    Ok(())
}

/// `scratch` is a directory with room for a copy of the archive.
fn write(config: &Config, out: impl Write, scratch: &Path) -> anyhow::Result<()> {
    let state_dir = &config.state_dir;
    let files = files_in(state_dir)?;
    let bytes = files.iter().map(|(_, bytes)| bytes).sum();
    check_room(config, scratch, bytes)?;
    let bar = progress("Copying", bytes)?;
    let manifest = Manifest::new(&config.gateway.id, Timestamp::now());
    let mut packer =
        Packer::new(bar.wrap_write(BufWriter::with_capacity(1 << 16, out)), &manifest)?;
    while_store_stands_still(state_dir, || {
        store::FILE_NAMES.iter().try_for_each(|it| packer.add(Path::new(it), &state_dir.join(it)))
    })?;
    packer.add(Path::new(ACCOUNTS), &config.broker.accounts_file(state_dir))?;

    let (scratch, readings) = (TempDir::new_in(scratch)?, archive::database_path(Path::new("")));
    let snapshot = scratch.path().join("readings");
    let archive = super::archived::open(config)?;
    if archive.snapshot(&snapshot).context("cannot copy the archive")? {
        packer.add(&readings, &snapshot)?;
    }
    // The list is made anew, as the log's lines may have moved from the store to a new file.
    for (name, _) in files_in(state_dir)? {
        let path = state_dir.join(&name);
        let is_added = name.parent() == readings.parent()
            || store::FILE_NAMES.iter().chain(&[ACCOUNTS]).any(|it| name == Path::new(it));
        let is_configuration = path.canonicalize().ok() == config.file.canonicalize().ok();
        if !is_added && !is_configuration && !is_backup(&path) {
            packer.add(&name, &path)?;
        }
    }
    packer.finish()
}

/// A backup that filled the gateway's disk would make the archive drop its oldest readings.
fn check_room(config: &Config, target: &Path, bytes: u64) -> anyhow::Result<()> {
    if target.metadata()?.dev() == config.state_dir.metadata()?.dev() {
        let disk = rustix::fs::statvfs(target)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // The archive is there twice for a while.
        let needed = 2 * bytes + config.archive.reserve_bytes;
        ensure!(
            free > needed,
            "{} has too little room; write the backup to another disk",
            target.display()
        );
    }
    Ok(())
}

fn while_store_stands_still(
    state_dir: &Path,
    copy: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    match Answers::to(state_dir, &Command::Backup) {
        Err(error) if error.is::<NotRunning>() => {
            let busy = || "the gateway is starting or stopping, or cannot be reached; try again";
            let _lock = store::lock_directory(state_dir).with_context(busy)?;
            copy()
        }
        answers => {
            let mut answers = answers?;
            answers.expect::<()>()?;
            copy()?;
            answers.go_on()?;
            answers.expect()
        }
    }
}
