//! `during`: windows of the week in local time, less the days of `except`.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::exceptions::Exceptions;
use crate::engine::Intervals;
use crate::time::Span;

const DAY: i64 = 24 * 60;
const WEEK: i64 = 7 * DAY;
const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    text: String,
    windows: Box<[String]>,
    /// The first and last minute of each stretch inside a window, counted from Monday 00:00.
    minutes: Vec<(i64, i64)>,
    exceptions: Option<Arc<Exceptions>>,
    /// Before this it does not hold at all.
    start: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot read {part:?} in {window:?}; write days, hours or both, like \"mon-fri 08:00-18:00\""
)]
pub struct BadWindow {
    window: String,
    part: String,
}

impl Schedule {
    pub fn parse(windows: &[String]) -> Result<Schedule, BadWindow> {
        let mut runs = Vec::new();
        for window in windows {
            let bad = |part: &str| BadWindow { window: window.clone(), part: part.to_owned() };
            let plain = window.to_lowercase().replace(['–', '—'], "-");
            let (days, hours) = plain.split_at(plain.find(char::is_numeric).unwrap_or(plain.len()));
            if plain.trim().is_empty() {
                return Err(bad(""));
            }
            let (start, length) = parse_hours(hours).ok_or_else(|| bad(hours))?;
            for day in parse_days(days).ok_or_else(|| bad(days.trim()))? {
                let (first, last) = (day * DAY + start, day * DAY + start + length - 1);
                // Sunday night's window runs on into Monday.
                runs.extend([first..=last.min(WEEK - 1), 0..=last - WEEK]);
            }
        }
        let inside: Intervals = runs.into_iter().filter(|run| !run.is_empty()).collect();
        let minutes = inside.iter().map(|run| run.into_inner()).collect();
        Ok(Schedule {
            text: windows.join(", "),
            windows: windows.into(),
            minutes,
            ..Schedule::always()
        })
    }

    /// The windows of `during`, or without any the whole week, on all days but these.
    pub fn except(during: Option<Schedule>, exceptions: Arc<Exceptions>) -> Schedule {
        let during = during.unwrap_or_else(Schedule::always);
        let text = format!("{} except {}", during.text, exceptions.written().join(", "));
        Schedule { text, exceptions: Some(exceptions), ..during }
    }

    /// The same as `during`, from `start` on.
    pub fn starting(during: Option<Schedule>, start: Timestamp) -> Schedule {
        let during = during.unwrap_or_else(Schedule::always);
        Schedule { text: format!("{} from {start:.0}", during.text), start: Some(start), ..during }
    }

    fn always() -> Schedule {
        let (text, minutes) = ("all days".to_owned(), vec![(0, WEEK - 1)]);
        Schedule { text, windows: Box::default(), minutes, exceptions: None, start: None }
    }

    pub fn days_off(&self) -> Option<&Arc<Exceptions>> {
        self.exceptions.as_ref()
    }

    /// Each entry of `except` as it was written.
    pub fn exceptions(&self) -> &[String] {
        self.exceptions.as_ref().map_or(&[], |exceptions| exceptions.written())
    }

