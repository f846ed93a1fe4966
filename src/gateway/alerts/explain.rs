//! "Why was I not told?": a profile held against the present state, comparison by comparison.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alert::Alert;
use super::explain_terms::{TermExplainer, TermView};
use super::gates::Test;
use super::{ActiveProfile, Alerts};
use crate::engine::Scope;
use crate::event::{Attr, AttrSet, Name, printable};
use crate::gateway::ids::GateId;
use crate::gateway::sensors::{SensorView, Sensors};
use crate::profile::{Area, Clause, Notify, Part, Profile, ProfileKey, Reach, Syntax};
use crate::sensors::SensorId;
use crate::time::Now;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub profile: ProfileKey,
    /// The profile's own.
    pub gateway: Name,
    pub scope: String,
    pub when: String,
    pub until: Option<String>,
    pub paused_until: Option<Timestamp>,
    /// Each `while` entry, then `during`.
    pub gates: Vec<GateView>,
    /// Whether it has `per`, so that `in_scope` and `sensors` are about zones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_zone: bool,
    /// How many sensors are in scope; `sensors` may list fewer, the raised and waiting ones first.
    pub in_scope: usize,
    pub sensors: Vec<SensorExplanation>,
    /// Reasons why it may never hold.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateView {
    pub text: String,
    pub holds: bool,
    /// For `while`: some of the sensors of which it is true, or if there are none, some in scope.
    pub sensors: Vec<SensorExplanation>,
    /// For `during`: when that next changes.
    pub changes_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SensorExplanation {
    #[serde(flatten)]
    pub sensor: SensorView,
    pub standing: Standing,
    /// What keeps it from being raised, or once it is, from ending.
    pub blocking: Vec<String>,
    pub since: Option<Timestamp>,
    /// When `for` runs out, or the next reminder is sent.
    pub due: Option<Timestamp>,
    pub comparisons: Vec<ComparisonView>,
    pub until: Vec<ComparisonView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Raised,
    Acknowledged,
    /// It holds, and `for` is running.
    Pending,
    /// It holds, for a profile that notifies of every event, or for a `while` entry.
    Holds,
    /// `when` is true, and something else is in the way.
    Blocked,
    /// `when` is false.
    Idle,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ComparisonView {
    pub text: String,
    /// With its unit; `None` if the sensor has no such value.
    pub value: Option<String>,
    pub holds: bool,
    /// The expression that `value` is of, if it computes. That may be rearranged from `text`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    /// Why what it computes has no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
    /// What it computes from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<TermView>,
}

/// How many sensors are shown for each `while` entry.
const WITNESSES_SHOWN: usize = 5;

pub(in crate::gateway) struct Explainer<'a> {
    pub now: Now,
    pub alerts: &'a Alerts,
    pub sensors: Sensors<'a>,
}

