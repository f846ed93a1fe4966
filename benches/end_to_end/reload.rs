//! How long a reload of 100,000 profiles holds readings up, and what it costs.

use std::time::{Duration, Instant};

use eaves::io::mqtt::PublishMode;

use crate::milliseconds;
use crate::rig::{Plan, Rig};
use crate::support::{Signal, cpu};
use crate::workload::{self, PROBE, PROBE_ANSWER, PROBE_TOPIC};

/// Probes go on for this long after a reload, to meet the work that it has put off.
const AFTERWARDS: Duration = Duration::from_secs(2);

pub fn run() {
    let readings = &mut workload::readings(10, workload::BUSY);
    let rig = Rig::new(Plan { buildings: 10, ..Plan::USUAL });
    rig.check_nothing_lost();
    let profiles = workload::profiles(10);
    let config = std::fs::read_to_string(rig.subject.path("eaves.toml")).unwrap();
    let headings = ["longest wait", "loop's part", "loop's CPU", "all CPU", "until done"];
    println!("{:<24}{}", "ms", headings.map(|heading| format!("{heading:>14}")).concat());
    measure(&rig, readings, "no reload", None);
    for (name, count) in [("1 profile", 1), ("1,000 profiles", 1000), ("all profiles", usize::MAX)]
    {
        let edited = profiles.replacen("\nzone =", &format!("\nmessage = '{name}'\nzone ="), count);
        measure(&rig, readings, name, Some(("profiles.toml", &edited)));
    }
    let edited = config + "[occupant.newcomer]\nhome = 'b0/f0/r0'\n";
    measure(&rig, readings, "an occupant's table", Some(("eaves.toml", &edited)));
}

/// The time for which the loop's thread has run. Unlike a probe's wait, it leaves out the disk and
/// other programs.
fn loop_cpu(rig: &Rig) -> Duration {
    let pid = rig.subject.pid();
    let line = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/schedstat")).unwrap();
    Duration::from_nanos(line.split(' ').next().unwrap().parse().unwrap())
}

/// Writes a file, and sends readings and probes in turn until that is in force.
fn measure(
    rig: &Rig,
    readings: &mut impl Iterator<Item = (String, String)>,
    name: &str,
    edit: Option<(&str, &str)>,
) {
    let reloads = |rig: &Rig| rig.subject.log().matches("reloaded;").count();
    let awaited = reloads(rig) + edit.iter().count();
    let (began, loop_before, all_before) = (Instant::now(), loop_cpu(rig), cpu(rig.subject.pid()));
    if let Some((file, text)) = edit {
        rig.subject.write(file, text);
        rig.subject.signal(Signal::HUP);
    }
    let (mut wait, mut loops_part, mut done) = (Duration::ZERO, Duration::ZERO, None);
    let (mut last, mut costs) = (loop_before, [Duration::ZERO; 3]);
    while done.is_none_or(|done: Instant| done.elapsed() < AFTERWARDS) {
        std::thread::sleep(Duration::from_millis(2));
        let sent = Instant::now();
        for (topic, payload) in readings.take(5) {
            rig.subscriber.send(&topic, payload, PublishMode::AtMostOnce);
        }
        rig.subscriber.publish(PROBE_TOPIC, PROBE);
        while rig.subscriber.next().topic != PROBE_ANSWER {}
        wait = wait.max(sent.elapsed());
        let before = std::mem::replace(&mut last, loop_cpu(rig));
        loops_part = loops_part.max(last - before);
        if done.is_none() && reloads(rig) == awaited {
            done = Some(Instant::now());
            costs = [last - loop_before, cpu(rig.subject.pid()) - all_before, began.elapsed()];
        }
    }
    let figures = [wait, loops_part].into_iter().chain(costs).map(milliseconds);
    println!("{name:<24}{}", String::from_iter(figures.map(|it| format!("{it:>14.1}"))));
}
