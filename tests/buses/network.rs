//! A network namespace that has only loopback, and the Python programs that play devices in it.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use crate::support::Process;

const INSIDE: &str = "EAVES_TEST_IS_ISOLATED";

/// The same program again, in a namespace of its own, unless this is that run. No broadcast can
/// leave from there, and every port is free.
pub fn in_namespace() -> Option<Command> {
    if std::env::var_os(INSIDE).is_some() {
        return None;
    }
    let set_up = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo src 127.0.0.1";
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        &format!("{set_up} && exec \"$@\""),
        "sh",
    ]);
    command.arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    Some(command)
}

/// Runs the body of the present test in a namespace.
pub fn isolated(test: impl FnOnce()) {
    let Some(mut command) = in_namespace() else { return test() };
    let name = std::thread::current().name().unwrap().to_owned();
    let run = command.args([&name, "--exact", "--include-ignored"]).output().unwrap();
    let [out, errors] =
        [run.stdout, run.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(run.status.success() && out.contains(" 1 passed"), "{out}{errors}");
}

/// A program that takes a line at a time, and answers each with one.
pub struct Python {
    pub process: Process,
    answers: BufReader<ChildStdout>,
}

impl Python {
    /// `script` is a path in the project. Returns once it is ready.
    pub fn start(script: &str, arguments: &[&str]) -> Python {
        let root = env!("CARGO_MANIFEST_DIR");
        let python =
            std::env::var("BUS_PYTHON").unwrap_or(format!("{root}/target/bus-peers/bin/python"));
        let mut command = Command::new(python);
        command.arg(format!("{root}/{script}")).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut python = Python { process: Process(child), answers };
        assert_eq!(python.answer(), "ready");
        python
    }

    pub fn tell(&mut self, line: &str) -> String {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.answer()
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        assert!(self.answers.read_line(&mut line).unwrap() > 0, "the peer has ended");
        line.trim_end().to_owned()
    }
}
