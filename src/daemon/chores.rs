//! What the loop does by the clock and not for any input: once a second, and half as often at rest.

use sd_notify::NotifyState;

use super::status::Monitored;
use super::{Daemon, Recorder, broker_outages, tell_systemd};
use crate::io::memory::Trimmer;
use crate::saved::Depth;
use crate::time::{Now, Span, Tick};

const EVERY: Span = Span::seconds(1);
const AT_REST_EVERY: Span = Span::seconds(2);
/// The gateway is at rest this long after its last input.
const REST_AFTER: Span = Span::seconds(3);
/// How long before a timer the brokers are asked for a sign of life, once with each round.
const PULSE_AHEAD: Span = Span::seconds(3);
/// A round that is this late shows that the process was stopped or held up.
const STALL: Span = Span::seconds(1);
/// How often all changed sensors are saved, also those that crossed no threshold.
const EXACT_SAVE_EVERY: Span = Span::minutes(5);

/// When the chores are due.
pub(super) struct Chores {
    next_round: Tick,
    next_exact_save: Tick,
    last_input: Tick,
    trimmer: Trimmer,
}

impl Chores {
    pub fn new(now: Tick) -> Chores {
        Chores {
            // The first round comes in the loop, after systemd has heard that the gateway is ready.
            next_round: now + Span(1),
            next_exact_save: now + EXACT_SAVE_EVERY,
            last_input: now,
            trimmer: Trimmer::default(),
        }
    }

    pub fn next_round(&self) -> Tick {
        self.next_round
    }

    pub fn note_input(&mut self, now: Tick) {
        (self.last_input, self.next_round) = (now, self.next_round.min(now + EVERY));
    }

    /// Has a round end the present batch.
    pub fn hasten(&mut self, now: Tick) {
        self.next_round = now;
    }

    /// The same, with all that is not saved yet.
    pub fn finish(&mut self, now: Tick) {
        (self.next_round, self.next_exact_save) = (now, now);
    }

    pub fn has_stalled(&self, now: Tick) -> bool {
        now - self.next_round > STALL
    }
}

impl Daemon {
    pub(super) fn do_chores(&mut self, now: Now) {
        self.chores.next_round = now.tick + EVERY;
        // A connection can fall silent without breaking, which must be known before a timer fires.
        let is_timer_near = self.has_timer_before(now.tick + PULSE_AHEAD);
        for feed in self.delivery.check_pulses(is_timer_near) {
            self.site.gateway_mut().await_backlog(now, feed);
        }
        self.delivery.tick();
        if now.tick >= self.chores.next_exact_save {
            self.chores.next_exact_save = now.tick + EXACT_SAVE_EVERY;
            self.site.save(Depth::Exact, self.delivery.changes());
            self.publisher.prune(&self.site, &mut self.delivery);
        }
        self.publisher.publish_retained(now, &self.site, &mut self.delivery);
        #[cfg(feature = "webhooks")]
        self.monitor.beat(now, self.site.config(), &self.delivery);
        self.announce(now);
        self.recorder.iter_mut().for_each(Recorder::flush);
        if sd_notify::watchdog_enabled().is_some() {
            tell_systemd(NotifyState::Watchdog);
        }
        self.chores.trimmer.trim_if_due(now.tick);
        if self.chores.next_round > now.tick && self.is_at_rest(now.tick) {
            self.chores.next_round = now.tick + AT_REST_EVERY;
        }
    }

    fn is_at_rest(&self, now: Tick) -> bool {
        let heartbeat = self.site.config().heartbeat.as_ref();
        now - self.chores.last_input >= REST_AFTER
            && self.delivery.is_caught_up()
            && !self.has_timer_before(now + AT_REST_EVERY + PULSE_AHEAD)
            && heartbeat.is_none_or(|it| it.every >= AT_REST_EVERY)
    }

    fn has_timer_before(&self, time: Tick) -> bool {
        self.site.gateway().next_due().is_some_and(|due| due < time)
    }

    /// Publishes the `status` topic, if that is due, and passes on the troubles to the log and the
    /// alerts.
    pub(super) fn announce(&mut self, now: Now) {
        let Daemon { site, delivery, publisher, links, .. } = self;
        let archive = self.archivist.archive();
        let parts = Monitored { site, delivery, publisher, links: links.as_ref(), archive };
        let troubles = self.monitor.troubles(now, parts);
        if let Some(summary) = self.monitor.announcement(now, parts, troubles.len()) {
            self.publisher.announce(&summary, &mut self.delivery);
        }
        self.logbook.note_troubles(now, &troubles, &mut self.delivery);
        broker_outages::report(now, &self.delivery, self.site.gateway_mut());
        self.site.gateway_mut().set_troubles(now, &troubles);
        self.show_changes(now);
    }
}
