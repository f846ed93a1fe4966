//! `eaves init` and `eaves doctor` on made-up boards, and what the gateway tells systemd.
#![cfg(all(feature = "broker", target_os = "linux"))]
#![allow(clippy::unwrap_used)]

mod support;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Output};

use eaves::board::{Access, Board, Machine, PortState, Storage};
use serde_json::Value;
use support::{Gateway, Mosquitto, PATIENCE, Signal, eaves, free_port, wait_until};

const ADAPTER: &str = "/dev/serial/by-id/usb-FTDI_FT232R_A1-if00-port0";
const PROBE: &str = "28-0316a2795bff";

/// A directory that stands for a board's `/`, and a gateway's directory beside it.
struct Pi {
    root: tempfile::TempDir,
    gateway: Gateway,
}

impl Pi {
    /// With a good clock and card, and no port.
    fn new(model: &str, config: &str) -> Pi {
        let pi = Pi { root: tempfile::tempdir().unwrap(), gateway: Gateway::new(config) };
        pi.write("/proc/device-tree/model", &format!("Raspberry Pi {model} Rev 1.0\0"));
        pi.write("/proc/mounts", "/dev/mmcblk0p2 / ext4 rw,noatime 0 0\n");
        pi.write("/boot/firmware/config.txt", "[all]\r\nenable_uart=1\r\n");
        pi.write("/run/systemd/timesync/synchronized", "");
        pi
    }

    /// A Pi 4 as its image leaves it: Bluetooth on the full UART and a console on the header.
    fn stock(config: &str) -> Pi {
        let pi = Pi::new("4 Model B", config);
        pi.write("/proc/cmdline", "console=ttyS0,115200 console=tty1 root=/dev/mmcblk0p2\n");
        pi.port("ttyS0", &["/dev/serial0"]);
        pi.port("ttyAMA0", &[]);
        pi.port("ttyUSB0", &[ADAPTER, "/dev/serial/by-path/usb-0:1.1"]);
        pi
    }

