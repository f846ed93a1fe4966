//! What an occupant sees in the portal: the sensors of their grant, and their profiles.

use std::sync::Arc;

use jiff::Timestamp;

use crate::event::{Attr, AttrSet, Zone};
use crate::gateway::{Health, RaisedView, SensorView};
use crate::profile::{Area, Part, Profile, ProfileKey, Reach};
use crate::sensors::SensorId;
use crate::site::Site;
use crate::time::Now;

/// The most sensors that are shown. Those of the home come first.
const MAX_SENSORS: usize = 60;
const MAX_PROFILES: usize = 300;
const MAX_RAISED: usize = 100;

pub struct Home {
    pub sensors: Vec<HomeSensor>,
    /// How many more their grant has.
    pub omitted: usize,
    /// A zone of their grant that has a rain gauge.
    pub rain_zone: Option<Zone>,
    pub profiles: Vec<HomeProfile>,
    /// Of their profiles, and what has been escalated to them.
    pub raised: Vec<RaisedView>,
}

pub struct HomeSensor {
    pub view: SensorView,
    /// What it measures, whether or not it has a value now.
    pub reports: AttrSet,
    pub is_at_home: bool,
}

pub struct HomeProfile {
    pub profile: Arc<Profile>,
    /// There is none for a profile from the operator's files.
    pub own_text: Option<String>,
    pub paused_until: Option<Timestamp>,
}

impl Site {
    pub fn home(&self, now: Now, occupant: &str) -> Home {
        let (view, home) = (self.gateway().view(), self.config().occupants.home(occupant));
        let zone_of = |id| view.identity(id).and_then(|sensor| sensor.zone.as_ref());
        let is_at_home = |id| home.zip(zone_of(id)).is_some_and(|(home, zone)| home.covers(zone));
        let mut ids = self.granted_sensors(occupant);
        ids.sort_by_key(|id| !is_at_home(*id));
        let since = self.tenancy(occupant).since;
        let sensor = |id: &SensorId| {
            let mut sensor = view.sensor_by_id(now, *id)?;
            if sensor.heard < since {
                (sensor.health, sensor.heard) = (Health::Waiting, None);
                sensor.values.clear();
            }
            Some(HomeSensor {
                view: sensor,
                reports: view.reports(*id),
                is_at_home: is_at_home(*id),
            })
        };
        let profile = |profile: &Arc<Profile>| HomeProfile {
            profile: profile.clone(),
            own_text: self.own_text(profile.key.as_str()).map(str::to_owned),
            paused_until: view.standing_of(now, profile.key.as_str()).1,
        };
        Home {
            sensors: ids.iter().take(MAX_SENSORS).filter_map(sensor).collect(),
            omitted: ids.len().saturating_sub(MAX_SENSORS),
            rain_zone: self.rain_zone_among(&ids),
            profiles: view.profiles_of(occupant).take(MAX_PROFILES).map(profile).collect(),
            raised: self.raised_for(now, occupant).take(MAX_RAISED).collect(),
        }
    }

    /// What an occupant has been told of and is still raised, with up to twenty for each profile.
    pub fn raised_for(&self, now: Now, occupant: &str) -> impl Iterator<Item = RaisedView> {
        let view = self.gateway().view();
        let states =
            view.profiles_of(occupant).filter_map(move |it| view.state(now, it.key.as_str()));
        view.escalated_to(now, occupant).into_iter().chain(states.flat_map(|state| state.raised))
    }

    /// Whether the quotas leave room for an occupant's own profile under this key.
    pub fn has_room_for(&self, key: &ProfileKey) -> bool {
        self.core.own.check_room(key, self.config()).is_ok()
    }

    pub fn rain_zone(&self, occupant: &str) -> Option<Zone> {
        self.rain_zone_among(&self.granted_sensors(occupant))
    }

    fn rain_zone_among(&self, ids: &[SensorId]) -> Option<Zone> {
        let view = self.gateway().view();
        let gauges = ids.iter().filter(|id| view.reports(**id).contains(Attr::RAINING));
        gauges.filter_map(|id| view.identity(*id)?.zone.clone()).min()
    }

    /// This gateway's sensors within an occupant's grant.
    fn granted_sensors(&self, occupant: &str) -> Vec<SensorId> {
        let grant = self.config().occupants.grant(occupant);
        let mut parts = Vec::from_iter(grant.zones.into_iter().map(Box::new).map(Part::Zone));
        parts.extend(grant.everywhere.then_some(Part::Everywhere));
        // An area without parts would be everywhere.
        let area = (!parts.is_empty()).then(|| Area::new(vec![Reach::Here], parts));
        let view = self.gateway().view();
        let mut ids = view.ids_in(area.iter());
        ids.retain(|id| view.identity(*id).is_some_and(|sensor| sensor.trouble().is_none()));
        ids
    }
}
