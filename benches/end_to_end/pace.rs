//! What the gateway costs as it is really run: at a building's pace, and at rest.

use std::collections::BTreeMap;
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::rig::{Plan, Rig};
use crate::support::cpu;
use crate::workload::{BUSY, CALM};
use crate::{QOS1, resident};

/// The store has digested the storm of alerts with which a building begins.
const SETTLING: Duration = Duration::from_secs(8);
/// This covers one flush of the archive.
const MINUTE: usize = 60;

/// Each of 1,000 sensors reports once a minute.
pub fn seventeen() {
    beside_the_floor(17, MINUTE, Plan { slowness: CALM, ..Plan::USUAL });
}

/// Each reports once a second.
pub fn thousand() {
    beside_the_floor(1000, 20, Plan::USUAL);
}

/// Both paces with QoS 1, and the slower one with twenty times the notifications.
pub fn variants() {
    beside_the_floor(17, 20, Plan { slowness: BUSY, ..Plan::USUAL });
    beside_the_floor(17, 20, Plan { slowness: CALM, input: QOS1, ..Plan::USUAL });
    beside_the_floor(1000, 10, Plan { input: QOS1, ..Plan::USUAL });
}

/// The two run side by side, each with its own Mosquitto, so they meet the same machine.
fn beside_the_floor(rate: usize, seconds: usize, plan: Plan) {
    let [mut floor, mut eaves] = [Plan { floor: true, ..plan }, plan].map(Rig::new);
    sleep(SETTLING);
    eaves.forget_notifications();
    let (bare, run) = scope(|threads| {
        let bare = threads.spawn(|| floor.pace(rate, seconds, 5 * rate));
        // Wake-ups that coincide would be cheaper for the second.
        sleep(Duration::from_secs(1) / rate as u32 / 2);
        let run = eaves.pace(rate, seconds, 5 * rate);
        (bare.join().unwrap(), run)
    });
    println!(
        "{rate} a second, {}, {:.3} notifications each: {:.1} µs a reading, the floor {:.1}: \
         {:.2} times; {}",
        if plan.input == QOS1 { "QoS 1" } else { "QoS 0" },
        run.notifications as f64 / run.readings as f64,
        run.micros(),
        bare.micros(),
        run.micros() / bare.micros(),
        resident(&eaves),
    );
    eaves.check_nothing_lost();
}

pub fn rest() {
    let plans = [("Mosquitto", Some(1000)), ("embedded broker", None)];
    let rigs = plans.map(|(name, in_flight)| (name, Rig::new(Plan { in_flight, ..Plan::USUAL })));
    // Rest begins when the last readings have been archived, and their alerts folded into the store.
    sleep(Duration::from_secs(MINUTE as u64) + 2 * SETTLING);
    scope(|threads| {
        for (name, rig) in rigs {
            threads.spawn(move || {
                let (pid, mut sleeps) = (rig.subject.pid(), BTreeMap::new());
                let before = (count_sleeps(pid, &mut sleeps), cpu(pid));
                let mut after = 0;
                for _ in 0..MINUTE {
                    sleep(Duration::from_secs(1));
                    after = count_sleeps(pid, &mut sleeps);
                }
                println!(
                    "{name:<16} {:.2} wake-ups and {} µs of CPU a second; {}",
                    (after - before.0) as f64 / MINUTE as f64,
                    (cpu(pid) - before.1).as_micros() / MINUTE as u128,
                    resident(&rig),
                );
            });
        }
    });
}

/// How often all threads have gone to sleep. `by_thread` remembers those that have ended.
fn count_sleeps(pid: u32, by_thread: &mut BTreeMap<std::ffi::OsString, u64>) -> u64 {
    for thread in std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten() {
        let status = std::fs::read_to_string(thread.path().join("status")).unwrap_or_default();
        let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
        by_thread.extend(count.map(|count| (thread.file_name(), count.trim().parse().unwrap())));
    }
    by_thread.values().sum()
}
