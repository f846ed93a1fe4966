//! Saving, removing, pausing and acknowledging.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;

use super::{Answer, App, Failure};
use crate::daemon::service::{Error, Service};
use crate::profile::ProfileKey;
use crate::site::{Reply, Request};

impl App {
    /// Makes a change, and succeeds only once that is on the disk.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Service) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let outcome = self.handle.change(job).await?;
        let Some(why) = self.handle.store_failure().await? else {
            return Ok(outcome);
        };
        let message = format!(
            "In force, but not saved: {why}. Unless the disk takes it later, a restart undoes it."
        );
        Err(Failure(StatusCode::INSUFFICIENT_STORAGE, message))
    }
}

/// Carries out a request that the occupant could make over MQTT.
pub(super) async fn request(State(app): State<App>, Json(request): Json<Request>) -> Answer<Reply> {
    match app.change(move |service| service.request(&request)).await {
        Ok(()) => Ok(Json(Ok(()).into())),
        Err(Failure(StatusCode::UNPROCESSABLE_ENTITY, reason)) => Ok(Json(Err(reason).into())),
        Err(failure) => Err(failure),
    }
}

#[derive(Deserialize)]
pub(super) struct Edit {
    /// The text that the operator has seen under each key, or that there was none.
    seen: BTreeMap<ProfileKey, Option<String>>,
    requests: Vec<Request>,
}

/// Carries out the requests in order, unless someone has changed what the operator has seen.
pub(super) async fn edit(State(app): State<App>, Json(edit): Json<Edit>) -> Answer<Reply> {
    let carry_out = move |service: &mut Service| {
        for (key, text) in &edit.seen {
            if service.view()?.site().own_text(key.as_str()) != text.as_deref() {
                return Err(format!("{key} has been changed meanwhile").into());
            }
        }
        edit.requests.iter().try_for_each(|request| service.request(request))
    };
    app.change(carry_out).await?;
    Ok(Json(Ok(()).into()))
}
