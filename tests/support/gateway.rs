//! The built binary in a directory of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use tempfile::TempDir;

use super::{Client, Process, Signal, free_port, wait_until};

/// The binary, or the other build that `EAVES_BINARY` names, ready for arguments.
pub fn eaves() -> Command {
    let other = std::env::var_os("EAVES_BINARY").map(|path| fs::canonicalize(path).unwrap());
    let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_eaves").into()));
    command.stdin(Stdio::null());
    command
}

/// Stopped when dropped; prints its log if the test has failed.
pub struct Gateway {
    process: Option<Process>,
    directory: TempDir,
    /// Of the embedded broker, where the configuration leaves that to the test.
    pub port: u16,
}

impl Gateway {
    /// Writes `eaves.toml`, and starts nothing yet. Without `[gateway]`, the id is `north` and the
    /// state is in `state`. Without `[broker]` or a `url` under `[mqtt]`, the embedded broker gets
    /// a free port. `{port}` stands for that port.
    pub fn new(config: &str) -> Gateway {
        let directory = tempfile::tempdir().unwrap();
        let gateway = Gateway { process: None, directory, port: free_port() };
        gateway.configure(config);
        gateway
    }

    /// Runs the gateway, and waits until it is ready for readings.
    pub fn start(config: &str) -> Gateway {
        let mut gateway = Gateway::new(config);
        gateway.run();
        gateway
    }

    /// Replaces `eaves.toml`, with the additions of [`Gateway::new`].
    pub fn configure(&self, config: &str) {
        let mut config = config.to_owned();
        if !config.contains("[gateway]") {
            config += "\n[gateway]\nid = \"north\"\nstate_dir = \"state\"\n";
        }
        // The page's token is known to the tests, as if an earlier start had made it.
        if config.contains("[web]") {
            self.write("state/web-token", "0123456789abcdef\n");
        }
        let mqtt = config.split("[mqtt]").nth(1).and_then(|rest| rest.split("\n[").next());
        if !config.contains("[broker]") && !mqtt.is_some_and(|table| table.contains("url")) {
            config += "\n[broker]\nlisten = \"127.0.0.1:{port}\"\n";
        }
        self.write("eaves.toml", config.replace("{port}", &self.port.to_string()));
    }

    /// Starts `eaves run`, again after a stop or a kill, and waits until it is ready.
    pub fn run(&mut self) {
        self.run_with(self.command(&["run"]));
    }

    /// The same for a command that was adjusted, with an environment for example.
    pub fn run_with(&mut self, command: Command) {
        let earlier = self.log().len();
        self.spawn(command);
        wait_until("the gateway is ready", || {
            assert!(self.is_running(), "the gateway has exited");
            let log = self.log();
            ["broker is listening", "connected to mqtt"].iter().any(|m| log[earlier..].contains(m))
        });
    }

    /// Runs the gateway with its wall clock shifted by what the file `offset` says, as in `+1h`.
    pub fn run_with_false_clock(&mut self) {
        let library =
            glob::glob("/usr/lib/*/faketime/libfaketimeMT.so.1").unwrap().flatten().next();
        let mut command = self.command(&["run"]);
        command.env("LD_PRELOAD", library.expect("libfaketime must be installed"));
        command.env("FAKETIME_TIMESTAMP_FILE", self.path("offset"));
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        self.run_with(command);
    }

    /// Starts a command as the gateway's process, and does not wait.
    pub fn spawn(&mut self, mut command: Command) {
        let append =
            |name| File::options().create(true).append(true).open(self.path(name)).unwrap();
        command.stdout(append("stdout")).stderr(append("stderr"));
        self.process = Some(Process(command.spawn().unwrap()));
    }

    /// `eaves` with these arguments, in the gateway's directory.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = eaves();
        command.args(arguments).current_dir(self.directory());
        command
    }

    /// Runs another command to its end, such as `status`.
    pub fn output(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn printed(&self, arguments: &[&str]) -> String {
        let output = self.output(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// What `eaves status --json` prints.
    #[track_caller]
    pub fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.printed(&["status", "--json"])).unwrap()
    }

    /// A client of the embedded broker.
    pub fn client(&self, subscriptions: &[&str]) -> Client {
        Client::connect(self.port, subscriptions)
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory().join(name)
    }

    /// Writes a file in one step, with the directories that it needs.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(".draft"), contents).unwrap();
        fs::rename(self.path(".draft"), self.path(name)).unwrap();
    }

    /// Standard error of every run so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("stderr")).unwrap_or_default()).into_owned()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.path("stdout")).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log has {text:?}"), || self.log().contains(text));
    }

    /// Runs it so that it survives [`Gateway::fill_disk`].
    pub fn run_on_a_small_disk(&mut self) {
        let mut command = Command::new("sh");
        command.args(["-c", "trap '' XFSZ; exec \"$0\" run", env!("CARGO_BIN_EXE_eaves")]);
        command.current_dir(self.directory());
        self.run_with(command);
    }

    /// Makes writes past the first page of any file fail, which is how a full disk looks to one
    /// process, or lets them succeed again.
    pub fn fill_disk(&self, is_full: bool) {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};
        let limit = Rlimit { current: is_full.then_some(4096), maximum: None };
        prlimit(Pid::from_raw(self.pid().cast_signed()), Resource::Fsize, limit).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| process.0.try_wait().unwrap().is_none())
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    /// Waits until the process ends by itself.
    pub fn wait(&mut self) -> ExitStatus {
        self.process.take().unwrap().wait()
    }

    /// Sends SIGTERM and waits.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        self.process = None;
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the gateway's log ---\n{}", self.log());
        }
    }
}
