//! Where a device is on the network.

use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr};

/// An address or a name, with a port. A name is looked up anew at each connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    name: String,
    port: u16,
}

impl Host {
    pub fn parse(text: &str, usual_port: u16) -> Result<Host, String> {
        let text = text.trim();
        let (name, port) = match (text.parse::<SocketAddr>(), text.rsplit_once(':')) {
            (Ok(address), _) => (address.ip().to_string(), Some(address.port())),
            (_, Some((name, port))) if text.parse::<IpAddr>().is_err() => {
                (name.to_owned(), port.parse().ok())
            }
            _ => (text.to_owned(), Some(usual_port)),
        };
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
            && name.contains(|c: char| c.is_ascii_alphabetic());
        match port.filter(|port| *port != 0 && (is_name || name.parse::<IpAddr>().is_ok())) {
            Some(port) => Ok(Host { name, port }),
            None => {
                Err(format!("expected an address or a name, like \"192.168.1.30:{usual_port}\""))
            }
        }
    }

    pub(super) async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((self.name.as_str(), self.port)).await?.collect())
    }

    #[cfg(any(feature = "bacnet", feature = "knx"))]
    pub(super) async fn resolve_v4(&self) -> io::Result<std::net::SocketAddrV4> {
        let v4 = self.resolve().await?.into_iter().find_map(|address| match address {
            SocketAddr::V4(address) => Some(address),
            SocketAddr::V6(_) => None,
        });
        v4.ok_or_else(|| io::Error::other(format!("{} has no IPv4 address", self.name)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(f, "[{}]:{}", self.name, self.port),
            false => write!(f, "{}:{}", self.name, self.port),
        }
    }
}
