//! The built binary's `replay` and `check`.

use std::io::BufRead;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::common::building::{self, ROOMS, Reading};
use crate::common::timing::timed;
use crate::profiles_toml;

const ROWS: usize = 1_000_000;
const ROUNDS: usize = 5;

fn binary() -> Command {
    let other = std::env::var_os("EAVES_BINARY").map(|path| std::fs::canonicalize(path).unwrap());
    Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_eaves").into()))
}

/// The least CPU time, in seconds, of some runs of `eaves` with this configuration.
pub fn eaves(directory: &Path, config: &str, arguments: &[&str], rounds: usize) -> f64 {
    std::fs::write(directory.join("eaves.toml"), config).unwrap();
    let run = |_| {
        let mut command = binary();
        let mut child =
            command.args(arguments).current_dir(directory).stdout(Stdio::null()).spawn().unwrap();
        // The time of a process can be read for as long as it has ended and not been reaped.
        let (pid, options) = (
            rustix::process::Pid::from_child(&child),
            rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT,
        );
        rustix::process::waitid(rustix::process::WaitId::Pid(pid), options).unwrap();
        let times = std::fs::read_to_string(format!("/proc/{}/schedstat", child.id())).unwrap();
        assert!(child.wait().unwrap().success());
        times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
    };
    let began = Instant::now();
    (0..rounds)
        .take_while(|round| *round == 0 || began.elapsed().as_secs() < 15)
        .map(run)
        .fold(f64::INFINITY, f64::min)
}

fn record(path: &Path, readings: impl Iterator<Item = Reading>) {
    let time = |row: usize| {
        jiff::Timestamp::from_second(1_800_000_000 + row as i64 * 60 / i64::from(ROOMS)).unwrap()
    };
    let lines =
        readings.enumerate().map(|(row, reading)| reading.json(&time(row).to_string()) + "\n");
    std::fs::write(path, lines.collect::<String>()).unwrap();
}

/// Nanoseconds a row beyond the first thousand, which leaves out loading and the first raisings.
fn marginal(directory: &Path, config: &str, options: &[&str]) -> f64 {
    let [first, all] = ["first.jsonl", "all.jsonl"]
        .map(|file| eaves(directory, config, &[&["replay", file], options].concat(), ROUNDS));
    (all - first) * 1e9 / (ROWS - ROOMS as usize) as f64
}

pub fn replay_against_parsing() {
    #[derive(serde::Deserialize)]
    #[expect(dead_code, reason = "parsing is all that is measured")]
    struct Row {
        time: jiff::Timestamp,
        sensor: String,
        zone: String,
        temperature: f64,
        humidity: f64,
        co2: f64,
        rain_rate: f64,
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("all.jsonl");
    record(&path, building::readings(3).take(ROWS));
    let parse = || {
        let (mut file, mut line) = (
            std::io::BufReader::with_capacity(1 << 16, std::fs::File::open(&path).unwrap()),
            String::new(),
        );
        while file.read_line(&mut line).unwrap() > 0 {
            std::hint::black_box(serde_json::from_str::<Row>(&line).unwrap());
            line.clear();
        }
    };
    let floor = (0..ROUNDS).map(|_| timed(parse).1).min().unwrap().as_secs_f64();
    println!(
        "`eaves replay` of {ROWS} lines, loading included; serde_json takes {:.0} ns a line\n",
        floor * 1e9 / ROWS as f64
    );
    println!(
        "| profiles | notifications a line | ns a line | speed against serde_json |\n|---|---|---|---|"
    );
    for count in [10, 100, 1000, 10_000] {
        let seconds = eaves(
            directory.path(),
            &profiles_toml(count, |_| ""),
            &["replay", "all.jsonl"],
            ROUNDS,
        );
        let mut replay = binary();
        let mut child = replay
            .args(["replay", "all.jsonl"])
            .current_dir(&directory)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let sent = std::io::BufReader::new(child.stdout.take().unwrap()).split(b'\n').count();
        child.wait().unwrap();
        println!(
            "| {count} | {:.3} | {:.0} | {:.2} |",
            sent as f64 / ROWS as f64,
            seconds * 1e9 / ROWS as f64,
            floor / seconds
        );
    }
}

/// Every value wavers by hundredths, between the tenths on which the thresholds lie.
pub fn quiet_readings() {
    let directory = tempfile::tempdir().unwrap();
    let first: Vec<_> = building::readings(3).take(ROOMS as usize).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let wavering = first.iter().cycle().map(move |reading| Reading {
        values: reading.values.map(|value| value / 100 * 100 + rng.i64(1..10) * 10),
        ..*reading
    });
    record(&directory.path().join("first.jsonl"), wavering.clone().take(ROOMS as usize));
    record(&directory.path().join("all.jsonl"), wavering.take(ROWS));
    let [few, many] =
        [100, 100_000].map(|count| marginal(directory.path(), &profiles_toml(count, |_| ""), &[]));
    println!("A reading that crosses no bound, through `eaves replay`");
    println!("100 profiles: {few:.0} ns; 100,000 profiles: {many:.0} ns; ratio {:.2}", many / few);
}

pub fn loading() {
    let directory = tempfile::tempdir().unwrap();
    println!("`eaves check`\n\n| profiles | ms | µs each |\n|---|---|---|");
    for count in [100, 10_000, 100_000] {
        let seconds = eaves(directory.path(), &profiles_toml(count, |_| ""), &["check"], ROUNDS);
        println!("| {count} | {:.1} | {:.1} |", seconds * 1e3, seconds * 1e6 / count as f64);
    }
}
