//! The page's files.

use axum::Router;

use super::App;
use crate::daemon::http::{File, file_routes, files};

const FILES: &[File] = files![
    "page/":
    "index.html",
    "icon.svg",
    "base.css",
    "chart.css",
    "views.css",
    "lists.css",
    "main.js",
    "views.js",
    "api.js",
    "actions.js",
    "login.js",
    "place.js",
    "dom.js",
    "format.js",
    "parts.js",
    "chart.js",
    "cursor.js",
    "scales.js",
    "range.js",
    "draft.js",
    "verdict.js",
    "overview.js",
    "sensors.js",
    "sensor.js",
    "sources.js",
    "points.js",
    "lists.js",
    "alerts.js",
    "silences.js",
    "incident.js",
    "rooms.js",
    "occupants.js",
    "occupant.js",
    "log.js",
    "profiles.js",
    "editor.js",
    "preview.js",
    "suggest.js"
];

pub(super) fn routes() -> Router<App> {
    file_routes("/", FILES)
}

pub(super) fn has(path: &str) -> bool {
    path == "/" || FILES.iter().any(|file| path.strip_prefix('/') == Some(file.name))
}
