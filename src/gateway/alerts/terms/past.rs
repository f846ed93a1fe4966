//! Giving windows the time that they have not seen: a new one its whole length, and one from the
//! store all since it was saved.
//!
//! Another gateway, off the loop, works the same terms out over the archive. Meanwhile each window
//! carries on and notes what it is fed, which is then added to the other gateway's window.

use std::sync::Arc;

use super::Terms;
use super::demands::{Demand, Purpose};
use super::record::Stored;
use super::window::Window;
use super::workings::{KeptWindow, Past};
use crate::gateway::alerts::Context;
use crate::gateway::alerts::scopes::Scopes;
use crate::gateway::ids::Set;
use crate::gateway::sensors::Sensors;
use crate::profile::{Area, Part, Term, ZonePattern};
use crate::sensors::{Identity, SensorId};
use crate::time::Tick;

/// One subject's window over one term, on its way to the archive or back.
pub(in crate::gateway) struct PastWindow {
    pub subject: Arc<Identity>,
    pub term: Arc<Term>,
    window: Option<Window>,
}

#[derive(Default)]
pub(super) struct Filling {
    wanting: Set<SensorId>,
    /// The subjects that came from the store, until their windows have caught up.
    restored: Vec<SensorId>,
    is_catching_up: bool,
    /// In the gateway that reads the archive: the stored windows that it goes on from.
    seeds: foldhash::HashMap<(Box<str>, Arc<Term>), Window>,
}

impl PastWindow {
    /// From when on the archive is needed to bring it to `now`.
    pub fn needed_since(&self, now: Tick) -> Tick {
        let inner = self.term.inputs().iter().map(|input| input.look_back()).max();
        let resumed = self.window.as_ref().map(|stored| stored.at() - inner.unwrap_or_default());
        resumed.into_iter().fold(now - self.term.look_back(), Tick::max)
    }
}

impl Filling {
    /// Whether the windows from the store are known to be behind.
    #[inline]
    pub fn is_catching_up(&self) -> bool {
        self.is_catching_up
    }

    pub fn note_restored(&mut self, id: SensorId) {
        self.restored.push(id);
    }

    /// The archive has nothing of other gateways' sensors.
    pub fn note_wanting(&mut self, id: SensorId, context: &Context) {
        self.wanting.extend(context.sensors.identity(id).is_local().then_some(id));
    }

    /// A window that the subject did not have. `None` if the term is none.
    pub fn open(
        &mut self,
        id: SensorId,
        term: &Arc<Term>,
        stored: Option<&Stored>,
        context: &Context,
    ) -> Option<KeptWindow> {
        let &Term::Window(function, _, length) = &**term else { return None };
        let (now, sensors) = (context.now.tick, context.sensors);
        if !self.seeds.is_empty()
            && let Some(seed) = self.seeds.remove(&(sensors.identity(id).key(), term.clone()))
        {
            let past = Past::Resumes(seed.at());
            return Some(KeptWindow::new(seed, past));
        }
        let record = stored.and_then(|it| Some((it.window(term, context)?, it.run_ended)));
        let Some((record, run_ended)) = record else {
            return Some(KeptWindow::new(Window::new(function, length, now), Past::Wanted(None)));
        };
        let mut window = Window::restored(function, length, record);
        if !sensors.identity(id).is_local() {
            window.move_to(run_ended);
            return Some(KeptWindow::new(window, Past::Behind(now)));
        }
        let past = Past::Wanted(window.is_full().then(|| Box::new(window.clone())));
        // A value holds while the gateway is down, but no longer than a silent sensor's would.
        let gap_begins = run_ended + sensors.state(id).stale_after();
        if gap_begins < now {
            window.set(gap_begins, None);
        }
        self.note_wanting(id, context);
        Some(KeptWindow::new(window, past))
    }
}

