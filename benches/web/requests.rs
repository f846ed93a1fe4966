//! Each request and each view, against the release binary with a year archived.

use std::fmt::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use crate::common::waiting::longest_wait;
use crate::http::{Page, Response, TOKEN};
use crate::rooms::{DRAFTS, profiles, rooms};
use crate::support::{Gateway, Line, free_port, wait_until};
use crate::year;

/// How often each room reports to the running gateway.
const ROUNDS: usize = 30;

const PATHS: [&str; 20] = [
    "/healthz",
    "/metrics",
    "/api/overview",
    "/api/sensors",
    "/api/sensors?q=floor-3",
    "/api/sensor?key=room-7",
    "/api/sensor?key=room-7&since=365d",
    "/api/alerts",
    "/api/alerts.csv",
    "/api/rooms",
    "/api/rooms?by=temperature",
    "/api/occupants",
    "/api/occupant?key=of-room-7",
    "/api/log",
    "/api/log?q=nowhere",
    "/api/sources",
    "/api/profiles",
    "/api/profiles?q=room-77+temperature",
    "/api/suggest?kind=zone&q=1",
    "/api/suggest?kind=occupant",
];

/// The CPU time of the gateway's loop, which is its first thread, and of all its threads.
fn cpu(pid: u32) -> [Duration; 2] {
    let of = |task: std::path::PathBuf| {
        let text = std::fs::read_to_string(task.join("schedstat")).unwrap_or_default();
        Duration::from_nanos(text.split(' ').next().unwrap().parse().unwrap_or(0))
    };
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    [of(format!("/proc/{pid}/task/{pid}").into()), tasks.map(|task| of(task.unwrap().path())).sum()]
}

fn time(gateway: &Gateway, name: &str, rounds: u32, request: impl Fn() -> Response) {
    let (before, mut bytes) = (cpu(gateway.pid()), 0);
    let once = |_| {
        let (began, response) = (Instant::now(), request());
        assert_eq!(response.status, 200, "{}", response.body);
        bytes = response.body.len();
        began.elapsed()
    };
    let mut walls: Vec<_> = (0..rounds).map(once).collect();
    walls.sort();
    let after = cpu(gateway.pid());
    let [in_loop, all] = [0, 1].map(|index| after[index].saturating_sub(before[index]) / rounds);
    let wall = walls[walls.len() / 2];
    // The least of three leaves out the scheduler's delays.
    let waits = [(); 3].map(|()| longest_wait(&gateway.path("state"), || drop(request())));
    let held = waits.into_iter().min().unwrap();
    println!("  {name:38} {wall:9.2?} {all:9.2?} {in_loop:9.2?} {held:9.2?} {bytes:8}");
}

pub fn run(sensors: usize) {
    let (mut rng, page) = (Rng::with_seed(7), Page { port: free_port() });
    let mut rooms = rooms(sensors, &mut rng);
    let tables = format!("[web]\nlisten = '127.0.0.1:{}'\n", page.port);
    let source = "[[source]]\nserial = 'port'\nformat = 'json'\n";
    let mut gateway = Gateway::new(&[&tables, source, &profiles(&rooms)].concat());
    let mut line = Line::at(&gateway.path("port"));
    year::store(&gateway.path("state"), &mut rooms, &mut rng);
    gateway.run();
    let source = || page.get("/api/overview").json()["sources"][0].clone();
    wait_until("the port is open", || source()["state"] == "connected");
    for _ in 0..ROUNDS {
        let mut lines = String::new();
        for room in &mut rooms {
            let [temperature, humidity, co2] = room.measure(&mut rng);
            let (sensor, zone, open) = (&room.sensor, &room.zone, room.open);
            let reading = json!({"sensor": sensor, "zone": zone, "open": open,
                "temperature": temperature, "humidity": humidity, "co2": co2});
            writeln!(lines, "{reading}").unwrap();
        }
        line.write(lines);
    }
    wait_until("all is read", || source()["readings"] == sensors * ROUNDS);
    wait_until("all is sent", || page.get("/api/overview").json()["mqtt"]["outbox"] == 0);

    let title = format!("{sensors} sensors, {} profiles", sensors * 10);
    println!("{title:40}    median       CPU   in loop      held    bytes");
    PATHS.iter().for_each(|path| time(&gateway, path, 20, || page.get(path)));
    let draft = |text| json!({"occupant": "of-room-7", "id": "draft", "text": text});
    time(&gateway, "/api/check", 40, || page.post("/api/check", &draft(DRAFTS[0].1)));
    for (name, text) in DRAFTS {
        time(&gateway, &format!("/api/preview, a {name}"), 5, || {
            page.post("/api/preview", &draft(text))
        });
    }
    let mut node = Command::new("node");
    node.arg("drawing.js").current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/web/browser"));
    node.env("PAGE", format!("http://127.0.0.1:{}/", page.port)).env("TOKEN", TOKEN);
    assert!(node.status().unwrap().success());
}
