//! Which of this gateway's own reports are worth a write to the disk.
//!
//! A report that is stored with its reading before it is sent counts exactly once, whatever
//! crashes. But a commit for each report would wear out an SD card. So:
//!
//! - a report that a `notify = "every"` profile may match is always stored first;
//! - one that may raise or end an alert is stored first, unless its sensor is flapping, and
//!   otherwise within a minute;
//! - one that only brings values up to date is not stored.
//!
//! A report that goes out unstored says so. If it makes a notification, the gateway that notified
//! asks for it to be saved. Writes therefore follow notifications and time, not readings.

use std::collections::BTreeSet;

use super::collections::Map;
use super::table::Significance;
use crate::time::{Span, Tick};

/// The longest that a report, or the sensor's state behind it, waits for its write.
const MAX_DELAY: Span = Span::minutes(1);
/// An allowance of writes grows by one in this time.
const REFILL: Span = Span::minutes(2);
/// How many writes in a row a sensor may cause before it counts as flapping.
const SENSOR_BURST: i64 = 4;
/// The same for all sensors together on flooded links, where any change may be a crossing.
const FLOODED_BURST: i64 = 8;
/// How many more writes a sensor is allowed after one of its reports made a notification.
const NOTIFICATION_CREDIT: u32 = 16;

#[derive(Default)]
pub(super) struct WritePolicy {
    /// Only the sensors that have caused a write lately are here.
    sensors: Map<Box<str>, Allowance>,
    flooded: Allowance,
    /// The sensors whose state must go into the next write.
    deferred: BTreeSet<Box<str>>,
    due: Option<Tick>,
}

/// A token bucket.
#[derive(Default)]
struct Allowance {
    /// When it will be full again; `None` if it has never been used.
    full_at: Option<Tick>,
    credit: u32,
}

impl Allowance {
    fn has_room(&self, now: Tick, burst: i64) -> bool {
        self.full_at.is_none_or(|full_at| full_at - now <= Span(REFILL.0 * (burst - 1)))
    }

    fn spend(&mut self, now: Tick) {
        self.full_at = Some(self.full_at.map_or(now, |full_at| full_at.max(now)) + REFILL);
    }
}

impl WritePolicy {
    /// Decides on a sensor's report, and returns whether it is stored before it is sent.
    pub fn stores_first(&mut self, now: Tick, sensor: &str, significance: Significance) -> bool {
        let is_stored = match significance {
            Significance::Refresh => false,
            Significance::Drift | Significance::Switch => self.spend(now, sensor, true),
            Significance::Crossing => self.spend(now, sensor, false),
            Significance::Match => true,
        };
        if is_stored {
            self.save_now(now, sensor);
        } else if significance >= Significance::Switch {
            self.deferred.insert(sensor.into());
            self.write_soon(now);
        }
        is_stored
    }

    /// An unstored report of this sensor has made a notification at another gateway.
    pub fn notified(&mut self, now: Tick, sensor: &str) {
        self.sensors.entry(sensor.into()).or_default().credit = NOTIFICATION_CREDIT;
        self.save_now(now, sensor);
    }

    /// Makes sure that there is a write within [`MAX_DELAY`].
    pub fn write_soon(&mut self, now: Tick) {
        self.due.get_or_insert(now + MAX_DELAY);
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.due
    }

    /// If a write is due, the sensors whose state goes into it.
    pub fn take_due(&mut self, now: Tick) -> Option<BTreeSet<Box<str>>> {
        self.due.take_if(|due| *due <= now)?;
        Some(std::mem::take(&mut self.deferred))
    }

    fn save_now(&mut self, now: Tick, sensor: &str) {
        self.deferred.insert(sensor.into());
        self.due = Some(now);
    }

    fn spend(&mut self, now: Tick, sensor: &str, is_flooded: bool) -> bool {
        let may_spend = !is_flooded || self.flooded.has_room(now, FLOODED_BURST);
        match self.sensors.get_mut(sensor) {
            Some(allowance) if allowance.credit > 0 => {
                allowance.credit -= 1;
                return true;
            }
            Some(allowance) if !allowance.has_room(now, SENSOR_BURST) => return false,
            _ if !may_spend => return false,
            _ => (),
        }
        // Pruning only when the map would grow keeps its cost constant for each write.
        if self.sensors.len() == self.sensors.capacity() {
            self.sensors.retain(|_, it| it.credit > 0 || it.full_at > Some(now));
        }
        self.sensors.entry(sensor.into()).or_default().spend(now);
        if is_flooded {
            self.flooded.spend(now);
        }
        true
    }
}
