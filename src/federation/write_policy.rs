//! Which of this gateway's own reports are worth a write to the disk.
//!
//! A report that is stored with its reading before it is sent counts exactly once, whatever
//! crashes. But a commit for each report would wear out an SD card. So:
//!
//! - a report that a `notify = "every"` profile may match is always stored first;
//! - one that may raise or end an alert is stored first, unless its sensor is flapping, and
//!   otherwise when the sensor comes to rest, or within a minute;
//! - one that only brings values up to date is not stored.
//!
//! A report that goes out unstored says so. If it makes a notification, the gateway that notified
//! asks for it to be saved. Writes therefore follow notifications and time, not readings.

use std::collections::BTreeSet;

use super::collections::Map;
use super::table::Significance;
use crate::allowance::{Allowance, Rate};
use crate::time::{Span, Tick};

/// The longest that a report, or the sensor's state behind it, waits for its write.
const MAX_DELAY: Span = Span::minutes(1);
/// A flapping sensor has come to rest when it has been quiet for this long.
const AT_REST_AFTER: Span = Span::seconds(3);
/// The writes that one sensor may cause before it counts as flapping.
const OF_A_SENSOR: Rate = Rate { per_day: 720, burst: 4 };
/// The same for all sensors together on flooded links, where any change may be a crossing.
const ON_FLOODED_LINKS: Rate = Rate { per_day: 720, burst: 8 };
/// The writes that store at once where flapping sensors came to rest.
const AT_REST: Rate = Rate { per_day: 360, burst: 4 };
/// How many more writes a sensor is allowed after one of its reports made a notification.
const NOTIFICATION_CREDIT: u32 = 16;

#[derive(Default)]
pub(super) struct WritePolicy {
    /// Only the sensors that have caused a write lately are here.
    sensors: Map<Box<str>, SensorWrites>,
    flooded: Allowance,
    /// The sensors whose state must go into the next write.
    deferred: BTreeSet<Box<str>>,
    due: Option<Tick>,
    /// When those sensors count as having come to rest, unless one reports again.
    rests_at: Option<Tick>,
    at_rest: Allowance,
}

#[derive(Default)]
struct SensorWrites {
    allowance: Allowance,
    /// The writes that its notifications have earned.
    credit: u32,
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
            self.rests_at = Some(now + AT_REST_AFTER);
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
        self.due.into_iter().chain(self.rests_at).min()
    }

    /// If a write is due, the sensors whose state goes into it.
    pub fn take_due(&mut self, now: Tick) -> Option<BTreeSet<Box<str>>> {
        let is_at_rest = self.rests_at.take_if(|at| *at <= now).is_some();
        let is_due = self.due.is_some_and(|due| due <= now)
            || is_at_rest && self.at_rest.try_spend(now, AT_REST, 1);
        is_due.then(|| {
            (self.due, self.rests_at) = (None, None);
            std::mem::take(&mut self.deferred)
        })
    }

    fn save_now(&mut self, now: Tick, sensor: &str) {
        self.deferred.insert(sensor.into());
        self.due = Some(now);
    }

    fn spend(&mut self, now: Tick, sensor: &str, is_flooded: bool) -> bool {
        let mut own = match self.sensors.get_mut(sensor) {
            Some(writes) if writes.credit > 0 => {
                writes.credit -= 1;
                return true;
            }
            known => known.map(|writes| writes.allowance).unwrap_or_default(),
        };
        if !own.try_spend(now, OF_A_SENSOR, 1)
            || is_flooded && !self.flooded.try_spend(now, ON_FLOODED_LINKS, 1)
        {
            return false;
        }
        // Pruning only when the map would grow keeps its cost constant for each write.
        if self.sensors.len() == self.sensors.capacity() {
            self.sensors.retain(|_, it| it.credit > 0 || !it.allowance.is_full(now, OF_A_SENSOR));
        }
        self.sensors.entry(sensor.into()).or_default().allowance = own;
        true
    }
}
