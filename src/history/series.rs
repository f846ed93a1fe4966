//! A track as points for a chart.

use super::row::SilenceTracker;
use super::track::Track;
use crate::event::{Attr, AttrSet, Schema, Value};
use crate::time::{Now, Tick};

/// From some time until now.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub from: Tick,
    pub now: Now,
}

/// Milliseconds since 1970, and the value from then on; `None` while there is none.
pub type Point = (i64, Option<Value>);

impl Window {
    fn millis(self, tick: Tick) -> i64 {
        self.now.wall.as_millisecond() + (tick - self.now.tick).0
    }

    /// Its ends, on the clock of its points.
    pub fn ends(self) -> [i64; 2] {
        [self.from, self.now.tick].map(|end| self.millis(end))
    }
}

/// Reduces samples to the lowest, the highest, a gap and the last of each column of a chart.
struct Columns {
    window: Window,
    width: i64,
    end: Tick,
    samples: Vec<(Tick, Option<Value>)>,
    points: Vec<Point>,
}

impl Columns {
    fn add(&mut self, at: Tick, value: Option<Value>) {
        if at <= self.window.from {
            self.samples.clear();
        } else if at >= self.end {
            self.flush();
            self.end = Tick(at.0 - at.0.rem_euclid(self.width) + self.width);
        }
        self.samples.push((at.max(self.window.from), value));
    }

    fn flush(&mut self) {
        let keys = self.samples.iter().map(|(_, value)| value.as_ref().map(Value::key));
        let known = keys.clone().zip(0..).filter(|(key, _)| key.is_some());
        let [low, high] = [known.clone().min(), known.max()].map(|peak| peak.map(|peak| peak.1));
        let gap = keys.clone().position(|key| key.is_none());
        let kept = [low, high, gap, self.samples.len().checked_sub(1)];
        let samples = self.samples.drain(..).enumerate();
        for (_, (at, value)) in samples.filter(|(index, _)| kept.contains(&Some(*index))) {
            if self.points.last().is_none_or(|last| last.1 != value) {
                self.points.push((self.window.millis(at), value));
            }
        }
    }
}

impl Track {
    /// The changes of one attribute, with at most four points for each of `columns`.
    pub fn series(&self, attr: Attr, schema: &Schema, window: Window, columns: u16) -> Vec<Point> {
        let width = (window.now.tick - window.from).0 / i64::from(columns.max(1)) + 1;
        let (samples, points) = Default::default();
        let mut chart = Columns { window, width, end: window.from, samples, points };
        let (mut reader, mut silences) =
            (self.reader(schema, AttrSet::of(attr)), SilenceTracker::default());
        while let Some(row) = reader.advance() {
            if let Some(silence) = silences.pass(row) {
                chart.add(silence, None);
            }
            if !row.values.is_empty() || row.unknown.contains(attr) {
                chart.add(row.at, row.values.first().map(|(_, value)| value.clone()));
            }
        }
        if let Some(silence) = silences.silence_by(window.now.tick) {
            chart.add(silence, None);
        }
        chart.flush();
        chart.points
    }
}
