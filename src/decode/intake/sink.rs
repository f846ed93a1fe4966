//! What lies behind the decoders.

use crate::decode::points::Overdue;
use crate::decode::refusal::Refusal;
use crate::event::{AttrSet, Event};
use crate::sensors::{Cause, Registry, SensorId, SourceId};
use crate::time::{Now, Tick};

/// Where an [`Intake`](super::Intake) looks sensors up, and delivers their events.
pub trait Sink {
    fn registry(&mut self) -> &mut Registry;

    /// A finished event: named, zoned, and with its rain derived. It never carries `online` or
    /// `faulty`. For an event with rain, `measured` is the same without the derived sums, which is
    /// what a recording holds.
    fn event(&mut self, now: Now, sensor: SensorId, event: &Event, measured: Option<&Event>);

    /// Whether anything reads the `measured` of [`Sink::event`], which costs a copy of each event.
    fn wants_measured(&self) -> bool {
        true
    }

    /// The sensor's port or bridge went away, and the configuration gives it no `stale_after`.
    fn unplugged(&mut self, _now: Now, _sensor: SensorId) {}

    /// Some of the sensor's points have had no good value for too long.
    fn expire(&mut self, _now: Now, _sensor: SensorId, _overdue: Overdue) {}

    /// A port, bus, bridge or device is down, with these sensors behind it.
    fn down(&mut self, _cause: Cause, _sensors: Vec<SensorId>) {}

    /// It works, whether or not it was down.
    fn up(&mut self, _now: Now, _cause: &Cause) {}

    /// The sensor's device has taken back the announcement of these attributes.
    fn withdraw(&mut self, _now: Now, _sensor: SensorId, _attrs: AttrSet) {}

    /// The sensor's device has taken back all its announcements.
    fn retire(&mut self, _now: Now, sensor: SensorId) {
        self.registry().retire(sensor);
    }

    fn refused(&mut self, _refusal: &Refusal) {}

    /// Whether any readings may have been queued, so that their own times are of use.
    fn awaits_backlog(&self) -> bool {
        false
    }

    /// The moment from which a reading counts that carries `time`, if that is not `now`.
    fn backdate(
        &mut self,
        _now: Now,
        _source: SourceId,
        _sensor: SensorId,
        _time: Tick,
    ) -> Option<Now> {
        None
    }

    /// Whether a half-gathered event must survive a crash. Its message is acknowledged before the
    /// gathering ends.
    fn must_be_saved(&mut self, _sensor: SensorId, _partial: &Event) -> bool {
        false
    }
}
