//! One reading's way from its decoder to the sink.

use super::sensors::Claim;
use super::{Input, Intake, Sink};
use crate::decode::rain::{self, Meter};
use crate::decode::reading::{Gathering, Reading};
use crate::decode::refusal::Fault;
use crate::decode::topic::Captures;
use crate::decode::{Cause, Counter, timestamp};
use crate::event::{Attr, AttrSet, Event, Zone};
use crate::saved::Depth;
use crate::time::Now;

impl Intake {
    /// Returns false for a radio's repeat, and for a device that is only listed.
    #[inline]
    pub(super) fn accept(
        &mut self,
        now: Now,
        input: &Input,
        captures: &Captures,
        reading: &mut Reading,
        sink: &mut impl Sink,
    ) -> Result<bool, Fault> {
        let now = if self.is_reading_a_capture { self.capture_time(now, reading) } else { now };
        let source = &self.sources[input.source];
        let device = if captures.sensor.is_empty() { &reading.device } else { &captures.sensor };
        let (index, admits_all, time) = (input.source, self.is_reading_a_capture, now.wall);
        let claim = Claim { index, source, device, reading, admits_all, time };
        let Some(at) = self.sensors.identify(&claim)? else { return Ok(false) };

        let mut meter = reading.meter(&source.format);
        let parent = match reading.part.is_empty() || reading.is_elsewhere {
            true => None,
            false => self.sensors.parent(source.sensor.as_deref().unwrap_or(device)),
        };
        let parent_zone = parent.and_then(|at| self.sensors.slab[at].entry.as_ref()?.zone.as_ref());
        let sensor = &self.sensors.slab[at];
        let entry = sensor.entry.as_deref();
        let configured = entry.and_then(|entry| entry.zone.as_ref());
        let event = &mut reading.event;
        let is_elsewhere = reading.is_elsewhere && sensor.bound.is_empty();
        let inherited = parent_zone.or(source.zone.as_ref()).filter(|_| !is_elsewhere);
        let sent = if captures.zone.is_empty() { &reading.zone } else { &captures.zone };
        match configured.or(inherited) {
            Some(zone) => event.zone = Some(zone.clone()),
            None if is_elsewhere || sent.is_empty() => event.zone = None,
            None => match Zone::new(sent) {
                Ok(zone) => event.zone = Some(zone),
                Err(_) => {
                    self.sensors.turn_away(at);
                    return Err(Cause::BadName.into());
                }
            },
        }
        event.sensor.clone_from(&sensor.name);
        event.stale_after = entry.and_then(|entry| entry.stale_after).or(source.silence_limit());
        meter.counter = entry.map_or(Counter::default(), |entry| entry.counter).or(meter.counter);
        let sensor = &mut self.sensors.slab[at];
        let former_source = sensor.last_source.replace(input.source as u32);

        let repeats = source.format.repeats;
        if former_source != Some(input.source as u32) {
            // Only a limit of silence rests on it, and one that has two must not write each time.
            let matters = former_source.is_none() && source.silence_limit().is_some();
            self.touch(at, if matters { Depth::Essential } else { Depth::Exact });
        }
        if self.sensors.slab[at].last_measurement.is_repeat(repeats, now, reading, &self.zone) {
            self.tallies[input.source].repeats += 1;
            return Ok(false);
        }
        self.tallies[input.source].readings += 1;
        if reading.gathering != Gathering::No {
            let hurry = reading.gathering == Gathering::UntilComplete;
            self.gather(now, at, (&reading.event, meter), hurry, sink);
        } else {
            self.end_gathering(now, at, sink);
            self.finish(now, at, &mut reading.event, meter, sink);
        }
        Ok(true)
    }

    /// In a capture, what a device says is the only time there is.
    #[cold]
    fn capture_time(&self, now: Now, reading: &Reading) -> Now {
        const YEAR_2000: i64 = 946_684_800;
        let time = timestamp::device_time(&reading.time, &self.zone);
        time.filter(|time| time.as_second() >= YEAR_2000).map_or(now, Now::recorded)
    }

    /// Derives the rain of a whole reading and delivers it.
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        now: Now,
        at: usize,
        event: &mut Event,
        meter: Meter,
        sink: &mut impl Sink,
    ) {
        match event.values.attrs().union(event.unknown).intersects(rain::ATTRS) {
            true => self.count_rain(now, at, event, meter, sink),
            false => sink.reading(now, event),
        }
        sink.event(now, event);
    }

    fn count_rain(
        &mut self,
        now: Now,
        at: usize,
        event: &mut Event,
        meter: Meter,
        sink: &mut impl Sink,
    ) {
        let sensor = &mut self.sensors.slab[at];
        let gauge = sensor.gauge.get_or_insert_default();
        let counted = gauge.count(now, event, meter, &self.zone);
        sink.reading(now, counted.for_recording(event).as_ref().unwrap_or(event));
        gauge.derive(now.tick, event);
        if let Some(cause) = counted.note {
            let total = event.values.number(Attr::RAIN_TOTAL).map(|total| total.to_f64());
            let fault = Fault::from(cause).of(Attr::RAIN_TOTAL, total);
            let payload = event.sensor.as_bytes();
            match sensor.last_source {
                Some(source) => {
                    self.refuse(now, &Input::wired(source as usize, payload), fault, sink)
                }
                None => sink.refused(now, &fault.refusal(&self.schema, "recording", payload)),
            }
        }
        let measures = AttrSet::of(Attr::RAIN).union(AttrSet::of(Attr::RAIN_TOTAL));
        if event.values.attrs().intersects(measures) {
            self.touch(at, if counted.essential { Depth::Essential } else { Depth::Exact });
            self.schedule(at);
        }
    }
}
