//! Waiting longer after each failure, so that nothing spins.

use std::time::{Duration, Instant};

/// A delay that doubles with each failure, and starts over only once things have gone well for a
/// while: a peer that accepts and then hangs up is not redialled at full speed.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
    retried: Option<Instant>,
}

impl Backoff {
    const HEALTHY: Duration = Duration::from_secs(30);

    pub fn new(first: Duration, longest: Duration) -> Backoff {
        Backoff { first, longest, next: first, retried: None }
    }

    /// How long to wait after a failure at `now`.
    pub fn failed(&mut self, now: Instant) -> Duration {
        if self.retried.is_some_and(|retried| now >= retried + Backoff::HEALTHY) {
            self.next = self.first;
        }
        let delay = self.next_delay();
        self.retried = Some(now + delay);
        delay
    }

    /// How long to wait after a failure, for a caller that makes a new `Backoff` after a success.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = self.longest.min(delay * 2);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_and_resets_after_a_healthy_spell() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
        let start = Instant::now();
        let delays = [0, 1, 3, 7, 100].map(|at| backoff.failed(start + Duration::from_secs(at)));
        assert_eq!(delays.map(|delay| delay.as_secs()), [1, 2, 4, 5, 1]);
    }
}
