//! How the gateway is doing: in full for `eaves status`, and in brief on its `status` topic.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::topics::json;
use super::{Daemon, ReloadReport, courier};
use super::{WebhookReport, webhooks};
use crate::decode::{self, SourceState};
use crate::event::Name;
use crate::federation::LinkReport;
use crate::gateway::{Counts, RaisedView, SensorView};
use crate::time::{Now, Span, Tick};

/// The most sensors and alerts that a status lists; its counts are of all.
const MAX_LISTED: usize = 1000;
/// How often mere counts are worth publishing again.
const COUNTS_EVERY: Span = Span::minutes(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub gateway: Name,
    pub version: String,
    pub started: Timestamp,
    pub counts: Counts,
    /// What needs someone's attention, in words.
    pub troubles: Vec<String>,
    pub mqtt: courier::Report,
    #[serde(flatten)]
    pub intake: decode::Report,
    pub reload: ReloadReport,
    pub links: Vec<LinkReport>,
    /// By occupant.
    pub webhooks: BTreeMap<Name, WebhookReport>,
    /// Sensors that are silent or faulty.
    pub ailing: Vec<SensorView>,
    pub raised: Vec<RaisedView>,
}

/// The payload of the `status` topic, which every occupant may read: it names nothing.
#[derive(Clone, PartialEq, Serialize)]
struct Brief {
    online: bool,
    version: &'static str,
    store: &'static str,
    dropped: u64,
    counts: Counts,
}

/// What was last published, and when.
#[derive(Default)]
pub(super) struct Announced(Option<(Tick, Brief)>);

/// Other gateways that are running under this one's prefix on its broker.
#[derive(Default)]
pub(super) struct Rivals(BTreeSet<Name>);

impl Rivals {
    const MAX: usize = 16;

    /// Takes in a message on another gateway's `status` topic.
    pub fn hear(&mut self, gateway: &str, payload: &[u8]) {
        #[derive(Deserialize)]
        struct Presence {
            online: bool,
        }
        let Ok(gateway) = Name::new(gateway) else { return };
        if !serde_json::from_slice(payload).is_ok_and(|it: Presence| it.online) {
            self.0.remove(&gateway);
        } else if self.0.len() < Rivals::MAX && self.0.insert(gateway.clone()) {
            tracing::warn!("{}", Rivals::trouble(&gateway));
        }
    }

    fn trouble(gateway: &Name) -> String {
        format!(
            "gateway {gateway} has the same prefix on this broker, so both take every reading and \
             request; give each its own `prefix` under [mqtt], or if it is gone for good, clear its \
             retained status"
        )
    }
}

impl Daemon {
    pub fn status(&self, now: Now) -> Status {
        let (gateway, mqtt, intake) =
            (self.site.gateway(), self.courier.report(), self.site.intake().report(now));
        let (webhooks, mut troubles) =
            (self.webhooks.reports(), troubles(&mqtt, &intake, &self.reload));
        troubles.extend(self.rivals.0.iter().map(Rivals::trouble));
        troubles.extend(webhooks::troubles(&webhooks));
        troubles.extend(self.home_assistant.as_ref().and_then(|mirror| mirror.trouble()));
        let links: Vec<_> = self.links.iter().flat_map(|links| links.report(now)).collect();
        troubles.extend(links.iter().filter_map(LinkReport::trouble));
        Status {
            gateway: gateway.settings().id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started: now.at(self.started).wall,
            counts: gateway.counts(),
            ailing: gateway.ailing(now).take(MAX_LISTED).collect(),
            troubles,
            webhooks,
            raised: gateway.raised(now).take(MAX_LISTED).collect(),
            reload: self.reload.clone(),
            links,
            mqtt,
            intake,
        }
    }

    /// Publishes the status if it has changed enough, or to a broker that may not have it.
    pub(super) fn announce(&mut self, now: Now, afresh: bool) {
        let report = self.courier.report();
        let store = match (&report.store.failing, &report.store.damaged) {
            (Some(_), _) => "failing",
            (None, Some(_)) => "replaced",
            (None, None) => "ok",
        };
        let last = self.announced.0.as_ref().filter(|_| !afresh);
        let is_recent = |(at, last): &(Tick, Brief)| {
            now.tick < *at + COUNTS_EVERY
                && (last.store, last.dropped > 0) == (store, report.dropped > 0)
        };
        if !report.connected || last.is_some_and(is_recent) {
            return;
        }
        let (version, counts) = (env!("CARGO_PKG_VERSION"), self.site.gateway().counts());
        let brief = Brief { online: true, version, store, dropped: report.dropped, counts };
        if last.is_none_or(|(_, last)| *last != brief) {
            self.courier.send_volatile(&self.topics.status, json(&mut self.payload, &brief), true);
        }
        self.announced = Announced(Some((now.tick, brief)));
    }
}

fn troubles(mqtt: &courier::Report, intake: &decode::Report, reload: &ReloadReport) -> Vec<String> {
    let mut troubles = Vec::new();
    if !mqtt.connected {
        let why = mqtt.error.as_deref().unwrap_or("still connecting");
        troubles.push(format!("no connection to {}: {why}", mqtt.broker));
    }
    let refused = mqtt.refused_subscriptions.iter();
    troubles
        .extend(refused.map(|filter| format!("the broker refuses the subscription to {filter}")));
    troubles.extend(mqtt.store.failing.iter().map(|why| format!("nothing is being saved: {why}")));
    let damaged = mqtt.store.damaged.iter();
    troubles.extend(
        damaged.map(|kept| format!("the store was damaged; it is kept as {}", kept.display())),
    );
    if mqtt.dropped > 0 {
        troubles.push(format!("{} messages have been dropped from a full outbox", mqtt.dropped));
    }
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
    troubles.extend(
        reload.needs_restart.iter().map(|setting| format!("a change to {setting} needs a restart")),
    );
    troubles
}
