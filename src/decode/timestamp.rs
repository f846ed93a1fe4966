//! Times as devices, programs and spreadsheets write them.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::number;

/// Which comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
}

/// A time as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WrittenTime {
    Exact(Timestamp),
    /// Without an offset, so that it takes a time zone to make it a moment.
    Local(DateTime),
}

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The seconds since midnight in `09:30:00`.
#[inline(always)]
fn clock(text: &[u8; 8]) -> Option<i64> {
    let &[h0, h1, b':', m0, m1, b':', s0, s1] = text else { return None };
    let pair = |tens, ones, limit| Some(digit(tens)? * 10 + digit(ones)?).filter(|it| *it < limit);
    Some(pair(h0, h1, 24)? * 3600 + pair(m0, m1, 60)? * 60 + pair(s0, s1, 60)?)
}

#[inline(always)]
fn digit(byte: u8) -> Option<i64> {
    byte.is_ascii_digit().then(|| i64::from(byte - b'0'))
}

/// Reads `04.01.2027 09:30` and its like quickly, by working out each day only once.
#[derive(Debug, Default)]
pub(super) struct LocalReader {
    day: Vec<u8>,
    /// None for a day on which the clocks change.
    midnight: Option<i64>,
}

impl LocalReader {
    /// Microseconds since 1970; None for a time that does not end in a clock of 24 hours.
    #[inline]
    pub fn read(&mut self, text: &str, order: DateOrder, zone: &TimeZone) -> Option<i64> {
        let (day, seconds) = match text.as_bytes() {
            [day @ .., b' ' | b'T', h0, h1, b':', m0, m1] => {
                (day, clock(&[*h0, *h1, b':', *m0, *m1, b':', b'0', b'0'])?)
            }
            [day @ .., b' ' | b'T', _, _, _, _, _, _, _, _] => {
                (day, clock(text.as_bytes().last_chunk()?)?)
            }
            _ => return None,
        };
        if day != self.day {
            day.clone_into(&mut self.day);
            self.midnight = steady_midnight(parse(text, order), zone);
        }
        Some(self.midnight? + seconds * 1_000_000)
    }
}

#[cold]
fn steady_midnight(when: Option<WrittenTime>, zone: &TimeZone) -> Option<i64> {
    let WrittenTime::Local(time) = when? else { return None };
    let exact = |time| zone.to_ambiguous_timestamp(time).unambiguous().ok();
    let (first, last) = (exact(time.start_of_day())?, exact(time.end_of_day())?);
    let is_steady = zone.following(first).next().is_none_or(|change| change.timestamp() > last);
    is_steady.then(|| first.as_microsecond())
}

/// Reads `2027-01-04T09:30:00.250Z` quickly, by working out each day only once.
#[derive(Debug, Default)]
pub(super) struct UtcReader {
    day: [u8; 11],
    midnight: Option<i64>,
}

impl UtcReader {
    /// Microseconds since 1970; None for any other way to write a time.
    #[inline]
    pub fn read(&mut self, text: &str) -> Option<i64> {
        let (day, rest) = text.as_bytes().split_first_chunk::<11>()?;
        let (time, rest) = rest.split_first_chunk()?;
        let seconds = clock(time)?;
        let microseconds = match rest.strip_suffix(b"Z").or_else(|| rest.strip_suffix(b"+00:00"))? {
            [] => 0,
            [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
                let number =
                    digits.iter().try_fold(0, |number, &it| Some(number * 10 + digit(it)?))?;
                number * 10_i64.pow(9 - digits.len() as u32) / 1000
            }
            _ => return None,
        };
        if *day != self.day {
            let date =
                text.get(..10)?.parse::<Date>().ok().filter(|_| matches!(day[10], b'T' | b' '))?;
            // The last day is only partly within the range of a timestamp.
            let midnight =
                Offset::UTC.to_timestamp(date.into()).ok().filter(|_| date.year() < 9999);
            (self.day, self.midnight) = (*day, midnight.map(Timestamp::as_microsecond));
        }
        Some(self.midnight? + seconds * 1_000_000 + microseconds)
    }
}

/// Reads the time in a device's message. Devices write the year first, or a Unix time.
pub(super) fn device_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    match parse(text, DateOrder::Ymd)? {
        WrittenTime::Exact(time) => Some(time),
        WrittenTime::Local(time) => zone.to_timestamp(time).ok(),
    }
}

/// Reads a time in any usual notation. `order` is used only for a date that could be read in
/// several ways.
pub(super) fn parse(text: &str, order: DateOrder) -> Option<WrittenTime> {
    let text = text.trim();
    if let Some(number) = number::whole(text) {
        return compact(text).or_else(|| from_unix_count(number).map(WrittenTime::Exact));
    }
    let standard = || {
        text.parse().map(WrittenTime::Exact).or_else(|_| text.parse().map(WrittenTime::Local)).ok()
    };
    starts_with_year(text).then(standard).flatten().or_else(|| parse_free_form(text, order))
}

pub(super) fn starts_with_year(text: &str) -> bool {
    text.as_bytes().first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit))
}

