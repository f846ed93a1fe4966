//! Telling the gateway of the ports, buses and bridges that go down with their sensors behind them.

use std::collections::BTreeMap;

use super::{Intake, Sink};
use crate::decode::outages;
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
    /// The ports, buses and wired devices that are down, each with the reason.
    fn outages(&self) -> BTreeMap<Cause, String> {
        outages(self.sources.iter().zip(self.counters.iter().map(|counters| &counters.reach)))
    }

    /// Whether some source is behind this port, bus or device.
    pub fn has_source_behind(&self, cause: &Cause) -> bool {
        self.wired.iter().any(|source| self.causes_of(*source).any(|it| it == *cause))
    }

    /// The ports and buses that a wired source is behind, and then its own device.
    fn causes_of(&self, id: SourceId) -> impl Iterator<Item = Cause> {
        let (source, reach) = (&self.sources[id.index()], &self.counters[id.index()].reach);
        reach.carriers(source).cloned().chain([source.own_cause()])
    }

    /// Tells of an outage, with the sensors of all the sources that are behind it.
    fn report_down(&self, cause: Cause, sink: &mut impl Sink) {
        let behind = self.wired.iter().filter(|it| self.causes_of(**it).any(|it| it == cause));
        let registry = &*sink.registry();
        let sensors = behind.flat_map(|source| registry.sensors_of(*source)).collect();
        sink.down(cause, sensors);
    }

    /// A wired source has lost its port or bus.
    pub(super) fn carrier_lost(&self, source: SourceId, sink: &mut impl Sink) {
        if let Some(carrier) = &self.sources[source.index()].carrier {
            self.report_down(carrier.clone(), sink);
        }
    }

    /// A wired source's device does not answer, and may have been the last on its bus that did.
    pub(super) fn device_lost(&self, source: SourceId, sink: &mut impl Sink) {
        let (down, own) = (self.outages(), self.sources[source.index()].own_cause());
        for cause in self.causes_of(source).filter(|it| *it == own || down.contains_key(it)) {
            self.report_down(cause, sink);
        }
    }

    pub(super) fn carrier_found(&self, now: Now, source: SourceId, sink: &mut impl Sink) {
        self.causes_of(source).for_each(|cause| sink.up(now, &cause));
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
