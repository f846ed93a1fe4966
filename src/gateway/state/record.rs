//! A sensor as it is stored. Attributes go by name, as the next start may number them differently.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::SensorState;
use super::retained::RetainedVersions;
use crate::event::{AttrSet, Kind, Schema, Value, Zone};
use crate::gateway::timers::Timers;
use crate::time::{Span, Tick};

#[derive(Serialize, Deserialize)]
pub(in crate::gateway) struct SensorRecord<S: Ord> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Zone>,
    values: BTreeMap<S, Value>,
    heard: Option<Tick>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stray_since: Option<Tick>,
    /// Whether it may have crossed bounds since, unsaved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flapping: bool,
    /// In seconds.
    stale_after: i64,
    #[serde(rename = "doubted")]
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    pending_faults: BTreeMap<S, Tick>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    faulted: Vec<S>,
    /// What it has reported before and has no value of now.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    reports: Vec<S>,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    retained: BTreeMap<S, i64>,
}

impl SensorState {
    /// Its record, which from now on counts as saved. The public fields are left for the caller.
    pub fn record<'s>(&mut self, schema: &'s Schema) -> SensorRecord<&'s str> {
        (self.is_saved, self.saved_pending_faults) = (true, self.pending_fault_attrs());
        let names = |attrs: AttrSet| attrs.iter().map(|attr| schema.name(attr)).collect();
        let values = self.values.of(self.values.attrs(), schema);
        let pending_faults = self.pending_faults.iter();
        SensorRecord {
            zone: None,
            stray_since: None,
            flapping: false,
            values: values.map(|(attr, value)| (schema.name(attr), value)).collect(),
            heard: self.heard,
            stale_after: (self.stale_after.0 + 999) / 1000,
            pending_faults: pending_faults.map(|(attr, due)| (schema.name(*attr), *due)).collect(),
            faulted: names(self.faulted),
            reports: names(self.reported.without(self.values.attrs())),
            retained: self.retained.record(schema),
        }
    }

    /// Fills a new state from its record, at the start of a run.
    pub fn restore(
        &mut self,
        now: Tick,
        record: &SensorRecord<String>,
        schema: &Schema,
        timers: &mut Timers,
    ) {
        for (name, value) in &record.values {
            let kind = match value {
                Value::Number(_) => Kind::Number,
                Value::Bool(_) => Kind::Boolean,
                Value::Text(_) => Kind::Text,
            };
            // An attribute may have been undeclared, or declared anew as something else.
            if let Some(attr) = schema.find(name).filter(|attr| schema[*attr].kind == kind) {
                self.values.set(attr, value);
            }
        }
        let attrs = |names: &[String]| names.iter().filter_map(|name| schema.find(name)).collect();
        self.reported = self.values.attrs().without(AttrSet::HEALTH).union(attrs(&record.reports));
        self.faulted = attrs(&record.faulted);
        self.retained = RetainedVersions::restored(&record.retained, schema);
        self.heard = record.heard;
        self.stale_after = Span(record.stale_after.saturating_mul(1000));

        let earliest = self.end_of_start_grace(now);
        let pending = record.pending_faults.iter();
        let pending =
            pending.filter_map(|(name, due)| Some((schema.find(name)?, earliest.max(*due))));
        self.edit_pending_faults(timers, |faults| faults.extend(pending));
        self.saved_pending_faults = self.pending_fault_attrs();
        let silent_at = (record.heard.unwrap_or(now) + self.stale_after).max(earliest);
        self.set_silent_at((!self.is_silent()).then_some(silent_at), timers);
    }
}
