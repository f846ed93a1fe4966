//! The `[broker]` table: the embedded broker.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::Table;
use super::addresses::address;
use super::credentials::{Identity, identity, readable_path};

#[derive(Clone, Debug, PartialEq)]
pub struct BrokerSettings {
    /// Where to listen without TLS. Port 0 takes any free one.
    pub listen: SocketAddr,
    pub tls: Option<ServerTls>,
    /// The accounts, if the configuration names a file; see [`BrokerSettings::accounts_file`].
    pub accounts: Option<PathBuf>,
    /// Lets anyone in while there is no accounts file, even if the store has been used with one.
    pub allow_anonymous: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerTls {
    pub listen: SocketAddr,
    pub identity: Identity,
    /// If set, a client must also present a certificate signed by this authority.
    pub client_ca_file: Option<PathBuf>,
}

impl Default for BrokerSettings {
    fn default() -> BrokerSettings {
        BrokerSettings {
            listen: (Ipv4Addr::LOCALHOST, 1883).into(),
            tls: None,
            accounts: None,
            allow_anonymous: false,
        }
    }
}

impl BrokerSettings {
    /// The file that `eaves account` writes and the broker reads.
    pub fn accounts_file(&self, state_dir: &std::path::Path) -> PathBuf {
        self.accounts.clone().unwrap_or_else(|| state_dir.join("accounts.toml"))
    }

    /// The first address that other machines could reach.
    pub fn exposed(&self) -> Option<SocketAddr> {
        let mut addresses = [self.listen].into_iter().chain(self.tls.as_ref().map(|t| t.listen));
        addresses.find(|address| !address.ip().to_canonical().is_loopback())
    }
}

/// Reads `[broker]` out of the top table.
pub fn broker(root: &mut Table) -> BrokerSettings {
    let mut settings = BrokerSettings::default();
    root.table("broker", |table| {
        settings.listen = address(table, "listen").unwrap_or(settings.listen);
        settings.accounts = table.path("accounts");
        settings.allow_anonymous = table.get("allow_anonymous").unwrap_or(false);
        let (listen, identity) = (address(table, "tls_listen"), identity(table));
        let client_ca_file = readable_path(table, "client_ca_file");
        let tls_keys = ["cert_file", "key_file", "client_ca_file"];
        match (table.has("tls_listen"), tls_keys.iter().find(|key| table.has(key))) {
            (false, Some(key)) => table.error(
                key,
                format!("`{key}` needs a port; add a line like `tls_listen = \"0.0.0.0:8883\"`"),
            ),
            (true, _) if !table.has("cert_file") && !table.has("key_file") => {
                table.error("tls_listen", "TLS needs a `cert_file` and a `key_file`");
            }
            _ => {}
        }
        settings.tls = (listen.zip(identity)).map(|(listen, identity)| ServerTls {
            listen,
            identity,
            client_ca_file,
        });
    });
    settings
}
