//! Rain from a running total that dips, spikes, wraps and starts over.
//!
//! A total that falls, or rises faster than rain can, is not believed at once. If the counter comes
//! back, that was a glitch. If it carries on from the new level, that level becomes the baseline,
//! and only what was added to it since is rain.

use serde::{Deserialize, Serialize};

use crate::decode::{Cause, Counter};
use crate::event::Milli;
use crate::time::{Span, Tick};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Baseline {
    /// Which counter this is. Another radio id is another counter.
    pub identity: u64,
    total: Milli,
    seen: Tick,
    #[serde(rename = "doubt")]
    jump: Option<UnconfirmedJump>,
    /// The total before a reset, and the time of the reset. It is kept until rain is counted on the
    /// new level, in case the counter comes back.
    former: Option<(Milli, Tick)>,
    /// Whether that reset was the daily one, which is expected and so is seldom a glitch.
    #[serde(default, rename = "was_due")]
    was_daily_reset: bool,
}

/// Readings at a level that the baseline does not explain.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct UnconfirmedJump {
    first: Milli,
    since: Tick,
    last: Milli,
    seen: Tick,
    readings: u32,
}

/// What one reading of the counter came to.
#[derive(Debug, Default)]
pub(super) struct Step {
    /// None while a jump of the total is unconfirmed.
    pub rain: Option<Milli>,
    /// The time since the last total that was believed.
    pub gap: Span,
    pub note: Option<Cause>,
    /// Whether a crash must not lose this step.
    pub moved: bool,
}

/// Whether that much rain can fall in that time: 5 mm at once, 10 mm in a minute, 105 mm in an
/// hour, 495 mm in a day.
fn is_possible(rise: i64, elapsed: Span) -> bool {
    if rise <= 5000 {
        return rise >= 0;
    }
    let hours = elapsed.0.max(0) as f64 / Span::hours(1).0 as f64;
    rise as f64 / 1000.0 <= 5.0 + (300.0 * hours).min(100.0 * hours.sqrt()).min(900.0)
}

impl Baseline {
    pub fn new(identity: u64, total: Milli, now: Tick) -> Baseline {
        Baseline { identity, total, seen: now, jump: None, former: None, was_daily_reset: false }
    }

    pub fn seen(&self) -> Tick {
        self.seen
    }

    /// `new_day` says whether midnight has passed since [`Baseline::seen`].
    pub fn step(
        &mut self,
        total: Milli,
        now: Tick,
        counter: Counter,
        new_day: impl Fn() -> bool,
    ) -> Step {
        let gap = now - self.seen;
        let rise = total.0 - self.total.0;
        let jump = self.jump.filter(|it| is_possible(total.0 - it.last.0, now - it.seen));
        let stays_high = jump.is_some_and(|jump| jump.first > self.total);
        if let Some(rain) = self.back_at_former_level(total, now) {
            return self.believe(total, now, rain, Some(Cause::CounterGlitch));
        }
        if is_possible(rise, gap) && !stays_high {
            let note = self.jump.map(|_| Cause::CounterGlitch);
            return self.believe(total, now, rise, note);
        }
        if rise < 0 && self.jump.is_none() {
            let since_midnight =
                (counter.daily && new_day() && is_possible(total.0, gap)).then_some(total.0);
            // A wrap that implies little rain is believed at once. A larger one must be confirmed.
            if let Some(rain) = since_midnight.or(self.wrapped(total, gap, counter, 16)) {
                self.was_daily_reset = since_midnight.is_some();
                return self.start_over(total, now, rain, None);
            }
        }
        let jump = match jump {
            Some(jump) => {
                UnconfirmedJump { last: total, seen: now, readings: jump.readings + 1, ..jump }
            }
            None => {
                UnconfirmedJump { first: total, since: now, last: total, seen: now, readings: 1 }
            }
        };
        if !self.is_settled(&jump) {
            self.jump = Some(jump);
            return Step { moved: true, ..Step::default() };
        }
        let before = jump.since - self.seen;
        let started_over = counter.daily && rise < 0 && is_possible(jump.first.0, before);
        // A counter that stands at exactly zero has far more often been reset than wrapped.
        let wrapped = self.wrapped(jump.first, before, counter, 2).filter(|_| jump.first.0 > 0);
        let carried = wrapped.or(started_over.then_some(jump.first.0));
        let rain = carried.unwrap_or(0) + total.0 - jump.first.0;
        self.was_daily_reset = false;
        self.start_over(total, now, rain, carried.is_none().then_some(Cause::CounterReset))
    }

    fn start_over(&mut self, total: Milli, now: Tick, rain: i64, note: Option<Cause>) -> Step {
        let former = (self.total > total).then_some((self.total, now));
        let step = self.believe(total, now, rain, note);
        self.former = former;
        step
    }

    /// A total that has slipped back a little may be an old message delivered late, so it takes
    /// longer to believe than one that has started over.
    fn is_settled(&self, jump: &UnconfirmedJump) -> bool {
        let slipped = jump.first < self.total && jump.first.0 > self.total.0 / 2;
        match slipped {
            true => jump.readings >= 3 && jump.seen - jump.since >= Span::minutes(2),
            false => jump.readings >= 3 || jump.last > jump.first,
        }
    }

    /// The rain if the counter has wrapped, unless that is more than `1 / share` of its range.
    fn wrapped(&self, total: Milli, gap: Span, counter: Counter, share: i64) -> Option<i64> {
        let wrap = counter.wrap.filter(|wrap| total < self.total && self.total <= *wrap)?;
        let rain = total.0 + wrap.0 - self.total.0;
        (rain <= wrap.0 / share && is_possible(rain, gap)).then_some(rain)
    }

    /// The rain if what passed for a reset or a wrap was only a dip.
    fn back_at_former_level(&self, total: Milli, now: Tick) -> Option<i64> {
        let (former, reset) = self.former?;
        let rain = total.0 - former.0;
        // A small dip is soon filled by real rain, so a return from it counts as a glitch only
        // for a short time.
        let is_likely = match former.0 - self.total.0 {
            depth if depth <= 1000 || self.was_daily_reset => now - reset <= Span::minutes(5),
            ..=10_000 => self.seen == reset || now - reset < Span::hours(1),
            _ => true,
        };
        (is_likely && (0..=2000).contains(&rain) && rain < total.0 - self.total.0).then_some(rain)
    }

    pub fn believe(&mut self, total: Milli, now: Tick, rain: i64, note: Option<Cause>) -> Step {
        let moved = total != self.total || self.jump.is_some();
        let gap = now - self.seen;
        if moved {
            self.former = None;
        }
        (self.total, self.seen, self.jump) = (total, now, None);
        Step { rain: Some(Milli(rain)), gap, note, moved }
    }
}
