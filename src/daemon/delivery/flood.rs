//! Noticing that QoS 0 messages are pouring in. Waking and committing for each few would then take
//! more CPU than the readings do, so the loop lets them gather.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::connection::BrokerConnection;

/// Messages a millisecond that make a flood: five times what a large building sends.
const RATE: u128 = 5;
/// How often the rate is worked out.
const WINDOW: Duration = Duration::from_millis(10);
/// A turn of the loop that has taken fewer messages is followed by a pause.
const FEW: u64 = 64;

pub(super) struct Flood {
    is_on: bool,
    /// When the window began, and how many messages had been received by then.
    window: (Instant, u64),
    /// How many had been received at the last turn.
    received: u64,
}

impl Flood {
    pub fn new() -> Flood {
        Flood { is_on: false, window: (Instant::now(), 0), received: 0 }
    }

    /// Whether messages were pouring in a moment ago.
    pub fn is_on(&self) -> bool {
        self.is_on && self.window.0.elapsed() < 2 * WINDOW
    }

    /// Called before each turn of the loop.
    pub async fn let_gather(&mut self, broker: &mut BrokerConnection) {
        if self.wants_pause(Instant::now(), broker.status().received) {
            broker.transport_mut().let_gather();
            // The runtime rounds this up to its next millisecond.
            sleep(Duration::from_micros(1)).await;
        }
    }

    fn wants_pause(&mut self, now: Instant, received: u64) -> bool {
        let elapsed = now - self.window.0;
        if elapsed >= WINDOW {
            self.is_on = u128::from(received - self.window.1) > RATE * elapsed.as_millis();
            self.window = (now, received);
        }
        let taken = received - std::mem::replace(&mut self.received, received);
        self.is_on && (1..FEW).contains(&taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_turns_in_a_flood_are_followed_by_a_pause() {
        let (mut flood, mut received) = (Flood::new(), 0);
        let mut now = flood.window.0;
        let mut pauses_at_last = |turns, micros_apart, messages| {
            let turn = |_| {
                now += Duration::from_micros(micros_apart);
                received += messages;
                flood.wants_pause(now, received)
            };
            (0..turns).map(turn).collect::<Vec<_>>()[turns - 1]
        };
        assert!(!pauses_at_last(100, 1000, 1), "a building's pace");
        assert!(pauses_at_last(1000, 20, 1));
        assert!(!pauses_at_last(10, 500, 256), "it is behind already");
        assert!(!pauses_at_last(1, 1_000_000, 1), "the flood is over");
    }
}
