//! A residence on the embedded broker, beside the same gateway with Mosquitto.
//!
//! It has 1,000 rooms with a thermometer each, read once a minute through one bridge with QoS 1.
//! Each of its 1,000 occupants has an account, ten profiles and a persistent QoS 1 session on their
//! notifications and states, and half of them are away. The page is on. A storm is one reading
//! that raises every profile. With Mosquitto, each figure is the sum of both processes.
//!
//! `cargo bench --bench residence` runs `residence`; name other sections after `--`.
//! `EAVES_BINARY=PATH` measures another build of eaves. It needs Linux and Mosquitto.

#![allow(clippy::unwrap_used)]

mod phones;
mod site;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::f64::consts::TAU;
use std::thread::sleep;
use std::time::{Duration, Instant};

use site::{Broker, OUTDOORS, PROFILES, Site, occupant};
use support::{Logins, Peer, allow_many_sockets};

const SECTIONS: [(&str, fn()); 5] = [
    ("residence", || compare(|broker| residence(broker, 1000))),
    ("threefold", || compare(|broker| residence(broker, 3000))),
    ("passwords", chosen_passwords),
    ("day", || day(1000)),
    ("tenfold-day", || day(10_000)),
];
/// Between two readings of 1,000 a minute.
const READING_INTERVAL: Duration = Duration::from_millis(60);
/// States are published once a second, and belong to the cost of what raised them.
const AFTERMATH: Duration = Duration::from_millis(1500);
/// The gateway looks for freed memory every five seconds, in rounds that are up to two apart.
const TRIM_INTERVAL: Duration = Duration::from_secs(7);

/// What was measured, and the figure.
type Rows = Vec<(String, String)>;

fn main() {
    allow_many_sockets();
    let mut words: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    words.extend(words.is_empty().then(|| "residence".to_owned()));
    for word in words {
        let section = SECTIONS.iter().find(|(name, _)| *name == word);
        let (name, run) = section.unwrap_or_else(|| panic!("try {:?}", SECTIONS.map(|it| it.0)));
        println!("\n## {name}");
        run();
    }
}

fn compare(measure: fn(Broker) -> Rows) {
    println!("| | Embedded broker | With Mosquitto |\n|---|---|---|");
    let [embedded, mosquitto] = [Broker::Embedded, Broker::Mosquitto].map(measure);
    for ((what, ours), (_, theirs)) in embedded.iter().zip(mosquitto) {
        println!("| {what} | {ours} | {theirs} |");
    }
}

fn residence(broker: Broker, occupants: usize) -> Rows {
    let (mut site, mut rows) = (Site::start(broker, occupants, Logins::generated()), Rows::new());
    let mut row = |what: &str, figure: String| rows.push((what.to_owned(), figure));
    sleep(AFTERMATH);
    let alone = site.resident_bytes();
    site.subscribe(0..occupants);
    let kilobytes = site.resident_bytes().saturating_sub(alone) as f64 / 1e3 / occupants as f64;
    row("Memory of a connected session", format!("{kilobytes:.1} KB"));

    site.phones.keep(occupants / 2);
    let readings = (TRIM_INTERVAL.as_millis() / READING_INTERVAL.as_millis()) as usize;
    let cpu = site.cpu_of(|site| calm(site, readings, READING_INTERVAL));
    row("CPU a reading, at 17 a second", micros(cpu, readings));
    row("Delay from reading to subscriber", delays(&mut site));
    row("Resident memory", megabytes(site.resident_bytes()));

    let count = occupants * PROFILES;
    row(&format!("Storm of {count}, half away"), storm(&mut site, 1, occupants / 2));
    row("Peak memory", megabytes(site.peak_bytes()));
    sleep(TRIM_INTERVAL - AFTERMATH);
    row("Resident memory after it", megabytes(site.resident_bytes()));
    row("CPU a QoS 1 reading, in a flood", flood(&mut site));

    // The absent half is owed a raising and an ending of each profile.
    site.subscribe(occupants / 2..occupants);
    site.phones.receive(count);
    for sensors in [1, OUTDOORS] {
        let what = format!("Storm of {}, all present", sensors * count);
        row(&what, storm(&mut site, sensors, occupants));
    }

    site.phones.keep(0);
    let began = site.restart_broker();
    let logins = (0..occupants).map(|room| site.logins.connect(&occupant(room))).collect();
    let admitted = site.phones.log_in(site.port(), logins, Duration::from_secs(60));
    row("All back in, from a start", logged_in(&admitted, began));
    rows
}

/// Raises and clears every profile on so many outdoor sensors, and gives the mean of the two.
fn storm(site: &mut Site, sensors: usize, present: usize) -> String {
    let mut time = Duration::ZERO;
    let cpu = site.cpu_of(|site| {
        for temperature in [40.0, 21.0] {
            let began = Instant::now();
            site.report_all((0..sensors).map(|n| (format!("outdoor-{n}"), temperature)));
            time += site.phones.receive(sensors * present * PROFILES) - began;
            sleep(AFTERMATH);
        }
    });
    assert_eq!(site.phones.drain(), 0, "a notification came twice");
    let each = micros(cpu / 2, sensors * site.occupants * PROFILES);
    format!(
        "{} ms of CPU, {each} each; delivered in {} ms",
        cpu.as_millis() / 2,
        time.as_millis() / 2
    )
}

