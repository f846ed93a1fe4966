//! Each sensor's rain gauge: booking its readings, and letting its sums fall as time passes.

use std::cmp::Reverse;

use super::sink::Sink;
use super::{Intake, SensorMemory, SourceMessage};
use crate::decode::rain::{AMOUNTS, Meter};
use crate::decode::refusal::Fault;
use crate::event::{Attr, Event, Origin};
use crate::saved::Depth;
use crate::sensors::SensorId;
use crate::time::Now;

impl Intake {
    /// Books the rain of a reading, adds the sums and delivers it.
    pub(super) fn finish_with_rain(
        &mut self,
        now: Now,
        id: SensorId,
        event: &mut Event,
        meter: Meter,
        sink: &mut impl Sink,
    ) {
        let memory = self.memories.get_or_insert_with(id, SensorMemory::default);
        let gauge = memory.gauge.get_or_insert_default();
        let counted = gauge.count(now, event, meter, &self.timezone);
        let measured = sink
            .wants_measured()
            .then(|| counted.for_recording(event).unwrap_or_else(|| event.clone()));
        gauge.derive(now.tick, event);
        if let Some(cause) = counted.note {
            let total = event.values.number(Attr::RAIN_TOTAL).map(|total| total.to_f64());
            let fault = Fault::from(cause).of(Attr::RAIN_TOTAL, total);
            let payload = event.sensor.as_bytes();
            match sink.registry().source(id) {
                Some(source) => {
                    self.refuse(now, &SourceMessage::wired(source, payload), fault, sink)
                }
                None => sink.refused(&fault.refusal(&self.schema, "recording", payload)),
            }
        }

        if event.values.attrs().intersects(AMOUNTS) {
            self.list_for_saving(
                id,
                if counted.essential { Depth::Essential } else { Depth::Exact },
            );
            self.schedule_falling_sums(id);
        }
        sink.event(now, id, event, measured.as_ref());
    }

    /// Delivers a gauge's sums at the moment when some rain leaves one of them.
    pub(super) fn emit_fallen_sums(&mut self, now: Now, id: SensorId, sink: &mut impl Sink) {
        let memory = self.memories.get_mut(id).filter(|it| it.queued_for == Some(now.tick));
        let Some(memory) = memory else { return };
        memory.queued_for = None;
        if let Some(gauge) = memory.gauge.as_mut().filter(|gauge| gauge.due() == Some(now.tick)) {
            let registry = sink.registry();
            let mut event = Event::new(registry.identity(id).name.clone());
            gauge.show(now.tick, &mut event);
            (event.origin, event.stale_after) = (Origin::Derived, registry.silence_limit(id));
            event.zone = registry.configured_zone(id).cloned();
            self.list_for_saving(id, Depth::Exact);
            sink.event(now, id, &event, None);
        }
        self.schedule_falling_sums(id);
    }

    pub(super) fn schedule_falling_sums(&mut self, id: SensorId) {
        let memory = &mut self.memories[id];
        let due = memory.gauge.as_ref().and_then(|gauge| gauge.due());
        if let Some(due) = due.filter(|due| memory.queued_for.is_none_or(|queued| *due < queued)) {
            memory.queued_for = Some(due);
            self.falling_sums.push(Reverse((due, id)));
        }
    }
}
