//! `eaves account`

use std::io::{self, Write};
use std::path::Path;

use anyhow::bail;
use clap::Subcommand;

use super::client::{self, NotRunning};
use super::print::counted;
use super::{ConfigFile, Usage};
use crate::config::Config;
use crate::daemon::control::Command;
use crate::daemon::service::Holdings;
use crate::event::Name;
use crate::io::accounts::{Account, Accounts, PasswordHash, Permissions};
use crate::io::mqtt::topic;
use crate::io::store;
use crate::site::AccountOwner;

#[derive(Subcommand)]
pub enum Action {
    /// Add an account and print its password. With no filter, it is that of the occupant NAME
    Add(New),
    /// Remove an account, which disconnects its clients
    Remove { name: Name },
    /// List the accounts and the topics that they reach
    List,
}

#[derive(clap::Args)]
pub struct New {
    name: Name,
    /// A topic filter that a device or bridge may publish to; may be repeated
    #[arg(long, value_name = "FILTER", value_parser = filter)]
    publish: Vec<String>,
    /// A topic filter that it may subscribe to; may be repeated
    #[arg(long, value_name = "FILTER", value_parser = filter)]
    subscribe: Vec<String>,
    /// Give it the topics of this occupant
    #[arg(long, value_name = "NAME")]
    occupant: Option<Name>,
    /// Read the password from standard input, instead of making one up
    #[arg(long)]
    password_stdin: bool,
    /// Replace the account of that name, with its password and its topics
    #[arg(long)]
    replace: bool,
    /// The occupant is the same person as before, and keeps their profiles, pauses and messages
    #[arg(long, conflicts_with = "new_person")]
    same_person: bool,
    /// The occupant's name passes to someone else: drop all that is kept for it, and its accounts
    #[arg(long)]
    new_person: bool,
}

pub fn run(file: &ConfigFile, action: Action) -> anyhow::Result<()> {
    let config = file.load()?.config;
    if let Some(endpoint) = &config.mqtt.endpoint {
        let why = "accounts are for the embedded broker, but this gateway uses";
        bail!(Usage(format!("{why} {endpoint}; add the user there")));
    }
    if config.broker.accounts.is_none() {
        super::system_user::assume_user(file)?;
    }
    let path = config.broker.accounts_file(&config.state_dir);
    match action {
        Action::Add(new) => add(file, &config, &path, new),
        Action::Remove { name } => remove(&path, &name),
        Action::List => {
            let mut out = io::stdout().lock();
            Accounts::load(&path)?.iter().try_for_each(|(name, account)| {
                Ok(writeln!(out, "{name}{}", rights(account, &config.mqtt.prefix))?)
            })
        }
    }
}

/// Removes an occupant's accounts from the file, if the embedded broker has one.
pub(super) fn remove_all_of(file: &ConfigFile, occupant: &Name) -> anyhow::Result<()> {
    let config = file.load()?.config;
    let path = config.broker.accounts_file(&config.state_dir);
    if let Some(endpoint) = &config.mqtt.endpoint {
        eprintln!("Any login that {occupant} has at {endpoint} must be removed there.");
    } else if path.exists() {
        // A lock file that root has made would keep the service's user from later edits.
        if config.broker.accounts.is_none() {
            super::system_user::assume_user(file)?;
        }
        Accounts::edit(&path, |all| all.remove_occupant(occupant))?;
    }
    Ok(())
}

fn remove(path: &Path, name: &Name) -> anyhow::Result<()> {
    let (removed, owners) = Accounts::edit(path, |all| (all.remove(name), all.by_occupant()))?;
    let Some(Account { occupant, .. }) = removed else {
        bail!("there is no account {name}; `eaves account list` shows them");
    };
    if let Some(occupant) = occupant.filter(|occupant| !owners.contains_key(occupant)) {
        eprintln!(
            "That was the last account of {occupant}. The next counts as a new person's, who \
             inherits nothing, unless it is added with --same-person."
        );
    }
    Ok(())
}

