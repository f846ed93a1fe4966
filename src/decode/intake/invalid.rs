//! Why a sensor's last invalid value was refused.

use super::Intake;
use crate::decode::reading::{Reading, Readings};
use crate::decode::refusal::Fault;
use crate::event::AttrSet;
use crate::sensors::{Registry, SensorId};

impl Intake {
    /// Keeps for each reading's sensor the fault of its invalid value. It keeps none if the message
    /// has different faults of that attribute, as they may be those of other sensors.
    #[cold]
    pub(super) fn note_invalid(&mut self, batch: &mut Readings, registry: &Registry) {
        let faults = std::mem::take(&mut batch.faults);
        for Reading { event, .. } in
            batch.readings().iter().filter(|it| !it.event.unknown.is_empty())
        {
            let id = registry.find_local(&event.sensor);
            let Some(memory) = id.and_then(|id| self.memories.get_mut(id)) else { continue };
            let own = faults.iter().find(|it| it.attr.is_some_and(|it| event.unknown.contains(it)));
            let is_sure = |own: &&Fault| faults.iter().all(|it| it.attr != own.attr || it == *own);
            memory.invalid = own.filter(is_sure).copied().map(Box::new);
        }
        batch.faults = faults;
    }

    /// The reason in words, if it is known and about one of `attrs`. It does not outlive a restart.
    pub fn why_invalid(&self, id: SensorId, attrs: AttrSet) -> Option<String> {
        let fault = self.memories.get(id)?.invalid.as_deref()?;
        attrs.contains(fault.attr?).then(|| fault.refusal(&self.schema, "", b"").reason())
    }
}
