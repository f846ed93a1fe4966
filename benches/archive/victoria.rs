//! A VictoriaMetrics of its own, on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::support::{self, Process, free_port, wait_until};

pub struct Victoria {
    process: Process,
    port: u16,
    directory: TempDir,
}

/// The bytes of all files within a folder.
pub fn bytes_in(folder: &Path) -> u64 {
    let of = |path: &Path| {
        if path.is_dir() { bytes_in(path) } else { path.metadata().map_or(0, |it| it.len()) }
    };
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| of(&entry.path())).sum()
}

impl Victoria {
    pub fn start() -> Victoria {
        let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut command = Command::new("victoria-metrics");
        command.arg(format!("-storageDataPath={}", directory.path().display()));
        command.arg(format!("-httpListenAddr=127.0.0.1:{port}")).arg("-retentionPeriod=20y");
        let child = command.stderr(Stdio::null()).spawn().expect("victoria-metrics is installed");
        wait_until("VictoriaMetrics listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Victoria { process: Process(child), port, directory }
    }

    pub fn post(&self, path: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(stream, "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(body.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer[9..].starts_with('2'), "{answer}");
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// Imports CSV without a header, and waits until it has so many values in all.
    pub fn import(&self, format: &str, csv: &str, values: usize) {
        self.post(&format!("/api/v1/import/csv?format={format}"), csv);
        wait_until("VictoriaMetrics has the values", || {
            self.post("/internal/force_flush", "");
            let metrics = self.post("/metrics", "");
            let counts = metrics.lines().filter(|line| line.starts_with("vm_rows{type=\"storage/"));
            let count = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<usize>().unwrap();
            let has_all = counts.map(count).sum::<usize>() >= values;
            // Asking costs it CPU time too.
            std::thread::sleep(Duration::from_millis(if has_all { 0 } else { 300 }));
            has_all
        });
    }

    pub fn cpu(&self) -> Duration {
        support::cpu(self.process.0.id())
    }

    /// Of its values and their times, once it has merged them as well as it can, without its index.
    pub fn bytes(&self) -> u64 {
        self.post("/internal/force_merge", "");
        let mut sizes = Vec::new();
        wait_until("its size has settled", || {
            std::thread::sleep(Duration::from_millis(500));
            sizes.push(bytes_in(&self.directory.path().join("data")));
            matches!(sizes[..], [.., a, b, c] if a == b && b == c)
        });
        sizes[sizes.len() - 1]
    }
}
