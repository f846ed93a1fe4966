//! Backtesting: how often and how long each profile would have been raised.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::gateway::{Gateway, Identity, Kind, Notification};
use crate::profile::ProfileKey;
use crate::time::Span;

/// A stretch for which a profile was raised for one sensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub profile: ProfileKey,
    pub sensor: Arc<Identity>,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// Pairs each raising with its ending.
#[derive(Default)]
pub struct Episodes {
    open: foldhash::HashMap<(ProfileKey, Box<str>), Episode>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    pub raised: u64,
    pub reminders: u64,
    pub cleared: u64,
    pub lapsed: u64,
    pub matches: u64,
    /// How many alerts of other occupants were escalated to this one.
    pub escalated: u64,
    /// Added up over its sensors.
    #[serde(rename = "raised_seconds", serialize_with = "seconds")]
    pub total: Span,
    #[serde(rename = "longest_seconds", serialize_with = "seconds")]
    pub longest: Span,
}

#[derive(Default)]
pub struct Summary {
    episodes: Episodes,
    tallies: foldhash::HashMap<ProfileKey, Tally>,
}

fn seconds<S: serde::Serializer>(span: &Span, serializer: S) -> Result<S::Ok, S::Error> {
    crate::event::Milli(span.0).serialize(serializer)
}

impl Episodes {
    /// The episode that this notification ends, if it ends one.
    pub fn add(&mut self, notification: &Notification) -> Option<Episode> {
        let Notification { profile, sensor, time, kind, owner: None, .. } = notification else {
            return None;
        };
        let key = (profile.clone(), sensor.key());
        if *kind == Kind::Raised {
            self.open.insert(
                key,
                Episode {
                    profile: profile.clone(),
                    sensor: sensor.clone(),
                    from: *time,
                    to: *time,
                },
            );
            return None;
        }
        kind.is_ending()
            .then(|| self.open.remove(&key))?
            .map(|episode| Episode { to: *time, ..episode })
    }

    /// Those still open, ended at `end`.
    pub fn finish(self, end: Timestamp) -> impl Iterator<Item = Episode> {
        self.open.into_values().map(move |episode| Episode { to: end, ..episode })
    }
}

impl Tally {
    fn count(&mut self, episode: &Episode) {
        let length = episode.to.as_millisecond() - episode.from.as_millisecond();
        self.total = Span(self.total.0 + length);
        self.longest = self.longest.max(Span(length));
    }
}

impl Summary {
    pub fn add(&mut self, notification: &Notification) {
        let tally = self.tallies.entry(notification.profile.clone()).or_default();
        *match notification.kind {
            Kind::Raised => &mut tally.raised,
            Kind::Reminder => &mut tally.reminders,
            Kind::Escalated => &mut tally.escalated,
            Kind::Acknowledged => return,
            Kind::Cleared => &mut tally.cleared,
            Kind::Lapsed(_) => &mut tally.lapsed,
            Kind::Match => &mut tally.matches,
        } += 1;
        self.episodes.add(notification).inspect(|episode| tally.count(episode));
    }

    /// A tally for every profile, the silent ones too, and for each key that alerts were escalated
    /// to. What is still raised counts up to `end`.
    pub fn finish(mut self, gateway: &Gateway, end: Timestamp) -> BTreeMap<ProfileKey, Tally> {
        for episode in self.episodes.finish(end) {
            self.tallies.entry(episode.profile.clone()).or_default().count(&episode);
        }
        let silent = gateway.view().profiles().map(|it| (it.key.clone(), Tally::default()));
        let mut all = BTreeMap::from_iter(silent);
        all.extend(self.tallies);
        all
    }
}
