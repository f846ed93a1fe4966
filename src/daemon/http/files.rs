//! A page's files, compiled in as they are written.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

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

/// Serves each file under `folder`, and `index.html` as the folder itself.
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
        let serve = async move || ([(CONTENT_TYPE, media_type)], contents);
        router.route(&format!("{folder}{path}"), get(serve))
    })
}
