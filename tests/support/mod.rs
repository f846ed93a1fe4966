//! Real parts for tests: the built binary, a private Mosquitto and an MQTT client.
//!
//! ```ignore
//! let gateway = Gateway::start(CONFIG); // embedded broker on a free port
//! let mut client = gateway.client(&["eaves/notify/#"]);
//! client.publish("eaves/in/desk", r#"{"temperature":30}"#);
//! assert_eq!(client.next_json()["kind"], "raised");
//! ```
//!
//! With Mosquitto, put `mosquitto.mqtt_table()` in the configuration and use `mosquitto.client(…)`.

#![allow(dead_code, unused_imports, clippy::unwrap_used)]

mod client;
mod gateway;
mod line;
mod logins;
mod mosquitto;
mod peer;
mod proxy;

use std::net::TcpStream;
use std::process::Child;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use client::Client;
pub use gateway::{Gateway, eaves};
pub use line::Line;
pub use logins::{Logins, allow_many_sockets};
pub use mosquitto::Mosquitto;
pub use peer::{Peer, encoded};
pub use proxy::{Direction, Proxy};
pub use rustix::process::Signal;

/// How long anything may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for a condition, and fails the test with `what` if it does not come.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Waits until there is a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A free port on loopback, which no other test of this process gets. It lies below the range that
/// the kernel hands to outgoing connections, so it stays free while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..31_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    // Not by binding it: a process that another test is starting would hold it for a moment.
    ports.find(|port| TcpStream::connect(("127.0.0.1", *port)).is_err()).unwrap()
}

/// A process's resident bytes.
pub struct Memory {
    pub now: u64,
    pub peak: u64,
}

pub fn memory(pid: u32) -> Memory {
    let [now, peak] = ["VmRSS:", "VmHWM:"].map(|key| 1024 * statistic(pid, "status", key));
    Memory { now, peak }
}

/// The CPU time of all threads of a process, past and present.
pub fn cpu(pid: u32) -> Duration {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let living =
        tasks.filter_map(|task| std::fs::read_to_string(task.path().join("schedstat")).ok());
    let exact = living.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    // Threads that have ended show only here, in hundredths of a second.
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks: u64 = stat.split(' ').skip(13).take(2).map(|n| n.parse::<u64>().unwrap()).sum();
    Duration::from_nanos(exact).max(Duration::from_millis(ticks * 10))
}

/// The number after `key` in one of the kernel's files about a process.
pub fn statistic(pid: u32, file: &str, key: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.split_whitespace().skip_while(|word| *word != key).nth(1).unwrap().parse().unwrap()
}

/// A process that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait(&mut self) -> std::process::ExitStatus {
        wait_for("the process ends", || self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
