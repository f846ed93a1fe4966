//! The passing of time. A timer costs nothing until it is due.

use std::collections::BTreeSet;

use super::{GateId, Gateway, ProfileId, SensorId};
use crate::time::{Now, Tick};

/// A wall clock that moves this far against the steady one has been stepped.
const STEP_MILLIS: i64 = 1000;

/// Among timers of one instant, `Alert` sorts last: silence and `during` apply first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Silence(SensorId),
    Fault(SensorId),
    Schedule(GateId),
    Alert(ProfileId, SensorId),
}

pub(super) struct Timers {
    due: BTreeSet<(Tick, Timer)>,
    /// The wall clock less the steady one, when timers for wall times were last set.
    offset: i64,
}

impl Timers {
    pub fn new(now: Now) -> Timers {
        Timers { due: BTreeSet::new(), offset: offset(now) }
    }

    /// Moves a timer; `None` is no timer.
    pub fn reset(&mut self, timer: Timer, from: Option<Tick>, to: Option<Tick>) {
        if from != to {
            from.map(|tick| self.due.remove(&(tick, timer)));
            to.map(|tick| self.due.insert((tick, timer)));
        }
    }

    fn pop(&mut self, at: Tick, wanted: impl Fn(Timer) -> bool) -> Option<Timer> {
        self.due.first().filter(|(due, timer)| *due <= at && wanted(*timer))?;
        self.due.pop_first().map(|(_, timer)| timer)
    }
}

fn offset(now: Now) -> i64 {
    now.wall.as_millisecond() - now.tick.0
}

impl Gateway {
    /// When [`Gateway::advance`] next has something to do.
    pub fn next_due(&self) -> Option<Tick> {
        let timer = self.timers.due.first().map(|(due, _)| *due);
        timer.into_iter().chain(self.pauses.next_end()).min()
    }

    /// Fires the timers that are due by `now`, each at its own time. Every other method that
    /// takes the time does this first.
    pub fn advance(&mut self, now: Now) {
        self.advance_sparing(now, None);
    }

    /// The same, but `for` and `repeat` wait if they are due at the `spared` instant.
    pub(super) fn advance_sparing(&mut self, now: Now, spared: Option<Tick>) {
        if (offset(now) - self.timers.offset).abs() >= STEP_MILLIS {
            self.timers.offset = offset(now);
            self.reckon_schedules_afresh(now);
            self.reckon_pauses_afresh(now);
        }
        while let Some(due) = self.next_due().filter(|due| *due <= now.tick) {
            let then = now.at(due);
            self.now = then;
            while let Some(timer) = self.timers.pop(due, |timer| !matches!(timer, Timer::Alert(..)))
            {
                self.fire(then, timer);
            }
            self.end_due_pauses(then);
            self.settle(then);
            if spared == Some(due) {
                break;
            }
            while let Some(timer) = self.timers.pop(due, |timer| matches!(timer, Timer::Alert(..)))
            {
                self.fire(then, timer);
            }
        }
        self.now = now;
    }

    fn fire(&mut self, now: Now, timer: Timer) {
        match timer {
            Timer::Silence(sensor) => self.check_silence(now, sensor),
            Timer::Fault(sensor) => self.forget_doubted(now, sensor),
            Timer::Schedule(gate) => self.follow_schedule(now, gate),
            Timer::Alert(profile, sensor) => self.alert_due(now, profile, sensor),
        }
    }
}
