//! The notifications that wait for a snapshot, by sensor. See [`holding`](super::holding).

use super::step::SensorStep;
use crate::gateway::ids::Map;
use crate::gateway::notification::Notification;
use crate::sensors::SensorId;
use crate::time::Tick;

#[derive(Default)]
pub(in crate::gateway) struct Held {
    pub(super) by_sensor: Map<SensorId, Queue>,
    /// How many notifications the queues have.
    pub(super) len: usize,
    pub(super) next_number: u64,
}

pub(super) struct Queue {
    pub deadline: Tick,
    pub notifications: Vec<(u64, Notification)>,
}

impl Held {
    pub fn count(&self) -> usize {
        self.len
    }

    /// Those of one sensor.
    pub fn of_mut(&mut self, id: SensorId) -> impl Iterator<Item = &mut Notification> {
        let queue = self.by_sensor.get_mut(&id).into_iter();
        queue.flat_map(|queue| &mut queue.notifications).map(|(_, made)| made)
    }

    /// Gives a sensor's notifications the values of its snapshot.
    pub fn complete(&mut self, id: SensorId, snapshot: &SensorStep) {
        // Values from another zone may be none of the occupant's business.
        let in_place = self.of_mut(id).filter(|made| made.sensor == snapshot.sensor);
        for (attr, value) in in_place.flat_map(|made| &mut made.values) {
            if let Some((_, present)) = snapshot.values.iter().find(|(it, _)| it == attr) {
                value.clone_from(present);
            }
        }
    }
}
