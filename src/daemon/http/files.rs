//! A page's files, compiled in as they are written.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;

pub(in crate::daemon) struct File {
    pub name: &'static str,
    pub contents: &'static [u8],
}

/// The [`File`]s of these names in a folder, which is relative to the caller's file.
macro_rules! files {
    ($folder:literal: $($name:literal),+) => {
        &[$(File { name: $name, contents: include_bytes!(concat!($folder, $name)) }),+]
    };
}
pub(in crate::daemon) use files;

/// Serves each file under `folder`, and `index.html` as the folder itself. A file is compressed
/// when a browser first asks for it.
pub(in crate::daemon) fn file_routes<S: Clone + Send + Sync + 'static>(
    folder: &str,
    files: &[File],
) -> Router<S> {
    files.iter().fold(Router::new(), |router, &File { name, contents }| {
        let (path, media_type) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            Some("png") => (name, "image/png"),
            Some("webmanifest") => (name, "application/manifest+json"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        let packed = Arc::new(LazyLock::new(move || gzip(contents)));
        let serve = async move |headers: HeaderMap| {
            let accepted = headers.get(ACCEPT_ENCODING).and_then(|it| it.to_str().ok());
            let takes_gzip = accepted.is_some_and(|it| it.split(',').any(|it| it.trim() == "gzip"));
            let media_type = [(CONTENT_TYPE, media_type)];
            match takes_gzip.then(|| Option::clone(&packed)).flatten() {
                Some(packed) => (media_type, [(CONTENT_ENCODING, "gzip")], packed).into_response(),
                None => (media_type, contents).into_response(),
            }
        };
        router.route(&format!("{folder}{path}"), get(serve))
    })
}

fn gzip(contents: &[u8]) -> Option<Bytes> {
    let mut packed = Vec::new();
    GzEncoder::new(contents, Compression::default()).read_to_end(&mut packed).ok()?;
    Some(packed.into())
}
