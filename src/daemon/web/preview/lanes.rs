//! A preview's charts. A lane has those of one sensor, or with `per` those of one zone.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::SENSORS_SHOWN;
use super::tally::{Firings, Tally, label};
use crate::archive::{Error, Rehearsal, Selection};
use crate::daemon::web::charts::{self, CHART_COLUMNS, Series};
use crate::event::{AttrSet, Milli, Name, Value};
use crate::gateway::Identity;
use crate::profile::{Clause, Measure, Notify, Profile, Term, While};
use crate::time::Span;

/// The most terms, the most attributes and the most `while` entries that a lane has charts of.
const CHARTED: usize = 4;
const THRESHOLDS_SHOWN: usize = 6;

#[derive(Serialize)]
pub(super) struct Lane {
    subject: String,
    #[serde(flatten)]
    firings: Firings,
    /// Its own, then for each `while` entry those of the sensor that let it fire.
    charts: Vec<Chart>,
}

#[derive(Clone, Serialize)]
struct Chart {
    #[serde(flatten)]
    series: Series,
    subject: String,
    unit: String,
    /// Each with the key that it stands under, such as `until`.
    thresholds: Vec<(&'static str, Milli)>,
}

/// A sensor or a zone.
struct Subject {
    identity: Identity,
    /// The sensor itself, or those in the zone.
    members: Vec<Name>,
    /// A zone has none of its own.
    attrs: AttrSet,
}

/// Draws the lanes of a rehearsal that has run.
pub(super) struct Painter<'a> {
    pub rehearsal: &'a Rehearsal,
    /// Those that it had readings of.
    pub sensors: &'a [(Identity, AttrSet)],
    pub is_wanted: &'a dyn Fn() -> bool,
}

impl Subject {
    fn sensor((identity, attrs): &(Identity, AttrSet)) -> Subject {
        Subject { identity: identity.clone(), members: vec![identity.name.clone()], attrs: *attrs }
    }
}

impl Chart {
    /// Turns a duration's seconds into minutes, or into hours if it looks back far enough.
    fn scale_duration(&mut self, look_back: Span) {
        let (unit, seconds) = if look_back > Span::hours(2) { ("h", 3600) } else { ("min", 60) };
        let values = self.series.points.iter_mut().filter_map(|(_, value)| match value {
            Some(Value::Number(number)) => Some(number),
            _ => None,
        });
        values.chain(self.thresholds.iter_mut().map(|(_, at)| at)).for_each(|it| it.0 /= seconds);
        self.unit = unit.into();
    }
}

