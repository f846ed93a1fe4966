//! Working out the terms of conditions that compute: arithmetic, windows, `of` and zone functions.
//!
//! ```text
//! profiles → demands, by scope → a plan for each subject → values → positions → engine
//! ```
//!
//! A *subject* is a sensor, or a zone that a `per` asks for. It has one value for each distinct
//! term that any profile needs of it. Each term that is compared is a dimension in some *space*,
//! and a subject's position there is searched as a sensor's attributes are. A space is added when
//! the others are full, so the engine's limit on dimensions bounds a condition and not the gateway.

mod demands;
mod pass;
mod past;
mod plan;
mod pool;
mod record;
mod spaces;
mod window;
mod workings;

use std::sync::{Arc, Weak};

pub(in crate::gateway) use demands::Demand;
pub(super) use pass::Occasion;
pub(in crate::gateway) use past::PastWindow;
pub(in crate::gateway) use record::Extent;

use super::Context;
use super::scopes::Scopes;
use crate::engine::{self, Condition, Engine, Key, Scope};
use crate::gateway::notification::Reason;
use crate::profile::{Clause, Notify, Term};
use crate::sensors::{PerSensor, SensorId};
use crate::time::Tick;
use demands::{Demands, PurposeId};
use pass::Pass;
use past::Filling;
use plan::Plan;
use pool::{PoolId, Pools};
use record::Records;
use spaces::{DIMENSIONS, Placement};
use workings::{Position, Workings};

#[derive(Default)]
pub(super) struct Terms {
    demands: Demands,
    /// Demands that end with the present edit, so that a changed profile keeps its windows.
    released: Vec<Demand>,
    plans: foldhash::HashMap<Box<[PurposeId]>, Weak<Plan>>,
    subjects: PerSensor<Workings>,
    /// The subjects whose purposes or zone may have changed.
    outdated: Vec<SensorId>,
    pools: Pools,
    /// As in [`Alerts`](super::Alerts).
    crossings: Engine,
    every: Engine,
    pass: Pass,
    filling: Filling,
    records: Records,
}

impl Terms {
    /// The subjects in scope have the terms after the next [pass](Terms::work_out).
    pub fn add(&mut self, demands: &[Demand], scopes: &mut Scopes) {
        for Demand { area, per, purpose } in demands {
            for scope in scopes.watch_subjects(area, per.as_ref()) {
                if self.demands.add(scope, purpose) {
                    self.outdated.extend(scopes.members(&[scope]));
                }
            }
            self.limit_outdated();
        }
    }

    pub fn release(&mut self, demands: Vec<Demand>) {
        self.released.extend(demands);
    }

    /// Ends the demands that were released. A pass must follow.
    pub fn drop_released(&mut self, scopes: &mut Scopes) {
        for Demand { area, per, purpose } in std::mem::take(&mut self.released) {
            for scope in scopes.of_subjects(&area, per.as_ref()) {
                if self.demands.remove(scope, &purpose) {
                    self.outdated.extend(scopes.members(&[scope]));
                }
            }
            scopes.unwatch_subjects(&area, per.as_ref());
            self.limit_outdated();
        }
    }

    /// Keeps a thousand demands on the same sensors from listing each a thousand times.
    fn limit_outdated(&mut self) {
        if self.outdated.len() > self.outdated.capacity() / 4 * 3 {
            self.outdated.sort_unstable();
            self.outdated.dedup();
            self.outdated.reserve(self.outdated.len());
        }
    }

    /// Whether nothing needs it any more.
    pub fn is_idle(&self) -> bool {
        self.demands.is_empty()
    }

    /// A subject has come, moved or left all scopes.
    pub fn outdate(&mut self, id: SensorId) {
        self.outdated.push(id);
    }

    /// Drops the windows over terms that are `invalid`, as their values have changed their meaning.
    pub fn forget_windows(&mut self, now: Tick, is_invalid: impl Fn(&Term) -> bool) {
        for (id, Workings { plan, windows, .. }) in self.subjects.iter_mut() {
            for (step, kept) in plan.windows.iter().zip(windows) {
                if is_invalid(&plan[*step].term) {
                    kept.window.clear(now);
                    self.pass.note_unfed(id);
                }
            }
        }
    }

