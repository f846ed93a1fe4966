//! Who has taken an alert.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alert_id::AlertId;
use crate::event::Name;
use crate::profile::ProfileKey;
use crate::sensors::Identity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acknowledgement {
    /// An occupant, or `operator`.
    pub by: Name,
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// One alert has been acknowledged.
#[derive(Debug)]
pub struct Acknowledged {
    /// The profile that raised it.
    pub profile: ProfileKey,
    pub sensor: Arc<Identity>,
    pub alert: AlertId,
    pub acknowledgement: Arc<Acknowledgement>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AcknowledgeError {
    #[error("there is no such profile, and nothing under that name has been escalated")]
    NoProfile,
    #[error("this alert has ended")]
    Ended,
}
