//! Saving subjects' positions and windows, with few writes.
//!
//! Positions are small, and are saved as sensors are, when they cross a bound. So a start finds
//! every verdict as it was. Windows take some 700 bytes each and change all the time. They go with
//! a crossing, and take turns in between, as far as an allowance for each permits; the archive has
//! what happened to them since.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Terms;
use super::plan::{Plan, Space};
use super::window::WindowRecord;
use super::workings::{Position, Workings};
use crate::allowance::{Allowance, Rate};
use crate::engine::{self, Key};
use crate::gateway::alerts::Context;
use crate::gateway::effects::Effects;
use crate::gateway::ids::Set;
use crate::gateway::sensors::Sensors;
use crate::profile::Term;
use crate::saved::{Changes, Namespace, Saved};
use crate::sensors::{Identity, SensorId};
use crate::time::{Span, Tick};

/// Both under the subject's key, with each term under its text.
const POSITIONS: Namespace = "computed";
const WINDOWS: Namespace = "windows";

/// Bytes of windows: for those that go with crossings, and again for those that take turns.
const WINDOW_BYTES: Rate = Rate { per_day: 8_000_000, burst: 1_000_000 };
/// What a commit costs beside its records.
const COMMIT_BYTES: u32 = 4_000;
const SUBJECTS_IN_A_TURN: usize = 100;
/// Between two turns lies a sixtieth of the shortest window, within these limits.
const BETWEEN_TURNS: [Span; 2] = [Span::seconds(1), Span::minutes(5)];

#[derive(Default)]
pub(super) struct Records {
    /// From the last run, by the subject's key, until the first profiles are in force.
    stored: foldhash::HashMap<Box<str>, Stored>,
    /// The subjects that have crossed a bound since the gateway last asked.
    crossed: Vec<SensorId>,
    /// The subjects with unsaved windows, the longest unsaved first.
    turns: VecDeque<SensorId>,
    next_turn: Option<Tick>,
    for_turns: Allowance,
    for_crossings: Allowance,
}

#[derive(Default)]
pub(super) struct Stored {
    values: BTreeMap<String, Option<Key>>,
    windows: BTreeMap<String, WindowRecord>,
    /// The last time at which the gateway is known to have run.
    pub run_ended: Tick,
}

/// Whose records to write.
pub(in crate::gateway) enum Extent<'a> {
    /// The windows whose turn it is.
    Turn,
    /// All of those among these subjects that have crossed a bound.
    Crossed(&'a Set<SensorId>),
    All,
}

impl Stored {
    pub fn window(&self, term: &Term, context: &Context) -> Option<&WindowRecord> {
        self.windows.get(&text(term, context.sensors))
    }

    pub fn position(&self, space: &Space, plan: &Plan, context: &Context) -> Position {
        let mut position = Position::default();
        for (dimension, text) in stored_terms(space, plan, context.sensors) {
            let Some(value) = self.values.get(&text) else { continue };
            value.iter().for_each(|key| position.point.set(dimension, *key));
            position.restored |= dimension.bit();
        }
        position
    }

    /// Whether it has a term that the plan lacks.
    pub fn exceeds(&self, plan: &Plan, context: &Context) -> bool {
        let texts =
            BTreeSet::from_iter(plan.steps.iter().map(|it| text(&it.term, context.sensors)));
        self.values.keys().chain(self.windows.keys()).any(|stored| !texts.contains(stored))
    }
}

fn stored_terms(space: &Space, plan: &Plan, sensors: Sensors) -> Vec<(engine::Attr, String)> {
    let steps = engine::Attr::each(space.stored)
        .filter_map(|it| Some((it, space.steps[usize::from(it.0)]?)));
    steps.map(|(dimension, step)| (dimension, text(&plan[step].term, sensors))).collect()
}

fn text(term: &Term, sensors: Sensors) -> String {
    term.display(&sensors.settings.schema).to_string()
}

impl Records {
    pub fn take_stored(&mut self, subject: &Identity) -> Option<Stored> {
        (!self.stored.is_empty()).then(|| self.stored.remove(&subject.key()))?
    }

    pub fn delete(workings: &Workings, subject: &Identity, effects: &mut Effects) {
        if workings.has_records {
            delete(&subject.key(), effects);
        }
    }

    #[inline]
    pub fn note_crossing(&mut self, id: SensorId, workings: &mut Workings) {
        workings.has_unsaved_positions = true;
        self.crossed.push(id);
    }

    pub fn note_window(&mut self, id: SensorId, workings: &mut Workings) {
        workings.has_unsaved_windows = true;
        self.turns.push_back(id);
    }
}

fn delete(key: &str, effects: &mut Effects) {
    effects.save(POSITIONS, key, None::<()>);
    effects.save(WINDOWS, key, None::<()>);
}

