//! Turns all that sources deliver into finished events of known sensors.

mod accept;
mod carriers;
mod discovered;
mod gather;
mod gauges;
mod invalid;
mod naming;
mod points;
mod reload;
mod save;
mod sink;
mod unnamed;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::TimeZone;

pub(super) use gather::merge;
pub use sink::Sink;

use super::decoder::{Decoder, MessageKind, RawMessage, Scratch};
use super::extracted::Extracted;
use super::keys::Label;
use super::rain::{Gauge, Meter};
use super::refusal::Fault;
use super::repeats::LastMeasurement;
use super::router::{Route, Routers};
use super::stated_units::StatedUnits;
use super::status::SourceCounters;
use super::topic::Captures;
use super::unread::UnreadKey;
use super::{
    Arrival, Cause, Counter, IntakeStatus, Received, Refusal, SensorEntry, Source, SourceState,
};
use crate::event::{AttrSet, Event, Name, Schema};
use crate::sensors::{
    Declarations, DeclaredSensor, DeclaredSource, Feed, Identity, PerSensor, Reconciliation,
    Registry, SensorId, SourceId,
};
use crate::time::{Now, Span, Tick};
use discovered::Discoveries;
use gather::Partial;
use naming::Namer;

/// The decoders of all sources, and what they must remember between messages.
#[derive(Debug)]
pub struct Intake {
    schema: Arc<Schema>,
    timezone: TimeZone,
    /// The gateway's limit of silence, for the sensors and sources that have none.
    stale_after: Span,
    /// `sources`, `decoders` and `counters` are all indexed by [`SourceId`].
    sources: Vec<Source>,
    decoders: Vec<Decoder>,
    counters: Vec<SourceCounters>,
    /// The wired sources, in the order in which an [`Arrival`] counts them.
    wired: Vec<SourceId>,
    discoveries: Discoveries,
    stated_units: StatedUnits,
    namer: Namer,
    /// While several sources take one message, the attributes that each has given to each sensor.
    shared: Option<HashMap<SensorId, Vec<(SourceId, AttrSet)>>>,
    memories: PerSensor<SensorMemory>,
    /// The router and buffers. They are taken out during a message, so that `self` can be borrowed
    /// beside them.
    work: Option<Box<Work>>,
    /// When each half-gathered event is due, and when each rain gauge's sums next fall. Both queues
    /// keep entries that have been overtaken, and pass over them when they fall due.
    gathering: VecDeque<(Tick, SensorId)>,
    falling_sums: BinaryHeap<Reverse<(Tick, SensorId)>>,
    /// When some source next has to look for points that are overdue.
    points_due: Option<Tick>,
    #[expect(clippy::vec_box, reason = "the boxes move to and from sensors")]
    spare_partials: Vec<Box<Partial>>,
    /// The sensors for the next save of each depth, and those whose records it deletes.
    unsaved: [Vec<SensorId>; 2],
    forgotten: Vec<Name>,
    is_reading_a_capture: bool,
}

/// What decoding remembers about a sensor between its messages.
#[derive(Debug, Default)]
struct SensorMemory {
    last_measurement: LastMeasurement,
    /// Every attribute that it has sent in a message of its own.
    gathered: AttrSet,
    partial: Option<Box<Partial>>,
    gauge: Option<Box<Gauge>>,
    /// What was wrong with its last invalid value.
    invalid: Option<Box<Fault>>,
    /// What its `[sensor]` table says of its rain counter.
    counter: Counter,
    /// The time under which it stands in [`Intake::falling_sums`].
    queued_for: Option<Tick>,
    /// Whether it is listed for the next save of each depth.
    is_listed: [bool; 2],
}

/// The routers, and buffers that are kept so as not to allocate.
#[derive(Debug, Default)]
struct Work {
    routers: Routers,
    captures: Captures,
    scratch: Scratch,
}

struct SourceMessage<'a> {
    source: SourceId,
    message: RawMessage<'a>,
}

