//! The point map: how the typed values that a bus delivers become readings.
//!
//! A bus's task knows where each point is on the wire, and delivers a [`Sample`] under the point's
//! place in [`Points::list`]. What the point means is known only here.

use std::sync::Arc;

use super::field::Raw;
use super::keys::Mapping;
use super::reading::Readings;
use super::refusal::Fault;
use super::{Cause, Field, units};
use crate::event::{Attr, AttrSet, Attribute, Name, Schema, Unit, Zone};
use crate::time::{Span, Tick};

/// The points of one source.
#[derive(Debug, Default, PartialEq)]
pub struct Points {
    pub sensors: Vec<PointSensor>,
    pub list: Vec<Point>,
    /// Whether each point goes stale by itself. A device with `fields` does so only as a whole.
    pub expire: bool,
}

/// A sensor that some points belong to.
#[derive(Debug, PartialEq)]
pub struct PointSensor {
    pub name: Name,
    pub zone: Option<Zone>,
}

/// One value on a bus: whose it is, which attribute, and how it is converted.
#[derive(Debug, PartialEq)]
pub struct Point {
    /// Its sensor's place in [`Points::sensors`].
    pub sensor: usize,
    pub field: Field,
    pub stale_after: Option<Span>,
}

/// What a bus gave for one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The point's place among those of its source.
    pub point: usize,
    pub value: PointValue,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PointValue {
    Number(f64, BusUnit),
    Bool(bool),
    Text(Arc<str>),
    /// The device has no value for the point, and why: as a cause, and in words.
    Failed(Cause, &'static str),
}

/// What a bus says of a number's unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BusUnit {
    #[default]
    Unstated,
    Known(Unit),
    /// One that converts into nothing, with its symbol if we know one.
    Other(&'static str),
}

#[derive(Debug)]
pub(super) struct PointMap {
    points: Arc<Points>,
    /// Points that are converted alike share one, which keeps a poll within the processor's cache.
    /// `unit_is_known` says that the unit is the point's own, and not the source's.
    mappings: Vec<Mapping>,
    /// For each point.
    slots: Vec<Slot>,
    /// For each point that expires, once the source's task has been heard from.
    hearings: Vec<Hearing>,
    /// When to look for overdue points next.
    pub due: Option<Tick>,
}

/// The places of a point's sensor and of its mapping.
#[derive(Clone, Copy, Debug)]
struct Slot {
    sensor: u32,
    mapping: u32,
}

#[derive(Clone, Copy, Debug)]
struct Hearing {
    last_good: Tick,
    last_answer: Tick,
}

/// The points of one sensor that have had no good value for too long.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overdue {
    /// Those that still answer, with a fault or an impossible value.
    pub invalid: AttrSet,
    pub unanswered: AttrSet,
    /// If the whole sensor goes silent within this time, that says it better.
    pub patience: Span,
}

impl PointValue {
    pub const NO_REPLY: PointValue = PointValue::failed(Cause::NoReply);

    pub const fn failed(cause: Cause) -> PointValue {
        PointValue::Failed(cause, cause.meaning())
    }

    fn is_answer(&self) -> bool {
        !matches!(self, PointValue::Failed(Cause::NoReply, _))
    }
}

impl BusUnit {
    /// The unit of this symbol, which may be none that converts.
    pub fn of(symbol: &'static str) -> BusUnit {
        Unit::parse(symbol).map_or(BusUnit::Other(symbol), BusUnit::Known)
    }

    pub fn symbol(self) -> &'static str {
        match self {
            BusUnit::Unstated => "",
            BusUnit::Known(unit) => unit.symbol(),
            BusUnit::Other(symbol) => symbol,
        }
    }

    /// Whether a number in this unit can be a value of the attribute.
    pub fn suits(self, attribute: &Attribute) -> bool {
        // A difference in kelvins is the same number in degrees Celsius.
        let own = if attribute.unit == Some(Unit::Celsius) { "K" } else { &attribute.symbol };
        match (self, attribute.unit) {
            (BusUnit::Unstated, _) => true,
            (BusUnit::Known(unit), Some(own)) => unit.quantity() == own.quantity(),
            (BusUnit::Other(symbol), Some(_)) => {
                symbol.strip_prefix('Δ') == Some(own) && attribute.min < -273.15
            }
            (_, None) => !units::differ_by_prefix(self.symbol(), own),
        }
    }
}

impl PointMap {
    /// `source_units` are for the points that have no unit of their own.
    pub fn new(points: &Arc<Points>, source_units: &[Unit], schema: &Schema) -> PointMap {
        /// How many earlier mappings are looked through for one that is alike.
        const RECENT: usize = 64;
        let mut mappings = Vec::<Mapping>::new();
        let slot = |(at, Point { field, sensor, .. }): (usize, &Point)| {
            let unit = field.unit.or(units::fitting(schema, field.attr, source_units));
            let (unit_is_known, field) = (field.unit.is_some(), Field { unit, ..field.clone() });
            let is_alike = |it: &Mapping| it.field == field && it.unit_is_known == unit_is_known;
            // A rain counter's mapping says which counter it is.
            let reach = if field.attr == Attr::RAIN_TOTAL { 0 } else { RECENT };
            let back = mappings.iter().rev().take(reach).position(is_alike);
            if back.is_none() {
                mappings.push(Mapping { unit_is_known, ..Mapping::new(&at.to_string(), field) });
            }
            Slot {
                sensor: *sensor as u32,
                mapping: (mappings.len() - 1 - back.unwrap_or(0)) as u32,
            }
        };
        let slots = points.list.iter().enumerate().map(slot).collect();
        mappings.shrink_to_fit();
        PointMap { points: points.clone(), mappings, slots, hearings: Vec::new(), due: None }
    }

