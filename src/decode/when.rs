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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum When {
    Exact(Timestamp),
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

impl When {
    pub fn in_utc(self) -> Option<When> {
        match self {
            When::Local(time) => Offset::UTC.to_timestamp(time).ok().map(When::Exact),
            exact => Some(exact),
        }
    }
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
        let (&[h0, h1, b':', m0, m1, b':', s0, s1], rest) = rest.split_first_chunk()? else {
            return None;
        };
        let digit = |byte: u8| byte.is_ascii_digit().then(|| i64::from(byte - b'0'));
        let pair =
            |tens, ones, limit| Some(digit(tens)? * 10 + digit(ones)?).filter(|it| *it < limit);
        let seconds = pair(h0, h1, 24)? * 3600 + pair(m0, m1, 60)? * 60 + pair(s0, s1, 60)?;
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

/// How one sensor's local times have moved, which tells the two rounds apart in the hour that the
/// clocks repeat.
#[derive(Debug, Default)]
pub(super) struct Pace {
    last: Option<Timestamp>,
    step: SignedDuration,
    has_ties: bool,
}

impl Pace {
    /// Outside that hour, `first` and `second` are the same.
    pub fn choose(&mut self, first: Timestamp, second: Timestamp) -> Timestamp {
        let last = self.last.replace(first);
        let Some(last) = last else { return first };
        // Hourly rows repeat a time without ever stepping back.
        let skips_ties = !self.has_ties && self.step.abs() == SignedDuration::from_hours(1);
        let is_second = match self.step.is_negative() {
            true => second < last || second == last && !skips_ties,
            false => last <= second && (first < last || first == last && skips_ties),
        };
        let time = if is_second { second } else { first };
        match time == last {
            true => self.has_ties = true,
            false => self.step = time.duration_since(last),
        }
        *self.last.insert(time)
    }
}

/// A time in a message. Devices write the year first, or count from 1970.
pub(super) fn device_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    match parse(text, DateOrder::Ymd)? {
        When::Exact(time) => Some(time),
        When::Local(time) => zone.to_timestamp(time).ok(),
    }
}

/// `order` counts only where the text leaves it open.
pub(super) fn parse(text: &str, order: DateOrder) -> Option<When> {
    let text = text.trim();
    if let Some(number) = number::whole(text) {
        return compact(text).or_else(|| since_1970(number).map(When::Exact));
    }
    let starts_with_year = text.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    let standard = || text.parse().map(When::Exact).or_else(|_| text.parse().map(When::Local)).ok();
    starts_with_year.then(standard).flatten().or_else(|| spelt_out(text, order))
}

/// `20240131` and `20240131093000`, which as counts from 1970 would be in 1970 and 2611.
fn compact(text: &str) -> Option<When> {
    let format = match text.len() {
        8 => {
            return Date::strptime("%Y%m%d", text)
                .ok()
                .filter(|it| it.year() > 1970)
                .map(|it| When::Local(it.into()));
        }
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    DateTime::strptime(format, text)
        .ok()
        .filter(|it| (1971..2100).contains(&it.year()))
        .map(When::Local)
}

/// Seconds, or the smaller unit that puts the time before the year 5000.
pub(super) fn since_1970(count: f64) -> Option<Timestamp> {
    let per_second = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| count.abs() < 1e11 * unit)?;
    Timestamp::from_microsecond((count / per_second * 1e6).round() as i64).ok()
}

/// A spreadsheet's count of days, as it shows when the cell has lost its format.
pub(super) fn spreadsheet_days(days: f64) -> Option<When> {
    let elapsed = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    jiff::civil::datetime(1899, 12, 30, 0, 0, 0, 0).checked_add(elapsed).ok().map(When::Local)
}

/// The day, and the time of day from its first digit on.
pub(super) fn split_clock(text: &str) -> (&str, &str) {
    let before_colon = text.find(':').map(|colon| &text[..colon]);
    let day = before_colon.map_or(text, |it| it.trim_end_matches(|c: char| c.is_ascii_digit()));
    text.split_at(day.len())
}

fn spelt_out(text: &str, order: DateOrder) -> Option<When> {
    let (date, clock) = split_clock(text);
    let date = self::date(date.trim_end_matches('T'), order)?;
    if clock.is_empty() {
        return Some(When::Local(date.into()));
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
        return Some(When::Local(date.to_datetime(time)));
    }
    let rest = rest.to_ascii_lowercase().replace(['.', ' ', '\u{202f}', '\u{a0}'], "");
    let (hour, rest) = match rest.split_at_checked(2) {
        Some(("am", rest)) if time.hour() <= 12 => (time.hour() % 12, rest),
        Some(("pm", rest)) if time.hour() <= 12 => (time.hour() % 12 + 12, rest),
        _ => (time.hour(), rest.as_str()),
    };
    let local = date.to_datetime(time.with().hour(hour).build().ok()?);
    match rest.trim_start_matches("utc").trim_start_matches("gmt") {
        "" if rest.is_empty() => Some(When::Local(local)),
        "" | "z" => Offset::UTC.to_timestamp(local).ok().map(When::Exact),
        offset => format!("{local}{offset}").parse().ok().map(When::Exact),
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
