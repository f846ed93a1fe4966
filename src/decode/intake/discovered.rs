//! Where the sources with `format = "discovery"` meet the other sources and the registry.

use foldhash::HashSet;

use super::carriers::bridge;
use super::naming::Sender;
use super::{Intake, Sink, SourceMessage, Work};
use crate::decode::decoder::{MessageKind, RawMessage, checked_text};
use crate::decode::discovery::{self, Discovery, Loss, OtherReader, Surroundings, Withdrawal};
use crate::decode::reading::Readings;
use crate::decode::refusal::Fault;
use crate::decode::router::Routers;
use crate::decode::topic::Captures;
use crate::decode::vocabulary::squeezed;
use crate::decode::{Naming, Payload, SensorEntry, Source, Transport, UnreadKey};
use crate::event::{Origin, RetainedVersion};
use crate::saved::{Changes, Saved};
use crate::sensors::{Registry, SensorId, SourceId};
use crate::time::{Now, Tick};
use crate::topics::LINK_ROOT;

#[derive(Debug, Default)]
pub(super) struct Discoveries {
    active: Vec<DiscoverySource>,
    /// Sources that a reload has taken out. What they were told is kept until the next start, in
    /// case that was a slip.
    dormant: Vec<DiscoverySource>,
    /// The configured radio devices, [`squeezed`]: a receiver calls one `model/id`, and the bridge
    /// that announces it `model-id`.
    radio_devices: HashSet<String>,
    /// Whether the sources or the attributes have changed since the announcements were judged.
    pub is_outdated: bool,
    /// The time of the last input, for the calls that have none.
    latest: Tick,
    unsaved: Changes,
}

#[derive(Debug)]
struct DiscoverySource {
    id: SourceId,
    key_prefix: String,
    topic_prefix: String,
    discovery: Discovery,
}

impl Discoveries {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.active.iter().filter_map(|it| it.discovery.next_due()).min()
    }

    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
        self.active.iter_mut().for_each(|it| it.discovery.save(changes));
    }

    /// Gives each `discovery` source what an earlier one with its label was told.
    pub fn set_sources(&mut self, sources: &[Source]) {
        self.is_outdated = true;
        self.dormant.append(&mut self.active);
        let announced = sources.iter().enumerate();
        for (at, source) in announced.filter(|(_, it)| it.format.payload == Payload::Announced) {
            let key_prefix = format!("{} ", source.label());
            let earlier = self.dormant.extract_if(.., |it| it.key_prefix == key_prefix).next();
            self.active.push(DiscoverySource {
                id: SourceId::at(at),
                topic_prefix: source.announcement_prefix().unwrap_or_default(),
                discovery: earlier.map(|it| it.discovery).unwrap_or_default(),
                key_prefix,
            });
        }
    }
}