impl<'a> SourceMessage<'a> {
    fn wired(source: SourceId, payload: &'a [u8]) -> SourceMessage<'a> {
        SourceMessage {
            source,
            message: RawMessage { topic: "", payload, kind: MessageKind::Live },
        }
    }
}

fn feed_of(source: &Source) -> Option<Feed> {
    match &source.broker {
        Some(broker) => Some(Feed::SourceBroker(broker.as_ref().into())),
        None => (!source.is_wired()).then_some(Feed::OwnBroker),
    }
}

impl Intake {
    /// `sources` should include [`Source::inbox`], at any place. [`Intake::reconcile`] must come
    /// before any input.
    pub fn new(schema: Arc<Schema>, timezone: TimeZone, sources: Vec<Source>) -> Intake {
        let mut intake = Intake {
            decoders: Vec::new(),
            counters: Vec::new(),
            wired: Vec::new(),
            work: Some(Box::default()),
            schema,
            timezone,
            stale_after: Span(i64::MAX),
            sources: Vec::new(),
            discoveries: Discoveries::default(),
            stated_units: StatedUnits::default(),
            namer: Namer::default(),
            shared: None,
            memories: PerSensor::default(),
            gathering: VecDeque::new(),
            falling_sums: BinaryHeap::new(),
            points_due: None,
            spare_partials: Vec::new(),
            unsaved: Default::default(),
            forgotten: Vec::new(),
            is_reading_a_capture: false,
        };
        intake.set_sources(sources);
        intake
    }

    /// Sets the gateway's `stale_after`, past which a bridge's cached values are not taken.
    pub fn with_stale_after(self, stale_after: Span) -> Intake {
        Intake { stale_after, ..self }
    }

    /// For saved device output: the devices' own times are believed, every radio device counts,
    /// all messages come from one broker, and nothing is logged.
    pub fn for_capture(mut self) -> Intake {
        (self.is_reading_a_capture, self.namer.admits_all) = (true, true);
        let sources = self.sources.iter().map(|it| Source { broker: None, ..it.clone() });
        self.set_sources(sources.collect());
        self
    }

    /// Takes on other attributes, which [continue](Schema::continues) the present ones.
    pub fn set_schema(&mut self, schema: Arc<Schema>) {
        let earlier = std::mem::replace(&mut self.decoders, Decoder::all(&self.sources, &schema));
        self.decoders.iter_mut().zip(earlier).for_each(|(new, old)| new.continue_from(old));
        (self.schema, self.discoveries.is_outdated) = (schema, true);
    }

    /// Declares the sources and these `[sensor]` tables to the registry.
    pub fn reconcile(&mut self, tables: &[SensorEntry], registry: &mut Registry) -> Reconciliation {
        let sources = self.sources.iter().map(|source| DeclaredSource {
            label: source.label(),
            feed: feed_of(source),
            sensor: source.sensor.clone(),
            zone: source.zone.clone(),
            silence_limit: source.silence_limit(),
            points: source.point_sensors(self.stale_after),
        });
        let sensors = tables.iter().cloned().map(|table| {
            let SensorEntry { name, zone, device, stale_after, counter: _ } = table;
            DeclaredSensor { name, zone, device, stale_after }
        });
        let outcome = registry
            .reconcile(Declarations { sources: sources.collect(), sensors: sensors.collect() });
        self.memories.iter_mut().for_each(|(_, memory)| memory.counter = Counter::default());
        for table in tables {
            let Some(id) = registry.find(&table.name) else { continue };
            self.memories.get_or_insert_with(id, SensorMemory::default).counter = table.counter;
        }
        self.review_points_soon();
        self.namer.unnamed.drop_named(registry);
        self.reconsider_announcements(tables, registry);
        outcome
    }

    /// The broker of each source that has one.
    pub fn feeds(&self) -> impl Iterator<Item = Feed> + '_ {
        self.sources.iter().filter_map(feed_of)
    }

