//! A silence for maintenance: for a while, nothing is raised in a zone or for a sensor.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Zone;
use crate::sensors::Identity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    #[serde(flatten)]
    pub scope: SilenceScope,
    pub reason: Option<String>,
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SilenceScope {
    /// A zone of this gateway, with all within it.
    Zone(Zone),
    /// By its [key](Identity::key).
    Sensor(String),
}

/// A silence has begun, has been given a new end, or is over.
#[derive(Debug)]
pub struct SilenceChange {
    pub time: Timestamp,
    pub silence: Silence,
    pub what: SilenceEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SilenceEvent {
    Started,
    /// By the operator, before its time.
    Ended,
    Expired,
}

impl SilenceScope {
    pub fn covers(&self, sensor: &Identity) -> bool {
        match self {
            SilenceScope::Zone(zone) => {
                sensor.is_local() && sensor.zone.as_ref().is_some_and(|it| zone.covers(it))
            }
            SilenceScope::Sensor(key) => match (&sensor.gateway, key.split_once('/')) {
                (None, _) => sensor.name.as_str() == key,
                (Some(gateway), parts) => parts == Some((gateway.as_str(), sensor.name.as_str())),
            },
        }
    }
}

impl fmt::Display for SilenceScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SilenceScope::Zone(zone) => write!(f, "zone {zone}"),
            SilenceScope::Sensor(key) => write!(f, "sensor {key}"),
        }
    }
}
