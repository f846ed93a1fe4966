//! `eaves page`

use std::io::Write;

use anyhow::Context;

use super::ConfigFile;

pub fn run(file: &ConfigFile) -> anyhow::Result<()> {
    super::system_user::assume_user(file)?;
    let config = file.load()?.config;
    let web = config.web.context("the page is off; add a `[web]` table and restart the gateway")?;
    Ok(writeln!(std::io::stdout(), "{}", web.login_link(&config.state_dir)?)?)
}
