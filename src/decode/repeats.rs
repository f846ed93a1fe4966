//! Telling a new measurement from another copy of the last one.

use std::hash::{BuildHasher, Hash, Hasher};

use jiff::tz::TimeZone;

use super::formats::Repeats;
use super::reading::Reading;
use super::timestamp;
use crate::event::{AttrSet, Event, Origin, RetainedVersion};
use crate::time::{Now, Span, Tick};

/// What is remembered of a sensor's last measurement.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastMeasurement(Option<Measurement>);

#[derive(Clone, Copy, Debug)]
struct Measurement {
    /// A hash of its stamp, its values or both, as [`Repeats`] requires.
    hash: u64,
    made: Tick,
    /// As [`Reading::cache_resends`], when it last came.
    cache_resends: u32,
}

impl LastMeasurement {
    /// Whether the reading is a radio's copy, which is to be dropped. A cached state becomes a last
    /// known value, and loses its values once they are older than `stale_after`.
    #[inline]
    pub fn is_repeat(
        &mut self,
        repeats: Repeats,
        now: Now,
        reading: &mut Reading,
        zone: &TimeZone,
        stale_after: impl Fn() -> Span,
    ) -> bool {
        match (repeats, reading.stamp, reading.cache_resends) {
            (Repeats::Within(span), Some(stamp), _) => {
                self.is_radio_copy(now.tick, stamp, &reading.event, span)
            }
            (Repeats::FromCache, Some(stamp), _) => {
                if let Some(age) = self.age_if_cached(now, stamp, &reading.time, zone) {
                    mark_cached(&mut reading.event);
                    if age > stale_after() {
                        reading.event.values.clear();
                        reading.event.unknown = AttrSet::EMPTY;
                    }
                }
                false
            }
            (Repeats::FromCache, None, Some(resends)) => {
                if self.is_resent(now.tick, resends, &reading.event) {
                    mark_cached(&mut reading.event);
                }
                false
            }
            _ => false,
        }
    }

    fn is_radio_copy(&mut self, now: Tick, stamp: u64, event: &Event, within: Span) -> bool {
        let hash = stamp ^ hash_of_values(event);
        if self.0.is_some_and(|last| last.hash == hash && (now - last.made).0.abs() < within.0) {
            return true;
        }
        if event.origin == Origin::Live {
            self.0 = Some(Measurement { hash, made: now, cache_resends: 0 });
        }
        false
    }

    /// The bridge's clock may be wrong, so `time` counts only until the stamp is seen to move.
    fn age_if_cached(&mut self, now: Now, stamp: u64, time: &str, zone: &TimeZone) -> Option<Span> {
        let is_old = |made: &Tick| now.tick - *made > Span::minutes(10);
        let made_earlier = match self.0 {
            Some(last) => (last.hash == stamp).then_some(last.made),
            None => timestamp::device_time(time, zone).map(|time| now.tick_of(time)).filter(is_old),
        };
        let made = made_earlier.unwrap_or(now.tick);
        self.0 = Some(Measurement { hash: stamp, made, cache_resends: 0 });
        made_earlier.map(|made| now.tick - made)
    }

    /// Whether this is the sensor's first state since the bridge began to send its cache again, and
    /// is not known to differ from the last.
    fn is_resent(&mut self, now: Tick, cache_resends: u32, event: &Event) -> bool {
        let hash = hash_of_values(event);
        match self.0.replace(Measurement { hash, made: now, cache_resends }) {
            Some(last) => last.cache_resends != cache_resends && last.hash == hash,
            None => cache_resends > 0,
        }
    }
}

fn mark_cached(event: &mut Event) {
    if event.origin == Origin::Live {
        // The values may still be new: the bridge itself ends an occupancy after a timeout.
        (event.origin, event.retained_version) = (Origin::LastKnown, RetainedVersion::Latest);
    }
}

fn hash_of_values(event: &Event) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    event.values.iter().for_each(|(attr, value)| (attr, value.key()).hash(&mut hasher));
    event.unknown.hash(&mut hasher);
    hasher.finish()
}
