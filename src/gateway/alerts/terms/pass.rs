//! One pass: from what has changed, through the terms that rest on it, to the engine.
//!
//! Steps are taken in order of depth across all subjects. So each sees its inputs at their final
//! values, and no window remembers a value that was only half worked out.

use super::Terms;
use super::plan::{Plan, StepId};
use super::pool::Pool;
use super::workings::{Position, Workings};
use crate::engine::{self, Point};
use crate::gateway::alerts::Context;
use crate::gateway::alerts::scopes::Scopes;
use crate::gateway::notification::Reason;
use crate::profile::Term;
use crate::sensors::{PerSensor, SensorId};
use crate::time::Tick;

/// What a pass is for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::gateway::alerts) enum Occasion {
    /// Profiles have changed, and no value has.
    Edit,
    /// A sensor has changed. This is why any value goes missing by that.
    Sensor(SensorId, Reason),
    /// Windows are due, or have got their past.
    Time,
}

/// The work of the present pass, in buffers that are kept so as not to allocate.
#[derive(Default)]
pub(super) struct Pass {
    /// By depth.
    steps: Vec<Vec<(SensorId, StepId)>>,
    positions: Vec<(SensorId, u32)>,
    /// The subjects whose timer has fired.
    due: Vec<SensorId>,
    /// The subjects whose windows must all be fed, though their inputs may not have changed.
    unfed: Vec<SensorId>,
    /// The subjects that have `is_unscheduled` or a position's `lost` set.
    unscheduled: Vec<SensorId>,
    lost: Vec<SensorId>,
    before: Point,
    changes: engine::Changes,
    /// The conditions whose verdict on a subject has changed.
    verdicts: Vec<(SensorId, engine::Id)>,
}

impl Pass {
    #[inline]
    pub fn queue(&mut self, id: SensorId, step: StepId, plan: &Plan) {
        let depth = plan[step].depth as usize;
        if self.steps.len() <= depth {
            self.steps.resize_with(depth + 1, Vec::new);
        }
        self.steps[depth].push((id, step));
    }

    pub fn queue_readers(
        &mut self,
        pool: &Pool,
        has_lost_value: bool,
        subjects: &mut PerSensor<Workings>,
    ) {
        for (id, step) in &pool.readers {
            let workings = &mut subjects[*id];
            self.queue(*id, *step, &workings.plan);
            let spaces = workings.plan.spaces.iter().zip(&mut workings.positions).enumerate();
            for (place, (space, position)) in spaces.filter(|_| has_lost_value) {
                for (_, resting) in space.zones.iter().filter(|(zone, _)| zone == step) {
                    position.depleted |= resting;
                    self.touch(*id, place, position, *resting);
                }
            }
        }
    }

    pub fn note_unfed(&mut self, id: SensorId) {
        self.unfed.extend((self.unfed.last() != Some(&id)).then_some(id));
    }

    /// Has these dimensions of a subject's position looked at.
    #[inline]
    pub fn touch(&mut self, id: SensorId, place: usize, position: &mut Position, dimensions: u64) {
        if position.touched == 0 && dimensions != 0 {
            self.positions.push((id, place as u32));
        }
        position.touched |= dimensions;
    }

    #[inline]
    fn queue_due_windows(&mut self, id: SensorId, workings: &mut Workings, now: Tick) {
        for (step, kept) in workings.plan.windows.iter().zip(&workings.windows) {
            if kept.due.is_some_and(|due| due <= now) {
                self.queue(id, *step, &workings.plan);
            }
        }
        self.unschedule(id, &mut workings.is_unscheduled);
    }

    #[inline]
    fn unschedule(&mut self, id: SensorId, is_unscheduled: &mut bool) {
        if !std::mem::replace(is_unscheduled, true) {
            self.unscheduled.push(id);
        }
    }

    #[inline]
    pub fn has_losses(&self) -> bool {
        !self.lost.is_empty()
    }
}

