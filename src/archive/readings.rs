//! Archived rows as events, in the attributes and units of today's configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::error::Result;
use super::form::{Arrival, Cause, Content, Field};
use super::handle::Archive;
use super::merge::Merge;
use super::survey::{Selection, Survey};
use crate::event::{Attr, AttrSet, Attribute, Event, Kind, Milli, Name, Origin, RetainedVersion};
use crate::event::{Schema, Unit, Value};
use crate::time::Span;

/// How far back [`Archive::held_at`] looks, step by step.
const LOOKBACKS: [Span; 3] = [Span::hours(2), Span::hours(48), Span::hours(32 * 24)];

#[derive(Clone, Debug)]
pub struct Archived {
    pub time: Timestamp,
    pub event: Event,
    /// Whether it is no reading, but says that the sensor's port went away.
    pub is_unplugged: bool,
    /// The attributes that the gateway worked out, as it does the sums of rain.
    pub derived: AttrSet,
    /// `None` if it was imported, or is not yet on disk.
    pub arrival: Option<Arrival>,
}

impl Archived {
    /// The same values at a later time, with what is left of their life. `None` if they are stale
    /// by then. `stale_after` is the gateway's.
    pub fn still_at(mut self, time: Timestamp, stale_after: Span) -> Option<Archived> {
        let age = time.as_millisecond() - self.time.as_millisecond();
        let left = Span(self.event.stale_after.unwrap_or(stale_after).0 - age);
        (self.time, self.event.stale_after) = (time, Some(left));
        (left > Span::ZERO).then_some(self)
    }

    /// What the device measured, which is what a recording holds.
    pub fn measured(&mut self) -> Option<&mut Event> {
        for attr in std::mem::take(&mut self.derived).iter() {
            self.event.values.remove(attr);
            self.event.unknown.remove(attr);
        }
        (!self.is_unplugged && self.event.origin != Origin::Derived).then_some(&mut self.event)
    }
}

/// Finds the attribute and the value that an archived field stands for today.
pub(super) struct Translator {
    schema: Arc<Schema>,
    attrs: HashMap<Box<str>, Attr>,
    /// The attributes that have had values of another type, or in a unit that does not convert.
    misfits: AttrSet,
}

impl Translator {
    pub fn new(schema: &Arc<Schema>, wanted: Option<AttrSet>) -> Translator {
        let attrs = schema.iter().filter(|(attr, _)| wanted.is_none_or(|it| it.contains(*attr)));
        let attrs = attrs.map(|(attr, attribute)| (attribute.name.as_str().into(), attr));
        Translator { schema: schema.clone(), attrs: attrs.collect(), misfits: AttrSet::EMPTY }
    }

    #[inline]
    pub fn attr(&self, field: &Field) -> Option<Attr> {
        self.attrs.get(&field.name).copied()
    }

    /// Whether it is a number in the attribute's unit of today.
    pub fn is_as_declared(&self, attr: Attr, field: &Field) -> bool {
        let Attribute { kind, symbol, .. } = &self.schema[attr];
        matches!(&field.content, Content::Number(unit) if *kind == Kind::Number && **unit == **symbol)
    }

    #[inline]
    pub fn value(&mut self, attr: Attr, field: &Field, number: i64) -> Option<Value> {
        let attribute = &self.schema[attr];
        let value = match (&field.content, attribute.kind) {
            _ if self.is_as_declared(attr, field) => Some(Value::Number(Milli(number))),
            (Content::Number(unit), Kind::Number) => Unit::parse(unit)
                .and_then(|unit| attribute.convert(Milli(number).to_f64(), Some(unit)).ok())
                .map(Value::Number),
            (Content::Flag, Kind::Boolean) => Some(Value::Bool(number != 0)),
            (Content::Text(text), Kind::Text) => (&**text).try_into().ok().map(Value::Text),
            (Content::Unknown, _) => return None,
            _ => None,
        };
        if value.is_none() {
            self.misfits.insert(attr);
        }
        value
    }
}

