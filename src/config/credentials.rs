//! The keys that name a password, a token or a certificate, in whichever table they stand.

use std::path::PathBuf;
use std::{fmt, io};

use super::Table;

/// Where a secret is kept. It is read when it is needed, so a new one takes no restart.
#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    File(PathBuf),
    Environment(String),
}

/// A certificate chain and its private key, as PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

/// A secret, which `Debug` does not print.
#[derive(Clone, PartialEq)]
pub struct Hidden<T>(pub T);

impl<T> fmt::Debug for Hidden<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// Reads where a secret is kept, from a key such as `password_file` or `password_env`. The secret
/// itself, as in `password`, is refused.
pub fn secret(table: &mut Table, [plain, file, variable]: [&'static str; 3]) -> Option<Secret> {
    if table.has(plain) {
        table.get::<serde::de::IgnoredAny>(plain);
        let fix = format!("name a file with `{file}`, or a variable with `{variable}`");
        table.error(plain, format!("a {plain} does not belong in the configuration; {fix}"));
    }
    let (key, secret) = match (table.path(file), table.get::<String>(variable)) {
        (Some(path), None) => (file, Secret::File(path)),
        (None, Some(name)) => (variable, Secret::Environment(name)),
        (None, None) => return None,
        (Some(_), Some(_)) => {
            table.error(variable, format!("keep either `{file}` or `{variable}`"));
            return None;
        }
    };
    // Only a warning: whoever checks the file may lack the service's rights and environment.
    if let Err(error) = secret.read() {
        table.warn(key, format!("`{key}`: {error}"));
    }
    Some(secret)
}

pub(super) fn identity(table: &mut Table) -> Option<Identity> {
    match (readable_path(table, "cert_file"), readable_path(table, "key_file")) {
        (Some(cert_file), Some(key_file)) => return Some(Identity { cert_file, key_file }),
        (Some(_), None) => table.error("cert_file", "a certificate needs its `key_file`"),
        (None, Some(_)) => table.error("key_file", "a key needs its `cert_file`"),
        (None, None) => {}
    }
    None
}

pub(super) fn readable_path(table: &mut Table, key: &'static str) -> Option<PathBuf> {
    let path = table.path(key)?;
    if path.to_string_lossy().contains("-----BEGIN") {
        table.error(key, format!("`{key}` takes the name of a file, not its contents"));
    } else if let Err(error) = std::fs::File::open(&path) {
        table.warn(key, format!("cannot read {}: {error}", path.display()));
    }
    Some(path)
}

impl Secret {
    /// The secret itself, without the line ending that an editor leaves after it. An error does
    /// not repeat the name of a missing file or variable: it may be the secret, typed there by mistake.
    pub fn read(&self) -> io::Result<String> {
        const UNSAID: &str = "the name is not shown, in case it is the secret itself";
        match self {
            Secret::File(path) => std::fs::File::open(path)
                .and_then(|file| io::read_to_string(crate::text::decoded(file)))
                .map(|text| text.trim_end_matches(['\r', '\n']).to_owned())
                .map_err(|error| match path.exists() {
                    true => io::Error::other(format!("cannot read {}: {error}", path.display())),
                    false => io::Error::other(format!("cannot read its file: {error}; {UNSAID}")),
                }),
            Secret::Environment(name) => std::env::var(name).map_err(|_| {
                io::Error::other(format!("its environment variable is not set; {UNSAID}"))
            }),
        }
    }
}
