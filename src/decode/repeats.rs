//! Telling a new measurement from another copy of the last one.

use std::hash::{BuildHasher, Hash, Hasher};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::formats::Repeats;
use super::reading::Reading;
use super::timestamp;
use crate::event::{Edition, Event, Origin};
use crate::time::{Now, Span, Tick};

/// What is remembered of a sensor's last measurement: its hash, and when that came.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastMeasurement(Option<(u64, Tick)>);

impl LastMeasurement {
    /// Whether the reading is a copy to be dropped. A cached state stays, as a last known value.
    #[inline]
    pub fn is_repeat(
        &mut self,
        repeats: Repeats,
        now: Now,
        reading: &mut Reading,
        zone: &TimeZone,
    ) -> bool {
        let Some(stamp) = reading.stamp else { return false };
        match repeats {
            Repeats::Never => false,
            Repeats::Within(span) => self.is_radio_copy(now.tick, stamp, &reading.event, span),
            Repeats::FromCache => {
                self.mark_if_cached(now, stamp, reading, zone);
                false
            }
        }
    }

    fn is_radio_copy(&mut self, now: Tick, stamp: u64, event: &Event, within: Span) -> bool {
        let hash = stamp ^ hash_of_values(event);
        if self.0.is_some_and(|(last, then)| last == hash && (now - then).0.abs() < within.0) {
            return true;
        }
        if event.origin == Origin::Live {
            self.0 = Some((hash, now));
        }
        false
    }

    fn mark_if_cached(&mut self, now: Now, stamp: u64, reading: &mut Reading, zone: &TimeZone) {
        // The bridge's clock may be wrong, so it is asked only until the stamp can be seen to move.
        let is_old = |time: Timestamp| now.tick - now.tick_of(time) > Span::minutes(10);
        let is_cached = match self.0.replace((stamp, now.tick)) {
            Some((last, _)) => last == stamp,
            None => timestamp::device_time(&reading.time, zone).is_some_and(is_old),
        };
        if is_cached && reading.event.origin == Origin::Live {
            // The values may still be new: the bridge itself ends an occupancy after a timeout.
            (reading.event.origin, reading.event.edition) = (Origin::LastKnown, Edition::Latest);
        }
    }
}

fn hash_of_values(event: &Event) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    event.values.iter().for_each(|(attr, value)| (attr, value.key()).hash(&mut hasher));
    event.unknown.hash(&mut hasher);
    hasher.finish()
}