/// A stream of readings, as the archive was when it began.
pub struct Readings {
    merge: Merge,
    translator: Translator,
    current: Archived,
}

impl Readings {
    fn new(merge: Merge, translator: Translator) -> Readings {
        let current = Archived {
            time: Timestamp::UNIX_EPOCH,
            event: Event::new(Name::lossy("")),
            is_unplugged: false,
            derived: AttrSet::EMPTY,
            arrival: None,
        };
        Readings { merge, translator, current }
    }

    pub fn read_next(&mut self) -> Result<Option<&mut Archived>> {
        let Some((place, row)) = self.merge.advance()? else { return Ok(None) };
        let Archived { time, event, is_unplugged, derived, arrival } = &mut self.current;
        *time = Timestamp::from_millisecond(row.time).unwrap_or_default();
        (*is_unplugged, *arrival) = (row.form.cause == Cause::Unplugged, row.arrival());
        event.sensor.clone_from(&place.sensor);
        event.set_zone(place.zone.as_ref());
        event.stale_after = row.form.stale_after.map(Span);
        (event.origin, event.retained_version) = match row.form.cause {
            Cause::Live => (Origin::Live, RetainedVersion::BARE),
            Cause::LastKnown(None) => (Origin::LastKnown, RetainedVersion::Latest),
            Cause::LastKnown(Some(hash)) => (Origin::LastKnown, RetainedVersion::Of(hash)),
            Cause::Derived | Cause::Unplugged => (Origin::Derived, RetainedVersion::BARE),
        };
        event.values.clear();
        (event.unknown, *derived) = (AttrSet::EMPTY, AttrSet::EMPTY);
        for (field, number) in row.fields() {
            let Some(attr) = self.translator.attr(field) else { continue };
            match self.translator.value(attr, field, number) {
                Some(value) => event.values.set(attr, value),
                None if field.content == Content::Unknown => event.unknown.insert(attr),
                None => continue,
            }
            if field.is_derived {
                derived.insert(attr);
            }
        }
        Ok(Some(&mut self.current))
    }

    /// How much of it has been read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        let (done, all) = self.merge.progress();
        done as f64 / all.max(1) as f64
    }

    /// The attributes of which values have been left out so far, because they were archived with
    /// another type or with a unit that does not convert.
    pub fn misfits(&self) -> AttrSet {
        self.translator.misfits
    }
}

/// Follows a sensor's readings to tell where it fell silent.
#[derive(Default)]
pub(super) struct Silences {
    /// In milliseconds since 1970.
    silent_at: Option<i64>,
}

impl Silences {
    /// When it fell silent, if that was by `time` and has not been returned yet.
    pub fn silence_by(&mut self, time: i64) -> Option<i64> {
        self.silent_at.take_if(|silent_at| *silent_at <= time)
    }

    /// Takes in the next reading, and returns when a silence before it began.
    pub fn pass(&mut self, reading: &Archived, stale_after: Span) -> Option<i64> {
        let time = reading.time.as_millisecond();
        let (silence, stale_at) =
            (self.silence_by(time), time + reading.event.stale_after.unwrap_or(stale_after).0);
        self.silent_at = match reading.event.origin {
            _ if reading.is_unplugged => Some(time),
            Origin::Live => Some(stale_at),
            Origin::LastKnown => self.silent_at.or(Some(stale_at)),
            Origin::Derived => self.silent_at,
        };
        silence
    }
}

/// One sensor's readings so far, as one.
struct Recap {
    reading: Archived,
    silences: Silences,
    /// Whether a silence has cut it off from all earlier readings.
    has_begun_anew: bool,
}

