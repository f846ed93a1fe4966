//! Webhooks: each occupant's notifications, posted to a URL that the operator's file names.
//!
//! ```text
//! loop:             notification ─→ the occupant's lane of the outbox
//! webhooks' thread: lane ─→ pace (when) ─→ digest, body (what) ─→ post ─→ retire, or retry
//! ```
//!
//! `pace`, `retry`, `digest` and `body` are synchronous and are handed the time.

#[cfg(feature = "webhooks")]
mod backlog;
#[cfg(feature = "webhooks")]
mod body;
#[cfg(feature = "webhooks")]
mod digest;
#[cfg_attr(not(feature = "webhooks"), path = "absent.rs")]
mod hooks;
#[cfg(feature = "webhooks")]
mod pace;
#[cfg(feature = "webhooks")]
mod post;
#[cfg(feature = "webhooks")]
mod retry;
#[cfg(feature = "webhooks")]
mod sender;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(super) use hooks::Hooks;

use crate::event::Name;

/// How one webhook is doing. The counts are of notifications, and since the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WebhookReport {
    pub waiting: usize,
    pub delivered: u64,
    pub dropped: u64,
    pub last_delivery: Option<Timestamp>,
    /// Why the last attempt failed. It holds no part of the URL.
    pub error: Option<String>,
}

/// What needs attention, in words. One cause makes one line, however many webhooks share it.
pub(super) fn troubles(reports: &BTreeMap<Name, WebhookReport>) -> Vec<String> {
    let mut causes = BTreeMap::<_, Vec<&str>>::new();
    for (occupant, report) in reports {
        let failing = report.error.as_ref().map(|error| format!("is failing: {error}"));
        let lossy = (report.dropped > 0).then(|| "has dropped notifications".to_owned());
        for cause in failing.into_iter().chain(lossy) {
            causes.entry(cause).or_default().push(occupant);
        }
    }
    let line = |(cause, occupants): (String, Vec<&str>)| match occupants.split_at_checked(3) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("the webhook of {} and {} more {cause}", named.join(", "), rest.len())
        }
        _ => format!("the webhook of {} {cause}", occupants.join(", ")),
    };
    causes.into_iter().map(line).collect()
}
