//! A sensor's whole state after one change. A report needs no earlier one to be understood, so it
//! is forwarded, cached and resent as the bytes in which it came.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::scope::{BUILT_IN, GatewayId, Place, Scope, Slot, declared_slot};
use crate::engine::{self, Key, Point};
use crate::event::{Attr, AttrSet, Kind, Milli, Name, Schema, Text, Value, Zone};
use crate::gateway::{Identity, Mark, SensorStep, StepCause};
use crate::time::Span;

const MAX_BYTES: usize = 64 << 10;

pub type EncodedReport = Arc<[u8]>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Report<'a> {
    pub gateway: &'a str,
    pub sequence: Mark,
    pub sensor: &'a str,
    pub zone: Option<&'a str>,
    /// The zone that the sensor left in this change.
    moved_from: Option<Place>,
    /// In milliseconds.
    stale_after: u64,
    #[serde(borrow)]
    change: Change<'a>,
    #[serde(borrow)]
    values: Vec<(Label<'a>, Datum<'a>)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Change<'a> {
    /// A bit for each of the values that the event carried.
    Reading(u64),
    Fault(#[serde(borrow)] Vec<Label<'a>>),
    Other,
    Gone,
    /// A `Reading` of a sensor with more than 64 values.
    LargeReading([u64; 4]),
}

/// An attribute. Gateways number their declared attributes differently, so those go by name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Label<'a> {
    BuiltIn(u8),
    Declared { name: &'a str, unit: &'a str },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Datum<'a> {
    False,
    True,
    /// In thousandths.
    Number(i64),
    Text(&'a str),
}

/// How a report differs from the one before it. Subscriptions are matched against this.
pub struct Transition {
    /// The scopes that the sensor is in or has just left.
    pub scopes: SmallVec<[Scope; 12]>,
    /// It is the first report, or more than values changed. Every subscription in its scopes
    /// then matches.
    pub is_structural: bool,
    pub moves: SmallVec<[Move; 6]>,
    pub after: Point,
    /// The slots of the values that the reading carried, as a mask.
    pub carried: u64,
    /// Two of its attributes have one slot, so `after` lacks one.
    pub shares_a_slot: bool,
}

/// A value went from one of these keys to the other.
pub struct Move {
    pub slot: Slot,
    pub low: Key,
    pub high: Key,
    pub is_number: bool,
}

/// What may follow a report's bytes, about its journey. Release 0.1 passes it on without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trailer {
    /// For how many milliseconds the report has waited in backlogs. Gateways share no clock.
    pub age: u32,
    /// Its gateway sent it without storing it first.
    pub is_unstored: bool,
}

impl Trailer {
    pub fn of(encoded: &[u8]) -> Trailer {
        Trailer::split(encoded).1
    }

    /// The same report, after it has waited `longer`.
    pub fn aged(encoded: &EncodedReport, longer: Span) -> EncodedReport {
        let longer = longer.0.clamp(0, u32::MAX.into()) as u32;
        Trailer::edit(encoded, |trailer| trailer.age = trailer.age.saturating_add(longer))
    }

    pub fn edit(encoded: &EncodedReport, edit: impl FnOnce(&mut Trailer)) -> EncodedReport {
        let (report, mut trailer) = Trailer::split(encoded);
        edit(&mut trailer);
        super::encode(&trailer, report.to_vec()).into()
    }

    fn split(encoded: &[u8]) -> (&[u8], Trailer) {
        let rest = postcard::take_from_bytes::<Report>(encoded).map_or(&[][..], |(_, rest)| rest);
        (&encoded[..encoded.len() - rest.len()], postcard::from_bytes(rest).unwrap_or_default())
    }
}

