//! Filling windows from the archive. The gateway only says what it wants, and takes the answer.

use std::collections::BTreeSet;

use super::alerts::PastWindow;
use super::{Gateway, Settings};
use crate::event::{AttrSet, Name};
use crate::profile::{Profile, Term};
use crate::time::Now;

/// Windows that lack their past, detached from the running gateway.
pub struct WantedPast {
    settings: Settings,
    until: Now,
    windows: Vec<PastWindow>,
}

impl WantedPast {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The readings from this time on are needed, and the values that held then.
    pub fn since(&self) -> Now {
        let times = self.windows.iter().map(|window| window.needed_since(self.until.tick));
        self.until.at(times.min().unwrap_or(self.until.tick))
    }

    pub fn until(&self) -> Now {
        self.until
    }

    /// `None` if any may count, as for a zone, whose sensors may have been others than today's.
    pub fn sensors(&self) -> Option<Vec<Name>> {
        let mut names = BTreeSet::new();
        for PastWindow { subject, term, .. } in &self.windows {
            names.insert(Some(&subject.name).filter(|_| !subject.is_zone())?);
            names.extend(term.other_sensors());
        }
        Some(names.into_iter().cloned().collect())
    }

    pub fn attrs(&self) -> AttrSet {
        self.windows
            .iter()
            .flat_map(|window| window.term.descendants())
            .filter_map(Term::attr)
            .collect()
    }

    /// Works the windows out in a gateway of their own, which starts at `start`. `play` must give
    /// that the readings.
    pub fn work_out<E>(
        &mut self,
        start: Now,
        play: impl FnOnce(&mut Gateway) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut gateway = Gateway::new(self.settings.clone(), 0, start);
        gateway.omit_readings();
        gateway.alerts.seed(&mut self.windows);
        play(&mut gateway)?;
        gateway.advance(self.until);
        gateway.alerts.harvest(&mut self.windows, gateway.all_sensors());
        Ok(())
    }
}

impl Gateway {
    /// The windows that have come to want their past since the last call. They must go back to
    /// [`Gateway::adopt_past`], worked out or not, before the next call.
    #[inline]
    pub fn take_wanted_past(&mut self) -> Option<WantedPast> {
        let until = self.now;
        let (alerts, context) = self.alerts_at(until);
        let windows = alerts.take_wanting(&context);
        (!windows.is_empty()).then(|| WantedPast {
            settings: self.settings.clone(),
            until,
            windows,
        })
    }

    pub fn adopt_past(&mut self, now: Now, past: WantedPast) {
        self.advance(now);
        let (alerts, mut context) = self.alerts_at(now);
        alerts.adopt_past(past.windows, &mut context);
    }

    /// Works a profile's terms out from now on, so that its windows are full by the time that it
    /// is put in force. This is for previews and replays, as it cannot be undone.
    pub fn warm_up(&mut self, now: Now, profile: &Profile) {
        self.alerts.demand(profile);
        self.install(now, &[], Vec::new());
    }
}
