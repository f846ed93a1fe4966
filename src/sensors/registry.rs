//! The list of sensors, and how it is brought in line with the configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::declarations::{
    Declarations, DeclaredSensor, DeclaredSource, PointsOfSensor, Reconciliation, Renaming,
};
use super::id::{Feed, Identity, SensorId, SourceId};
use crate::event::{AttrSet, Name, Zone};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Span, Tick};

/// How many sensors the sources together may introduce, besides those in the configuration.
pub const MAX_SENSORS: usize = 100_000;
/// How many sensors each source may introduce even then, so that none can lock out the others.
pub const RESERVED_SENSORS: usize = 1_000;

/// The [`Binding`] of each name that has one, as its device or `null`.
const BINDINGS: Namespace = "bound";
/// The names of the sensors that have their zone from the configuration.
const CONFIGURED_ZONES: Namespace = "placed";

#[derive(Debug, Default)]
pub struct Registry {
    entries: Slab<Entry>,
    /// By [key](Identity::key). The usual short name lies in the table itself, which spares each
    /// reading a cache miss.
    by_key: HashMap<SmallVec<[u8; 16]>, SensorId>,
    /// The entries that stand for zones. No name finds them, and [`Registry::ids`] leaves them out.
    by_zone: BTreeMap<Zone, SensorId>,
    /// By `device` in lower case, since ids are typed in either.
    by_device: HashMap<Box<str>, SensorId>,
    sources: Vec<Source>,
    /// The sum of [`Source::introduced`].
    introduced: usize,
    unsaved: Changes,
}

#[derive(Debug)]
struct Entry {
    identity: Arc<Identity>,
    declaration: Option<Box<Declaration>>,
    /// The source that it last spoke through.
    source: Option<SourceId>,
    /// The source whose allowance it counts against.
    introduced_by: Option<SourceId>,
    /// When it turned up, until it is heard a second time or the configuration names it.
    stray_since: Option<Tick>,
    /// The limit of silence that its device has announced.
    announced_limit: Option<Span>,
}

/// How the configuration names a sensor. The last two fields are stored, so that a start notices
/// what was taken out of the files just as a reload does.
#[derive(Debug, Default)]
struct Declaration {
    table: Option<DeclaredSensor>,
    /// The sources that have it as their `sensor`, or have points of it.
    sources: SmallVec<[SourceId; 4]>,
    points: Option<Box<PointsOfSensor>>,
    binding: Option<Binding>,
    has_zone: bool,
}

/// What ties readings to a name that their device does not send.
#[derive(Clone, Debug, PartialEq)]
enum Binding {
    Source,
    Device(String),
}

#[derive(Debug)]
struct Source {
    declared: DeclaredSource,
    sensor: Option<SensorId>,
    /// How many sensors that the configuration does not name have come through it.
    introduced: usize,
}

impl Binding {
    fn device(&self) -> Option<&str> {
        match self {
            Binding::Source => None,
            Binding::Device(device) => Some(device),
        }
    }
}

/// What a device is called without a `[sensor]` table, in lower case.
fn default_name(device: &str) -> String {
    device.to_ascii_lowercase().replace('/', "-")
}

