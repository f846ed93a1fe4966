//! Starting and ending a silence.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Answer, App};
use crate::daemon::service::{Error, Service};
use crate::event::Zone;
use crate::gateway::{Silence, SilenceScope};
use crate::text::canonical;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Typed {
    Zone(String),
    Sensor(String),
}

#[derive(Deserialize)]
pub(super) struct Change {
    #[serde(flatten)]
    scope: Typed,
    /// A duration or a time. Without one, the silence ends now.
    end: Option<String>,
    reason: Option<String>,
    /// The end that the operator has seen for this scope, if it is silenced already.
    seen: Option<Timestamp>,
}

impl Typed {
    fn scope(&self) -> Result<SilenceScope, String> {
        match self {
            Typed::Zone(zone) => Zone::new(zone.trim())
                .map(SilenceScope::Zone)
                .map_err(|why| format!("{zone:?} is no zone: {why}")),
            Typed::Sensor(key) => Ok(SilenceScope::Sensor(canonical(key.trim()).into_owned())),
        }
    }
}

fn carry_out(service: &mut Service, change: &Change) -> Result<Vec<Silence>, Error> {
    let (scope, view) = (change.scope.scope()?, service.view()?);
    let until = view.gateway().view().silences().find(|it| it.scope == scope).map(|it| it.until);
    let refusal = match (change.seen, until) {
        (None, Some(_)) => Some("is silenced already; change that silence under Alerts"),
        (Some(seen), Some(until)) if seen != until => Some("has been given another end meanwhile"),
        _ => None,
    };
    match (refusal, &change.end) {
        (Some(refusal), _) => Err(format!("the {scope} {refusal}").into()),
        (None, Some(end)) => Ok(vec![service.silence(scope, end, change.reason.as_deref())?]),
        (None, None) => service.end_silences(Some(&scope)),
    }
}

pub(super) async fn change(
    State(app): State<App>,
    Json(change): Json<Change>,
) -> Answer<Vec<Silence>> {
    Ok(Json(app.change(move |service| carry_out(service, &change)).await?))
}