impl<'a> Label<'a> {
    fn of(attr: Attr, schema: &'a Schema) -> Label<'a> {
        match attr.0 < BUILT_IN {
            true => Label::BuiltIn(attr.0),
            false => Label::Declared { name: &schema[attr].name, unit: &schema[attr].symbol },
        }
    }

    fn slot(self) -> Slot {
        match self {
            Label::BuiltIn(number) => engine::Attr(number),
            Label::Declared { name, .. } => declared_slot(name),
        }
    }

    fn attr(self, schema: &Schema) -> Option<Attr> {
        match self {
            Label::BuiltIn(number) => Some(Attr(number)),
            Label::Declared { name, .. } => schema.find(name),
        }
    }

    fn is_well_formed(self) -> bool {
        match self {
            Label::BuiltIn(number) => number < BUILT_IN,
            Label::Declared { name, unit } => name.len() <= 32 && unit.len() <= 32,
        }
    }
}

impl Datum<'_> {
    fn value(self) -> Option<Value> {
        Some(match self {
            Datum::False | Datum::True => Value::Bool(self == Datum::True),
            Datum::Number(number) => Value::Number(Milli(number)),
            Datum::Text(text) => Value::Text(Text::try_from(text).ok()?),
        })
    }

    fn key(self) -> Key {
        self.value().map_or(0, |value| value.key())
    }
}

