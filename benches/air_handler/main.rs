//! A measured air handler through twelve fault rules, in `eaves replay` and in open-fdd's pandas
//! engine. It fails unless both mark the same rows, and prints what each took.
//!
//! ```sh
//! AIR_HANDLER=MZVAV-2-1.csv OPEN_FDD_PYTHON=venv/bin/python cargo bench --bench air_handler
//! ```
//! `AIR_HANDLER` is that file of LBNL's data sets for fault detection, and that Python has
//! `open-fdd[oracle]` 4.4.9. `EAVES_BINARY=PATH` measures another build of eaves.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::process::{Command, Stdio};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/air_handler");
const RUNS: usize = 5;

/// For each rule, the rows that it marks, as minutes since 1970.
type Marks = BTreeMap<String, BTreeSet<i64>>;

struct Run {
    output: String,
    cpu_seconds: f64,
    peak_megabytes: f64,
}

fn main() {
    let [Some(data), Some(python)] = ["AIR_HANDLER", "OPEN_FDD_PYTHON"].map(std::env::var_os)
    else {
        return println!("Set AIR_HANDLER and OPEN_FDD_PYTHON; see benches/air_handler/main.rs.");
    };
    let eaves = std::env::var_os("EAVES_BINARY").unwrap_or(env!("CARGO_BIN_EXE_eaves").into());
    let replay = |config: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        run(Command::new(&eaves)
            .args(["--log", "error", "replay", "-c"])
            .arg(file.path())
            .arg(&data))
    };
    let config = include_str!("eaves.toml");
    let ours = median(|| replay(config));
    let theirs = median(|| run(Command::new(&python).arg(format!("{HERE}/peer.py")).arg(&data)));

    let at_once = replay(&config.replace("for = \"29m\"", ""));
    for (kind, output) in [("raw", &at_once.output), ("alarm", &ours.output)] {
        let (found, expected) = (marks_of_eaves(output), marks_of_peer(&theirs.output, kind));
        assert!(!expected.is_empty(), "open-fdd marks no {kind} row");
        assert_eq!(found, expected, "{kind} rows");
        let counts = found.iter().map(|(rule, rows)| format!("{rule} {}", rows.len()));
        println!("Both mark the same {kind} rows: {}.", Vec::from_iter(counts).join(", "));
    }

    let (_, after_imports) = theirs.output.trim().rsplit_once(' ').unwrap();
    println!("\n| | CPU, ms | Peak memory, MB |\n|---|---|---|");
    for (name, it) in [("eaves", &ours), ("open-fdd", &theirs)] {
        println!("| {name} | {:.0} | {:.1} |", it.cpu_seconds * 1e3, it.peak_megabytes);
    }
    println!(
        "| open-fdd, after its imports | {:.0} | |",
        after_imports.parse::<f64>().unwrap() * 1e3
    );
    let cpu = theirs.cpu_seconds / ours.cpu_seconds;
    println!(
        "| open-fdd / eaves | {cpu:.1} | {:.1} |",
        theirs.peak_megabytes / ours.peak_megabytes
    );
}

fn median(run: impl FnMut() -> Run) -> Run {
    let mut runs = Vec::from_iter(std::iter::repeat_with(run).take(RUNS));
    runs.sort_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
    runs.swap_remove(RUNS / 2)
}

#[allow(unsafe_code, reason = "only wait4 tells the peak memory of a process that has ended")]
#[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
fn run(command: &mut Command) -> Run {
    let (mut child, mut output) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
    child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    let mut status = -1;
    // SAFETY: all zeros are a valid `rusage`, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Run { output, cpu_seconds, peak_megabytes: usage.ru_maxrss as f64 / 1024.0 }
}

/// The rows from each raising up to its ending.
fn marks_of_eaves(notifications: &str) -> Marks {
    let (mut marks, mut raised) = (Marks::new(), BTreeMap::new());
    for line in notifications.lines() {
        let told: serde_json::Value = serde_json::from_str(line).unwrap();
        let [rule, kind, time] = ["profile", "kind", "time"].map(|key| told[key].as_str().unwrap());
        let minute = time.parse::<jiff::Timestamp>().unwrap().as_second() / 60;
        if kind == "raised" {
            raised.insert(rule.to_owned(), minute);
        } else {
            marks.entry(rule.to_owned()).or_default().extend(raised.remove(rule).unwrap()..minute);
        }
    }
    assert!(raised.is_empty(), "still raised at the end: {raised:?}");
    marks.retain(|_, rows| !rows.is_empty());
    marks
}

fn marks_of_peer(output: &str, kind: &str) -> Marks {
    let of_line = |line: &str| {
        let (rule, rows) = line.split_once(&format!(" {kind} "))?;
        Some((rule.to_owned(), rows.split(' ').map(|row| row.parse().unwrap()).collect()))
    };
    output.lines().filter_map(of_line).collect()
}
