//! Who there is, and forgetting one of them.

use std::collections::BTreeSet;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Service;
use super::access::Subject;
use super::error::Error;
use crate::daemon::delivery::{Trial, trial};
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

impl Service<'_> {
    /// Everyone who has a table, a row, a webhook or an account.
    pub fn occupants(&self) -> Result<Vec<OccupantView>, Error> {
        self.asker.permit(Subject::Site)?;
        let (site, delivery) = (&*self.parts.site, &*self.parts.delivery);
        let named = &site.config().occupants.named;
        let view = |occupant: &Name| {
            let (listed, standing) = (named.get(occupant), site.tenancy(occupant).standing);
            let mqtt = site.can_log_in(occupant).then(|| "mqtt".to_owned());
            let kinds = BTreeSet::from_iter(delivery.channels_of(occupant));
            let channels = Vec::from_iter(mqtt.into_iter().chain(kinds));
            let stay = listed.map(|it| it.stay).unwrap_or_default();
            (listed.is_some() || !channels.is_empty()).then(|| OccupantView {
                occupant: occupant.clone(),
                name: listed.and_then(|it| it.name.clone()),
                home: listed.and_then(|it| it.home.clone()),
                standing,
                moves_in: stay.moves_in,
                moves_out: stay.moves_out,
                channels,
            })
        };
        Ok(site.occupant_names().filter_map(view).collect())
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
