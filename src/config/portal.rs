//! The `[portal]` table: the occupants' page, and the links in their messages.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::Url;

use super::Table;
use super::addresses::{address, is_cleartext};
use super::credentials::{Identity, identity};

/// The push services of Chrome, Firefox, Safari and Edge. `*.` stands for any name within a domain.
const PUSH_SERVICES: [&str; 4] = [
    "fcm.googleapis.com",
    "updates.push.services.mozilla.com",
    "*.push.apple.com",
    "*.notify.windows.com",
];

#[derive(Clone, Debug, PartialEq)]
pub struct PortalSettings {
    pub listen: SocketAddr,
    /// Where phones reach it. Its path is `/`.
    pub url: Url,
    /// With none, a proxy provides TLS, or the portal is for this machine only.
    pub identity: Option<Identity>,
    /// The proxies on other machines. If there are any, no further machine may connect.
    pub proxies: Vec<IpAddr>,
    /// Push servers besides [`PUSH_SERVICES`], each a URL whose path is `/`.
    push_hosts: Vec<Url>,
}

impl PortalSettings {
    pub const PORT: u16 = 8384;

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Whether the machine at this address passes on other clients' requests.
    pub fn is_proxy(&self, peer: IpAddr) -> bool {
        peer.is_loopback() || self.proxies.contains(&peer)
    }

    /// Whether a push may be sent to this address. It comes from an occupant's browser, and could
    /// otherwise aim the gateway at any machine of its network.
    pub fn may_push_to(&self, endpoint: &Url) -> bool {
        let is_service = |domain: &str| {
            PUSH_SERVICES.iter().any(|service| match service.strip_prefix('*') {
                Some(suffix) => domain.ends_with(suffix),
                None => domain == *service,
            })
        };
        let is_known = endpoint.scheme() == "https"
            && endpoint.port().is_none()
            && endpoint.domain().is_some_and(is_service);
        let is_listed = self.push_hosts.iter().any(|host| host.origin() == endpoint.origin());
        (is_known || is_listed) && endpoint.username().is_empty() && endpoint.password().is_none()
    }
}

/// Reads `[portal]` out of the top table.
pub fn portal(root: &mut Table) -> Option<PortalSettings> {
    if root.has("portal") && !cfg!(feature = "portal") {
        root.error("portal", "this eaves was built without the `portal` feature; remove the table");
    }
    root.table("portal", read).flatten()
}

fn read(table: &mut Table) -> Option<PortalSettings> {
    let usual = (Ipv4Addr::LOCALHOST, PortalSettings::PORT).into();
    let (listen, identity) = (address(table, "listen").unwrap_or(usual), identity(table));
    let proxies: Vec<IpAddr> = table.list("proxies");
    let push_hosts = table.list::<String>("push_hosts");
    let push_hosts =
        push_hosts.iter().filter_map(|host| table.check("push_hosts", server(host))).collect();
    let is_exposed = !listen.ip().to_canonical().is_loopback();
    let url = match table.get::<String>("url") {
        Some(url) => table.check("url", server(&url))?,
        None if is_exposed || identity.is_some() || listen.port() == 0 => {
            let fix = "add a line like `url = \"https://rooms.example.org\"`";
            table.error("listen", format!("links need the address that phones use; {fix}"));
            return None;
        }
        None => table.check("listen", server(&format!("http://{listen}")))?,
    };
    if url.scheme() == "http" && (is_exposed || identity.is_some()) {
        let fix = "begin `url` with https://, and set `cert_file` and `key_file` or use a proxy";
        table.error("url", format!("beyond loopback the portal needs TLS; {fix}"));
    } else if is_exposed && !table.has("cert_file") && proxies.is_empty() {
        let fix = "name it, like `proxies = [\"10.0.0.5\"]`, or set `cert_file` and `key_file`";
        table.warn("listen", format!("the portal counts on a proxy for TLS; {fix}"));
    }
    Some(PortalSettings { listen, url, identity, proxies, push_hosts })
}

/// A server's URL, with HTTPS where no scheme is written.
fn server(text: &str) -> Result<Url, &'static str> {
    const SHAPE: &str = "write a server's address, like \"https://rooms.example.org\"";
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{text}")).map_err(|_| SHAPE)?;
    if url.host_str().is_none_or(|host| host.contains('*')) {
        return Err(SHAPE);
    }
    match url.scheme() {
        _ if is_cleartext(&url) => Err("beyond loopback this needs TLS; begin it with https://"),
        "http" | "https" if url.as_str() == url.origin().ascii_serialization() + "/" => Ok(url),
        "http" | "https" => Err("write only the server's name and port, with no path or login"),
        _ => Err(SHAPE),
    }
}
