//! `eaves restore`

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::print::{moment, progress};
use super::{ConfigFile, system_user};
use crate::config::Config;
use crate::daemon::note_restore;
use crate::event::printable;
use crate::io::accounts::Accounts;
use crate::io::backup::{ACCOUNTS, Manifest, Staged, occupied};
use crate::io::store;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `eaves backup` has made, or - for standard input
    file: PathBuf,
    /// Replace all that the gateway has stored now
    #[arg(long)]
    force: bool,
}

pub fn run(file: &ConfigFile, Args { file: source, force }: Args) -> anyhow::Result<()> {
    let (config, name) = (file.load()?.config, source.display());
    let (backup, bytes): (Box<dyn Read + Send>, _) = match source == Path::new("-") {
        true => (Box::new(io::stdin()), 0),
        false => {
            let backup = File::open(&source).with_context(|| format!("cannot read {name}"))?;
            let bytes = backup.metadata()?.len();
            (Box::new(backup), bytes)
        }
    };
    let backup = progress("Restoring", bytes)?.wrap_read(BufReader::with_capacity(1 << 16, backup));
    // Only this thread becomes the service's user, who may be unable to write accounts elsewhere.
    let restore = || {
        system_user::assume_user(file)?;
        let _lock = lock(&config.state_dir)?;
        if !force {
            refuse_to_overwrite(&config)?;
        }
        let staged = Staged::unpack(backup, &config.state_dir);
        let staged =
            staged.with_context(|| format!("{name} was not restored, and nothing has changed"))?;
        staged.install().context("the restore has stopped half way; run it again with --force")
    };
    let restore = || restore().inspect(|manifest| note_restore(&config.state_dir, manifest.time));
    let restored = std::thread::scope(|threads| threads.spawn(restore).join());
    let Manifest { gateway, time, .. } =
        restored.unwrap_or_else(|it| std::panic::resume_unwind(it))?;
    move_accounts(&config)?;
    let gateway = printable(&gateway).to_string();
    eprintln!("Restored what gateway {gateway} had stored at {}.", moment(time));
    if gateway != config.gateway.id.as_str() {
        eprintln!(
            "warning: this one is {}; brokers and links know it by `id` under [gateway]",
            config.gateway.id
        );
    }
    Ok(())
}

fn lock(state_dir: &Path) -> anyhow::Result<File> {
    match store::lock_directory(state_dir) {
        Ok(lock) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!("a gateway is running in {}; stop it first", state_dir.display())
        }
        Err(TryLockError::Error(error)) => bail!("cannot open {}: {error}", state_dir.display()),
    }
}

fn refuse_to_overwrite(config: &Config) -> anyhow::Result<()> {
    let accounts = Some(config.broker.accounts_file(&config.state_dir)).filter(|it| it.exists());
    match occupied(&config.state_dir).or(accounts) {
        Some(path) => bail!(
            "there is a {} already; --force replaces all that the gateway has stored",
            path.display()
        ),
        None => Ok(()),
    }
}

/// Takes the restored accounts to where the configuration has them.
fn move_accounts(config: &Config) -> anyhow::Result<()> {
    let restored = config.state_dir.join(ACCOUNTS);
    let wanted = config.broker.accounts_file(&config.state_dir);
    if restored.exists() && restored.canonicalize().ok() != wanted.canonicalize().ok() {
        let accounts = Accounts::load(&restored)?;
        let moved = Accounts::edit(&wanted, |all| *all = accounts);
        moved.with_context(|| format!("the accounts are left in {}", restored.display()))?;
        fs::remove_file(restored)?;
    }
    Ok(())
}
