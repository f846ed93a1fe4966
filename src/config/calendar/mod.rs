//! The whole days that the events of an iCalendar file cover.

mod repeat;

use std::ops::RangeInclusive;
use std::path::Path;

use foldhash::HashSet;
use icalendar::parser::{Component, Property, read_calendar_simple, unfold};
use jiff::ToSpan;
use jiff::civil::{Date, DateTime, Time, time};
use jiff::tz::TimeZone;

use crate::table::{Problem, Problems, Severity, read_text};
use repeat::{Allowance, Repeat};

const MAX_BYTES: usize = 16 << 20;
/// The parser recurses. Calendars nest three levels deep.
const MAX_NESTING: usize = 16;

/// The days in `file`. What is wrong with it is added to `problems`.
pub(super) fn read(
    file: &Path,
    timezone: &TimeZone,
    problems: &mut Problems,
) -> Vec<RangeInclusive<Date>> {
    let Some(text) = read_text(file, problems) else { return Vec::new() };
    let mut report = |severity, message| problems.0.push(Problem::of_file(severity, file, message));
    let mut reader = Reader { timezone, allowance: Allowance::default(), partial: Vec::new() };
    let days = reader.calendar(&text).map_err(|error| report(Severity::Error, error));
    if let [first, others @ ..] = &reader.partial[..] {
        let more =
            if others.is_empty() { "".into() } else { format!(" and {} more", others.len()) };
        let why = "only whole days count; make it an all-day event";
        report(Severity::Warning, format!("the event {first:?}{more} is left out, as {why}"));
    }
    days.unwrap_or_default()
}

struct Reader<'a> {
    timezone: &'a TimeZone,
    allowance: Allowance,
    /// The titles of the events that cover no whole day.
    partial: Vec<String>,
}

fn properties<'a>(event: &'a Component, name: &'a str) -> impl Iterator<Item = &'a Property<'a>> {
    event.properties.iter().filter(move |it| it.name.as_str().eq_ignore_ascii_case(name))
}

fn value<'a>(event: &'a Component, name: &'a str) -> Option<&'a str> {
    properties(event, name).next().map(|property| property.val.as_str().trim())
}

/// The lines without their folds, and without the blank ones and the spaces that editors leave.
/// Returns how many events begin in them, too.
fn tidy(text: &str) -> Result<(String, usize), String> {
    let (mut tidy, mut depth, mut events) = (String::new(), 0_usize, 0);
    let unfolded = unfold(text.replace("\r\n", "\n").replace('\r', "\n").trim_start());
    for line in unfolded.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match line.split_once(':') {
            Some((key, kind)) if key.eq_ignore_ascii_case("BEGIN") => {
                (depth, events) =
                    (depth + 1, events + usize::from(kind.eq_ignore_ascii_case("VEVENT")));
            }
            Some((key, _)) if key.eq_ignore_ascii_case("END") => depth = depth.saturating_sub(1),
            _ => (),
        }
        if depth > MAX_NESTING {
            return Err(format!("its parts nest more than {MAX_NESTING} levels deep"));
        }
        tidy.extend([line, "\r\n"]);
    }
    match depth {
        0 => Ok((tidy, events)),
        _ => Err("it ends before its END:VCALENDAR; save or download it again".to_owned()),
    }
}

impl Reader<'_> {
    fn calendar(&mut self, text: &str) -> Result<Vec<RangeInclusive<Date>>, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a calendar is at most {} MiB long", MAX_BYTES >> 20));
        }
        let (text, expected) = tidy(text)?;
        let is = |it: &Component, kind: &str| it.name.as_str().eq_ignore_ascii_case(kind);
        let calendars = read_calendar_simple(&text).unwrap_or_default();
        let events = calendars.iter().flat_map(|calendar| &calendar.components);
        let events = Vec::from_iter(events.filter(|it| is(it, "VEVENT")));
        if !calendars.iter().any(|it| is(it, "VCALENDAR")) || events.len() != expected {
            return Err("this is not an iCalendar file; export the calendar as .ics".to_owned());
        }
        // An event with a RECURRENCE-ID takes the place of one repeat of another.
        let replaced = |event: &&'_ Component| {
            let day = self.moment(value(event, "RECURRENCE-ID")?).ok()?.date();
            Some((value(event, "UID")?.to_owned(), day))
        };
        let replaced: HashSet<_> = events.iter().filter_map(replaced).collect();
        let mut days = Vec::new();
        for event in events {
            let title = value(event, "SUMMARY").unwrap_or("without a title");
            let is_cancelled =
                value(event, "STATUS").is_some_and(|it| it.eq_ignore_ascii_case("CANCELLED"));
            if !is_cancelled {
                let found = self.days_of(event, title, &replaced);
                days.extend(found.map_err(|error| format!("the event {title:?}: {error}"))?);
            }
        }
        Ok(days)
    }

    /// A date or a time as the gateway's clock shows it. One with a TZID is taken as it stands, since
    /// a day off is the same day everywhere.
    fn moment(&self, text: &str) -> Result<DateTime, String> {
        let moment = match text.ends_with(['Z', 'z']) {
            true => text.parse().map(|instant| self.timezone.to_datetime(instant)),
            false => text.parse(),
        };
        moment.map_err(|_| format!("{text:?} is not a date"))
    }

    fn days_of(
        &mut self,
        event: &Component,
        title: &str,
        replaced: &HashSet<(String, Date)>,
    ) -> Result<Vec<RangeInclusive<Date>>, String> {
        let start = value(event, "DTSTART").ok_or("it has no DTSTART")?;
        let (is_all_day, start) = (!start.contains(['T', 't']), self.moment(start)?);
        let end = match (value(event, "DTEND"), value(event, "DURATION")) {
            (Some(end), _) => self.moment(end)?,
            (None, Some(length)) => (length.parse::<jiff::Span>())
                .and_then(|length| start.checked_add(length))
                .map_err(|_| format!("{length:?} is not a duration"))?,
            (None, None) => start,
        };
        // The first and last whole day, counted from the day of the start. Programs end a day at
        // 23:59 as well as at midnight, and give an all-day event an end that equals its start.
        let first = i64::from(start.time() != Time::midnight());
        let last = end.date().duration_since(start.date()).as_hours() / 24
            - i64::from(end.time() < time(23, 59, 0, 0));
        let last = if is_all_day { last.max(0) } else { last };
        if last < first {
            self.partial.push(title.to_owned());
            return Ok(Vec::new());
        }

        let listed = |name| {
            let texts = properties(event, name).flat_map(|it| it.val.as_str().split(','));
            let dates = texts.map(|text| self.moment(text.trim()).map(DateTime::date));
            dates.collect::<Result<HashSet<_>, _>>()
        };
        let (mut starts, left_out) = (listed("RDATE")?, listed("EXDATE")?);
        starts.insert(start.date());
        for rule in properties(event, "RRULE") {
            let repeat = Repeat::parse(rule.val.as_str(), |until| Ok(self.moment(until)?.date()))?;
            starts.extend(repeat.dates(start.date(), &mut self.allowance)?);
        }
        let series = value(event, "UID").filter(|_| value(event, "RECURRENCE-ID").is_none());
        let is_replaced = |day| series.is_some_and(|uid| replaced.contains(&(uid.to_owned(), day)));
        starts.retain(|day| !left_out.contains(day) && !is_replaced(*day));
        let covered =
            |day: Date| day.saturating_add(first.days())..=day.saturating_add(last.days());
        Ok(starts.into_iter().map(covered).collect())
    }
}
