//! The notifications of one priority on one channel. Each priority has a queue, a pace and an
//! attempt of its own, so that an urgent message never waits for another.

use tokio::task::{AbortHandle, Id};

use super::draft::{Extent, Rest};
use super::retry::Retry;
use crate::io::outbox::QueueId;
use crate::messages::Pacing;
use crate::profile::Priority;
use crate::time::{Now, Span, Tick};

pub struct Lane {
    pub priority: Priority,
    pub queue: QueueId,
    pub pacing: Pacing,
    pub retry: Retry,
    pub state: State,
}

pub enum State {
    /// The pacing says when the next message goes.
    Paced,
    /// The next message goes at this time, whatever the pacing says.
    Due(Tick),
    /// It waits for a time of day: the end of quiet hours, or the daily digest.
    Held(Tick),
    Drafting,
    Sending {
        task: AbortHandle,
        extent: Extent,
    },
}

impl Lane {
    pub fn new(priority: Priority, queue: QueueId, quiet: Span) -> Lane {
        let pacing = Pacing::new(priority, quiet);
        Lane { priority, queue, pacing, retry: Retry::default(), state: State::Paced }
    }

    pub fn due(&self) -> Option<Tick> {
        match self.state {
            State::Paced => self.pacing.due(),
            // A new alarm is worth an attempt, however long the last has been failing.
            State::Due(due) if self.priority == Priority::Urgent => {
                Some(self.pacing.due().map_or(due, |news| news.min(due)))
            }
            State::Due(due) | State::Held(due) => Some(due),
            State::Drafting | State::Sending { .. } => None,
        }
    }

    /// What this task was sending, unless the settings have changed since it began.
    pub fn sent_by(&self, id: Id) -> Option<Extent> {
        match &self.state {
            State::Sending { task, extent } if task.id() == id => Some(*extent),
            _ => None,
        }
    }

    /// A message is done with, and `rest` is what it left in the queue.
    pub fn go_on(&mut self, now: Now, rest: Rest) {
        self.state = match rest {
            Rest::None => State::Paced,
            Rest::DidNotFit => State::Due(now.tick),
            Rest::AwaitsDigest(time) => State::Held(now.tick_of(time)),
        };
    }

    /// Has the time of day for which it waits worked out anew.
    pub fn reconsider(&mut self, now: Tick) {
        if let State::Held(_) = self.state {
            self.state = State::Due(now);
        }
    }

    /// Ends the attempt that is under way, and forgets the pace and the failures.
    pub fn reset(&mut self, quiet: Span) {
        if let State::Sending { task, .. } = &self.state {
            task.abort();
        }
        *self = Lane::new(self.priority, self.queue, quiet);
    }
}
