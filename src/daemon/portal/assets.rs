//! The portal's files, and those that it shares with the operator's page.
//!
//! Each is served under its path in the source, so that imports mean the same to the type checker.

use axum::Router;

use super::app::App;
use crate::daemon::http::{File, file_routes, files};

/// A service worker reaches only what lies in or below its own folder.
const AT_THE_TOP: &[File] = files!["page/": "index.html", "worker.js", "app.webmanifest"];
const OWN: &[File] = files![
    "page/": "portal.css", "icon.png", "main.js", "words.js", "parts.js", "entry.js", "room.js",
    "alerts.js", "compose.js", "settings.js", "push.js"
];
const SHARED: &[File] = files![
    "../web/page/": "icon.svg", "base.css", "chart.css", "api.js", "dom.js", "format.js", "chart.js",
    "cursor.js", "scales.js"
];

pub(super) fn routes() -> Router<App> {
    let own = file_routes("/", AT_THE_TOP).merge(file_routes("/portal/page/", OWN));
    own.merge(file_routes("/web/page/", SHARED))
}
