//! The `auto` strategy on one link: what flooding and filtering would each cost, and when to switch.

use crate::time::{Span, Tick};

const WINDOW: Span = Span::minutes(1);
/// About how many bytes MQTT and the frame add to a message.
const OVERHEAD: usize = 36;
/// The other way must be this much cheaper, in percent, to count.
const MARGIN: u64 = 3;
/// It must be cheaper for this many windows in a row. Each switch doubles the number, up to the
/// limit, and a long time without a switch halves it.
const STREAK: u32 = 3;
const MAX_STREAK: u32 = 96;
/// About how many bytes it takes to send one subscription.
const SUBSCRIPTION_BYTES: u64 = 30;

/// Weighs the traffic that comes in over one link.
pub(super) struct CostMeter {
    prefers_events: bool,
    /// The share of the offered bytes that matched, in the last window that had any.
    matching_share: Option<f64>,
    window_ends: Tick,
    /// Bytes in this window: all events behind the link, those that matched, and the subscriptions
    /// and snapshots that filtering takes. Each counts whether or not it really travelled.
    offered: u64,
    matched: u64,
    upkeep: u64,
    /// Whether more upkeep would share a frame with the last.
    is_in_batch: bool,
    /// What the other way would have saved lately.
    saving: u64,
    streak: u32,
    streak_needed: u32,
    windows_since_switch: u32,
}

/// The bytes that a message of this size takes in a frame of its own.
pub(super) fn cost(bytes: usize) -> u64 {
    (bytes + OVERHEAD) as u64
}

impl CostMeter {
    pub fn new(now: Tick) -> CostMeter {
        CostMeter {
            prefers_events: false,
            matching_share: None,
            window_ends: now + WINDOW,
            offered: 0,
            matched: 0,
            upkeep: 0,
            is_in_batch: false,
            saving: 0,
            streak: 0,
            streak_needed: STREAK,
            windows_since_switch: 0,
        }
    }

    pub fn prefers_events(&self) -> bool {
        self.prefers_events
    }

    pub fn matching_share(&self) -> Option<f64> {
        self.matching_share
    }

    pub fn window_ends(&self) -> Tick {
        self.window_ends
    }

    pub fn add_offered(&mut self, cost: u64) {
        self.offered = self.offered.saturating_add(cost);
    }

    pub fn add_matched(&mut self, bytes: usize) {
        self.matched += cost(bytes);
    }

    pub fn add_upkeep(&mut self, bytes: usize) {
        let shares_frame = std::mem::replace(&mut self.is_in_batch, true);
        self.upkeep += if shares_frame { bytes as u64 } else { cost(bytes) };
    }

    /// Upkeep after this takes a frame of its own.
    pub fn end_batch(&mut self) {
        self.is_in_batch = false;
    }

    /// Ends a window, which counts only if the link was `free` to choose. Going back to filtering
    /// means sending all `subscriptions` again, so a switch must first have saved that much, or an
    /// eighth of it to go over to flooding.
    pub fn end_window(&mut self, now: Tick, free: bool, subscriptions: usize) {
        let [offered, matched, upkeep] =
            [&mut self.offered, &mut self.matched, &mut self.upkeep].map(std::mem::take);
        self.window_ends = now + WINDOW;
        if offered > 0 {
            self.matching_share = Some((matched as f64 / offered as f64).min(1.0));
        }
        // Heartbeats report the offered bytes a little late, so those may seem fewer.
        let (events, profiles) = (offered.max(matched), matched + upkeep);
        let (present, other) =
            if self.prefers_events { (events, profiles) } else { (profiles, events) };
        let is_cheaper = other < present - present / 100 * MARGIN;
        self.streak = if free && is_cheaper && offered > 0 { self.streak + 1 } else { 0 };
        self.windows_since_switch += 1;
        let price = (subscriptions as u64 * SUBSCRIPTION_BYTES
            / if self.prefers_events { 1 } else { 8 })
        .max(600);
        let saving = self.saving.saturating_add(present).saturating_sub(other);
        self.saving = saving.min(self.saving + price / 3 + 1).min(price);
        if self.streak >= self.streak_needed && self.saving == price {
            self.prefers_events = !self.prefers_events;
            (self.streak, self.windows_since_switch, self.saving) = (0, 0, 0);
            self.streak_needed = (self.streak_needed * 2).min(MAX_STREAK);
        } else if self.windows_since_switch >= 4 * MAX_STREAK {
            (self.streak_needed, self.windows_since_switch) =
                ((self.streak_needed / 2).max(STREAK), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays windows in which profiles cost so many percent of events, and counts the changes.
    fn changes(percents: impl Iterator<Item = usize>) -> usize {
        let mut meter = CostMeter::new(Tick(0));
        let changed = |percent: &usize| {
            let before = meter.prefers_events;
            meter.add_offered(100_000);
            meter.add_upkeep(percent * 1000);
            meter.end_window(Tick(0), true, 100);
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
        let mut meter = CostMeter::new(Tick(0));
        for _ in 0..30 {
            meter.add_offered(300);
            meter.add_upkeep(400);
            meter.end_window(Tick(0), true, 2000);
        }
        assert!(!meter.prefers_events);
    }

    #[test]
    fn a_load_that_swings_all_day_changes_the_strategy_only_a_few_times() {
        let swings = (0..24 * 60).map(|minute| if minute / 10 % 2 == 0 { 150 } else { 50 });
        assert!(changes(swings) <= 8);
    }
}
