//! Turns a [`Survey`] of the machine into findings for `eaves doctor`, each with its fix.

use std::path::Path;

use serde::Serialize;

use super::{Access, Board, Header, PortState, SerialPort, Storage, Survey, is_thermometer};

/// With less free space than this, a full outbox of the default size would not fit.
const MIN_FREE_MB: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// It works, for now.
    Warning,
    Problem,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub subject: &'static str,
    pub text: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(subject: &'static str, text: impl Into<String>) -> Finding {
        Finding { level: Level::Ok, subject, text: text.into(), fix: None }
    }

    pub fn warning(subject: &'static str, text: impl Into<String>) -> Finding {
        Finding { level: Level::Warning, ..Finding::ok(subject, text) }
    }

    pub fn problem(subject: &'static str, text: impl Into<String>) -> Finding {
        Finding { level: Level::Problem, ..Finding::ok(subject, text) }
    }

    pub fn fix(self, fix: impl Into<String>) -> Finding {
        Finding { fix: Some(fix.into()), ..self }
    }
}

impl Board {
    /// If the serial `device` cannot use parity, the reason and the fix.
    pub fn refuses_parity(&self, device: &str) -> Option<String> {
        let header = self.header.as_ref().filter(|it| it.mini_uart.as_deref() == Some(device))?;
        Some(format!(
            "{device} is the mini UART of this {}, which has no parity; use a USB adapter, or /dev/{} \
             with `{}` in config.txt",
            self.title,
            header.uart,
            header.boot.join("` and `"),
        ))
    }
}

impl Survey {
    /// Checks the board, its power and its clock.
    pub fn machine(&self) -> Vec<Finding> {
        let (Board { title, architectures, .. }, built) = (self.board, self.architecture);
        let mut findings = vec![match &architectures[..] {
            [only] if only != built => {
                Finding::warning("board", format!("{title}, with the {built} build of eaves"))
                    .fix(format!("install an {only} system and the {only} package"))
            }
            _ => Finding::ok("board", format!("{title}, {built}")),
        }];
        if self.is_short_of_power {
            let text = "the supply's voltage is too low, which can corrupt the SD card";
            findings.push(Finding::problem("power", text).fix("use a stronger supply or cable"));
        }
        findings.push(match self.clock_is_synchronized {
            Some(true) => Finding::ok("clock", "synchronized"),
            Some(false) => {
                Finding::problem("clock", "not synchronized, so times and `during` may be wrong")
                    .fix(
                        "run `sudo timedatectl set-ntp true`; without the internet, name a local \
                     server as NTP= in /etc/systemd/timesyncd.conf",
                    )
            }
            None => Finding::warning("clock", "nothing says whether it is synchronized")
                .fix("check it with `date`, and run an NTP client such as systemd-timesyncd"),
        });
        findings
    }

