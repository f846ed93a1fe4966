//! All that waits for a time, in one queue. A timer costs nothing until it is due.

use std::collections::BTreeSet;

use super::alert_id::AlertId;
use super::ids::{GateId, ProfileId};
use crate::sensors::SensorId;
use crate::time::{Now, Span, Tick};

/// A wall clock that moves this far against the steady one has been stepped.
const CLOCK_STEP: Span = Span::seconds(1);

/// Among timers of one instant, those of alerts sort last: silence and `during` apply first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// Some windows of a sensor or zone were due to move [a moment ago](Timer::WINDOWS_LAG).
    Windows(SensorId),
    Silence(SensorId),
    Fault(SensorId),
    Schedule(GateId),
    /// One of the operator's silences may be over.
    MaintenanceEnd,
    /// An outage of the last run, or a sensor that was behind one, has been awaited for long enough.
    Outages,
    /// Some backlog may have been awaited for long enough.
    BacklogDeadline,
    /// A mirror's snapshot has been awaited for long enough.
    Held(SensorId),
    /// The end of `for`, or a reminder.
    Alert(ProfileId, SensorId),
    Escalation(AlertId),
}

pub(super) struct Timers {
    queue: BTreeSet<(Tick, Timer)>,
    /// Timers that are overdue, and wait for a backlog: those of silences and faults, then the rest.
    postponed: [BTreeSet<(Tick, Timer)>; 2],
    /// The wall clock less the steady one, when the timers for wall times were last set.
    clock_offset: i64,
}

impl Timer {
    /// Windows move after the readings of the same instant. Otherwise an old value would leave a
    /// `change` just before the new one comes, and a steady fall would flicker.
    pub const WINDOWS_LAG: Span = Span(1);

    /// Where it is put aside: with those that wait for all of a backlog, or only up to their time.
    fn queue(self) -> usize {
        usize::from(self.is_alert() || matches!(self, Timer::Windows(_)))
    }

    pub fn is_alert(self) -> bool {
        matches!(self, Timer::Alert(..) | Timer::Escalation(_))
    }
}

impl Timers {
    pub fn new(now: Now) -> Timers {
        Timers {
            queue: BTreeSet::new(),
            postponed: Default::default(),
            clock_offset: clock_offset(now),
        }
    }

    /// Moves a timer; `None` is no timer.
    pub fn reset(&mut self, timer: Timer, from: Option<Tick>, to: Option<Tick>) {
        if from != to {
            from.map(|tick| {
                self.queue.remove(&(tick, timer))
                    || self.postponed[timer.queue()].remove(&(tick, timer))
            });
            to.map(|tick| self.queue.insert((tick, timer)));
        }
    }

    #[inline]
    pub fn next_due(&self) -> Option<Tick> {
        self.queue.first().map(|(due, _)| *due)
    }

    /// Takes out the first timer, if it is due at `at` and is `wanted`.
    pub fn pop(&mut self, at: Tick, wanted: impl Fn(Timer) -> bool) -> Option<Timer> {
        self.queue.first().filter(|(due, timer)| *due == at && wanted(*timer))?;
        self.queue.pop_first().map(|(_, timer)| timer)
    }

    /// Puts aside a timer that has been popped.
    pub fn postpone(&mut self, due: Tick, timer: Timer) {
        self.postponed[timer.queue()].insert((due, timer));
    }

    pub fn resume_all(&mut self) {
        self.queue.extend(std::mem::take(&mut self.postponed).into_iter().flatten());
    }

    pub fn resume_alerts_until(&mut self, time: Tick) {
        let [_, alerts] = &mut self.postponed;
        while alerts.first().is_some_and(|(due, _)| *due <= time) {
            self.queue.extend(alerts.pop_first());
        }
    }

    /// The sensors whose silence timer has been put aside.
    pub fn postponed_silences(&self) -> Vec<SensorId> {
        let sensors = self.postponed[0].iter().filter_map(|(_, timer)| match timer {
            Timer::Silence(sensor) => Some(*sensor),
            _ => None,
        });
        sensors.collect()
    }

    /// Whether the wall clock has been stepped since the last call.
    #[inline]
    pub fn notice_clock_step(&mut self, now: Now) -> bool {
        let has_stepped = (clock_offset(now) - self.clock_offset).abs() >= CLOCK_STEP.0;
        if has_stepped {
            self.clock_offset = clock_offset(now);
        }
        has_stepped
    }
}

fn clock_offset(now: Now) -> i64 {
    now.wall.as_millisecond() - now.tick.0
}
