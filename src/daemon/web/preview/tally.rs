//! Summing up the notifications of a preview.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use crate::archive::Selection;
use crate::daemon::web::charts::{CHART_COLUMNS, window};
use crate::gateway::{Identity, Kind, Notification};
use crate::site::Episodes;

const NOTIFICATIONS_SHOWN: usize = 8;

#[derive(Default)]
pub(super) struct Tally {
    /// Spans that are at most this many milliseconds apart are joined.
    resolution: i64,
    episodes: Episodes,
    /// Notifications by kind.
    pub counts: BTreeMap<&'static str, u64>,
    /// By [`label`].
    pub firings: foldhash::HashMap<String, Firings>,
    /// The newest first.
    pub latest: VecDeque<Notification>,
}

/// How often, and when, a profile fired for one sensor or zone.
#[derive(Clone, Default, Serialize)]
pub(super) struct Firings {
    pub times: u64,
    /// Spans too close to tell apart on a chart are joined.
    spans: Vec<[i64; 2]>,
}

/// The name of a sensor, or of a zone.
pub(super) fn label(subject: &Identity) -> &str {
    subject.as_zone().map_or(subject.name.as_str(), |zone| zone.as_str())
}

impl Tally {
    pub fn new(selection: &Selection) -> Tally {
        let [from, to] = window(selection);
        Tally { resolution: (to - from) / i64::from(CHART_COLUMNS) / 2, ..Tally::default() }
    }

    pub fn add(&mut self, notification: Notification) {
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

    /// Counts the alerts that are still raised at `end`.
    pub fn finish(&mut self, end: Timestamp) {
        for episode in std::mem::take(&mut self.episodes).finish(end) {
            self.fire(&episode.sensor, [episode.from, episode.to]);
        }
    }

    pub fn of(&self, subject: &Identity) -> Option<&Firings> {
        self.firings.get(label(subject))
    }

    fn fire(&mut self, subject: &Identity, span: [Timestamp; 2]) {
        let [from, to] = span.map(Timestamp::as_millisecond);
        let firings = self.firings.entry(label(subject).to_owned()).or_default();
        firings.times += 1;
        match firings.spans.last_mut() {
            Some([_, end]) if from - *end <= self.resolution => *end = to,
            _ => firings.spans.push([from, to]),
        }
    }
}

impl Firings {
    /// How many of its spans meet one of the other's.
    pub fn shared_with(&self, other: &Firings) -> usize {
        let meets =
            |[from, to]: &&[i64; 2]| other.spans.iter().any(|it| it[0] <= *to && *from <= it[1]);
        self.spans.iter().filter(meets).count()
    }
}
