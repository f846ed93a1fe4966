//! What is kept for one subject, a sensor or a zone, of which profiles need terms.

use std::sync::Arc;

use smallvec::SmallVec;

use super::plan::Plan;
use super::pool::PoolId;
use super::window::Window;
use crate::engine::{Cursor, Key, Point, Scope};
use crate::gateway::notification::Reason;
use crate::gateway::timers::{Timer, Timers};
use crate::sensors::SensorId;
use crate::time::{Span, Tick};

/// How many changes a window notes while its past is read. After that it goes without.
const MAX_CHANGES_MEANWHILE: usize = 10_000;

/// Each list follows the list of that name in the plan, and `positions` its `spaces`.
#[derive(Default)]
pub(super) struct Workings {
    pub plan: Arc<Plan>,
    /// One for each step.
    pub values: Box<[Option<Key>]>,
    pub windows: Vec<KeptWindow>,
    pub imports: Box<[PoolId]>,
    pub exports: Box<[PoolId]>,
    pub positions: Vec<Position>,
    /// None of its windows moves before this.
    pub due: Option<Tick>,
    /// Whether the present pass has yet to work `due` out again.
    pub is_unscheduled: bool,
    pub has_restored_positions: bool,
    pub has_unsaved_windows: bool,
    /// Whether a position has crossed a bound since it was saved.
    pub has_unsaved_positions: bool,
    pub has_records: bool,
    /// Whether those have terms that it no longer has, which a later profile must not inherit.
    pub has_stale_records: bool,
}

/// A subject as the engine last saw it, in one space. The masks have a bit for each dimension.
#[derive(Default)]
pub(super) struct Position {
    pub point: Point,
    pub cursor: Cursor,
    pub scopes: SmallVec<[Scope; 4]>,
    /// Those that the present pass must look at.
    pub touched: u64,
    /// Those that rest on a zone which has lost a sensor's value in the present pass.
    pub depleted: u64,
    /// Those that have lost their value, or part of it, in the present step; and why.
    pub lost: u64,
    pub loss: Option<Reason>,
    /// Those whose value is from the store. That is more recent than the stored values that it
    /// would be worked out from, and stands until one of those changes.
    pub restored: u64,
}

pub(super) struct KeptWindow {
    pub window: Window,
    /// What it was last fed.
    input: Option<Key>,
    /// Its [`Window::due`] since then. Looking that up would cost a cache miss for each window.
    pub due: Option<Tick>,
    pub past: Past,
}

/// How far the archive has been asked for the time that a window has not seen.
pub(super) enum Past {
    Settled,
    /// With the window as it was stored, if only the time since then is missing.
    Wanted(Option<Box<Window>>),
    /// With what the window has been fed since.
    Asked(Vec<(Tick, Option<Key>)>),
    /// It is a mirror's, from the store. The start at this time must not move it, as its link has
    /// yet to bring the readings since.
    Behind(Tick),
    /// This is the copy that the archive feeds. It has seen all up to this time already.
    Resumes(Tick),
}

impl Workings {
    pub fn set_due(&mut self, id: SensorId, due: Option<Tick>, timers: &mut Timers) {
        let fires = |due: Option<Tick>| due.map(|due| due + Timer::WINDOWS_LAG);
        timers.reset(Timer::Windows(id), fires(self.due), fires(due));
        self.due = due;
    }
}

impl KeptWindow {
    pub fn new(window: Window, past: Past) -> KeptWindow {
        KeptWindow { due: window.due(), window, input: None, past }
    }

    /// Moves it to `now`, when its input has this value, and returns its own.
    #[inline]
    pub fn feed(&mut self, now: Tick, input: Option<Key>) -> Option<Key> {
        let has_changed = std::mem::replace(&mut self.input, input) != input;
        match &mut self.past {
            Past::Behind(start) if now == *start => {
                self.window.set(self.window.at(), input);
                // A timer for this very instant would not move it, and be set again without end.
                self.due = self.window.due().map(|due| due + Span(i64::from(due == now)));
                return self.window.value();
            }
            Past::Resumes(time) if now < *time => return None,
            // The store may know of a later value than the archive does.
            Past::Resumes(_) if !has_changed => self.window.move_to(now),
            Past::Asked(fed) if has_changed => {
                fed.push((now, input));
                if fed.len() > MAX_CHANGES_MEANWHILE {
                    self.past = Past::Settled;
                }
                self.window.set(now, input);
            }
            _ => self.window.set(now, input),
        }
        self.due = self.window.due();
        self.window.value()
    }

    /// Whether it is worth asking the archive now.
    #[inline]
    pub fn wants_past(&self) -> bool {
        matches!(&self.past, Past::Wanted(stored) if stored.is_some() || self.input.is_some())
    }

    /// Notes that the archive is asked for all before `now`. Returns the stored window, if any.
    pub fn ask(&mut self, now: Tick) -> Option<Window> {
        match std::mem::replace(&mut self.past, Past::Asked(vec![(now, self.input)])) {
            Past::Wanted(stored) => stored.map(|window| *window),
            _ => None,
        }
    }

    /// Takes the archive's answer, unless that knows less.
    pub fn adopt(&mut self, past: Option<Window>) {
        let Past::Asked(fed) = &self.past else { return };
        let own = self.window.known_since().unwrap_or(Tick(i64::MAX));
        if let Some(mut past) = past.filter(|it| it.known_since().is_some_and(|it| it <= own)) {
            fed.iter().for_each(|(time, input)| past.set(*time, *input));
            self.window = past;
        }
        self.past = Past::Settled;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Window as Function;

    #[test]
    fn a_mirrors_window_that_is_due_at_the_very_start_does_not_stay_due() {
        let (mut window, start) =
            (Window::new(Function::Mean, Span(60_000), Tick(0)), Tick(60_000));
        window.set(Tick(0), Some(7));
        let mut kept = KeptWindow::new(window, Past::Behind(start));
        assert_eq!(kept.due, Some(start));
        kept.feed(start, Some(7));
        assert!(kept.due > Some(start));
    }
}