    /// A message from the gateway's own broker.
    #[inline]
    pub fn message(
        &mut self,
        now: Now,
        topic: &str,
        payload: &[u8],
        retained: bool,
        sink: &mut impl Sink,
    ) {
        self.message_from(now, None, topic, payload, retained, sink);
    }

    /// A message from a source's [broker](Source::broker). It goes to the source whose topic is the
    /// most specific; of several with equal topics, to all that have a `sensor` or `fields` of their
    /// own and the first of the rest.
    pub fn message_from(
        &mut self,
        now: Now,
        broker: Option<&str>,
        topic: &str,
        payload: &[u8],
        retained: bool,
        sink: &mut impl Sink,
    ) {
        let Some(mut work) = self.work.take() else { return };
        let kind = if retained { MessageKind::Retained } else { MessageKind::Live };
        let message = RawMessage { topic, payload, kind };
        if !self.discoveries.is_empty()
            && self.take_announced(now, broker, message, &mut work, sink)
        {
            self.work = Some(work);
            return;
        }
        let unit = self.stated_units.hear(topic, payload);
        let Work { routers, captures, scratch } = &mut *work;
        routers.route(broker, topic, &mut |routes| {
            let (mut is_taken, mut is_named) = (false, false);
            self.shared = (routes.len() > 1).then(HashMap::default);
            for Route { pattern, source } in routes {
                if !pattern.capture(topic, captures) {
                    continue;
                }
                captures.unit = unit;
                let is_first = !std::mem::replace(&mut is_taken, true);
                let Some(source) = *source else { continue };
                let Source { sensor, fields, .. } = &self.sources[source];
                let is_plain = sensor.is_none() && fields.is_empty();
                if is_first || !is_plain || !is_named && !self.sources[source].is_inbox() {
                    is_named |= sensor.is_none();
                    carriers::follow_bridge(now, SourceId::at(source), (topic, payload), sink);
                    self.take(
                        now,
                        &SourceMessage { source: SourceId::at(source), message },
                        (captures, scratch),
                        sink,
                    );
                }
            }
            self.shared = None;
            is_taken
        });
        self.work = Some(work);
    }

    /// What the task of a wired source delivers.
    pub fn arrival(&mut self, now: Now, arrival: Arrival, sink: &mut impl Sink) {
        let Some(&source) = self.wired.get(arrival.source) else { return };
        self.watch_points(now, source, sink);
        let counters = &mut self.counters[source.index()];
        let was_unplugged = counters.reach.is_unplugged;
        counters.reach.note(&arrival.received);
        match arrival.received {
            Received::Connected => {
                counters.state = SourceState::Connected;
                self.carrier_found(now, source, sink);
            }
            Received::Disconnected(_) => {
                counters.state = SourceState::Disconnected;
                if !was_unplugged {
                    self.carrier_lost(source, sink);
                    self.unplug(now, source, sink);
                }
            }
            Received::Unreachable(_) => {
                counters.state = SourceState::Disconnected;
                self.device_lost(source, sink);
            }
            Received::Located(_) => {}
            Received::Line(line) => {
                self.take_wired(now, &SourceMessage::wired(source, &line), sink)
            }
            Received::Probe { id, file, is_only } => {
                let kind = if is_only { MessageKind::OnlyProbe } else { MessageKind::Live };
                let message = RawMessage { topic: &id, payload: &file, kind };
                self.take_wired(now, &SourceMessage { source, message }, sink)
            }
            Received::Points(samples) => self.take_points(now, source, samples, sink),
            Received::Failed(cause, input) => {
                self.refuse(now, &SourceMessage::wired(source, &input), cause.into(), sink);
            }
        }
    }

    fn take_wired(&mut self, now: Now, input: &SourceMessage, sink: &mut impl Sink) {
        let Some(mut work) = self.work.take() else { return };
        self.take(now, input, (&Captures::default(), &mut work.scratch), sink);
        self.work = Some(work);
    }