impl Terms {
    /// Once no more is to come from the archive, has the positions from the store worked out anew
    /// from their windows.
    #[inline]
    pub(super) fn thaw(&mut self) {
        if self.filling.restored.is_empty() || self.filling.is_catching_up {
            return;
        }
        for id in std::mem::take(&mut self.filling.restored) {
            let Some(workings) = self.subjects.get_mut(id) else { continue };
            let spaces = workings.plan.spaces.iter().zip(&mut workings.positions);
            for (place, (space, position)) in spaces.enumerate() {
                self.pass.touch(id, place, position, position.restored & space.windowed);
            }
            for kept in &mut workings.windows {
                if matches!(kept.past, Past::Wanted(Some(_))) {
                    kept.past = Past::Settled;
                }
            }
        }
    }

    #[inline]
    pub fn wants_past(&self) -> bool {
        !self.filling.wanting.is_empty()
    }

    /// The archive has gained older readings, which the windows that are not full may have use for.
    pub fn want_past_again(&mut self, context: &Context) {
        for (id, workings) in self.subjects.iter_mut() {
            for kept in workings.windows.iter_mut().filter(|kept| !kept.window.is_full()) {
                kept.past = Past::Wanted(None);
                self.filling.note_wanting(id, context);
            }
        }
    }

    /// The windows that want their past up to `now`. [`Terms::adopt`] must follow.
    pub fn take_wanting(&mut self, now: Tick, sensors: Sensors) -> Vec<PastWindow> {
        let mut wanting = Vec::new();
        for id in self.filling.wanting.drain() {
            let Some(workings) = self.subjects.get_mut(id) else { continue };
            let windows = workings.plan.windows.iter().zip(&mut workings.windows);
            wanting.extend(windows.filter(|(_, kept)| kept.wants_past()).map(|(step, kept)| {
                let (subject, term) =
                    (sensors.identity(id).clone(), workings.plan[*step].term.clone());
                PastWindow { subject, term, window: kept.ask(now) }
            }));
        }
        self.filling.is_catching_up = !(wanting.is_empty() || self.filling.restored.is_empty());
        wanting
    }

    /// In the gateway that reads the archive: starts to work these windows out.
    pub fn seed(&mut self, windows: &mut [PastWindow], scopes: &mut Scopes) {
        let mut demands = Vec::new();
        for PastWindow { subject, term, window } in windows {
            let per = subject.zone.as_ref().filter(|_| subject.is_zone());
            let part = match per {
                Some(zone) => Part::Zone(Box::new(zone.clone())),
                None => Part::Sensor(Box::new(subject.name.clone())),
            };
            let area = Arc::new(Area::new(Vec::new(), vec![part]));
            let per = per.map(|zone| Arc::new(ZonePattern::from(zone)));
            Demand { area, per, purpose: Purpose::Show(term.clone()) }
                .add_with_sources(&mut demands);
            self.filling.seeds.extend(window.take().map(|it| ((subject.key(), term.clone()), it)));
        }
        self.add(&demands, scopes);
    }

    /// In the gateway that has read the archive: hands over what these windows have come to.
    pub fn harvest(&self, windows: &mut [PastWindow], sensors: Sensors) {
        for PastWindow { subject, term, window } in windows {
            let workings = sensors.find_subject(subject).and_then(|id| self.subjects.get(id));
            *window =
                workings.and_then(|it| Some(it.windows[it.plan.window_of(term)?].window.clone()));
        }
    }

    /// Takes the windows back, with or without their past. A pass must follow.
    pub fn adopt(&mut self, windows: Vec<PastWindow>, sensors: Sensors) {
        self.filling.is_catching_up = false;
        for PastWindow { subject, term, window } in windows {
            let Some(id) = sensors.find_subject(&subject) else { continue };
            let Some(workings) = self.subjects.get_mut(id) else { continue };
            if let Some(place) = workings.plan.window_of(&term) {
                workings.windows[place].adopt(window);
                self.pass.note_unfed(id);
            }
        }
    }
}
