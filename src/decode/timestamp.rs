//! Times as devices, programs and spreadsheets write them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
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

/// Reads the times of a file's rows. The next row nearly always has the same date, and in a
/// building often the same second, so it remembers the last of each.
#[derive(Debug, Default)]
pub(super) struct TimeParser {
    /// A local date as it was written, up to the time of day, and what it means.
    last_date: Option<(String, Date)>,
    /// A second in UTC, written as `2027-01-04T09:30:00`, and what it means.
    last_second: Option<([u8; 19], Timestamp)>,
}

impl TimeParser {
    /// Gives what [`parse`] gives.
    #[inline]
    pub fn parse(&mut self, text: &str, order: DateOrder) -> Option<WrittenTime> {
        if let Some((second, nanoseconds)) = split_utc_fraction(text) {
            if self.last_second.is_none_or(|(last, _)| last != *second) {
                let WrittenTime::Exact(time) = parse(text, order)? else { return None };
                self.last_second = Some((*second, time.checked_sub(nanoseconds).ok()?));
            }
            return self.last_second?.1.checked_add(nanoseconds).ok().map(WrittenTime::Exact);
        }
        if let Some((written, date)) = &self.last_date
            && let Some(clock) = text.strip_prefix(written.as_str())
            && matches!(clock.as_bytes(), [_, _, b':', _, _] | [_, _, b':', _, _, b':', _, _])
            && let Ok(time) = clock.parse()
        {
            return Some(WrittenTime::Local(date.to_datetime(time)));
        }
        let time = parse(text, order)?;
        // `24:00` belongs to the day after the one that is written.
        if let WrittenTime::Local(local) = time
            && let (written, clock) = split_clock(text)
            && matches!(clock.len(), 5 | 8)
            && !clock.starts_with("24")
        {
            self.last_date = Some((written.to_owned(), local.date()));
        }
        Some(time)
    }
}

/// Splits `2027-01-04T09:30:00.250Z` into its text up to the fraction, and that fraction.
#[inline]
fn split_utc_fraction(text: &str) -> Option<(&[u8; 19], SignedDuration)> {
    let (second, fraction) = text.strip_suffix('Z')?.as_bytes().split_first_chunk::<19>()?;
    let digits = match (second[4], second[16], fraction) {
        (b'-', b':', []) => &[][..],
        (b'-', b':', [b'.', digits @ ..]) if (1..=9).contains(&digits.len()) => digits,
        _ => return None,
    };
    let add =
        |sum: i64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'));
    let nanoseconds = digits.iter().try_fold(0, add)? * 10_i64.pow(9 - digits.len() as u32);
    Some((second, SignedDuration::from_nanos(nanoseconds)))
}

/// Reads the time in a device's message. Devices write the year first, or a Unix time.
pub(super) fn device_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    match parse(text, DateOrder::Ymd)? {
        WrittenTime::Exact(time) => Some(time),
        WrittenTime::Local(time) => zone.to_timestamp(time).ok(),
    }
}

/// Reads a day in a sheet's cell. Any time of day after it is left aside.
pub fn written_day(text: &str, order: DateOrder) -> Option<Date> {
    // The years from 1982 to 2119, in a cell that has lost its format.
    let days = text.parse().ok().filter(|days| (30_000.0..80_000.0).contains(days));
    match days.map_or_else(|| parse(text, order), spreadsheet_days)? {
        WrittenTime::Local(time) => Some(time.date()),
        WrittenTime::Exact(_) => Pieces::parse(text).ok().map(|pieces| pieces.date()),
    }
}

/// Reads a time in any usual notation. `order` is used only for a date that could be read in
/// several ways.
#[inline]
pub(super) fn parse(text: &str, order: DateOrder) -> Option<WrittenTime> {
    let text = text.trim();
    if let Some(number) = number::whole(text) {
        return compact(text).or_else(|| from_unix_count(number).map(WrittenTime::Exact));
    }
    let standard = || starts_with_year(text).then(|| parse_iso_8601(text)).flatten();
    standard().or_else(|| parse_free_form(text, order))
}

#[inline]
fn parse_iso_8601(text: &str) -> Option<WrittenTime> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(local).ok().map(WrittenTime::Exact),
        None => Some(WrittenTime::Local(local)),
    }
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
    fn remembering_changes_no_time() {
        let days = [
            "04.01.2027 ",
            "04.01.2027T",
            "05.01.2027 ",
            "4/1/20",
            "2027-01-04 ",
            "20270104T",
            "1969-12-31T",
        ];
        let clocks = [
            "",
            "21",
            "09:30",
            "23:59:59",
            "24:00",
            "9:30 PM",
            "09:30+02",
            "09:61",
            "09:30Z",
            "09:30:07Z",
            "09:30:07.25Z",
            "09:30:07.000000001Z",
            "09:30:07.2xZ",
            "09:30:08.5Z",
        ];
        let (mut parser, mut rng) = (TimeParser::default(), fastrand::Rng::with_seed(1));
        for _ in 0..5000 {
            let text = [days[rng.usize(..days.len())], clocks[rng.usize(..clocks.len())]].concat();
            assert_eq!(parser.parse(&text, DateOrder::Dmy), parse(&text, DateOrder::Dmy), "{text}");
        }
    }
}
