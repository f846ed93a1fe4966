//! Noticing that QoS 0 messages are pouring in. Waking and committing for each would then take
//! several times the CPU that the readings do, so the loop lets them gather.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::connection::BrokerConnection;

/// Messages make a flood if they come closer together than this, on average.
const GAP: Duration = Duration::from_millis(5);
/// How often the rate is worked out.
const WINDOW: Duration = Duration::from_millis(100);
/// A turn of the loop that has taken fewer messages is followed by a pause in which so many can come.
const FEW: u32 = 64;
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Flood {
    /// The average time between two messages, in the last window.
    gap: Duration,
    /// When the window began, and how many messages had been received by then.
    window: (Instant, u64),
    /// How many had been received at the last turn.
    received: u64,
}

impl Flood {
    pub fn new() -> Flood {
        Flood { gap: Duration::MAX, window: (Instant::now(), 0), received: 0 }
    }

    /// Whether messages were pouring in a moment ago.
    pub fn is_on(&self) -> bool {
        self.gap < GAP && self.window.0.elapsed() < 2 * WINDOW
    }

    /// Called before each turn of the loop.
    pub async fn let_gather(&mut self, broker: &mut BrokerConnection) {
        if let Some(pause) = self.pause(Instant::now(), broker.status().received) {
            broker.transport_mut().let_gather();
            sleep(pause).await;
        }
    }

    fn pause(&mut self, now: Instant, received: u64) -> Option<Duration> {
        let elapsed = now - self.window.0;
        if elapsed >= WINDOW {
            let count = u32::try_from(received - self.window.1).unwrap_or(u32::MAX);
            self.gap = elapsed / count.max(1);
            self.window = (now, received);
        }
        let taken = received - std::mem::replace(&mut self.received, received);
        (self.gap < GAP && (1..FEW.into()).contains(&taken))
            .then(|| LONGEST_PAUSE.min(self.gap * FEW))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_turns_in_a_flood_are_followed_by_a_pause() {
        let (mut flood, mut received) = (Flood::new(), 0);
        let mut now = flood.window.0;
        let mut last_pause = |turns, micros_apart, messages| {
            let turn = |_| {
                now += Duration::from_micros(micros_apart);
                received += messages;
                flood.pause(now, received)
            };
            (0..turns).map(turn).collect::<Vec<_>>()[turns - 1]
        };
        assert_eq!(last_pause(100, 60_000, 1), None, "a building's pace");
        assert_eq!(last_pause(300, 1000, 1), Some(LONGEST_PAUSE));
        assert_eq!(last_pause(20_000, 20, 1), Some(Duration::from_micros(20) * FEW));
        assert_eq!(last_pause(10, 500, 256), None, "it is behind already");
        assert_eq!(last_pause(2, 1_000_000, 1), None, "the flood is over");
    }
}
