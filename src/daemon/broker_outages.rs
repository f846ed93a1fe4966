//! Tells the core which brokers are down, so that their sensors' silence has a cause.

use super::delivery::Delivery;
use crate::gateway::{Cause, CauseKind, Gateway};
use crate::sensors::Feed;
use crate::time::Now;

/// Once a second is soon enough, since a sensor's silence waits ten minutes for its broker.
pub(super) fn report(now: Now, delivery: &Delivery, gateway: &mut Gateway) {
    let mut configured = Vec::new();
    let own = delivery.status().connection;
    let of_sources = delivery.source_statuses();
    let of_sources = of_sources.map(|(name, status)| (Feed::SourceBroker(name.into()), status));
    for (feed, status) in of_sources.chain([(Feed::OwnBroker, &own)]) {
        let cause = Cause { kind: CauseKind::Broker, name: status.broker.clone() };
        if status.connected {
            gateway.set_up(now, &cause);
        } else if !gateway.causes().any(|known| *known == cause) {
            gateway.set_feed_down(cause.clone(), &feed);
        }
        configured.push(cause);
    }
    gateway.retain_outages(now, |it| it.kind != CauseKind::Broker || configured.contains(it));
}
