//! Time as the logic is handed it: a steady count for durations, and the wall clock for people.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Milliseconds on the gateway's own clock, which never steps and carries on across restarts.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Tick(pub i64);

/// A length of time in milliseconds, written as `90s`, `10m`, `1h30m` or `2 weeks`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub i64);

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub tick: Tick,
    pub wall: Timestamp,
}

impl Span {
    pub const ZERO: Span = Span(0);
    const LONGEST: Span = Span::hours(24 * 3660);

    pub const fn seconds(seconds: i64) -> Span {
        Span(seconds * 1000)
    }

    pub const fn minutes(minutes: i64) -> Span {
        Span::seconds(minutes * 60)
    }

    pub const fn hours(hours: i64) -> Span {
        Span::minutes(hours * 60)
    }

    /// The span for a sleep or a timeout; a negative one is no time at all.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.max(0).unsigned_abs())
    }
}

impl Now {
    /// A moment of a recording, where the wall clock is the only clock.
    pub fn recorded(wall: Timestamp) -> Now {
        Now { tick: Tick(wall.as_millisecond()), wall }
    }

    /// The moment `tick`, supposing that the wall clock does not step in between.
    pub fn at(self, tick: Tick) -> Now {
        let shift = SignedDuration::from_millis((tick - self.tick).0);
        Now { tick, wall: self.wall.checked_add(shift).unwrap_or(self.wall) }
    }

    /// The tick at which the wall clock shows `wall`, supposing that it does not step.
    pub fn tick_of(self, wall: Timestamp) -> Tick {
        self.tick + Span(wall.as_millisecond() - self.wall.as_millisecond())
    }
}

impl Add<Span> for Tick {
    type Output = Tick;
    fn add(self, span: Span) -> Tick {
        Tick(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Tick {
    type Output = Tick;
    fn sub(self, span: Span) -> Tick {
        Tick(self.0.saturating_sub(span.0))
    }
}

impl Sub for Tick {
    type Output = Span;
    fn sub(self, earlier: Tick) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration of up to ten years; write it like \"90s\", \"10m\" or \"1h30m\"")]
pub struct BadSpan(String);

impl FromStr for Span {
    type Err = BadSpan;

    fn from_str(text: &str) -> Result<Span, BadSpan> {
        let days_of_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
        // Lower case, because `1H` and `10 Min` are typed as often as the parser's own spelling.
        let duration = (text.trim().to_lowercase().parse::<jiff::Span>().ok())
            .and_then(|span| span.to_duration(days_of_24_hours).ok());
        duration
            .and_then(|duration| i64::try_from(duration.as_millis()).ok())
            .map(Span)
            .filter(|span| (Span::ZERO..=Span::LONGEST).contains(span))
            .ok_or_else(|| BadSpan(text.to_owned()))
    }
}

impl TryFrom<String> for Span {
    type Error = BadSpan;
    fn try_from(text: String) -> Result<Span, BadSpan> {
        text.parse()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::from_millis(self.0))
    }
}

impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Turns many times into local ones, and looks the time zone up only when its offset changes.
#[derive(Clone, Debug)]
pub struct LocalClock {
    timezone: TimeZone,
    /// In milliseconds, as is the span of time for which it holds.
    offset: i64,
    holds: std::ops::Range<i64>,
}

impl LocalClock {
    pub fn new(timezone: TimeZone) -> LocalClock {
        LocalClock { timezone, offset: 0, holds: 0..0 }
    }

    pub fn timezone(&self) -> &TimeZone {
        &self.timezone
    }

    /// From milliseconds since 1970 in UTC to the same on the local clock.
    #[inline]
    pub fn local(&mut self, time: i64) -> i64 {
        if !self.holds.contains(&time) {
            let moment = Timestamp::from_millisecond(time).unwrap_or_default();
            let change = self.timezone.following(moment).next();
            self.holds = time..change.map_or(i64::MAX, |it| it.timestamp().as_millisecond());
            self.offset = i64::from(self.timezone.to_offset(moment).seconds()) * 1000;
        }
        time + self.offset
    }
}

/// A time as `--since` and `--until` take it: in ISO 8601, as a date or a month, or as an age such as `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Moment {
    Exact(Timestamp),
    Local(DateTime),
    Day(Date),
    /// By its first day.
    Month(Date),
    Age(Span),
}

