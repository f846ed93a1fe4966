//! The `[web]` table: the page, `/metrics` and `/healthz`.

use std::net::{Ipv4Addr, SocketAddr};

use super::broker::address;
use super::{Secret, Table, secret};

#[derive(Clone, Debug, PartialEq)]
pub struct WebSettings {
    /// Port 0 takes any free one.
    pub listen: SocketAddr,
    pub token: Option<Secret>,
    /// Further host names that a request's `Host` header may have.
    pub hosts: Vec<url::Host>,
}

impl WebSettings {
    pub const PORT: u16 = 8383;
}

/// Reads `[web]` out of the top table.
pub fn web(root: &mut Table) -> Option<WebSettings> {
    if root.has("web") && !cfg!(feature = "web") {
        root.error("web", "this eaves was built without the `web` feature; remove the table");
    }
    root.table("web", |table| {
        let listen =
            address(table, "listen").unwrap_or((Ipv4Addr::LOCALHOST, WebSettings::PORT).into());
        let token = secret(table, ["token", "token_file", "token_env"]);
        let hosts = table.list::<String>("hosts").into_iter().filter_map(|host| {
            let fix = |_| format!("write {host:?} as a bare name, like \"eaves.example.org\"");
            table.check("hosts", url::Host::parse(host.trim().trim_end_matches('.')).map_err(fix))
        });
        let hosts: Vec<_> = hosts.collect();
        let exposing = match listen.ip().to_canonical().is_loopback() {
            true => (!hosts.is_empty()).then_some("hosts"),
            false => Some("listen"),
        };
        if let Some(key) = exposing.filter(|_| token.is_none()) {
            let fix =
                "name a file that holds one with `token_file`, or a variable with `token_env`";
            table.error(
                key,
                format!("other machines could reach the page, so it needs a token; {fix}"),
            );
        }
        if table.get::<usize>("history_mib").is_some() {
            table.warn("history_mib", "the page reads the archive now, so this line can go");
        }
        WebSettings { listen, token, hosts }
    })
}
