//! How long a running gateway keeps its input waiting.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use eaves::daemon::control::{Command, with_address};

/// The longest that the gateway's loop keeps a trivial question waiting during `work`.
pub fn longest_wait(state_dir: &Path, work: impl FnOnce()) -> Duration {
    let question = Command::Profiles { occupant: Some("nobody".parse().unwrap()) };
    let question = serde_json::to_string(&question).unwrap() + "\n";
    let is_done = AtomicBool::new(false);
    let ask = || {
        let began = Instant::now();
        let mut stream = with_address(state_dir, UnixStream::connect).unwrap();
        stream.write_all(question.as_bytes()).unwrap();
        io::copy(&mut stream, &mut io::sink()).unwrap();
        let waited = began.elapsed();
        sleep(Duration::from_millis(1));
        waited
    };
    scope(|threads| {
        let asker = threads.spawn(|| {
            let later = std::iter::from_fn(|| (!is_done.load(Relaxed)).then(ask));
            later.fold(ask(), Duration::max)
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        asker.join().unwrap()
    })
}