impl Moment {
    /// As the start of a span of time.
    pub fn start(self, now: Timestamp, timezone: &TimeZone) -> Timestamp {
        let local = |time: DateTime| {
            let beyond = if time.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
            timezone.to_timestamp(time).unwrap_or(beyond)
        };
        match self {
            Moment::Exact(time) => time,
            Moment::Local(time) => local(time),
            Moment::Day(day) | Moment::Month(day) => local(day.into()),
            Moment::Age(age) => now.checked_sub(age.to_std()).unwrap_or(Timestamp::MIN),
        }
    }

    /// As the first moment after a span of time. A date ends when its day does, and a month likewise.
    pub fn end(self, now: Timestamp, timezone: &TimeZone) -> Timestamp {
        match self {
            Moment::Day(day) => Moment::Day(day.tomorrow().unwrap_or(day)).start(now, timezone),
            Moment::Month(first) => Moment::Day(first.last_of_month()).end(now, timezone),
            other => other.start(now, timezone),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time; write it like 2027-01-04, 2027-01-04T09:30, or 7d for a week ago")]
pub struct BadMoment(String);

impl FromStr for Moment {
    type Err = BadMoment;

    fn from_str(text: &str) -> Result<Moment, BadMoment> {
        let written = Pieces::parse(text.trim()).ok().and_then(|pieces| {
            let Some(time) = pieces.time() else { return Some(Moment::Day(pieces.date())) };
            let local = pieces.date().to_datetime(time);
            match pieces.to_numeric_offset() {
                Some(offset) => offset.to_timestamp(local).ok().map(Moment::Exact),
                None => Some(Moment::Local(local)),
            }
        });
        let month =
            || format!("{}-01", text.trim()).parse().ok().filter(|_| text.trim().len() == 7);
        let moment = written.or_else(|| month().map(Moment::Month));
        moment.or_else(|| text.parse().ok().map(Moment::Age)).ok_or(BadMoment(text.to_owned()))
    }
}

impl TryFrom<String> for Moment {
    type Error = BadMoment;
    fn try_from(text: String) -> Result<Moment, BadMoment> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, seconds) in [
            ("90s", 90),
            ("2592000s", 2_592_000),
            ("1h30m", 5400),
            ("10 Min", 600),
            ("1.5h", 5400),
            ("2 weeks", 1_209_600),
            ("14d", 1_209_600),
        ] {
            let span: Span = text.parse().unwrap();
            assert_eq!(span, Span::seconds(seconds), "{text}");
            assert_eq!(span.to_string().parse::<Span>().unwrap(), span);
        }
    }

    #[test]
    fn a_moment_is_a_time_a_whole_day_or_an_age() {
        let (now, zone) = ("2027-01-10T12:00:00Z".parse().unwrap(), jiff::tz::offset(1));
        for (text, start, end) in [
            ("2027-01-04", "2027-01-03T23:00:00Z", "2027-01-04T23:00:00Z"),
            ("2027-01-04 09:30", "2027-01-04T08:30:00Z", "2027-01-04T08:30:00Z"),
            ("2027-01-04T09:30-05:00", "2027-01-04T14:30:00Z", "2027-01-04T14:30:00Z"),
            ("2026-12", "2026-11-30T23:00:00Z", "2026-12-31T23:00:00Z"),
            ("7d", "2027-01-03T12:00:00Z", "2027-01-03T12:00:00Z"),
        ] {
            let (moment, zone) = (text.parse::<Moment>().unwrap(), zone.to_time_zone());
            let ends = [moment.start(now, &zone), moment.end(now, &zone)];
            assert_eq!(ends.map(|it| it.to_string()), [start, end], "{text}");
        }
        assert!(["04/01/2027", "7", ""].iter().all(|text| text.parse::<Moment>().is_err()));
    }

    #[test]
    fn a_bare_negative_or_endless_duration_is_refused() {
        for text in ["10", "", "-5m", "5m ago", "1 month", "9999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
