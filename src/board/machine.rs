//! Inspects the computer through `/proc`, `/sys`, `/dev` and `/etc`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access as Rights, access};

use super::{Access, Board, Mount, PortState, SerialPort, Storage, Survey, is_thermometer};

const ARCHITECTURE: &str = match () {
    () if cfg!(target_arch = "aarch64") => "arm64",
    () if cfg!(target_arch = "arm") => "armhf",
    () if cfg!(target_arch = "x86_64") => "amd64",
    () => std::env::consts::ARCH,
};

/// A machine's file system. Paths that go in and come out are absolute on that machine, whatever
/// directory stands in for its `/`.
pub struct Machine {
    root: PathBuf,
}

/// A line of `/etc/passwd`, with the groups that list the user.
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Machine {
    /// This computer, unless `EAVES_ROOT` names a directory that stands in for `/`.
    pub fn this() -> Machine {
        Machine { root: std::env::var_os("EAVES_ROOT").unwrap_or("/".into()).into() }
    }

    pub fn board(&self) -> &'static Board {
        Board::of_model(&self.text("/proc/device-tree/model"))
    }

    pub fn survey(&self, board: &'static Board) -> Survey {
        let is_old_layout = self.has("/boot/config.txt") && !self.has("/boot/firmware");
        let boot_dir = if is_old_layout { "/boot" } else { "/boot/firmware" };
        let boot = self.text(Path::new(boot_dir).join("config.txt"));
        let kernel_options: Vec<_> =
            self.text("/proc/cmdline").split_whitespace().map(str::to_owned).collect();
        let consoles =
            kernel_options.iter().filter_map(|it| it.strip_prefix("console=")?.split(',').next());
        let prompts = self.list_directory("/etc/systemd/system/getty.target.wants");
        let logins = prompts
            .iter()
            .filter_map(|unit| unit.strip_prefix("serial-getty@")?.strip_suffix(".service"));
        let device = |name| self.device(&Path::new("/dev").join(name));
        let uid = rustix::process::getuid().as_raw();
        Survey {
            board,
            architecture: ARCHITECTURE,
            user: self.name_of("/etc/passwd", uid),
            boot_dir,
            boot_lines: boot.lines().map(|line| line.trim().to_owned()).collect(),
            consoles: consoles.filter_map(device).collect(),
            logins: logins.filter_map(device).collect(),
            bluetooth: self.bluetooth(board),
            ports: self.serial_ports(),
            clock_is_synchronized: self.clock_is_synchronized(),
            is_short_of_power: self.is_short_of_power(),
            has_mosquitto: (self.list_directory("/etc/systemd/system/multi-user.target.wants"))
                .contains(&"mosquitto.service".to_owned()),
            kernel_options,
        }
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.real_path(path).exists()
    }

    /// The kernel's name for the device that `path` leads to.
    pub fn device(&self, path: &Path) -> Option<String> {
        Some(self.real_path(path).canonicalize().ok()?.file_name()?.to_string_lossy().into_owned())
    }

    /// If the port at `path` cannot use parity, the reason and the fix.
    pub fn refuses_parity(&self, path: &Path) -> Option<String> {
        self.board().refuses_parity(&self.device(path)?)
    }

    /// Checks access to a port without opening it, which would reset some devices.
    pub fn port(&self, path: &Path) -> Option<PortState> {
        let file = self.real_path(path).metadata().ok()?;
        let is_for_group = file.mode() & 0o060 == 0o060 && file.gid() != 0;
        let access = match access(self.real_path(path), Rights::READ_OK | Rights::WRITE_OK) {
            Ok(()) => Access::Granted,
            Err(_) => Access::Denied(is_for_group.then(|| self.name_of("/etc/group", file.gid()))),
        };
        Some(PortState { device: self.device(path)?, access })
    }

    /// The ids of the 1-Wire thermometers in a directory; none if there is no bus.
    pub fn probes(&self, directory: &Path) -> Option<Vec<String>> {
        let mut devices =
            Some(self.list_directory(directory)).filter(|devices| !devices.is_empty())?;
        devices.retain(|name| is_thermometer(name));
        Some(devices)
    }

    pub fn storage(&self, directory: &Path) -> Storage {
        let directory = self.real_path(std::path::absolute(directory).unwrap_or_default());
        // A directory that is still to be made depends on the nearest one above it.
        let Some(nearest) = directory.ancestors().find_map(|it| it.canonicalize().ok()) else {
            return Storage::default();
        };
        let files = fs::read_dir(&directory).into_iter().flatten().flatten().map(|it| it.path());
        let files = files.filter(|file| file.extension() != Some(OsStr::new("lock")));
        let unwritable = std::iter::once(nearest.clone())
            .chain(files)
            .find(|file| access(file, Rights::READ_OK | Rights::WRITE_OK).is_err());
        let space = rustix::fs::statvfs(&nearest).ok();
        Storage {
            mount: self.mount_of(&self.machine_path(&nearest)),
            unwritable: unwritable.map(|file| self.machine_path(&file)),
            free_mb: space.map(|space| space.f_bavail.saturating_mul(space.f_frsize) >> 20),
        }
    }

    pub fn user(&self, name: &str) -> Option<User> {
        let users = self.records("/etc/passwd");
        let [_, _, uid, gid] = users.iter().find(|[user, ..]| user == name)?;
        let groups = (self.records("/etc/group").into_iter())
            .filter(|[.., members]| members.split(',').any(|member| member == name))
            .filter_map(|[_, _, gid, _]| gid.parse().ok());
        Some(User { uid: uid.parse().ok()?, gid: gid.parse().ok()?, groups: groups.collect() })
    }

    fn serial_ports(&self) -> Vec<SerialPort> {
        // The 8250 driver lists ports that are not there, as type 0.
        let is_real = |device: &String| {
            let class = Path::new("/sys/class/tty").join(device);
            self.has(class.join("device")) && self.text(class.join("type")).trim() != "0"
        };
        let link = |directory: &str, device: &str| {
            let mut links =
                self.list_directory(directory).into_iter().map(|it| Path::new(directory).join(it));
            links.find(|link| self.device(link).as_deref() == Some(device))
        };
        let devices: Vec<_> =
            self.list_directory("/sys/class/tty").into_iter().filter(is_real).collect();
        // Adapters without a serial number share one name under by-id, which goes to any of them.
        let ids_are_shared = devices.iter().any(|device| {
            link("/dev/serial/by-id", device).is_none() && device.starts_with("ttyUSB")
        });
        let port = |device: String| {
            let by_id = link("/dev/serial/by-id", &device).filter(|_| !ids_are_shared);
            let stable = by_id.or_else(|| link("/dev/serial/by-path", &device));
            SerialPort { path: stable.unwrap_or_else(|| Path::new("/dev").join(&device)), device }
        };
        devices.into_iter().map(port).collect()
    }

    fn bluetooth(&self, board: &Board) -> Option<String> {
        let header = board.header.as_ref()?;
        let on_header = self.device(Path::new("/dev/serial0"));
        let is_swapped = header.mini_uart.is_some() && on_header.as_ref() != Some(&header.uart);
        is_swapped.then(|| header.uart.clone())
    }

    fn clock_is_synchronized(&self) -> Option<bool> {
        // This is the kernel's own flag, so it holds for chrony and ntpd too.
        let asked = Command::new(self.real_path("/usr/bin/timedatectl"))
            .args(["show", "--property=NTPSynchronized", "--value"])
            .output();
        match asked.as_ref().map(|output| output.stdout.trim_ascii()) {
            Ok(b"yes") => Some(true),
            Ok(b"no") => Some(false),
            _ => (self.has("/run/systemd/timesync"))
                .then(|| self.has("/run/systemd/timesync/synchronized")),
        }
    }

    fn is_short_of_power(&self) -> bool {
        self.list_directory("/sys/class/hwmon").iter().any(|monitor| {
            let value = |name| self.text(format!("/sys/class/hwmon/{monitor}/{name}"));
            value("name").trim() == "rpi_volt" && value("in0_lcrit_alarm").trim() == "1"
        })
    }

    fn mount_of(&self, path: &Path) -> Option<Mount> {
        let table = self.text("/proc/mounts");
        let mounts = table.lines().filter_map(|line| {
            let [_, point, kind, options] = *line.split(' ').collect::<Vec<_>>().first_chunk()?;
            let is_read_only = options.split(',').any(|option| option == "ro");
            Some(Mount {
                point: point.replace("\\040", " ").into(),
                kind: kind.into(),
                is_read_only,
            })
        });
        let above = mounts.filter(|mount| path.starts_with(&mount.point));
        above.max_by_key(|mount| mount.point.components().count())
    }

    /// The name of a user or a group, or else its number.
    fn name_of(&self, file: &str, id: u32) -> String {
        let (id, records) = (id.to_string(), self.records(file));
        records.into_iter().find(|[_, _, number, _]| *number == id).map_or(id, |[name, ..]| name)
    }

    /// The first four fields of each line of `/etc/passwd` or `/etc/group`.
    fn records(&self, file: &str) -> Vec<[String; 4]> {
        let record = |line: &str| {
            line.split(':').take(4).map(str::to_owned).collect::<Vec<_>>().try_into().ok()
        };
        self.text(file).lines().filter_map(record).collect()
    }

    /// The sorted names in a directory; empty if it cannot be read.
    fn list_directory(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.real_path(directory)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Empty if the file cannot be read.
    fn text(&self, file: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.real_path(file)).unwrap_or_default()).into_owned()
    }

    fn real_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("/").map_or_else(|_| path.to_owned(), |inside| self.root.join(inside))
    }

    fn machine_path(&self, path: &Path) -> PathBuf {
        Path::new("/").join(path.strip_prefix(&self.root).unwrap_or(path))
    }
}