impl Registry {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = SensorId> + '_ {
        let sensors = self.entries.iter().filter(|(_, entry)| !entry.identity.is_zone());
        sensors.map(|(index, _)| SensorId(index as u32))
    }

    pub fn zones(&self) -> impl Iterator<Item = (&Zone, SensorId)> {
        self.by_zone.iter().map(|(zone, id)| (zone, *id))
    }

    pub fn find_zone(&self, zone: &Zone) -> Option<SensorId> {
        self.by_zone.get(zone).copied()
    }

    /// The sensor with this [key](Identity::key).
    #[inline]
    pub fn find(&self, key: &str) -> Option<SensorId> {
        self.by_key.get(key.as_bytes()).copied()
    }

    /// This gateway's sensor of that name. The text may be anything that a device has sent.
    #[inline]
    pub fn find_local(&self, name: &str) -> Option<SensorId> {
        self.find(name).filter(|id| self.identity(*id).is_local())
    }

    /// The sensor whose `device` this is. `lower` is room for the device in lower case.
    #[inline]
    pub fn find_device(&self, device: &str, lower: &mut String) -> Option<SensorId> {
        if self.by_device.is_empty() {
            return None;
        }
        device.clone_into(lower);
        lower.make_ascii_lowercase();
        self.by_device.get(lower.as_str()).copied()
    }

    #[inline]
    pub fn identity(&self, id: SensorId) -> &Arc<Identity> {
        &self.entries[id.index()].identity
    }

    /// Adds a sensor, unless there is one with that key already.
    pub fn add(&mut self, identity: Identity) -> SensorId {
        let (key, zone) = (identity.key(), identity.as_zone().cloned());
        let insert = || {
            SensorId(self.entries.insert(Entry {
                identity: Arc::new(identity),
                declaration: None,
                source: None,
                introduced_by: None,
                stray_since: None,
                announced_limit: None,
            }) as u32)
        };
        match zone {
            Some(zone) => *self.by_zone.entry(zone).or_insert_with(insert),
            None => *self.by_key.entry(key.as_bytes().into()).or_insert_with(insert),
        }
    }

    /// Whether a source's allowance has room for a new sensor.
    pub fn has_room_for(&self, source: SourceId) -> bool {
        !self.is_full() || self.sources[source.index()].introduced < RESERVED_SENSORS
    }

    /// Whether the sources have introduced all the sensors that they may.
    pub fn is_full(&self) -> bool {
        self.introduced >= MAX_SENSORS
    }

    fn count_against(&mut self, source: SourceId, id: SensorId) {
        self.sources[source.index()].introduced += 1;
        self.introduced += 1;
        self.entries[id.index()].introduced_by = Some(source);
    }

    /// Forgets a sensor. One that the configuration names stays, as if it had never spoken.
    pub fn retire(&mut self, id: SensorId) {
        let entry = &mut self.entries[id.index()];
        entry.source = None;
        if let Some(source) = entry.introduced_by.take() {
            self.sources[source.index()].introduced -= 1;
            self.introduced -= 1;
        }
        if entry.declaration.is_none() {
            let identity = self.entries.remove(id.index()).identity;
            match identity.as_zone() {
                Some(zone) => self.by_zone.remove(zone),
                None => self.by_key.remove(identity.key().as_bytes()),
            };
        }
    }

    /// Returns the identity that the sensor had before.
    pub fn set_zone(&mut self, id: SensorId, zone: Option<&Zone>) -> Arc<Identity> {
        let identity = &mut self.entries[id.index()].identity;
        let moved = Identity { zone: zone.cloned(), ..Identity::clone(identity) };
        std::mem::replace(identity, Arc::new(moved))
    }

    /// When a stray turned up: a sensor that nobody configured and that was heard only once.
    #[inline]
    pub fn stray_since(&self, id: SensorId) -> Option<Tick> {
        self.entries[id.index()].stray_since
    }

    pub fn set_stray_since(&mut self, id: SensorId, since: Option<Tick>) {
        self.entries[id.index()].stray_since = since;
    }

    #[inline]
    fn declaration(&self, id: SensorId) -> Option<&Declaration> {
        self.entries[id.index()].declaration.as_deref()
    }

    /// Whether the configuration names it, in a table of its own or as a source's `sensor`.
    pub fn is_declared(&self, id: SensorId) -> bool {
        self.declaration(id).is_some()
    }

    /// Its `[sensor]` table.
    #[inline]
    pub fn table(&self, id: SensorId) -> Option<&DeclaredSensor> {
        self.declaration(id)?.table.as_ref()
    }

    #[inline]
    fn device(&self, id: SensorId) -> Option<&str> {
        self.table(id)?.device.as_deref()
    }

    /// The sources that have it as their `sensor`. If there are any, no other may speak for it.
    #[inline]
    pub fn bound_sources(&self, id: SensorId) -> &[SourceId] {
        self.declaration(id).map_or(&[], |declaration| &declaration.sources)
    }

    /// Whether a source may speak for a sensor whose `device` it has sent.
    #[inline]
    pub fn admits_source(&self, id: SensorId, source: SourceId) -> bool {
        self.bound_sources(id).is_empty() || self.bound_sources(id).contains(&source)
    }

    /// Whether a source may speak for a sensor whose name it has sent. A sensor with a `device`
    /// is known by that alone, so that no other device can pass for it.
    #[inline]
    pub fn admits_name(&self, id: SensorId, source: SourceId) -> bool {
        match self.bound_sources(id) {
            [] => self.device(id).is_none(),
            bound => bound.contains(&source),
        }
    }

    /// The sensors that last spoke through a source, or that can only do so.
    pub fn sensors_of(&self, source: SourceId) -> impl Iterator<Item = SensorId> + '_ {
        self.ids().filter(move |id| match self.source(*id) {
            Some(last) => last == source,
            None => self.bound_sources(*id) == [source],
        })
    }

    /// The `sensor` of a source.
    #[inline]
    pub fn sensor_of(&self, source: SourceId) -> Option<SensorId> {
        self.sources[source.index()].sensor
    }

    /// The source that it last spoke through.
    pub fn source(&self, id: SensorId) -> Option<SourceId> {
        self.entries[id.index()].source
    }

    /// Notes which source it spoke through, and returns the one before.
    #[inline]
    pub fn set_source(&mut self, id: SensorId, source: SourceId) -> Option<SourceId> {
        let entry = &mut self.entries[id.index()];
        let former = entry.source.replace(source);
        if entry.introduced_by.is_none() && entry.declaration.is_none() {
            self.count_against(source, id);
        }
        former
    }

    pub fn feed(&self, source: SourceId) -> Option<&Feed> {
        self.sources[source.index()].declared.feed.as_ref()
    }

    /// Whether a sensor's readings come through a feed. One whose source is not known is taken to
    /// use the gateway's own broker.
    pub fn is_fed_by(&self, id: SensorId, feed: &Feed) -> bool {
        let source = self.source(id).or(self.bound_sources(id).first().copied());
        match (&self.identity(id).gateway, source) {
            (Some(owner), _) => matches!(feed, Feed::Gateway(gateway) if gateway == owner),
            (None, Some(source)) => self.feed(source) == Some(feed),
            (None, None) => *feed == Feed::OwnBroker && self.identity(id).trouble().is_none(),
        }
    }

    pub fn label(&self, source: SourceId) -> &str {
        &self.sources[source.index()].declared.label
    }

    fn bound_declarations(&self, id: SensorId) -> impl Iterator<Item = &DeclaredSource> {
        self.bound_sources(id).iter().map(|source| &self.sources[source.index()].declared)
    }

    /// The zone that its table gives it, or else a point, or else a source that has it as its `sensor`.
    pub fn configured_zone(&self, id: SensorId) -> Option<&Zone> {
        let own = self.table(id).and_then(|table| table.zone.as_ref());
        let own = own.or_else(|| self.points(id)?.zone.as_ref());
        own.or_else(|| self.bound_declarations(id).find_map(|source| source.zone.as_ref()))
    }

    #[inline]
    fn points(&self, id: SensorId) -> Option<&PointsOfSensor> {
        self.declaration(id)?.points.as_deref()
    }

    /// All that a sensor can report, if only points speak for it.
    pub fn attributes_of_points(&self, id: SensorId) -> Option<AttrSet> {
        let has_only_points = self.bound_declarations(id).all(|source| source.sensor.is_none());
        self.points(id).filter(|_| has_only_points).map(|points| points.attrs)
    }

    pub fn set_announced_limit(&mut self, id: SensorId, limit: Option<Span>) {
        self.entries[id.index()].announced_limit = limit;
    }

    /// The limit of silence that its table gives it, or else its points, its source or its device.
    #[inline]
    pub fn silence_limit(&self, id: SensorId) -> Option<Span> {
        let own = self.table(id).and_then(|table| table.stale_after);
        // A source that has it as its `sensor` goes by its own limit.
        let is_of_points = || self.source(id).is_none_or(|it| self.sensor_of(it).is_none());
        let own = own.or_else(|| Some(self.points(id).filter(|_| is_of_points())?.silence_limit));
        own.or_else(|| match self.source(id) {
            Some(source) => (self.sources[source.index()].declared.silence_limit)
                .or(self.entries[id.index()].announced_limit),
            None => self.bound_declarations(id).find_map(|source| source.silence_limit),
        })
    }

    /// Takes up the declarations under which an earlier run stopped.
    pub fn restore(&mut self, saved: &Saved) {
        let bindings = saved.read::<Option<String>>(BINDINGS);
        let bindings =
            bindings.map(|(name, device)| (name, device.map_or(Binding::Source, Binding::Device)));
        for (name, binding) in bindings {
            let Ok(name) = Name::new(name) else { continue };
            self.declare(name).1.binding = Some(binding);
        }
        for name in saved.read::<()>(CONFIGURED_ZONES).flat_map(|(name, ())| Name::new(name)) {
            self.declare(name).1.has_zone = true;
        }
    }

    /// Takes up which source a sensor spoke through in an earlier run. The next
    /// [`reconcile`](Registry::reconcile) looks for that source among the declared ones.
    pub fn restore_source(&mut self, id: SensorId, label: String) {
        let known = self.sources.iter().rposition(|source| source.declared.label == label);
        let source = known.unwrap_or_else(|| {
            let declared = DeclaredSource { label, ..DeclaredSource::default() };
            self.sources.push(Source { declared, sensor: None, introduced: 0 });
            self.sources.len() - 1
        });
        self.set_source(id, SourceId::at(source));
    }

    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
    }

    fn declare(&mut self, name: Name) -> (SensorId, &mut Declaration) {
        let id = self.add(Identity::local(name));
        (id, self.entries[id.index()].declaration.get_or_insert_default())
    }

    /// Puts declarations in force, at a start and at a reload alike.
    pub fn reconcile(&mut self, declarations: Declarations) -> Reconciliation {
        let earlier = self
            .entries
            .iter_mut()
            .filter_map(|(index, entry)| Some((SensorId(index as u32), entry.declaration.take()?)));
        let mut earlier: HashMap<_, _> = earlier.collect();
        self.declare_sources(declarations.sources);
        self.by_device.clear();
        for table in declarations.sensors {
            let (id, device) = (self.declare(table.name.clone()).0, table.device.clone());
            self.by_device.extend(device.iter().map(|it| (it.to_ascii_lowercase().into(), id)));
            let declaration = self.entries[id.index()].declaration.get_or_insert_default();
            declaration.binding = device.map(Binding::Device).or(declaration.binding.take());
            declaration.table = Some(table);
        }

        let mut outcome = Reconciliation::default();
        // The undeclared sensors, by the default name of the device that each stands for.
        let mut former_names = HashMap::default();
        let mut has_new_device = foldhash::HashSet::default();
        for id in Vec::from_iter(self.ids().filter(|id| self.identity(*id).is_local())) {
            let before = earlier.remove(&id).unwrap_or_default();
            self.reconcile_zone(id, &before, &mut outcome);
            self.save_binding(id, &before);
            if self.is_declared(id) {
                let device_before = before.binding.as_ref().and_then(Binding::device);
                match (device_before, self.device(id)) {
                    (Some(old), Some(new)) if old.eq_ignore_ascii_case(new) => (),
                    (_, None) => (),
                    (old, Some(_)) => {
                        has_new_device.insert(id);
                        outcome.replaced.extend(old.map(|_| id));
                    }
                }
                continue;
            }
            self.source(id).into_iter().for_each(|source| self.count_against(source, id));
            let name = &self.identity(id).name;
            former_names.entry(default_name(name)).or_insert(id);
            let Some(binding) = &before.binding else { continue };
            former_names.extend(binding.device().map(|device| (default_name(device), id)));
            if binding.device().is_none_or(|device| device.replace('/', "-") != name.as_str()) {
                outcome.abandoned.push(id);
            }
        }
        let renamings = self.ids().filter_map(|id| {
            let former = former_names.remove(&default_name(self.device(id)?))?;
            Some(Renaming { former, declared: id, is_new: has_new_device.contains(&id) })
        });
        outcome.renamings = renamings.collect();
        outcome
    }

    /// Replaces the sources, and finds each sensor's among the new ones by its label.
    fn declare_sources(&mut self, sources: Vec<DeclaredSource>) {
        let earlier = std::mem::take(&mut self.sources);
        let mut by_label = HashMap::default();
        for (index, mut declared) in sources.into_iter().enumerate() {
            by_label.entry(declared.label.clone()).or_insert(SourceId::at(index));
            let sensor = declared.sensor.clone().map(|name| {
                let (id, declaration) = self.declare(name);
                declaration.sources.push(SourceId::at(index));
                declaration.binding = Some(Binding::Source);
                id
            });
            for points in std::mem::take(&mut declared.points) {
                let declaration = self.declare(points.name.clone()).1;
                declaration.sources.push(SourceId::at(index));
                declaration.binding = Some(Binding::Source);
                let all = declaration.points.get_or_insert_with(|| Box::new(points.clone()));
                all.attrs = all.attrs.union(points.attrs);
                all.silence_limit = all.silence_limit.max(points.silence_limit);
                all.zone = all.zone.take().or(points.zone);
            }
            self.sources.push(Source { declared, sensor, introduced: 0 });
        }
        for id in Vec::from_iter(self.ids()) {
            let source = self.source(id).and_then(|source| {
                let label = &earlier[source.index()].declared.label;
                // Sources that share a topic are told apart by their `sensor`.
                let bound = self.bound_sources(id).iter().find(|it| self.label(**it) == label);
                bound.or(by_label.get(label)).copied()
            });
            let entry = &mut self.entries[id.index()];
            (entry.source, entry.introduced_by) = (source, None);
        }
        self.introduced = 0;
    }

    fn reconcile_zone(&mut self, id: SensorId, before: &Declaration, outcome: &mut Reconciliation) {
        let zone = self.configured_zone(id).cloned();
        let entry = &mut self.entries[id.index()];
        let has_zone = zone.is_some();
        match (before.has_zone, has_zone) {
            (false, true) => self.unsaved.put(CONFIGURED_ZONES, &entry.identity.name, &()),
            (true, false) => self.unsaved.delete(CONFIGURED_ZONES, &entry.identity.name),
            _ => (),
        }
        entry.declaration.iter_mut().for_each(|declaration| declaration.has_zone = has_zone);
        if (before.has_zone || has_zone) && zone != entry.identity.zone {
            outcome.moves.push((id, zone));
        }
    }

    fn save_binding(&mut self, id: SensorId, before: &Declaration) {
        let Entry { identity, declaration, .. } = &self.entries[id.index()];
        match declaration.as_ref().and_then(|declaration| declaration.binding.as_ref()) {
            binding if binding == before.binding.as_ref() => (),
            Some(binding) => self.unsaved.put(BINDINGS, &identity.name, &binding.device()),
            None => self.unsaved.delete(BINDINGS, &identity.name),
        }
    }
}