    /// Each window as it was written.
    pub fn windows(&self) -> &[String] {
        &self.windows
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Of the windows alone, so that next year's calendar leaves this year's alerts as they are.
    pub(super) fn digest(&self) -> u64 {
        let edges = self.minutes.iter().flat_map(|(first, last)| [*first, *last]);
        if self.windows.is_empty() { 0 } else { super::digest("during", edges) }
    }

    /// The length of its longest window, unless it has no break at all.
    pub fn longest(&self) -> Option<Span> {
        let length = |(first, last): &(i64, i64)| last + 1 - first;
        let (first, last) = (self.minutes.first()?, self.minutes.last()?);
        let over_the_week =
            (first.0 == 0 && last.1 == WEEK - 1).then(|| length(first) + length(last));
        let longest = self.minutes.iter().map(length).chain(over_the_week).max()?;
        (longest < WEEK).then_some(Span::minutes(longest))
    }

    /// Whether it stops holding later than `from` and no later than `to`.
    pub fn breaks_between(&self, from: Timestamp, to: Timestamp, timezone: &TimeZone) -> bool {
        let days = local_day(from, timezone) + 1..=local_day(to, timezone);
        if !days.is_empty() && self.exceptions.as_ref().is_some_and(|it| it.has_any_of(days)) {
            return true;
        }
        // The windows repeat weekly, so the last eight days have every other break there is.
        let from = to.checked_sub(SignedDuration::from_hours(8 * 24)).map_or(from, |t| t.max(from));
        let next = |time: &Timestamp| self.next_edge(*time, timezone);
        let mut edges = std::iter::successors(next(&from), next).take_while(|edge| *edge <= to);
        edges.any(|edge| !self.contains(edge, timezone))
    }

    pub fn contains(&self, time: Timestamp, timezone: &TimeZone) -> bool {
        let minute = millis_into_week(time, timezone) / 60_000;
        self.minutes.iter().any(|(first, last)| (*first..=*last).contains(&minute))
            && !self.is_excepted(local_day(time, timezone))
            && self.start.is_none_or(|start| start <= time)
    }

    fn is_excepted(&self, day: i64) -> bool {
        self.exceptions.as_ref().is_some_and(|exceptions| exceptions.contains(day))
    }

    /// The next moment at which [`Schedule::contains`] may change: the edge of a window or of an
    /// exception, or a change of the clocks, after which the edges are reckoned afresh.
    pub fn next_edge(&self, time: Timestamp, timezone: &TimeZone) -> Option<Timestamp> {
        if self.start.is_some_and(|start| time < start) {
            return self.start;
        }
        let now = millis_into_week(time, timezone);
        let edges = self.minutes.iter().flat_map(|(first, last)| [*first, last + 1]);
        let today = local_day(time, timezone);
        let windows_matter = !self.is_excepted(today) && !self.windows.is_empty();
        let waits = (edges.filter(|_| windows_matter))
            .map(|edge| (edge * 60_000 - now - 1).rem_euclid(WEEK * 60_000) + 1);
        let day = self.exceptions.as_ref().and_then(|exceptions| exceptions.next_edge(today));
        let wait =
            waits.chain(day.map(|day| day * DAY * 60_000 - local_millis(time, timezone))).min()?;
        let whole = Timestamp::from_millisecond(time.as_millisecond()).ok()?;
        let edge = whole.checked_add(SignedDuration::from_millis(wait)).ok()?;
        let transition = timezone.following(time).next().map(|change| change.timestamp());
        Some(transition.map_or(edge, |transition| edge.min(transition)))
    }
}

fn local_millis(time: Timestamp, timezone: &TimeZone) -> i64 {
    time.as_millisecond() + i64::from(timezone.to_offset(time).seconds()) * 1000
}

fn local_day(time: Timestamp, timezone: &TimeZone) -> i64 {
    local_millis(time, timezone).div_euclid(DAY * 60_000)
}

fn millis_into_week(time: Timestamp, timezone: &TimeZone) -> i64 {
    // Unix time began on a Thursday.
    (local_millis(time, timezone) + 3 * DAY * 60_000).rem_euclid(WEEK * 60_000)
}

/// `mon-fri`, `sat,sun`, `fri-mon`, or nothing for every day; Monday is 0.
fn parse_days(text: &str) -> Option<Vec<i64>> {
    let day = |name: &str| {
        let name = Some(name.trim()).filter(|name| name.len() >= 2)?;
        (0..).zip(DAY_NAMES).find(|(_, full)| full.starts_with(name)).map(|(number, _)| number)
    };
    let mut days = Vec::new();
    let text = if text.trim().is_empty() { "daily" } else { text.trim().trim_end_matches(',') };
    for item in text.split(',') {
        let (first, last): (i64, i64) = match (item.trim(), item.split_once('-')) {
            ("daily", _) => (0, 6),
            ("weekdays", _) => (0, 4),
            ("weekend" | "weekends", _) => (5, 6),
            (_, Some((first, last))) => (day(first)?, day(last)?),
            (single, None) => (day(single)?, day(single)?),
        };
        days.extend((0..=(last - first).rem_euclid(7)).map(|ahead| (first + ahead) % 7));
    }
    Some(days)
}

/// The start and length in minutes of `08:00-18:00`; nothing is the whole day.
fn parse_hours(text: &str) -> Option<(i64, i64)> {
    let minute = |time: &str| {
        let (hours, minutes) = time.trim().split_once(':').filter(|time| time.1.len() == 2)?;
        let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
        Some(i64::from(hours) * 60 + i64::from(minutes)).filter(|all| minutes < 60 && *all <= DAY)
    };
    if text.is_empty() {
        return Some((0, DAY));
    }
    let (start, end) = text.split_once('-')?;
    let (start, end) = (minute(start).filter(|start| *start < DAY)?, minute(end)?);
    Some((start, (end - start - 1).rem_euclid(DAY) + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(window: &str) -> Schedule {
        Schedule::parse(&[window.to_owned()]).unwrap()
    }

    fn inside(window: &str, time: &str) -> bool {
        schedule(window).contains(time.parse().unwrap(), &TimeZone::UTC)
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        // 4 January 2027 is a Monday.
        assert!(inside("Mon–Fri 8:00 - 18:00", "2027-01-04T08:00:00Z"));
        assert!(!inside("mon-fri 08:00-18:00", "2027-01-04T18:00:00Z"));
        assert!(!inside("mon-fri 08:00-18:00", "2027-01-03T12:00:00Z"));
        assert!(inside("sat, sun", "2027-01-03T23:59:59Z"));
    }

    #[test]
    fn a_window_over_midnight_belongs_to_the_day_it_starts() {
        assert!(inside("sun 22:00-06:00", "2027-01-04T05:59:00Z"));
        assert!(!inside("sun 22:00-06:00", "2027-01-03T05:59:00Z"));
    }

    #[test]
    fn edges_follow_the_clocks_through_both_changes_of_summer_time() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let flips = |window: &str, from: &str, count| {
            let (schedule, mut time) = (schedule(window), from.parse::<Timestamp>().unwrap());
            let mut flips = Vec::new();
            while flips.len() < count {
                let before = schedule.contains(time, &berlin);
                time = schedule.next_edge(time, &berlin).unwrap();
                if schedule.contains(time, &berlin) != before {
                    flips.push(time.strftime("%H:%M").to_string());
                }
            }
            flips
        };
        // In spring 02:30 never comes, and in autumn it comes twice.
        assert_eq!(flips("02:30-04:00", "2027-03-27T23:00:00Z", 2), ["01:00", "02:00"]);
        assert_eq!(
            flips("02:30-04:00", "2027-10-30T23:00:00Z", 4),
            ["00:30", "01:00", "01:30", "03:00"]
        );
    }

    #[test]
    fn a_stray_comma_does_not_stand_for_every_day() {
        for window in ["sat,,sun", ",sat", "sat, , 08:00-09:00", ","] {
            assert!(Schedule::parse(&[window.to_owned()]).is_err(), "{window}");
        }
        assert!(!inside("sat, 08:00-09:00", "2027-01-04T08:30:00Z"));
    }

    #[test]
    fn nonsense_is_refused() {
        for window in ["", "mon-fry", "8-18", "25:00-26:00", "mon 08:00", "08:60-09:00", "t"] {
            assert!(Schedule::parse(&[window.to_owned()]).is_err(), "{window}");
        }
    }
}
