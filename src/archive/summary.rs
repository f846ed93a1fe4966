//! The lowest, mean and highest of a sensor's numbers in each hour, day or other period.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;

use super::error::Error;
use super::form::{Cause, Field, Place};
use super::readings::Translator;
use super::rows::{Rows, Stretch};
use super::survey::{Selection, Source, Survey};
use crate::event::{Attr, Milli, Schema, Value};
use crate::time::{LocalClock, Span};

/// 5 January 1970 was a Monday, on which weeks begin.
const FIRST_MONDAY: Span = Span::hours(4 * 24);

/// Equal periods by the local clock.
struct Periods {
    length: Span,
    clock: LocalClock,
}

/// Of the readings of one attribute. A flag counts as 0 or 1.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    lowest: i64,
    highest: i64,
    sum: i128,
    count: u64,
}

/// One period of one place.
pub struct Summary<'a> {
    pub start: Timestamp,
    pub place: &'a Place,
    pub figures: &'a [(Attr, Figures)],
    /// How much of the selection has been summed up, from 0 to 1.
    pub progress: f64,
}

impl Periods {
    /// The period that holds a time, in milliseconds since 1970.
    fn around(&mut self, time: i64) -> Range<i64> {
        let (length, moment) = (self.length.0.max(1), |it| Timestamp::from_millisecond(it).ok());
        let (local, timezone) = (self.clock.local(time), self.clock.timezone());
        let into = (local - FIRST_MONDAY.0).rem_euclid(length);
        // The hour that the clocks repeat is two hours, but its day is one day.
        let by_calendar = || {
            let at = |local| timezone.to_timestamp(Offset::UTC.to_datetime(moment(local)?)).ok();
            let period =
                at(local - into)?.as_millisecond()..at(local - into + length)?.as_millisecond();
            period.contains(&time).then_some(period)
        };
        let period = (self.length > Span::hours(1)).then(by_calendar).flatten();
        period.unwrap_or(time - into..time - into + length)
    }
}

impl Figures {
    const NONE: Figures = Figures { lowest: i64::MAX, highest: i64::MIN, sum: 0, count: 0 };

    #[inline]
    fn with(self, number: i64) -> Figures {
        self.and(Figures { lowest: number, highest: number, sum: number.into(), count: 1 })
    }

    #[inline]
    fn and(self, other: Figures) -> Figures {
        Figures {
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }

    /// The lowest, the mean and the highest.
    pub fn values(&self) -> [Milli; 3] {
        // Converting 128 bits is slow, and seldom needed.
        let sum = i64::try_from(self.sum).map_or_else(|_| self.sum as f64, |sum| sum as f64);
        let mean = (sum / self.count as f64 + 0.5_f64.copysign(sum)) as i64;
        [self.lowest, mean, self.highest].map(Milli)
    }

    /// In the attribute's unit of today. Units convert in a straight line, so the mean does too.
    fn translated(self, attr: Attr, field: &Field, translator: &mut Translator) -> Option<Figures> {
        let mut translate = |number| match translator.value(attr, field, number)? {
            Value::Bool(flag) => Some(i64::from(flag) * 1000),
            value => Some(value.key()),
        };
        let (lowest, highest) = (translate(self.lowest)?, translate(self.highest)?);
        let count = i128::from(self.count);
        let above_lowest =
            (self.sum - i128::from(self.lowest) * count) * i128::from(highest - lowest);
        let sum = i128::from(lowest) * count
            + above_lowest / i128::from(self.highest - self.lowest).max(1);
        Some(Figures { lowest, highest, sum, count: self.count })
    }
}

/// The periods of one place that may yet get more readings.
struct Tally {
    periods: Periods,
    span: Range<i64>,
    translator: Translator,
    /// By the start of their period. One attribute's may be in several parts.
    open: Vec<(i64, Attr, Figures)>,
}

impl Tally {
    fn add(&mut self, rows: &Rows) {
        let (mut period, mut columns) = (0..0, Vec::new());
        // A retained message is of unknown age, and so belongs to no period.
        let live = rows.by_stretch().filter(|(stretch, ..)| stretch.form.cause == Cause::Live);
        for (Stretch { form, width, .. }, times, numbers) in live {
            let Tally { periods, span, translator, open } = self;
            columns.clear();
            columns.extend(form.numbered().enumerate().filter_map(|(column, field)| {
                let attr = translator.attr(field)?;
                Some((
                    column,
                    attr,
                    Some(field).filter(|_| !translator.is_as_declared(attr, field)),
                ))
            }));
            let (width, mut at) = (*width as usize, times.partition_point(|it| *it < span.start));
            while let Some(time) = times.get(at).filter(|time| **time < span.end) {
                if !period.contains(time) {
                    period = periods.around(*time);
                }
                let end = period.end.min(span.end);
                let count = times[at..].iter().take_while(|time| **time < end).count();
                for &(column, attr, to_translate) in &columns {
                    let numbers = (at..at + count).map(|row| numbers[row * width + column]);
                    let figures = numbers.fold(Figures::NONE, Figures::with);
                    let figures = to_translate
                        .map_or(Some(figures), |it| figures.translated(attr, it, translator));
                    open.extend(figures.map(|figures| (period.start, attr, figures)));
                }
                at += count;
            }
        }
    }

    /// Hands out the periods that start before a time.
    fn close<E>(
        &mut self,
        before: i64,
        mut each: impl FnMut(Timestamp, &[(Attr, Figures)]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.open.sort_by_key(|(start, ..)| *start);
        let (count, mut all) =
            (self.open.partition_point(|(start, ..)| *start < before), Vec::new());
        for parts in self.open[..count].chunk_by(|a, b| a.0 == b.0) {
            all.clear();
            for &(_, attr, figures) in parts {
                match all.iter_mut().find(|(known, _)| *known == attr) {
                    Some((_, known)) => *known = figures.and(*known),
                    None => all.push((attr, figures)),
                }
            }
            each(Timestamp::from_millisecond(parts[0].0).unwrap_or_default(), &all)?;
        }
        self.open.drain(..count);
        Ok(())
    }
}

impl Survey {
    /// Hands `each` the periods of `length` that have numbers of the selected time and attributes:
    /// place by place, and for each place in order of time.
    pub fn summarize<E: From<Error>>(
        &self,
        selection: &Selection,
        schema: &Arc<Schema>,
        length: Span,
        clock: LocalClock,
        mut each: impl FnMut(Summary) -> Result<(), E>,
    ) -> Result<(), E> {
        let (periods, translator) =
            (Periods { length, clock }, Translator::new(schema, selection.attrs));
        let mut tally = Tally { periods, span: selection.span(), translator, open: Vec::new() };
        for (index, surveyed) in self.places.iter().enumerate() {
            let (place, progress) = (&*surveyed.place, index as f64 / self.places.len() as f64);
            let mut each = |start, figures: &_| each(Summary { start, place, figures, progress });
            // Only a piece tells beforehand when it begins, so the others come first.
            let mut sources = self.sources_within(surveyed, &tally.span)?;
            sources.sort_by_key(|source| matches!(source, Source::Piece(_)));
            for source in &sources {
                if let Source::Piece(piece) = source {
                    let before = tally.periods.around(piece.first).start;
                    tally.close(before, &mut each)?;
                }
                tally.add(&self.load(place, source)?);
            }
            tally.close(i64::MAX, each)?;
        }
        Ok(())
    }
}