    /// Tells of the sensors on a port that has gone away, unless a `stale_after` is set for them.
    fn unplug(&mut self, now: Now, source: SourceId, sink: &mut impl Sink) {
        if self.sources[source.index()].stale_after.is_some() {
            return;
        }
        let registry = sink.registry();
        let ids = registry
            .sensors_of(source)
            .filter(|id| registry.table(*id).is_none_or(|it| it.stale_after.is_none()));
        Vec::from_iter(ids).into_iter().for_each(|id| sink.unplugged(now, id));
    }

    #[inline]
    fn take(
        &mut self,
        now: Now,
        input: &SourceMessage,
        (captures, scratch): (&Captures, &mut Scratch),
        sink: &mut impl Sink,
    ) {
        self.count_received(now, input.source);
        let (index, registry) = (input.source.index(), &*sink.registry());
        let source = &self.sources[index];
        let has_own_sensor =
            |part: &str| self.namer.has_own_sensor(source, &captures.sensor, part, registry);
        let decoder = &mut self.decoders[index];
        decoder.decode(&self.schema, &input.message, captures, &has_own_sensor, scratch);

        let mut is_ours = scratch.batch.readings().is_empty();
        if is_ours {
            self.note_unread_of_device(index, captures, &scratch.extracted, sink.registry());
        }
        for (at, reading) in scratch.batch.readings().iter_mut().enumerate() {
            match self.accept(now, input, captures, reading, sink) {
                Ok(false) => {}
                Ok(true) => {
                    let (decoder, sensor) = (&mut self.decoders[index], &reading.event.sensor);
                    decoder.note_unread(&self.schema, &scratch.extracted, Some(at), sensor);
                    is_ours = true;
                }
                Err(cause) => self.refuse(now, input, cause.into(), sink),
            }
        }
        // A neighbour's broken thermometer is not worth a line in the log.
        if is_ours && !scratch.batch.faults.is_empty() {
            scratch.batch.faults.iter().for_each(|fault| self.refuse(now, input, *fault, sink));
            self.note_invalid(&mut scratch.batch, sink.registry());
        }
    }

    #[inline]
    fn count_received(&mut self, now: Now, source: SourceId) {
        let counters = &mut self.counters[source.index()];
        (counters.received, counters.last_received) = (counters.received + 1, Some(now.wall));
    }

    /// Lists the keys of a message that made no reading, under its device's sensor if there is one.
    fn note_unread_of_device(
        &mut self,
        index: usize,
        captures: &Captures,
        extracted: &Extracted,
        registry: &Registry,
    ) {
        if extracted.unread().next().is_none() {
            return;
        }
        let source = &self.sources[index];
        let sent = extracted.label(Label::Sensor);
        let device = if captures.sensor.is_empty() { sent } else { &captures.sensor };
        let Some(name) = self.namer.device_name(source, device, registry) else {
            return;
        };
        self.decoders[index].note_unread(&self.schema, extracted, None, &name);
    }

    #[cold]
    fn refuse(&mut self, now: Now, input: &SourceMessage, fault: Fault, sink: &mut impl Sink) {
        let counters = &mut self.counters[input.source.index()];
        let logged = counters.refuse(now, fault, input.message.topic, input.message.payload);
        let refusal = fault.refusal(&self.schema, &counters.label, input.message.payload);
        let refusal = Refusal { topic: input.message.topic, ..refusal };
        match logged.filter(|_| !self.is_reading_a_capture) {
            Some(1) if fault.cause == Cause::CounterReset => tracing::info!("{refusal}"),
            Some(1) => tracing::warn!("refused: {refusal}"),
            Some(count) => tracing::warn!("refused, {count} times so far: {refusal}"),
            None => {}
        }
        sink.refused(&refusal);
    }

