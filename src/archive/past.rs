//! Giving windows the readings from before they were there.

use super::error::Result;
use super::handle::Archive;
use super::readings::Archived;
use super::survey::Selection;
use crate::event::Zone;
use crate::gateway::{Gateway, WantedPast};
use crate::time::Now;

impl Archived {
    /// Gives it to a gateway, as at `now`.
    pub fn play(&self, now: Now, gateway: &mut Gateway) {
        match self.is_unplugged {
            true => gateway.unplugged(now, &self.event.sensor),
            false => gateway.apply(now, &self.event),
        }
    }
}

impl Archive {
    /// Works windows out from the readings in `zones`, or with none from all. It stops early, and
    /// leaves them of no use, once `is_wanted` says no.
    pub fn work_out(
        &self,
        past: &mut WantedPast,
        zones: Option<Vec<Zone>>,
        is_wanted: impl Fn() -> bool,
    ) -> Result<()> {
        let (since, until, settings) = (past.since(), past.until(), past.settings().clone());
        let (sensors, attrs) = (past.sensors(), past.attrs());
        let selection =
            Selection { sensors, zones, attrs, ..Selection::up_to(since.wall, until.wall) };
        let time_of = |reading: &Archived| until.at(until.tick_of(reading.time));
        let held = self.held_at(&selection, &settings.schema, settings.stale_after)?;
        past.work_out(held.first().map_or(since, time_of), |gateway| {
            held.iter().for_each(|reading| reading.play(time_of(reading), gateway));
            let mut readings = self.read(&selection, &settings.schema)?;
            while let Some(reading) = readings.read_next()?.filter(|_| is_wanted()) {
                reading.play(time_of(reading), gateway);
                // Nobody follows this gateway, so its changes would pile up.
                drop(gateway.notifications());
            }
            Ok(())
        })
    }

    /// The same for the windows of a gateway that can wait, as in a replay or a preview.
    pub fn fill_windows(
        &self,
        gateway: &mut Gateway,
        zones: &Option<Vec<Zone>>,
        is_wanted: impl Fn() -> bool,
    ) -> Result<()> {
        if let Some(mut past) = gateway.take_wanted_past() {
            self.work_out(&mut past, zones.clone(), is_wanted)?;
            gateway.adopt_past(gateway.now(), past);
        }
        Ok(())
    }
}
