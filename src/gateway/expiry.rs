//! Single values going stale while their sensor lives on.

use super::Gateway;
use super::notification::Reason;
use super::readings::Placement;
use super::remote::StepCause;
use super::state::Loss;
use crate::decode::Overdue;
use crate::sensors::SensorId;
use crate::time::Now;

impl Gateway {
    /// Forgets the values of points that are overdue, which makes their sensor `faulty`.
    pub fn expire(&mut self, now: Now, id: SensorId, overdue: Overdue) {
        self.advance(now);
        for (attrs, reason) in
            [(overdue.invalid, Reason::Fault), (overdue.unanswered, Reason::Stale)]
        {
            let Some(state) = self.states.get(id).filter(|state| !state.is_silent()) else {
                return;
            };
            let falls_silent = state.silent_at().is_none_or(|at| at <= now.tick + overdue.patience);
            // While the gateway was held up, the point could not be heard.
            let is_excused = falls_silent || now.tick < self.resumed + overdue.patience;
            let attrs = attrs.without(state.faulted());
            if attrs.is_empty() || reason == Reason::Stale && is_excused {
                continue;
            }
            self.effects.save_sensor(id);
            self.change_sensor(now, id, Placement::Stays, |state, timers| {
                Some(Loss { reason, ..state.lose(attrs, timers) })
            });
            self.settle(now);
            self.share_step(id, StepCause::Fault(attrs), None);
        }
    }
}
