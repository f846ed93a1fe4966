//! The gateway's state as saved records, and back.
//!
//! Alerts and pauses are saved whenever they change. A sensor is saved when it crosses a bound, so
//! that what is on disk always lies on the same side of every bound as the truth; its exact values
//! are saved only when asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::alert::Alert;
use super::pause::Pause;
use super::profiles::{Estate, Inherited};
use super::retained::Retained;
use super::sensor::{Identity, Sensor};
use super::{Gateway, SensorId, Set};
use crate::engine::Scope;
use crate::event::{AttrSet, Kind, Name, Schema, Value, Zone};
use crate::profile::{Profile, ProfileKey};
use crate::saved::{Changes, Depth, Saved, Shelf};
use crate::time::{Now, Span, Tick};

/// Under `name`, or `gateway/name` for another gateway's.
const SENSORS: Shelf = "sensor";
/// Under `occupant/profile/` and the sensor's key.
const ALERTS: Shelf = "alert";
/// Under `occupant` or `occupant/profile`.
const PAUSES: Shelf = "pause";

/// After a start, a sensor has this long to speak, or its `stale_after` if that is less. The
/// gateway's absence is not the sensor's silence, and the time it was last heard is saved late.
const START_GRACE: Span = Span::minutes(10);

#[derive(Serialize, Deserialize)]
struct SensorRecord<S: Ord> {
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<Zone>,
    values: BTreeMap<S, Value>,
    heard: Option<Tick>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stray_since: Option<Tick>,
    /// In seconds.
    stale_after: i64,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    doubted: BTreeMap<S, Tick>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    faulted: Vec<S>,
    /// What it has reported before and has no value of now.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    reports: Vec<S>,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    retained: BTreeMap<S, i64>,
}

/// Pending if it has no `since`; `due` is the end of `for` or the next reminder.
#[derive(Serialize, Deserialize)]
struct AlertRecord {
    rules: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Tick>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<Tick>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    acknowledged: bool,
}

/// How a sensor's record on disk stands to the sensor.
#[derive(Default)]
pub(super) struct Storage {
    outdated: bool,
    /// The attributes that the record has doubts about.
    pub doubted: AttrSet,
}

/// What has changed since the last save.
pub(super) struct Unsaved {
    /// A replay saves nothing, and so keeps no track.
    pub is_kept: bool,
    pub restored_at: Tick,
    sensors: Set<SensorId>,
    records: Changes,
    key: String,
}

impl Default for Unsaved {
    fn default() -> Unsaved {
        let (sensors, records, key) = Default::default();
        Unsaved { is_kept: false, restored_at: Tick(i64::MIN), sensors, records, key }
    }
}

impl Unsaved {
    pub fn end_of_grace(&self, stale_after: Span) -> Tick {
        self.restored_at + stale_after.min(START_GRACE)
    }

    pub fn note_sensor(&mut self, id: SensorId, sensor: &mut Sensor, essential: bool) {
        sensor.storage.outdated = true;
        if essential && self.is_kept {
            self.sensors.insert(id);
        }
    }

    pub fn note_forgotten(&mut self, id: SensorId, key: &str) {
        self.sensors.remove(&id);
        if self.is_kept {
            self.records.delete(SENSORS, key);
        }
    }

    pub fn note_alert(&mut self, profile: &Profile, sensor: &Identity, alert: Option<Alert>) {
        let Some(alert) = alert.filter(|alert| *alert != Alert::Blocked) else {
            return self.note_ended(&profile.key, sensor);
        };
        let (since, due, acknowledged) =
            (alert.raised_since(), alert.due(), alert.is_acknowledged());
        self.set_key(&profile.key, sensor);
        self.records.put(
            ALERTS,
            &self.key,
            &AlertRecord { rules: profile.fingerprint(), since, due, acknowledged },
        );
    }

