//! The archived readings of a sensor, or of those in a list, as `eaves export` prints them.

use std::io;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;

use super::charts::Period;
use super::download::Download;
use super::{App, Failure, sensors};
use crate::archive::{Export, Selection};
use crate::decode::Decimal;
use crate::event::Name;

#[derive(Deserialize)]
pub(super) struct Only {
    sensor: Option<Name>,
}

pub(super) async fn export(
    State(app): State<App>,
    Query(Only { sensor }): Query<Only>,
    Query(filter): Query<sensors::Filter>,
    Query(period): Query<Period>,
    download: Download,
) -> Result<Response, Failure> {
    let names = match sensor {
        Some(name) => vec![name],
        None => {
            let local = filter.select(&app).await?.into_iter().filter(|it| it.0.is_local());
            local.map(|(sensor, _)| sensor.name.clone()).collect()
        }
    };
    let asked = app
        .handle
        .view(|view| (view.archive().clone(), view.gateway().settings().clone(), view.now().wall));
    let (archive, settings, now) = asked.await?;
    let selection = Selection { sensors: Some(names), ..period.selection(now, &settings)? };
    let decimal = if download.comma { Decimal::Comma } else { Decimal::Point };
    Ok(download.csv(move |mut out| {
        let write = || {
            let survey = archive.survey(&selection)?;
            let schema = Arc::new(survey.extended_schema(&settings.schema)?);
            let export = Export::new(survey, selection, schema, settings.timezone)?;
            export.with_decimal(decimal).readings_as_csv(&mut out)
        };
        write().map(drop).map_err(io::Error::other)
    }))
}
