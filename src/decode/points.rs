//! The point map: how the typed values that a bus delivers become readings.
//!
//! A bus's task knows where each point is on the wire, and delivers a [`Sample`] under the point's
//! place in [`Source::points`](super::Source::points). What the point means is known only here.

use super::field::Raw;
use super::keys::Mapping;
use super::reading::Readings;
use super::refusal::Fault;
use super::{Cause, Field, units};
use crate::event::{Name, Schema, Unit};

/// One value on a bus: whose it is, which attribute, and how it is converted.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub sensor: Name,
    pub field: Field,
}

/// What a bus gave for one point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The point's place among those of its source.
    pub point: usize,
    pub value: PointValue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PointValue {
    /// With its unit, if the bus states one.
    Number(f64, Option<Unit>),
    Bool(bool),
    /// The device has no value for the point, and why.
    Failed(Cause),
}

#[derive(Debug)]
pub(super) struct PointMap(Vec<(Name, Mapping)>);

impl PointMap {
    /// `source_units` are for the points that have no unit of their own.
    pub fn new(points: &[Point], source_units: &[Unit], schema: &Schema) -> PointMap {
        let map = |(at, Point { sensor, field }): (usize, &Point)| {
            let unit = field.unit.or(units::fitting(schema, field.attr, source_units));
            let field = Field { unit, ..field.clone() };
            (sensor.clone(), Mapping::new(&at.to_string(), field))
        };
        PointMap(points.iter().enumerate().map(map).collect())
    }

    /// Makes one reading for each sensor among the samples.
    pub fn read(
        &self,
        samples: &[Sample],
        schema: &Schema,
        batch: &mut Readings,
    ) -> Result<(), Fault> {
        for Sample { point, value } in samples {
            let Some((sensor, mapping)) = self.0.get(*point) else { continue };
            let raw = match *value {
                PointValue::Number(number, unit) => Raw::Number(number, unit),
                PointValue::Bool(state) => Raw::Bool(state),
                PointValue::Failed(cause) => Raw::Bad(cause),
            };
            if let Err(fault) = batch.reading_of(sensor)?.take(0, mapping, raw, schema) {
                batch.fault(fault);
            }
        }
        Ok(())
    }
}