    pub fn note_ended(&mut self, profile: &ProfileKey, sensor: &Identity) {
        if self.is_kept {
            self.set_key(profile, sensor);
            self.records.delete(ALERTS, &self.key);
        }
    }

    pub fn note_pause(&mut self, subject: &str, pause: Option<Pause>) {
        match pause {
            _ if !self.is_kept => (),
            Some(pause) => self.records.put(PAUSES, subject, &pause),
            None => self.records.delete(PAUSES, subject),
        }
    }

    fn set_key(&mut self, profile: &ProfileKey, sensor: &Identity) {
        self.key.clear();
        self.key.extend([profile.as_str(), "/"]);
        self.key.extend(sensor.gateway.iter().flat_map(|gateway| [gateway.as_str(), "/"]));
        self.key.push_str(&sensor.name);
    }
}

impl AlertRecord {
    fn alert(&self) -> Option<Alert> {
        Some(match (self.since, self.due) {
            (None, due) => Alert::Pending { due: due? },
            (Some(since), Some(reminder)) => Alert::Raised { since, reminder },
            (Some(since), None) => Alert::Quiet { since, acknowledged: self.acknowledged },
        })
    }
}

fn save_sensor(sensor: &mut Sensor, schema: &Schema, changes: &mut Changes) {
    let values = sensor.state.values(sensor.state.attrs(), schema);
    let valueless = sensor.reports.without(sensor.state.attrs());
    let record = SensorRecord {
        zone: sensor.identity.zone.clone(),
        values: values.map(|(attr, value)| (schema.name(attr), value)).collect(),
        heard: sensor.heard,
        stray_since: sensor.stray_since,
        stale_after: (sensor.stale_after.0 + 999) / 1000,
        doubted: sensor.doubted.iter().map(|(attr, due)| (schema.name(*attr), *due)).collect(),
        faulted: sensor.faulted.iter().map(|attr| schema.name(attr)).collect(),
        retained: sensor.retained.record(schema),
        reports: valueless.iter().map(|attr| schema.name(attr)).collect(),
    };
    changes.put(SENSORS, &sensor.identity.key(), &record);
    let doubted = sensor.doubted.iter().map(|doubt| doubt.0).collect();
    sensor.storage = Storage { outdated: false, doubted };
}

fn identity(key: &str, zone: Option<Zone>) -> Option<Identity> {
    let (gateway, name) = match key.split_once('/') {
        Some((gateway, name)) => (Some(Box::new(Name::new(gateway).ok()?)), name),
        None => (None, key),
    };
    Some(Identity { gateway, name: Name::new(name).ok()?, zone })
}

