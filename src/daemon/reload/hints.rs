//! The kernel's word that files may have changed, which spares a gateway at rest the looking.
#![cfg_attr(not(target_os = "linux"), allow(unused_variables))]

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(target_os = "linux")]
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::unix::AsyncFd;

/// Empty where the kernel gives none.
#[derive(Clone)]
pub(super) struct Hints(Option<Arc<AsyncFd<OwnedFd>>>);

impl Hints {
    #[allow(deprecated, reason = "it is sound for an `OwnedFd`, and its successor is unsafe")]
    pub fn open() -> Hints {
        #[cfg(target_os = "linux")]
        if let Ok(events) = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC) {
            return Hints(AsyncFd::new(events).ok().map(Arc::new));
        }
        Hints(None)
    }

    /// Asks to hear of changes to these files, and of names that come and go in these directories.
    /// Returns whether that covers them all.
    pub fn ask_for(&self, files: &[PathBuf], directories: &[PathBuf]) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(events) = &self.0 {
            let own = WatchFlags::ATTRIB | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
            let contents = own | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
            let names = own | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let watch = |path: &Path, flags| inotify::add_watch(events, path, flags).is_ok();
            // The parent of a bare name is the empty path.
            return directories.iter().all(|it| watch(&it.join("."), names))
                && files.iter().all(|it| watch(it, contents));
        }
        false
    }

    /// Ends when there has been a hint since the last call.
    pub async fn next(&self) {
        let Some(events) = &self.0 else { return };
        let Ok(mut ready) = events.readable().await else { return };
        ready.clear_ready();
        while rustix::io::read(events, &mut [0; 4096]).is_ok() {}
    }
}
