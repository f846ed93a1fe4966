//! The gateway as a whole.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::{Value, json};

use super::alerts::{all_raised, describe, keep_most_pressing};
use super::{Answer, App};
use crate::daemon::Status;

/// The most raised alerts, and the most silent or faulty sensors, that the overview lists.
const LISTED: usize = 100;

/// What every view is drawn with. The page asks for it often, to learn that the gateway answers.
pub(super) async fn site(State(app): State<App>) -> Answer<Value> {
    let settings = app.handle.view(|view| view.gateway().settings().clone()).await?;
    let attributes = settings.schema.iter().map(|(_, attribute)| {
        json!({ "name": attribute.name, "kind": attribute.kind, "unit": attribute.symbol })
    });
    Ok(Json(json!({
        "gateway": settings.id,
        "version": env!("CARGO_PKG_VERSION"),
        "timezone": settings.timezone.iana_name(),
        "attributes": attributes.collect::<Vec<_>>(),
    })))
}

#[derive(Serialize)]
pub(super) struct Overview {
    #[serde(flatten)]
    status: Status,
    /// The latest notifications, newest first.
    recent: Vec<Value>,
    now: jiff::Timestamp,
}

pub(super) async fn overview(State(app): State<App>) -> Answer<Overview> {
    let (mut status, recent, settings, now) = app
        .view_memory(|view, memory| {
            let (gateway, now) = (view.gateway().view(), view.now());
            let ailing = gateway.ailing(now).take(LISTED).collect();
            let status = Status { ailing, ..view.brief_status() };
            (status, memory.recent.clone(), gateway.settings().clone(), now.wall)
        })
        .await?;
    let mut raised = if status.counts.raised > 0 { all_raised(&app).await? } else { Vec::new() };
    keep_most_pressing(&mut raised, LISTED);
    status.raised = describe(&app, &raised).await?.into_iter().map(|row| row.alert).collect();
    let recent = recent.iter().rev().flat_map(|notification| {
        serde_json::from_slice::<serde_json::Value>(&notification.json(&settings))
    });
    Ok(Json(Overview { status, recent: recent.collect(), now }))
}