impl Terms {
    /// `None` if the last run, which ended at about `run_ended`, has left nothing.
    pub fn restored(saved: &Saved, run_ended: Tick) -> Option<Terms> {
        let mut stored = foldhash::HashMap::<Box<str>, Stored>::default();
        let blank = || Stored { run_ended, ..Stored::default() };
        for (key, values) in saved.read(POSITIONS) {
            stored.entry(key.into()).or_insert_with(blank).values = values;
        }
        for (key, windows) in saved.read(WINDOWS) {
            stored.entry(key.into()).or_insert_with(blank).windows = windows;
        }
        (!stored.is_empty()).then(|| Terms {
            records: Records { stored, ..Records::default() },
            ..Terms::default()
        })
    }

    /// Deletes the records of the last run that no profile has needed.
    pub fn drop_stored(&mut self, effects: &mut Effects) {
        std::mem::take(&mut self.records.stored).into_keys().for_each(|key| delete(&key, effects));
    }

    pub fn take_crossed(&mut self) -> impl Iterator<Item = SensorId> {
        self.records.crossed.drain(..)
    }

    /// Has a subject's positions go with its next save, as a new bound may lie next to them.
    pub fn outdate_record(&mut self, id: SensorId) {
        self.subjects.get_mut(id).into_iter().for_each(|it| it.has_unsaved_positions = true);
    }

    pub fn save(&mut self, now: Tick, extent: Extent, sensors: Sensors, changes: &mut Changes) {
        match extent {
            Extent::Turn => self.take_turn(now, sensors, changes),
            Extent::Crossed(ids) => self.save_crossed(now, ids, sensors, changes),
            Extent::All => {
                for id in Vec::from_iter(self.subjects.iter().map(|(id, _)| id)) {
                    self.save_positions(id, sensors, changes);
                    self.save_windows(id, sensors, changes);
                }
            }
        }
    }

    fn save_crossed(
        &mut self,
        now: Tick,
        crossed: &Set<SensorId>,
        sensors: Sensors,
        changes: &mut Changes,
    ) {
        for id in crossed {
            let Some(workings) = self.subjects.get_mut(*id) else { continue };
            let is_stale = std::mem::take(&mut workings.has_stale_records);
            if is_stale {
                [POSITIONS, WINDOWS]
                    .iter()
                    .for_each(|it| changes.delete(it, &sensors.identity(*id).key()));
            }
            if is_stale || workings.has_unsaved_positions {
                self.save_positions(*id, sensors, changes);
                if is_stale || self.records.for_crossings.in_debt_until(now).is_none() {
                    let bytes = self.save_windows(*id, sensors, changes);
                    self.records.for_crossings.spend(now, WINDOW_BYTES, bytes);
                }
            }
        }
    }

    fn take_turn(&mut self, now: Tick, sensors: Sensors, changes: &mut Changes) {
        let Records { turns, next_turn, for_turns, .. } = &self.records;
        if turns.is_empty() || *next_turn > Some(now) || for_turns.in_debt_until(now).is_some() {
            return;
        }
        let ([least, most], count) = (BETWEEN_TURNS, self.records.turns.len());
        let (mut bytes, mut pause) = (0, most);
        for id in Vec::from_iter(self.records.turns.drain(..count.min(SUBJECTS_IN_A_TURN))) {
            bytes += self.save_windows(id, sensors, changes);
            let Some(workings) = self.subjects.get_mut(id) else { continue };
            workings.has_unsaved_windows = false;
            let parts = workings.windows.iter().map(|kept| kept.window.part());
            pause = parts.fold(pause, Span::min);
        }
        if bytes > 0 {
            self.records.for_turns.spend(now, WINDOW_BYTES, bytes + COMMIT_BYTES);
            let is_round_over = self.records.turns.is_empty();
            self.records.next_turn =
                Some(now + if is_round_over { pause.max(least) } else { least });
        }
    }

    fn save_positions(&mut self, id: SensorId, sensors: Sensors, changes: &mut Changes) {
        let Workings { plan, positions, has_unsaved_positions, has_records, .. } =
            &mut self.subjects[id];
        let mut values = BTreeMap::new();
        for (space, position) in plan.spaces.iter().zip(positions) {
            for (dimension, text) in stored_terms(space, plan, sensors) {
                values.insert(text, position.point.get(dimension));
            }
        }
        if !values.is_empty() {
            changes.put(POSITIONS, &sensors.identity(id).key(), &values);
        }
        (*has_unsaved_positions, *has_records) = (false, *has_records || !values.is_empty());
    }

    /// Returns about how many bytes that takes.
    fn save_windows(&mut self, id: SensorId, sensors: Sensors, changes: &mut Changes) -> u32 {
        let Some(Workings { plan, windows, has_records, .. }) = self.subjects.get_mut(id) else {
            return 0;
        };
        let records = plan.windows.iter().zip(windows).filter_map(|(step, kept)| {
            kept.window.record().map(|record| (text(&plan[*step].term, sensors), record))
        });
        let records: BTreeMap<_, _> = records.collect();
        if !records.is_empty() {
            changes.put(WINDOWS, &sensors.identity(id).key(), &records);
            *has_records = true;
        }
        records.values().map(WindowRecord::size).sum()
    }
}
