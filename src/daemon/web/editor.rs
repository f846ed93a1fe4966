//! Checking a profile as it is typed, and saving it.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::{Answer, App, toml_text};
use crate::daemon::service::{Error, View};
use crate::event::Name;
use crate::profile::{Notify, Profile, ProfileKey, Step};
use crate::site::{MAX_PROFILE_BYTES, Reply, Request, weight};
use crate::time::Span;

const MAX_ERRORS: usize = 10;
/// The most thresholds in a draft. Lists of zones and conditions multiply, so a short text could
/// otherwise take more memory than a small board has.
const MAX_WEIGHT: usize = 65_536;

/// The profile that is being edited.
#[derive(Deserialize)]
pub(super) struct Draft {
    occupant: String,
    id: String,
    text: String,
}

#[derive(Serialize)]
pub(super) struct DraftError {
    /// Counted from 1. It is 0 for an error that has no one place in the text.
    line: usize,
    column: usize,
    pub message: String,
}

impl Draft {
    /// Parses it as if it were in the operator's files, where no grant limits a profile.
    pub fn read(&self, view: &View) -> Result<Arc<Profile>, Vec<DraftError>> {
        let unplaced = |message| vec![DraftError { line: 0, column: 0, message }];
        let name = |text: &str, what| match text.trim() {
            "" => Err(unplaced(format!("fill in the {what}"))),
            text => Name::new(text).map_err(|error| unplaced(format!("the {what}: {error}"))),
        };
        let key = ProfileKey::new(&name(&self.occupant, "occupant")?, &name(&self.id, "name")?);
        if self.text.len() > MAX_PROFILE_BYTES {
            return Err(unplaced(format!("a profile is at most {MAX_PROFILE_BYTES} bytes long")));
        }
        let read = view.config().profile_reader().read_text(&key, &self.text);
        let profile = read.map_err(|problems| {
            let errors = problems.errors().take(MAX_ERRORS).cloned();
            errors
                .map(|e| DraftError { line: e.line, column: e.column, message: e.message })
                .collect::<Vec<_>>()
        })?;
        if weight(&profile) > MAX_WEIGHT {
            let limit = format!("more than {MAX_WEIGHT} thresholds, counted once for each zone");
            return Err(unplaced(format!("the profile has {limit}; split it into several")));
        }
        Ok(Arc::new(profile))
    }
}

#[derive(Default, Serialize)]
pub(super) struct Verdict {
    /// If there are any, the other fields are empty.
    errors: Vec<DraftError>,
    /// The profile in plain sentences.
    words: String,
    /// Why it cannot be saved as the occupant's own.
    refusal: Option<String>,
    /// Whether saving it would replace one of that name.
    exists: bool,
    /// The profile as a table for the operator's files.
    toml: String,
}

/// The profile as a few sentences.
fn words(profile: &Profile) -> String {
    let Profile { key, area, when, .. } = profile;
    let place = |area| match format!("{area}") {
        text if text.starts_with("everywhere") => text.replacen("everywhere", "any sensor", 1),
        text if text.starts_with("zone") => format!("a sensor in {text}"),
        text => text,
    };
    let moment = if profile.notify == Notify::Every { "of every reading in which" } else { "when" };
    let subject = profile.per.as_ref().map_or_else(|| place(area), |per| format!("a zone {per}"));
    let mut text = format!("Tells {} {moment} “{when}” is true of {subject}", key.occupant());
    text.extend((profile.hold != Span::ZERO).then(|| format!(" for {}", profile.hold)));
    for entry in &profile.whiles {
        let subject =
            if entry.same_zone { "a sensor in the same zone".into() } else { place(&entry.area) };
        text += &format!(", while “{}” is true of {subject}", entry.when);
    }
    text.extend(profile.during.iter().map(|during| format!(", during {}", during.text())));
    text.push('.');
    text.extend(profile.until.iter().map(|until| format!(" It stays raised until “{until}”.")));
    text.extend(profile.repeat.map(|repeat| format!(" A reminder follows every {repeat}.")));
    for Step { after, to } in profile.steps() {
        text += &format!(" Unless it is acknowledged, {to} is told after {after}.");
    }
    let priority = Some(profile.priority).filter(|priority| !priority.is_normal());
    text.extend(priority.map(|priority| format!(" Its priority is {}.", priority.name())));
    text.extend((!profile.pausable).then_some(" It cannot be paused."));
    text
}

pub(super) async fn check(State(app): State<App>, Json(draft): Json<Draft>) -> Answer<Verdict> {
    let verdict = app.handle.view(move |view| match draft.read(view) {
        Err(errors) => Verdict { errors, ..Verdict::default() },
        Ok(profile) => Verdict {
            errors: Vec::new(),
            words: words(&profile),
            refusal: view.site().vet(&profile.key, &draft.text).err(),
            exists: view.gateway().view().profile(profile.key.as_str()).is_some(),
            toml: toml_text::table(&profile, &view.config().gateway.id),
        },
    });
    Ok(Json(verdict.await?))
}

/// Saves, removes, pauses or acknowledges, as the occupant could over MQTT.
pub(super) async fn request(State(app): State<App>, Json(request): Json<Request>) -> Answer<Reply> {
    match app.handle.change(move |service| service.request(&request)).await {
        Ok(()) => Ok(Json(Ok(()).into())),
        Err(Error::Refused(reason)) => Ok(Json(Err(reason).into())),
        Err(error) => Err(error.into()),
    }
}
