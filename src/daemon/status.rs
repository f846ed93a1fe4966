//! How the gateway is doing: in full for commands and the page, and in brief on its `status` topic.
//!
//! [`Monitor::troubles`] is the one list of what keeps alarms from being raised or delivered. Each
//! entry is worked out from how things stand now, so it goes when its cause does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::delivery::{ChannelStatus, Delivery, DeliveryStatus, DropCount};
#[cfg(feature = "webhooks")]
use super::heartbeat::Heartbeat;
use super::links::Links;
use super::publisher::Publisher;
use super::reload::{self, ReloadStatus};
use crate::archive::Archive;
use crate::decode::{self, Cause, SourceReport, SourceState};
use crate::event::Name;
use crate::federation::LinkStatus;
use crate::gateway::{Counts, RaisedView, SensorView, Silence, Trouble, TroubleKind, Unreported};
use crate::profile::ChannelKind;
use crate::sensors::MAX_SENSORS;
use crate::site::Site;
use crate::time::{Now, Span, Tick};

/// The most sensors and alerts that a status lists; its counts are of all.
const MAX_LISTED: usize = 1000;
/// The least time between two publications of the `status` topic that differ only in counts.
const COUNTS_EVERY: Span = Span::minutes(1);
/// How long a source whose input is refused stays a trouble once it has gone quiet.
const REFUSAL_LASTS: Span = Span::hours(1);
/// The most suspended profiles and addresses that are named.
const MAX_SUSPENSIONS: usize = 10;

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
    /// What the archive takes on the disk, with the log.
    #[serde(default)]
    pub archive_bytes: u64,
    pub links: Vec<LinkStatus>,
    /// By occupant, and then by channel, such as `email` or `webhook:team`.
    #[serde(default)]
    pub channels: BTreeMap<Name, BTreeMap<String, ChannelStatus>>,
    /// The channel `webhook` of each occupant who has it.
    pub webhooks: BTreeMap<Name, ChannelStatus>,
    /// Who has lost messages in the last 30 days: an occupant, or an account of the embedded broker.
    #[serde(default)]
    pub losses: BTreeMap<String, DropCount>,
    /// Attributes that profiles name though no sensor in their scope reports them.
    #[serde(default)]
    pub unreported: Vec<Unreported>,
    /// Sensors that are silent or faulty.
    pub ailing: Vec<SensorView>,
    pub raised: Vec<RaisedView>,
    #[serde(default)]
    pub silences: Vec<Silence>,
}

/// The payload of the `status` topic, which every occupant may read: it names nothing.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Summary {
    online: bool,
    version: &'static str,
    store: &'static str,
    dropped: u64,
    troubles: usize,
    counts: Counts,
}

/// The parts of the gateway that a status is about.
#[derive(Clone, Copy)]
pub(super) struct Monitored<'a> {
    pub site: &'a Site,
    pub delivery: &'a Delivery,
    pub publisher: &'a Publisher,
    pub links: Option<&'a Links>,
    pub archive: &'a Archive,
}

/// Keeps what a status needs and no other part knows.
pub(super) struct Monitor {
    started: Tick,
    reload: ReloadStatus,
    /// Other gateways that are running under this one's prefix on its broker.
    prefix_conflicts: BTreeSet<Name>,
    /// What was last published on the `status` topic, and when.
    announced: Option<(Tick, Summary)>,
    #[cfg(feature = "webhooks")]
    heartbeat: Heartbeat,
}

impl Status {
    /// Everyone's channels of one kind.
    pub fn channels_of(&self, kind: ChannelKind) -> impl Iterator<Item = &ChannelStatus> + Clone {
        let all = self.channels.values().flatten();
        all.filter(move |(name, _)| name.split(':').next() == Some(kind.name())).map(|(_, it)| it)
    }
}

impl Monitor {
    const MAX_PREFIX_CONFLICTS: usize = 16;

    pub fn new(started: Tick) -> Monitor {
        let (reload, prefix_conflicts) = Default::default();
        Monitor {
            started,
            reload,
            prefix_conflicts,
            announced: None,
            #[cfg(feature = "webhooks")]
            heartbeat: Heartbeat::default(),
        }
    }