fn add(file: &ConfigFile, config: &Config, path: &Path, new: New) -> anyhow::Result<()> {
    let New {
        name,
        publish,
        subscribe,
        occupant,
        password_stdin,
        replace,
        same_person,
        new_person,
    } = new;
    let occupant = occupant.or((publish.is_empty() && subscribe.is_empty()).then(|| name.clone()));
    match &occupant {
        None if same_person || new_person => {
            bail!(Usage(format!("{name} would be no occupant's account; name one with --occupant")))
        }
        // Replacing one occupant's account by another's passes no name on.
        Some(occupant) if replace && !same_person && !new_person => {
            let accounts = Accounts::load(path)?;
            if accounts.get(&name).is_none_or(|old| old.occupant.as_ref() == Some(occupant)) {
                ensure_nothing_is_held(file, config, occupant)?;
            }
        }
        _ => (),
    }
    let (made_up, password) = match password_stdin {
        true => (None, PasswordHash::of_chosen(&chosen_password()?)?),
        false => PasswordHash::generate().map(|(password, hash)| (Some(password), hash))?,
    };
    let mut account =
        Account { password, occupant, owner: AccountOwner::default(), publish, subscribe };
    let first = !path.exists();
    let removed = Accounts::edit(path, |all| {
        if !replace && all.get(&name).is_some() {
            return None;
        }
        let mut removed = Vec::new();
        if let Some(occupant) = &account.occupant {
            removed.extend(new_person.then(|| all.remove_occupant(occupant)).into_iter().flatten());
            // Further accounts are the same person's. A first one gets an id that tells the gateway
            // whether it follows accounts of someone else.
            account.owner =
                all.by_occupant().remove(occupant).map(|theirs| theirs.owner).unwrap_or_else(
                    || AccountOwner {
                        person: (!same_person).then(|| format!("{:016x}", fastrand::u64(..))),
                        is_new: new_person,
                    },
                );
        }
        all.insert(name.clone(), account.clone());
        Some(removed)
    })?;
    let Some(removed) = removed else {
        bail!("there is an account {name} already; --replace gives it a new password and topics");
    };
    for other in removed.iter().filter(|other| **other != name) {
        eprintln!("Removed {other}, which was the last person's.");
    }
    eprintln!("Added {name} to {}{}", path.display(), rights(&account, &config.mqtt.prefix));
    if first {
        eprintln!("This is the first account: from now on every client must log in.");
    }
    if let Some(password) = made_up {
        eprintln!("Its password is shown only this once:");
        writeln!(io::stdout(), "{password}")?;
    }
    Ok(())
}

/// Where there is anything to keep or to leak, only the operator can say whose it is.
fn ensure_nothing_is_held(
    file: &ConfigFile,
    config: &Config,
    occupant: &Name,
) -> anyhow::Result<()> {
    let held = match client::ask(file, &Command::Holdings { occupant: occupant.clone() }) {
        Ok(held) if Holdings::is_empty(&held) => return Ok(()),
        Ok(Holdings { profiles, pauses, messages, sessions, devices }) => {
            let all = [
                (profiles, "profile"),
                (pauses, "pause"),
                (messages, "message"),
                (sessions, "session"),
                (devices, "device"),
            ];
            let some = all.into_iter().filter(|(count, _)| *count > 0);
            format!("keeps {}", Vec::from_iter(some.map(|(n, noun)| counted(n, noun))).join(", "))
        }
        Err(error) if !error.is::<NotRunning>() => return Err(error),
        Err(_) if !config.state_dir.join(store::FILE_NAME).exists() => return Ok(()),
        Err(_) => "is not running, and may keep profiles and messages".to_owned(),
    };
    bail!(Usage(format!(
        "the gateway {held} for {occupant}; add --same-person to keep them, or --new-person to drop them"
    )))
}

fn chosen_password() -> anyhow::Result<String> {
    let mut line = String::new();
    io::BufRead::read_line(&mut io::BufReader::new(crate::text::decoded(io::stdin())), &mut line)?;
    match line.trim_end_matches(['\r', '\n']) {
        short if short.chars().count() < 8 => {
            bail!(Usage("a password needs at least 8 characters".to_owned()))
        }
        password => Ok(password.to_owned()),
    }
}

fn rights(account: &Account, prefix: &str) -> String {
    let Permissions { publish, subscribe } = account.permissions(prefix);
    let publish = publish.iter().map(|filter| format!("\n  publish    {filter}"));
    publish.chain(subscribe.iter().map(|filter| format!("\n  subscribe  {filter}"))).collect()
}

fn filter(text: &str) -> Result<String, &'static str> {
    let fix = "write a topic filter like 'sensors/+' or 'zigbee2mqtt/#'";
    topic::is_filter(text).then(|| text.to_owned()).ok_or(fix)
}
