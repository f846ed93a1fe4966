//! The `[email]` table: the server through which mail leaves.

use std::path::PathBuf;

use url::{Host, Url};

use super::Table;
use super::addresses::is_loopback;
use super::credentials::{Secret, readable_path, secret};
use super::webhook::{quiet, timeout};
use crate::profile::EmailAddress;
use crate::time::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct EmailSettings {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
    /// Without one, the system's certificate authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub from: EmailAddress,
    pub from_name: Option<String>,
    /// Sets the pace of summaries, as for a webhook.
    pub quiet: Span,
    pub timeout: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    /// For a relay on this machine, whose certificate is rarely made out to `localhost`.
    None,
    /// For a server on this machine that wants a login.
    StartTlsIfOffered,
    StartTls,
    Tls,
}

pub(super) fn email(table: &mut Table) -> Option<EmailSettings> {
    if !cfg!(feature = "email") {
        table.error("", "this build has no e-mail; build it with the feature `email`");
    }
    let url = table.require::<String>("url", "\"smtp://mail.example.org:587\"");
    let from = table.require::<String>("from", "\"eaves@example.org\"");
    let username = table.get::<String>("username");
    let password = secret(table, ["password", "password_file", "password_env"]);
    match (&username, table.has("password_file") || table.has("password_env")) {
        (None, true) => table.error("username", "a password needs a `username`"),
        (Some(_), false) => table.error("username", "add `password_file` or `password_env`"),
        _ => {}
    }
    let ca_file = readable_path(table, "ca_file");
    let (quiet, timeout) = (quiet(table), timeout(table, Span::seconds(30)));
    let address = from.as_ref().and_then(|from| table.check("from", from.parse()));
    let (url, host) = table.check("url", parse(&url?))?;
    let (encryption, usual_port) = match (url.scheme(), username.is_some()) {
        ("smtps", _) => (Encryption::Tls, 465),
        (_, has_login) => {
            let encryption = match is_loopback(&host) && ca_file.is_none() {
                true if has_login => Encryption::StartTlsIfOffered,
                true => Encryption::None,
                false => Encryption::StartTls,
            };
            (encryption, if has_login { 587 } else { 25 })
        }
    };
    if encryption != Encryption::Tls && url.port() == Some(465) {
        table.warn("url", "port 465 expects TLS from the start; begin the `url` with smtps");
    }
    Some(EmailSettings {
        host: host.to_string().trim_matches(['[', ']']).to_owned(),
        port: url.port().unwrap_or(usual_port),
        encryption,
        ca_file,
        username,
        password,
        from: address?,
        from_name: display_name(&from?),
        quiet,
        timeout,
    })
}

/// The errors never repeat the text, which may hold a password.
fn parse(text: &str) -> Result<(Url, Host), &'static str> {
    const SHAPE: &str = "write the server like \"smtp://host:587\" or \"smtps://host:465\"";
    let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("keep credentials out of the `url`; use `username` and `password_file`");
    }
    let is_bare = matches!(url.path(), "" | "/") && url.query().is_none() && url.port() != Some(0);
    // `Url` reads an IPv4 address as one only in the schemes of the web.
    let host = url.host_str().and_then(|host| Host::parse(host).ok());
    let host = host.filter(|_| is_bare && matches!(url.scheme(), "smtp" | "smtps"));
    Ok((url, host.ok_or(SHAPE)?))
}

/// The name in `North Hall <eaves@example.org>`.
fn display_name(from: &str) -> Option<String> {
    let name = from.rsplit_once('<')?.0.trim().trim_matches('"').replace(char::is_control, " ");
    Some(name).filter(|name| !name.is_empty())
}