impl Painter<'_> {
    /// The lanes of the subjects for which the profile fired most.
    pub fn lanes(&self, tally: &Tally) -> Result<Vec<Lane>, Error> {
        let (profile, mut subjects) = (&self.rehearsal.profile, self.subjects());
        subjects.sort_by_cached_key(|Subject { identity, attrs, .. }| {
            let times = tally.of(identity).map(|firings| firings.times);
            (Reverse(times), !attrs.intersects(profile.when.named()))
        });
        let until = profile.until.iter().map(|until| ("until", &**until));
        let clauses = Vec::from_iter([("when", &*profile.when)].into_iter().chain(until));
        let mut lanes = Vec::new();
        for subject in subjects.iter().take(SENSORS_SHOWN) {
            lanes.push(Lane {
                subject: label(&subject.identity).to_owned(),
                firings: tally.of(&subject.identity).cloned().unwrap_or_default(),
                charts: self.charts(subject, &clauses)?,
            });
        }
        for entry in profile.whiles.iter().take(CHARTED) {
            self.add_witnesses(entry, subjects.iter().zip(&mut lanes))?;
        }
        Ok(lanes)
    }

    /// All that the profile is about, in order of name.
    fn subjects(&self) -> Vec<Subject> {
        let Profile { area, per, .. } = &*self.rehearsal.profile;
        let watched =
            self.sensors.iter().filter(|(it, _)| area.has_local(&it.name, it.zone.as_ref()));
        let Some(per) = per else { return watched.map(Subject::sensor).collect() };
        let mut zones = BTreeMap::<_, Vec<Name>>::new();
        for (sensor, _) in watched {
            if let Some(zone) = sensor.zone.as_ref().and_then(|zone| per.zone_of(zone)) {
                zones.entry(zone).or_default().push(sensor.name.clone());
            }
        }
        let subject = |(zone, members)| Subject {
            identity: Identity::of_zone(zone),
            members,
            attrs: AttrSet::EMPTY,
        };
        zones.into_iter().map(subject).collect()
    }

    /// A chart of each term that the clauses compute, then of each attribute that they name.
    fn charts(
        &self,
        Subject { identity, members, attrs }: &Subject,
        clauses: &[(&'static str, &Clause)],
    ) -> Result<Vec<Chart>, Error> {
        let Rehearsal { archive, settings, selection, .. } = self.rehearsal;
        let schema = &settings.schema;
        let chart = |term: &Term, points| {
            let thresholds = clauses.iter().flat_map(|(key, clause)| {
                clause.thresholds_of(term, schema).into_iter().map(|at| (*key, at))
            });
            let mut chart = Chart {
                series: Series { attribute: term.display(schema).to_string(), points },
                subject: label(identity).to_owned(),
                unit: term.measure(schema).symbol().to_owned(),
                thresholds: thresholds.take(THRESHOLDS_SHOWN).collect(),
            };
            if term.measure(schema) == Measure::Time {
                chart.scale_duration(term.look_back());
            }
            chart
        };

        let terms = clauses.iter().flat_map(|(_, clause)| clause.terms()).map(|term| &**term);
        let terms = terms.filter(|it| it.attr().is_none() && it.measure(schema) != Measure::Text);
        let terms = Vec::from_iter(BTreeSet::from_iter(terms).into_iter().take(CHARTED));
        let traces =
            self.rehearsal.trace((identity, members), &terms, CHART_COLUMNS, self.is_wanted)?;
        let computed = terms.iter().zip(traces).map(|(term, points)| chart(term, points));

        let named = clauses.iter().fold(AttrSet::EMPTY, |all, (_, it)| all.union(it.named()));
        let shown: AttrSet = named.iter().filter(|it| attrs.contains(*it)).take(CHARTED).collect();
        let sensors = Some(if shown.is_empty() { Vec::new() } else { members.clone() });
        let selection = Selection { sensors, attrs: Some(shown), ..selection.clone() };
        let read = charts::read(archive, &selection, settings, CHART_COLUMNS)?.into_iter();
        Ok(computed.chain(read.map(|it| chart(&Term::Attr(it.attr), it.points))).collect())
    }

    /// Adds to each lane the charts of the sensor that met `entry` during most of its firings.
    fn add_witnesses<'a>(
        &self,
        entry: &While,
        lanes: impl Iterator<Item = (&'a Subject, &'a mut Lane)>,
    ) -> Result<(), Error> {
        let candidates = Vec::from_iter(self.sensors.iter().filter(|(sensor, attrs)| {
            entry.area.has_local(&sensor.name, sensor.zone.as_ref())
                && attrs.intersects(entry.when.named())
        }));
        let met = if candidates.len() > 1 { self.when_met(entry)? } else { Tally::default() };
        let mut drawn = BTreeMap::new();
        for (Subject { identity, .. }, lane) in lanes {
            let is_near = |sensor: &Identity| match identity.as_zone() {
                Some(zone) => sensor.zone.as_ref().is_some_and(|it| zone.covers(it)),
                None => sensor.zone == identity.zone,
            };
            let near = candidates.iter().filter(|(sensor, _)| !entry.same_zone || is_near(sensor));
            let best = near.min_by_key(|(sensor, _)| {
                Reverse(met.of(sensor).map(|met| lane.firings.shared_with(met)))
            });
            let Some(best) = best else { continue };
            let theirs = match drawn.entry(&best.0.name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(self.charts(&Subject::sensor(best), &[("while", &entry.when)])?)
                }
            };
            lane.charts.extend(theirs.iter().cloned());
        }
        Ok(())
    }

    /// When a `while` entry was true of each of its sensors, found by rehearsing it as a profile.
    fn when_met(&self, entry: &While) -> Result<Tally, Error> {
        let mut alone = self.rehearsal.clone();
        alone.profile = Arc::new(Profile {
            area: entry.area.clone(),
            per: None,
            when: entry.when.clone(),
            until: None,
            whiles: Box::default(),
            during: None,
            hold: Span::ZERO,
            repeat: None,
            notify: Notify::Changes,
            message: None,
            escalate: None,
            ..Profile::clone(&alone.profile)
        });
        let mut tally = Tally::new(&alone.selection);
        let preview = alone.run(|notification| tally.add(notification), self.is_wanted)?;
        preview.inspect(|preview| tally.finish(preview.end.wall));
        Ok(tally)
    }
}
