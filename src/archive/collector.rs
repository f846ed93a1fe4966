//! Turns the gateway's stream of changes into rows.

use std::sync::Arc;

use foldhash::HashMap;

use super::form::{Cause, Content, Field, Form, Place};
use super::rows::Row;
use super::tail::Batch;
use crate::event::{Attr, AttrSet, Event, Name, Origin, RetainedVersion, Schema, Value, Zone};
use crate::gateway::{Change, ChangeStream, Happening, Reading};
use crate::sensors::{PerSensor, SensorId};

/// Texts that never repeat make a form each, so forms are forgotten at this much memory.
const MAX_FORM_BYTES: usize = 256 << 10;

/// It remembers forms and places, so that a usual reading allocates nothing.
#[derive(Default)]
pub(super) struct Collector {
    schema: Arc<Schema>,
    /// By the numbers that stand for each, as [`Collector::key`] holds them.
    forms: HashMap<Box<[i64]>, Arc<Form>>,
    form_bytes: usize,
    places: PerSensor<Arc<Place>>,
    key: Vec<i64>,
    numbers: Vec<i64>,
}

impl Collector {
    /// Adds to `batch` what this gateway's own sensors did.
    pub fn follow(&mut self, changes: &ChangeStream, schema: &Arc<Schema>, batch: &mut Batch) {
        if !Arc::ptr_eq(&self.schema, schema) || self.form_bytes > MAX_FORM_BYTES {
            (self.schema, self.forms, self.form_bytes) = (schema.clone(), HashMap::default(), 0);
        }
        for change in changes.iter() {
            match change {
                Change::Reading(reading) if reading.sensor.is_local() => self.add(reading, batch),
                Change::Sensor(it) if it.what == Happening::Unplugged && it.sensor.is_local() => {
                    let (cause, fields) = (Cause::Unplugged, Vec::new());
                    let form =
                        &Arc::new(Form { cause, stale_after: None, arrival_lead: None, fields });
                    batch.rows.push(Row { time: it.at.wall.as_millisecond(), form, numbers: &[] });
                    batch.places.push(self.place(it.id, &it.sensor.name, it.sensor.zone.as_ref()));
                }
                _ => (),
            }
        }
    }

    fn place(&mut self, id: SensorId, sensor: &Name, zone: Option<&Zone>) -> Arc<Place> {
        let new = || Arc::new(Place { sensor: sensor.clone(), zone: zone.cloned() });
        let place = self.places.get_or_insert_with(id, new);
        if (&place.sensor, place.zone.as_ref()) != (sensor, zone) {
            *place = new();
        }
        place.clone()
    }

    fn add(&mut self, reading: &Reading, batch: &mut Batch) {
        let (event, measured) = (&*reading.event, reading.measured());
        let sent = measured.map_or(AttrSet::EMPTY, |it| it.values.attrs().union(it.unknown));
        let Collector { schema, forms, key, numbers, .. } = self;
        let cause = match (event.origin, event.retained_version) {
            (Origin::Live, _) => Cause::Live,
            (Origin::Derived, _) => Cause::Derived,
            (Origin::LastKnown, RetainedVersion::Latest) => Cause::LastKnown(None),
            (Origin::LastKnown, RetainedVersion::Of(hash)) => Cause::LastKnown(Some(hash)),
        };
        key.clear();
        numbers.clear();
        key.push(event.stale_after.map_or(-1, |span| span.0));
        key.push(match cause {
            Cause::LastKnown(hash) => hash.map_or(-1, i64::from),
            Cause::Live => -2,
            Cause::Derived | Cause::Unplugged => -3,
        });
        for (attr, value) in contents(event, measured) {
            let tag = i64::from(attr.0) << 2 | i64::from(sent.contains(attr)) << 1;
            key.push(tag | i64::from(value.is_some()));
            match value {
                Some(text @ Value::Text(_)) => key.push(text.key()),
                value => numbers.extend(value.map(Value::key)),
            }
        }
        let time = reading.at.wall.as_millisecond();
        if let Some(form) = forms.get(&key[..]) {
            batch.rows.push(Row { time, form, numbers });
        } else {
            let field = |(attr, value): (Attr, Option<&Value>)| Field {
                name: schema.name(attr).into(),
                content: match value {
                    Some(Value::Number(_)) => Content::Number(schema[attr].symbol.as_str().into()),
                    Some(Value::Bool(_)) => Content::Flag,
                    Some(Value::Text(text)) => Content::Text(text.as_str().into()),
                    None => Content::Unknown,
                },
                is_derived: !sent.contains(attr),
            };
            let fields = contents(event, measured).map(field).collect();
            let stale_after = event.stale_after.map(|span| span.0);
            let form = Arc::new(Form { cause, stale_after, arrival_lead: None, fields });
            batch.rows.push(Row { time, form: &form, numbers });
            self.form_bytes += form.size();
            forms.insert(key[..].into(), form);
        }
        let zone = event.zone.as_ref().or(reading.sensor.zone.as_ref());
        batch.places.push(self.place(reading.id, &event.sensor, zone));
    }
}

/// Each attribute of an event with its value, or `None` if that is unknown. A recording may need a
/// value that the event itself lacks, as for a rain counter that was replaced.
fn contents<'a>(
    event: &'a Event,
    measured: Option<&'a Event>,
) -> impl Iterator<Item = (Attr, Option<&'a Value>)> {
    let own = event.values.attrs();
    let recorded = measured.into_iter().flat_map(|measured| measured.values.iter());
    let values = event.values.iter().chain(recorded.filter(move |(attr, _)| !own.contains(*attr)));
    let unknown = event.unknown.without(own).iter().map(|attr| (attr, None));
    values.map(|(attr, value)| (attr, Some(value))).chain(unknown)
}
