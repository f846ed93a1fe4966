//! What was found on a machine.

use std::path::PathBuf;

use super::Board;

#[derive(Clone, Debug)]
pub struct Survey {
    pub board: &'static Board,
    /// Debian's name for the architecture that this program was built for.
    pub architecture: &'static str,
    /// The user who runs this program, whose rights each [`Access`] describes.
    pub user: String,
    /// Where `config.txt` and `cmdline.txt` are.
    pub boot_dir: &'static str,
    /// The settings in `config.txt`.
    pub boot_lines: Vec<String>,
    /// The words of the running kernel's command line.
    pub kernel_options: Vec<String>,
    /// The devices, such as `ttyS0`, that the kernel logs to.
    pub consoles: Vec<String>,
    /// The devices on which a login prompt has been enabled.
    pub logins: Vec<String>,
    /// The serial device that is wired to Bluetooth.
    pub bluetooth: Option<String>,
    pub ports: Vec<SerialPort>,
    pub clock_is_synchronized: Option<bool>,
    pub is_short_of_power: bool,
    /// Whether Mosquitto starts with the machine.
    pub has_mosquitto: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SerialPort {
    /// The kernel's name, such as `ttyUSB0`.
    pub device: String,
    /// The path that is most likely to lead to it after a reboot.
    pub path: PathBuf,
}

/// A configured port that exists.
#[derive(Clone, Debug)]
pub struct PortState {
    pub device: String,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Granted,
    /// Holds the file's group, if joining that group would give access.
    Denied(Option<String>),
}

/// The file system under the state directory.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub mount: Option<Mount>,
    /// The directory, or something in it, that cannot be written.
    pub unwritable: Option<PathBuf>,
    pub free_mb: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub point: PathBuf,
    pub kind: String,
    pub is_read_only: bool,
}