    /// Pings the outside monitor, if that is due and the gateway is healthy.
    #[cfg(feature = "webhooks")]
    pub fn beat(&mut self, now: Now, config: &crate::config::Config, delivery: &Delivery) {
        self.heartbeat.update(config.heartbeat.as_ref());
        if config.heartbeat.is_some() && delivery.status().breakdown().is_none() {
            self.heartbeat.beat(now.tick);
        }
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

    pub fn status(&self, now: Now, parts: Monitored) -> Status {
        let (gateway, channels) = (parts.site.gateway().view(), parts.delivery.channel_statuses());
        let webhook = |(occupant, theirs): (&Name, &BTreeMap<String, ChannelStatus>)| {
            Some((occupant.clone(), theirs.get("webhook")?.clone()))
        };
        Status {
            webhooks: channels.iter().filter_map(webhook).collect(),
            channels,
            losses: parts.delivery.losses(),
            unreported: gateway.unreported(),
            ailing: gateway.ailing(now).take(MAX_LISTED).collect(),
            raised: gateway.raised(now).take(MAX_LISTED).collect(),
            ..self.brief_status(now, parts)
        }
    }

    /// Without the lists that grow with occupants, profiles and sensors, which are left empty.
    pub fn brief_status(&self, now: Now, parts: Monitored) -> Status {
        let Monitored { site, delivery, links, .. } = parts;
        let (gateway, mut intake) = (site.gateway().view(), site.intake().report());
        let connections = BTreeMap::from_iter(delivery.source_statuses());
        for (source, configured) in intake.sources.iter_mut().zip(site.config().all_sources()) {
            if let Some(connection) = configured.broker.and_then(|name| connections.get(&*name)) {
                (source.state, source.error) = match (connection.connected, &connection.error) {
                    (true, _) => (SourceState::Connected, None),
                    (false, None) => (SourceState::Connecting, None),
                    (false, error) => (SourceState::Disconnected, error.clone()),
                };
            } else if source.state == SourceState::Listening && !delivery.is_connected() {
                source.state = SourceState::Disconnected;
                source.error = Some("no connection to the broker".to_owned());
            }
        }
        Status {
            gateway: gateway.settings().id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started: now.at(self.started).wall,
            counts: gateway.counts(),
            troubles: self.troubles(now, parts).into_iter().map(|it| it.text).collect(),
            mqtt: delivery.status(),
            intake,
            reload: self.reload.clone(),
            archive_bytes: parts.archive.status().bytes,
            links: links.map(|links| links.report(now)).unwrap_or_default(),
            silences: gateway.silences().cloned().collect(),
            channels: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            losses: BTreeMap::new(),
            unreported: Vec::new(),
            ailing: Vec::new(),
            raised: Vec::new(),
        }
    }

    pub fn troubles(&self, now: Now, parts: Monitored) -> Vec<Trouble> {
        let Monitored { site, delivery, publisher, links, archive } = parts;
        let mut troubles = delivery.troubles(now.tick);
        troubles.extend(TroubleKind::Storage.of(archive.status().troubles));
        troubles.extend(TroubleKind::Source.of(source_troubles(now, site)));
        troubles.extend(TroubleKind::Configuration.of(self.configuration_troubles(site)));
        troubles.extend(TroubleKind::Export.of(publisher.troubles()));
        #[cfg(feature = "webhooks")]
        troubles.extend(TroubleKind::Heartbeat.of(self.heartbeat.trouble()));
        let links = links.into_iter().flat_map(|links| links.report(now));
        troubles.extend(TroubleKind::Link.of(links.filter_map(|link| link.trouble())));
        troubles
    }

    fn configuration_troubles(&self, site: &Site) -> Vec<String> {
        let ReloadStatus { errors, needs_restart, .. } = &self.reload;
        let mut troubles =
            Vec::from_iter(errors.iter().map(|it| format!("the last edit is not in force: {it}")));
        troubles.extend(needs_restart.iter().map(|setting| reload::needs_restart(setting)));
        troubles.extend(site.suspended().iter().take(MAX_SUSPENSIONS).map(ToString::to_string));
        if let more @ 1.. = site.suspended().len().saturating_sub(MAX_SUSPENSIONS) {
            troubles.push(format!("{more} more in the files are suspended"));
        }
        troubles.extend(self.prefix_conflicts.iter().map(prefix_conflict));
        troubles
    }

    /// What to publish on the `status` topic, if it has changed enough since the last time.
    pub fn announcement(&mut self, now: Now, parts: Monitored, troubles: usize) -> Option<Summary> {
        if !parts.delivery.is_connected() {
            return None;
        }
        let DeliveryStatus { store, dropped, .. } = parts.delivery.status();
        let store = match (&store.failing, &store.damaged) {
            (Some(_), _) => "failing",
            (None, Some(_)) => "replaced",
            (None, None) => "ok",
        };
        let is_recent = |(at, last): &(Tick, Summary)| {
            now.tick < *at + COUNTS_EVERY
                && (last.store, last.dropped > 0, last.troubles) == (store, dropped > 0, troubles)
        };
        if self.announced.as_ref().is_some_and(is_recent) {
            return None;
        }
        let (version, counts) = (env!("CARGO_PKG_VERSION"), parts.site.gateway().view().counts());
        let summary = Summary { online: true, version, store, dropped, troubles, counts };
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

fn source_troubles(now: Now, site: &Site) -> Vec<String> {
    let sources = site.intake().source_reports();
    let mut troubles = Vec::from_iter(sources.iter().filter_map(|it| source_trouble(now, it)));
    if site.gateway().registry().is_full() {
        troubles.push(format!(
            "sources have brought {MAX_SENSORS} sensors, the most allowed, so new ones are \
             refused; look in `eaves sensor list` for a source that makes up names"
        ));
    }
    troubles
}

fn source_trouble(now: Now, source: &SourceReport) -> Option<String> {
    let name = &source.source;
    if source.state == SourceState::Disconnected {
        let why = source.error.as_deref().unwrap_or_default();
        return Some(format!("{name} is disconnected: {why}"));
    }
    let last = source.refused.iter().max_by_key(|refused| refused.time)?;
    (source.all_refused && now.tick < now.tick_of(last.time) + REFUSAL_LASTS).then(|| {
        let is_garbled = matches!(last.cause, Cause::Malformed | Cause::Checksum | Cause::NoValues);
        let hint = if is_garbled { "; check its `format`, and on a wire its `baud`" } else { "" };
        format!("nothing from {name} is understood: {}{hint}", last.reason)
    })
}
