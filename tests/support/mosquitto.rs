//! A Mosquitto of the test's own, on loopback.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Client, Process, Signal, free_port, wait_until};

pub struct Mosquitto {
    process: Option<Process>,
    directory: TempDir,
    pub port: u16,
}

impl Mosquitto {
    /// Open to anyone, and keeps sessions across [`Mosquitto::stop`].
    pub fn start() -> Mosquitto {
        Mosquitto::start_with("allow_anonymous true\nmax_queued_messages 0")
    }

    /// With these lines after its `listener`.
    pub fn start_with(lines: &str) -> Mosquitto {
        let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut mosquitto = Mosquitto { process: None, directory, port };
        // `user` counts only for root, whom Mosquitto would otherwise lock out of its directory.
        let config = format!(
            "user root\nset_tcp_nodelay true\npersistence true\npersistence_location {}/\n\
             listener {port} 127.0.0.1\n{lines}\n",
            mosquitto.directory.path().display()
        );
        fs::write(mosquitto.path("mosquitto.conf"), config).unwrap();
        mosquitto.run();
        mosquitto
    }

    /// Starts it again after a stop or a kill, on the same port.
    pub fn run(&mut self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let installed = "/usr/sbin/mosquitto";
        let program = if fs::exists(installed).unwrap() { installed } else { "mosquitto" };
        let child =
            Command::new(program).arg("-c").arg(self.path("mosquitto.conf")).stderr(log).spawn();
        let process = self.process.insert(Process(child.expect("mosquitto must be installed")));
        wait_until("Mosquitto listens", || {
            assert!(process.0.try_wait().unwrap().is_none(), "Mosquitto has exited");
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    /// Stops it cleanly, so that it saves its sessions.
    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        process.wait();
    }

    /// Kills it, and deletes its sessions and retained messages.
    pub fn kill(&mut self) {
        self.process = None;
        fs::remove_file(self.path("mosquitto.db")).ok();
    }

    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// The lines of a configuration that uses this broker.
    pub fn mqtt_table(&self) -> String {
        format!("\n[mqtt]\nurl = \"{}\"\n", self.url())
    }

    pub fn client(&self, subscriptions: &[&str]) -> Client {
        Client::connect(self.port, subscriptions)
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            eprintln!("--- Mosquitto's log ---\n{log}");
        }
    }
}
