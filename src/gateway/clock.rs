//! The passing of time: firing the timers that are due, unless they must wait for a backlog.

use super::Gateway;
use super::timers::Timer;
use crate::sensors::{Feed, SensorId};
use crate::time::{Now, Tick};

impl Gateway {
    /// When [`Gateway::advance`] next has something to do.
    #[inline]
    pub fn next_due(&self) -> Option<Tick> {
        self.effects.timers.next_due().into_iter().chain(self.alerts.next_pause_end()).min()
    }

    /// The latest time that the gateway has been handed.
    pub fn now(&self) -> Now {
        self.now
    }

    /// Fires the timers that are due by `now`, each at its own time. The other methods that take
    /// input do this first.
    #[inline]
    pub fn advance(&mut self, now: Now) {
        self.advance_sparing(now, None);
    }

    /// The same, but `for` and `repeat` wait if they are due at the `spared` instant.
    pub(super) fn advance_sparing(&mut self, now: Now, spared: Option<Tick>) {
        if now.tick >= self.now.tick {
            self.now = now;
        }
        if self.effects.timers.notice_clock_step(now) {
            self.alerts.recalculate_schedules(now.tick, &mut self.effects.timers);
            self.alerts.recalculate_pauses(now, &mut self.effects);
        }
        while let Some(due) = self.next_due().filter(|due| *due <= now.tick) {
            self.move_windows(now, due);
            let then = now.at(due);
            while let Some(timer) = self.effects.timers.pop(due, |timer| !timer.is_alert()) {
                self.fire(then, timer);
            }
            self.alerts.end_due_pauses(due, &mut self.effects);
            self.settle(then);
            self.pass_on_interests();
            if spared == Some(due) {
                break;
            }
            while let Some(timer) = self.effects.timers.pop(due, Timer::is_alert) {
                self.fire(then, timer);
            }
        }
    }

    /// Moves all the windows whose timers are set for `due`, as one step.
    fn move_windows(&mut self, now: Now, due: Tick) {
        let mut have_fired = false;
        while let Some(timer) = self.effects.timers.pop(due, |it| matches!(it, Timer::Windows(_))) {
            have_fired |= self.backlogs.is_empty() || !self.must_wait(due, timer);
            self.fire(Now { tick: due, ..now }, timer);
        }
        if have_fired {
            let (alerts, mut context) = self.alerts_at(now.at(due - Timer::WINDOWS_LAG));
            alerts.move_windows(&mut context);
        }
    }

    fn fire(&mut self, now: Now, timer: Timer) {
        if !self.backlogs.is_empty() && self.must_wait(now.tick, timer) {
            return self.effects.timers.postpone(now.tick, timer);
        }
        let (alerts, mut context) = self.alerts_at(now);
        match timer {
            Timer::Windows(subject) => alerts.note_windows_due(subject),
            Timer::Schedule(gate) => alerts.follow_schedule(gate, &mut context),
            Timer::Alert(profile, sensor) => alerts.alert_due(profile, sensor, &mut context),
            Timer::Escalation(alert) => alerts.escalation_due(alert, &mut context),
            Timer::Outages => alerts.outages_due(&mut context),
            Timer::MaintenanceEnd => alerts.end_due_silences(&mut context),
            Timer::Silence(sensor) => self.check_silence(now, sensor),
            Timer::Fault(sensor) => self.confirm_faults(now, sensor),
            Timer::Held(sensor) => self.give_up_on_snapshot(sensor),
            Timer::BacklogDeadline => {
                if self.backlogs.expire(now.tick) {
                    self.excuse_silences(now.tick);
                }
                self.resume_timers(now.tick);
            }
        }
    }

    fn must_wait(&self, due: Tick, timer: Timer) -> bool {
        let (backlogs, registry) = (&self.backlogs, &self.registry);
        match timer {
            Timer::Silence(sensor) | Timer::Fault(sensor) => backlogs.is_awaited(sensor, registry),
            Timer::Windows(subject) => backlogs.may_hold(subject, due, registry),
            Timer::Alert(profile, sensor) => {
                self.alerts.rests_on(profile, sensor, |id| backlogs.may_hold(id, due, registry))
            }
            Timer::Escalation(alert) => {
                self.alerts.escalation_rests_on(alert, |id| backlogs.may_hold(id, due, registry))
            }
            Timer::Schedule(_)
            | Timer::MaintenanceEnd
            | Timer::Outages
            | Timer::Held(_)
            | Timer::BacklogDeadline => false,
        }
    }

    /// A feed has gone away, or is back and about to send what it has queued. The timers that rest
    /// on its sensors wait for [`Gateway::backlog_taken`], for up to ten minutes.
    pub fn await_backlog(&mut self, now: Now, feed: Feed) {
        // At a start, the feed has not been heard since the last run ended.
        let heard = self.states.iter().filter_map(|(_, state)| state.heard());
        let since = (now.tick == self.started).then(|| heard.max()).flatten();
        self.backlogs.await_feed(now.tick, feed, since, &mut self.effects.timers);
    }

    /// All that a feed had queued has been taken in.
    pub fn backlog_taken(&mut self, now: Now, feed: &Feed) {
        self.advance(now);
        if self.backlogs.end(feed) {
            self.excuse_silences(now.tick);
            self.resume_timers(now.tick);
            self.advance(now);
        }
    }

    /// The process has not run since the last input. All timers wait a moment, for what has come
    /// in meanwhile.
    pub fn stalled(&mut self, now: Now) {
        self.backlogs.await_all(now.tick, self.now.tick, &mut self.effects.timers);
    }

    /// Whether [`Gateway::backdate`] has anything to do.
    #[inline]
    pub fn awaits_backlog(&self) -> bool {
        !self.backlogs.is_empty()
    }

    /// The moment from which a queued reading counts that carries `time`; `None` if it was not
    /// queued, or its time is not plausible. The timers that were due before it fire now.
    pub fn backdate(
        &mut self,
        now: Now,
        feed: &Feed,
        sensor: Option<SensorId>,
        time: Tick,
    ) -> Option<Now> {
        self.advance(now);
        if !self.backlogs.hear(now.tick, feed, time) {
            return None;
        }
        self.effects.timers.resume_alerts_until(time);
        self.advance(now);
        // A device may give whole seconds only, and a sensor's time never runs backwards.
        let heard = sensor.and_then(|id| self.states.get(id)?.heard());
        Some(now.at(heard.map_or(time, |heard| heard.max(time)).min(now.tick)))
    }

    /// Readings with QoS 0 are not queued, so a sensor that seems to have fallen silent in an outage
    /// gets the same time to speak as after a start.
    fn excuse_silences(&mut self, now: Tick) {
        for id in self.effects.timers.postponed_silences() {
            if !self.backlogs.is_awaited(id, &self.registry) {
                self.states[id].excuse_silence(now, &mut self.effects.timers);
            }
        }
    }

    fn resume_timers(&mut self, now: Tick) {
        self.resumed = now;
        self.effects.timers.resume_all();
    }
}
