//! What an intake keeps across restarts: rain gauges, half-gathered events that matter, and which
//! source each sensor speaks through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gather::Partial;
use super::{Intake, SensorMemory};
use crate::decode::rain::{Gauge, Meter};
use crate::event::{Event, Kind, Name, Origin, Schema, Value, Zone};
use crate::saved::{Changes, Depth, Namespace, Saved};
use crate::sensors::{Identity, Registry, SensorId};
use crate::time::Now;

const NAMESPACE: Namespace = "intake";

#[derive(Serialize, Deserialize)]
struct Record<G> {
    #[serde(default = "none", skip_serializing_if = "Option::is_none")]
    gauge: Option<G>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gathered: Option<Gathered>,
    /// The label of the source that the sensor last spoke through.
    source: Option<String>,
}

/// A half-gathered event. Its values go by name, since the attributes may be numbered differently
/// at the next start.
#[derive(Serialize, Deserialize)]
struct Gathered {
    zone: Option<Zone>,
    values: BTreeMap<String, Option<Value>>,
    retained: bool,
    meter: Meter,
}

fn none<T>() -> Option<T> {
    None
}

impl Gathered {
    fn of(Partial { event, meter, .. }: &Partial, schema: &Schema) -> Gathered {
        let attrs = event.attrs().iter();
        let values = attrs.map(|attr| (schema.name(attr).into(), event.values.get(attr).cloned()));
        let retained = event.origin == Origin::LastKnown;
        Gathered { zone: event.zone.clone(), values: values.collect(), retained, meter: *meter }
    }

    fn into_event(self, name: Name, schema: &Schema) -> Event {
        let origin = if self.retained { Origin::LastKnown } else { Origin::Live };
        let mut event = Event { zone: self.zone, origin, ..Event::new(name) };
        for (attr, value) in
            self.values.into_iter().filter_map(|it| Some((schema.find(&it.0)?, it.1)))
        {
            let fits = |value: &Value| match value {
                Value::Number(_) => schema[attr].kind == Kind::Number,
                Value::Bool(_) => schema[attr].kind == Kind::Boolean,
                Value::Text(_) => schema[attr].kind == Kind::Text,
            };
            match value.filter(fits) {
                Some(value) => event.values.set(attr, value),
                None => event.unknown.insert(attr),
            }
        }
        event
    }
}

impl Intake {
    /// Lists a sensor for the next save of this depth.
    pub(super) fn list_for_saving(&mut self, id: SensorId, depth: Depth) {
        if !std::mem::replace(&mut self.memories[id].is_listed[depth as usize], true) {
            self.unsaved[depth as usize].push(id);
        }
    }

    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, registry: &Registry, changes: &mut Changes) {
        self.forgotten.drain(..).for_each(|name| changes.delete(NAMESPACE, &name));
        self.discoveries.save(changes);
        self.stated_units.save(changes);
        for depth in 0..=depth as usize {
            for id in self.unsaved[depth].drain(..) {
                let memory = self.memories.get_mut(id).filter(|memory| memory.is_listed[depth]);
                let Some(memory) = memory else { continue };
                memory.is_listed[depth] = false;
                let partial = memory.partial.as_ref().filter(|partial| partial.is_saved);
                let record = Record {
                    gauge: memory.gauge.as_deref(),
                    gathered: partial.map(|partial| Gathered::of(partial, &self.schema)),
                    source: registry.source(id).map(|source| registry.label(source).to_owned()),
                };
                changes.put(NAMESPACE, &registry.identity(id).name, &record);
            }
        }
    }

    /// Takes up what an earlier run saved. A half-gathered event is due at once.
    /// [`Intake::reconcile`] must follow.
    pub fn restore(&mut self, now: Now, saved: &Saved, registry: &mut Registry) {
        self.restore_announcements(now.tick, saved);
        self.stated_units.restore(saved);
        for (name, record) in saved.read::<Record<Box<Gauge>>>(NAMESPACE) {
            let Ok(name) = Name::new(name) else { continue };
            let id = registry.add(Identity::local(name.clone()));
            record.source.into_iter().for_each(|label| registry.restore_source(id, label));
            let memory = self.memories.get_or_insert_with(id, SensorMemory::default);
            memory.gauge = record.gauge;
            if let Some(gathered) = record.gathered {
                let (meter, due) = (gathered.meter, now.tick);
                let event = gathered.into_event(name, &self.schema);
                memory.partial = Some(Box::new(Partial { event, meter, due, is_saved: true }));
                self.gathering.push_back((due, id));
            }
            self.schedule_falling_sums(id);
        }
    }
}
