//! The lowest, mean and highest of a sensor's numbers in each hour, day or other period.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::error::Error;
use super::form::{Cause, Field, Place};
use super::handle::Archive;
use super::readings::Translator;
use super::rows::{Rows, Stretch};
use super::survey::{Selection, Source};
use crate::event::{Attr, Milli, Schema};
use crate::time::Span;

/// 5 January 1970 was a Monday, on which weeks begin.
const FIRST_MONDAY: Span = Span::hours(4 * 24);

/// Equal periods by the local clock.
pub struct Periods {
    pub length: Span,
    pub timezone: TimeZone,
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
    fn around(&self, time: i64) -> Range<i64> {
        let (length, moment) = (self.length.0.max(1), |it| Timestamp::from_millisecond(it).ok());
        let offset = self.timezone.to_offset(moment(time).unwrap_or_default());
        let local = time + i64::from(offset.seconds()) * 1000;
        let into = (local - FIRST_MONDAY.0).rem_euclid(length);
        // The hour that the clocks repeat is two hours, but its day is one day.
        let by_calendar = || {
            let at =
                |local| self.timezone.to_timestamp(Offset::UTC.to_datetime(moment(local)?)).ok();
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
        let mean = (self.sum as f64 / self.count as f64).round() as i64;
        [self.lowest, mean, self.highest].map(Milli)
    }

    /// In the attribute's unit of today. Units convert in a straight line, so the mean does too.
    fn translated(self, attr: Attr, field: &Field, translator: &mut Translator) -> Option<Figures> {
        let mut translate = |number| match translator.value(attr, field, number)? {
            crate::event::Value::Bool(flag) => Some(i64::from(flag) * 1000),
            value => Some(value.key()),
        };
        let (lowest, highest) = (translate(self.lowest)?, translate(self.highest)?);
        if (lowest, highest) == (self.lowest, self.highest) {
            return Some(self);
        }
        let count = i128::from(self.count);
        let above_lowest =
            (self.sum - i128::from(self.lowest) * count) * i128::from(highest - lowest);
        let sum = i128::from(lowest) * count
            + above_lowest / i128::from(self.highest - self.lowest).max(1);
        Some(Figures { lowest, highest, sum, count: self.count })
    }
}

/// The periods of one place that may yet get more readings, by their start.
struct Tally<'a> {
    periods: &'a Periods,
    span: Range<i64>,
    translator: Translator,
    open: BTreeMap<i64, Vec<(Attr, Figures)>>,
}

impl Tally<'_> {
    fn add(&mut self, rows: &Rows) {
        let mut period = 0..0;
        // A retained message is of unknown age, and so belongs to no period.
        let live = rows.by_stretch().filter(|(stretch, ..)| stretch.form.cause == Cause::Live);
        for (Stretch { form, width, .. }, times, numbers) in live {
            let (width, mut at) =
                (*width as usize, times.partition_point(|it| *it < self.span.start));
            while let Some(time) = times.get(at).filter(|time| **time < self.span.end) {
                if !period.contains(time) {
                    period = self.periods.around(*time);
                }
                let end = period.end.min(self.span.end);
                let count = times[at..].iter().take_while(|time| **time < end).count();
                let cells = &numbers[at * width..][..count * width];
                for (column, field) in form.numbered().enumerate() {
                    let numbers = cells.chunks_exact(width).map(|row| row[column]);
                    self.add_figures(
                        period.start,
                        field,
                        numbers.fold(Figures::NONE, Figures::with),
                    );
                }
                at += count;
            }
        }
    }

    fn add_figures(&mut self, start: i64, field: &Field, figures: Figures) {
        let Some(attr) = self.translator.attr(field) else { return };
        let Some(figures) = figures.translated(attr, field, &mut self.translator) else { return };
        let all = self.open.entry(start).or_default();
        match all.iter_mut().find(|(known, _)| *known == attr) {
            Some((_, known)) => *known = known.and(figures),
            None => all.push((attr, figures)),
        }
    }
}

impl Archive {
    /// Hands `each` the periods with numbers, place by place, and for each place in order of time.
    pub fn summarize<E: From<Error>>(
        &self,
        selection: &Selection,
        schema: &Arc<Schema>,
        periods: &Periods,
        mut each: impl FnMut(Summary) -> Result<(), E>,
    ) -> Result<(), E> {
        let (survey, translator) =
            (self.survey(selection)?, Translator::new(schema, selection.attrs));
        let mut tally =
            Tally { periods, span: selection.span(), translator, open: BTreeMap::new() };
        for (index, surveyed) in survey.places.iter().enumerate() {
            let (place, progress) = (&*surveyed.place, index as f64 / survey.places.len() as f64);
            let mut hand_out = |tally: &mut Tally, before: i64| {
                while let Some(first) = tally.open.first_entry().filter(|it| *it.key() < before) {
                    let (start, figures) = first.remove_entry();
                    let start = Timestamp::from_millisecond(start).unwrap_or_default();
                    each(Summary { start, place, figures: &figures, progress })?;
                }
                Ok::<(), E>(())
            };
            // Only a piece tells beforehand when it begins, so the others come first.
            let mut sources = survey.sources_within(surveyed, &tally.span)?;
            sources.sort_by_key(|source| matches!(source, Source::Piece(_)));
            for source in &sources {
                if let Source::Piece(piece) = source {
                    hand_out(&mut tally, periods.around(piece.first).start)?;
                }
                tally.add(&survey.load(place, source)?);
            }
            hand_out(&mut tally, i64::MAX)?;
        }
        Ok(())
    }
}
