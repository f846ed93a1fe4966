//! The release binary between Mosquitto and a subscriber, beside a bare rumqttc client as the floor.
//!
//! `cargo bench --bench end_to_end` runs every section; name some after `--` to run only those.
//! It needs Linux and Mosquitto.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod disk;
mod floor;
mod journal;
mod pace;
mod reload;
mod rig;
#[path = "../../tests/support/mod.rs"]
mod support;
mod workload;

use std::time::{Duration, Instant};

use rig::{Input, Plan, Rig, Run};
use rumqttc::QoS;
use support::{Signal, cpu, memory, statistic};

const SECTIONS: [(&str, fn()); 18] = [
    ("seventeen", pace::seventeen),
    ("thousand", pace::thousand),
    ("variants", pace::variants),
    ("rest", pace::rest),
    ("saturated", saturated),
    ("latency", latency),
    ("qos1", qos1),
    ("serial", serial),
    ("embedded", embedded),
    ("storm", storm),
    ("start", || start(1)),
    ("tenfold", tenfold),
    ("reload", reload::run),
    ("day", disk::day),
    ("month", disk::month),
    ("wear", disk::wear),
    ("journal", journal::compare),
    ("soak", soak),
];
const QOS1: Input = Input::Mqtt(QoS::AtLeastOnce);

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [role, port] = &words[..]
        && role == "floor"
    {
        return floor::run(port.parse().unwrap());
    }
    let names = SECTIONS.map(|section| section.0);
    assert!(words.iter().all(|word| names.contains(&&**word)), "the sections are {names:?}");
    for (name, run) in SECTIONS {
        if words.is_empty() || words.iter().any(|word| word == name) {
            println!("\n## {name}");
            run();
        }
    }
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