impl Explainer<'_> {
    /// Explains a profile for up to `limit` of its sensors; `None` if there is no such profile.
    pub fn explain(&self, key: &str, limit: usize) -> Option<Explanation> {
        let (active, now) = (self.alerts.active(key)?, self.now);
        let (profile, schema) = (&active.profile, &self.sensors.settings.schema);
        let gates = self.explain_gates(active);
        let obstacles = |id: SensorId| {
            let closed = gates.iter().zip(&active.gates).filter(move |(view, gate)| {
                !view.holds || self.alerts.gates[**gate].closed_for(id, self.sensors).is_some()
            });
            let closed = closed.map(|(view, _)| view.text.clone());
            closed.chain(active.paused.then(|| "paused".to_owned()))
        };

        let members = self.members_by_name(&active.scopes);
        let mut ranked: Vec<_> =
            members.iter().map(|id| (self.standing(active, *id), *id)).collect();
        ranked.sort_by_key(|(standing, _)| *standing);
        let (when, until) = (
            profile.when.syntax(schema),
            profile.until.as_ref().map(|until| (until, until.syntax(schema))),
        );
        let explain = |(standing, id): (Standing, SensorId)| {
            let alert = active.alerts.get(id);
            let mut explained = self.explain_sensor(id, standing, &when);
            explained.since = alert.and_then(Alert::raised_since).map(|since| now.at(since).wall);
            explained.due = alert.and_then(Alert::due).map(|due| now.at(due).wall);
            explained.blocking.extend(obstacles(id));
            let silences = self.alerts.silences.covering(self.sensors.identity(id));
            explained.blocking.extend(silences.map(|it| format!("the silence of {}", it.scope)));
            if let Some((until, syntax)) = until.as_ref().filter(|_| explained.since.is_some()) {
                explained.until = self.compare(id, syntax);
                if !self.alerts.meets(id, &profile.when, self.sensors) {
                    explained.blocking.push(format!("until {until}"));
                }
            }
            explained
        };

        let in_scope = members.len();
        Some(Explanation {
            profile: profile.key.clone(),
            gateway: self.sensors.settings.id.clone(),
            scope: profile.area.to_string(),
            when: profile.when.to_string(),
            until: profile.until.as_ref().map(|until| until.to_string()),
            paused_until: self.alerts.pauses.end_for(profile).map(|end| now.at(end).wall),
            per_zone: profile.per.is_some(),
            in_scope,
            sensors: ranked.into_iter().take(limit).map(explain).collect(),
            gates,
            notes: self.notes_on(profile),
        })
    }

    /// Reasons why a profile, in force or not, may never hold.
    pub fn notes_on(&self, profile: &Profile) -> Vec<String> {
        let members = self.alerts.sensors_in(profile.area.places());
        let mut notes = self.notes("`when`", &profile.area, &profile.when, &members);
        let unheard = profile.other_sensors().filter(|name| self.sensors.find(name).is_none());
        notes.extend(BTreeSet::from_iter(unheard).into_iter().map(|name| {
            format!("`of` names {name}, which has not been heard; check its spelling")
        }));
        if let Some(until) = profile.until.as_ref().filter(|_| !members.is_empty()) {
            notes.extend(self.notes("`until`", &profile.area, until, &members));
        }
        for entry in &profile.whiles {
            let members = self.alerts.sensors_in(entry.area.places());
            let subject = format!("`while` on {}", entry.scope());
            notes.extend(self.notes(&subject, &entry.area, &entry.when, &members));
        }
        notes
    }

    fn members_by_name(&self, scopes: &[Scope]) -> Vec<SensorId> {
        let mut members: Vec<_> = self.alerts.scopes.members(scopes).collect();
        members.sort_by_key(|id| {
            let subject = self.sensors.identity(*id);
            (&subject.name, subject.as_zone(), *id)
        });
        members.dedup();
        members
    }

    fn standing(&self, active: &ActiveProfile, id: SensorId) -> Standing {
        let holds = || self.alerts.meets(id, &active.profile.when, self.sensors);
        match active.alerts.get(id) {
            Some(alert) if alert.is_acknowledged() => Standing::Acknowledged,
            Some(Alert::Raised { .. } | Alert::RaisedWithoutReminder { .. }) => Standing::Raised,
            Some(Alert::Pending { .. }) => Standing::Pending,
            Some(Alert::Blocked) => Standing::Blocked,
            None if active.profile.notify == Notify::Changes || !holds() => Standing::Idle,
            None if self.alerts.obstacle(active).is_some() => Standing::Blocked,
            None if self.alerts.own_obstacle(active, id, self.sensors).is_some() => {
                Standing::Blocked
            }
            None => Standing::Holds,
        }
    }

    fn explain_gates(&self, active: &ActiveProfile) -> Vec<GateView> {
        let (timezone, now) = (&self.sensors.settings.timezone, self.now);
        let explain = |(index, id): (usize, &GateId)| {
            let gate = &self.alerts.gates[*id];
            let mut view = GateView {
                text: String::new(),
                holds: gate.open,
                sensors: Vec::new(),
                changes_at: None,
            };
            if let Test::During(schedule) = &gate.test {
                let edges = std::iter::successors(Some(now.wall), |edge| {
                    schedule.next_edge(*edge, timezone)
                });
                view.changes_at =
                    edges.take(8).find(|edge| schedule.contains(*edge, timezone) != gate.open);
                view.text = format!("during {}", printable(schedule.text()));
            } else if let Some(entry) = active.profile.whiles.get(index) {
                let syntax = entry.when.syntax(&self.sensors.settings.schema);
                view.holds = !gate.witnesses.is_empty();
                let standing = if view.holds { Standing::Holds } else { Standing::Idle };
                let members = self.members_by_name(&gate.scopes).into_iter();
                let shown = members
                    .filter(|id| standing == Standing::Idle || gate.witnesses.contains(id))
                    .take(WITNESSES_SHOWN);
                let explain = |id: SensorId| self.explain_sensor(id, standing, &syntax);
                view.sensors = shown.map(explain).collect();
                view.text = format!("while {} ({})", entry.when, entry.scope());
            }
            view
        };
        active.gates.iter().enumerate().map(explain).collect()
    }

    fn explain_sensor(
        &self,
        id: SensorId,
        standing: Standing,
        syntax: &Syntax,
    ) -> SensorExplanation {
        let comparisons = self.compare(id, syntax);
        let failing =
            comparisons.iter().filter(|comparison| standing == Standing::Idle && !comparison.holds);
        let blocking = failing.map(|comparison| comparison.text.clone()).collect();
        let (sensor, until) = (self.sensors.view(self.now, id), Vec::new());
        SensorExplanation { sensor, standing, blocking, since: None, due: None, comparisons, until }
    }

    fn compare(&self, id: SensorId, syntax: &Syntax) -> Vec<ComparisonView> {
        let terms = TermExplainer { now: self.now, alerts: self.alerts, sensors: self.sensors };
        let comparisons = syntax.comparisons().into_iter().map(|comparison| {
            let (term, not) = (&*comparison.term, if comparison.negated { "not " } else { "" });
            let key = self.alerts.value_of(id, term, self.sensors);
            ComparisonView {
                text: format!("{not}{}", printable(&comparison.text)),
                value: terms.shown(id, term),
                holds: key.is_some_and(|key| comparison.accepts.contains(key)),
                of: term
                    .attr()
                    .is_none()
                    .then(|| term.display(&self.sensors.settings.schema).to_string()),
                waits_for: terms.waits_for(id, term).filter(|_| term.attr().is_none()),
                terms: terms.parts(id, term),
            }
        });
        comparisons.collect()
    }

    fn notes(
        &self,
        subject: &str,
        area: &Area,
        clause: &Clause,
        members: &[SensorId],
    ) -> Vec<String> {
        let schema = &self.sensors.settings.schema;
        if !clause.can_hold(schema) {
            return vec![format!("{subject} can never be true")];
        }
        if clause.named().contains(Attr::GATEWAY_TROUBLE) && area.parts() == [Part::Everywhere] {
            return Vec::new();
        }
        // What other gateways have or lack takes a lookup to tell.
        let is_local = area.reach() == [Reach::Here];
        if members.is_empty() && is_local {
            return vec![format!(
                "{subject} has no sensor in its scope; check the spelling of the zone or sensor"
            )];
        }
        let reports = |id: &SensorId| self.sensors.state(*id).offered();
        let reported = members.iter().map(reports).fold(AttrSet::EMPTY, AttrSet::union);
        let missing = clause.named().without(reported).iter().map(|attr| schema.name(attr));
        let mut notes: Vec<_> = missing
            .filter(|_| is_local)
            .map(|name| format!("{subject} names `{name}`, which no sensor in its scope reports"))
            .collect();

        if !clause.terms().is_empty() {
            let has_all = |id| clause.named().without(reports(id)).is_empty();
            if is_local && notes.is_empty() && clause.needs_sensor() && !members.iter().any(has_all)
            {
                notes.push(format!(
                    "no one sensor has all that {subject} names; name another device's value with `of`"
                ));
            }
            return notes;
        }
        let has_all = |reports: AttrSet| {
            clause
                .condition()
                .terms()
                .any(|term| AttrSet::from_mask(term.attrs()).without(reports).is_empty())
        };
        let all_reports = self.sensors.ids().map(|id| reports(&id)).fold(reported, AttrSet::union);
        let mixes = clause.condition().terms().any(|term| {
            AttrSet::from_mask(term.attrs()).without(AttrSet::HEALTH).iter().count() > 1
        });
        if mixes
            && !members.is_empty()
            && has_all(all_reports)
            && !members.iter().map(reports).any(has_all)
        {
            notes.push(format!(
                "{subject} mixes attributes of different devices, and no one sensor has them all; \
                 move the other device's part into a `while` entry"
            ));
        }
        notes
    }
}
