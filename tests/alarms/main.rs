//! Does an alarm reach someone who acts, and wake nobody else?
#![allow(clippy::unwrap_used)]

mod escalating;
#[cfg(feature = "broker")]
mod kills;
mod outages;
#[path = "../support/site.rs"]
mod rig;
#[cfg(all(feature = "broker", feature = "webhooks"))]
mod running;
#[cfg(all(feature = "broker", feature = "webhooks"))]
#[allow(dead_code, reason = "it is the server of the webhooks' tests")]
#[path = "../webhooks/server.rs"]
mod server;
mod silences;
#[path = "../support/mod.rs"]
mod support;
mod troubles;

use eaves::gateway::{AlertId, Kind, Notification};
use eaves::site::Request;
use rig::Rig;

const COLD: &str = r#"{"temperature":2}"#;
const WARM: &str = r#"{"temperature":20}"#;
const NOTHING: [&str; 0] = [];

/// Such as `00:15 on-call escalated`.
fn brief(it: &Notification) -> String {
    let kind = match it.kind {
        Kind::Lapsed(reason) => reason.name(),
        kind => kind.name(),
    };
    let line = it.sensors_behind.zip(it.cause.as_ref());
    let line = line.map(|(count, cause)| format!(" {cause} ({count})")).unwrap_or_default();
    format!("{} {} {kind}{line}", it.time.strftime("%H:%M"), it.profile.occupant())
}

impl Rig {
    /// What was published since the last call.
    fn published(&mut self) -> Vec<String> {
        self.notifications().iter().filter(|it| it.is_for_programs()).map(brief).collect()
    }

    /// What went to people's channels since the last call.
    fn told(&mut self) -> Vec<String> {
        self.notifications().iter().filter(|it| it.is_for_people()).map(brief).collect()
    }

    /// As the occupant in `key`.
    fn acknowledge(&mut self, key: &str, alert: Option<AlertId>, note: &str) -> Result<(), String> {
        let (profile, note) = (key.parse().unwrap(), Some(note.to_owned()));
        let request = Request::Acknowledge { profile, alert, note };
        self.site.request_of(self.now, key.split('/').next().unwrap(), &request)
    }

    /// How many records of alarms the disk holds.
    fn records(&mut self) -> usize {
        self.save(eaves::saved::Depth::Essential);
        let count = |namespace| self.disk.read::<serde_json::Value>(namespace).count();
        ["ack", "escalation", "silence", "outage", "folded"].map(count).iter().sum()
    }
}
