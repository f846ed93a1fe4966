//! A draft's preview, shaped for the page.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::charts::{self, CHART_COLUMNS, Period, Series};
use super::judge::{Draft, Remark};
use super::{Answer, App, Failure};
use crate::archive::{self, Preview, Rehearsal, Selection};
use crate::daemon::service::Error;
use crate::event::{AttrSet, Milli, Name, Zone};
use crate::gateway::{Explanation, Identity, Kind, Notification};
use crate::messages::MessageCounter;
use crate::profile::{Clause, Notify, Preferences, Profile, Reach, While};
use crate::site::Episodes;
use crate::time::Span;

const SENSORS_SHOWN: usize = 6;
const NOTIFICATIONS_SHOWN: usize = 8;
const CHARTS_PER_SENSOR: usize = 4;

#[derive(Serialize)]
pub(super) struct Outcome {
    window: [i64; 2],
    /// Notifications by kind.
    counts: BTreeMap<&'static str, u64>,
    /// How many messages each person would have got on one channel.
    messages: BTreeMap<Name, u64>,
    /// For how many sensors it fired.
    fired: usize,
    /// The sensors for which it fired most.
    sensors: Vec<SensorCharts>,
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

#[derive(Serialize)]
struct SensorCharts {
    sensor: Name,
    zone: Option<Zone>,
    #[serde(flatten)]
    firings: Firings,
    /// Its own, then for each `while` entry those of the sensor that let it fire.
    charts: Vec<Chart>,
}

#[derive(Clone, Default, Serialize)]
struct Firings {
    times: u64,
    /// When it was raised. Spans too close to tell apart on a chart are joined.
    spans: Vec<[i64; 2]>,
}

#[derive(Clone, Serialize)]
struct Chart {
    #[serde(flatten)]
    series: Series,
    sensor: Name,
    thresholds: Vec<(&'static str, Milli)>,
}

/// Sums up a preview's notifications.
#[derive(Default)]
struct Tally {
    /// Spans that are at most this many milliseconds apart are joined.
    resolution: i64,
    counts: BTreeMap<&'static str, u64>,
    episodes: Episodes,
    /// By the name of the sensor, or of the zone.
    firings: foldhash::HashMap<String, Firings>,
    latest: VecDeque<Notification>,
}

impl Tally {
    fn add(&mut self, notification: Notification) {
        let Notification { kind, sensor, time, .. } = &notification;
        *self.counts.entry(kind.name()).or_default() += 1;
        match self.episodes.add(&notification) {
            Some(episode) => self.fire(sensor, [episode.from, episode.to]),
            None if *kind == Kind::Match => self.fire(sensor, [*time; 2]),
            None => (),
        }
        self.latest.truncate(NOTIFICATIONS_SHOWN - 1);
        self.latest.push_front(notification);
    }

    fn finish(&mut self, end: Timestamp) {
        for episode in std::mem::take(&mut self.episodes).finish(end) {
            self.fire(&episode.sensor, [episode.from, episode.to]);
        }
    }

    /// Those of the sensor, or with `per`, those of its zone.
    fn firings_of(&self, sensor: &Identity, profile: &Profile) -> Option<&Firings> {
        match &profile.per {
            Some(per) => self.firings.get(per.zone_of(sensor.zone.as_ref()?)?.as_str()),
            None => self.firings.get(sensor.name.as_str()),
        }
    }

