//! The `[mqtt]` table, and the keys for reaching a broker, which a `[[link]]` shares.

use std::fmt;
use std::path::PathBuf;

use url::{Host, Url};

use super::Table;
use super::addresses::topic_prefix;
use super::credentials::{Identity, Secret, identity, readable_path, secret};
use crate::event::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct MqttSettings {
    /// The external broker. Without one, the embedded broker runs.
    pub endpoint: Option<Endpoint>,
    /// Whole topic levels, with no wildcard and no `/` at either end.
    pub prefix: String,
    pub publish_events: bool,
    pub client_id: String,
    /// How many bytes of unsent notifications are kept before the oldest is dropped.
    pub outbox_limit: usize,
}

/// Where a broker is and how to log in. It holds no secret, and displays as its URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub tls: Option<ClientTls>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientTls {
    /// Without one, the system's certificate authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub identity: Option<Identity>,
}

const MIB: usize = 1 << 20;

impl MqttSettings {
    /// The settings of a configuration without an `[mqtt]` table.
    pub fn new(gateway: &Name) -> MqttSettings {
        MqttSettings {
            endpoint: None,
            prefix: "eaves".to_owned(),
            publish_events: false,
            client_id: format!("eaves-{gateway}"),
            outbox_limit: 64 * MIB,
        }
    }
}

/// Reads `[mqtt]` out of the top table.
pub fn mqtt(root: &mut Table, gateway: &Name) -> MqttSettings {
    let mut settings = MqttSettings::new(gateway);
    root.table("mqtt", |table| {
        settings.endpoint = endpoint(table);
        settings.publish_events = table.get("publish_events").unwrap_or_default();
        if let Some(prefix) = table.get::<String>("prefix") {
            match topic_prefix(&prefix) {
                Some(levels) => settings.prefix = levels.to_string(),
                None => table.error(
                    "prefix",
                    "`prefix` is the first levels of a topic, like \"eaves\" or \"campus/north\", \
                     with no wildcard and no `/` or `$` in front",
                ),
            }
        }
        if let Some(id) = table.get::<Name>("client_id") {
            settings.client_id = id.to_string();
        }
        match table.get::<usize>("outbox_megabytes") {
            Some(megabytes @ 1..=1024) => settings.outbox_limit = megabytes * MIB,
            Some(_) => table.error("outbox_megabytes", "the outbox holds from 1 to 1024 megabytes"),
            None => {}
        }
    });
    settings
}

/// Reads `url`, and the keys for credentials and TLS beside it. `None` if there is no `url`.
pub fn endpoint(table: &mut Table) -> Option<Endpoint> {
    let url = table.get::<String>("url");
    let username = table.get::<String>("username");
    let password = secret(table, ["password", "password_file", "password_env"]);
    let tls = ClientTls { ca_file: readable_path(table, "ca_file"), identity: identity(table) };
    let login_keys = ["username", "password_file", "password_env"];
    let tls_keys = ["ca_file", "cert_file", "key_file"];
    if !table.has("url") {
        for key in login_keys.iter().chain(&tls_keys).filter(|key| table.has(key)) {
            table.error(key, format!("`{key}` is for the broker at `url`, which is missing"));
        }
    }
    let mut endpoint = table.check("url", Endpoint::parse(&url?))?;
    match &mut endpoint.tls {
        Some(settings) => *settings = tls,
        None => tls_keys.iter().filter(|key| table.has(key)).for_each(|key| {
            table.error(key, format!("`{key}` needs TLS; begin the `url` with mqtts"));
        }),
    }
    if password.is_some() && !table.has("username") {
        table.error("username", "a password needs a `username`");
    }
    Some(Endpoint { username, password, ..endpoint })
}

impl Endpoint {
    /// A broker without TLS or accounts.
    pub fn plain(address: std::net::SocketAddr) -> Endpoint {
        let (host, port) = (address.ip().to_string(), address.port());
        Endpoint { host, port, username: None, password: None, tls: None }
    }

