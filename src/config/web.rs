//! The `[web]` table: the page, `/metrics` and `/healthz`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

use super::addresses::address;
use super::{Secret, Table, secret};

const MIN_TOKEN_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct WebSettings {
    /// Port 0 takes any free one.
    pub listen: SocketAddr,
    /// Without one, the gateway makes its own, and `/metrics` and `/healthz` need none.
    pub token: Option<Secret>,
    /// Further host names that a request's `Host` header may have.
    pub hosts: Vec<url::Host>,
}

impl WebSettings {
    pub const PORT: u16 = 8383;
    /// Where the gateway's own token is, in the state directory.
    pub const TOKEN_FILE: &str = "web-token";

    /// The token that logs in. If it is the gateway's own and is missing, it is made.
    pub fn login_token(&self, state_dir: &Path) -> anyhow::Result<String> {
        let own = state_dir.join(WebSettings::TOKEN_FILE);
        if self.token.is_none() && !own.exists() {
            let fix =
                || format!("the page's token cannot be had from {}; try with sudo", own.display());
            make_token(state_dir, &own).with_context(fix)?;
        }
        let token = self.token.clone().unwrap_or(Secret::File(own)).read();
        let token = token.map_err(|error| anyhow!("the page has no token: {error}"))?;
        ensure!(
            token.trim().len() >= MIN_TOKEN_BYTES,
            "the page's token needs at least {MIN_TOKEN_BYTES} characters; \
             `openssl rand -hex 16` makes one"
        );
        Ok(token.trim().to_owned())
    }

    /// The page's address with the token in its fragment, which a browser sends nowhere.
    pub fn login_link(&self, state_dir: &Path) -> anyhow::Result<String> {
        let token = self.login_token(state_dir)?;
        let token: String = url::form_urlencoded::byte_serialize(token.as_bytes()).collect();
        let address = match self.listen.ip().is_unspecified() {
            true => format!("{}.local:{}", super::host_name(), self.listen.port()),
            false => self.listen.to_string(),
        };
        Ok(format!("http://{address}/#login={token}"))
    }
}

/// Writes a file that only its owner can read, unless another process is quicker.
fn make_token(directory: &Path, path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o750).create(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{:032x}", u128::from_le_bytes(crate::random::random()?))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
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
