//! Readings as points for a chart.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::error::Result;
use super::handle::Archive;
use super::readings::{Archived, Silences};
use super::survey::Selection;
use crate::event::{Attr, Name, Schema, Value};
use crate::time::Span;

/// Milliseconds since 1970, and the value from then on; `None` while there is none.
pub type Point = (i64, Option<Value>);

/// The changes of one attribute of one sensor.
#[derive(Clone, Debug)]
pub struct Series {
    pub sensor: Name,
    pub attr: Attr,
    pub points: Vec<Point>,
}

/// Reduces samples to the lowest, the highest, a gap and the last of each column of a chart.
#[derive(Default)]
pub(super) struct Columns {
    end: i64,
    /// Of the column that ends there. Each has its position among the samples.
    lowest: Option<(u64, Point)>,
    highest: Option<(u64, Point)>,
    gap: Option<(u64, Point)>,
    last: Option<(u64, Point)>,
    samples: u64,
    points: Vec<Point>,
}

/// Where a chart begins, and how many milliseconds a column has.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    start: i64,
    width: i64,
}

impl Axis {
    pub fn new(selection: &Selection, columns: u16) -> Axis {
        let span = selection.span();
        let width = (span.end - span.start).max(0) / i64::from(columns.max(1)) + 1;
        Axis { start: span.start, width }
    }
}

impl Columns {
    pub fn add(&mut self, axis: Axis, time: i64, value: Option<Value>) {
        if time <= axis.start {
            *self = Columns { end: axis.start, ..Columns::default() };
        } else if time >= self.end || self.samples == 0 {
            self.flush();
            self.end = time - time.rem_euclid(axis.width) + axis.width;
        }
        self.samples += 1;
        let sample = (self.samples, (time.max(axis.start), value));
        let key = |(_, (_, value)): &(u64, Point)| value.as_ref().map(Value::key);
        let keep = |kept: &mut Option<_>, is_beaten: fn(&Option<i64>, &Option<i64>) -> bool| {
            if kept.as_ref().is_none_or(|kept| is_beaten(&key(kept), &key(&sample))) {
                *kept = Some(sample.clone());
            }
        };
        if key(&sample).is_some() {
            keep(&mut self.lowest, Option::gt);
            keep(&mut self.highest, Option::lt);
        } else {
            keep(&mut self.gap, |_, _| false);
        }
        self.last = Some(sample);
    }

    pub fn finish(mut self) -> Vec<Point> {
        self.flush();
        self.points
    }

    fn flush(&mut self) {
        let mut kept =
            [&mut self.lowest, &mut self.highest, &mut self.gap, &mut self.last].map(Option::take);
        kept.sort_by_key(|sample| sample.as_ref().map(|(position, _)| *position));
        for (_, point) in kept.into_iter().flatten() {
            if self.points.last().is_none_or(|last| last.1 != point.1) {
                self.points.push(point);
            }
        }
    }
}

#[derive(Default)]
struct SensorCharts {
    silences: Silences,
    charts: BTreeMap<Attr, Columns>,
}

impl SensorCharts {
    fn add_gap(&mut self, axis: Axis, silence: Option<i64>) {
        if let Some(time) = silence {
            self.charts.values_mut().for_each(|chart| chart.add(axis, time, None));
        }
    }

    fn add(&mut self, axis: Axis, reading: &Archived, stale_after: Span) {
        let (time, event) = (reading.time.as_millisecond(), &reading.event);
        let silence = self.silences.pass(reading, stale_after);
        self.add_gap(axis, silence);
        let values = event.values.iter().map(|(attr, value)| (attr, Some(value.clone())));
        for (attr, value) in values.chain(event.unknown.iter().map(|attr| (attr, None))) {
            self.charts.entry(attr).or_default().add(axis, time, value);
        }
    }
}

impl Archive {
    /// A series for each selected sensor and attribute, in that order, with at most four points
    /// for each of `columns`. Each begins with its value among `held`, which is what
    /// [`Archive::held_at`] gives, or nothing. `stale_after` is the gateway's.
    pub fn series(
        &self,
        selection: &Selection,
        held: &[Archived],
        schema: &Arc<Schema>,
        stale_after: Span,
        columns: u16,
    ) -> Result<Vec<Series>> {
        let (span, axis) = (selection.span(), Axis::new(selection, columns));
        let mut sensors = foldhash::HashMap::<Name, SensorCharts>::default();
        let mut add = |reading: &Archived| match sensors.get_mut(&reading.event.sensor) {
            Some(charts) => charts.add(axis, reading, stale_after),
            None => {
                sensors.entry(reading.event.sensor.clone()).or_default().add(
                    axis,
                    reading,
                    stale_after,
                );
            }
        };
        held.iter().for_each(&mut add);
        let mut readings = self.read(selection, schema)?;
        while let Some(reading) = readings.read_next()? {
            add(reading);
        }
        let mut all = Vec::new();
        for (sensor, mut charts) in BTreeMap::from_iter(sensors) {
            let silence = charts.silences.silence_by(span.end - 1);
            charts.add_gap(axis, silence);
            for (attr, chart) in charts.charts {
                all.push(Series { sensor: sensor.clone(), attr, points: chart.finish() });
            }
        }
        Ok(all)
    }
}
