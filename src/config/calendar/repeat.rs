//! An event's RRULE, as far as it picks days.

use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};

/// Repeats without an end are followed this far.
const HORIZON: Date = date(2100, 12, 31);

/// How many more days may be looked at for one file, which bounds time and memory.
pub(super) struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance(3_000_000)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Frequency {
    #[default]
    Yearly,
    Monthly,
    Weekly,
    Daily,
}

#[derive(Default)]
pub(super) struct Repeat {
    frequency: Frequency,
    interval: Option<u16>,
    count: Option<usize>,
    until: Option<Date>,
    week_start: Option<Weekday>,
    months: Vec<i16>,
    /// Here and below, a negative number counts from the end.
    days_of_month: Vec<i16>,
    /// Each perhaps with which one of the month or year it is.
    weekdays: Vec<(Option<i16>, Weekday)>,
    positions: Vec<i16>,
}

fn weekday(code: &str) -> Option<Weekday> {
    let offset = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"].iter().position(|it| *it == code)?;
    Weekday::from_monday_zero_offset(offset as i8).ok()
}

/// `TH`, `4TH` or `-1MO`.
fn numbered_weekday(text: &str) -> Option<(Option<i16>, Weekday)> {
    let (number, code) = text.split_at_checked(text.len().checked_sub(2)?)?;
    Some((if number.is_empty() { None } else { Some(number.parse().ok()?) }, weekday(code)?))
}

/// Whether `wanted` names the `position`, from 1, among `total`.
fn is_at(wanted: i16, position: i16, total: i16) -> bool {
    wanted == position || wanted == position - total - 1
}

impl Repeat {
    pub fn parse(
        text: &str,
        date: impl Fn(&str) -> Result<Date, String>,
    ) -> Result<Repeat, String> {
        let mut repeat = Repeat::default();
        for part in text.trim().to_ascii_uppercase().split(';').filter(|part| !part.is_empty()) {
            let (key, value) = part.split_once('=').unwrap_or((part, ""));
            if key == "UNTIL" {
                repeat.until = Some(date(value)?);
            } else if repeat.set(key, value).is_none() {
                let fix = "export the calendar with each date listed";
                return Err(format!("cannot follow {part:?} in its RRULE; {fix}"));
            }
        }
        Ok(repeat)
    }

    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        let numbers = || value.split(',').map(|it| it.parse().ok()).collect::<Option<_>>();
        match (key, value) {
            ("FREQ", "YEARLY") => self.frequency = Frequency::Yearly,
            ("FREQ", "MONTHLY") => self.frequency = Frequency::Monthly,
            ("FREQ", "WEEKLY") => self.frequency = Frequency::Weekly,
            ("FREQ", "DAILY") => self.frequency = Frequency::Daily,
            ("INTERVAL", _) => self.interval = Some(value.parse().ok().filter(|it| *it > 0)?),
            ("COUNT", _) => self.count = Some(value.parse().ok()?),
            ("WKST", _) => self.week_start = Some(weekday(value)?),
            ("BYMONTH", _) => self.months = numbers()?,
            ("BYMONTHDAY", _) => self.days_of_month = numbers()?,
            ("BYSETPOS", _) => self.positions = numbers()?,
            ("BYDAY", _) => {
                self.weekdays = value.split(',').map(numbered_weekday).collect::<Option<_>>()?;
            }
            _ => return None,
        }
        // No rule has more than the days of a year to list.
        (value.len() < 2000).then_some(())
    }

    /// The days on which an event that first falls on `start` does so.
    pub fn dates(mut self, start: Date, allowance: &mut Allowance) -> Result<Vec<Date>, String> {
        self.take_defaults_from(start);
        let into_week = start.weekday().since(self.week_start.unwrap_or(Weekday::Monday));
        let (first, period) = match self.frequency {
            Frequency::Yearly => (start.first_of_year(), 1.year()),
            Frequency::Monthly => (start.first_of_month(), 1.month()),
            Frequency::Weekly => (start.saturating_sub(into_week.days()), 1.week()),
            Frequency::Daily => (start, 1.day()),
        };
        let (last, count) =
            (self.until.unwrap_or(HORIZON).min(HORIZON), self.count.unwrap_or(usize::MAX));
        let step = period.checked_mul(self.interval.unwrap_or(1).into()).unwrap_or(9999.years());
        let mut dates = Vec::new();
        for begin in first.series(step).take_while(|begin| *begin <= last) {
            let picked = self.pick(begin, begin.saturating_add(period), allowance)?;
            dates.extend(picked.into_iter().filter(|day| (start..=last).contains(day)));
            if dates.len() >= count {
                break;
            }
        }
        dates.truncate(count);
        Ok(dates)
    }

    /// What a rule does not say is as on its first day.
    fn take_defaults_from(&mut self, start: Date) {
        if !self.days_of_month.is_empty() || !self.weekdays.is_empty() {
            return;
        }
        match self.frequency {
            Frequency::Yearly | Frequency::Monthly => self.days_of_month.push(start.day().into()),
            Frequency::Weekly => self.weekdays.push((None, start.weekday())),
            Frequency::Daily => (),
        }
        if self.frequency == Frequency::Yearly && self.months.is_empty() {
            self.months.push(start.month().into());
        }
    }

    /// The days that it picks from `begin` up to `end`.
    fn pick(&self, begin: Date, end: Date, allowance: &mut Allowance) -> Result<Vec<Date>, String> {
        let (mut days, mut next) = (Vec::new(), Some(begin));
        while let Some(day) = next.filter(|day| *day < end) {
            allowance.0 = (allowance.0.checked_sub(1))
                .ok_or("the calendar has too many repeats; export only the days off")?;
            let is_in_month = self.months.is_empty() || self.months.contains(&day.month().into());
            days.extend((is_in_month && self.fits(day)).then_some(day));
            next = if is_in_month { day } else { day.last_of_month() }.tomorrow().ok();
        }
        let total = days.len() as i16;
        let is_picked = |position| {
            self.positions.is_empty() || self.positions.iter().any(|it| is_at(*it, position, total))
        };
        Ok((1..).zip(days).filter(|(position, _)| is_picked(*position)).map(|it| it.1).collect())
    }

    fn fits(&self, day: Date) -> bool {
        let in_month = (i16::from(day.day()), i16::from(day.days_in_month()));
        let (position, length) = match self.frequency {
            Frequency::Yearly if self.months.is_empty() => (day.day_of_year(), day.days_in_year()),
            _ => in_month,
        };
        let (week, later) = ((position + 6) / 7, (length - position) / 7);
        let is_weekday = |(number, weekday): &(Option<i16>, Weekday)| {
            *weekday == day.weekday() && number.is_none_or(|it| is_at(it, week, week + later))
        };
        let is_day = |wanted: &i16| is_at(*wanted, in_month.0, in_month.1);
        (self.weekdays.is_empty() || self.weekdays.iter().any(is_weekday))
            && (self.days_of_month.is_empty() || self.days_of_month.iter().any(is_day))
    }
}
