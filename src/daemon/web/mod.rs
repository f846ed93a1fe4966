//! The operator's page, `/metrics` and `/healthz`.
//!
//! The server has a thread of its own. It asks the gateway's loop only for shared pointers and
//! short lists; sorting, searching, previews and JSON all happen outside the loop.

mod alerts;
mod assets;
mod changes;
mod charts;
mod download;
mod editor;
mod guard;
mod incident;
#[cfg(feature = "portal")]
mod invitations;
mod judge;
mod log;
mod memory;
mod metrics;
mod occupants;
mod overview;
mod preview;
mod profiles;
mod readings;
mod remote_suggestions;
mod rooms;
mod sensor_metrics;
mod sensors;
mod server;
mod silences;
mod sources;
mod suggest;
mod toml_text;
mod zones;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::Semaphore;

pub(super) use memory::Memory;
pub(super) use server::start;

use super::service::{Error, Handle, View};
use crate::config::{Config, Origins};

/// Room for the longest profile, however it is escaped.
const MAX_BODY_BYTES: usize = 128 << 10;

/// What every handler has.
#[derive(Clone)]
struct App {
    handle: Handle,
    /// One preview runs at a time, which leaves a small board its other cores.
    previews: Arc<Semaphore>,
    remote_sensors: remote_suggestions::Cache,
}

/// A refusal, as plain text.
struct Failure(StatusCode, String);

type Answer<T> = Result<axum::Json<T>, Failure>;

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let status = match error {
            Error::Refused(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Stopped => StatusCode::SERVICE_UNAVAILABLE,
        };
        Failure(status, error.to_string())
    }
}

impl App {
    /// Like [`Handle::view`], with what the loop remembers for the page.
    async fn view_memory<T: Send + 'static>(
        &self,
        job: impl FnOnce(&View, &Memory) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let job = |view: &View| view.page().map(|memory| job(view, memory));
        self.handle.view(job).await?.ok_or(Error::Stopped)
    }

    /// What the operator's files say, for work that is too long for the loop.
    async fn files(&self) -> Result<(Config, Arc<Origins>), Error> {
        self.view_memory(|view, memory| (view.config().clone(), memory.origins.clone())).await
    }
}

fn routes(handle: Handle) -> Router {
    let routes = assets::routes();
    #[cfg(feature = "portal")]
    let routes = routes
        .route("/api/occupant/invite", post(invitations::invite))
        .route("/api/occupant/logout", post(invitations::log_out));
    routes
        .route("/healthz", get(metrics::health))
        .route("/metrics", get(metrics::metrics))
        .route("/metrics/sensors", get(sensor_metrics::sensor_metrics))
        .route("/api/site", get(overview::site))
        .route("/api/overview", get(overview::overview))
        .route("/api/alerts", get(alerts::list))
        .route("/api/alerts.csv", get(alerts::export))
        .route("/api/acknowledge", post(alerts::acknowledge))
        .route("/api/silence", post(silences::change))
        .route("/api/rooms", get(rooms::list))
        .route("/api/rooms.csv", get(rooms::export))
        .route("/api/log", get(log::list))
        .route("/api/log.csv", get(log::export))
        .route("/api/incident", get(incident::story))
        .route("/api/occupants", get(occupants::list))
        .route("/api/occupants.csv", get(occupants::export))
        .route("/api/occupant", get(occupants::detail))
        .route("/api/occupant/test", post(occupants::test))
        .route("/api/sources", get(sources::list))
        .route("/api/points", get(sources::points))
        .route("/api/points.csv", get(sources::export_points))
        .route("/api/sensors", get(sensors::list))
        .route("/api/sensor", get(sensors::detail))
        .route("/api/readings.csv", get(readings::export))
        .route("/api/profiles", get(profiles::list))
        .route("/api/profile", get(profiles::detail))
        .route("/api/suggest", get(suggest::suggest))
        .route("/api/check", post(editor::check))
        .route("/api/preview", post(preview::preview))
        .route("/api/request", post(changes::request))
        .route("/api/edit", post(changes::edit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(App {
            handle,
            previews: Arc::new(Semaphore::new(1)),
            remote_sensors: Arc::default(),
        })
}

/// What was typed into a search box: words that must each occur somewhere, in any letter case.
struct Search(Vec<String>);

impl Search {
    const MAX_WORDS: usize = 8;

    fn new(typed: &str) -> Search {
        Search(typed.split_whitespace().take(Search::MAX_WORDS).map(str::to_lowercase).collect())
    }

    /// Sorts a name that was typed whole before all others. An occupant's may end in a slash.
    fn rank(&self, name: &str) -> u8 {
        let mut words = self.0.iter().map(|word| word.trim_end_matches('/'));
        u8::from(!words.any(|word| word.len() == name.len() && word == name.to_lowercase()))
    }

    fn finds<'a>(&self, texts: impl IntoIterator<Item = &'a str>, buffer: &mut String) -> bool {
        if self.0.is_empty() {
            return true;
        }
        buffer.clear();
        texts.into_iter().for_each(|text| buffer.extend([text, " "]));
        match buffer.is_ascii() {
            true => buffer.make_ascii_lowercase(),
            false => *buffer = buffer.to_lowercase(),
        }
        self.0.iter().all(|word| buffer.contains(word))
    }
}

/// The rows of a list that are shown at once.
const PAGE: usize = 50;

/// Where the page at `offset` begins in a list of `total`, which may have shrunk since.
fn page_start(offset: usize, total: usize) -> usize {
    offset.min(total.saturating_sub(1)) / PAGE * PAGE
}