fn resident(rig: &Rig) -> String {
    let (all, code) =
        (memory(rig.subject.pid()).now, statistic(rig.subject.pid(), "status", "RssFile:"));
    format!("{}, of which {} code", megabytes(all), megabytes(1024 * code))
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn percentile(rising: &[Duration], percent: usize) -> f64 {
    milliseconds(rising[rising.len() * percent / 100])
}

/// Saturates each plan in turn, five times over, and prints the run of median cost.
fn compare<const N: usize>(plans: [(&str, Plan); N], readings: usize) -> [Run; N] {
    let mut rigs = plans.map(|(name, plan)| (name, plan, Rig::new(plan), Vec::new()));
    for _ in 0..5 {
        rigs.iter_mut().for_each(|(_, _, rig, runs)| runs.push(rig.saturate(readings)));
    }
    rigs.map(|(name, plan, rig, mut runs)| {
        let resident = resident(&rig);
        if !plan.floor {
            rig.check_nothing_lost();
        }
        runs.sort_by_key(|run| run.cpu);
        let run = runs.swap_remove(2);
        let share = run.notifications as f64 / run.readings as f64;
        println!(
            "{name:<32} {:>6.2} µs a reading, Mosquitto {:>5.2}; {:>7.0} readings/s; \
             {share:.3} notifications each; {resident}",
            run.micros(),
            run.broker_micros(),
            run.rate(),
        );
        run
    })
}

fn beside_the_floor(plan: Plan, readings: usize) {
    let [floor, eaves] =
        compare([("floor", Plan { floor: true, ..plan }), ("eaves", plan)], readings);
    let (to_floor, to_broker) =
        (eaves.micros() / floor.micros(), eaves.micros() / eaves.broker_micros());
    println!("CPU: {to_floor:.2} times the floor's, {to_broker:.2} times Mosquitto's");
}

fn saturated() {
    beside_the_floor(Plan::USUAL, 200_000);
}

fn qos1() {
    let plan = Plan { input: QOS1, ..Plan::USUAL };
    beside_the_floor(plan, 100_000);
    compare([("eaves, 20 in flight", Plan { in_flight: Some(20), ..plan })], 10_000);
}

fn serial() {
    compare([("serial", Plan { input: Input::Serial, ..Plan::USUAL })], 200_000);
}

fn embedded() {
    let plan = Plan { in_flight: None, ..Plan::USUAL };
    compare([("embedded broker", plan)], 200_000);
    compare([("embedded broker, QoS 1", Plan { input: QOS1, ..plan })], 4000);
}

fn latency() {
    let plans = [
        ("floor", Plan { floor: true, ..Plan::USUAL }),
        ("eaves", Plan::USUAL),
        ("eaves, embedded broker", Plan { in_flight: None, ..Plan::USUAL }),
    ];
    let [floor, eaves, _] = plans.map(|(name, plan)| {
        let mut rig = Rig::new(plan);
        rig.pace(1000, 3, 20);
        let run = rig.pace(1000, 20, 20);
        let (median, p99) = (percentile(&run.delays, 50), percentile(&run.delays, 99));
        let resident = resident(&rig);
        println!(
            "{name:<32} median {median:.2} ms, p99 {p99:.2} ms; {:.1} µs a reading; {resident}",
            run.micros()
        );
        p99
    });
    let commits = disk::commit_times();
    let (median, commit) = (percentile(&commits, 50), percentile(&commits, 99));
    println!("{:<32} median {median:.2} ms, p99 {commit:.2} ms", "one commit");
    println!(
        "p99: {eaves:.2} ms; three times the floor's and one commit: {:.2} ms",
        3.0 * floor + commit
    );
}

/// One reading raises 10,000 profiles, and the next clears them.
fn storm() {
    let profile =
        |n| format!("[[profile]]\nid = 'rain'\noccupant = 'o{n}'\nwhen = 'rain_rate > 1'\n");
    let profiles: String = (0..10_000).map(profile).collect();
    for (name, in_flight) in [("Mosquitto", Some(1000)), ("embedded broker", None)] {
        let rig = Rig::with_profiles(Plan { in_flight, ..Plan::USUAL }, &profiles);
        let shower = |rate| {
            std::thread::sleep(Duration::from_secs(2));
            let (began, before) = (Instant::now(), cpu(rig.subject.pid()));
            rig.subscriber.publish("eaves/in/roof", format!(r#"{{"rain_rate":{rate}}}"#));
            rig.subscriber.next();
            let first = began.elapsed();
            (1..10_000).for_each(|_| drop(rig.subscriber.next()));
            [began.elapsed(), first, cpu(rig.subject.pid()) - before]
        };
        let mut times = [5, 0, 5, 0, 5].map(shower);
        times.sort_unstable();
        let [last, first, cpu] = times[2].map(milliseconds);
        let peak = megabytes(memory(rig.subject.pid()).peak);
        println!(
            "{name:<32} first after {first:.0} ms, last after {last:.0} ms; {cpu:.0} ms of CPU; peak {peak}"
        );
    }
}

fn start(buildings: u32) {
    let plan = Plan { buildings, ..Plan::USUAL };
    let show = |name: &str, rig: &Rig, cpu: Duration| {
        // Freed memory goes back to the system within five seconds.
        std::thread::sleep(Duration::from_secs(6));
        let (now, peak) = (resident(rig), megabytes(memory(rig.subject.pid()).peak));
        println!("{name:<32} {:>5.0} ms of CPU; {now}; peak {peak}", milliseconds(cpu));
    };
    let profiles = workload::profiles(buildings);
    let new = Rig::with_profiles(plan, &profiles);
    show("first start", &new, new.start);
    drop(new);

    let mut rig = Rig::new(plan);
    show("every sensor's first reading", &rig, cpu(rig.subject.pid()) - rig.start);
    rig.subject.kill();
    rig.subject.run();
    show("start after a kill", &rig, cpu(rig.subject.pid()));
    rig.subject.stop();
    rig.subject.run();
    show("start after a stop", &rig, cpu(rig.subject.pid()));

    // This starts the kernel's count of the peak over.
    std::fs::write(format!("/proc/{}/clear_refs", rig.subject.pid()), "5").unwrap();
    let before = cpu(rig.subject.pid());
    rig.subject.write("profiles.toml", profiles.replace("illuminance > 0", "illuminance > 0.5"));
    rig.subject.signal(Signal::HUP);
    rig.subject.wait_for_log("reloaded");
    show("reload", &rig, cpu(rig.subject.pid()) - before);
}

fn tenfold() {
    compare([("100,000 profiles, 10,000 sensors", Plan { buildings: 10, ..Plan::USUAL })], 400_000);
    start(10);
}

fn soak() {
    let mut rig = Rig::new(Plan::USUAL);
    let after_a_million = |_| {
        rig.saturate(1_000_000);
        megabytes(memory(rig.subject.pid()).now)
    };
    println!("resident after each million: {}", [(); 10].map(after_a_million).join(", "));
    rig.check_nothing_lost();
}
