//! The memory that `replay` takes for a small file and for one of a gigabyte.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::Gateway;

const PROFILE: &str = "[[profile]]\nid = 'warm'\noccupant = 'ada'\nwhen = 'temperature > 24'";

/// A thousand rooms that report once a minute, in order of time.
fn record(file: File, megabytes: usize) {
    let (mut out, mut line, mut bytes) = (BufWriter::new(file), Vec::new(), 0);
    writeln!(out, "time,sensor,temperature,humidity").unwrap();
    for row in 0_u64.. {
        let (minute, room) = (row / 1000, row % 1000);
        let (time, tenths) = (1_700_000_000 + 60 * minute, 150 + (minute / 9 + room) % 100);
        line.clear();
        writeln!(line, "{time},room-{room},{}.{},{}", tenths / 10, tenths % 10, 30 + room % 40)
            .unwrap();
        out.write_all(&line).unwrap();
        bytes += line.len();
        if bytes >= megabytes * 1_000_000 {
            return;
        }
    }
}

/// `None` once the process has ended.
fn peak_kilobytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

pub fn run() {
    println!("\nA replay");
    for megabytes in [10, 1000] {
        let gateway = Gateway::new(PROFILE);
        record(File::create(gateway.path("rooms.csv")).unwrap(), megabytes);
        let mut command = gateway.command(&["replay", "--summary", "rooms.csv"]);
        let (began, mut peak) = (Instant::now(), 0);
        let mut replay = command.stdout(Stdio::null()).spawn().unwrap();
        while let Some(kilobytes) = peak_kilobytes(replay.id()) {
            peak = kilobytes;
            std::thread::sleep(Duration::from_millis(2));
        }
        assert!(replay.wait().unwrap().success());
        let (peak, time) = (peak as f64 * 1.024e-3, began.elapsed());
        println!("  of {megabytes:4} MB takes {peak:.1} MB of memory and {time:.1?}");
    }
}