    /// Applies `edit` to the entry that a demanded clause has in the engine for each of `scopes`.
    pub fn edit_engine(
        &mut self,
        notify: Notify,
        scopes: &[Scope],
        clause: &Clause,
        edit: impl Fn(&mut Engine, Scope, &Condition),
    ) {
        let engine = match notify {
            Notify::Changes => &mut self.crossings,
            Notify::Every => &mut self.every,
        };
        let Some(placement) = self.demands.placement(clause.terms()) else { return };
        let condition = clause.condition().renumbered(&placement.dimensions);
        let scopes = self.demands.engine_scopes(scopes, placement.space);
        scopes.for_each(|scope| edit(engine, scope, &condition));
    }

    fn position(&self, id: SensorId, placement: &Placement) -> Option<&Position> {
        let workings = self.subjects.get(id)?;
        Some(&workings.positions[workings.plan.space_of(placement.space)?])
    }

    /// Tells of the subjects in a clause's scope whether they meet it.
    pub fn test(&self, clause: &Clause) -> impl Fn(SensorId) -> bool {
        let placement = self.demands.placement(clause.terms());
        move |id| {
            let position = placement.and_then(|it| self.position(id, it));
            placement
                .zip(position)
                .is_some_and(|(it, at)| it.matches(clause.condition(), &at.point))
        }
    }

    /// Why something that a clause rests on has lost its value in the present step.
    pub fn loss(&self, id: SensorId, clause: &Clause) -> Option<Reason> {
        let placement =
            self.pass.has_losses().then(|| self.demands.placement(clause.terms()))??;
        self.position(id, placement).filter(|it| it.lost & placement.mask() != 0)?.loss
    }

    pub fn value(&self, id: SensorId, term: &Term) -> Option<Key> {
        let workings = self.subjects.get(id)?;
        workings.values[workings.plan.step_of(term)?.index()]
    }

    /// When a subject's window over this term will have filled, if it is filling.
    pub fn fills_at(&self, id: SensorId, window: &Term) -> Option<Tick> {
        let workings = self.subjects.get(id)?;
        workings.windows.get(workings.plan.window_of(window)?)?.window.fills_at()
    }

    pub fn wants_every_reading(&self) -> bool {
        !self.every.is_empty()
    }

    /// Appends the conditions of this kind that are true of a subject.
    pub fn matches(&mut self, notify: Notify, id: SensorId, out: &mut Vec<engine::Id>) {
        let engine = match notify {
            Notify::Changes => &mut self.crossings,
            Notify::Every => &mut self.every,
        };
        for position in self.subjects.get(id).into_iter().flat_map(|it| &it.positions) {
            engine.matches(&position.scopes, &position.point, out);
        }
    }

    /// Gives the outdated subjects the plans that their scopes now ask for.
    #[cold]
    fn replan(&mut self, scopes: &Scopes, context: &mut Context) {
        let mut ids = std::mem::take(&mut self.outdated);
        ids.sort_unstable();
        ids.dedup();
        let mut left = Vec::new();
        for id in &ids {
            self.replan_subject(*id, scopes.around(*id), &mut left, context);
        }
        // Only now are the steps of all subjects numbered for good.
        for id in ids {
            let Some(Workings { plan, positions, .. }) = self.subjects.get_mut(id) else {
                continue;
            };
            plan.step_ids().for_each(|step| self.pass.queue(id, step, plan));
            for (place, position) in positions.iter_mut().enumerate() {
                self.pass.touch(id, place, position, (1 << DIMENSIONS) - 1);
            }
        }
        for (pool, is_for_good) in left {
            self.pass.queue_readers(&self.pools[pool], is_for_good, &mut self.subjects);
            self.pools.release(pool);
        }
        self.plans.retain(|_, plan| plan.strong_count() > 0);
    }