    fn fire(&mut self, sensor: &Identity, span: [Timestamp; 2]) {
        let [from, to] = span.map(Timestamp::as_millisecond);
        let subject = sensor.as_zone().map_or(sensor.name.as_str(), |zone| zone.as_str());
        let firings = self.firings.entry(subject.to_owned()).or_default();
        firings.times += 1;
        match firings.spans.last_mut() {
            Some([_, end]) if from - *end <= self.resolution => *end = to,
            _ => firings.spans.push([from, to]),
        }
    }
}

fn sensor_charts(
    rehearsal: &Rehearsal,
    (sensor, attrs): &(Identity, AttrSet),
    clauses: &[(&'static str, &Clause)],
) -> Result<Vec<Chart>, archive::Error> {
    let Rehearsal { archive, settings, selection, .. } = rehearsal;
    let named = clauses.iter().fold(AttrSet::EMPTY, |all, (_, clause)| all.union(clause.named()));
    let shown = named.iter().filter(|attr| attrs.contains(*attr)).take(CHARTS_PER_SENSOR);
    let (sensors, attrs) = (Some(vec![sensor.name.clone()]), Some(shown.collect()));
    let selection = Selection { sensors, attrs, ..selection.clone() };
    let chart = |series: archive::Series| {
        let thresholds = clauses.iter().flat_map(|(key, clause)| {
            clause.thresholds(series.attr, &settings.schema).into_iter().map(|it| (*key, it))
        });
        let thresholds = thresholds.take(6).collect();
        Chart { series: Series::new(series, settings), sensor: sensor.name.clone(), thresholds }
    };
    let series = charts::read(archive, &selection, settings, CHART_COLUMNS)?;
    Ok(series.into_iter().map(chart).collect())
}

/// When a `while` entry was true of each of its sensors, found by rehearsing it as a profile.
fn witnesses(
    rehearsal: &mut Rehearsal,
    entry: &While,
    resolution: i64,
    is_wanted: impl Fn() -> bool,
) -> Result<Tally, archive::Error> {
    let alone = Profile {
        area: entry.area.clone(),
        per: None,
        when: entry.when.clone(),
        until: None,
        whiles: Box::default(),
        during: None,
        hold: Span::ZERO,
        repeat: None,
        notify: Notify::Changes,
        message: None,
        escalate: None,
        ..Profile::clone(&rehearsal.profile)
    };
    let profile = std::mem::replace(&mut rehearsal.profile, Arc::new(alone));
    let mut tally = Tally { resolution, ..Tally::default() };
    let preview = rehearsal.run(|notification| tally.add(notification), is_wanted);
    rehearsal.profile = profile;
    preview?.inspect(|preview| tally.finish(preview.end.wall));
    Ok(tally)
}

impl Firings {
    /// How many of its spans meet one of the other's.
    fn shared_with(&self, other: &Firings) -> usize {
        let meets =
            |[from, to]: &&[i64; 2]| other.spans.iter().any(|it| it[0] <= *to && *from <= it[1]);
        self.spans.iter().filter(meets).count()
    }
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
    rehearsal: &mut Rehearsal,
    people: &BTreeMap<String, Preferences>,
    is_wanted: impl Fn() -> bool,
) -> Result<Option<Outcome>, archive::Error> {
    let (profile, settings) = (&rehearsal.profile.clone(), &rehearsal.settings.clone());
    let window = charts::window(&rehearsal.selection);
    let resolution = (window[1] - window[0]) / i64::from(CHART_COLUMNS) / 2;
    let mut tally = Tally { resolution, ..Tally::default() };
    let preferences = |name: &str| people.get(name).cloned().unwrap_or_default();
    let mut messages = MessageCounter::with_preferences(settings, preferences);
    let count = |notification| {
        messages.add(&notification);
        tally.add(notification);
    };
    let Some(preview) = rehearsal.run(count, &is_wanted)? else { return Ok(None) };
    let sensors = &preview.sensors;
    tally.finish(preview.end.wall);

    let mut watched: Vec<_> = sensors
        .iter()
        .filter(|(sensor, _)| profile.area.has_local(&sensor.name, sensor.zone.as_ref()))
        .collect();
    watched.sort_by_cached_key(|(sensor, attrs)| {
        let times = tally.firings_of(sensor, profile).map(|firings| firings.times);
        (Reverse(times), !attrs.intersects(profile.when.named()), &sensor.name)
    });
    let until = profile.until.iter().map(|until| ("until", &**until));
    let clauses: Vec<_> = [("when", &*profile.when)].into_iter().chain(until).collect();
    watched.truncate(SENSORS_SHOWN);
    let mut shown = Vec::new();
    for sensor @ (identity, _) in watched {
        let firings = tally.firings_of(identity, profile).cloned().unwrap_or_default();
        let (zone, charts) = (identity.zone.clone(), sensor_charts(rehearsal, sensor, &clauses)?);
        shown.push(SensorCharts { sensor: identity.name.clone(), zone, firings, charts });
    }
    for entry in profile.whiles.iter().take(CHARTS_PER_SENSOR) {
        let candidates = Vec::from_iter(sensors.iter().filter(|(sensor, attrs)| {
            entry.area.has_local(&sensor.name, sensor.zone.as_ref())
                && attrs.intersects(entry.when.named())
        }));
        let held = match candidates.len() {
            0 | 1 => Tally::default(),
            _ => witnesses(rehearsal, entry, resolution, &is_wanted)?,
        };
        let mut drawn = BTreeMap::new();
        for SensorCharts { zone, firings, charts, .. } in &mut shown {
            let near = candidates.iter().filter(|it| !entry.same_zone || it.0.zone == *zone);
            let best = near.min_by_key(|(sensor, _)| {
                let held = held.firings.get(sensor.name.as_str());
                Reverse(held.map(|held| firings.shared_with(held)))
            });
            let Some(best) = best else { continue };
            let theirs = match drawn.entry(&best.0.name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(sensor_charts(rehearsal, best, &[("while", &entry.when)])?)
                }
            };
            charts.extend(theirs.iter().cloned());
        }
    }
    let is_partial = looks_elsewhere(profile) || preview.unheard > 0;
    let explanation =
        preview.gateway.view().explain(preview.end, profile.key.as_str(), SENSORS_SHOWN);
    let Some(explanation) = explanation else { return Ok(None) };
    Ok(Some(Outcome {
        is_partial,
        window,
        fired: tally.firings.len(),
        sensors: shown,
        latest: tally
            .latest
            .iter()
            .flat_map(|latest| serde_json::from_slice(&latest.json(settings)))
            .collect(),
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
    let permit = app.previews.clone().acquire_owned().await.map_err(|_| Error::Stopped)?;
    let prepared = app.handle.view(move |view| {
        let (profile, gateway, now) =
            (draft.read(view.config())?.profile, view.gateway(), view.now());
        // Only the live gateway knows of pauses and acknowledgements.
        let in_force =
            gateway.view().profile(profile.key.as_str()).filter(|live| **live == profile);
        let live =
            in_force.and_then(|live| gateway.view().explain(now, live.key.as_str(), SENSORS_SHOWN));
        let told = profile.steps().iter().map(|it| it.to.as_str()).chain([profile.key.occupant()]);
        let people = told.map(|name| (name.to_owned(), view.site().preferences(name))).collect();
        Ok((Rehearsal::new(view.archive(), gateway, profile, now.wall, now), people, live))
    });
    let (mut rehearsal, people, live) = prepared.await?.map_err(|errors: Vec<Remark>| {
        let messages: Vec<_> = errors.into_iter().map(|error| error.message).collect();
        Failure(StatusCode::UNPROCESSABLE_ENTITY, messages.join("\n"))
    })?;
    let Selection { since, until, .. } =
        period.selection(rehearsal.selection.since, &rehearsal.settings)?;
    (rehearsal.selection.since, rehearsal.selection.until) = (since, until);
    // A browser that has moved on hangs up, which drops `finished` and so ends the work.
    let ((finish, finished), profile) = (oneshot::channel(), rehearsal.profile.clone());
    tokio::task::spawn_blocking(move || {
        let begun = if period.has_own_start() { Ok(()) } else { rehearsal.skip_to_readings() };
        let outcome =
            begun.and_then(|()| rehearse(&mut rehearsal, &people, || !finish.is_closed()));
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
