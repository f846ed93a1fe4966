//! The part of the archive that an occupant may read, for charts and previews.

use std::sync::Arc;

use jiff::Timestamp;

use super::denial::Denial;
use super::visit::Visit;
use crate::archive::{Archive, Rehearsal, Selection};
use crate::daemon::service::Service;
use crate::event::Name;
use crate::site::portal::{Limited, Recipe};
use crate::time::Span;

/// How far back charts and previews reach.
const WEEK: Span = Span::hours(7 * 24);
/// The most sensors that a preview replays.
const MAX_PREVIEWED: usize = 25;

impl Visit<'_, '_> {
    /// What the archive holds of one of their sensors for the last `span`.
    pub fn history(&mut self, sensor: Name, span: Span) -> Result<(Archive, Selection), Denial> {
        let zone = self.service.parts.site.gateway().view().zone_of(&sensor);
        let is_known = self.service.parts.site.gateway().view().has_sensor(&sensor);
        if !is_known || !self.config().occupants.grant(self.occupant()).covers(zone) {
            return Err(Denial::NotFound);
        }
        self.spend(Limited::History, 1)?;
        let all = Selection {
            sensors: Some(vec![sensor]),
            ..Selection::up_to(self.since(span), self.now())
        };
        Ok((self.service.parts.archive.clone(), self.within_grant(all)))
    }

    /// What it takes to try these choices on the last week.
    pub fn rehearsal(&mut self, id: &Name, recipe: &Recipe) -> Result<Rehearsal, Denial> {
        let (Service { now, parts, .. }, text) = (&*self.service, self.profile_text(id, recipe)?);
        let profile = parts.site.vet(&self.key(id), &text).map_err(Denial::Refused)?;
        let in_scope = parts.site.gateway().view().sensors_in(profile.areas());
        let sensors = Vec::from_iter(in_scope.map(|it| it.name.clone()).take(MAX_PREVIEWED + 1));
        let cost = sensors.len().max(1);
        if cost > MAX_PREVIEWED {
            return Err(Denial::TooLarge);
        }
        let (archive, gateway) = (parts.archive, parts.site.gateway());
        let mut rehearsal =
            Rehearsal::new(archive, gateway, Arc::new(profile), self.since(WEEK), *now);
        // Without their names, the archive would look through all sensors of the site.
        rehearsal.selection.sensors = Some(sensors);
        rehearsal.selection = self.within_grant(rehearsal.selection);
        rehearsal.sees_earlier = false;
        self.spend(Limited::History, cost as u32)?;
        Ok(rehearsal)
    }

    /// The start of the last `span`, or when they moved in if that is later.
    fn since(&self, span: Span) -> Timestamp {
        let (now, site) = (self.service.now, &self.service.parts.site);
        let moved_in = site.tenancy(self.occupant()).since.unwrap_or(Timestamp::MIN);
        now.at(now.tick - span.min(WEEK)).wall.max(moved_in).min(now.wall)
    }

    /// Leaves out what a sensor measured while it was in another's room.
    fn within_grant(&self, selection: Selection) -> Selection {
        let grant = self.config().occupants.grant(self.occupant());
        let zones = (!grant.everywhere).then_some(grant.zones);
        Selection { zones, ..selection }
    }
}
