//! `auto`: what each way of asking would cost on one link, and when to change.

use crate::time::{Span, Tick};

pub const WINDOW: Span = Span::minutes(1);
/// What MQTT and the frame add to a message, about.
const OVERHEAD: usize = 36;
/// The other way must be this much cheaper, in percent, to count.
const MARGIN: u64 = 3;
/// It must be so for this many windows in a row. Each change doubles that, up to the limit, and
/// each long calm halves it.
const STREAK: u32 = 3;
const MAX_STREAK: u32 = 96;
/// What it takes to state one want, about.
const WANT_BYTES: u64 = 30;

/// Weighs the traffic that comes in over one link.
pub(super) struct Meter {
    pub prefers_events: bool,
    /// The share of bytes offered that was wanted, in the last window that had any.
    pub share: Option<f64>,
    pub due: Tick,
    /// In this window: all events behind the link, those that were wanted, and the wants and
    /// recaps that filtering takes. Each counts whether or not it really travelled.
    offered: u64,
    wanted: u64,
    upkeep: u64,
    is_in_batch: bool,
    /// What the other way would have saved lately.
    saving: u64,
    streak: u32,
    streak_needed: u32,
    calm: u32,
}

pub(super) fn cost(bytes: usize) -> u64 {
    (bytes + OVERHEAD) as u64
}

impl Meter {
    pub fn new(now: Tick) -> Meter {
        Meter {
            prefers_events: false,
            share: None,
            due: now + WINDOW,
            offered: 0,
            wanted: 0,
            upkeep: 0,
            is_in_batch: false,
            saving: 0,
            streak: 0,
            streak_needed: STREAK,
            calm: 0,
        }
    }

    pub fn offer(&mut self, cost: u64) {
        self.offered = self.offered.saturating_add(cost);
    }

    pub fn want(&mut self, bytes: usize) {
        self.wanted += cost(bytes);
    }

    pub fn keep_up(&mut self, bytes: usize) {
        let shares_frame = std::mem::replace(&mut self.is_in_batch, true);
        self.upkeep += if shares_frame { bytes as u64 } else { cost(bytes) };
    }

    /// Upkeep after this takes a frame of its own.
    pub fn end_batch(&mut self) {
        self.is_in_batch = false;
    }

    /// Closes a window. It only counts if the link was `free` to choose. Going back to profiles
    /// means stating all `wants` again, so a change must have earned that, or a part of it.
    pub fn weigh(&mut self, now: Tick, free: bool, wants: usize) {
        let [offered, wanted, upkeep] =
            [&mut self.offered, &mut self.wanted, &mut self.upkeep].map(std::mem::take);
        self.due = now + WINDOW;
        if offered > 0 {
            self.share = Some((wanted as f64 / offered as f64).min(1.0));
        }
        // Beats bring word of what was offered a little late.
        let (events, profiles) = (offered.max(wanted), wanted + upkeep);
        let (present, other) =
            if self.prefers_events { (events, profiles) } else { (profiles, events) };
        let is_cheaper = other < present - present / 100 * MARGIN;
        self.streak = if free && is_cheaper && offered > 0 { self.streak + 1 } else { 0 };
        self.calm += 1;
        let price = (wants as u64 * WANT_BYTES / if self.prefers_events { 1 } else { 8 }).max(600);
        let saving = self.saving.saturating_add(present).saturating_sub(other);
        self.saving = saving.min(self.saving + price / 3 + 1).min(price);
        if self.streak >= self.streak_needed && self.saving == price {
            self.prefers_events = !self.prefers_events;
            (self.streak, self.calm, self.saving) = (0, 0, 0);
            self.streak_needed = (self.streak_needed * 2).min(MAX_STREAK);
        } else if self.calm >= 4 * MAX_STREAK {
            (self.streak_needed, self.calm) = ((self.streak_needed / 2).max(STREAK), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays windows in which profiles cost so many percent of events, and counts the changes.
    fn changes(percents: impl Iterator<Item = usize>) -> usize {
        let mut meter = Meter::new(Tick(0));
        let changed = |percent: &usize| {
            let before = meter.prefers_events;
            meter.offer(100_000);
            meter.keep_up(percent * 1000);
            meter.weigh(Tick(0), true, 100);
            meter.prefers_events != before
        };
        percents.filter(changed).count()
    }

    #[test]
    fn a_lasting_saving_is_taken_and_a_burst_or_a_near_tie_is_not() {
        assert_eq!(changes([150; 3].into_iter()), 1);
        assert_eq!(changes([900, 900, 10].into_iter().cycle().take(300)), 0);
        assert_eq!(changes([102; 300].into_iter()), 0);
    }

    #[test]
    fn a_saving_too_small_to_pay_for_the_way_back_is_not_taken() {
        let mut meter = Meter::new(Tick(0));
        for _ in 0..30 {
            meter.offer(300);
            meter.keep_up(400);
            meter.weigh(Tick(0), true, 2000);
        }
        assert!(!meter.prefers_events);
    }

    #[test]
    fn a_load_that_swings_all_day_changes_the_strategy_only_a_few_times() {
        let swings = (0..24 * 60).map(|minute| if minute / 10 % 2 == 0 { 150 } else { 50 });
        assert!(changes(swings) <= 8);
    }
}
