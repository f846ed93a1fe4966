//! What lies behind a site's decoders, and how events enter it.

use super::own::OwnProfiles;
use crate::config::Config;
use crate::decode::{Refusal, Sink};
use crate::event::{Event, Name, Zone};
use crate::gateway::Gateway;
use crate::sensors::{Registry, SensorId};
use crate::time::Now;

pub(super) struct Core {
    pub config: Config,
    pub gateway: Gateway,
    pub own: OwnProfiles,
}

struct CoreSink<'a, F> {
    core: &'a mut Core,
    refused: F,
}

impl Core {
    /// For live input, whose refusals the intake counts and logs by itself.
    pub fn sink(&mut self) -> impl Sink {
        self.sink_with(|_| ())
    }

    pub fn sink_with(&mut self, refused: impl FnMut(&Refusal)) -> impl Sink {
        CoreSink { core: self, refused }
    }

    /// Ends the profiles that name a sensor whose zone is not granted to their owners.
    pub fn end_profiles_outside_grant(&mut self, now: Now, sensor: &Name, zone: Option<&Zone>) {
        for key in self.own.naming(sensor).to_vec() {
            if !self.own.has_ended(key.as_str())
                && !self.config.occupants.grant(key.occupant()).covers(zone)
            {
                let why = format!("sensor {sensor} is no longer in a granted zone");
                self.own.end(now.tick, &key, why);
                self.gateway.edit_profiles(now, &[key], []);
            }
        }
    }

    /// Brings back the profiles that ended when a sensor left their grant, if it has returned.
    fn readmit_profiles(&mut self, now: Now, sensor: &Name) {
        let Core { config, gateway, own } = self;
        let mut reader = config.profile_reader();
        for key in own.naming(sensor).to_vec() {
            if own.has_ended(key.as_str()) {
                let is_taken = gateway.view().profile(key.as_str()).is_some();
                let zone_of = |sensor: &Name| gateway.view().zone_of(sensor).cloned();
                let profile = own.judge(now.tick, &key, is_taken, &mut reader, config, &zone_of);
                gateway.edit_profiles(now, &[], profile);
            }
        }
    }
}

impl<F: FnMut(&Refusal)> Sink for CoreSink<'_, F> {
    #[inline]
    fn registry(&mut self) -> &mut Registry {
        self.core.gateway.registry_mut()
    }

    #[inline]
    fn event(&mut self, now: Now, id: SensorId, event: &Event, measured: Option<&Event>) {
        let (core, sensor, zone) = (&mut *self.core, &event.sensor, event.zone.as_ref());
        let is_named = zone.is_some() && !core.own.naming(sensor).is_empty();
        // An occupant's profile must not meet the sensor while that is outside their grant.
        let moves = is_named && core.gateway.view().zone_of(sensor) != zone;
        if moves {
            core.end_profiles_outside_grant(now, sensor, zone);
        }
        core.gateway.apply_to(now, id, event, measured);
        if moves {
            core.readmit_profiles(now, sensor);
        }
    }

    fn unplugged(&mut self, now: Now, id: SensorId) {
        let name = self.registry().identity(id).name.clone();
        self.core.gateway.unplugged(now, &name);
    }

    fn refused(&mut self, refusal: &Refusal) {
        (self.refused)(refusal);
    }

    fn matters(&mut self, id: SensorId, partial: &Event) -> bool {
        self.core.gateway.would_cross(id, partial)
    }
}
