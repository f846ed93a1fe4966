//! Attributes that arrive a message each, gathered into one event.

use super::Intake;
use super::sink::Sink;
use crate::decode::rain::Meter;
use crate::decode::reading::{Gathering, Reading};
use crate::event::{Attr, Event, Origin};
use crate::saved::Depth;
use crate::sensors::SensorId;
use crate::time::{Now, Span, Tick};

/// How long an event waits for more of its attributes.
const GATHERING: Span = Span(250);
/// How many finished events are kept for reuse, so that gathering does not allocate.
const MAX_SPARE: usize = 1024;

/// An event that is still being gathered.
#[derive(Debug)]
pub(super) struct Partial {
    pub event: Event,
    pub meter: Meter,
    pub due: Tick,
    /// Whether it has a record, or is about to get one.
    pub is_saved: bool,
}

/// Adds to `event` what `more` has, unless they share an attribute. A second value of one attribute
/// is a second measurement.
pub(in crate::decode) fn merge(event: &mut Event, more: &Event) -> bool {
    if event.attrs().intersects(more.attrs()) || event.origin != more.origin {
        return false;
    }
    event.unknown = event.unknown.union(more.unknown);
    if more.zone.is_some() {
        event.zone.clone_from(&more.zone);
    }
    more.values.iter().for_each(|(attr, value)| event.values.set(attr, value.clone()));
    true
}

impl Intake {
    /// Adds a reading to the event that is being gathered for its sensor, or begins a new one.
    pub(super) fn gather(
        &mut self,
        now: Now,
        id: SensorId,
        reading: &Reading,
        meter: Meter,
        sink: &mut impl Sink,
    ) {
        let event = &reading.event;
        let open = self.memories[id].partial.as_mut().filter(|open| now.tick < open.due);
        if !open.is_some_and(|open| merge(&mut open.event, event)) {
            self.end_gathering(now, id, sink);
            let due = now.tick + GATHERING;
            self.memories[id].partial = Some(match self.spare_partials.pop() {
                Some(mut spare) => {
                    spare.event.copy_from(event);
                    (spare.meter, spare.due, spare.is_saved) = (meter, due, false);
                    spare
                }
                None => Box::new(Partial { event: event.clone(), meter, due, is_saved: false }),
            });
            self.gathering.push_back((due, id));
        }
        let memory = &mut self.memories[id];
        let Some(partial) = &mut memory.partial else { return };
        if event.values.attrs().contains(Attr::RAIN_TOTAL) {
            partial.meter = meter;
        }
        let has = partial.event.attrs();
        if reading.gathering == Gathering::UntilComplete && has == memory.gathered {
            return self.end_gathering(now, id, sink);
        }
        let is_increment = event.origin == Origin::Live && has.contains(Attr::RAIN);
        if partial.is_saved || is_increment || sink.must_be_saved(id, &partial.event) {
            partial.is_saved = true;
            self.list_for_saving(id, Depth::Essential);
        }
    }

    /// Emits all events that are being gathered, as they stand.
    pub fn end_all_gathering(&mut self, now: Now, sink: &mut impl Sink) {
        while let Some((_, id)) = self.gathering.pop_front() {
            if self.memories.get(id).is_some() {
                self.end_gathering(now, id, sink);
            }
        }
    }

    /// Emits what has been gathered for a sensor, if anything.
    #[inline(always)]
    pub(super) fn end_gathering(&mut self, now: Now, id: SensorId, sink: &mut impl Sink) {
        if let Some(partial) = self.memories[id].partial.take() {
            self.emit_gathered(now, id, partial, sink);
        }
    }

    fn emit_gathered(
        &mut self,
        now: Now,
        id: SensorId,
        mut partial: Box<Partial>,
        sink: &mut impl Sink,
    ) {
        let memory = &mut self.memories[id];
        let Partial { event, meter, due, is_saved } = &mut *partial;
        memory.gathered = memory.gathered.union(event.attrs());
        if *is_saved {
            self.list_for_saving(id, Depth::Essential);
        }
        self.finish(now.at(now.tick.min(*due)), id, event, *meter, sink);
        if self.spare_partials.len() < MAX_SPARE {
            self.spare_partials.push(partial);
        }
    }
}
