//! Samples from a bus, and the points that stop answering.

use super::{Intake, Sink, SourceMessage};
use crate::decode::decoder::{MessageKind, RawMessage};
use crate::decode::{Sample, rain};
use crate::event::{AttrSet, Name};
use crate::sensors::SourceId;
use crate::time::Now;

impl Intake {
    /// Makes one reading for each sensor among the samples.
    pub(super) fn take_points(
        &mut self,
        now: Now,
        source: SourceId,
        mut samples: Vec<Sample>,
        sink: &mut impl Sink,
    ) {
        let points = self.sources[source.index()].points.clone();
        samples.sort_by_key(|sample| self.decoders[source.index()].points.sensor_of(sample));
        let mut rest = &samples[..];
        while let Some(first) = rest.first() {
            let map = &self.decoders[source.index()].points;
            let sensor = map.sensor_of(first);
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|it| map.sensor_of(it) == sensor));
            let Some(sensor) = sensor else { continue };
            // A refusal shows the topic, which thus says whose point it is about.
            let topic = if points.expire { &points.sensors[sensor].name } else { "" };
            let kind = MessageKind::Points(own, now.tick);
            let message = RawMessage { topic, payload: b"", kind };
            self.take_wired(now, &SourceMessage { source, message }, sink);
        }
    }

    /// Begins to watch a source's points when its task is first heard from, which in a replay it
    /// never is. Its sensors lose the attributes that no point gives any more.
    pub(super) fn watch_points(&mut self, now: Now, source: SourceId, sink: &mut impl Sink) {
        if !self.decoders[source.index()].points.start(now.tick) {
            return;
        }
        self.points_due = Some(now.tick);
        for sensor in &self.sources[source.index()].points.sensors {
            let Some(id) = sink.registry().find(&sensor.name) else { continue };
            let Some(mut kept) = sink.registry().attributes_of_points(id) else { continue };
            if kept.intersects(rain::ATTRS) {
                kept = kept.union(rain::ATTRS);
            }
            sink.withdraw(now, id, AttrSet::ALL.without(kept).without(AttrSet::HEALTH));
        }
    }

    /// Limits of silence may have changed, so every source looks at its points again.
    pub(super) fn review_points_soon(&mut self) {
        self.points_due = self.decoders.iter_mut().filter_map(|it| it.points.review_soon()).min();
    }

    pub(super) fn expire_points(&mut self, now: Now, sink: &mut impl Sink) {
        for (decoder, source) in self.decoders.iter_mut().zip(&self.sources) {
            if decoder.points.due.is_none_or(|due| due > now.tick) {
                continue;
            }
            let (registry, usual) = (&*sink.registry(), source.silence_limit());
            let limit = |sensor: &Name| {
                let own = registry.find(sensor).and_then(|id| registry.table(id)?.stale_after);
                own.or(usual).unwrap_or(self.stale_after)
            };
            for (sensor, overdue) in decoder.points.overdue(now.tick, limit) {
                if let Some(id) = sink.registry().find(&source.points.sensors[sensor].name) {
                    sink.expire(now, id, overdue);
                }
            }
        }
        self.points_due = self.decoders.iter().filter_map(|decoder| decoder.points.due).min();
    }
}
