//! A device that gets another name leaves none behind to go silent and raise alarms.

use foldhash::{HashMap, HashSet};

use super::Site;
use crate::decode::Sink;
use crate::event::{Attr, Event, Name, Origin};
use crate::saved::{Changes, Saved, Shelf};
use crate::time::Now;

const SHELF: Shelf = "bound";

/// The names that only the configuration gives: a source's `sensor`, and a `[sensor]` with its
/// `device`. Nothing speaks under one once it has been taken out, so they are saved to notice that.
#[derive(Default)]
pub(super) struct BoundNames {
    devices: HashMap<Name, Option<String>>,
    pub unsaved: Changes,
}

impl BoundNames {
    pub fn restored(saved: &Saved) -> BoundNames {
        let named = |(name, device)| Some((Name::new(name).ok()?, device));
        BoundNames { devices: saved.read(SHELF).filter_map(named).collect(), ..Default::default() }
    }

    /// Returns the names that are no longer bound.
    fn replace(&mut self, devices: HashMap<Name, Option<String>>) -> Vec<(Name, Option<String>)> {
        for (name, device) in &devices {
            if self.devices.remove(name).as_ref() != Some(device) {
                self.unsaved.put(SHELF, name, device);
            }
        }
        let mut gone: Vec<_> = std::mem::replace(&mut self.devices, devices).into_iter().collect();
        gone.sort();
        gone.iter().for_each(|(name, _)| self.unsaved.delete(SHELF, name));
        gone
    }
}

/// What a device is called without a `[sensor]`, in lower case since ids are typed in either.
fn default_name(device: &str) -> String {
    device.to_ascii_lowercase().replace('/', "-")
}

impl<T: Sink> Site<T> {
    /// Retires the former names of devices, and hands their values to the new ones.
    pub(super) fn follow_renamings(&mut self, now: Now) {
        let config = &self.core.config;
        let entries = config.sensors.iter();
        let devices: Vec<_> =
            entries.filter_map(|entry| Some((entry.name.clone(), entry.device.clone()?))).collect();
        let of_sources = config.sources.iter().filter_map(|it| Some((it.sensor.clone()?, None)));
        let of_devices = devices.iter().map(|(name, device)| (name.clone(), Some(device.clone())));
        let mut unbound = self.bound.replace(of_sources.chain(of_devices).collect());

        let named: HashSet<_> = self.intake.expected().map(|sensor| sensor.name).collect();
        unbound.retain(|(name, _)| !named.contains(name));
        let local = self.core.gateway.roster().filter(|(sensor, _)| sensor.gateway.is_none());
        let unnamed = local.map(|(sensor, _)| &sensor.name).filter(|name| !named.contains(*name));
        let mut former: HashMap<_, _> =
            unnamed.map(|name| (default_name(name), name.clone())).collect();
        for (name, device) in &unbound {
            former.extend(device.as_deref().map(|device| (default_name(device), name.clone())));
        }

        for (name, device) in devices {
            let sensor = self.core.gateway.sensor(now, &name);
            if sensor.is_some_and(|sensor| sensor.heard.is_none())
                && let Some(former) = former.remove(&default_name(&device))
            {
                self.rename(now, &former, name);
            }
        }
        for (name, device) in unbound {
            if device.is_none_or(|device| device.replace('/', "-") != name.as_str()) {
                self.retire(now, &name);
            }
        }
    }

    fn rename(&mut self, now: Now, former: &Name, name: Name) {
        let last = self.core.gateway.recap(now, former);
        self.retire(now, former);
        // Rain starts from a new baseline, where nothing would bring the old figures down.
        if let Some(last) = last.filter(|last| !last.values.attrs().contains(Attr::RAINING)) {
            let event =
                Event { values: last.values, origin: Origin::LastKnown, ..Event::new(name) };
            self.core.gateway.apply(now, &event);
        }
    }
}
