//! Lets only the operator's own requests through. The operator's browser also visits other sites,
//! so a request must have our host name and origin as well as the token.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use url::Host;

use super::{Failure, assets};
use crate::config::WebSettings;
use crate::daemon::http::{Ends, header_text, is_from_elsewhere};

/// What monitors ask for. These have no readings and change nothing.
const MONITORED: [&str; 2] = ["/healthz", "/metrics"];

pub(super) struct Guard {
    token: String,
    /// Whether the operator has set the token, which then guards [`MONITORED`] too.
    is_configured: bool,
    hosts: Vec<Host>,
}

impl Guard {
    pub fn new(settings: &WebSettings, state_dir: &Path) -> anyhow::Result<Guard> {
        let (token, is_configured) = (settings.login_token(state_dir)?, settings.token.is_some());
        let mut hosts = settings.hosts.clone();
        hosts.push(Host::Domain("localhost".into()));
        // Anyone on the network can answer for these names, so they count only if all is guarded.
        if is_configured {
            let machine = crate::config::host_name();
            let names = [machine.to_string(), format!("{machine}.local")];
            hosts.extend(names.iter().filter_map(|name| Host::parse(name).ok()));
        }
        Ok(Guard { token, is_configured, hosts })
    }

    /// Guards against DNS rebinding, where another site's name is pointed at this machine. Any port
    /// is accepted, because a tunnel may change it.
    fn is_ours(&self, authority: &str, ends: Option<&Ends>) -> bool {
        let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@'));
        let host = parsed.and_then(|parsed| Host::parse(parsed.host().trim_end_matches('.')).ok());
        let is_here = |address: IpAddr| {
            address.is_loopback() || ends.is_some_and(|ends| ends.local == address)
        };
        match host {
            Some(host) if self.hosts.contains(&host) => true,
            Some(Host::Ipv4(address)) => is_here(address.into()),
            Some(Host::Ipv6(address)) => is_here(address.to_canonical()),
            _ => false,
        }
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        let refuse = |why: &str| Err(Failure(StatusCode::FORBIDDEN, format!("{why}\n")));
        let headers = request.headers();
        let host = header_text(headers, "host").unwrap_or_default();
        if !self.is_ours(host, request.extensions().get()) {
            return refuse("this is not a name of the gateway; add it to `hosts` under [web]");
        }
        let is_own_origin = |origin: &str| {
            matches!(origin.split_once("://"),
                Some(("http" | "https", authority)) if authority.eq_ignore_ascii_case(host))
        };
        let is_link = request.uri().path() == "/" && request.method().is_safe();
        if !header_text(headers, "origin").is_none_or(is_own_origin)
            || is_from_elsewhere(headers) && !is_link
        {
            return refuse("requests from other sites are refused");
        }
        // The page's own files are the same in every binary, and ask for the login.
        let path = request.uri().path();
        let is_open = assets::has(path) || !self.is_configured && MONITORED.contains(&path);
        let is_ours = |given: Vec<u8>| given.ct_eq(self.token.as_bytes()).into();
        if !is_open && !presented_token(headers).is_some_and(is_ours) {
            let how =
                "give the token that `eaves page` prints as a bearer token, or as the password\n";
            return Err(Failure(StatusCode::UNAUTHORIZED, how.into()));
        }
        Ok(())
    }
}

fn presented_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = header_text(headers, "authorization")?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            Some(pair[memchr::memchr(b':', &pair)? + 1..].into())
        }
        _ => None,
    }
}

/// The middleware in front of every route, and of the answer to an unknown path.
pub(super) async fn admit(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    // To the page's scripts, `Basic` would bring up the browser's dialog over the page's own form.
    let challenge = match request.uri().path().starts_with("/api/") {
        true => "Bearer realm=\"eaves\"",
        false => "Basic realm=\"eaves\", charset=\"UTF-8\"",
    };
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    response
}
