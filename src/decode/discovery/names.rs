//! Which device may use which sensor's name. Devices choose their own, so two may choose the same.
//!
//! A name stays with the device that has sent readings under it. If none has, it goes to neither,
//! since which was announced first is chance. A device that cannot have its name gets a suffix.

use std::collections::BTreeSet;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::DeviceId;

/// It stands before a suffix, and is taken out of announced names so that none can imitate one.
const SUFFIX_MARK: char = '~';

/// The claims on each sensor's name, by [`spelling`].
#[derive(Debug, Default)]
pub(super) struct Names(HashMap<String, Claims>);

#[derive(Debug, Default)]
struct Claims {
    claimants: BTreeSet<DeviceId>,
    holder: Option<DeviceId>,
}

/// The sensor's name for a part of a device, in a form that is equal for names that are alike.
pub(super) fn spelling(device_name: &str, part: &str) -> String {
    let joined =
        if part.is_empty() { device_name.to_owned() } else { format!("{device_name}-{part}") };
    joined.to_lowercase().replace(crate::event::Name::RESERVED, "-")
}

/// What a device wants to be called: the name that it announces, or else its id.
pub(super) fn wanted(announced: &str, device_key: &str) -> String {
    let id = device_key.split_once('/').map_or(device_key, |(_, id)| id);
    if announced.is_empty() { id } else { announced }.replace(SUFFIX_MARK, "-")
}

/// The id itself may be a secret, as a weather station's is, so the suffix is a hash of it.
pub(super) fn with_suffix(wanted: &str, device_key: &str) -> String {
    format!("{wanted}{SUFFIX_MARK}{:08x}", xxh3_64(device_key.as_bytes()) as u32)
}

impl Names {
    /// Returns the device that has thereby stopped being the only claimant.
    pub fn claim(&mut self, spelling: &str, device: DeviceId) -> Option<DeviceId> {
        let claimants = &mut self.0.entry(spelling.to_owned()).or_default().claimants;
        let sole = claimants.first().copied().filter(|_| claimants.len() == 1);
        let is_new = claimants.insert(device);
        sole.filter(|_| is_new)
    }

    /// Returns the device that has thereby become the only claimant.
    pub fn release(&mut self, spelling: &str, device: DeviceId) -> Option<DeviceId> {
        let claims = self.0.get_mut(spelling)?;
        claims.claimants.remove(&device);
        claims.holder.take_if(|holder| *holder == device);
        if claims.claimants.is_empty() {
            self.0.remove(spelling);
            return None;
        }
        claims.claimants.first().copied().filter(|_| claims.claimants.len() == 1)
    }

    pub fn may_use(&self, spelling: &str, device: DeviceId) -> bool {
        let is_its = |claims: &Claims| claims.claimants.len() == 1 || claims.holder == Some(device);
        self.0.get(spelling).is_some_and(is_its)
    }

    /// Notes that a device has sent a reading under the name. Returns whether that is new.
    pub fn hold(&mut self, spelling: &str, device: DeviceId) -> bool {
        self.0.get_mut(spelling).is_some_and(|claims| claims.holder.replace(device).is_none())
    }

    pub fn is_held_by(&self, spelling: &str, device: DeviceId) -> bool {
        self.0.get(spelling).is_some_and(|claims| claims.holder == Some(device))
    }
}
