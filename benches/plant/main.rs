//! A plant of 10,000 points on 100 devices, polled every 10 s, with 2,000 profiles that compute,
//! beside clients on bacpypes3 and pymodbus that only read the same points.
//!
//! `cargo bench --bench plant` runs in a network namespace, with the Python of tests/buses.
//! `EAVES_BINARY=PATH` measures another build of eaves.
#![allow(clippy::unwrap_used)]

mod devices;
#[path = "../../tests/buses/network.rs"]
#[expect(dead_code, reason = "a benchmark has no tests to isolate")]
mod network;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::fmt::Write;
use std::io::{self, Read};
use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use devices::Controller;
use network::Python;
use rustix::time::{ClockId, clock_gettime};
use support::{Gateway, cpu, memory, wait_until};

const BUSES: [&str; 2] = ["bacnet", "modbus"];
const POLL: Duration = Duration::from_secs(10);
/// A minute, so that each part of the gateway that saves or sweeps does so once.
const POLLS: u32 = 6;
/// Each library, with how many devices it reads. bacpypes3 needs longer than a poll for them all.
const CLIENTS: [(&str, &str, u32); 2] = [("bacnet", "bacpypes3", 10), ("modbus", "pymodbus", 100)];
/// How many devices each gateway has, and whether it has profiles.
const SITES: [(u8, bool); 3] = [(100, true), (10, true), (100, false)];

fn run(config: &str, points: &str) -> Gateway {
    let mut gateway = Gateway::new(config);
    gateway.write("points.csv", points);
    let other = std::env::var_os("EAVES_BINARY").map(|path| std::fs::canonicalize(path).unwrap());
    let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_eaves").into()));
    command.arg("run").current_dir(gateway.directory());
    gateway.run_with(command);
    gateway
}

/// Each device has ten sensors with ten attributes, and each sensor two profiles. Without profiles
/// there is no archive either, which leaves the work that the Python clients do.
fn plant(bus: &str, devices: u8, has_profiles: bool) -> Gateway {
    let mut config = String::from_iter((0..10).map(|n| format!("[attribute.t{n}]\nunit = '°C'\n")));
    let mut points = match bus {
        "bacnet" => "bacnet,object,sensor,attribute\n".to_owned(),
        _ => String::new(),
    };
    for device in 1..=devices {
        let place = |point: u8| {
            format!("sensor = 'd{device}-{}', attribute = 't{}'", point / 10, point % 10)
        };
        config += "[[source]]\npoll = '10s'\n";
        if bus == "bacnet" {
            writeln!(
                config,
                "bacnet = {device}\nhost = '127.0.1.{device}'\ncov = false\npoints = 'points.csv'"
            )
            .unwrap();
            points.extend(
                (0..100).map(|n| format!("{device},ai{n},d{device}-{},t{}\n", n / 10, n % 10)),
            );
        } else {
            let list = Vec::from_iter(
                (0..100).map(|n| format!("{{ register = {n}, scale = 0.1, {} }}", place(n))),
            );
            writeln!(config, "modbus = '127.0.1.{device}'\npoints = [{}]", list.join(",\n"))
                .unwrap();
        }
        for sensor in (0..10).filter(|_| has_profiles) {
            for (name, when) in [("warm", "mean(t0, 10m) > 26"), ("spread", "t1 - t2 > 5")] {
                let scope = format!("d{device}-{sensor}");
                writeln!(config, "[[profile]]\noccupant = 'caretaker'\nid = '{name}-{scope}'\nsensor = '{scope}'\nwhen = '{when}'").unwrap();
            }
        }
    }
    run(&(config + if has_profiles { "" } else { "[archive]\nkeep = '0s'" }), &points)
}

fn readings(gateway: &Gateway) -> u64 {
    let status: serde_json::Value =
        serde_json::from_slice(&gateway.output(&["status", "--json"]).stdout).unwrap();
    status["sources"].as_array().unwrap().iter().map(|it| it["readings"].as_u64().unwrap()).sum()
}

/// The CPU time of a thread that only sends the plant's Modbus requests and takes their replies.
fn bare_modbus_client() -> Duration {
    let connect = |device| TcpStream::connect(format!("127.0.1.{device}:502")).unwrap();
    let streams = Vec::from_iter((1..=100).map(connect));
    let spent = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let started = spent();
    for _ in 0..POLLS {
        let request = [0, 1, 0, 0, 0, 6, 1, 3, 0, 0, 0, 100];
        streams.iter().for_each(|mut it| io::Write::write_all(&mut it, &request).unwrap());
        streams.iter().for_each(|mut it| it.read_exact(&mut [0; 209]).unwrap());
        sleep(POLL);
    }
    spent() - started
}