    /// Checks a configured serial port. `state` is `None` if there is no such file.
    pub fn port(&self, path: &Path, state: Option<&PortState>) -> Vec<Finding> {
        let shown = path.display();
        let Some(PortState { device, access }) = state else {
            return vec![self.missing_port(path)];
        };
        let mut findings = Vec::new();
        let mut found = |finding: fn(&'static str, String) -> Finding, text: &str, fix: String| {
            findings.push(finding("serial", format!("{shown} {text}")).fix(fix));
        };
        let is_console = self.consoles.contains(device);
        if is_console {
            found(
                Finding::problem,
                "is also the kernel's console",
                self.how_to_free_console(device),
            );
        } else if self.logins.contains(device) {
            let fix = format!("sudo systemctl disable --now serial-getty@{device}");
            found(Finding::problem, "also has a login prompt", fix);
        }
        // A console belongs to root, and freeing it mends that too, so it gets no second finding.
        if let (Access::Denied(group), false) = (access, is_console) {
            let user = &self.user;
            let fix = match group {
                Some(group) => format!("sudo usermod -aG {group} {user}, then start eaves anew"),
                None => format!(
                    "give it to the group dialout with a udev rule: \
                     KERNEL==\"{device}\", GROUP=\"dialout\", MODE=\"0660\""
                ),
            };
            found(Finding::problem, &format!("cannot be opened by the user {user}"), fix);
        }
        if let Some(header) = &self.board.header {
            let use_full_uart =
                format!("name /dev/{}; {}", header.uart, self.how_to_enable_uart(header));
            if self.bluetooth.as_ref() == Some(device) {
                found(Finding::problem, "is wired to Bluetooth", self.how_to_enable_uart(header));
            } else if header.debug_uart.as_ref() == Some(device) {
                found(Finding::warning, "is the debug connector, not the header", use_full_uart);
            } else if header.mini_uart.as_ref() == Some(device) {
                found(
                    Finding::warning,
                    "is the mini UART, which overlooks damaged bytes",
                    use_full_uart,
                );
            }
        }
        let stable = self.ports.iter().find(|port| port.device == *device && port.path != path);
        let is_unstable = |stable: &&SerialPort| {
            let id_is_shared = stable.path.starts_with("/dev/serial/by-path");
            path == Path::new("/dev").join(device)
                || id_is_shared && path.starts_with("/dev/serial/by-id")
        };
        if let Some(stable) = stable.filter(is_unstable) {
            let fix = format!("name {}", stable.path.display());
            found(Finding::warning, "may be another adapter after a reboot", fix);
        }
        if findings.is_empty() {
            findings.push(Finding::ok("serial", format!("{shown} is open to {}", self.user)));
        }
        findings
    }

    fn missing_port(&self, path: &Path) -> Finding {
        let is_on_header = |header: &&Header| {
            let names = ["serial0", &header.uart].into_iter().chain(header.mini_uart.as_deref());
            names.into_iter().any(|name| path.ends_with(name))
        };
        let others: Vec<_> = self.ports.iter().map(|port| port.path.to_string_lossy()).collect();
        let fix = match self.board.header.as_ref().filter(is_on_header) {
            Some(header) => self.how_to_enable_uart(header),
            None if others.is_empty() => "plug it in; this machine has no serial port".to_owned(),
            None => format!("plug it in, or name one of {}", others.join(", ")),
        };
        Finding::problem("serial", format!("{} does not exist", path.display())).fix(fix)
    }