    /// A row of a recording.
    pub fn recorded(&mut self, now: Now, event: &mut Event, sink: &mut impl Sink) {
        let registry = sink.registry();
        let id = registry
            .find(&event.sensor)
            .unwrap_or_else(|| registry.add(Identity::local(event.sensor.clone())));
        let mut meter = Meter::default();
        if let Some(zone) = registry.configured_zone(id) {
            event.zone = Some(zone.clone());
        }
        if event.values.attrs().intersects(super::rain::ATTRS) {
            let sources = registry.bound_sources(id).iter().map(|id| &self.sources[id.index()]);
            let own = self.memories.get(id).map(|memory| memory.counter).unwrap_or_default();
            meter.counter =
                sources.map(|source| source.rain_counter(&self.schema)).fold(own, Counter::or);
        }
        self.finish(now, id, event, meter, sink);
    }

    /// When [`Intake::advance`] next has work. It may turn out to have none.
    pub fn next_due(&self) -> Option<Tick> {
        let falling = self.falling_sums.peek().map(|next| next.0.0);
        self.gathering
            .front()
            .map(|next| next.0)
            .into_iter()
            .chain(falling)
            .chain(self.points_due)
            .chain(self.discoveries.next_due())
            .min()
    }

    /// Emits the events that are due by `now`, each with its own time.
    #[inline]
    pub fn advance(&mut self, now: Now, sink: &mut impl Sink) {
        if !self.gathering.is_empty()
            || !self.falling_sums.is_empty()
            || !self.discoveries.is_empty()
            || self.points_due.is_some_and(|due| due <= now.tick)
        {
            self.emit_due(now, sink);
        }
    }

    fn emit_due(&mut self, now: Now, sink: &mut impl Sink) {
        while let Some(due) = self.next_due().filter(|due| *due <= now.tick) {
            if let Some((_, id)) = self.gathering.pop_front_if(|next| next.0 == due) {
                let partial = self.memories.get(id).and_then(|memory| memory.partial.as_ref());
                if partial.is_some_and(|partial| partial.due == due) {
                    self.end_gathering(now, id, sink);
                }
            } else if self.points_due == Some(due) {
                self.expire_points(now, sink);
            } else if self.discoveries.next_due() == Some(due) {
                self.fire_discovery_timer(now.at(due), sink);
            } else if let Some(Reverse((_, id))) = self.falling_sums.pop() {
                self.emit_fallen_sums(now.at(due), id, sink);
            }
        }
    }

    /// Drops a sensor's rain baseline and all else that was learnt about it. Call it before the
    /// registry retires the sensor.
    pub fn forget(&mut self, id: SensorId, registry: &Registry) {
        let name = &registry.identity(id).name;
        self.namer.unnamed.forget(name);
        let Some(SensorMemory { counter, .. }) = self.memories.remove(id) else { return };
        self.forgotten.push(name.clone());
        if registry.is_declared(id) {
            self.memories.get_or_insert_with(id, SensorMemory::default).counter = counter;
        }
    }

    /// The keys that look like measurements and are not read, source by source.
    pub fn unread(&self) -> Vec<UnreadKey> {
        let sources = self.decoders.iter().zip(&self.counters);
        sources
            .flat_map(|(decoder, it)| decoder.unread(&it.label, &self.schema))
            .chain(self.unread_announcements())
            .collect()
    }

    /// The length of [`Intake::unread`], which for most formats costs far less.
    pub fn unread_count(&self) -> usize {
        self.decoders.iter().map(Decoder::unread_count).sum::<usize>()
            + self.unread_announcements().count()
    }

    pub fn source_reports(&self) -> Vec<super::SourceReport> {
        let sources = self.counters.iter().zip(&self.sources);
        sources.map(|(counters, source)| counters.report(source, &self.schema)).collect()
    }

    pub fn report(&self) -> IntakeStatus {
        IntakeStatus {
            sources: self.source_reports(),
            unnamed: self.namer.unnamed.list(&self.sources, &self.schema),
        }
    }
}
