//! When the clocks go back, an hour of local times occurs twice. The order of a file's rows tells
//! which of the two a row is in. All times here are microseconds since 1970.

use super::packed::PlaceId;

const HOUR: i64 = 3_600_000_000;
/// How far a row may be behind the latest one in a file that is sorted by time, since the clocks
/// of sensors differ a little.
const CLOCK_SLACK: i64 = 120_000_000;

/// What the local times of a file have been so far.
#[derive(Debug, Default)]
pub(super) struct RepeatedHour {
    /// By [`PlaceId`].
    sensors: Vec<SensorTimes>,
    latest: Option<i64>,
    /// Whether the rows have shown that they are not sorted by time across sensors.
    is_unsorted: bool,
}

/// How one sensor's times have moved from row to row.
#[derive(Clone, Debug, Default)]
struct SensorTimes {
    last: Option<i64>,
    /// The last change of time. It is negative in a file that has its newest row first.
    step: i64,
    has_equal_times: bool,
}

impl RepeatedHour {
    /// Picks one of the two moments that a row's local time can be. Every local time of the file
    /// must pass through here; outside the repeated hour, `first` and `second` are equal.
    #[inline]
    pub fn choose(&mut self, place: PlaceId, first: i64, second: i64) -> i64 {
        if self.sensors.len() <= place.index() {
            self.sensors.resize(place.index() + 1, SensorTimes::default());
        }
        // A sensor that seldom reports may skip the step back, but the other rows show it.
        let first = if self.is_behind(first) && !self.is_unsorted { second } else { first };
        let time = self.sensors[place.index()].choose(first, second);
        self.is_unsorted |= self.is_behind(time);
        self.latest = self.latest.max(Some(time));
        time
    }

    #[inline]
    fn is_behind(&self, time: i64) -> bool {
        Some(time + CLOCK_SLACK) < self.latest
    }
}

impl SensorTimes {
    #[inline]
    fn choose(&mut self, first: i64, second: i64) -> i64 {
        let Some(last) = self.last.replace(first) else { return first };
        // Hourly rows never step back: they show the repeated hour as the same time twice.
        let is_hourly = !self.has_equal_times && self.step.abs() == HOUR;
        let is_second = match self.step.is_negative() {
            true => second < last || second == last && !is_hourly,
            false => last <= second && (first < last || first == last && is_hourly),
        };
        let time = if is_second { second } else { first };
        match time == last {
            true => self.has_equal_times = true,
            false => self.step = time - last,
        }
        *self.last.insert(time)
    }
}