/// Reads `20240131` and `20240131093000`. As Unix times they would be in 1970 and 2611, so nobody
/// means that.
fn compact(text: &str) -> Option<WrittenTime> {
    let format = match text.len() {
        8 => {
            return Date::strptime("%Y%m%d", text)
                .ok()
                .filter(|it| it.year() > 1970)
                .map(|it| WrittenTime::Local(it.into()));
        }
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    DateTime::strptime(format, text)
        .ok()
        .filter(|it| (1971..2100).contains(&it.year()))
        .map(WrittenTime::Local)
}

/// A Unix time, in the first of seconds, milliseconds, microseconds and nanoseconds that puts it
/// before the year 5000.
pub(super) fn from_unix_count(count: f64) -> Option<Timestamp> {
    let per_second = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| count.abs() < 1e11 * unit)?;
    Timestamp::from_microsecond((count / per_second * 1e6).round() as i64).ok()
}

/// A spreadsheet's count of days, as it shows when the cell has lost its format.
pub(super) fn spreadsheet_days(days: f64) -> Option<WrittenTime> {
    let elapsed = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    jiff::civil::datetime(1899, 12, 30, 0, 0, 0, 0)
        .checked_add(elapsed)
        .ok()
        .map(WrittenTime::Local)
}

/// Splits a time into its date and its time of day.
pub(super) fn split_clock(text: &str) -> (&str, &str) {
    let before_colon = text.bytes().position(|byte| byte == b':').map(|colon| &text[..colon]);
    let day = before_colon.map_or(text, |it| it.trim_end_matches(|c: char| c.is_ascii_digit()));
    text.split_at(day.len())
}

fn parse_free_form(text: &str, order: DateOrder) -> Option<WrittenTime> {
    let (date, clock) = split_clock(text);
    let date = self::date(date.trim_end_matches('T'), order)?;
    if clock.is_empty() {
        return Some(WrittenTime::Local(date.into()));
    }
    let end = clock.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.' | ','));
    let (clock, rest) = clock.split_at(end.unwrap_or(clock.len()));
    let mut padded = heapless::String::<24>::new();
    padded.push_str(if clock.find(':') == Some(1) { "0" } else { "" }).ok()?;
    padded.push_str(clock).ok()?;
    let (date, time) = match padded.as_str() {
        "24:00" | "24:00:00" => (date.tomorrow().ok()?, Time::midnight()),
        time => (date, time.parse().ok()?),
    };
    if rest.is_empty() {
        return Some(WrittenTime::Local(date.to_datetime(time)));
    }
    let rest = rest.to_ascii_lowercase().replace(['.', ' ', '\u{202f}', '\u{a0}'], "");
    let (hour, rest) = match rest.split_at_checked(2) {
        Some(("am", rest)) if time.hour() <= 12 => (time.hour() % 12, rest),
        Some(("pm", rest)) if time.hour() <= 12 => (time.hour() % 12 + 12, rest),
        _ => (time.hour(), rest.as_str()),
    };
    let local = date.to_datetime(time.with().hour(hour).build().ok()?);
    match rest.trim_start_matches("utc").trim_start_matches("gmt") {
        "" if rest.is_empty() => Some(WrittenTime::Local(local)),
        "" | "z" => Offset::UTC.to_timestamp(local).ok().map(WrittenTime::Exact),
        offset => format!("{local}{offset}").parse().ok().map(WrittenTime::Exact),
    }
}

fn date(text: &str, order: DateOrder) -> Option<Date> {
    let (mut numbers, mut month) = (heapless::Vec::<i16, 3>::new(), None);
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if let Ok(number) = word.parse() {
            numbers.push(number).ok()?;
            continue;
        }
        let is_start_of = |name: &&str| {
            word.len() >= 3
                && name.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        match MONTHS.iter().position(is_start_of) {
            Some(index) if month.is_none() => month = Some(index as i16 + 1),
            _ if word == "at" || WEEKDAYS.iter().any(is_start_of) => {}
            _ => return None,
        }
    }
    let (year, month, day) = match (month, &numbers[..], order) {
        (Some(month), &[year @ 100..=9999, day], _) | (Some(month), &[day, year], _) => {
            (year, month, day)
        }
        (None, &[year @ 100..=9999, month, day], _) => (year, month, day),
        (None, &[year, month, day @ 0..=31], DateOrder::Ymd) => (year, month, day),
        (None, &[day, month, year], DateOrder::Dmy) => (year, month, day),
        (None, &[month, day, year], DateOrder::Mdy) => (year, month, day),
        _ => return None,
    };
    let year = match year {
        0..70 => year + 2000,
        70..100 => year + 1900,
        _ => year,
    };
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_to_read_a_local_time_agrees_with_the_slow_one_all_year() {
        // The second changes its clocks at midnight.
        for rule in ["CET-1CEST,M3.5.0,M10.5.0/3", "CST5CDT,M3.2.0/0,M11.1.0/1"] {
            let zone = TimeZone::posix(rule).unwrap();
            for format in ["%d.%m.%Y %H:%M:%S", "%Y-%m-%dT%H:%M"] {
                let (mut reader, mut slow_days) = (LocalReader::default(), Vec::new());
                let start = jiff::civil::datetime(2027, 1, 1, 0, 0, 0, 0);
                for time in start.series(jiff::Span::new().minutes(173)).take(3000) {
                    let text = time.strftime(format).to_string();
                    let exact = zone.to_ambiguous_timestamp(time).unambiguous();
                    match reader.read(&text, DateOrder::Dmy, &zone) {
                        Some(read) => assert_eq!(read, exact.unwrap().as_microsecond(), "{text}"),
                        None => slow_days.push(time.date()),
                    }
                }
                slow_days.dedup();
                assert_eq!(slow_days.len(), 2, "{rule}: {slow_days:?}");
            }
        }
    }
}
