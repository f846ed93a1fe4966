//! What a profile would have done: a gateway of its own, fed the history.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::WINDOW;
use super::row::{Cause, Row};
use super::series::Window;
use super::track::Track;
use crate::event::{AttrSet, Event};
use crate::gateway::{Gateway, Identity, Notification, Settings};
use crate::profile::Profile;
use crate::time::{Now, Span, Tick};

/// `repeat = "1s"` on a whole building would otherwise keep a preview busy for minutes.
const MAX_NOTIFICATIONS: u64 = 1_000_000;
/// How many rows are replayed between two checks of whether the result is still wanted.
const ROWS_PER_CHECK: u32 = 4096;

/// All that a preview needs, detached from the running gateway.
pub struct Rehearsal {
    pub settings: Settings,
    pub profile: Arc<Profile>,
    pub window: Window,
    /// The sensors in any of the profile's scopes, each in the zone where it is now.
    pub sensors: Vec<(Arc<Identity>, Arc<Track>)>,
    /// How many more there are, of which no history is kept.
    pub untracked: usize,
}

pub struct Preview {
    /// In the state in which the history left it.
    pub gateway: Gateway,
    /// The end of the window, or earlier if there were too many notifications.
    pub end: Now,
    /// The longest time for which readings were left out; zero if the preview is exact.
    pub coarsest: Span,
    /// How many sensors' history begins late, for want of room.
    pub shortened: usize,
}

/// The gateway of a preview, and where its notifications go.
struct Replay<'a, F> {
    gateway: Gateway,
    rehearsal: &'a Rehearsal,
    is_in_force: bool,
    reached: Tick,
    notified: u64,
    notify: F,
}

impl<F: FnMut(Notification)> Replay<'_, F> {
    /// Lets time pass a timer at a time, so that notifications cannot pile up. Returns false once
    /// there have been too many.
    fn wait_until(&mut self, until: Tick) -> bool {
        let Rehearsal { window: Window { from, now }, profile, .. } = self.rehearsal;
        if !self.is_in_force && until > *from {
            self.put_in_force(now.at(*from), profile);
        }
        loop {
            for notification in self.gateway.notifications() {
                self.notified += 1;
                (self.notify)(notification);
            }
            if self.notified >= MAX_NOTIFICATIONS {
                return false;
            }
            let due = self.gateway.next_due().filter(|due| *due <= until);
            self.reached = due.unwrap_or(until);
            let Some(due) = due else { return true };
            self.gateway.advance(now.at(due));
        }
    }

    fn put_in_force(&mut self, now: Now, profile: &Arc<Profile>) {
        self.gateway.edit_profiles(now, &[], [profile.clone()]);
        self.is_in_force = true;
    }

    fn play(&mut self, row: &Row, event: &mut Event) {
        let now = self.rehearsal.window.now.at(row.at);
        let Some(origin) = row.cause.origin() else {
            return self.gateway.unplugged(now, &event.sensor);
        };
        let is_before_omission = row.is_before_omission && row.cause == Cause::Live;
        event.stale_after = Some(if is_before_omission { WINDOW } else { row.stale_after });
        (event.origin, event.unknown) = (origin, row.unknown);
        event.values.clear();
        for (attr, value) in &row.values {
            event.values.set(*attr, value.clone());
        }
        self.gateway.apply(now, event);
    }
}

impl Rehearsal {
    /// The attributes that can make a difference.
    fn wanted(&self) -> AttrSet {
        let named = self.profile.whiles.iter().map(|entry| entry.when.named());
        let named = named.fold(self.profile.shown_attrs(), AttrSet::union);
        // Whether a sensor is faulty depends on all of its values.
        if named.intersects(AttrSet::HEALTH) { AttrSet::ALL } else { named }
    }

    /// Runs the profile as if it had been saved at the start of the window. `None` if it was given
    /// up because `is_wanted` said no.
    pub fn run(
        &self,
        notify: impl FnMut(Notification),
        is_wanted: impl Fn() -> bool,
    ) -> Option<Preview> {
        let (Window { from, now }, wanted) = (self.window, self.wanted());
        // For each sensor: its rows, its name, and its zone until its first reading has carried that.
        let mut readers = Vec::with_capacity(self.sensors.len());
        let mut queue = BinaryHeap::new();
        for (sensor, track) in &self.sensors {
            let mut reader = track.reader(&self.settings.schema, wanted);
            queue.extend(reader.advance().map(|row| Reverse((row.at, readers.len()))));
            readers.push((reader, &sensor.name, sensor.zone.as_ref()));
        }
        let reached = queue.peek().map_or(from, |Reverse((first, _))| from.min(*first));
        let mut gateway = Gateway::new(self.settings.clone(), 0, now.at(reached));
        gateway.omit_readings();
        let mut replay =
            Replay { gateway, rehearsal: self, is_in_force: false, reached, notified: 0, notify };

        let (mut coarsest, mut rows) = (Span::ZERO, 0);
        let mut event = Event::new(self.settings.id.clone());
        while let Some(mut next) = queue.peek_mut() {
            let Reverse((at, index)) = *next;
            rows += 1;
            if rows % ROWS_PER_CHECK == 0 && !is_wanted() {
                return None;
            }
            if !replay.wait_until(at) {
                break;
            }
            let (reader, name, zone) = &mut readers[index];
            event.sensor.clone_from(name);
            event.zone = zone.take_if(|_| reader.row.cause == Cause::Live).or(*zone).cloned();
            replay.play(&reader.row, &mut event);
            let is_before_omission = reader.row.is_before_omission;
            match reader.advance() {
                Some(row) => {
                    coarsest =
                        coarsest.max(if is_before_omission { row.at - at } else { Span::ZERO });
                    *next = Reverse((row.at, index));
                }
                None => _ = PeekMut::pop(next),
            }
        }
        if !replay.is_in_force {
            replay.put_in_force(now.at(from), &self.profile);
        }
        replay.wait_until(now.tick);
        let shortened = self.sensors.iter().filter(|(_, track)| track.cut_at() > Some(from));
        let (end, shortened) = (now.at(replay.reached), shortened.count());
        Some(Preview { gateway: replay.gateway, end, coarsest, shortened })
    }
}
