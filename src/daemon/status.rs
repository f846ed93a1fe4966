//! How the gateway is doing: in full for `eaves status`, and in brief on its `status` topic.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::delivery::{ChannelStatus, Delivery, DeliveryStatus, Loss};
use super::publisher::Publisher;
use super::reload::{self, ReloadStatus};
use crate::decode::{self, SourceState};
use crate::event::Name;
use crate::federation::LinkReport;
use crate::gateway::{Counts, Gateway, RaisedView, SensorView};
use crate::site::Site;
use crate::time::{Now, Span, Tick};

/// The most sensors and alerts that a status lists; its counts are of all.
const MAX_LISTED: usize = 1000;
/// The least time between two publications of the `status` topic that differ only in counts.
const COUNTS_EVERY: Span = Span::minutes(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub gateway: Name,
    pub version: String,
    pub started: Timestamp,
    pub counts: Counts,
    /// What needs someone's attention, in words.
    pub troubles: Vec<String>,
    pub mqtt: DeliveryStatus,
    #[serde(flatten)]
    pub intake: decode::IntakeStatus,
    pub reload: ReloadStatus,
    pub links: Vec<LinkReport>,
    /// By occupant.
    pub webhooks: BTreeMap<Name, ChannelStatus>,
    /// Who has lost messages in the last 30 days: an occupant, or an account of the embedded broker.
    #[serde(default)]
    pub losses: BTreeMap<String, Loss>,
    /// Sensors that are silent or faulty.
    pub ailing: Vec<SensorView>,
    pub raised: Vec<RaisedView>,
}

/// The payload of the `status` topic, which every occupant may read: it names nothing.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Summary {
    online: bool,
    version: &'static str,
    store: &'static str,
    dropped: u64,
    counts: Counts,
}

/// Keeps what a status needs and no other part knows.
pub(super) struct Monitor {
    started: Tick,
    reload: ReloadStatus,
    /// Other gateways that are running under this one's prefix on its broker.
    prefix_conflicts: BTreeSet<Name>,
    /// What was last published on the `status` topic, and when.
    announced: Option<(Tick, Summary)>,
}

impl Monitor {
    const MAX_PREFIX_CONFLICTS: usize = 16;

    pub fn new(started: Tick) -> Monitor {
        let (reload, prefix_conflicts) = Default::default();
        Monitor { started, reload, prefix_conflicts, announced: None }
    }

    pub fn reloaded(&mut self, now: Now, outcome: reload::Outcome) {
        self.reload.record(now, outcome);
    }

    /// The broker may have lost the retained status, so the next announcement is due at once.
    pub fn connected(&mut self) {
        self.announced = None;
    }

    pub fn disconnected(&mut self) {
        self.prefix_conflicts.clear();
    }

    /// Takes in a message on another gateway's `status` topic.
    pub fn receive_status(&mut self, gateway: &str, payload: &[u8]) {
        #[derive(Deserialize)]
        struct Presence {
            online: bool,
        }
        let (Ok(gateway), conflicts) = (Name::new(gateway), &mut self.prefix_conflicts) else {
            return;
        };
        if !serde_json::from_slice(payload).is_ok_and(|it: Presence| it.online) {
            conflicts.remove(&gateway);
        } else if conflicts.len() < Self::MAX_PREFIX_CONFLICTS && conflicts.insert(gateway.clone())
        {
            tracing::warn!("{}", prefix_conflict(&gateway));
        }
    }

    pub fn status(
        &self,
        now: Now,
        site: &Site,
        delivery: &Delivery,
        publisher: &Publisher,
        links: Vec<LinkReport>,
    ) -> Status {
        let (gateway, mqtt, intake) =
            (site.gateway(), delivery.status(), site.intake().report(now));
        let webhooks = delivery.channel_statuses("webhook");
        let mut troubles = troubles(delivery.troubles(now.tick), &intake, &self.reload);
        troubles.extend(self.prefix_conflicts.iter().map(prefix_conflict));
        troubles.extend(publisher.home_assistant_trouble());
        troubles.extend(links.iter().filter_map(LinkReport::trouble));
        Status {
            gateway: gateway.settings().id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started: now.at(self.started).wall,
            counts: gateway.view().counts(),
            ailing: gateway.view().ailing(now).take(MAX_LISTED).collect(),
            troubles,
            webhooks,
            losses: delivery.losses(),
            raised: gateway.view().raised(now).take(MAX_LISTED).collect(),
            reload: self.reload.clone(),
            links,
            mqtt,
            intake,
        }
    }

    /// What to publish on the `status` topic, if it has changed enough since the last time.
    pub fn announcement(
        &mut self,
        now: Now,
        gateway: &Gateway,
        delivery: &Delivery,
    ) -> Option<Summary> {
        let report = delivery.status();
        let store = match (&report.store.failing, &report.store.damaged) {
            (Some(_), _) => "failing",
            (None, Some(_)) => "replaced",
            (None, None) => "ok",
        };
        let is_recent = |(at, last): &(Tick, Summary)| {
            now.tick < *at + COUNTS_EVERY
                && (last.store, last.dropped > 0) == (store, report.dropped > 0)
        };
        if !delivery.is_connected() || self.announced.as_ref().is_some_and(is_recent) {
            return None;
        }
        let (version, counts) = (env!("CARGO_PKG_VERSION"), gateway.view().counts());
        let summary = Summary { online: true, version, store, dropped: report.dropped, counts };
        let last = self.announced.replace((now.tick, summary.clone()));
        last.is_none_or(|(_, last)| last != summary).then_some(summary)
    }
}

fn prefix_conflict(gateway: &Name) -> String {
    format!(
        "gateway {gateway} has the same prefix on this broker, so both take every reading and \
         request; give each its own `prefix` under [mqtt], or if it is gone for good, clear its \
         retained status"
    )
}

fn troubles(
    mut troubles: Vec<String>,
    intake: &decode::IntakeStatus,
    reload: &ReloadStatus,
) -> Vec<String> {
    for source in intake.sources.iter().filter(|source| source.state == SourceState::Disconnected) {
        troubles.push(format!(
            "{} is disconnected: {}",
            source.source,
            source.error.as_deref().unwrap_or_default()
        ));
    }
    troubles.extend(
        reload.errors.iter().map(|error| format!("the last edit is not in force: {error}")),
    );
    troubles.extend(reload.needs_restart.iter().map(|setting| reload::needs_restart(setting)));
    troubles
}
