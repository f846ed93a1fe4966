//! An occupant's requests about their profiles, which are the same as those over MQTT.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use super::app::{Answer, App, Session};
use crate::event::Name;
use crate::gateway::AlertId;
use crate::site::Request;
use crate::site::portal::Recipe;

#[derive(Deserialize)]
pub(super) struct Draft {
    /// Whatever the occupant has called it.
    id: String,
    pub recipe: Recipe,
}

#[derive(Deserialize)]
pub(super) struct Which {
    id: Name,
    alert: Option<AlertId>,
}

#[derive(Deserialize)]
pub(super) struct Pause {
    /// With none, all that they may pause.
    id: Option<Name>,
    /// As over MQTT. If it is empty, the pause ends now.
    end: String,
}

impl Draft {
    pub fn id(&self) -> Name {
        Name::lossy(&self.id)
    }
}

pub(super) async fn save(
    State(app): State<App>,
    session: Session,
    Json(draft): Json<Draft>,
) -> Answer<()> {
    app.change(session, move |visit| {
        let id = draft.id();
        let (profile, text) = (visit.key(&id), visit.profile_text(&id, &draft.recipe)?);
        visit.request(&Request::Put { profile, text })
    })
    .await
}

pub(super) async fn remove(
    State(app): State<App>,
    session: Session,
    Json(Which { id, .. }): Json<Which>,
) -> Answer<()> {
    app.change(session, move |visit| visit.request(&Request::Remove { profile: visit.key(&id) }))
        .await
}

pub(super) async fn acknowledge(
    State(app): State<App>,
    session: Session,
    Json(Which { id, alert }): Json<Which>,
) -> Answer<()> {
    app.change(session, move |visit| {
        visit.request(&Request::Acknowledge { profile: visit.key(&id), alert, note: None })
    })
    .await
}

pub(super) async fn pause(
    State(app): State<App>,
    session: Session,
    Json(Pause { id, end }): Json<Pause>,
) -> Answer<()> {
    app.change(session, move |visit| {
        let subject = id.map_or(visit.occupant().to_string(), |id| visit.key(&id).to_string());
        visit.request(&Request::Pause { subject, end })
    })
    .await
}
