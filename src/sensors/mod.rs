//! Which sensors there are: their names, devices, sources and zones.
//!
//! The [`Registry`] is the only place that knows what a sensor is. The decoders and the gateway keep
//! what they know about one in a [`PerSensor`], under the [`SensorId`] that the registry gave it.

mod cause;
mod declarations;
mod id;
mod registry;

pub use cause::{Cause, CauseKind};
pub use declarations::{
    Declarations, DeclaredSensor, DeclaredSource, PointsOfSensor, Reconciliation, Renaming,
};
pub use id::{Feed, Identity, PerSensor, SensorId, SourceId};
pub use registry::{MAX_SENSORS, RESERVED_SENSORS, Registry};
