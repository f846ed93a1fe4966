//! What an intake keeps across restarts: rain gauges, half-gathered events that matter, and which
//! source each sensor speaks through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Intake;
use super::gather::Partial;
use crate::decode::rain::{Gauge, Meter};
use crate::event::{Event, Kind, Name, Origin, Schema, Value, Zone};
use crate::saved::{Changes, Depth, Saved, Shelf};
use crate::time::Now;

const SHELF: Shelf = "intake";

#[derive(Serialize, Deserialize)]
struct Record<G> {
    #[serde(default = "none", skip_serializing_if = "Option::is_none")]
    gauge: Option<G>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gathered: Option<Gathered>,
    /// The label of the one that it last spoke through.
    source: Option<String>,
}

/// By name, since the attributes may be numbered differently at the next start.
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
        let attrs = event.values.attrs().union(event.unknown).iter();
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
            if value.filter(fits).is_none_or(|value| event.values.set(attr, value).is_err()) {
                event.unknown.insert(attr);
            }
        }
        event
    }
}

impl Intake {
    /// Lists a sensor for the next save of this depth.
    pub(super) fn touch(&mut self, at: usize, depth: Depth) {
        if !std::mem::replace(&mut self.sensors.slab[at].listed[depth as usize], true) {
            self.unsaved[depth as usize].push(at);
        }
    }

    /// Writes what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        self.forgotten.drain(..).for_each(|name| changes.delete(SHELF, &name));
        for depth in 0..=depth as usize {
            for at in self.unsaved[depth].drain(..) {
                let sensor = self.sensors.slab.get_mut(at);
                let Some(sensor) = sensor.filter(|sensor| sensor.listed[depth]) else { continue };
                sensor.listed[depth] = false;
                let partial = sensor.partial.as_ref().filter(|partial| partial.is_kept);
                let gathered = partial.map(|partial| Gathered::of(partial, &self.schema));
                let source =
                    sensor.last_source.map(|at| self.tallies[at as usize].label.to_string());
                let record = Record { gauge: sensor.gauge.as_deref(), gathered, source };
                changes.put(SHELF, &sensor.name, &record);
            }
        }
    }

    /// Takes up what an earlier run saved. A half-gathered event is due at once.
    pub fn restore(&mut self, now: Now, saved: &Saved) {
        let labels = self.tallies.iter().map(|tally| tally.label.to_string());
        let mut sources = foldhash::HashMap::default();
        labels.zip(0..).for_each(|(label, source)| _ = sources.entry(label).or_insert(source));
        for (name, record) in saved.read::<Record<Box<Gauge>>>(SHELF) {
            let Ok(name) = Name::new(name) else { continue };
            let at = self.sensors.find_or_add(&name);
            let sensor = &mut self.sensors.slab[at];
            sensor.gauge = record.gauge;
            // Sources that share a topic are told apart by their `sensor`.
            sensor.last_source = record.source.and_then(|label| {
                let is_it = |source: &&u32| *self.tallies[**source as usize].label == label;
                sensor.bound.iter().find(is_it).or(sources.get(&label)).copied()
            });
            if let Some(source) = sensor.last_source.filter(|_| !sensor.is_configured()) {
                self.sensors.count_against(source, at);
            }
            if let Some(gathered) = record.gathered {
                let (meter, due) = (gathered.meter, now.tick);
                let mut event = gathered.into_event(name, &self.schema);
                event.stale_after = self.silence_at(at);
                let partial = Partial { event, meter, due, is_kept: true };
                self.sensors.slab[at].partial = Some(Box::new(partial));
                self.gathering.push_back((due, at));
            }
            self.schedule(at);
        }
    }
}