/// From a notification's datagram to the subscriber, beside a write and sync of one page.
fn change_of_value() {
    let controller = Controller::start(200);
    let source =
        "[[source]]\nbacnet = 200\nhost = '127.0.1.200'\npoll = '1h'\npoints = 'points.csv'";
    let profile =
        "[[profile]]\noccupant = 'ada'\nid = 'hot'\nsensor = 's'\nwhen = 'temperature > 30'";
    let gateway =
        run(&format!("{source}\n{profile}"), "object,sensor,attribute\nai0,s,temperature\n");
    let client = gateway.client(&["eaves/notify/#"]);
    wait_until("the gateway has subscribed", || controller.has_subscriber());
    let file = std::fs::File::create(gateway.path("page")).unwrap();
    let timed = |work: &dyn Fn(u32)| {
        let mut times = Vec::from_iter((0..100).map(|turn| {
            sleep(Duration::from_millis(10));
            let started = Instant::now();
            work(turn);
            started.elapsed()
        }));
        times.sort();
        format!("{:.2?} at the median, {:.2?} at 95 %", times[50], times[95])
    };
    let told = timed(&|turn| {
        controller.change(if turn % 2 == 0 { 35.0 } else { 20.0 });
        client.next();
    });
    let synced = timed(&|_| {
        std::os::unix::fs::FileExt::write_all_at(&file, &[1; 4096], 0).unwrap();
        file.sync_data().unwrap();
    });
    println!("\nA change of value reaches a subscriber in {told}. Syncing a page takes {synced}.");
}

fn main() {
    if let Some(mut inside) = network::in_namespace() {
        return assert!(inside.status().unwrap().success());
    }
    support::allow_many_sockets();
    let _controllers = Vec::from_iter((1..=100).map(Controller::start));
    (1..=100).for_each(devices::start_modbus);
    let sites = Vec::from_iter(BUSES.into_iter().flat_map(|bus| {
        SITES.map(|(devices, has_profiles)| {
            (bus, devices, has_profiles, plant(bus, devices, has_profiles))
        })
    }));
    for (_, devices, _, gateway) in &sites {
        wait_until("all points have been read", || readings(gateway) >= u64::from(*devices) * 10);
    }
    let clients = CLIENTS.map(|(bus, _, devices)| {
        Python::start("benches/plant/clients.py", &[bus, &devices.to_string()])
    });
    sleep(Duration::from_secs(2));
    let clients = clients.map(|mut it| std::thread::spawn(move || it.tell(&POLLS.to_string())));
    let bare = std::thread::spawn(bare_modbus_client);
    let before = Vec::from_iter(sites.iter().map(|site| (readings(&site.3), cpu(site.3.pid()))));
    sleep(POLL * POLLS);
    let after = Vec::from_iter(sites.iter().map(|site| cpu(site.3.pid())));
    println!(
        "| Bus | Reader | Points | CPU a point | Memory | At most |\n|---|---|--:|--:|--:|--:|"
    );
    for (((bus, devices, has_profiles, gateway), (read, before)), after) in
        sites.iter().zip(before).zip(after)
    {
        let (points, memory) = (u32::from(*devices) * 100, memory(gateway.pid()));
        assert!((readings(gateway) - read) * 10 >= u64::from(points * POLLS), "polls were missed");
        let reader = if *has_profiles { "eaves" } else { "eaves, without profiles and archive" };
        let [now, peak] = [memory.now, memory.peak].map(|it| it as f64 / 1e6);
        println!(
            "| {bus} | {reader} | {points} | {:.2?} | {now:.1} MB | {peak:.1} MB |",
            (after - before) / (points * POLLS)
        );
    }
    drop(sites);
    for ((bus, library, devices), client) in CLIENTS.into_iter().zip(clients) {
        let micros: f64 = client.join().unwrap().parse().unwrap();
        println!("| {bus} | {library} | {} | {micros:.2}µs | | |", devices * 100);
    }
    let bare = bare.join().unwrap() / (10_000 * POLLS);
    println!("| modbus | the system calls alone | 10000 | {bare:.2?} | | |");
    change_of_value();
}
