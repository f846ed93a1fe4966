//! Filling windows from the archive. The gateway only says what it wants, and takes the answer.

use std::collections::BTreeSet;

use super::alerts::PastWindow;
use super::{Gateway, Settings};
use crate::event::{AttrSet, Name};
use crate::profile::Term;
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

    /// `None` if any may count.
    pub fn attrs(&self) -> Option<AttrSet> {
        let terms = self.windows.iter().flat_map(|window| window.term.descendants());
        let attrs: AttrSet = terms.filter_map(Term::attr).collect();
        // Whether a sensor is faulty depends on all of its values.
        (!attrs.intersects(AttrSet::HEALTH)).then_some(attrs)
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
    /// Whether [`Gateway::take_wanted_past`] may have something.
    #[inline]
    pub fn wants_past(&self) -> bool {
        self.alerts.wants_past()
    }

    /// The archive has gained older readings, so the windows that are not full want their past.
    pub fn want_past_again(&mut self) {
        let (alerts, context) = self.alerts_at(self.now);
        alerts.want_past_again(&context);
    }

    /// The windows that have come to want their past since the last call. They must go back to
    /// [`Gateway::adopt_past`], worked out or not, before the next call.
    #[inline]
    pub fn take_wanted_past(&mut self) -> Option<WantedPast> {
        let until = self.wants_past().then_some(self.now)?;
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
}
