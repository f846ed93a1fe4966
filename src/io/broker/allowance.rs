//! A token bucket, for what may happen in a burst but not all day long.

use crate::time::{Span, Tick};

pub struct Allowance {
    burst: i64,
    interval: Span,
    /// When the bucket will be full again.
    full_at: Tick,
}

impl Allowance {
    /// Allows `burst` times at once, and one more after each `interval`.
    pub const fn new(burst: i64, interval: Span) -> Allowance {
        Allowance { burst, interval, full_at: Tick(i64::MIN) }
    }

    /// Uses up one time, and says whether there was one left.
    pub fn take(&mut self, now: Tick) -> bool {
        let full_at = self.full_at.max(now) + self.interval;
        let is_allowed = (full_at - now).0 <= self.burst * self.interval.0;
        if is_allowed {
            self.full_at = full_at;
        }
        is_allowed
    }
}
