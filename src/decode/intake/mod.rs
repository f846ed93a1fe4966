//! Everything that sources deliver, into finished events.

mod accept;
mod gather;
mod save;
mod sensors;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use jiff::tz::TimeZone;

pub(super) use gather::merge;

use super::decoder::{Decoder, Message, MessageKind, Scratch};
use super::rain::Meter;
use super::refusal::Fault;
use super::router::{Route, Router};
use super::status::SourceCounters;
use super::topic::Captures;
use super::{
    Arrival, Cause, IntakeStatus, Received, Refusal, SensorEntry, Sink, Source, SourceState,
};
use crate::event::{Event, Name, Origin, Schema, Zone};
use crate::saved::Depth;
use crate::time::{Now, Span, Tick};
use gather::Partial;
use sensors::Sensors;

/// The decoders of all sources, and what they must remember between messages.
#[derive(Debug)]
pub struct Intake {
    schema: Arc<Schema>,
    zone: TimeZone,
    sources: Vec<Source>,
    decoders: Vec<Decoder>,
    tallies: Vec<SourceCounters>,
    /// The indices of the wired sources, which is how an [`Arrival`] counts them.
    wired: Vec<usize>,
    sensors: Sensors,
    /// Taken out while in use.
    work: Option<Box<Work>>,
    /// Both queues keep entries that have been overtaken, and pass over them when they fall due.
    gathering: VecDeque<(Tick, usize)>,
    draining: BinaryHeap<Reverse<(Tick, usize)>>,
    #[expect(clippy::vec_box, reason = "the boxes move to and from sensors")]
    spare_partials: Vec<Box<Partial>>,
    unsaved: [Vec<usize>; 2],
    forgotten: Vec<Name>,
    is_reading_a_capture: bool,
}

#[derive(Debug, Default)]
struct Work {
    router: Router,
    captures: Captures,
    scratch: Scratch,
}

/// A sensor that the configuration names, and whose silence therefore counts from the start.
#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    pub name: Name,
    pub zone: Option<Zone>,
    pub stale_after: Option<Span>,
}

struct Input<'a> {
    source: usize,
    message: Message<'a>,
}

impl<'a> Input<'a> {
    fn wired(source: usize, payload: &'a [u8]) -> Input<'a> {
        Input { source, message: Message { topic: "", payload, kind: MessageKind::Live } }
    }
}

impl Intake {
    /// `sources` should include [`Source::inbox`], at any place.
    pub fn new(
        schema: Arc<Schema>,
        zone: TimeZone,
        sources: Vec<Source>,
        entries: Vec<SensorEntry>,
    ) -> Intake {
        let mut sensors = Sensors::new(&sources);
        sensors.configure(entries);
        Intake {
            decoders: Decoder::all(&sources, &schema),
            tallies: sources.iter().map(SourceCounters::new).collect(),
            wired: (0..sources.len()).filter(|&at| sources[at].is_wired()).collect(),
            work: Some(Box::new(Work { router: Router::new(&sources), ..Work::default() })),
            schema,
            zone,
            sources,
            sensors,
            gathering: VecDeque::new(),
            draining: BinaryHeap::new(),
            spare_partials: Vec::new(),
            unsaved: Default::default(),
            forgotten: Vec::new(),
            is_reading_a_capture: false,
        }
    }

    /// For saved device output: the devices' own times are believed, every radio device counts,
    /// and nothing is logged.
    pub fn for_capture(self) -> Intake {
        Intake { is_reading_a_capture: true, ..self }
    }

    pub fn set_sensors(&mut self, entries: Vec<SensorEntry>) {
        self.sensors.configure(entries);
    }

    pub fn declarations(&self) -> crate::sensors::Declarations {
        let sources = self.sources.iter().map(|source| crate::sensors::DeclaredSource {
            label: source.label(),
            sensor: source.sensor.clone(),
            zone: source.zone.clone(),
            silence_limit: source.silence_limit(),
        });
        let entries = self.sensors.slab.iter().filter_map(|(_, sensor)| sensor.entry.as_deref());
        let sensors =
            entries.cloned().map(|SensorEntry { name, zone, device, stale_after, .. }| {
                crate::sensors::DeclaredSensor { name, zone, device, stale_after }
            });
        crate::sensors::Declarations { sources: sources.collect(), sensors: sensors.collect() }
    }

    pub fn expected(&self) -> impl Iterator<Item = Expected> + '_ {
        let configured = self.sensors.slab.iter().filter(|(_, sensor)| sensor.is_configured());
        configured.map(|(at, sensor)| Expected {
            name: sensor.name.clone(),
            zone: self.configured_zone(at).cloned(),
            stale_after: self.silence_at(at),
        })
    }

    /// The limit of silence that the configuration now gives a sensor, or the source that it last
    /// spoke through.
    pub fn silence_limit(&self, name: &Name) -> Option<Span> {
        self.silence_at(self.sensors.find(name)?)
    }

