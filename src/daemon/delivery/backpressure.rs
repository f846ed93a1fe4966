//! Slowing input to the pace of delivery, rather than dropping messages. A reading is far smaller
//! than the notifications that it can cause, so it is the better thing to keep waiting.

use crate::io::outbox::{Flow, Outbox};

/// While the queues that are being emptied fill over half the outbox, input waits until as many
/// bytes have left them as earlier input added. A backlog from an outage or from reminders
/// therefore holds up no reading.
#[derive(Default)]
pub(super) struct Backpressure {
    /// What had entered the queues at the last commit.
    entered: u64,
    has_taken_input: bool,
    /// Input waits until this much has left them.
    resume_at: u64,
}

impl Backpressure {
    pub fn took_input(&mut self) {
        self.has_taken_input = true;
    }

    pub fn committed(&mut self, outbox: &Outbox) {
        let Flow { entered, left } = outbox.flow();
        let added = entered - std::mem::replace(&mut self.entered, entered);
        if !is_filling(outbox) {
            self.resume_at = 0;
        } else if self.has_taken_input {
            self.resume_at = self.resume_at.max(left) + added;
        }
        self.has_taken_input = false;
    }

    /// Earlier input has nothing to wait for on a new connection.
    pub fn reset(&mut self) {
        self.resume_at = 0;
    }

    pub fn is_on(&self, outbox: &Outbox) -> bool {
        outbox.flow().left < self.resume_at && is_filling(outbox)
    }
}

fn is_filling(outbox: &Outbox) -> bool {
    let Flow { entered, left } = outbox.flow();
    entered - left > outbox.limit() as u64 / 2
}
