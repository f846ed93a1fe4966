//! The keys that hold a listening address, a URL or the start of a topic.

use std::net::SocketAddr;

use url::{Host, Url};

use super::Table;
use crate::event::Zone;

pub(super) fn address(table: &mut Table, key: &'static str) -> Option<SocketAddr> {
    let text = table.get::<String>(key)?;
    let parsed = text.trim().replace("localhost:", "127.0.0.1:").parse();
    let fix = "write an address and a port, like \"127.0.0.1:1883\" or \"0.0.0.0:8883\"";
    table.check(key, parsed.map_err(|_| fix))
}

/// The key `url`, which is required. No message repeats it, since it may be a secret.
pub(super) fn http_url(table: &mut Table, example: &str) -> Option<Url> {
    let url = Url::parse(table.require::<String>("url", example)?.trim()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    table.check("url", url.ok_or_else(|| format!("write the whole `url`, like {example}")))
}

/// Whether others on the network could read what is sent there.
pub(super) fn is_cleartext(url: &Url) -> bool {
    url.scheme() == "http" && !url.host().is_some_and(|host| is_loopback(&host))
}

pub(super) fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
        Host::Domain(name) => name.as_ref() == "localhost",
    }
}

/// Whole levels of a topic, with no wildcard. Brokers reserve those that begin with `$`.
pub(super) fn topic_prefix(text: &str) -> Option<Zone> {
    Zone::new(text.trim_end_matches('/')).ok().filter(|levels| !levels.starts_with('$'))
}
