//! How long points may be silent. A bus must ask for a point well within that time.

use std::collections::HashMap;

use crate::decode::{Point, SensorEntry, Source};
use crate::event::Name;
use crate::time::Span;

/// The limits of silence that the configuration sets outside the `[[source]]` tables.
#[cfg_attr(not(feature = "knx"), expect(dead_code))]
pub struct SilenceLimits<'a> {
    /// The gateway's, which is for the sources that are not polled.
    pub(in crate::sources) usual: Span,
    of_sensors: HashMap<&'a Name, Span>,
}

impl<'a> SilenceLimits<'a> {
    pub fn new(usual: Span, sensors: &'a [SensorEntry]) -> SilenceLimits<'a> {
        let limits = sensors.iter().filter_map(|it| Some((&it.name, it.stale_after?)));
        SilenceLimits { usual, of_sensors: limits.collect() }
    }

    /// The `stale_after` of a point, or else of its sensor, or else of its source.
    pub(in crate::sources) fn stated(&self, source: &Source, point: &Point) -> Option<Span> {
        let of_sensor = || self.of_sensors.get(&source.points.sensors.get(point.sensor)?.name);
        point.stale_after.or_else(|| of_sensor().copied()).or(source.stale_after)
    }
}
