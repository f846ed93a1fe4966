//! Running a command as the systemd service's user.

use std::os::unix::fs::MetadataExt;

use super::ConfigFile;
use crate::board::{Machine, SERVICE_USER, User};
use crate::config::Config;

/// The service's user, if the configuration is the service's: its state directory is that user's.
pub fn user_of(file: &ConfigFile) -> Option<User> {
    let state_dir = Config::state_dir_of(file.find()?).ok()?;
    let user = Machine::this().user(SERVICE_USER)?;
    (state_dir.metadata().ok()?.uid() == user.uid).then_some(user)
}

/// Turns root into the service's user if the configuration is the service's, so that this process
/// has the service's rights and leaves files that are its own. It changes only the calling
/// thread and those that it starts.
pub fn assume_user(file: &ConfigFile) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(user) = user_of(file).filter(|_| rustix::process::geteuid().is_root()) {
        use rustix::thread::{Gid, Uid, set_thread_gid, set_thread_groups, set_thread_uid};
        set_thread_groups(&user.groups.into_iter().map(Gid::from_raw).collect::<Vec<_>>())?;
        set_thread_gid(Gid::from_raw(user.gid))?;
        set_thread_uid(Uid::from_raw(user.uid))?;
        tracing::info!("acting as the user {SERVICE_USER}, as the service does");
    }
    Ok(())
}