impl Terms {
    /// A subject's timer has fired. A pass must follow.
    pub fn note_due(&mut self, id: SensorId) {
        self.subjects.get_mut(id).into_iter().for_each(|workings| workings.due = None);
        self.pass.due.push(id);
    }

    /// Has the next pass feed all windows of a mirror, which has become current.
    pub fn note_current(&mut self, id: SensorId) {
        self.pass.note_unfed(id);
    }

    /// Brings all terms up to date. Returns whether any position has crossed a bound.
    pub fn work_out(&mut self, occasion: Occasion, scopes: &Scopes, context: &mut Context) -> bool {
        let now = context.now.tick;
        if !self.outdated.is_empty() {
            self.replan(scopes, context);
        }
        if occasion != Occasion::Edit {
            self.thaw();
        }
        while let Some(id) = self.pass.due.pop() {
            let Some(workings) = self.subjects.get_mut(id) else { continue };
            self.pass.queue_due_windows(id, workings, now);
        }
        while let Some(id) = self.pass.unfed.pop() {
            let Some(Workings { plan, .. }) = self.subjects.get(id) else { continue };
            plan.windows.iter().for_each(|step| self.pass.queue(id, *step, plan));
        }
        if let Occasion::Sensor(id, _) = occasion {
            self.read_sensor(id, context);
        }
        let mut depth = 0;
        while depth < self.pass.steps.len() {
            while let Some((id, step)) = self.pass.steps[depth].pop() {
                self.take_step(id, step, context);
            }
            depth += 1;
        }
        while let Some(id) = self.pass.unscheduled.pop() {
            let workings = &mut self.subjects[id];
            let due = workings.windows.iter().filter_map(|kept| kept.due).min();
            // After a start, a pass must come soon to end what was taken over from the store.
            let is_start = occasion == Occasion::Edit && workings.has_restored_positions;
            let due = due.into_iter().chain(is_start.then_some(now)).min();
            workings.set_due(id, due, &mut context.effects.timers);
            workings.is_unscheduled = false;
        }
        let mut has_crossed = false;
        while let Some((id, place)) = self.pass.positions.pop() {
            if self.move_position(id, place as usize, occasion) && occasion != Occasion::Edit {
                has_crossed = true;
                if context.effects.is_saving() {
                    self.records.note_crossing(id, &mut self.subjects[id]);
                }
            }
        }
        has_crossed
    }

    #[inline]
    fn read_sensor(&mut self, id: SensorId, context: &Context) {
        let Some(workings) = self.subjects.get_mut(id) else { return };
        let latest = context.sensors.state(id).values();
        for (attr, step) in &workings.plan.attrs {
            if latest.key(*attr) != workings.values[step.index()] {
                self.pass.queue(id, *step, &workings.plan);
            }
        }
        if workings.due.is_some_and(|due| due <= context.now.tick) {
            self.pass.queue_due_windows(id, workings, context.now.tick);
        }
        if std::mem::take(&mut workings.has_restored_positions) {
            for (place, position) in workings.positions.iter_mut().enumerate() {
                self.pass.touch(id, place, position, position.restored);
            }
        }
    }

    #[inline]
    fn take_step(&mut self, id: SensorId, at: StepId, context: &Context) {
        let Workings { plan, values, imports, .. } = &self.subjects[id];
        let step = &plan[at];
        let new = match &*step.term {
            Term::Attr(attr) => context.sensors.state(id).values().key(*attr),
            Term::Formula(formula) => {
                formula.evaluate(step.inputs.iter().map(|input| values[input.index()]))
            }
            Term::Of(..) | Term::Zone(..) => self.pools[imports[step.place as usize]].value(),
            Term::Window(..) => self.move_window(id, at, context),
        };
        let Workings { plan, values, positions, .. } = &mut self.subjects[id];
        let (step, old) = (&plan[at], std::mem::replace(&mut values[at.index()], new));
        if old == new {
            return;
        }
        step.readers.iter().for_each(|reader| self.pass.queue(id, *reader, plan));
        for &(place, dimension) in &step.spaces {
            self.pass.touch(id, place as usize, &mut positions[place as usize], dimension.bit());
        }
        for index in 0..step.exports.len() {
            let Workings { plan, exports, .. } = &self.subjects[id];
            let pool = &mut self.pools[exports[plan[at].exports[index] as usize]];
            pool.replace(old, new);
            self.pass.queue_readers(pool, new.is_none(), &mut self.subjects);
        }
    }

