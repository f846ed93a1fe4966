//! Noticing that messages are pouring in. Waking and committing for each few would then take more
//! CPU than the readings do.

use std::time::{Duration, Instant};

/// Messages a millisecond that make a flood: five times what a building sends.
const RATE: u128 = 5;
const WINDOW: Duration = Duration::from_millis(10);
/// How long messages are left to gather, and how few at a turn make that worth it.
const NAP: Duration = Duration::from_micros(250);
const FEW: u64 = 64;

pub(super) struct Flood {
    is_on: bool,
    /// When the window began, and how many messages had been received by then.
    window: (Instant, u64),
    /// How many had been at the last turn.
    received: u64,
}

impl Flood {
    pub fn new() -> Flood {
        Flood { is_on: false, window: (Instant::now(), 0), received: 0 }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Notes a turn of the loop, and tells how long to let messages gather before the next.
    pub fn turn(&mut self, now: Instant, received: u64) -> Option<Duration> {
        let elapsed = now - self.window.0;
        if elapsed >= WINDOW {
            self.is_on = u128::from(received - self.window.1) > RATE * elapsed.as_millis();
            self.window = (now, received);
        }
        let taken = received - std::mem::replace(&mut self.received, received);
        (self.is_on && (1..FEW).contains(&taken)).then_some(NAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_turns_in_a_flood_are_followed_by_a_nap() {
        let (mut flood, mut received) = (Flood::new(), 0);
        let mut now = flood.window.0;
        let mut naps_at_last = |turns, micros_apart, messages| {
            let turn = |_| {
                now += Duration::from_micros(micros_apart);
                received += messages;
                flood.turn(now, received).is_some()
            };
            (0..turns).map(turn).collect::<Vec<_>>()[turns - 1]
        };
        assert!(!naps_at_last(100, 1000, 1), "a building's pace");
        assert!(naps_at_last(1000, 20, 1));
        assert!(!naps_at_last(10, 500, 256), "it is behind already");
        assert!(!naps_at_last(1, 1_000_000, 1), "the flood is over");
    }
}
