//! Lets only the operator's own requests through. The operator's browser also visits other sites,
//! so a request must have our host name and origin as well as the token.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use url::Host;

use super::Failure;
use crate::config::WebSettings;
use crate::daemon::http::{Ends, header_text, is_from_elsewhere};

const MIN_TOKEN_BYTES: usize = 16;

pub(super) struct Guard {
    token: Option<String>,
    hosts: Vec<Host>,
}

impl Guard {
    pub fn new(settings: &WebSettings) -> anyhow::Result<Guard> {
        let token = settings.token.as_ref().map(|secret| secret.read()).transpose();
        let token = token.map_err(|error| anyhow!("the page has no token: {error}"))?;
        let token = token.map(|token| token.trim().to_owned());
        ensure!(
            token.as_ref().is_none_or(|token| token.len() >= MIN_TOKEN_BYTES),
            "the page's token needs at least {MIN_TOKEN_BYTES} characters; \
             `openssl rand -hex 16` makes one"
        );
        let mut hosts = settings.hosts.clone();
        hosts.push(Host::Domain("localhost".into()));
        // Anyone on the network can answer for these names, so they count only with a token.
        if token.is_some() {
            let machine = crate::config::host_name();
            let names = [machine.to_string(), format!("{machine}.local")];
            hosts.extend(names.iter().filter_map(|name| Host::parse(name).ok()));
        }
        Ok(Guard { token, hosts })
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
        let is_presented = |token: &String| {
            presented_token(headers).is_some_and(|given| given.ct_eq(token.as_bytes()).into())
        };
        if !self.token.as_ref().is_none_or(is_presented) {
            let how = "give the token as the password, with any user name, or as a bearer token\n";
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
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Basic realm=\"eaves\", charset=\"UTF-8\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}