/// Readings at the residence's pace that cross no bound.
fn calm(site: &mut Site, readings: usize, interval: Duration) {
    let began = Instant::now();
    for n in 0..readings {
        site.report(&format!("room-{}", n % site.occupants), 20.0 + (n % 17) as f64 / 10.0);
        sleep((began + interval * (n as u32 + 1)).saturating_duration_since(Instant::now()));
    }
}

fn delays(site: &mut Site) -> String {
    let probe = |(room, temperature)| {
        sleep(READING_INTERVAL);
        let began = Instant::now();
        site.report(&format!("room-{room}"), temperature);
        site.phones.receive(1) - began
    };
    let mut delays: Vec<_> =
        (1..=25).flat_map(|room| [(room, 24.2), (room, 21.0)]).map(probe).collect();
    delays.sort_unstable();
    let [median, worst] = [25, 49].map(|rank| delays[rank].as_secs_f64() * 1e3);
    format!("median {median:.1} ms, worst of 50 {worst:.1} ms")
}

fn flood(site: &mut Site) -> String {
    let (count, rooms) = (50_000, site.occupants - 100);
    let readings =
        (0..count).map(|n| (format!("room-{}", 100 + n % rooms), 20.0 + (n % 17) as f64 / 10.0));
    let cpu = site.cpu_of(|site| {
        // The last one notifies, which shows that the gateway has taken the others.
        site.report_all(readings.chain([("room-0".to_owned(), 24.2)]));
        site.phones.receive(1);
    });
    micros(cpu, count)
}

/// 400 clients with chosen passwords dial at once, and again after each second without an answer.
fn chosen_passwords() {
    let site = Site::start(Broker::Embedded, 400, Logins::chosen(210_000));
    let logins = (0..400).map(|room| site.logins.connect(&occupant(room))).collect();
    let (port, bridge, began) = (site.port(), site.bridge_login.connect("meter"), Instant::now());
    let device = std::thread::spawn(move || {
        sleep(Duration::from_secs(3));
        let began = Instant::now();
        Peer::connect(port, bridge);
        began.elapsed()
    });
    println!("{}", logged_in(&site.phones.log_in(port, logins, Duration::from_secs(180)), began));
    match device.join() {
        Ok(wait) => {
            println!("a device that dialled meanwhile waited {:.1} ms", wait.as_secs_f64() * 1e3)
        }
        Err(_) => println!("a device that dialled meanwhile did not get in"),
    }
}

/// The bytes that a day writes to the disk, in two parts. It takes six minutes. The archive's
/// journal is among them, but not its folds, which `cargo bench --bench archive -- day` counts.
fn day(rooms: usize) {
    let mut site = Site::start(Broker::Embedded, rooms, Logins::generated());
    site.subscribe(0..rooms);
    site.phones.keep(rooms / 2);
    // Each room swings by 5 K a day, around a mean and with a phase of its own. Every twentieth
    // minute is played, each reading by itself, so that commits are as many as in a real day.
    let play = |site: &mut Site, minute: usize| {
        for room in 0..rooms {
            let phase = TAU * (minute as f64 / 1440.0 + (room * 37 % 100) as f64 / 100.0);
            site.report(
                &format!("room-{room}"),
                21.5 + (room % 21) as f64 / 10.0 + 2.5 * phase.sin(),
            );
        }
    };
    play(&mut site, 0);
    sleep(AFTERMATH);
    let (before, _) = (site.written_bytes(), site.phones.drain());
    (1..=72).for_each(|step| play(&mut site, 20 * step));
    sleep(AFTERMATH);
    let (alerts, told) = (site.written_bytes() - before, site.phones.drain());
    println!("a day's alerts: {} for {told} notifications to the present half", megabytes(alerts));

    // Exact values are saved every five minutes, so five minutes at the real pace hold one save.
    site.report_all((0..rooms).map(|room| (format!("room-{room}"), 20.0)));
    sleep(AFTERMATH);
    let before = site.written_bytes();
    calm(&mut site, 5 * rooms, Duration::from_secs(60) / rooms as u32);
    let periodic = (site.written_bytes() - before) * 288;
    println!("a day's periodic saves: {}, from five minutes", megabytes(periodic));
    println!("a day: {}", megabytes(alerts + periodic));
}

fn logged_in(admitted: &[Instant], began: Instant) -> String {
    let last = admitted.iter().max().map_or(Duration::ZERO, |last| *last - began);
    format!("{} clients in {:.2} s", admitted.len(), last.as_secs_f64())
}

fn micros(cpu: Duration, count: usize) -> String {
    format!("{:.1} µs", cpu.as_secs_f64() * 1e6 / count as f64)
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