impl<'a> Report<'a> {
    /// The report of a local sensor's change. `earlier` is its last report, for the zone it was in.
    pub fn of(
        step: &'a SensorStep,
        earlier: Option<&Report<'a>>,
        gateway: &'a str,
        sequence: Mark,
        schema: &'a Schema,
    ) -> Report<'a> {
        let datum = |value: &'a Value| match value {
            Value::Bool(false) => Datum::False,
            Value::Bool(true) => Datum::True,
            Value::Number(number) => Datum::Number(number.0),
            Value::Text(text) => Datum::Text(text),
        };
        let change = match step.cause {
            StepCause::Reading(carried) => {
                let mut bits = [0; 4];
                for (index, (attr, _)) in step.values.iter().enumerate() {
                    bits[index / 64 % 4] |= u64::from(carried.contains(*attr)) << (index % 64);
                }
                match step.values.len() {
                    ..=64 => Change::Reading(bits[0]),
                    _ => Change::LargeReading(bits),
                }
            }
            StepCause::Fault(lost) => {
                Change::Fault(lost.iter().map(|a| Label::of(a, schema)).collect())
            }
            StepCause::Other | StepCause::Snapshot => Change::Other,
            StepCause::Gone => Change::Gone,
        };
        let former = earlier.map(|earlier| earlier.zone);
        let zone = match step.cause {
            StepCause::Gone => former.flatten(),
            _ => step.sensor.zone.as_deref(),
        };
        let values = step.values.iter();
        Report {
            gateway,
            sequence,
            sensor: &step.sensor.name,
            zone,
            moved_from: former.filter(|former| *former != zone).map(Place::of_zone),
            stale_after: step.stale_after.0.unsigned_abs(),
            change,
            values: values.map(|(attr, value)| (Label::of(*attr, schema), datum(value))).collect(),
        }
    }

    pub fn encode(&self) -> EncodedReport {
        super::encode(self, Vec::with_capacity(128)).into()
    }

    /// Reads bytes that were [checked](Report::decode_checked) before.
    pub fn decode(bytes: &'a [u8]) -> Option<Report<'a>> {
        postcard::from_bytes(bytes).ok()
    }

    /// Reads bytes from outside.
    pub fn decode_checked(bytes: &'a [u8]) -> Option<Report<'a>> {
        let report = Report::decode(bytes.get(..MAX_BYTES).map_or(bytes, |_| &[]))?;
        let lost = if let Change::Fault(lost) = &report.change { &lost[..] } else { &[] };
        let is_valid = Name::new(report.sensor).is_ok()
            && report.zone.is_none_or(|zone| Zone::new(zone).is_ok())
            && (1..1 << 48).contains(&report.stale_after)
            && report.values.len().max(lost.len()) <= Schema::MAX
            && report.values.iter().all(|(_, datum)| datum.value().is_some())
            && report.values.iter().map(|(label, _)| label).chain(lost).all(|l| l.is_well_formed());
        is_valid.then_some(report)
    }

    pub fn stale_after(&self) -> Span {
        Span(self.stale_after.cast_signed())
    }

    pub fn is_gone(&self) -> bool {
        self.change == Change::Gone
    }

    /// Its zone and the sensor itself.
    pub fn places(&self) -> [Place; 2] {
        [Place::of_zone(self.zone), Place::of_sensor(self.sensor)]
    }

    /// The scopes that the sensor is in, or has just left.
    pub fn scopes(&self, gateway: GatewayId) -> SmallVec<[Scope; 12]> {
        let [zone, sensor] = self.places();
        let left = self.moved_from.into_iter().flat_map(Place::lineage);
        let places = zone.lineage().chain([sensor]).chain(left);
        places
            .flat_map(|place| [gateway, GatewayId::ANY].map(|gateway| Scope { gateway, place }))
            .collect()
    }

    /// Whether the value at `index` came with the reading that caused the report.
    fn carries(&self, index: usize) -> bool {
        let words = match &self.change {
            Change::Reading(bits) => std::slice::from_ref(bits),
            Change::LargeReading(words) => words,
            _ => return false,
        };
        words.get(index / 64).is_some_and(|bits| bits >> (index % 64) & 1 == 1)
    }

    /// All values but `rain`, which belongs to one event and is no state.
    fn lasting(&self) -> impl Iterator<Item = &(Label<'a>, Datum<'a>)> + Clone {
        self.values.iter().filter(|(label, _)| *label != Label::BuiltIn(Attr::RAIN.0))
    }

    pub fn transition(&self, gateway: GatewayId, earlier: Option<&Report>) -> Transition {
        let is_alike = |earlier: &&Report| {
            (earlier.zone, earlier.stale_after) == (self.zone, self.stale_after)
                && !matches!(self.change, Change::Fault(_) | Change::Gone)
                && earlier.lasting().map(|value| value.0).eq(self.lasting().map(|value| value.0))
        };
        let earlier = earlier.filter(is_alike);
        let mut transition = Transition {
            scopes: self.scopes(gateway),
            is_structural: earlier.is_none(),
            moves: SmallVec::new(),
            after: Point::default(),
            carried: 0,
            shares_a_slot: false,
        };
        for ((label, new), (_, old)) in self.lasting().zip(earlier.iter().flat_map(|e| e.lasting()))
        {
            if new != old {
                let is_number = matches!(new, Datum::Number(_));
                let (slot, old, new) = (label.slot(), old.key(), new.key());
                transition.moves.push(Move {
                    slot,
                    low: old.min(new),
                    high: old.max(new),
                    is_number,
                });
                transition.is_structural |= AttrSet::HEALTH.contains(Attr(slot.0));
            }
        }
        for (index, (label, datum)) in self.values.iter().enumerate() {
            transition.carried |= if self.carries(index) { label.slot().bit() } else { 0 };
            transition.shares_a_slot |= transition.after.get(label.slot()).is_some();
            transition.after.set(label.slot(), datum.key());
        }
        transition
    }

    /// The change in this gateway's attributes. A value is left out if its attribute is unknown
    /// here, or has another type or unit. `mismatch` is given the name of the latter.
    pub fn step(&self, schema: &Schema, mut mismatch: impl FnMut(&str)) -> Option<SensorStep> {
        let (mut values, mut carried) = (SmallVec::new(), AttrSet::EMPTY);
        for (index, (label, datum)) in self.values.iter().enumerate() {
            let Some((attr, value)) = label.attr(schema).zip(datum.value()) else { continue };
            let known = &schema[attr];
            let is_same_kind = match value {
                Value::Number(_) => known.kind == Kind::Number,
                Value::Bool(_) => known.kind == Kind::Boolean,
                Value::Text(_) => known.kind == Kind::Text,
            };
            if !is_same_kind
                || matches!(label, Label::Declared { unit, .. } if *unit != known.symbol)
            {
                mismatch(&known.name);
                continue;
            }
            if matches!(value, Value::Number(n) if !(known.min..=known.max).contains(&n.to_f64())) {
                continue;
            }
            if self.carries(index) {
                carried.insert(attr);
            }
            values.push((attr, value));
        }
        let cause = match &self.change {
            Change::Gone => StepCause::Gone,
            Change::Reading(_) | Change::LargeReading(_) => StepCause::Reading(carried),
            Change::Fault(lost) => {
                StepCause::Fault(lost.iter().filter_map(|l| l.attr(schema)).collect())
            }
            Change::Other => StepCause::Other,
        };
        let identity = Identity {
            gateway: Some(Box::new(Name::new(self.gateway).ok()?)),
            name: Name::new(self.sensor).ok()?,
            zone: self.zone.map(Zone::new).transpose().ok()?,
        };
        let stale_after = self.stale_after();
        Some(SensorStep { sensor: Arc::new(identity), values, stale_after, cause })
    }
}
