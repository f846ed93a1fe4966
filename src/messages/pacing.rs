//! When the next message of one priority is due on one channel, quiet hours aside.

use std::hash::BuildHasher;

use foldhash::HashMap;

use super::pace::{GATHER, Pace, is_calm};
use crate::gateway::{Kind, Notification};
use crate::profile::Priority;
use crate::time::{Span, Tick};

/// So many urgent notifications of one profile and sensor go at once, before it counts as
/// flapping. Without a limit it would use up what a service allows, and block other alarms.
const URGENT_AT_ONCE: u32 = 10;

pub struct Pacing {
    /// With none, nothing is held back.
    quiet: Span,
    rule: Rule,
}

enum Rule {
    Urgent(UrgentPace),
    Normal(Pace),
    /// Each notification's own time says which digest it belongs to.
    Low {
        first_heard: Option<Tick>,
    },
}

#[derive(Default)]
struct UrgentPace {
    /// By the hash of profile and sensor.
    subjects: HashMap<u64, Chatter>,
    last_sent: Option<Tick>,
    due: Option<Tick>,
}

#[derive(Default)]
struct Chatter {
    heard: Tick,
    changes: u32,
}

impl Pacing {
    pub fn new(priority: Priority, quiet: Span) -> Pacing {
        let rule = match priority {
            Priority::Urgent => Rule::Urgent(UrgentPace::default()),
            Priority::Normal => Rule::Normal(Pace::default()),
            Priority::Low => Rule::Low { first_heard: None },
        };
        Pacing { quiet, rule }
    }

    pub fn heard(&mut self, now: Tick, notification: &Notification) {
        let Notification { kind, profile, sensor, cause, .. } = notification;
        let sensor = (&sensor.gateway, &sensor.name, sensor.as_zone(), cause);
        match &mut self.rule {
            Rule::Urgent(pace) => {
                let subject = pace.subjects.hasher().hash_one((profile.id(), sensor));
                pace.heard(now, self.quiet, subject, *kind);
            }
            Rule::Normal(pace) => pace.heard(now, self.quiet, profile.id(), sensor, *kind),
            Rule::Low { first_heard } => _ = first_heard.get_or_insert(now),
        }
    }

    pub fn due(&self) -> Option<Tick> {
        match &self.rule {
            Rule::Urgent(pace) => pace.due,
            Rule::Normal(pace) => pace.due(),
            Rule::Low { first_heard } => *first_heard,
        }
    }

    /// All that was heard is going out.
    pub fn sent(&mut self, now: Tick) {
        match &mut self.rule {
            Rule::Urgent(pace) => {
                (pace.due, pace.last_sent) = (None, Some(now));
                pace.subjects.retain(|_, chatter| !is_calm(chatter.heard, now, self.quiet));
            }
            Rule::Normal(pace) if pace.due().is_some() => pace.sent(now, self.quiet),
            Rule::Normal(_) => {}
            Rule::Low { first_heard } => *first_heard = None,
        }
    }
}

impl UrgentPace {
    fn heard(&mut self, now: Tick, quiet: Span, subject: u64, kind: Kind) {
        let chatter = self.subjects.entry(subject).or_default();
        let earlier = if is_calm(chatter.heard, now, quiet) { 0 } else { chatter.changes };
        let is_flapping = earlier >= URGENT_AT_ONCE;
        if kind != Kind::Reminder {
            *chatter = Chatter { heard: now, changes: earlier.saturating_add(1) };
        }
        // What follows within a second shares the next message.
        let gap = if is_flapping { quiet } else { GATHER.min(quiet) };
        let due = self.last_sent.map_or(now, |last| now.max(last + gap));
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }
}
