//! Forms that callers are moving away from, to [`Gateway::view`] and [`Gateway::take_changes`].

use super::*;
use crate::event::{Event, Name};
use crate::profile::Area;
use crate::saved::Saved;

#[derive(Default)]
pub(super) struct Old {
    pub steps: Vec<SensorStep>,
    pub interests: Vec<Interest>,
    notifications: Vec<Notification>,
}

macro_rules! forward {
    ($($name:ident($($arg:ident: $type:ty),*) -> $out:ty;)*) => {$(
        #[allow(clippy::needless_lifetimes)]
        pub fn $name<'a>(&'a self, $($arg: $type),*) -> $out {
            self.view().$name($($arg),*)
        }
    )*};
}

impl Gateway {
    forward! {
        counts() -> Counts;
        roster() -> impl Iterator<Item = (&'a Arc<Identity>, Health)>;
        sensors(now: Now) -> impl Iterator<Item = SensorView> + 'a;
        ailing(now: Now) -> impl Iterator<Item = SensorView> + 'a;
        sensor(now: Now, key: &str) -> Option<SensorView>;
        has_sensor(key: &str) -> bool;
        zone_of(sensor: &Name) -> Option<&'a Zone>;
        sensors_in(areas: impl Iterator<Item = &'a Area>) -> impl Iterator<Item = &'a Arc<Identity>>;
        listings() -> impl Iterator<Item = Listing<'a>>;
        shared_revision() -> u64;
        recap(now: Now, name: &Name) -> Option<Event>;
        profile(key: &str) -> Option<&'a Arc<Profile>>;
        profiles() -> impl ExactSizeIterator<Item = &'a Arc<Profile>>;
        profiles_of(occupant: &str) -> impl Iterator<Item = &'a Arc<Profile>>;
        profiles_after(last: Option<&ProfileKey>) -> impl Iterator<Item = (&'a Arc<Profile>, bool)>;
        raised(now: Now) -> impl Iterator<Item = RaisedView> + 'a;
        has_state(key: &str) -> bool;
        standing_of(now: Now, key: &str) -> (usize, Option<jiff::Timestamp>);
        state(now: Now, key: &str) -> Option<ProfileState>;
        explain(now: Now, key: &str, limit: usize) -> Option<Explanation>;
    }

    pub fn output(&mut self) -> (&Settings, std::vec::Drain<'_, Notification>) {
        self.effects.stream.clear(|notification| self.old.notifications.push(notification));
        (&self.settings, self.old.notifications.drain(..))
    }

    pub fn take_steps(&mut self) -> Vec<SensorStep> {
        std::mem::take(&mut self.old.steps)
    }

    pub fn take_interests(&mut self) -> Vec<Interest> {
        std::mem::take(&mut self.old.interests)
    }

    pub fn restated(&mut self) -> impl Iterator<Item = ProfileKey> + use<> {
        self.effects.take_profile_states().into_iter()
    }

    pub fn restore(
        &mut self,
        now: Now,
        saved: &Saved,
        profiles: impl FnOnce(&mut Gateway) -> Vec<Arc<Profile>>,
    ) {
        self.load(now, saved);
        let profiles = profiles(self);
        self.reconfigure(now, &[], profiles);
    }
}
