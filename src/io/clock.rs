//! The gateway's clock: [`Clock::now`] gives both times, and the value can be copied freely.
//!
//! The tick is the kernel's boot clock plus an offset, so no step of the wall clock moves it. The
//! store keeps a [`Checkpoint`] with every commit, from which the next run works out its offset.

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::time::{Now, Span, Tick};

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The tick at which this machine booted.
    booted: Tick,
    boot: u64,
}

/// One moment, read on each clock from which a later run can tell how much time has passed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    tick: Tick,
    wall: i64,
    uptime: i64,
    /// Tells one boot from another; 0 where the kernel does not say.
    boot: u64,
}

/// A longer gap between two boots is taken for a wrong clock.
const LONGEST_OUTAGE: Span = Span::hours(24 * 366);

impl Clock {
    /// Carries on from the checkpoint of an earlier run; with none, the tick starts at the wall clock.
    pub fn resume(earlier: Option<Checkpoint>) -> Clock {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id")
            .map_or(0, |id| xxhash_rust::xxh3::xxh3_64(&id));
        let present = Clock { booted: Tick(0), boot }.mark();
        let tick = earlier.map_or(Tick(present.wall), |last| last.tick + last.until(&present));
        Clock { booted: tick - Span(present.uptime), boot }
    }

    pub fn now(&self) -> Now {
        // Finer times would only lengthen every message, and some readers refuse nine decimals.
        let wall =
            Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
        Now { tick: self.tick(), wall }
    }

    pub fn tick(&self) -> Tick {
        self.booted + uptime()
    }

    pub fn mark(&self) -> Checkpoint {
        let Now { tick, wall } = self.now();
        Checkpoint {
            tick,
            wall: wall.as_millisecond(),
            uptime: (tick - self.booted).0,
            boot: self.boot,
        }
    }
}

impl Checkpoint {
    fn until(&self, later: &Checkpoint) -> Span {
        let same_boot = self.boot == later.boot && later.uptime >= self.uptime;
        let by_wall = Span(later.wall.saturating_sub(self.wall));
        match same_boot {
            true => Span(later.uptime - self.uptime),
            // A board without a clock chip boots with a wrong date, but at least its uptime has passed.
            false if by_wall > LONGEST_OUTAGE => Span(later.uptime),
            false => by_wall.max(Span(later.uptime)),
        }
    }
}

fn uptime() -> Span {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    Span(time.tv_sec * 1000 + time.tv_nsec / 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_between_two_runs_comes_from_the_clock_that_can_be_trusted() {
        const HOUR: i64 = 3_600_000;
        let earlier = Checkpoint { tick: Tick(7), wall: 500_000 * HOUR, uptime: 9000, boot: 1 };
        let gap = |boot, uptime, wall_moved| {
            earlier
                .until(&Checkpoint { wall: earlier.wall + wall_moved, uptime, boot, ..earlier })
                .0
        };
        assert_eq!(gap(1, 9500, HOUR), 500, "a step forward within one boot");
        assert_eq!(gap(1, 9500, -HOUR), 500, "a step back within one boot");
        assert_eq!(gap(2, 20_000, HOUR), HOUR, "an hour without power");
        assert_eq!(gap(2, 20_000, -earlier.wall), 20_000, "woke up in 1970");
        assert_eq!(gap(2, 20_000, 90_000 * HOUR), 20_000, "woke up ten years on");
    }

    #[test]
    fn a_resumed_clock_carries_on_from_its_checkpoint() {
        let checkpoint = Checkpoint { tick: Tick(42), ..Clock::resume(None).mark() };
        assert!((Tick(42)..Tick(60_000)).contains(&Clock::resume(Some(checkpoint)).tick()));
    }
}
