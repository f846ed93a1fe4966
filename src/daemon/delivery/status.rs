//! How delivery is doing, in figures and in words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::connection::ConnectionStatus;
use super::{ChannelStatus, Delivery, DropCount};
use crate::event::{Name, printable};
use crate::gateway::{Trouble, TroubleKind};
use crate::io::outbox::Reader;
use crate::io::store::StoreHealth;
use crate::time::Tick;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeliveryStatus {
    #[serde(flatten)]
    pub connection: ConnectionStatus,
    /// Messages that the broker has not accepted yet.
    pub outbox: usize,
    pub outbox_bytes: usize,
    /// Messages that wait for the channels for people.
    pub lanes: usize,
    /// Messages that wait for clients of the embedded broker.
    #[serde(default)]
    pub queued_for_sessions: usize,
    pub delivered: u64,
    /// Queued messages that were dropped, since the store was made.
    pub dropped: u64,
    /// Retained and QoS 0 messages that were dropped, since the start.
    pub dropped_volatile: u64,
    /// The topics of messages on which the broker hangs up.
    #[serde(default)]
    pub set_aside: Vec<String>,
    pub store: StoreHealth,
}

impl Delivery {
    pub fn status(&self) -> DeliveryStatus {
        let unsent = self.outbox.depth(Reader::Broker);
        DeliveryStatus {
            connection: self.broker.status().clone(),
            outbox: unsent.messages,
            outbox_bytes: unsent.bytes,
            lanes: self.outbox.depth(Reader::Channels).messages,
            queued_for_sessions: self.outbox.depth(Reader::Sessions).messages,
            delivered: self.mqtt.delivered(),
            dropped: self.losses.total(),
            dropped_volatile: self.mqtt.dropped_volatile(),
            set_aside: self.mqtt.rejections().topics().map(str::to_owned).collect(),
            store: self.log.health().clone(),
        }
    }

    /// The connection to each [`SourceBroker`], by its name.
    pub fn source_statuses(&self) -> impl Iterator<Item = (&str, &ConnectionStatus)> {
        self.sources.statuses()
    }

    /// How the channels for people are doing, by occupant and then by channel.
    pub fn channel_statuses(&self) -> BTreeMap<Name, BTreeMap<String, ChannelStatus>> {
        self.channels.statuses(&self.outbox)
    }

    /// Who has lost messages in this run, or in the 30 days before it.
    pub fn losses(&self) -> BTreeMap<String, DropCount> {
        self.losses.by_owner().map(|(owner, loss)| (owner.to_owned(), loss.clone())).collect()
    }

    /// What keeps messages from being received, stored or delivered now.
    pub fn troubles(&self, now: Tick) -> Vec<Trouble> {
        let mut troubles = self.status().troubles();
        let of_sources = self.sources.statuses().flat_map(|(_, it)| reception_troubles(it));
        let of_brokers = self.broker.transport().trouble().into_iter().chain(of_sources);
        troubles.extend(TroubleKind::Broker.of(of_brokers));
        let failing = by_cause(self.channels.failing())
            .map(|(whose, (kind, error))| format!("the {kind} of {whose} is failing: {error}"));
        let dropped = by_cause(self.losses.recent(now))
            .map(|(whom, why)| format!("messages for {whom} were dropped in the last hour: {why}"));
        troubles.extend(TroubleKind::Delivery.of(failing.chain(dropped)));
        troubles
    }

    /// How each of an occupant's channels is doing.
    pub fn channels_of(&self, occupant: &str) -> BTreeMap<String, ChannelStatus> {
        self.channels.statuses_of(occupant, &self.outbox)
    }

    /// Everyone's channels, without their names.
    #[cfg(feature = "web")]
    pub fn channels(&self) -> Vec<(crate::profile::ChannelKind, ChannelStatus)> {
        self.channels.each_status(&self.outbox)
    }

    pub fn loss_of(&self, owner: &str) -> Option<&DropCount> {
        self.losses.of(owner)
    }
}

impl DeliveryStatus {
    /// Why the gateway as a whole is out of action, if it is.
    pub fn breakdown(&self) -> Option<&'static str> {
        match (self.connection.connected, &self.store.failing) {
            (false, _) => Some("no connection to the broker"),
            (true, Some(_)) => Some("nothing is being saved"),
            (true, None) => None,
        }
    }

    fn troubles(&self) -> Vec<Trouble> {
        let mut of_broker = connection_troubles(&self.connection);
        if !self.set_aside.is_empty() {
            of_broker.push(format!(
                "the broker hangs up on messages for {}, so they are set aside; it may limit their \
                 size, or refuse a space or a dot in a name",
                list(&self.set_aside)
            ));
        }
        let StoreHealth { failing, damaged, log_failing, log_trimmed, .. } = &self.store;
        let mut troubles =
            Vec::from_iter(failing.iter().map(|why| format!("nothing is being saved: {why}")));
        troubles.extend(log_failing.iter().map(|why| format!("the log is not being filed: {why}")));
        troubles.extend(log_trimmed.clone());
        let damaged = damaged.iter().filter(|kept| kept.exists()).map(|kept| kept.display());
        troubles.extend(damaged.map(|kept| {
            format!("the store was damaged; it is kept as {kept} until you remove that")
        }));
        TroubleKind::Broker.of(of_broker).chain(TroubleKind::Storage.of(troubles)).collect()
    }
}

/// What keeps messages from coming in at all. A source's broker is held only to this, since hosted
/// servers may offer nothing but QoS 0.
fn reception_troubles(status: &ConnectionStatus) -> Vec<String> {
    let (broker, mut troubles) = (&status.broker, Vec::new());
    if !status.connected {
        let why = status.error.as_deref().unwrap_or("still connecting");
        troubles.push(format!("no connection to {broker}: {why}"));
    }
    let refused = status.refused_subscriptions.iter();
    troubles.extend(refused.map(|it| format!("the broker refuses the subscription to {it}")));
    troubles
}

fn connection_troubles(status: &ConnectionStatus) -> Vec<String> {
    let (broker, mut troubles) = (&status.broker, reception_troubles(status));
    if !status.qos0_subscriptions.is_empty() {
        troubles.push(format!(
            "{broker} grants only QoS 0 for {}, so what is published there is lost whenever the \
             gateway is away",
            list(&status.qos0_subscriptions)
        ));
    }
    troubles
}

/// Each cause with the occupants who share it, so that a thousand of them make one line.
fn by_cause<'a, C: Ord>(
    affected: impl Iterator<Item = (&'a str, C)>,
) -> impl Iterator<Item = (String, C)> {
    let mut causes = BTreeMap::<C, Vec<&str>>::new();
    affected.for_each(|(occupant, cause)| causes.entry(cause).or_default().push(occupant));
    causes.into_iter().map(|(cause, occupants)| (list(&occupants), cause))
}

/// The first three names, and how many more there are.
fn list(names: &[impl AsRef<str>]) -> String {
    let shown = names.iter().take(3).map(|name| printable(name.as_ref()).to_string());
    let shown = shown.collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(3) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
