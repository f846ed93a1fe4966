//! A serial line, as a pseudo-terminal.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// The device's end. Dropping it is an unplugging.
pub struct Line {
    pub device: File,
    link: PathBuf,
}

impl Line {
    /// Makes `link` the port. Write once the gateway's log says that it is `reading` it.
    pub fn at(link: &Path) -> Line {
        let device =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&device).and_then(|()| unlockpt(&device)).unwrap();
        let port = ptsname(&device, Vec::new()).unwrap();
        std::os::unix::fs::symlink(port.to_str().unwrap(), link).unwrap();
        Line { device: device.into(), link: link.to_owned() }
    }

    pub fn write(&mut self, text: impl AsRef<[u8]>) {
        self.device.write_all(text.as_ref()).unwrap();
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        // The kernel gives the name to the next terminal, which may be another test's.
        fs::remove_file(&self.link).ok();
    }
}
