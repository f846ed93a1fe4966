//! The last day of each sensor's events, in bounded memory, for charts and previews.
//!
//! Each sensor has an equal share of the memory. Within it every event is kept exactly; past it,
//! [`thin`] says which stay. Tracks are shared and copied on writing, so another thread can read
//! them for as long as it likes without holding up the gateway.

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
use crate::gateway::{Gateway, Settings};
use crate::time::{Now, Span, Tick};
use row::{Cause, Row};

const WINDOW: Span = Span::hours(24);
/// With less than this each, further sensors get no history.
const MIN_SHARE: usize = 1 << 10;
/// This bounds the time that thinning one track takes.
const MAX_SHARE: usize = 128 << 10;

pub struct History {
    schema: Arc<Schema>,
    stale_after: Span,
    began: Tick,
    tracks: foldhash::HashMap<Box<str>, Arc<Track>>,
    limit: usize,
    size: usize,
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

    pub fn unplugged(&mut self, now: Now, sensor: &Name) {
        self.row = Row { at: now.tick, cause: Cause::Unplugged, ..Row::default() };
        self.push_row(sensor);
    }

    /// Drops the sensors that the gateway has forgotten, and begins a track for those that it knows
    /// from the store or the configuration alone.
    pub fn follow(&mut self, now: Now, gateway: &Gateway) {
        let forgotten = self.tracks.extract_if(|sensor, _| !gateway.has_sensor(sensor));
        self.size -= forgotten.map(|(_, track)| track.size()).sum::<usize>();
        for (sensor, _) in gateway.roster().filter(|(sensor, _)| sensor.gateway.is_none()) {
            if self.has_room() && !self.tracks.contains_key(sensor.name.as_str()) {
                gateway.recap(now, &sensor.name).inspect(|event| self.add(now, event));
            }
        }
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
        // New sensors have made the shares smaller, also of those that have not spoken since.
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
