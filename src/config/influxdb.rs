//! The `[influxdb]` table: where the archive's readings are sent on to.

use url::Url;

use super::addresses::{http_url, is_cleartext};
use super::credentials::{Hidden, Secret, secret};
use crate::archive;
use crate::table::Table;
use crate::time::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct InfluxSettings {
    /// To which line protocol is posted, with times in nanoseconds.
    pub write_url: Hidden<Url>,
    pub login: Option<InfluxLogin>,
    pub measurement: String,
    pub every: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InfluxLogin {
    Token(Secret),
    Password { username: String, password: Secret },
}

pub(super) fn influxdb(table: &mut Table, archive: &archive::Settings) -> Option<InfluxSettings> {
    if !cfg!(feature = "webhooks") {
        table.error("", "this build has no HTTP client; build it with the feature `webhooks`");
    }
    if !archive.keeps_readings() {
        table.error(
            "",
            "readings are sent on from the archive; give [archive] a `keep`, such as \"7d\"",
        );
    }
    let (write_url, login) = (write_url(table), login(table));
    let measurement = table.get::<String>("measurement").unwrap_or_else(|| "eaves".to_owned());
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    if !measurement.starts_with(char::is_alphabetic) || !measurement.chars().all(is_plain) {
        table.error(
            "measurement",
            "`measurement` is a letter, then letters, digits, `_`, `-` and `.`",
        );
    }
    let every = table.get("every").unwrap_or(Span::minutes(1));
    if !(Span::seconds(1)..=Span::hours(1)).contains(&every) {
        table.error("every", "`every` is from \"1s\" to \"1h\"");
    }
    let url = write_url?;
    if login.is_some() && is_cleartext(&url) {
        table.warn("url", "without https, others on the network can read its token or password");
    }
    Some(InfluxSettings { write_url: Hidden(url), login, measurement, every })
}

/// The server's `url` with the path and query of InfluxDB 2 if there is a `bucket`, and else those of
/// InfluxDB 1. One that ends in `write` has them already.
fn write_url(table: &mut Table) -> Option<Url> {
    let url = http_url(table, "\"http://127.0.0.1:8086\"");
    let [database, bucket, org] = ["database", "bucket", "org"].map(|key| table.get::<String>(key));
    if database.is_some() && bucket.is_some() {
        table.error("bucket", "keep either `database` or `bucket`");
    } else if org.is_some() && bucket.is_none() {
        table.error("org", "`org` goes with a `bucket`");
    }
    let mut url = url?;
    let mut query = std::collections::BTreeMap::from_iter(url.query_pairs().into_owned());
    query.remove("precision");
    let path = url.path().trim_end_matches('/').to_owned();
    match (path.ends_with("/write"), &bucket) {
        (true, _) => url.set_path(&path),
        (false, Some(_)) => url.set_path(&format!("{path}/api/v2/write")),
        (false, None) => url.set_path(&format!("{path}/write")),
    }
    for (key, value) in [("db", database), ("bucket", bucket), ("org", org)] {
        query.extend(value.map(|value| (key.to_owned(), value)));
    }
    if !query.contains_key("bucket") {
        query.entry("db".to_owned()).or_insert_with(|| "eaves".to_owned());
    }
    url.query_pairs_mut().clear().extend_pairs(query);
    Some(url)
}

fn login(table: &mut Table) -> Option<InfluxLogin> {
    let token = secret(table, ["token", "token_file", "token_env"]);
    let password = secret(table, ["password", "password_file", "password_env"]);
    match (token, table.get::<String>("username"), password) {
        (token, None, None) => return token.map(InfluxLogin::Token),
        (None, Some(username), Some(password)) => {
            return Some(InfluxLogin::Password { username, password });
        }
        (Some(_), ..) => table.error("", "keep either the token, or the `username` and password"),
        (None, ..) => {
            table.error("", "a `username` and its `password_file` or `password_env` go together")
        }
    }
    None
}
