//! The HTTP client, as all that the gateway posts uses it.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, redirect};
use url::Url;

use crate::event::printable;

const MAX_IDLE_PER_HOST: usize = 4;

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
