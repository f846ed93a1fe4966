//! The story of one alert, from the log: who was told, whether it reached them, and who took it.

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use axum::extract::{Query, State};
use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::log::{Log, read};
use super::{Answer, App};
use crate::gateway::{AlertId, RaisedView};
use crate::io::store::{Passed, read_log, read_log_backwards};
use crate::log;
use crate::profile::ProfileKey;

/// How long a story's beginning is looked for.
const FOLLOW_FOR: Duration = Duration::from_secs(5);
/// Deliveries are looked for until this long after an alert has ended.
const AFTERMATH: SignedDuration = SignedDuration::from_hours(24);
const MAX_STORY_ENTRIES: usize = 300;

#[derive(Deserialize)]
pub(super) struct Incident {
    profile: ProfileKey,
    alert: AlertId,
    /// By its key. An alert about a zone has none.
    sensor: Option<String>,
    /// Any moment from its raising to its ending.
    at: Timestamp,
}

#[derive(Serialize)]
pub(super) struct Story {
    /// Oldest first. Of very many, these are the first and the last.
    entries: Vec<Value>,
    left_out: usize,
    /// `None` unless it is still raised.
    raised: Option<RaisedView>,
}

impl Incident {
    fn query(&self) -> log::Query {
        let (profiles, sensors) = (vec![self.profile.id().into()], self.sensor.iter().cloned());
        log::Query { profiles, sensors: sensors.collect(), ..log::Query::default() }
    }

    /// The occupants of one table share an alert, and each is told of it. This is one's part.
    fn has(&self, entry: &Value) -> bool {
        let is_theirs = |key| entry[key] == self.profile.occupant();
        entry["alert"] == self.alert.to_string() && (is_theirs("occupant") || is_theirs("owner"))
    }

    /// When it was raised, or the earliest that can be found of it.
    fn beginning(&self, Log { state_dir, tail }: &Log) -> io::Result<Timestamp> {
        let until = self.at.checked_add(SignedDuration::from_secs(2)).ok();
        let query = log::Query { until, words: vec![self.alert.to_string()], ..self.query() };
        let (began, mut first) = (Instant::now(), self.at);
        read_log_backwards(state_dir, tail, &query, |step| {
            let mut is_found = false;
            if let Passed::Line(line) = step
                && let Ok(entry) = serde_json::from_str::<Value>(line)
            {
                first = time_of(&entry).map_or(first, |time| time.min(first));
                is_found = entry["kind"] == "raised";
            }
            match is_found || began.elapsed() > FOLLOW_FOR {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        Ok(first)
    }

    fn story(&self, log: &Log) -> io::Result<Story> {
        let mut story = Story { entries: Vec::new(), left_out: 0, raised: None };
        let (mut since, mut end) = (self.beginning(log)?, Timestamp::now());
        let mut told = HashSet::default();
        // A day at a time, as its end is not known before it is found.
        while since <= end {
            let Some(until) = next_midnight(since) else { break };
            let query = log::Query { since: Some(since), until: Some(until), ..self.query() };
            read_log(&log.state_dir, &log.tail, &query, |line| {
                let entry = serde_json::from_str::<Value>(line)?;
                let id = entry["id"].as_str().map(str::to_owned);
                if self.has(&entry) {
                    told.extend(id);
                } else if !id.is_some_and(|id| told.contains(&id)) {
                    return Ok(());
                }
                if matches!(entry["kind"].as_str(), Some("cleared" | "lapsed")) {
                    let last = time_of(&entry).and_then(|it| it.checked_add(AFTERMATH).ok());
                    end = last.map_or(end, |last| last.min(end));
                }
                story.add(entry);
                Ok(())
            })?;
            since = until;
        }
        Ok(story)
    }
}

impl Story {
    fn add(&mut self, entry: Value) {
        if self.entries.len() == MAX_STORY_ENTRIES {
            self.entries.remove(MAX_STORY_ENTRIES / 2);
            self.left_out += 1;
        }
        self.entries.push(entry);
    }
}

fn time_of(entry: &Value) -> Option<Timestamp> {
    entry["time"].as_str()?.parse().ok()
}

/// Of UTC, at which the log begins another file.
fn next_midnight(time: Timestamp) -> Option<Timestamp> {
    const DAY: i64 = 86_400;
    Timestamp::from_second((time.as_second().div_euclid(DAY) + 1) * DAY).ok()
}

pub(super) async fn story(
    State(app): State<App>,
    Query(incident): Query<Incident>,
) -> Answer<Story> {
    let (key, alert) = (incident.profile.clone(), incident.alert);
    let raised = app.handle.view(move |it| it.gateway().view().find_alert(it.now(), &key, alert));
    let raised = raised.await?;
    read(&app, move |log| Ok(Story { raised, ..incident.story(&log)? })).await
}
