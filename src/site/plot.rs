//! Backtesting: one profile's readings, thresholds and raised spans as charts.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::summary::{Episode, Episodes};
use crate::event::{Attr, AttrSet, Event, Kind as Type, Name, Schema, Value, Zone};
use crate::gateway::{Identity, Kind, Notification, Settings, View};
use crate::profile::{Profile, Term};
use crate::svg::{Axis, Chart, Scale, Series};

/// More lines than this cannot be told apart.
const MAX_SENSORS: usize = 8;

/// The points of each sensor or zone.
type Curves = BTreeMap<String, Vec<(f64, f64)>>;

pub struct Plot {
    profile: Arc<Profile>,
    traces: BTreeMap<Name, Trace>,
    /// For each term that it computes and compares.
    computed: BTreeMap<Arc<Term>, Curves>,
    open: Episodes,
    episodes: Vec<Episode>,
}

#[derive(Default)]
struct Trace {
    zone: Option<Zone>,
    points: BTreeMap<Attr, Vec<(f64, f64)>>,
}

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

fn height(value: &Value) -> Option<f64> {
    match value {
        Value::Number(number) => Some(number.to_f64()),
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::Text(_) => None,
    }
}

fn label(subject: &Identity) -> &str {
    subject.as_zone().map_or(&subject.name, |zone| zone)
}

fn thresholds(profile: &Profile, term: &Term, schema: &Schema) -> Vec<(f64, String)> {
    let clauses =
        [("when", &profile.when)].into_iter().chain(profile.until.iter().map(|it| ("until", it)));
    let lines = clauses.flat_map(|(key, clause)| {
        clause
            .thresholds_of(term, schema)
            .into_iter()
            .map(move |at| (at.to_f64(), format!("{key} {at}")))
    });
    lines.collect()
}

impl Plot {
    pub fn new(profile: Arc<Profile>) -> Plot {
        let terms = profile.until.iter().chain([&profile.when]).flat_map(|clause| clause.terms());
        let computed = terms
            .filter(|it| it.attr().is_none())
            .map(|it| (it.clone(), BTreeMap::new()))
            .collect();
        let (traces, open, episodes) = Default::default();
        Plot { profile, traces, computed, open, episodes }
    }

    /// `view` is of the gateway that has taken the event.
    pub fn add_event(&mut self, time: Timestamp, event: &Event, view: View) {
        let trace = self.traces.entry(event.sensor.clone()).or_default();
        trace.zone = event.zone.clone().or(trace.zone.take());
        if !self.profile.area.has_local(&event.sensor, trace.zone.as_ref()) {
            return;
        }
        let zone = self.profile.per.as_ref().and_then(|per| per.zone_of(trace.zone.as_ref()?));
        let subject = zone.map_or_else(|| Identity::local(event.sensor.clone()), Identity::of_zone);
        for (term, series) in &mut self.computed {
            let value = view
                .value_of(&subject, term)
                .and_then(|it| term.value(it, &view.settings().schema));
            if let Some(height) = value.as_ref().and_then(height) {
                series.entry(label(&subject).to_owned()).or_default().push((seconds(time), height));
            }
        }
        for (attr, value) in
            event.values.iter().filter(|(attr, _)| self.profile.deciding_attrs().contains(*attr))
        {
            let points = trace.points.entry(attr).or_default();
            // A contact does not open gradually.
            let held = points.last().filter(|_| matches!(value, Value::Bool(_))).map(|last| last.1);
            points.extend(held.into_iter().chain(height(value)).map(|y| (seconds(time), y)));
        }
    }

    pub fn add(&mut self, notification: &Notification) {
        let Notification { profile, sensor, time, kind, .. } = notification;
        if *profile == self.profile.key {
            let instant = || Episode {
                profile: profile.clone(),
                sensor: sensor.clone(),
                from: *time,
                to: *time,
            };
            self.episodes
                .extend((*kind == Kind::Match).then(instant).or(self.open.add(notification)));
        }
    }

    /// A chart for each attribute and each term that the profile compares.
    pub fn finish(mut self, settings: &Settings, end: Timestamp) -> Vec<Chart> {
        self.episodes.extend(self.open.finish(end));
        let mut counts = BTreeMap::<&str, usize>::new();
        self.episodes
            .iter()
            .for_each(|episode| *counts.entry(label(&episode.sensor)).or_default() += 1);
        let mut shown: Vec<_> =
            self.traces.iter().filter(|(_, trace)| !trace.points.is_empty()).collect();
        shown.sort_by_key(|(name, _)| std::cmp::Reverse(counts.get(name.as_str())));
        let left_out = shown.drain(shown.len().min(MAX_SENSORS)..).count();

        let (profile, schema) = (&self.profile, &settings.schema);
        let is_drawn = |episode: &&Episode| {
            left_out == 0
                || episode.sensor.is_zone()
                || shown.iter().any(|(name, _)| **name == episode.sensor.name)
        };
        let spans = self
            .episodes
            .iter()
            .filter(is_drawn)
            .map(|episode| seconds(episode.from)..=seconds(episode.to));
        let mut frame = Chart {
            title: format!("{}: {}", profile.key, profile.when),
            spans: spans.collect(),
            ..Chart::default()
        };
        let more = if left_out > 0 {
            format!("; {left_out} sensors that were raised less often are not drawn")
        } else {
            String::new()
        };
        frame.x = Axis {
            label: format!("shaded while raised{more}"),
            scale: Scale::Time(settings.timezone.clone()),
        };

        let attrs = profile
            .deciding_attrs()
            .without(AttrSet::HEALTH)
            .iter()
            .filter(|attr| schema[*attr].kind != Type::Text);
        let chart = |attr: Attr| {
            let series = shown.iter().map(|(name, trace)| Series {
                name: name.to_string(),
                points: trace.points.get(&attr).cloned().unwrap_or_default(),
            });
            let mut chart = Chart { series: series.collect(), ..frame.clone() };
            chart.y.label = format!("{} {}", schema.name(attr), schema[attr].symbol);
            chart.thresholds = thresholds(profile, &Term::Attr(attr), schema);
            chart
        };
        let computed = self.computed.iter().map(|(term, series)| {
            let mut series = Vec::from_iter(series);
            series.sort_by_key(|(name, _)| std::cmp::Reverse(counts.get(name.as_str())));
            let series = series
                .into_iter()
                .take(MAX_SENSORS)
                .map(|(name, points)| Series { name: name.clone(), points: points.clone() });
            let mut chart = Chart { series: series.collect(), ..frame.clone() };
            chart.y.label = format!("{} {}", term.display(schema), term.measure(schema).symbol());
            chart.thresholds = thresholds(profile, term, schema);
            chart
        });
        let charts: Vec<_> = computed.chain(attrs.map(chart)).collect();
        if charts.is_empty() { vec![frame] } else { charts }
    }
}