    /// The errors never repeat the text, which may hold a password.
    fn parse(text: &str) -> Result<Endpoint, &'static str> {
        const SHAPE: &str = "write the broker like \"mqtt://host:1883\" or \"mqtts://host:8883\"";
        let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("keep credentials out of the `url`; use `username` and `password_file`");
        }
        let (tls, usual_port) = match url.scheme() {
            "mqtt" | "tcp" => (None, 1883),
            "mqtts" | "ssl" | "tls" => (Some(ClientTls::default()), 8883),
            _ => return Err(SHAPE),
        };
        let host = match url.host().ok_or(SHAPE)? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let port = url.port().unwrap_or(usual_port);
        if !matches!(url.path(), "" | "/") || url.query().is_some() || port == 0 {
            return Err(SHAPE);
        }
        Ok(Endpoint { host, port, username: None, password: None, tls })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "mqtts" } else { "mqtt" };
        match self.host.contains(':') {
            true => write!(f, "{scheme}://[{}]:{}", self.host, self.port),
            false => write!(f, "{scheme}://{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::{Document, Problems};
    use super::*;

    fn read(keys: &str) -> (MqttSettings, Problems) {
        let (text, mut problems) = (format!("[mqtt]\n{keys}"), Problems::default());
        let settings = Document::new(Path::new("/etc/eaves/eaves.toml"), &text)
            .read(&mut problems, |root| mqtt(root, &"north".parse().unwrap()));
        (settings.unwrap(), problems)
    }

    #[test]
    fn a_url_gets_its_usual_port() {
        for (typed, meant) in [
            ("mqtt://broker", "mqtt://broker:1883"),
            (" MQTTS://broker/", "mqtts://broker:8883"),
            ("tcp://[::1]:1884", "mqtt://[::1]:1884"),
        ] {
            assert_eq!(read(&format!("url = '{typed}'")).0.endpoint.unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_password_in_the_file_is_refused_and_not_repeated() {
        for keys in ["url = 'mqtt://ada:hunter2@b'", "url = 'mqtt://b'\npassword = 'hunter2'"] {
            let problems = read(keys).1;
            assert_eq!(problems.errors().count(), 1, "{problems}");
            let shown = problems.to_string();
            assert!(shown.contains("password_file") && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_secret_under_the_wrong_key_is_pointed_at_and_not_repeated() {
        for (line, cause) in [
            ("password_env = 'hunter2'", "4:16: `password_env`: its environment variable is not"),
            ("password_file = 'hunter2'", "`password_file`: cannot read its file"),
            ("Password = 'hunter2'", "unknown key `Password`"),
            ("pass = 'hunter2'", "unknown key `pass`"),
            ("pwd = 'hunter2'", "unknown key `pwd`"),
            ("api_key = 'hunter2'", "unknown key `api_key`"),
            ("key_file = '-----BEGIN PRIVATE KEY-----hunter2'", "not its contents"),
            ("key_file = '''\n-----BEGIN PRIVATE KEY-----\nhunter2\n'''", "not its contents"),
        ] {
            let shown = read(&format!("url = 'mqtts://b'\nusername = 'u'\n{line}")).1.to_string();
            assert!(shown.contains(cause) && !shown.contains("hunter2"), "{line}: {shown}");
        }
    }

    #[test]
    fn keys_that_would_be_ignored_are_errors() {
        for keys in [
            "url = 'mqtt://b'\nca_file = 'ca.pem'",
            "url = 'mqtts://b'\ncert_file = 'me.pem'",
            "url = 'mqtt://b'\npassword_env = 'P'",
            "url = 'b:1883'",
            "username = 'ada'",
            "prefix = 'eaves/#'",
        ] {
            assert!(read(keys).1.has_errors(), "{keys}");
        }
    }

    #[test]
    fn a_password_file_may_come_from_any_editor() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [&b"p w"[..], b"p w\n", b"\xef\xbb\xbfp w\r\n", b"\xff\xfep\0 \0w\0\n\0"] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(Secret::File(file.path().to_owned()).read().unwrap(), "p w");
        }
    }
}
