//! The last day of each sensor's events, in bounded memory, for charts and previews.
//!
//! Each sensor has an equal share of the memory. Its *track* keeps every event while that fits,
//! and is then [`thin`]ned. Tracks are copied on writing, so another thread can read them for as
//! long as it likes without holding up the gateway.

mod preview;
mod row;
mod series;
#[cfg(test)]
mod tests;
mod thin;
mod track;

use std::sync::Arc;

pub use preview::{Preview, Rehearsal};
pub use series::{Point, Window};
pub use track::Track;

use crate::event::{Event, Name, Schema};
use crate::gateway::{Change, ChangeStream, Gateway, Happening, Settings};
use crate::profile::Profile;
use crate::time::{Now, Span, Tick};
use row::{Cause, Row};

const WINDOW: Span = Span::hours(24);
/// The fewest bytes for one sensor. Sensors that would bring the shares below it get no history.
const MIN_SHARE: usize = 1 << 10;
/// The most bytes for one sensor, which bounds the time that thinning its track takes.
const MAX_SHARE: usize = 128 << 10;

pub struct History {
    schema: Arc<Schema>,
    stale_after: Span,
    began: Tick,
    tracks: foldhash::HashMap<Box<str>, Arc<Track>>,
    limit: usize,
    size: usize,
    /// Buffers that are kept, so that adding an event allocates nothing.
    row: Row,
    scratch: Vec<u8>,
}

impl History {
    /// A history of at most `limit` bytes.
    pub fn new(settings: &Settings, limit: usize, now: Now) -> History {
        let (schema, stale_after) = (settings.schema.clone(), settings.stale_after);
        let (tracks, size, row, scratch) = Default::default();
        History { schema, stale_after, began: now.tick, tracks, limit, size, row, scratch }
    }

    /// The bytes in use.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The time that it covers.
    pub fn window(&self, now: Now) -> Window {
        Window { from: self.began.max(now.tick - WINDOW), now }
    }

    pub fn track(&self, sensor: &str) -> Option<&Arc<Track>> {
        self.tracks.get(sensor)
    }

    pub fn add(&mut self, now: Now, event: &Event) {
        self.row.fill(now.tick, event, self.stale_after);
        self.push_row(&event.sensor);
    }

    fn unplugged(&mut self, now: Now, sensor: &Name) {
        self.row = Row { at: now.tick, cause: Cause::Unplugged, ..Row::default() };
        self.push_row(sensor);
    }

    /// Records the events of this gateway's own sensors, and forgets the sensors that it retires.
    pub fn follow(&mut self, now: Now, changes: &ChangeStream, gateway: &Gateway) {
        let mut added = Vec::new();
        for change in changes.iter() {
            match change {
                Change::Reading(reading) if reading.sensor.gateway.is_none() => {
                    self.add(reading.at, &reading.event);
                }
                Change::Sensor(change) if change.sensor.gateway.is_none() => match change.what {
                    Happening::Added => added.push(&change.sensor.name),
                    Happening::Unplugged => self.unplugged(change.at, &change.sensor.name),
                    Happening::Retired => self.remove(&change.sensor.name),
                    _ => (),
                },
                _ => (),
            }
        }
        if !Arc::ptr_eq(&self.schema, &gateway.settings().schema) {
            self.follow_schema(now, gateway);
        }
        added.into_iter().for_each(|sensor| self.begin_track(now, gateway, sensor));
    }

    /// Rows do not say of what type their values are, so the history begins anew if an attribute's
    /// values no longer mean what they did.
    fn follow_schema(&mut self, now: Now, gateway: &Gateway) {
        let earlier = std::mem::replace(&mut self.schema, gateway.settings().schema.clone());
        if !self.schema.invalidated_since(&earlier).is_empty() {
            *self = History::new(gateway.settings(), self.limit, now);
            let local = gateway.view().roster().filter(|(sensor, _)| sensor.is_local());
            local.for_each(|(sensor, _)| self.begin_track(now, gateway, &sensor.name));
        }
    }

    /// A sensor from the store or the configuration has sent no event, so its track begins with the
    /// state that the gateway has for it.
    fn begin_track(&mut self, now: Now, gateway: &Gateway, sensor: &Name) {
        if self.has_room() && !self.tracks.contains_key(sensor.as_str()) {
            gateway.view().recap(now, sensor).inspect(|event| self.add(now, event));
        }
    }

    fn remove(&mut self, sensor: &str) {
        self.size -= self.tracks.remove(sensor).map_or(0, |track| track.size());
    }

    /// Detaches all that a preview of `profile` needs.
    pub fn rehearsal(&self, now: Now, gateway: &Gateway, profile: Arc<Profile>) -> Rehearsal {
        let (mut sensors, mut untracked) = (Vec::new(), 0);
        for sensor in gateway.view().sensors_in(profile.areas()) {
            match self.track(&sensor.name).filter(|_| sensor.gateway.is_none()) {
                Some(track) => sensors.push((sensor.clone(), track.clone())),
                None => untracked += 1,
            }
        }
        let (settings, window) = (gateway.settings().clone(), self.window(now));
        Rehearsal { settings, profile, window, sensors, untracked }
    }

    fn has_room(&self) -> bool {
        self.tracks.len() < self.limit / MIN_SHARE
    }

    fn push_row(&mut self, sensor: &str) {
        let now = self.row.at;
        if !self.tracks.contains_key(sensor) && self.has_room() {
            let track = Track::new(now);
            self.size += track.size();
            self.tracks.insert(sensor.into(), Arc::new(track));
        }
        let share = (self.limit / self.tracks.len().max(1)).min(MAX_SHARE);
        let Some(track) = self.tracks.get_mut(sensor) else { return };
        change(track, &mut self.size, |track| {
            track.push(&self.row, &mut self.scratch);
            track.fit(now, share, &self.schema);
        });
        // Each new sensor makes the shares smaller, so other tracks may now be over theirs.
        while self.size > self.limit
            && let Some(track) = self.tracks.values_mut().find(|track| track.size() > share)
        {
            change(track, &mut self.size, |track| track.fit(now, share, &self.schema));
        }
    }
}

/// Changes a track, and keeps the `total` of all sizes right.
fn change(track: &mut Arc<Track>, total: &mut usize, change: impl FnOnce(&mut Track)) {
    *total -= track.size();
    change(Arc::make_mut(track));
    *total += track.size();
}
