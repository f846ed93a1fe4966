//! A token bucket that may go into debt, for sharing out writes to the disk.

use crate::time::{Span, Tick};

/// What is spent is measured in the time that it takes to come back, so the whole state is the
/// moment up to which time has been spent. A new allowance is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    spent_until: Tick,
}

/// How fast an [`Allowance`] fills, and how much it holds.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_day: u32,
    pub burst: u32,
}

impl Rate {
    fn time_for(self, units: u32) -> Span {
        Span(Span::hours(24).0 * i64::from(units) / i64::from(self.per_day))
    }
}

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance { spent_until: Tick(i64::MIN) }
    }
}

impl Allowance {
    /// Takes `units` if they are there.
    pub fn try_spend(&mut self, now: Tick, rate: Rate, units: u32) -> bool {
        let mut after = *self;
        after.spend(now, rate, units);
        let is_covered = after.spent_until <= now;
        if is_covered {
            *self = after;
        }
        is_covered
    }

    /// Takes `units`, on credit if need be.
    pub fn spend(&mut self, now: Tick, rate: Rate, units: u32) {
        self.spent_until =
            self.spent_until.max(now - rate.time_for(rate.burst)) + rate.time_for(units);
    }

    /// When its debt is paid off, if it is in debt.
    pub fn in_debt_until(self, now: Tick) -> Option<Tick> {
        (self.spent_until > now).then_some(self.spent_until)
    }

    pub fn is_full(self, now: Tick, rate: Rate) -> bool {
        self.spent_until <= now - rate.time_for(rate.burst)
    }
}