    /// Its values start afresh; its windows and positions carry on. `left` gets the pools that it
    /// has contributed to, each with whether that has lost a value for good.
    fn replan_subject(
        &mut self,
        id: SensorId,
        around: &[Scope],
        left: &mut Vec<(PoolId, bool)>,
        context: &mut Context,
    ) {
        let mut old = self.subjects.remove(id).unwrap_or_default();
        old.set_due(id, None, &mut context.effects.timers);
        old.imports.iter().for_each(|pool| _ = self.pools[*pool].readers.remove(&id));
        let purposes = self.demands.within(around);
        let exports = if purposes.is_empty() {
            Records::delete(&old, context.sensors.identity(id), context.effects);
            Box::default()
        } else {
            let workings = self.workings_for(id, around, purposes.into(), &mut old, context);
            if workings.has_stale_records {
                context.effects.save_sensor(id);
            }
            self.subjects.get_or_insert_with(id, || workings).exports.clone()
        };
        for (export, pool) in old.plan.exports.iter().zip(old.exports) {
            let value = old.values[export.step.index()];
            self.pools[pool].replace(value, None);
            left.push((pool, value.is_some() && !exports.contains(&pool)));
        }
        old.imports.into_iter().for_each(|pool| self.pools.release(pool));
    }

    fn workings_for(
        &mut self,
        id: SensorId,
        around: &[Scope],
        purposes: Box<[PurposeId]>,
        old: &mut Workings,
        context: &Context,
    ) -> Workings {
        let plan = self.plans.get(&purposes).and_then(Weak::upgrade).unwrap_or_else(|| {
            let plan = Arc::new(Plan::new(&purposes, &self.demands));
            self.plans.insert(purposes, Arc::downgrade(&plan));
            plan
        });
        let identity = context.sensors.identity(id);
        let (zone, stored) = (identity.zone.as_ref(), self.records.take_stored(identity));

        let imports = plan.imports.iter().map(|step| {
            let term = &plan[*step].term;
            let zone = zone.filter(|_| matches!(**term, Term::Zone(..)));
            let pool = self.pools.acquire(term, zone.cloned());
            self.pools[pool].readers.insert(id, *step);
            pool
        });
        let imports = imports.collect();
        let exports = plan.exports.iter().map(|export| {
            let around = export.levels.and_then(|levels| zone?.lineage().nth(levels - 1));
            self.pools.acquire(&export.term, around)
        });
        let exports = exports.collect();

        let mut kept: Vec<_> = old.windows.drain(..).map(Some).collect();
        let windows = plan.windows.iter().filter_map(|step| {
            let term = &plan[*step].term;
            let kept = old.plan.window_of(term).and_then(|place| kept[place].take());
            kept.or_else(|| self.filling.open(id, term, stored.as_ref(), context))
        });
        let windows = windows.collect();
        let positions = plan.spaces.iter().map(|space| {
            let mut position = match (old.plan.space_of(space.id), &stored) {
                (Some(place), _) => std::mem::take(&mut old.positions[place]),
                (None, Some(stored)) => stored.position(space, &plan, context),
                (None, None) => Position::default(),
            };
            position.scopes = self.demands.engine_scopes(around, space.id).collect();
            position
        });
        let positions: Vec<_> = positions.collect();
        if stored.is_some() {
            self.filling.note_restored(id);
        }
        let has_stale_records = old.has_stale_records
            || old.has_records && old.plan.steps.iter().any(|it| plan.step_of(&it.term).is_none())
            || stored.as_ref().is_some_and(|stored| stored.exceeds(&plan, context));
        Workings {
            has_stale_records,
            values: vec![None; plan.steps.len()].into(),
            has_restored_positions: positions.iter().any(|it| it.restored != 0),
            has_records: old.has_records || stored.is_some(),
            has_unsaved_windows: old.has_unsaved_windows,
            has_unsaved_positions: old.has_unsaved_positions,
            plan,
            windows,
            imports,
            exports,
            positions,
            ..Workings::default()
        }
    }
}
