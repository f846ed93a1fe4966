//! The log, newest first.

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::charts::{Period, window};
use super::download::{Download, Sheet};
use super::{Answer, App, Failure, PAGE, Search};
use crate::daemon::service::Error;
use crate::event::Zone;
use crate::io::store::{Passed, Tail, read_log, read_log_backwards};
use crate::log::{self, What};

/// After this long, a search answers with what it has found, and says where to go on.
const SEARCH_FOR: Duration = Duration::from_millis(80);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    what: Option<What>,
    occupant: Option<String>,
    profile: Option<String>,
    sensor: Option<String>,
    zone: Option<Zone>,
    q: String,
    before: Option<Timestamp>,
    skip: usize,
}

/// Where a page begins: at the entries before a time, less the newest `skip`. A storm's entries all
/// have one time, so that alone would not do.
#[derive(Serialize)]
struct Cursor {
    before: Timestamp,
    skip: usize,
}

#[derive(Serialize)]
pub(super) struct List {
    window: [i64; 2],
    entries: Vec<Value>,
    older: Option<Cursor>,
    /// Whether a part of what was searched could not be read.
    damaged: bool,
}

/// The log as it is at one moment.
pub(super) struct Log {
    pub state_dir: PathBuf,
    pub tail: Tail,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure(StatusCode::INTERNAL_SERVER_ERROR, format!("the log cannot be read: {error}"))
    }
}

/// Returns what makes the [`Log`], which is work for another thread.
async fn open(app: &App) -> Result<impl FnOnce() -> Log + Send + 'static, Error> {
    let asked =
        app.handle.call(|it| Ok((it.view()?.config().state_dir.clone(), it.copy_journal()?)));
    let (state_dir, journal) = asked.await?;
    let journal = journal.await?;
    Ok(move || Log { state_dir, tail: journal.tail() })
}

pub(super) async fn read<T: Send + 'static>(
    app: &App,
    job: impl FnOnce(Log) -> io::Result<T> + Send + 'static,
) -> Answer<T> {
    let log = open(app).await?;
    Ok(Json(tokio::task::spawn_blocking(|| job(log())).await.map_err(|_| Error::Stopped)??))
}

impl Filter {
    async fn query(&self, app: &App, period: Period) -> Result<(log::Query, [i64; 2]), Failure> {
        let asked = app.handle.view(|view| (view.now().wall, view.gateway().settings().clone()));
        let (now, settings) = asked.await?;
        let selection = period.selection(now, &settings)?;
        let query = log::Query {
            what: Vec::from_iter(self.what),
            occupants: Vec::from_iter(self.occupant.clone()),
            profiles: Vec::from_iter(self.profile.clone()),
            sensors: Vec::from_iter(self.sensor.clone()),
            zones: Vec::from_iter(self.zone.clone()),
            words: Search::new(&self.q).0,
            since: Some(selection.since),
            until: Some(selection.until),
        };
        Ok((query, window(&selection)))
    }
}

pub(super) async fn list(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    Query(period): Query<Period>,
) -> Answer<List> {
    let (mut query, window) = filter.query(&app, period).await?;
    let (before, skip) = (filter.before.or(query.until).unwrap_or_default(), filter.skip);
    query.until = Some(before);
    read(&app, move |Log { state_dir, tail }| {
        let (began, mut passed, mut entries, mut older) = (Instant::now(), 0, Vec::new(), None);
        let damaged = read_log_backwards(&state_dir, &tail, &query, |step| {
            match step {
                Passed::Line(_) if passed < skip => passed += 1,
                Passed::Line(line) if entries.len() < PAGE => {
                    entries.extend(serde_json::from_str::<Value>(line));
                }
                Passed::Line(_) => older = Some(Cursor { before, skip: skip + PAGE }),
                Passed::Midnight(before) if passed == skip && began.elapsed() > SEARCH_FOR => {
                    older = Some(Cursor { before, skip: 0 });
                }
                Passed::Midnight(_) => (),
            }
            if older.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(List { window, entries, older, damaged: !damaged.is_empty() })
    })
    .await
}

/// All that the filter selects, oldest first.
pub(super) async fn export(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    Query(period): Query<Period>,
    download: Download,
) -> Result<Response, Failure> {
    const COLUMNS: &[&str] = &[
        "time", "what", "kind", "action", "occupant", "profile", "gateway", "sensor", "zone",
        "priority", "message", "channel", "outcome", "error", "count", "by", "via", "note",
        "reason", "until", "alert", "id",
    ];
    let ((query, _), log) = (filter.query(&app, period).await?, open(&app).await?);
    Ok(download.sheet(COLUMNS, move |sheet: &mut Sheet| {
        let Log { state_dir, tail } = log();
        let row = |line: &str| sheet.row(&serde_json::from_str(line)?);
        match read_log(&state_dir, &tail, &query, row)?.first() {
            Some(path) => Err(io::Error::other(format!("{} is damaged", path.display()))),
            None => Ok(()),
        }
    }))
}