    fn bound_sources(&self, at: usize) -> impl Iterator<Item = &Source> {
        self.sensors.slab[at].bound.iter().map(|&source| &self.sources[source as usize])
    }

    fn configured_zone(&self, at: usize) -> Option<&Zone> {
        let own = self.sensors.slab[at].entry.as_ref().and_then(|entry| entry.zone.as_ref());
        own.or_else(|| self.bound_sources(at).find_map(|source| source.zone.as_ref()))
    }

    fn silence_at(&self, at: usize) -> Option<Span> {
        let sensor = &self.sensors.slab[at];
        let own = sensor.entry.as_ref().and_then(|entry| entry.stale_after);
        own.or_else(|| match sensor.last_source {
            Some(source) => self.sources[source as usize].silence_limit(),
            None => self.bound_sources(at).find_map(Source::silence_limit),
        })
    }

    /// An MQTT message. It goes to the source whose topic is the most specific; of several with
    /// equal topics, to all that have a `sensor` or `fields` of their own and the first of the rest.
    pub fn message(
        &mut self,
        now: Now,
        topic: &str,
        payload: &[u8],
        retained: bool,
        sink: &mut impl Sink,
    ) {
        let Some(mut work) = self.work.take() else { return };
        let Work { router, captures, scratch } = &mut *work;
        let kind = if retained { MessageKind::Retained } else { MessageKind::Live };
        router.route(topic, &mut |routes| {
            let (mut is_taken, mut is_named) = (false, false);
            for Route { pattern, source } in routes {
                if !pattern.capture(topic, captures) {
                    continue;
                }
                let is_first = !std::mem::replace(&mut is_taken, true);
                let Some(source) = *source else { continue };
                let Source { sensor, fields, .. } = &self.sources[source];
                let is_plain = sensor.is_none() && fields.is_empty();
                if is_first || !is_plain || !is_named && !self.sources[source].is_inbox() {
                    is_named |= sensor.is_none();
                    self.take(
                        now,
                        &Input { source, message: Message { topic, payload, kind } },
                        (captures, scratch),
                        sink,
                    );
                }
            }
            is_taken
        });
        self.work = Some(work);
    }

    /// What the task of a wired source delivers.
    pub fn arrival(&mut self, now: Now, arrival: Arrival, sink: &mut impl Sink) {
        let Some(&source) = self.wired.get(arrival.source) else { return };
        let tally = &mut self.tallies[source];
        match arrival.received {
            Received::Connected => (tally.state, tally.error) = (SourceState::Connected, None),
            Received::Disconnected(error) => {
                tally.error = Some(error);
                let was = std::mem::replace(&mut tally.state, SourceState::Disconnected);
                if was != SourceState::Disconnected {
                    self.unplug(now, source, sink);
                }
            }
            Received::Line(line) => self.take_wired(now, &Input::wired(source, &line), sink),
            Received::Probe { id, file, is_only } => {
                let kind = if is_only { MessageKind::OnlyProbe } else { MessageKind::Live };
                let message = Message { topic: &id, payload: &file, kind };
                self.take_wired(now, &Input { source, message }, sink)
            }
            Received::Points(samples) => {
                let message =
                    Message { topic: "", payload: b"", kind: MessageKind::Points(&samples) };
                self.take_wired(now, &Input { source, message }, sink)
            }
            Received::Failed(cause, input) => {
                self.refuse(now, &Input::wired(source, &input), cause.into(), sink);
            }
        }
    }

    fn take_wired(&mut self, now: Now, input: &Input, sink: &mut impl Sink) {
        let Some(mut work) = self.work.take() else { return };
        self.take(now, input, (&Captures::default(), &mut work.scratch), sink);
        self.work = Some(work);
    }

    fn unplug(&mut self, now: Now, source: usize, sink: &mut impl Sink) {
        let index = source as u32;
        for (_, sensor) in &self.sensors.slab {
            let is_here =
                sensor.last_source.map_or(sensor.bound[..] == [index], |last| last == index);
            let own_limit = sensor.entry.as_ref().and_then(|entry| entry.stale_after);
            if is_here && own_limit.or(self.sources[source].stale_after).is_none() {
                sink.unplugged(now, &sensor.name);
            }
        }
    }

    #[inline]
    fn take(
        &mut self,
        now: Now,
        input: &Input,
        (captures, scratch): (&Captures, &mut Scratch),
        sink: &mut impl Sink,
    ) {
        let tally = &mut self.tallies[input.source];
        (tally.received, tally.last_received) = (tally.received + 1, Some(now.wall));
        self.decoders[input.source].decode(&self.schema, &input.message, captures, scratch);

        let mut is_ours = scratch.batch.readings().is_empty();
        for reading in scratch.batch.readings() {
            match self.accept(now, input, captures, reading, sink) {
                Ok(is_taken) => is_ours |= is_taken,
                Err(fault) => self.refuse(now, input, fault, sink),
            }
        }
        // A neighbour's broken thermometer is not worth a line in the log.
        for &fault in scratch.batch.faults.iter().filter(|_| is_ours) {
            self.refuse(now, input, fault, sink);
        }
    }

