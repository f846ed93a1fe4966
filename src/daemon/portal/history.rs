//! Charts and previews, which read the archive away from the loop and the server's thread.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use super::alerts::Draft;
use super::app::{Answer, App, Session};
use super::home::{converted, is_shown};
use crate::archive;
use crate::daemon::service::portal::Denial;
use crate::event::{Name, Value};
use crate::gateway::Kind;
use crate::time::Span;

/// About one for every two pixels of a phone's chart.
const COLUMNS: u16 = 150;
/// A preview is given up after this long, as other occupants' wait for it.
const LONGEST_PREVIEW: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub(super) struct Which {
    sensor: Name,
    days: u8,
    /// With none, all that it measures.
    attribute: Option<String>,
}

#[derive(Serialize)]
pub(super) struct History {
    window: [i64; 2],
    series: Vec<Series>,
}

#[derive(Serialize)]
struct Series {
    attribute: String,
    points: Vec<(i64, Option<Value>)>,
}

#[derive(Serialize)]
pub(super) struct Preview {
    count: u64,
    /// The same as a sentence.
    words: String,
}

async fn read_archive<T: Send + 'static>(
    app: &App,
    read: impl FnOnce() -> Result<T, archive::Error> + Send + 'static,
) -> Result<T, Denial> {
    let turn = app.archive_turn.clone().acquire_owned().await;
    let outcome = tokio::task::spawn_blocking(move || (read(), turn).0).await;
    outcome.map_err(|_| Denial::Unavailable)?.map_err(|error| std::io::Error::other(error).into())
}

pub(super) async fn history(
    State(app): State<App>,
    session: Session,
    Query(Which { sensor, days, attribute }): Query<Which>,
) -> Answer<History> {
    let asked = app.visit(session, move |visit| {
        let source = visit.history(sensor, Span::hours(24 * i64::from(days)))?;
        Ok((source, visit.config().gateway.clone(), visit.locale()))
    });
    let ((archive, mut selection), settings, locale) = asked.await?;
    selection.attrs = attribute.map(|name| settings.schema.find(&name).into_iter().collect());
    let window = [selection.since, selection.until].map(|end| end.as_millisecond());
    let read = move || {
        let all =
            archive.series(&selection, &[], &settings.schema, settings.stale_after, COLUMNS)?;
        let series = all.into_iter().filter(|series| is_shown(series.attr)).map(|series| {
            let attribute = &settings.schema[series.attr];
            let point = |(time, value): (i64, Option<Value>)| {
                (time, value.map(|value| converted(value, attribute, &locale)))
            };
            let points = series.points.into_iter().map(point).collect();
            Series { attribute: attribute.name.clone(), points }
        });
        Ok(series.collect())
    };
    Ok(Json(History { window, series: read_archive(&app, read).await? }))
}

pub(super) async fn preview(
    State(app): State<App>,
    session: Session,
    Json(draft): Json<Draft>,
) -> Answer<Preview> {
    let asked = app.visit(session, move |visit| {
        Ok((visit.rehearsal(&draft.id(), &draft.recipe)?, visit.locale()))
    });
    let (rehearsal, locale) = asked.await?;
    let count = move || {
        let (began, mut count) = (Instant::now(), 0);
        let outcome = rehearsal.run(
            |notification| count += u64::from(notification.kind == Kind::Raised),
            || began.elapsed() < LONGEST_PREVIEW,
        )?;
        Ok(outcome.map(|_| count))
    };
    let count = read_archive(&app, count).await?.ok_or(Denial::TooLarge)?;
    Ok(Json(Preview { count, words: locale.text("preview-week", &[("count", count.into())]) }))
}