impl Gateway {
    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        changes.append(&mut self.unsaved.records);
        let schema = &self.settings.schema;
        if !self.unsaved.sensors.is_empty() {
            for id in self.unsaved.sensors.drain() {
                save_sensor(&mut self.sensors[id.index()], schema, changes);
            }
        }
        if depth == Depth::Exact {
            for (_, sensor) in self.sensors.iter_mut().filter(|(_, sensor)| sensor.storage.outdated)
            {
                save_sensor(sensor, schema, changes);
            }
        }
        self.save_remote(depth, changes);
    }

    /// Starts a new gateway from where an earlier run stopped, and from here on keeps track of
    /// what to [save](Gateway::save). `profiles` gives today's, once the sensors are back, and may
    /// [move](Gateway::move_sensors) those. Timers that fell due in between fire.
    pub fn restore(
        &mut self,
        now: Now,
        saved: &Saved,
        profiles: impl FnOnce(&mut Gateway) -> Vec<Arc<Profile>>,
    ) {
        self.unsaved.restored_at = now.tick;
        for (key, record) in saved.read::<SensorRecord<String>>(SENSORS) {
            self.restore_sensor(now, key, record);
        }
        for (subject, pause) in saved.read::<Pause>(PAUSES) {
            self.pauses.set(subject, Some(pause.reckoned(now)), &mut self.unsaved);
        }
        let estate = self.read_alerts(saved);
        self.unsaved.is_kept = true;
        let profiles = profiles(self);
        self.remote.restore(saved, &profiles);
        self.install(now, &[], profiles, estate);
        self.remote.trusts_mirrors = false;
        self.advance(now);
    }

    fn restore_sensor(&mut self, now: Now, key: &str, record: SensorRecord<String>) {
        let Some(identity) = identity(key, record.zone) else { return };
        let (id, schema) = (self.add_sensor(identity), self.settings.schema.clone());
        let sensor = &mut self.sensors[id.index()];
        for (name, value) in &record.values {
            let kind = match value {
                Value::Number(_) => Kind::Number,
                Value::Bool(_) => Kind::Boolean,
                Value::Text(_) => Kind::Text,
            };
            // An attribute may have been undeclared, or declared anew as something else.
            if let Some(attr) = schema.find(name).filter(|attr| schema[*attr].kind == kind) {
                sensor.state.set(attr, value);
            }
        }
        let valueless = record.reports.iter().filter_map(|name| schema.find(name)).collect();
        sensor.reports = sensor.state.attrs().without(AttrSet::HEALTH).union(valueless);
        sensor.faulted = record.faulted.iter().filter_map(|name| schema.find(name)).collect();
        sensor.retained = Retained::restored(&record.retained, &schema);
        (sensor.heard, sensor.stray_since) = (record.heard, record.stray_since);
        sensor.stale_after = Span(record.stale_after.saturating_mul(1000));

        let earliest = self.unsaved.end_of_grace(sensor.stale_after);
        let silent_at = (record.heard.unwrap_or(now.tick) + sensor.stale_after).max(earliest);
        let silent_at = (!sensor.is_silent()).then_some(silent_at);
        let doubts = record
            .doubted
            .iter()
            .filter_map(|(name, due)| Some((schema.find(name)?, earliest.max(*due))));
        sensor.storage.doubted = doubts.clone().map(|doubt| doubt.0).collect();
        self.edit_doubts(id, |doubted| doubted.extend(doubts));
        self.set_silence(id, silent_at);
    }

    fn read_alerts(&mut self, saved: &Saved) -> Estate {
        let records = saved.read::<AlertRecord>(ALERTS).filter_map(|(key, record)| {
            let split = memchr::memchr_iter(b'/', key.as_bytes()).nth(1)?;
            Some((&key[..split], &key[split + 1..], record))
        });
        let (mut records, mut estate) = (records.peekable(), Estate::new());
        // One profile's come together, as their keys begin alike.
        while let Some(&(profile, ..)) = records.peek() {
            let theirs = std::iter::from_fn(|| records.next_if(|next| next.0 == profile));
            let theirs = theirs.filter_map(|(_, sensor, record)| self.read_alert(sensor, &record));
            let mut alerts: Vec<_> = theirs.collect();
            alerts.shrink_to_fit();
            estate.extend(profile.parse().ok().map(|profile| (profile, alerts)));
        }
        estate
    }

    fn read_alert(&mut self, sensor: &str, record: &AlertRecord) -> Option<Inherited> {
        let sensor = match self.sensor_ids.get(sensor) {
            Some(id) => *id,
            None => self.add_sensor(identity(sensor, None)?),
        };
        let (identity, alert) = (self.sensors[sensor.index()].identity.clone(), record.alert()?);
        Some(Inherited { sensor, identity, alert, fingerprint: record.rules })
    }

    /// New bounds in these scopes may lie between a saved value and the true one.
    pub(super) fn pin_values(&mut self, scopes: &[Scope]) {
        if self.unsaved.is_kept {
            let outdated = |id: &SensorId| self.sensors[id.index()].storage.outdated;
            self.unsaved.sensors.extend(self.scopes.members(scopes).filter(outdated));
        }
    }
}