    /// Takes over when each point was last heard, if the points are the same.
    pub fn continue_from(&mut self, earlier: PointMap) {
        if self.points == earlier.points {
            (self.hearings, self.due) = (earlier.hearings, earlier.due);
        }
    }

    /// Starts each point's silence. Returns false if that has been done, or points do not expire.
    pub fn start(&mut self, now: Tick) -> bool {
        let starts = self.points.expire && self.due.is_none();
        if starts {
            let hearing = Hearing { last_good: now, last_answer: now };
            (self.hearings, self.due) = (vec![hearing; self.slots.len()], Some(now));
        }
        starts
    }

    /// Brings [`PointMap::due`] back to a time that has passed, and returns that.
    pub fn review_soon(&mut self) -> Option<Tick> {
        self.due = self.hearings.iter().map(|hearing| hearing.last_answer).max();
        self.due
    }

    /// The place of a sample's sensor, unless the source has no such point.
    pub fn sensor_of(&self, sample: &Sample) -> Option<usize> {
        Some(self.slots.get(sample.point)?.sensor as usize)
    }

    /// Makes a reading of samples that all belong to one sensor.
    pub fn read(
        &mut self,
        now: Tick,
        samples: &[Sample],
        schema: &Schema,
        batch: &mut Readings,
    ) -> Result<(), Fault> {
        let Some(first) = samples.first().and_then(|it| self.sensor_of(it)) else {
            return Ok(());
        };
        let sensor = &self.points.sensors[first].name;
        for Sample { point, value } in samples {
            let Some(slot) = self.slots.get(*point) else { continue };
            let mapping = &self.mappings[slot.mapping as usize];
            let attr = mapping.field.attr;
            // No answer is no sign of life. The point's own limit of silence deals with it.
            if self.points.expire && !value.is_answer() {
                batch.fault(Fault::from(Cause::NoReply).of(attr, None));
                continue;
            }
            let raw = raw(value, mapping, &schema[attr]);
            let taken = batch.reading_of(sensor)?.take(0, mapping, raw, schema);
            if let Some(hearing) = self.hearings.get_mut(*point) {
                hearing.last_answer = now;
                hearing.last_good = if taken.is_ok() { now } else { hearing.last_good };
            }
            match (taken, value) {
                (Ok(()), _) => {}
                (Err(fault), PointValue::Failed(_, detail)) => {
                    batch.fault(Fault { detail, ..fault })
                }
                (Err(fault), _) => batch.fault(fault),
            }
        }
        Ok(())
    }

    /// The sensors that have overdue points, by their places. `limit` gives the limit of silence
    /// for those of a sensor's points that have none of their own.
    pub fn overdue(&mut self, now: Tick, limit: impl Fn(&Name) -> Span) -> Vec<(usize, Overdue)> {
        let limits = Vec::from_iter(self.points.sensors.iter().map(|sensor| limit(&sensor.name)));
        let (mut found, mut due) =
            (std::collections::BTreeMap::<_, Overdue>::new(), Tick(i64::MAX));
        for (point, hearing) in self.points.list.iter().zip(&self.hearings) {
            let limit = point.stale_after.unwrap_or(limits[point.sensor]);
            let end = Tick(hearing.last_good.0.saturating_add(limit.0));
            if now < end {
                due = due.min(end);
                continue;
            }
            let (overdue, half) = (found.entry(point.sensor).or_default(), Span(limit.0 / 2 + 1));
            match hearing.last_answer > hearing.last_good {
                true => overdue.invalid.insert(point.field.attr),
                false => overdue.unanswered.insert(point.field.attr),
            }
            overdue.patience = overdue.patience.max(half);
            // Its sensor may go silent and come back without it.
            due = due.min(now + half);
        }
        self.due = Some(due);
        found.into_iter().collect()
    }
}

/// The device's unit counts, unless a `scale` makes another number of the value.
fn raw<'v>(value: &'v PointValue, mapping: &Mapping, attribute: &Attribute) -> Raw<&'v str> {
    match *value {
        PointValue::Number(number, _) if mapping.field.scale != 1.0 => Raw::Number(number, None),
        PointValue::Number(number, unit) if unit.suits(attribute) => match unit {
            BusUnit::Known(unit) if attribute.unit.is_some() => Raw::Number(number, Some(unit)),
            BusUnit::Unstated => Raw::Number(number, None),
            _ => Raw::Number(number, attribute.unit),
        },
        PointValue::Number(number, _) if mapping.unit_is_known => Raw::Number(number, None),
        PointValue::Number(..) => Raw::Bad(Cause::WrongUnit),
        PointValue::Bool(state) => Raw::Bool(state),
        PointValue::Text(ref text) => Raw::Text(text),
        PointValue::Failed(cause, _) => Raw::Bad(cause),
    }
}
