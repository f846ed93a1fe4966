//! The page's files, compiled in as they are written.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::App;

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("page/", $name)))),+] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "base.css",
    "views.css",
    "main.js",
    "api.js",
    "dom.js",
    "format.js",
    "parts.js",
    "chart.js",
    "overview.js",
    "sensors.js",
    "sources.js",
    "profiles.js",
    "editor.js",
    "preview.js",
    "suggest.js"
];

pub(super) fn routes() -> Router<App> {
    FILES.iter().fold(Router::new(), |router, &(name, contents)| {
        let (path, media_type) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        router
            .route(&format!("/{path}"), get(async move || ([(CONTENT_TYPE, media_type)], contents)))
    })
}
