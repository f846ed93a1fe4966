//! Telling the gateway of the ports, buses and bridges that go down with their sensors behind them.

use super::{Intake, Sink};
use crate::sensors::{Cause, CauseKind, SourceId};
use crate::time::Now;

/// Zigbee2MQTT says whether it is there on this topic, under its base topic.
const BRIDGE_STATE: &str = "/bridge/state";

/// The bridge that says on this topic whether it is there.
pub(super) fn bridge(topic: &str) -> Cause {
    let name = topic.strip_suffix(BRIDGE_STATE).unwrap_or(topic);
    Cause { kind: CauseKind::Bridge, name: name.to_owned() }
}

impl Intake {
    /// A wired source has lost its port or bus, and so have all the others that share it.
    pub(super) fn carrier_lost(&self, source: SourceId, sink: &mut impl Sink) {
        let Some(carrier) = &self.sources[source.index()].carrier else { return };
        let sharers = self
            .wired
            .iter()
            .filter(|it| self.sources[it.index()].carrier.as_ref() == Some(carrier));
        let registry = &*sink.registry();
        let sensors = sharers.flat_map(|source| registry.sensors_of(*source)).collect();
        sink.down(carrier.clone(), sensors);
    }

    /// A wired source's device does not answer. Several sources may read the same one.
    pub(super) fn device_lost(&self, source: SourceId, sink: &mut impl Sink) {
        let registry = &*sink.registry();
        let sharers = self.wired.iter().filter(|it| registry.label(**it) == registry.label(source));
        let sensors = sharers.flat_map(|source| registry.sensors_of(*source)).collect();
        sink.down(self.sources[source.index()].own_cause(), sensors);
    }

    pub(super) fn carrier_found(&self, now: Now, source: SourceId, sink: &mut impl Sink) {
        let source = &self.sources[source.index()];
        source.carrier.iter().chain([&source.own_cause()]).for_each(|cause| sink.up(now, cause));
    }
}

/// Looks whether a message for a source is its bridge's word on itself.
#[inline]
pub(super) fn follow_bridge(
    now: Now,
    source: SourceId,
    (topic, payload): (&str, &[u8]),
    sink: &mut impl Sink,
) {
    if !topic.ends_with(BRIDGE_STATE) {
        return;
    }
    let says = |word: &[u8]| memchr::memmem::find(payload, word).is_some();
    if says(b"offline") {
        let sensors = sink.registry().sensors_of(source).collect();
        sink.down(bridge(topic), sensors);
    } else if says(b"online") {
        sink.up(now, &bridge(topic));
    }
}
