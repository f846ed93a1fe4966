//! CPU time, which other programs on a busy machine disturb less than the time on the wall.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The CPU time that this thread has used.
pub fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs `work` once, and gives its result and its CPU time.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = cpu_time();
    let result = work();
    (result, cpu_time() - start)
}

/// The nanoseconds of CPU time for one `step`, which is handed 0, 1, 2 and so on: the best of five rounds of about
/// `round` each.
pub fn nanos_per_step(round: Duration, mut step: impl FnMut(usize)) -> f64 {
    let mut next = 0;
    let mut run = |steps: usize| {
        let ((), time) = timed(|| (next..next + steps).for_each(&mut step));
        next += steps;
        time.as_secs_f64() / steps as f64
    };
    // Finding the length of a round also warms the caches.
    let mut steps = 8;
    while run(steps) * (steps as f64) < round.as_secs_f64() * 0.7 {
        steps *= 2;
    }
    (0..5).map(|_| run(steps)).fold(f64::INFINITY, f64::min) * 1e9
}