    /// What else uses a serial device, if it is not free for a sensor.
    pub fn other_use(&self, device: &str) -> Option<&'static str> {
        let is_in = |devices: &[String]| devices.iter().any(|it| it == device);
        let header = self.board.header.as_ref();
        match () {
            () if self.bluetooth.as_deref() == Some(device) => Some("wired to Bluetooth"),
            () if header.is_some_and(|it| it.debug_uart.as_deref() == Some(device)) => {
                Some("the debug connector")
            }
            () if is_in(&self.consoles) || is_in(&self.logins) => Some("a console"),
            () => None,
        }
    }

    /// The steps to make the full UART on the board's pin header usable, if any are left.
    pub fn header_advice(&self) -> Option<String> {
        let header = self.board.header.as_ref()?;
        let is_there = self.ports.iter().any(|port| port.device == header.uart);
        let is_routed = is_there && self.bluetooth.is_none();
        let mut on_header = [&header.uart].into_iter().chain(&header.mini_uart);
        let console = on_header.find(|device| self.consoles.contains(device));
        let steps = [
            console.map(|device| self.how_to_free_console(device)),
            (!is_routed).then(|| self.how_to_enable_uart(header)),
        ];
        steps.into_iter().flatten().reduce(|first, second| format!("{first}; also {second}"))
    }

    fn how_to_free_console(&self, device: &str) -> String {
        match self.board.header {
            Some(_) => format!(
                "remove `console=serial0,…` or `console={device},…` from {}/cmdline.txt and reboot",
                self.boot_dir
            ),
            None => format!("remove `console={device}` from the kernel's command line and reboot"),
        }
    }

    fn how_to_enable_uart(&self, header: &Header) -> String {
        let disable = header.disable_services.iter();
        let disable = disable.map(|service| format!(", run `sudo systemctl disable {service}`"));
        self.how_to_boot_with(&header.boot, &disable.collect::<String>())
    }

    fn how_to_boot_with(&self, lines: &[String], then: &str) -> String {
        let file = format!("{}/config.txt", self.boot_dir);
        let is_set =
            |line: &str| self.boot_lines.iter().any(|it| it.split(',').next() == Some(line));
        let lacking: Vec<_> = lines.iter().map(String::as_str).filter(|it| !is_set(it)).collect();
        match lacking.is_empty() {
            true => {
                format!("see that `{}` is under [all] in {file}, and reboot", lines.join("` and `"))
            }
            false => format!("add `{}` to {file}{then} and reboot", lacking.join("` and `")),
        }
    }

    /// The steps to enable the 1-Wire bus.
    pub fn enabling_one_wire(&self) -> String {
        match &self.board.header {
            Some(header) => self.how_to_boot_with(std::slice::from_ref(&header.one_wire_boot), ""),
            None => "load the kernel's driver for the bus master, such as w1-gpio or ds2490".into(),
        }
    }

    /// Checks the `probes` on the 1-Wire bus against the `device` of each configured sensor.
    pub fn one_wire<'a>(
        &self,
        probes: Option<&[String]>,
        devices: impl Iterator<Item = &'a str>,
    ) -> Vec<Finding> {
        const WIRING: &str = "check the wiring: 3.3 V, ground, and data with 4.7 kΩ to 3.3 V";
        let problem = |text: String| Finding::problem("1-wire", text);
        let Some(probes) = probes else {
            return vec![problem("there is no bus".into()).fix(self.enabling_one_wire())];
        };
        let is_probe = |id: &str| is_thermometer(id) && id.len() == "28-0316a2795bff".len();
        let absent = devices.filter(|id| is_probe(id) && !probes.iter().any(|it| it == id));
        let mut findings: Vec<_> =
            absent.map(|id| problem(format!("{id} is not on the bus")).fix(WIRING)).collect();
        if !probes.is_empty() {
            findings.push(Finding::ok("1-wire", format!("on the bus: {}", probes.join(", "))));
        } else if findings.is_empty() {
            findings.push(problem("no probe is on the bus".into()).fix(WIRING));
        }
        findings
    }

    /// Checks that the state directory is writable and survives a reboot.
    pub fn storage(&self, directory: &Path, storage: &Storage) -> Finding {
        let (shown, user) = (directory.display(), &self.user);
        let problem = |text: String| Finding::problem("state", text);
        let lost = "so profiles and unsent notifications are lost at a reboot";
        let is_ram_overlay = (self.kernel_options.iter())
            .any(|option| option.starts_with("overlayroot=tmpfs") || option == "boot=overlay");
        match (&storage.mount, &storage.unwritable, storage.free_mb) {
            (Some(mount), ..) if mount.kind == "overlay" && is_ram_overlay => {
                problem(format!("{shown} is on an overlay in RAM, {lost}")).fix(format!(
                    "mount a writable partition at {shown} and add `:recurse=0` to \
                     `overlayroot=tmpfs`, or turn the overlay off with `sudo raspi-config`"
                ))
            }
            (Some(mount), ..) if matches!(&*mount.kind, "tmpfs" | "ramfs") => {
                problem(format!("{shown} is in RAM, {lost}"))
                    .fix("set `state_dir` to a directory on a disk")
            }
            (Some(mount), ..) if mount.is_read_only => {
                problem(format!("{shown} is on {}, which is read-only", mount.point.display()))
                    .fix("if that is not meant, the card may be failing; see `sudo dmesg`")
            }
            (_, Some(file), _) => problem(format!("{user} cannot write {}", file.display()))
                .fix(format!("sudo mkdir -p {shown} && sudo chown -R {user}: {shown}")),
            (.., Some(free @ ..MIN_FREE_MB)) => {
                Finding::warning("state", format!("{shown} has only {free} MB free"))
                    .fix("make room; `sudo journalctl --vacuum-size=50M` often does")
            }
            _ => Finding::ok("state", format!("{shown} is on a disk, and {user} can write it")),
        }
    }
}
