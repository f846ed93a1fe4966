//! What the editor is told of a draft.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::judge::{Draft, Read, Remark};
use super::{Answer, App, toml_text};
use crate::profile::{Notify, Profile, ProfileKey, Step};
use crate::time::Span;

#[derive(Default, Serialize)]
pub(super) struct Verdict {
    /// If there are any, the other fields are empty.
    errors: Vec<Remark>,
    warnings: Vec<Remark>,
    key: Option<ProfileKey>,
    /// Whether the text itself has the profile's name, and its occupant.
    has_id: bool,
    has_occupant: bool,
    /// The profile in plain sentences.
    words: String,
    /// Why it cannot be saved as the occupant's own.
    refusal: Option<Remark>,
    /// Whether saving it would replace one of that name.
    exists: bool,
    /// The profile as a table for the operator's files. There is none if that would take the place
    /// of a table for more occupants or rules.
    toml: Option<String>,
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
    let subject = profile
        .per
        .as_ref()
        .map_or_else(|| place(area), |per| format!("a zone like {per}, as a whole"));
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
    for (name, meaning) in when.definitions().iter() {
        text += &format!(" Here “{name}” is “{meaning}”.");
    }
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
    let (config, origins) = app.files().await?;
    let Read { profile, mut warnings } = match draft.read(&app, &config).await? {
        Ok(read) => read,
        Err(errors) => return Ok(Json(Verdict { errors, ..Verdict::default() })),
    };
    for doubt in draft.doubts(&app, &config, &profile).await? {
        if warnings.iter().all(|known| known.message != doubt.message) {
            warnings.push(doubt);
        }
    }
    let (key, text, heading) = (profile.key.clone(), draft.text.clone(), draft.heading());
    let vetted = app.handle.view(move |view| {
        let exists = view.gateway().view().profile(key.as_str()).is_some();
        (view.site().vet(&key, &text).err(), exists)
    });
    let (refusal, exists) = vetted.await?;
    let shared = "`occupant` names several, which only the operator's files can";
    let refusal = refusal.or(heading.is_shared().then(|| shared.to_owned()));
    let is_whole = heading.is_table && !heading.occupants.is_empty();
    let loses_others =
        heading.is_shared() || origins.find(&profile.key).is_some_and(|origin| origin.profiles > 1);
    Ok(Json(Verdict {
        errors: Vec::new(),
        warnings,
        key: Some(profile.key.clone()),
        has_id: heading.id.is_some(),
        has_occupant: !heading.occupants.is_empty() && !heading.is_shared(),
        words: words(&profile),
        refusal: refusal.map(|why| Remark::within(&draft.text, why)),
        exists,
        toml: match is_whole {
            true => Some(draft.text),
            false => (!loses_others).then(|| toml_text::table(&profile, &config.gateway.id)),
        },
    }))
}