impl Intake {
    /// The topics that announcements name, on a source's own broker or with `None` the gateway's.
    pub fn announced_topics<'a>(
        &'a self,
        broker: Option<&'a str>,
    ) -> impl Iterator<Item = &'a str> {
        let is_there =
            move |it: &&DiscoverySource| self.sources[it.id.index()].broker.as_deref() == broker;
        self.discoveries.active.iter().filter(is_there).flat_map(|it| it.discovery.topics())
    }

    /// Whether any [`Intake::announced_topics`] have changed since the last call.
    pub fn take_topic_change(&mut self) -> bool {
        let changes = self.discoveries.active.iter_mut().map(|it| it.discovery.take_topic_change());
        changes.fold(false, |any, changed| any | changed)
    }

    pub(super) fn unread_announcements(&self) -> impl Iterator<Item = UnreadKey> {
        let label = |it: &DiscoverySource| &self.counters[it.id.index()].label;
        self.discoveries
            .active
            .iter()
            .flat_map(move |it| it.discovery.unread(label(it), &self.schema))
    }

    pub(super) fn restore_announcements(&mut self, now: Tick, saved: &Saved) {
        let Discoveries { active, latest, unsaved, .. } = &mut self.discoveries;
        *latest = now;
        let is_kept = |key: &str| active.iter().any(|it| key.starts_with(&it.key_prefix));
        discovery::delete_records(saved, is_kept, unsaved);
        self.for_each_discovery(|discovery, around| discovery.restore(saved, around));
        self.discoveries.is_outdated = false;
    }

    /// Judges the announcements under the present sources, attributes and `[sensor]` tables.
    pub(super) fn reconsider_announcements(
        &mut self,
        tables: &[SensorEntry],
        registry: &mut Registry,
    ) {
        let has_radio = self.sources.iter().any(|source| source.format.naming == Naming::Radio);
        let devices = tables.iter().filter_map(|table| table.device.as_deref());
        let radio_devices = devices.filter(|device| has_radio && device.contains('/'));
        let radio_devices = radio_devices.map(squeezed).collect();
        if std::mem::take(&mut self.discoveries.is_outdated)
            || radio_devices != self.discoveries.radio_devices
        {
            self.discoveries.radio_devices = radio_devices;
            self.for_each_discovery(Discovery::reconsider);
        }
        for at in 0..self.discoveries.active.len() {
            let DiscoverySource { id, discovery, .. } = &self.discoveries.active[at];
            let (source, limits) = (*id, Vec::from_iter(discovery.silence_limits()));
            for (name, limit) in limits {
                let sensor = self.find_announced(source, &name.device, &name.part, registry);
                sensor.into_iter().for_each(|id| registry.set_announced_limit(id, Some(limit)));
            }
        }
    }

    /// Offers a message to each `discovery` source on its broker. Returns whether it was an
    /// announced state, which no other source reads.
    pub(super) fn take_announced(
        &mut self,
        now: Now,
        broker: Option<&str>,
        message: RawMessage,
        work: &mut Work,
        sink: &mut impl Sink,
    ) -> bool {
        let RawMessage { topic, payload, kind } = message;
        let is_live = matches!(kind, MessageKind::Live);
        self.discoveries.latest = now.tick;
        for at in 0..self.discoveries.active.len() {
            let DiscoverySource { id, topic_prefix, discovery, .. } = &self.discoveries.active[at];
            let (is_state, is_availability) =
                (discovery.has_state_on(topic), discovery.has_availability_on(topic));
            let is_known = is_state || is_availability || topic.starts_with(topic_prefix);
            if !is_known || self.sources[id.index()].broker.as_deref() != broker {
                continue;
            }
            let input = SourceMessage { source: *id, message };
            self.count_received(now, input.source);
            let mut is_there = false;
            self.run_discovery(now, at, &input, work, sink, |discovery, around, batch| {
                let message = (topic, checked_text(payload)?);
                if is_availability {
                    is_there = !discovery.read_availability(message, is_live, now.tick);
                }
                if !is_state {
                    return discovery.read_announcement(message, is_live, around, batch);
                }
                // An empty payload is how a retained message is deleted.
                if !message.1.is_empty() {
                    discovery.read_state(message, around, batch)?;
                }
                // A device that retains its state retains each, so this one is its latest.
                for reading in batch.readings().iter_mut().filter(|_| !is_live) {
                    (reading.event.origin, reading.event.retained_version) =
                        (Origin::LastKnown, RetainedVersion::Latest);
                }
                Ok(())
            });
            if is_there {
                sink.up(now, &bridge(topic));
            }
            if is_state {
                return true;
            }
        }
        false
    }

    /// Fires the one timer of discovery's that is due at `now`.
    pub(super) fn fire_discovery_timer(&mut self, now: Now, sink: &mut impl Sink) {
        let is_due = |it: &DiscoverySource| it.discovery.next_due() == Some(now.tick);
        let Some(at) = self.discoveries.active.iter().position(is_due) else { return };
        let Some(mut work) = self.work.take() else { return };
        self.discoveries.latest = now.tick;
        let input = SourceMessage::wired(self.discoveries.active[at].id, b"");
        self.run_discovery(now, at, &input, &mut work, sink, Discovery::fire_timer);
        self.work = Some(work);
    }

    /// Lets one discovery fill a batch, and acts on all that comes of it.
    #[inline]
    fn run_discovery(
        &mut self,
        now: Now,
        at: usize,
        input: &SourceMessage,
        work: &mut Work,
        sink: &mut impl Sink,
        step: impl FnOnce(&mut Discovery, &Surroundings, &mut Readings) -> Result<(), Fault>,
    ) {
        let batch = &mut work.scratch.batch;
        batch.clear();
        let outcome =
            self.with_surroundings(at, &work.routers, |it, around| step(it, around, batch));
        if let Err(fault) = outcome {
            batch.clear();
            batch.fault(fault);
        }
        for withdrawal in self.discoveries.active[at].discovery.take_withdrawals() {
            self.withdraw(now, input.source, withdrawal, sink);
        }
        work.captures.clear();
        for reading in batch.readings() {
            if let Err(cause) = self.accept(now, input, &work.captures, reading, sink) {
                self.refuse(now, input, cause.into(), sink);
            }
        }
        batch.faults.iter().for_each(|fault| self.refuse(now, input, *fault, sink));
        if !batch.faults.is_empty() {
            self.note_invalid(batch, sink.registry());
        }
    }

    fn for_each_discovery(&mut self, job: impl Fn(&mut Discovery, &Surroundings)) {
        let Some(work) = self.work.take() else { return };
        (0..self.discoveries.active.len())
            .for_each(|at| self.with_surroundings(at, &work.routers, &job));
        self.work = Some(work);
    }

    #[inline]
    fn with_surroundings<T>(
        &mut self,
        at: usize,
        routers: &Routers,
        job: impl FnOnce(&mut Discovery, &Surroundings) -> T,
    ) -> T {
        let Discoveries { active, radio_devices, latest, .. } = &mut self.discoveries;
        let DiscoverySource { id, key_prefix, topic_prefix, discovery } = &mut active[at];
        let (sources, source) = (&self.sources, &self.sources[id.index()]);
        let around = Surroundings {
            source,
            schema: &self.schema,
            key_prefix,
            topic_prefix,
            reader_of: &|topic| other_reader(topic, source, sources, routers),
            is_named_elsewhere: &|name| radio_devices.contains(&squeezed(name)),
            now: *latest,
            is_capture: self.is_reading_a_capture,
        };
        job(discovery, &around)
    }

    fn withdraw(
        &mut self,
        now: Now,
        source: SourceId,
        withdrawal: Withdrawal,
        sink: &mut impl Sink,
    ) {
        let Withdrawal { name, loss } = withdrawal;
        let registry = sink.registry();
        let Some(id) = self.find_announced(source, &name.device, &name.part, registry) else {
            return;
        };
        match loss {
            Loss::Bridge(topic) => sink.down(bridge(&topic), vec![id]),
            Loss::Availability => {
                let own_limit = registry.table(id).and_then(|table| table.stale_after);
                if own_limit.or(self.sources[source.index()].stale_after).is_none() {
                    sink.unplugged(now, id);
                }
            }
            Loss::Attributes(attrs) => {
                self.end_gathering(now, id, sink);
                sink.withdraw(now, id, attrs);
            }
            Loss::Everything => {
                self.forget(id, registry);
                sink.retire(now, id);
            }
        }
    }

    /// The sensor that a source's readings under these names have gone to.
    fn find_announced(
        &mut self,
        source_id: SourceId,
        device: &str,
        part: &str,
        registry: &Registry,
    ) -> Option<SensorId> {
        let mut batch = Readings::default();
        let reading = batch.open().ok()?;
        reading.part.push_str(part);
        let (source, time) = (&self.sources[source_id.index()], Default::default());
        let sender = Sender { source_id, source, device, zone: "", reading, time };
        self.namer.find(sender, registry).filter(|id| registry.source(*id) == Some(source_id))
    }
}

/// Who else would get the messages on a topic of this source's broker.
fn other_reader(
    topic: &str,
    source: &Source,
    sources: &[Source],
    routers: &Routers,
) -> Option<OtherReader> {
    let is_under_prefix = |it: &Source| match &it.transport {
        Transport::Inbox { prefix } => {
            topic.strip_prefix(prefix).is_some_and(|it| it.starts_with('/'))
        }
        _ => false,
    };
    if topic.starts_with(LINK_ROOT) || sources.iter().any(is_under_prefix) {
        return Some(OtherReader::Gateway);
    }
    let (mut captures, mut is_read) = (Captures::default(), false);
    routers.route(source.broker.as_deref(), topic, &mut |routes| {
        is_read = routes.iter().any(|route| route.pattern.capture(topic, &mut captures));
        is_read
    });
    is_read.then_some(OtherReader::Source)
}
