//! What the configuration says about sensors, and what follows when that changes.

use super::id::{Feed, SensorId};
use crate::event::{AttrSet, Name, Zone};
use crate::time::Span;

#[derive(Clone, Debug, Default)]
pub struct Declarations {
    /// In the order of their [`SourceId`](super::SourceId)s.
    pub sources: Vec<DeclaredSource>,
    pub sensors: Vec<DeclaredSensor>,
}

/// The part of a `[[source]]` table that concerns its sensors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeclaredSource {
    /// Recognizes the source after a restart or a reload.
    pub label: String,
    /// `None` for a wired source.
    pub feed: Option<Feed>,
    /// The one sensor that it speaks for.
    pub sensor: Option<Name>,
    pub zone: Option<Zone>,
    /// Its `stale_after`, or the limit that follows from how often it is polled.
    pub silence_limit: Option<Span>,
    /// The sensors that its listed points belong to.
    pub points: Vec<PointsOfSensor>,
}

/// What a source's points, or those of all sources, say about one sensor.
#[derive(Clone, Debug, PartialEq)]
pub struct PointsOfSensor {
    pub name: Name,
    pub zone: Option<Zone>,
    pub attrs: AttrSet,
    pub silence_limit: Span,
}

/// A `[sensor.NAME]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredSensor {
    pub name: Name,
    pub zone: Option<Zone>,
    /// What its source calls it.
    pub device: Option<String>,
    pub stale_after: Option<Span>,
}

/// What new declarations mean for the sensors' alerts and values, which the registry does not hold.
#[derive(Debug, Default)]
pub struct Reconciliation {
    /// The sensors that are to change their zone. One that had its zone from the configuration
    /// loses it with that.
    pub moves: Vec<(SensorId, Option<Zone>)>,
    pub renamings: Vec<Renaming>,
    /// Sensors whose `device` is now another one.
    pub replaced: Vec<SensorId>,
    /// Names that only the configuration gave, so that nothing will speak under them again.
    pub abandoned: Vec<SensorId>,
}

/// A declared sensor's `device` is also known as another sensor, which nothing declares.
#[derive(Debug)]
pub struct Renaming {
    pub former: SensorId,
    pub declared: SensorId,
    /// Whether the declared sensor did not have this `device` before.
    pub is_new: bool,
}
