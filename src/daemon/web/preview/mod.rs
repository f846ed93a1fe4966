//! A draft's preview, shaped for the page.

mod lanes;
mod tally;

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::charts::{self, Period};
use super::judge::Draft;
use super::{Answer, App, Failure};
use crate::archive::{self, Preview, Rehearsal, Selection};
use crate::daemon::service::Error;
use crate::event::Name;
use crate::gateway::Explanation;
use crate::messages::MessageCounter;
use crate::profile::{Preferences, Profile, Reach};
use lanes::{Lane, Painter};
use tally::Tally;

const SENSORS_SHOWN: usize = 6;

#[derive(Serialize)]
pub(super) struct Outcome {
    window: [i64; 2],
    /// Notifications by kind.
    counts: BTreeMap<&'static str, u64>,
    /// How many messages each person would have got on one channel.
    messages: BTreeMap<Name, u64>,
    /// For how many sensors or zones it fired.
    fired: usize,
    lanes: Vec<Lane>,
    /// The newest first.
    latest: Vec<Value>,
    /// Where the preview falls short of what the gateway would have done.
    caveats: Vec<String>,
    /// Whether it watches sensors without a history, so that not firing here proves nothing.
    is_partial: bool,
    explanation: Explanation,
    /// Whether its scope takes in other gateways, whose sensors only a saved profile sees.
    is_remote: bool,
}

fn looks_elsewhere(profile: &Profile) -> bool {
    profile.areas().any(|area| area.reach() != [Reach::Here])
}

fn caveats(rehearsal: &Rehearsal, preview: &Preview) -> Vec<String> {
    let Preview { unheard, is_cut_short, .. } = *preview;
    let looks_elsewhere = looks_elsewhere(&rehearsal.profile);
    let caveats = [
        (looks_elsewhere, "Other gateways' sensors have no history here, and are left out.".into()),
        (
            !looks_elsewhere && unheard > 0,
            format!("The archive has nothing of this time from {unheard} of the sensors."),
        ),
        (is_cut_short, "The preview stopped early, after a million notifications.".into()),
    ];
    caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
}

/// `people` are the preferences of those whom the profile tells.
fn rehearse(
    rehearsal: &Rehearsal,
    people: &BTreeMap<String, Preferences>,
    is_wanted: impl Fn() -> bool,
) -> Result<Option<Outcome>, archive::Error> {
    let Rehearsal { profile, settings, selection, .. } = rehearsal;
    let mut tally = Tally::new(selection);
    let preferences = |name: &str| people.get(name).cloned().unwrap_or_default();
    let mut messages = MessageCounter::with_preferences(settings, preferences);
    let count = |notification| {
        messages.add(&notification);
        tally.add(notification);
    };
    let Some(preview) = rehearsal.run(count, &is_wanted)? else { return Ok(None) };
    tally.finish(preview.end.wall);
    let painter = Painter { rehearsal, sensors: &preview.sensors, is_wanted: &is_wanted };
    let explanation =
        preview.gateway.view().explain(preview.end, profile.key.as_str(), SENSORS_SHOWN);
    let Some(explanation) = explanation else { return Ok(None) };
    let latest = tally.latest.iter().flat_map(|it| serde_json::from_slice(&it.json(settings)));
    Ok(Some(Outcome {
        is_partial: looks_elsewhere(profile) || preview.unheard > 0,
        window: charts::window(selection),
        fired: tally.firings.len(),
        lanes: painter.lanes(&tally)?,
        latest: latest.collect(),
        caveats: caveats(rehearsal, &preview),
        explanation,
        is_remote: profile.area.reach() != [Reach::Here],
        counts: tally.counts,
        messages: messages.finish(),
    }))
}

pub(super) async fn preview(
    State(app): State<App>,
    Query(period): Query<Period>,
    Json(draft): Json<Draft>,
) -> Answer<Outcome> {
    let (config, _) = app.files().await?;
    let read = draft.read(&app, &config).await?.map_err(|errors| {
        let messages = Vec::from_iter(errors.into_iter().map(|error| error.message));
        Failure(StatusCode::UNPROCESSABLE_ENTITY, messages.join("\n"))
    })?;
    let permit = app.previews.clone().acquire_owned().await.map_err(|_| Error::Stopped)?;
    let prepared = app.handle.view(move |view| {
        let (profile, gateway, now) = (read.profile, view.gateway(), view.now());
        // Only the live gateway knows of pauses and acknowledgements.
        let in_force =
            gateway.view().profile(profile.key.as_str()).filter(|live| **live == profile);
        let live =
            in_force.and_then(|live| gateway.view().explain(now, live.key.as_str(), SENSORS_SHOWN));
        let told = profile.steps().iter().map(|it| it.to.as_str()).chain([profile.key.occupant()]);
        let people = told.map(|name| (name.to_owned(), view.site().preferences(name))).collect();
        (Rehearsal::new(view.archive(), gateway, profile, now.wall, now), people, live)
    });
    let (mut rehearsal, people, live) = prepared.await?;
    let Selection { since, until, .. } =
        period.selection(rehearsal.selection.since, &rehearsal.settings)?;
    (rehearsal.selection.since, rehearsal.selection.until) = (since, until);
    // A browser that has moved on hangs up, which drops `finished` and so ends the work.
    let ((finish, finished), profile) = (oneshot::channel(), rehearsal.profile.clone());
    tokio::task::spawn_blocking(move || {
        let begun = if period.has_own_start() { Ok(()) } else { rehearsal.skip_to_readings() };
        let outcome = begun.and_then(|()| rehearse(&rehearsal, &people, || !finish.is_closed()));
        if let Some(outcome) = outcome.transpose() {
            _ = finish.send(outcome);
        }
        drop(permit);
    });
    let notes = app.handle.scope_notes(profile).await?;
    let mut outcome = finished.await.map_err(|_| Error::Stopped)??;
    outcome.explanation = live.unwrap_or(outcome.explanation);
    // The editor has this gateway's own notes among the draft's warnings.
    outcome.explanation.notes = notes;
    Ok(Json(outcome))
}
