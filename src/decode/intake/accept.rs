//! One reading's way from its decoder to the sink.

use super::naming::Sender;
use super::sink::Sink;
use super::{Intake, SensorMemory, SourceMessage};
use crate::decode::rain::{self, Meter};
use crate::decode::reading::{Gathering, Reading};
use crate::decode::timestamp;
use crate::decode::topic::Captures;
use crate::decode::{Cause, Payload};
use crate::event::{AttrSet, Event, Origin};
use crate::saved::Depth;
use crate::sensors::{SensorId, SourceId};
use crate::time::Now;

impl Intake {
    /// Returns false for a radio's repeat, and for a device that is only listed.
    #[inline]
    pub(super) fn accept(
        &mut self,
        now: Now,
        input: &SourceMessage,
        captures: &Captures,
        reading: &mut Reading,
        sink: &mut impl Sink,
    ) -> Result<bool, Cause> {
        let now = if self.is_reading_a_capture { self.capture_time(now, reading) } else { now };
        let (source_id, registry) = (input.source, sink.registry());
        let source = &self.sources[source_id.index()];
        let device = if captures.sensor.is_empty() { &reading.device } else { &captures.sensor };
        let zone = if captures.zone.is_empty() { &reading.zone } else { &captures.zone };
        let sender = Sender { source_id, source, device, zone, reading, time: now.wall };
        let Some((id, zone)) = self.namer.identify(sender, registry)? else { return Ok(false) };
        if source.format.payload == Payload::Announced {
            // A device chooses its announced name itself, so it must not join another's sensor.
            if registry.source(id).is_some_and(|other| other != source_id) {
                return Err(Cause::WrongSource);
            }
            registry.set_announced_limit(id, reading.expires_after);
        }
        reading.event.set_zone(zone.as_ref());
        reading.event.sensor.clone_from(&registry.identity(id).name);

        if reading.has_nothing_read || self.is_all_given_already(id, source_id, &mut reading.event)
        {
            return Ok(true);
        }

        let now = if sink.awaits_backlog() {
            self.queued_time(now, source_id, id, reading, sink)
        } else {
            now
        };
        let (source, registry) = (&self.sources[source_id.index()], sink.registry());
        let memory = self.memories.get_or_insert_with(id, SensorMemory::default);
        let mut meter = reading.meter(&source.format);
        meter.counter = memory.counter.or(meter.counter);
        let (repeats, zone) = (source.format.repeats, &self.timezone);
        let of_source = source.silence_limit().unwrap_or(self.stale_after);
        let stale_after = || registry.table(id).and_then(|it| it.stale_after).unwrap_or(of_source);
        let is_repeat = memory.last_measurement.is_repeat(repeats, now, reading, zone, stale_after);
        let former_source = registry.set_source(id, source_id);
        if former_source != Some(source_id) {
            // A sensor's source is saved for the sake of that source's limit of silence. Only its
            // first source is saved at once, or a sensor with two would write at every reading.
            let is_urgent = former_source.is_none() && source.silence_limit().is_some();
            self.list_for_saving(id, if is_urgent { Depth::Essential } else { Depth::Exact });
        }
        let counters = &mut self.counters[source_id.index()];
        if is_repeat {
            counters.repeats += 1;
            return Ok(false);
        }
        counters.readings += 1;
        if reading.gathering == Gathering::No {
            self.end_gathering(now, id, sink);
            self.finish(now, id, &mut reading.event, meter, sink);
        } else {
            self.gather(now, id, reading, meter, sink);
        }
        Ok(true)
    }

    /// When a reading that a broker may have queued was made, if it says so plausibly; else `now`.
    #[cold]
    fn queued_time(
        &mut self,
        now: Now,
        source: SourceId,
        id: SensorId,
        reading: &Reading,
        sink: &mut impl Sink,
    ) -> Now {
        // A gauge's sums have already moved on to the present.
        let has_gauge = self.memories.get(id).is_some_and(|memory| memory.gauge.is_some());
        let is_datable = reading.event.origin == Origin::Live
            && reading.gathering == Gathering::No
            && !has_gauge;
        let time = is_datable.then(|| timestamp::device_time(&reading.time, &self.timezone));
        let Some(time) = time.flatten() else { return now };
        // What came before it must be in before the timers up to its time fire.
        self.end_all_gathering(now, sink);
        sink.backdate(now, source, id, now.tick_of(time)).unwrap_or(now)
    }

    /// Where sources share a topic, takes out of an event what an earlier one has read from the same
    /// message for the same sensor. Returns whether that leaves nothing.
    #[inline]
    fn is_all_given_already(&mut self, id: SensorId, source: SourceId, event: &mut Event) -> bool {
        let Some(shared) = &mut self.shared else { return false };
        let (given, attrs) = (shared.entry(id).or_default(), event.attrs());
        let of_others =
            given.iter().filter(|it| it.0 != source).map(|it| it.1).reduce(AttrSet::union);
        given.push((source, attrs));
        let Some(of_others) = of_others else { return false };
        of_others.iter().for_each(|attr| _ = event.values.remove(attr));
        event.unknown = event.unknown.without(of_others);
        attrs.without(of_others).is_empty()
    }

    /// In a capture, what a device says is the only time there is.
    #[cold]
    fn capture_time(&self, now: Now, reading: &Reading) -> Now {
        const YEAR_2000: i64 = 946_684_800;
        let time = timestamp::device_time(&reading.time, &self.timezone);
        time.filter(|time| time.as_second() >= YEAR_2000).map_or(now, Now::recorded)
    }

    /// Delivers a whole reading, with its limit of silence and its rain.
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        now: Now,
        id: SensorId,
        event: &mut Event,
        meter: Meter,
        sink: &mut impl Sink,
    ) {
        event.stale_after = sink.registry().silence_limit(id);
        match event.attrs().intersects(rain::ATTRS) {
            true => self.finish_with_rain(now, id, event, meter, sink),
            false => sink.event(now, id, event, None),
        }
    }
}
