//! `eaves account`

use std::io::{self, Write};
use std::path::Path;

use anyhow::bail;
use clap::Subcommand;

use super::{ConfigFile, Usage};
use crate::config::Config;
use crate::event::Name;
use crate::io::accounts::{Account, Accounts, PasswordHash, Permissions};
use crate::io::mqtt::topic;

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
}

pub fn run(file: &ConfigFile, action: Action) -> anyhow::Result<()> {
    let config = file.load()?.config;
    if let Some(endpoint) = &config.mqtt.endpoint {
        let why = "accounts are for the embedded broker, but this gateway uses";
        bail!(Usage(format!("{why} {endpoint}; add the user there")));
    }
    if config.broker.accounts.is_none() {
        super::service::assume_user(file)?;
    }
    let path = config.broker.accounts_file(&config.state_dir);
    match action {
        Action::Add(new) => add(&config, &path, new),
        Action::Remove { name } => match Accounts::edit(&path, |all| all.remove(&name))? {
            Some(_) => Ok(()),
            None => bail!("there is no account {name}; `eaves account list` shows them"),
        },
        Action::List => {
            let mut out = io::stdout().lock();
            Accounts::load(&path)?.iter().try_for_each(|(name, account)| {
                Ok(writeln!(out, "{name}{}", rights(account, &config.mqtt.prefix))?)
            })
        }
    }
}

fn add(config: &Config, path: &Path, new: New) -> anyhow::Result<()> {
    let New { name, publish, subscribe, occupant, password_stdin, replace } = new;
    let occupant = occupant.or((publish.is_empty() && subscribe.is_empty()).then(|| name.clone()));
    let (made_up, password) = match password_stdin {
        true => (None, PasswordHash::of_chosen(&chosen_password()?)?),
        false => PasswordHash::generate().map(|(password, hash)| (Some(password), hash))?,
    };
    let account = Account { password, occupant, publish, subscribe };
    let first = !path.exists();
    let added = Accounts::edit(path, |all| {
        (replace || all.get(&name).is_none()).then(|| all.insert(name.clone(), account.clone()))
    })?;
    if added.is_none() {
        bail!("there is an account {name} already; --replace gives it a new password and topics");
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
