//! What a profile computes over the archive's readings, as points for a chart.

use super::error::Result;
use super::preview::Rehearsal;
use super::series::{Axis, Columns, Point};
use crate::event::Name;
use crate::gateway::{Identity, View};
use crate::profile::Term;
use crate::time::Now;

impl Rehearsal {
    /// The course of each of the profile's `terms` for one sensor or zone. Only the readings of
    /// `members`, and of the sensors that `of` names, are replayed.
    pub fn trace(
        &self,
        (subject, members): (&Identity, &[Name]),
        terms: &[&Term],
        columns: u16,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Vec<Vec<Point>>> {
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let mut narrowed = self.clone();
        narrowed.selection.sensors =
            Some(members.iter().chain(self.profile.other_sensors()).cloned().collect());
        let axis = Axis::new(&self.selection, columns);
        let mut charts = Vec::from_iter(terms.iter().map(|term| (term, Columns::default())));
        let observe = |now: Now, view: View| {
            for (term, chart) in &mut charts {
                let key = view.value_of(subject, term);
                let value = key.and_then(|key| term.value(key, &self.settings.schema));
                chart.add(axis, now.wall.as_millisecond(), value);
            }
        };
        narrowed.run_observed(drop, observe, is_wanted)?;
        Ok(charts.into_iter().map(|(_, chart)| chart.finish()).collect())
    }
}