impl Recap {
    fn add(&mut self, reading: &Archived, stale_after: Span) {
        let (held, new) = (&mut self.reading.event, &reading.event);
        if self.silences.pass(reading, stale_after).is_some() {
            held.values.clear();
            (held.unknown, self.has_begun_anew) = (AttrSet::EMPTY, true);
        }
        if new.origin == Origin::Live {
            (self.reading.time, held.origin) = (reading.time, Origin::Live);
            held.stale_after = new.stale_after;
        }
        held.set_zone(new.zone.as_ref());
        new.unknown.iter().for_each(|attr| _ = held.values.remove(attr));
        // Rain lasts for its own reading only.
        for (attr, value) in new.values.iter().filter(|(attr, _)| *attr != Attr::RAIN) {
            held.values.set(attr, value.clone());
        }
        held.unknown = held.unknown.union(new.unknown).without(held.values.attrs());
    }
}

impl Survey {
    /// Its places' readings of the selected time and attributes, in order of time.
    pub fn read(self, selection: &Selection, schema: &Arc<Schema>) -> Result<Readings> {
        let merge = Merge::by_time(self, selection.span())?;
        Ok(Readings::new(merge, Translator::new(schema, selection.attrs)))
    }
}

impl Archive {
    /// The selected readings, in order of time.
    pub fn read(&self, selection: &Selection, schema: &Arc<Schema>) -> Result<Readings> {
        self.survey(selection)?.read(selection, schema)
    }

    /// The readings that a gateway took after `cursor` and has flushed, in order of arrival.
    /// Several may have the same arrival, and are then all there.
    pub fn arrived_after(&self, cursor: Arrival, schema: &Arc<Schema>) -> Result<Readings> {
        let merge = Merge::by_arrival(self.survey(&Selection::default())?, cursor)?;
        Ok(Readings::new(merge, Translator::new(schema, None)))
    }

    /// For each selected sensor that had spoken in the month before the selection begins: one
    /// reading with the time of its last, and all values that it held then. They are in order of
    /// time. `stale_after` is the gateway's.
    pub fn held_at(
        &self,
        selection: &Selection,
        schema: &Arc<Schema>,
        stale_after: Span,
    ) -> Result<Vec<Archived>> {
        let (mut sought, mut held) = (BTreeMap::<Name, AttrSet>::new(), Vec::new());
        let wanted = selection.attrs.unwrap_or(AttrSet::ALL).without(AttrSet::of(Attr::RAIN));
        for holding in self.holdings(selection, schema)? {
            let attrs = sought.entry(holding.place.sensor.clone()).or_default();
            *attrs = attrs.union(holding.attrs.iter().filter(|it| wanted.contains(*it)).collect());
        }
        for lookback in LOOKBACKS {
            let since = selection.since.saturating_sub(lookback.to_std()).unwrap_or(Timestamp::MIN);
            let sensors = Some(sought.keys().cloned().collect());
            let earlier = Selection { sensors, since, until: selection.since, ..selection.clone() };
            let (mut readings, mut recaps) = (self.read(&earlier, schema)?, HashMap::default());
            while let Some(reading) = readings.read_next()? {
                let recap = recaps.entry(reading.event.sensor.clone()).or_insert_with(|| {
                    let event = Event { origin: Origin::LastKnown, ..reading.event.clone() };
                    let reading = Archived { event, is_unplugged: false, ..reading.clone() };
                    Recap { reading, silences: Silences::default(), has_begun_anew: false }
                });
                recap.add(reading, stale_after);
            }
            for (sensor, Recap { mut reading, has_begun_anew, .. }) in recaps {
                reading.event.values.remove(Attr::RAIN);
                let known = reading.event.values.attrs().union(reading.event.unknown);
                let is_whole = sought.get(&sensor).is_some_and(|it| it.without(known).is_empty());
                if is_whole || has_begun_anew || Some(&lookback) == LOOKBACKS.last() {
                    sought.remove(&sensor);
                    held.push(reading);
                }
            }
            if sought.is_empty() {
                break;
            }
        }
        held.sort_by(|a, b| (a.time, &a.event.sensor).cmp(&(b.time, &b.event.sensor)));
        Ok(held)
    }
}