    #[inline]
    fn move_window(&mut self, id: SensorId, at: StepId, context: &Context) -> Option<engine::Key> {
        let workings = &mut self.subjects[id];
        let step = &workings.plan[at];
        let kept = &mut workings.windows[step.place as usize];
        let wanted_past = kept.wants_past();
        // A window must not begin with the value that a mirror had at some earlier crossing.
        let is_sound =
            |_: &_| kept.window.known_since().is_some() || context.sensors.is_current(id);
        let input = workings.values[step.inputs[0].index()].filter(is_sound);
        let value = kept.feed(context.now.tick, input);
        if !wanted_past && kept.wants_past() {
            self.filling.note_wanting(id, context);
        }
        if kept.due.is_some_and(|due| workings.due.is_none_or(|set| due < set)) {
            self.pass.unschedule(id, &mut workings.is_unscheduled);
        }
        if !workings.has_unsaved_windows && context.effects.is_saving() {
            self.records.note_window(id, workings);
        }
        value
    }

    /// Shows the engine where a subject now is in one space. Returns whether it crossed a bound.
    #[inline]
    fn move_position(&mut self, id: SensorId, place: usize, occasion: Occasion) -> bool {
        let Workings { plan, values, positions, .. } = &mut self.subjects[id];
        let (space, position, pass) = (&plan.spaces[place], &mut positions[place], &mut self.pass);
        let kept = match occasion {
            Occasion::Edit => space.stored,
            _ if self.filling.is_catching_up() => space.windowed,
            _ => 0,
        };
        let touched = std::mem::take(&mut position.touched) & !(position.restored & kept);
        position.restored &= !touched;
        pass.before.clone_from(&position.point);
        for dimension in engine::Attr::each(touched) {
            match space.steps[usize::from(dimension.0)].and_then(|step| values[step.index()]) {
                Some(key) => position.point.set(dimension, key),
                None => position.point.unset(dimension),
            }
        }
        let lost =
            std::mem::take(&mut position.depleted) | pass.before.attrs() & !position.point.attrs();
        if lost != 0 {
            position.lost |= lost;
            position.loss = Some(match occasion {
                Occasion::Edit => Reason::Removed,
                Occasion::Sensor(_, reason) => reason,
                Occasion::Time => Reason::Stale,
            });
            pass.lost.extend((pass.lost.last() != Some(&id)).then_some(id));
        }
        if pass.before == position.point {
            return false;
        }
        let (cursor, changes) = (&mut position.cursor, &mut pass.changes);
        self.crossings.changes_with(
            cursor,
            &position.scopes,
            &pass.before,
            &position.point,
            changes,
        );
        if changes.crossed {
            let owners = changes.entered.iter().chain(&changes.left);
            pass.verdicts.extend(owners.map(|owner| (id, *owner)));
        }
        changes.crossed
    }

    /// One of the conditions whose verdict on a subject the passes have changed.
    #[inline]
    pub fn next_verdict(&mut self) -> Option<(SensorId, engine::Id)> {
        self.pass.verdicts.pop()
    }

    /// The subjects that have lost a value in the present step.
    #[inline]
    pub fn with_losses(&self) -> &[SensorId] {
        &self.pass.lost
    }

    #[inline]
    pub fn end_step(&mut self) {
        self.pass.lost.sort_unstable();
        self.pass.lost.dedup();
        for id in self.pass.lost.drain(..) {
            let positions = self.subjects.get_mut(id).into_iter().flat_map(|it| &mut it.positions);
            positions.for_each(|position| position.lost = 0);
        }
    }
}
