//! Attributes that arrive a message each, gathered into one event.

use super::{Intake, Sink};
use crate::decode::rain::Meter;
use crate::event::{Attr, Event, Origin};
use crate::saved::Depth;
use crate::time::{Now, Span, Tick};

const GATHERING: Span = Span(250);

#[derive(Debug)]
pub(super) struct Partial {
    pub event: Event,
    pub meter: Meter,
    pub due: Tick,
    /// Whether it has a record, or is about to get one.
    pub is_kept: bool,
}

/// Adds to `event` what `more` has, unless they share an attribute or the whole is too large. A
/// second value of one attribute is a second measurement.
pub(in crate::decode) fn merge(event: &mut Event, more: &Event) -> bool {
    let attrs = |event: &Event| event.values.attrs().union(event.unknown);
    let fits = attrs(event).union(attrs(more)).0.count_ones() as usize <= crate::event::MAX_VALUES;
    if !fits || attrs(event).intersects(attrs(more)) || event.origin != more.origin {
        return false;
    }
    event.unknown = event.unknown.union(more.unknown);
    if more.zone.is_some() {
        event.zone.clone_from(&more.zone);
    }
    more.values.iter().all(|(attr, value)| event.values.set(attr, value.clone()).is_ok())
}

impl Intake {
    /// With `hurry`, the wait ends as soon as the event has all that the sensor has ever sent.
    pub(super) fn gather(
        &mut self,
        now: Now,
        at: usize,
        (event, meter): (&Event, Meter),
        hurry: bool,
        sink: &mut impl Sink,
    ) {
        let open = self.sensors.slab[at].partial.as_mut().filter(|open| now.tick < open.due);
        if !open.is_some_and(|open| merge(&mut open.event, event)) {
            self.end_gathering(now, at, sink);
            let due = now.tick + GATHERING;
            self.sensors.slab[at].partial = Some(match self.spare_partials.pop() {
                Some(mut spare) => {
                    spare.event.copy_from(event);
                    (spare.meter, spare.due, spare.is_kept) = (meter, due, false);
                    spare
                }
                None => Box::new(Partial { event: event.clone(), meter, due, is_kept: false }),
            });
            self.gathering.push_back((due, at));
        }
        let sensor = &mut self.sensors.slab[at];
        let Some(partial) = &mut sensor.partial else { return };
        if event.values.attrs().contains(Attr::RAIN_TOTAL) {
            partial.meter = meter;
        }
        let has = partial.event.values.attrs().union(partial.event.unknown);
        if hurry && has == sensor.gathered {
            return self.end_gathering(now, at, sink);
        }
        let is_increment = event.origin == Origin::Live && has.contains(Attr::RAIN);
        if partial.is_kept || is_increment || sink.matters(&partial.event) {
            partial.is_kept = true;
            self.touch(at, Depth::Essential);
        }
    }

    /// Emits what has been gathered for a sensor, if anything.
    #[inline(always)]
    pub(super) fn end_gathering(&mut self, now: Now, at: usize, sink: &mut impl Sink) {
        if let Some(partial) = self.sensors.slab[at].partial.take() {
            self.emit_gathered(now, at, partial, sink);
        }
    }

    fn emit_gathered(
        &mut self,
        now: Now,
        at: usize,
        mut partial: Box<Partial>,
        sink: &mut impl Sink,
    ) {
        const MAX_SPARE: usize = 1024;
        let sensor = &mut self.sensors.slab[at];
        let Partial { event, meter, due, is_kept } = &mut *partial;
        sensor.gathered = sensor.gathered.union(event.values.attrs()).union(event.unknown);
        if *is_kept {
            self.touch(at, Depth::Essential);
        }
        self.finish(now.at(now.tick.min(*due)), at, event, *meter, sink);
        if self.spare_partials.len() < MAX_SPARE {
            self.spare_partials.push(partial);
        }
    }
}
