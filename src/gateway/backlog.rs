//! Holding timers back during an outage. While a broker or a link is away, the readings that would
//! end a `for` or a silence may be queued there, so those timers wait until the backlog is in.

use super::timers::{Timer, Timers};
use crate::sensors::{Feed, Registry, SensorId};
use crate::time::{Span, Tick};

/// The longest that timers wait for one outage.
const LONGEST_WAIT: Span = Span::minutes(10);
/// How long a broker or a link can have been gone before that is noticed.
const UNNOTICED: Span = Span::seconds(40);
/// How long it takes to read what came in while the process was not running.
const AFTER_A_STALL: Span = Span::seconds(1);

#[derive(Default)]
pub(super) struct Backlogs(Vec<Backlog>);

struct Backlog {
    /// `None` is every feed, after the process itself has stood still.
    feed: Option<Feed>,
    /// Nothing in the backlog can be older than this.
    since: Tick,
    /// When timers stop waiting for it; `None` once they have.
    deadline: Option<Tick>,
    /// The time of the latest dated reading from it. A queue keeps its order, so all that happened
    /// before that time has been heard.
    heard_until: Tick,
}

impl Backlog {
    fn covers(&self, sensor: SensorId, registry: &Registry) -> bool {
        self.deadline.is_some()
            && self.feed.as_ref().is_none_or(|feed| registry.is_fed_by(sensor, feed))
    }
}

impl Backlogs {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a feed's backlog is still to come, even if timers have given up on it.
    pub fn contains(&self, feed: &Feed) -> bool {
        self.0.iter().any(|backlog| backlog.feed.as_ref() == Some(feed))
    }

    /// Starts to wait for a feed that was last known to be heard at `since`, or else just now.
    pub fn await_feed(&mut self, now: Tick, feed: Feed, since: Option<Tick>, timers: &mut Timers) {
        self.start(Some(feed), since.unwrap_or(now) - UNNOTICED, now + LONGEST_WAIT, timers);
    }

    /// Starts to wait for all feeds, because the process has not run `since` then.
    pub fn await_all(&mut self, now: Tick, since: Tick, timers: &mut Timers) {
        self.start(None, since - AFTER_A_STALL, now + AFTER_A_STALL, timers);
    }

    fn start(&mut self, feed: Option<Feed>, since: Tick, deadline: Tick, timers: &mut Timers) {
        let deadline = match self.0.iter_mut().find(|backlog| backlog.feed == feed) {
            // A feed that keeps coming and going does not put its deadline off.
            Some(known) if feed.is_some() => *known.deadline.get_or_insert(deadline),
            Some(stall) => *stall.deadline.insert(deadline),
            None => {
                self.0.push(Backlog { feed, since, deadline: Some(deadline), heard_until: since });
                deadline
            }
        };
        timers.reset(Timer::BacklogDeadline, None, Some(deadline));
    }

    /// Stops waiting for a feed, and returns whether timers were still waiting for it.
    pub fn end(&mut self, feed: &Feed) -> bool {
        let mut ended = self.0.extract_if(.., |backlog| backlog.feed.as_ref() == Some(feed));
        ended.next().is_some_and(|backlog| backlog.deadline.is_some())
    }

    /// Gives up on the backlogs whose deadline has come. Returns whether the wait after a stall is
    /// over, which is not giving up: what there was to read has been read.
    pub fn expire(&mut self, now: Tick) -> bool {
        self.0.iter_mut().for_each(|backlog| _ = backlog.deadline.take_if(|at| *at <= now));
        self.0.extract_if(.., |it| it.feed.is_none() && it.deadline.is_none()).count() > 0
    }

    /// Whether readings of a sensor from before `time` may still be on their way.
    pub fn may_hold(&self, sensor: SensorId, time: Tick, registry: &Registry) -> bool {
        self.0.iter().any(|backlog| backlog.heard_until < time && backlog.covers(sensor, registry))
    }

    /// Whether a sensor's feed is being waited for.
    pub fn is_awaited(&self, sensor: SensorId, registry: &Registry) -> bool {
        self.may_hold(sensor, Tick(i64::MAX), registry)
    }

    /// Notes that a reading from a feed carries `time`. Returns whether that can be so: whether the
    /// feed is awaited, and the time lies within its outage.
    pub fn hear(&mut self, now: Tick, feed: &Feed, time: Tick) -> bool {
        let mut is_plausible = false;
        for backlog in self.0.iter_mut().filter(|it| it.feed.as_ref().is_none_or(|it| it == feed)) {
            if backlog.deadline.is_some() && (backlog.since..=now).contains(&time) {
                backlog.heard_until = backlog.heard_until.max(time);
                is_plausible = true;
            }
        }
        is_plausible
    }
}