    fn at(&self, path: &str) -> std::path::PathBuf {
        let path = self.root.path().join(&path[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.at(path), text).unwrap();
    }

    fn port(&self, device: &str, links: &[&str]) {
        self.write(&format!("/sys/class/tty/{device}/device"), "");
        self.write(&format!("/dev/{device}"), "");
        for link in links {
            symlink(self.at(&format!("/dev/{device}")), self.at(link)).unwrap();
        }
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.gateway.command(arguments).env("EAVES_ROOT", self.root.path()).output().unwrap()
    }

    /// The doctor's findings that are not `ok`, as `level subject: text; fix`.
    fn complaints(&self, subject: &str) -> Vec<String> {
        let output = self.run(&["doctor", "--json"]);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let findings = report["findings"].as_array().unwrap();
        let has_problem = findings.iter().any(|it| it["level"] == "problem");
        assert_eq!(output.status.code(), Some(has_problem.into()));
        let line = |it: &Value| {
            let [level, text, fix] = ["level", "text", "fix"].map(|key| it[key].as_str());
            format!("{}: {}; {}", level.unwrap(), text.unwrap(), fix.unwrap_or_default())
        };
        let about: Vec<_> = findings.iter().filter(|it| it["subject"] == subject).collect();
        assert!(!about.is_empty(), "nothing is said of {subject}: {report}");
        about.into_iter().filter(|it| it["level"] != "ok").map(line).collect()
    }

    #[track_caller]
    fn complains(&self, subject: &str, words: &[&str]) {
        let complaints = self.complaints(subject);
        let is_it = |complaint: &String| words.iter().all(|word| complaint.contains(word));
        assert!(complaints.iter().any(is_it), "{words:?} are not in {complaints:#?}");
    }

    #[track_caller]
    fn approves(&self, subject: &str) {
        assert_eq!(self.complaints(subject), [""; 0]);
    }
}

fn gauge_on(port: &str) -> String {
    format!("[[source]]\nserial = '{port}'\nformat = 'rg15'\nsensor = 'roof'\n")
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

#[test]
fn init_lists_what_it_finds_and_writes_what_passes_check_for_every_board() {
    let pi = Pi::stock("");
    pi.write("/sys/class/tty/ttyS1/device", "");
    pi.write("/sys/class/tty/ttyS1/type", "0\n");
    for device in [PROBE, "00-800000000000", "w1_bus_master1"] {
        pi.write(&format!("/sys/bus/w1/devices/{device}/name"), "");
    }
    let listed = said(&pi.run(&["init", "-c", "found.toml"]));
    for words in ["Pi 4", "ttyS0 (a console)", "ttyAMA0 (wired to Bluetooth)", ADAPTER, PROBE] {
        assert!(listed.contains(words), "{words} is not in {listed}");
    }
    assert!(!listed.contains("ttyS1") && !listed.contains("00-8"), "{listed}");
    let found = fs::read_to_string(pi.gateway.path("found.toml")).unwrap();
    assert!(found.contains(&format!("# serial = \"{ADAPTER}\"")), "{found}");

    for Board { name, .. } in Board::all() {
        let told = ["--board", name, "--serial", "/dev/ttyUSB0=rg15", "--operator", "O'\"Hara"];
        assert!(pi.run(&[&["init", "-c", name], &told[..]].concat()).status.success());
        let checked = said(&pi.run(&["check", "-c", name]));
        assert!(checked.contains("2 sources, 1 named sensor, 4 profiles, 0 warnings"), "{checked}");
        let text = fs::read_to_string(pi.gateway.path(name)).unwrap();
        assert!(text.contains(&format!("\nserial = \"{ADAPTER}\"")), "{text}");
        assert_eq!(text.contains("outbox_megabytes = 32"), ["pi3", "pi-zero-2w"].contains(name));
    }
}

#[test]
fn the_tables_that_init_comments_out_are_valid() {
    let pi = Pi::stock("");
    let text = String::from_utf8(pi.run(&["init", "--print"]).stdout).unwrap();
    let is_setting = |line: &&str| line.starts_with('[') || line.contains(" = \"");
    let lines = text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    pi.gateway.write("eaves.toml", lines.collect::<Vec<_>>().join("\n"));
    let checked = said(&pi.run(&["check"]));
    assert!(checked.contains("is valid: 2 sources"), "{checked}");
}

#[test]
fn the_profiles_from_init_tell_the_operator_of_silent_faulty_and_low_battery_sensors() {
    let pi = Pi::new("5 Model B", "");
    pi.gateway.write("eaves.toml", pi.run(&["init", "--print"]).stdout);
    pi.gateway.write(
        "day.csv",
        "time,sensor,temperature,battery\n2027-01-04T09:00:00Z,a,20,9\n\
         2027-01-04T09:00:00Z,b,-127,90\n2027-01-06T09:00:00Z,c,20,90\n",
    );
    let told = String::from_utf8(pi.run(&["replay", "day.csv"]).stdout).unwrap();
    let told = told.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let raised = told.filter(|it| it["kind"] == "raised" && it["occupant"] == "operator");
    let mut raised: Vec<_> =
        raised.map(|it| format!("{} {}", it["profile"], it["sensor"]).replace('"', "")).collect();
    raised.sort();
    assert_eq!(raised, ["battery-low a", "sensor-faulty b", "sensor-silent a", "sensor-silent b"]);
}

#[test]
fn init_overwrites_nothing_and_writes_nothing_invalid() {
    let pi = Pi::new("3 Model B", "");
    let before = fs::read(pi.gateway.path("eaves.toml")).unwrap();
    assert_eq!(pi.run(&["init"]).status.code(), Some(1));
    assert_eq!(fs::read(pi.gateway.path("eaves.toml")).unwrap(), before);
    for wrong in [["--mqtt", "mqtt://ada:hunter2@b"], ["--serial", "/dev/x"], ["--board", "pi9"]] {
        let output = pi.run(&[&["init", "-c", "new.toml"], &wrong[..]].concat());
        assert_eq!(output.status.code(), Some(2));
        assert!(!pi.gateway.path("new.toml").exists() && !said(&output).contains("hunter2"));
    }
}

#[test]
fn init_prefers_an_installed_mosquitto_and_tells_twin_adapters_apart_by_their_sockets() {
    let pi = Pi::stock("");
    pi.port("ttyUSB1", &["/dev/serial/by-path/usb-0:1.2"]);
    pi.write("/etc/systemd/system/multi-user.target.wants/mosquitto.service", "");
    let text = String::from_utf8(pi.run(&["init", "--print"]).stdout).unwrap();
    assert!(text.contains("\nurl = \"mqtt://127.0.0.1:1883\""), "{text}");
    assert!(text.contains("usb-0:1.1") && text.contains("usb-0:1.2") && !text.contains("by-id"));
}

#[test]
fn parity_is_refused_on_a_mini_uart_only() {
    let pi = Pi::stock(&(gauge_on("/dev/serial0") + "parity = 'even'\n"));
    for command in ["check", "run"] {
        let output = pi.run(&[command]);
        assert_eq!(output.status.code(), Some(2));
        assert!(said(&output).contains("mini UART"), "{}", said(&output));
    }
    pi.gateway.configure(&(gauge_on(ADAPTER) + "parity = 'even'\n"));
    assert!(pi.run(&["check"]).status.success());
    let pc = Pi::new("unknown", &(gauge_on("/dev/ttyS0") + "parity = 'even'\n"));
    pc.port("ttyS0", &[]);
    assert!(pc.run(&["check"]).status.success());
}

#[test]
fn the_doctor_knows_what_is_wrong_with_each_port() {
    let pi = Pi::stock(&gauge_on(ADAPTER));
    pi.approves("serial");
    for (port, words) in [
        ("/dev/serial0", ["problem", "console", "/boot/firmware/cmdline.txt"]),
        ("/dev/ttyS0", ["warning", "mini UART", "name /dev/ttyAMA0"]),
        ("/dev/ttyAMA0", ["Bluetooth", "add `dtoverlay=disable-bt` to", "disable hciuart"]),
        ("/dev/ttyUSB0", ["warning", "another adapter", ADAPTER]),
        ("/dev/ttyUSB1", ["problem", "does not exist", ADAPTER]),
    ] {
        pi.gateway.configure(&gauge_on(port));
        pi.complains("serial", &words);
    }
    let pi = Pi::new("5 Model B", &gauge_on("/dev/serial0"));
    pi.port("ttyAMA10", &["/dev/serial0"]);
    pi.complains("serial", &["debug connector", "dtparam=uart0=on"]);
    pi.gateway.configure(&gauge_on("/dev/ttyAMA0"));
    pi.complains("serial", &["does not exist", "dtparam=uart0=on"]);
    pi.port("ttyAMA0", &[]);
    pi.approves("serial");
    pi.write("/etc/systemd/system/getty.target.wants/serial-getty@ttyAMA0.service", "");
    pi.complains("serial", &["login prompt", "disable --now serial-getty@ttyAMA0"]);
}

// Root may open anything, so `.ci/installs` tries real permissions, as the service's user.
#[test]
fn a_lack_of_rights_names_the_command_that_grants_them() {
    let mut survey = Machine::this().survey(Board::named("linux").unwrap());
    survey.user = "ada".into();
    let state = PortState { device: "ttyX".into(), access: Access::Denied(Some("uucp".into())) };
    let fix = survey.port(Path::new("/dev/ttyX"), Some(&state)).remove(0).fix.unwrap();
    assert!(fix.starts_with("sudo usermod -aG uucp ada"), "{fix}");
    let storage = Storage { unwritable: Some("/s/state.db".into()), ..Storage::default() };
    assert!(survey.storage(Path::new("/s"), &storage).fix.unwrap().ends_with("chown -R ada: /s"));
}

#[test]
fn the_doctor_misses_a_one_wire_bus_and_then_a_probe() {
    let source = "[[source]]\nonewire = '/sys/bus/w1/devices'\n";
    let pi = Pi::new("Zero 2 W", &format!("{source}[sensor.flow]\ndevice = '{PROBE}'\n"));
    pi.complains("1-wire", &["no bus", "dtoverlay=w1-gpio"]);
    pi.write("/sys/bus/w1/devices/w1_bus_master1/name", "");
    pi.complains("1-wire", &[PROBE, "4.7 kΩ"]);
    pi.write(&format!("/sys/bus/w1/devices/{PROBE}/name"), "");
    pi.approves("1-wire");
}

#[test]
fn the_doctor_finds_an_unset_clock_weak_power_and_state_that_will_not_last() {
    let pi = Pi::new("4 Model B", "[gateway]\nstate_dir = '/var/lib/eaves'\n");
    pi.write("/var/lib/eaves/state.db", "");
    pi.approves("clock");
    pi.approves("state");
    fs::remove_file(pi.at("/run/systemd/timesync/synchronized")).unwrap();
    pi.complains("clock", &["problem", "set-ntp"]);
    symlink("/bin/sh", pi.at("/usr/bin/timedatectl")).unwrap();
    pi.gateway.write("show", "echo yes");
    pi.approves("clock");

    pi.write("/sys/class/hwmon/hwmon1/name", "rpi_volt\n");
    pi.write("/sys/class/hwmon/hwmon1/in0_lcrit_alarm", "1\n");
    pi.complains("power", &["voltage"]);

    let overlay = "overlayroot / overlay rw,lowerdir=/media/root-ro 0 0\n";
    pi.write("/proc/mounts", overlay);
    pi.approves("state");
    pi.write("/proc/cmdline", "overlayroot=tmpfs quiet\n");
    pi.complains("state", &["overlay in RAM", "partition at /var/lib/eaves"]);
    pi.write("/proc/mounts", &format!("{overlay}/dev/sda1 /var/lib/eaves ext4 rw 0 0\n"));
    pi.approves("state");
    pi.write("/proc/mounts", &format!("{overlay}/dev/sda1 /var/lib/eaves ext4 ro 0 0\n"));
    pi.complains("state", &["read-only"]);
    pi.write("/proc/mounts", "/dev/root / ext4 rw 0 0\ntmpfs /var tmpfs rw 0 0\n");
    pi.complains("state", &["is in RAM"]);
}

#[test]
fn the_doctor_finds_a_taken_port_an_absent_broker_and_a_broken_file() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let pi = Pi::new("3", &format!("[broker]\nlisten = '{}'\n", taken.local_addr().unwrap()));
    pi.complains("broker", &["cannot listen", "`url`"]);
    pi.gateway.configure(&format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n", free_port()));
    pi.complains("broker", &["problem", "no connection"]);
    pi.gateway.configure("[gateway]\nidd = 'x'\n");
    pi.complains("config", &["eaves.toml:2:1"]);
    fs::remove_file(pi.gateway.path("eaves.toml")).unwrap();
    assert!(said(&pi.run(&["doctor", "-c", "eaves.toml"])).contains("cannot read it"));
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_doctor_tries_the_login() {
    let (open, closed) = (Mosquitto::start(), Mosquitto::start_with("allow_anonymous false"));
    Pi::new("3", &open.mqtt_table()).approves("broker");
    Pi::new("3", &closed.mqtt_table()).complains("broker", &["refused the login"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_doctor_fails_a_broker_that_refuses_the_gateways_will() {
    for setting in ["retain_available false", "max_qos 0"] {
        let broker = Mosquitto::start_with(&format!("allow_anonymous true\n{setting}"));
        Pi::new("3", &broker.mqtt_table()).complains("broker", &["problem", "QoS 1 and retained"]);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_doctor_neither_publishes_the_will_nor_disconnects_a_running_gateway() {
    let broker = Mosquitto::start_with("allow_anonymous true\nuse_username_as_clientid true");
    let mut pi = Pi::new("3", &format!("{}username = 'eaves'", broker.mqtt_table()));
    let mut options = support::Client::options(broker.port, &["eaves/status/#"]);
    options.endpoint.username = Some("ada".into());
    let ada = support::Client::with(options).unwrap();
    pi.approves("broker");
    pi.gateway.run();
    assert_eq!(ada.next_json()["online"], true);
    pi.approves("broker");
    let status: Value = serde_json::from_slice(&pi.run(&["status", "--json"]).stdout).unwrap();
    assert_eq!(status["mqtt"]["connections"], 1);
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_doctor_leaves_the_readings_that_wait_for_a_stopped_gateway() {
    let broker = Mosquitto::start_with("allow_anonymous true\nuse_username_as_clientid true");
    let profile = "[[profile]]\nid = 'open'\noccupant = 'ada'\nwhen = 'open'";
    let mut pi = Pi::new("3", &format!("{profile}{}username = 'eaves'", broker.mqtt_table()));
    pi.gateway.run();
    pi.gateway.stop();
    let mut options = support::Client::options(broker.port, &["eaves/notify/#"]);
    options.endpoint.username = Some("ada".into());
    let ada = support::Client::with(options).unwrap();
    ada.publish("eaves/in/window", r#"{"open":true}"#);
    pi.approves("broker");
    pi.gateway.run();
    assert_eq!(ada.next_json()["sensor"], "window");
}

#[test]
fn the_doctor_finds_a_links_missing_password() {
    let link = "[[link]]\ngateway = 'south'\nurl = 'mqtt://127.0.0.1:1'\nusername = 'north'\n";
    let pi = Pi::new("3", &format!("{link}password_file = 'absent'"));
    pi.complains("link", &["problem", "no password"]);
}

#[test]
fn the_doctor_asks_a_running_gateway_for_its_troubles() {
    let mut pi = Pi::new("3", "");
    pi.complains("gateway", &["warning", "no gateway is running"]);
    pi.gateway.run();
    pi.approves("gateway");
    pi.approves("broker");
    pi.gateway.client(&[]).publish("eaves/in/desk", "T=21");
    pi.gateway.configure("[mqtt]\nprefix = 'other'\n");
    pi.gateway.wait_for_log("needs a restart");
    pi.complains("gateway", &["problem", "[mqtt] needs a restart"]);
    pi.complains("gateway", &["problem", "nothing from eaves/in/"]);
}

#[test]
fn systemd_hears_of_readiness_progress_and_stopping() {
    let mut gateway = Gateway::new("");
    let socket = UnixDatagram::bind(gateway.path("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut message = [0; 256];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let mut command = Command::new("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" run", env!("CARGO_BIN_EXE_eaves")]);
    command.env("NOTIFY_SOCKET", gateway.path("notify")).env("WATCHDOG_USEC", "60000000");
    command.current_dir(gateway.directory());
    gateway.spawn(command);

    assert_eq!(next(), "READY=1");
    gateway.client(&[]).publish("eaves/in/desk", r#"{"temperature":21}"#);
    assert_eq!([next(), next()], ["WATCHDOG=1"; 2]);
    gateway.signal(Signal::HUP);
    gateway.wait_for_log("reloaded");
    gateway.signal(Signal::TERM);
    wait_until("it says that it is stopping", || next() == "STOPPING=1");
    assert!(gateway.wait().success());
}

#[test]
fn completions_and_the_manual_have_every_command() {
    let pages = tempfile::tempdir().unwrap();
    assert!(eaves().args(["manual", "--into"]).arg(pages.path()).status().unwrap().success());
    let page = |name: &str| fs::read_to_string(pages.path().join(name)).unwrap();
    assert!(page("eaves.1").contains("eaves\\-doctor(1)") && page("eaves.1").contains("/var/lib"));
    assert!(
        page("eaves-init.1").contains("pi\\-zero\\-2w") && page("eaves-run.1").contains("record")
    );
    for shell in ["bash", "zsh", "fish"] {
        let script = said(&eaves().args(["completions", shell]).output().unwrap());
        assert!(["doctor", "replay", "pi-zero-2w"].iter().all(|word| script.contains(word)));
    }
}

#[test]
fn what_init_writes_is_for_its_owner_and_group_whatever_the_umask() {
    let pi = Pi::new("3", "");
    let mut command = Command::new("sh");
    command.args(["-c", "umask 077; exec \"$0\" init -c new.toml", env!("CARGO_BIN_EXE_eaves")]);
    assert!(command.current_dir(pi.gateway.directory()).output().unwrap().status.success());
    assert_eq!(pi.gateway.path("new.toml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
