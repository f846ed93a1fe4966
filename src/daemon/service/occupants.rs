//! Who there is, and forgetting one of them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Service;
use super::access::Subject;
use super::error::Error;
use crate::daemon::delivery::{ChannelStatus, DropCount, Trial, trial};
use crate::event::{Name, Zone};
use crate::log::{Entry, What};
use crate::profile::Standing;

#[derive(Debug, Serialize, Deserialize)]
pub struct OccupantView {
    pub occupant: Name,
    pub name: Option<String>,
    pub home: Option<Zone>,
    pub standing: Standing,
    pub moves_in: Option<Date>,
    pub moves_out: Option<Date>,
    /// How they are reached: `mqtt` if they have an account that works, and each of their channels.
    pub channels: Vec<String>,
}

/// An occupant, with how reaching them goes.
#[derive(Debug, Serialize)]
pub struct Contact {
    #[serde(flatten)]
    pub view: OccupantView,
    /// By channel, such as `email` or `webhook:team`.
    pub statuses: BTreeMap<String, ChannelStatus>,
    pub loss: Option<DropCount>,
    /// Those that are logged in to the portal.
    pub devices: usize,
    /// Of all their profiles at once.
    pub paused_until: Option<Timestamp>,
    #[serde(skip)]
    is_listed: bool,
}

impl Contact {
    /// Whether they have a table, a row, a webhook or an account, or have paused all.
    pub fn is_known(&self) -> bool {
        self.is_listed || !self.view.channels.is_empty() || self.paused_until.is_some()
    }
}

impl Service<'_> {
    /// The names that may be those of occupants. Some come twice.
    pub(super) fn occupant_names(&self) -> Result<Vec<Name>, Error> {
        self.asker.permit(Subject::Site)?;
        let site = &*self.parts.site;
        let paused = site.gateway().view().paused_occupants().flat_map(Name::new);
        Ok(site.occupant_names().cloned().chain(paused).collect())
    }

    pub fn contact(&self, occupant: &Name) -> Result<Contact, Error> {
        self.asker.permit(Subject::Site)?;
        let (site, delivery) = (&*self.parts.site, &*self.parts.delivery);
        let listed = site.config().occupants.named.get(occupant);
        let statuses = delivery.channels_of(occupant);
        let mqtt = site.can_log_in(occupant).then_some("mqtt");
        let kinds = BTreeSet::from_iter(statuses.keys().filter_map(|name| name.split(':').next()));
        let stay = listed.map(|it| it.stay).unwrap_or_default();
        let view = OccupantView {
            occupant: occupant.clone(),
            name: listed.and_then(|it| it.name.clone()),
            home: listed.and_then(|it| it.home.clone()),
            standing: site.tenancy(occupant).standing,
            moves_in: stay.moves_in,
            moves_out: stay.moves_out,
            channels: mqtt.into_iter().chain(kinds).map(str::to_owned).collect(),
        };
        Ok(Contact {
            view,
            statuses,
            loss: delivery.loss_of(occupant).cloned(),
            devices: site.portal_account(occupant).map_or(0, |account| account.devices.len()),
            paused_until: site.gateway().view().occupant_paused_until(self.now, occupant),
            is_listed: listed.is_some(),
        })
    }

    /// A test message for each of an occupant's channels.
    pub fn trial(&self, occupant: &Name) -> Result<Trial, Error> {
        self.asker.permit(Subject::Site)?;
        Ok(trial(self.parts.site, occupant, self.now)?)
    }

    pub fn forget_occupant(&mut self, occupant: &Name) -> Result<(), Error> {
        self.asker.permit(Subject::Site)?;
        let site = &self.parts.site;
        if !site.occupant_names().any(|known| known == occupant)
            && self.holdings(occupant)?.is_empty()
        {
            let hint = "`eaves occupant list` shows who there is";
            return Err(format!("nothing is kept for {occupant}; {hint}").into());
        }
        self.parts.site.forget_occupant(self.now, occupant);
        let entry = Entry::new(self.now.wall, What::Change, "The occupant was forgotten.");
        self.log(entry.with("action", "forgotten").occupant(occupant));
        Ok(())
    }
}
