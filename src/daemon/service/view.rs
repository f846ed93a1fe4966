//! Reading the running gateway, for commands and the page alike.

use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Parts;
use super::access::occupant_in;
use crate::archive::Archive;
use crate::config::Config;
use crate::daemon::status::{Monitored, Status};
use crate::decode::{UnnamedDevice, UnreadKey};
use crate::event::{Name, nearest, printable};
#[cfg(feature = "web")]
use crate::federation::LinkStatus;
use crate::gateway::{Explanation, Gateway, SensorView};
use crate::profile::{Profile, ProfileKey};
use crate::site::{Site, Suspension};
use crate::time::Now;

/// The gateway at one moment.
pub(in crate::daemon) struct View<'a> {
    now: Now,
    parts: &'a Parts<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProfileView {
    pub occupant: String,
    pub profile: String,
    /// Whether the occupant made it, rather than the operator.
    pub own: bool,
    pub scope: String,
    pub when: String,
    /// For how many sensors it is raised.
    pub raised: usize,
    pub paused_until: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SensorList {
    pub gateway: Name,
    pub sensors: Vec<SensorView>,
    pub unnamed: Vec<UnnamedDevice>,
    /// Missing from a gateway that has not been restarted since an upgrade.
    #[serde(default)]
    pub unread: Vec<UnreadKey>,
}

impl<'a> View<'a> {
    pub(super) fn new(now: Now, parts: &'a Parts<'a>) -> View<'a> {
        View { now, parts }
    }

    #[cfg(feature = "web")]
    pub fn now(&self) -> Now {
        self.now
    }

    /// What the loop remembers for the page, if there is one.
    #[cfg(feature = "web")]
    pub fn page(&self) -> Option<&crate::daemon::web::Memory> {
        self.parts.page
    }

    /// Reading it waits for the disk, so that is for another thread.
    pub fn archive(&self) -> &Archive {
        self.parts.archive
    }

    pub fn site(&self) -> &Site {
        self.parts.site
    }

    pub fn config(&self) -> &Config {
        self.site().config()
    }

    pub fn gateway(&self) -> &Gateway {
        self.site().gateway()
    }

    fn monitored(&self) -> Monitored<'_> {
        let Parts { site, delivery, publisher, links, archive, .. } = self.parts;
        Monitored { site, delivery, publisher, links: links.as_deref(), archive }
    }

    pub fn status(&self) -> Status {
        self.parts.monitor.status(self.now, self.monitored())
    }

    /// Without the lists that grow with the site, which are left empty.
    #[cfg(feature = "web")]
    pub fn brief_status(&self) -> Status {
        self.parts.monitor.brief_status(self.now, self.monitored())
    }

    #[cfg(feature = "web")]
    pub fn delivery(&self) -> &crate::daemon::delivery::Delivery {
        self.parts.delivery
    }

    #[cfg(feature = "web")]
    pub fn links(&self) -> Vec<LinkStatus> {
        self.parts.links.as_ref().map(|links| links.report(self.now)).unwrap_or_default()
    }

    pub fn sensors(&self) -> SensorList {
        let mut sensors: Vec<_> = self.gateway().view().sensors(self.now).collect();
        sensors.sort_by(|a, b| {
            (&a.gateway, &a.zone, &a.sensor).cmp(&(&b.gateway, &b.zone, &b.sensor))
        });
        let unnamed = self.site().intake().report().unnamed;
        SensorList {
            gateway: self.config().gateway.id.clone(),
            sensors,
            unnamed,
            unread: self.site().intake().unread(),
        }
    }

    pub fn profile(&self, profile: &Profile) -> ProfileView {
        let (raised, paused_until) =
            self.gateway().view().standing_of(self.now, profile.key.as_str());
        ProfileView {
            occupant: profile.key.occupant().to_owned(),
            profile: profile.key.id().to_owned(),
            own: self.site().own_text(profile.key.as_str()).is_some(),
            scope: profile.area.to_string(),
            when: profile.when.to_string(),
            raised,
            paused_until,
        }
    }

    /// Explains a profile for at most `limit` of its sensors.
    pub fn explain(&self, key: &ProfileKey, limit: usize) -> Result<Explanation, String> {
        let explanation = self.gateway().view().explain(self.now, key.as_str(), limit);
        let mut explanation = explanation.ok_or_else(|| self.no_such_profile(key))?;
        let Explanation { gateway: here, sensors, notes, when, .. } = &mut explanation;
        let local = sensors.iter().map(|it| &it.sensor).filter(|it| it.gateway == *here);
        let shown: HashSet<&str> = local.map(|it| it.sensor.as_str()).collect();
        for mut unread in self.site().intake().unread() {
            // A device of which nothing is read is no sensor, so it may belong to any profile.
            let is_sensor = |name: &str| self.gateway().registry().find_local(name).is_some();
            let is_wanted = when.contains(&unread.attribute);
            unread
                .sensors
                .retain(|name| shown.contains(name.as_str()) || is_wanted && !is_sensor(name));
            notes.extend((!unread.sensors.is_empty()).then(|| unread.to_string()));
        }
        Ok(explanation)
    }

    /// A warning if `occupant` or `occupant/profile` names nothing, with what may have been meant.
    pub fn typo_warning(&self, key: &str) -> Option<String> {
        let (gateway, named) = (self.gateway(), &self.config().occupants.named);
        let occupant = occupant_in(key);
        if named.contains_key(occupant) || gateway.view().profiles_of(occupant).next().is_some() {
            let is_known = key == occupant || gateway.view().profile(key).is_some();
            return (!is_known).then(|| match key.parse() {
                Ok(key) => self.no_such_profile(&key),
                Err(error) => error,
            });
        }
        let mut known: Vec<_> =
            gateway.view().profiles().map(|profile| profile.key.occupant()).collect();
        known.dedup();
        known.extend(named.keys().map(|name| name.as_str()));
        let advice = match nearest(occupant, known) {
            Some(near) => format!("did you mean {near}?"),
            None => "`eaves profile list` shows who has".to_owned(),
        };
        Some(format!("no occupant \"{}\" has a profile; {advice}", printable(occupant)))
    }

    fn no_such_profile(&self, key: &ProfileKey) -> String {
        let is_it = |it: &&_| matches!(it, Suspension::Profile { key: other, .. } if other == key);
        if let Some(suspension) = self.site().suspended().iter().find(is_it) {
            return suspension.to_string();
        }
        let siblings = self.gateway().view().profiles_of(key.occupant());
        match nearest(key.id(), siblings.map(|profile| profile.key.id())) {
            Some(near) => {
                format!("there is no profile {key}; did you mean {}/{near}?", key.occupant())
            }
            None => format!("there is no profile {key}; `eaves profile list` shows them"),
        }
    }
}
