//! The archive's readings, shaped for the page's charts.

use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Failure;
use crate::archive::{self, Archive, Point, Selection};
use crate::gateway::Settings;
use crate::time::{Moment, Span};

pub(super) const CHART_COLUMNS: u16 = 400;
const DEFAULT_LENGTH: Span = Span::hours(24);

/// The time that a request asks about. Without `since` it is the last day, or as much of that as
/// has readings.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Period {
    since: Option<Moment>,
    until: Option<Moment>,
}

#[derive(Clone, Serialize)]
pub(super) struct Series {
    /// Or the term that is computed.
    pub attribute: String,
    pub points: Vec<Point>,
}

impl Period {
    pub fn has_own_start(self) -> bool {
        self.since.is_some()
    }

    /// All readings of that time, which ends no later than `now`.
    pub fn selection(self, now: Timestamp, settings: &Settings) -> Result<Selection, Failure> {
        let (timezone, latest) = (&settings.timezone, Selection::up_to(now, now).until);
        let until = self.until.map_or(latest, |until| until.end(now, timezone).min(latest));
        let since = match self.since {
            Some(since) => since.start(now, timezone),
            None => Moment::Age(DEFAULT_LENGTH).start(until, timezone),
        };
        match since < until {
            true => Ok(Selection { since, until, ..Selection::default() }),
            false => Err(Failure(
                StatusCode::BAD_REQUEST,
                "`since` must be before `until` and now".into(),
            )),
        }
    }
}

/// Its ends, on the clock of a chart's points.
pub(super) fn window(selection: &Selection) -> [i64; 2] {
    [selection.since, selection.until].map(Timestamp::as_millisecond)
}

impl Series {
    pub fn new(series: archive::Series, settings: &Settings) -> Series {
        Series { attribute: settings.schema.name(series.attr).to_owned(), points: series.points }
    }
}

/// A series for each selected sensor and attribute, each beginning with the value that held then.
pub(super) fn read(
    archive: &Archive,
    selection: &Selection,
    Settings { schema, stale_after, .. }: &Settings,
    columns: u16,
) -> Result<Vec<archive::Series>, archive::Error> {
    let held = archive.held_at(selection, schema, *stale_after)?;
    archive.series(selection, &held, schema, *stale_after, columns)
}

impl From<archive::Error> for Failure {
    fn from(error: archive::Error) -> Failure {
        Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}
