//! What the operator's page and the portal share: a server on a thread of its own, the files that
//! it serves, and the headers on every answer.

mod files;
mod server;

use axum::http::HeaderMap;

pub(super) use files::{File, file_routes, files};
pub(super) use server::{Ends, Limits, Server};

/// A header that is not text counts as present and empty.
pub(super) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Whether the browser says that another site has caused this request.
pub(super) fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    matches!(header_text(headers, "sec-fetch-site"), Some("cross-site" | "same-site"))
}