    #[cold]
    fn refuse(&mut self, now: Now, input: &Input, fault: Fault, sink: &mut impl Sink) {
        let tally = &mut self.tallies[input.source];
        let logged = tally.refuse(now, fault, input.message.topic, input.message.payload);
        let refusal = fault.refusal(&self.schema, &tally.label, input.message.payload);
        let refusal = Refusal { topic: input.message.topic, ..refusal };
        match logged.filter(|_| !self.is_reading_a_capture) {
            Some(1) if fault.cause == Cause::CounterReset => tracing::info!("{refusal}"),
            Some(1) => tracing::warn!("refused: {refusal}"),
            Some(count) => tracing::warn!("refused, {count} times so far: {refusal}"),
            None => {}
        }
        sink.refused(now, &refusal);
    }

    /// A row of a recording.
    pub fn recorded(&mut self, now: Now, event: &mut Event, sink: &mut impl Sink) {
        let has_rain = event.values.attrs().union(event.unknown).intersects(super::rain::ATTRS);
        let at = match has_rain {
            true => Some(self.sensors.find_or_add(&event.sensor)),
            false => self.sensors.find(&event.sensor),
        };
        let Some(at) = at else {
            sink.reading(now, event);
            return sink.event(now, event);
        };
        if let Some(zone) = self.configured_zone(at) {
            event.zone = Some(zone.clone());
        }
        event.stale_after = self.silence_at(at);
        let mut meter = Meter::default();
        if has_rain {
            let counters = self.bound_sources(at).map(|source| source.rain_counter(&self.schema));
            let own = self.sensors.slab[at].entry.as_ref().map(|entry| entry.counter);
            meter.counter = counters.fold(own.unwrap_or_default(), super::Counter::or);
        }
        self.finish(now, at, event, meter, sink);
    }

    /// When [`Intake::advance`] next has work. It may turn out to have none.
    pub fn next_due(&self) -> Option<Tick> {
        let draining = self.draining.peek().map(|next| next.0.0);
        self.gathering.front().map(|next| next.0).into_iter().chain(draining).min()
    }

    /// Emits the events that are due by `now`, each with its own time.
    #[inline]
    pub fn advance(&mut self, now: Now, sink: &mut impl Sink) {
        if !self.gathering.is_empty() || !self.draining.is_empty() {
            self.emit_due(now, sink);
        }
    }

    fn emit_due(&mut self, now: Now, sink: &mut impl Sink) {
        while let Some(due) = self.next_due().filter(|due| *due <= now.tick) {
            if let Some((_, at)) = self.gathering.pop_front_if(|next| next.0 == due) {
                let partial = self.sensors.slab.get(at).and_then(|sensor| sensor.partial.as_ref());
                if partial.is_some_and(|partial| partial.due == due) {
                    self.end_gathering(now, at, sink);
                }
            } else if let Some(Reverse((_, at))) = self.draining.pop() {
                self.drain(now.at(due), at, sink);
            }
        }
    }

    fn drain(&mut self, now: Now, at: usize, sink: &mut impl Sink) {
        let sensor = self.sensors.slab.get_mut(at);
        let Some(sensor) = sensor.filter(|it| it.scheduled == Some(now.tick)) else { return };
        sensor.scheduled = None;
        if let Some(gauge) = sensor.gauge.as_mut().filter(|gauge| gauge.due() == Some(now.tick)) {
            let mut event = Event::new(sensor.name.clone());
            gauge.show(now.tick, &mut event);
            (event.origin, event.stale_after) = (Origin::Derived, self.silence_at(at));
            event.zone = self.configured_zone(at).cloned();
            self.touch(at, Depth::Exact);
            sink.event(now, &event);
        }
        self.schedule(at);
    }

    fn schedule(&mut self, at: usize) {
        let sensor = &mut self.sensors.slab[at];
        let due = sensor.gauge.as_ref().and_then(|gauge| gauge.due());
        if let Some(due) = due.filter(|due| sensor.scheduled.is_none_or(|queued| *due < queued)) {
            sensor.scheduled = Some(due);
            self.draining.push(Reverse((due, at)));
        }
    }

    /// Drops a sensor's rain baseline and all else that was learnt about it.
    pub fn forget(&mut self, name: &Name) {
        self.sensors.forget(name);
        self.forgotten.push(name.clone());
    }

    pub fn report(&self, _now: Now) -> IntakeStatus {
        let sources = self.tallies.iter().zip(&self.sources);
        IntakeStatus {
            sources: sources.map(|(tally, source)| tally.report(source, &self.schema)).collect(),
            unnamed: self.sensors.unnamed(&self.sources, &self.schema),
        }
    }
}
