//! The HTTP client, as all that the gateway posts uses it.

use std::error::Error;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, redirect};
use url::Url;

use crate::event::printable;
use crate::time::Span;

const MAX_IDLE_PER_HOST: usize = 4;
const MAX_ANSWER_BYTES: usize = 16 << 10;

/// A secure one loads the system's certificate authorities, so it is made only when needed.
pub fn client(is_secure: bool) -> reqwest::Result<Client> {
    super::tls::install_crypto_provider();
    let builder = Client::builder()
        .user_agent(concat!("eaves/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
        .pool_idle_timeout(Duration::from_secs(30));
    // A proxy sees only the host of a secure request, but would see all of a plain one.
    if is_secure { builder } else { builder.no_proxy().tls_certs_only([]) }.build()
}

/// A wait that a server asks for.
pub fn seconds(seconds: f64) -> Option<Span> {
    (seconds >= 0.0).then(|| Span((seconds * 1000.0).ceil() as i64))
}

/// The header `Retry-After`, which holds seconds or a date.
pub fn retry_after(answer: &Response) -> Option<Span> {
    let header = answer.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let date = || DateTimeParser::new().parse_timestamp(header).ok();
    let until = |date: Timestamp| date.duration_since(Timestamp::now()).as_secs_f64();
    seconds(header.trim().parse().ok().or_else(|| date().map(until))?)
}

/// The beginning of an answer's body, or as much of that as arrives.
pub async fn text_of(mut answer: Response) -> String {
    let mut body = Vec::new();
    while body.len() < MAX_ANSWER_BYTES
        && let Ok(Some(chunk)) = answer.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body).into_owned()
}

/// Why a request failed, without its URL. Even the host can be a secret.
pub fn cause(error: reqwest::Error, url: &Url) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let text = causes.last().map(ToString::to_string).unwrap_or_default();
    // What follows this names the host, and every host in the certificate.
    let text = text
        .split_once(" for name ")
        .map_or(text.clone(), |(start, _)| format!("{start} for this host"));
    printable(&text.replace(url.host_str().unwrap_or("\0"), "the server")).to_string()
}
