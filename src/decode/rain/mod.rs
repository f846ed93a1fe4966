//! Derives the rain attributes from whichever a gauge sends: a total, increments or a rate.

mod baseline;
mod window;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Cause, Counter};
use crate::event::{Attr, AttrSet, Event, Milli, Origin, Value};
use crate::time::{Now, Span, Tick};
use baseline::{Baseline, Step};
use window::Window;

/// Each sliding figure, its length, and what its sum is multiplied by.
const SUMS: [(Attr, Span, i64); 3] = [
    (Attr::RAIN_RATE, Span::minutes(15), 4),
    (Attr::RAIN_1H, Span::hours(1), 1),
    (Attr::RAIN_24H, Window::LONGEST, 1),
];

/// What the gateway works out unless the device sends it.
const DERIVED: AttrSet = AttrSet::of(Attr::RAIN_RATE)
    .union(AttrSet::of(Attr::RAIN_1H))
    .union(AttrSet::of(Attr::RAIN_24H))
    .union(AttrSet::of(Attr::RAINING));

/// What the sums are worked out from.
pub(super) const AMOUNTS: AttrSet = AttrSet::of(Attr::RAIN).union(AttrSet::of(Attr::RAIN_TOTAL));
pub(super) const ATTRS: AttrSet = DERIVED.union(AMOUNTS);

/// One sensor's rain. This is the stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Gauge {
    baseline: Option<Baseline>,
    window: Window,
    /// Increments that came without a total since the last one, which the next will include.
    credit: Milli,
    /// The bits of the derivable attributes that the device sends itself, and when it last did.
    own: (u64, Tick),
    /// Whether the sliding sums fall during silence. They do for tips and increments, where silence
    /// means dry.
    drains: bool,
    /// When the sliding sums were last put into an event.
    shown: Tick,
}

/// What is known about the counter behind a reading.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Meter {
    pub identity: u64,
    #[serde(skip)]
    pub counter: Counter,
    /// Whether the total is to be trusted over an increment that comes with it, as a lost line
    /// loses its increment.
    pub prefers_total: bool,
}

/// What taking in a reading came to.
#[derive(Debug, Default)]
pub(super) struct Counted {
    /// Whether another counter has taken the place of the last.
    is_another: bool,
    pub note: Option<Cause>,
    /// Whether a crash must not lose it.
    pub essential: bool,
}

impl Counted {
    /// The event to record, if it must differ. A replay cannot see that the counter was replaced and
    /// would take the difference for rain, so the new counter's first reading gets `rain` = 0.
    pub fn for_recording(&self, event: &Event) -> Option<Event> {
        (self.is_another && !event.values.attrs().contains(Attr::RAIN)).then(|| {
            let mut event = event.clone();
            set(&mut event, Attr::RAIN, Value::Number(Milli(0)));
            event
        })
    }
}

impl Gauge {
    /// Books the rain in a reading, and makes its `rain` what was booked.
    pub fn count(&mut self, now: Now, event: &mut Event, meter: Meter, zone: &TimeZone) -> Counted {
        let sent = event.attrs();
        if sent.intersects(DERIVED) {
            self.own = (self.own.0 | sent.intersection(DERIVED).words()[0], now.tick);
        } else if now.tick - self.own.1 > Span::hours(1) {
            self.own.0 = 0;
        }
        if event.origin != Origin::Live {
            event.values.remove(Attr::RAIN);
            return Counted::default();
        }
        let counter = |gauge: &Gauge| gauge.baseline.as_ref().map(|baseline| baseline.identity);
        let former_counter = counter(self);
        let step = match (event.values.number(Attr::RAIN_TOTAL), event.values.number(Attr::RAIN)) {
            (Some(total), _) => self.count_total(now, event, total, meter, zone),
            (None, Some(rain)) => {
                let has_counter = |it: &Baseline| now.tick - it.seen() < Window::LONGEST;
                self.drains = !self.baseline.as_ref().is_some_and(has_counter);
                match self.drains {
                    true => self.baseline = None,
                    false => self.credit.0 += rain.0,
                }
                Step { rain: Some(rain), ..Step::default() }
            }
            (None, None) => Step::default(),
        };
        let fallen = step.rain.filter(|rain| rain.0 > 0);
        if let Some(rain) = fallen {
            // Rain found after an outage belongs to all of it, but a first tip after a dry spell,
            // from a gauge that speaks only when it tips, has just happened.
            let is_outage = step.gap > Span::hours(1) && rain > Milli(600);
            self.window.add(now.tick, rain, if is_outage { step.gap } else { Span::ZERO });
        }
        step.rain.into_iter().for_each(|rain| set(event, Attr::RAIN, Value::Number(rain)));
        let is_another = former_counter.is_some() && former_counter != counter(self);
        Counted { is_another, note: step.note, essential: step.moved || fallen.is_some() }
    }

    fn count_total(
        &mut self,
        now: Now,
        event: &mut Event,
        total: Milli,
        meter: Meter,
        zone: &TimeZone,
    ) -> Step {
        self.drains = false;
        let known = self.baseline.as_mut().filter(|known| known.identity == meter.identity);
        let Some(baseline) = known else {
            (self.baseline, self.credit) =
                (Some(Baseline::new(meter.identity, total, now.tick)), Milli(0));
            // The first increment of a polled gauge may hold all the rain since it was last asked.
            let rate = event.values.number(Attr::RAIN_RATE).unwrap_or_default();
            let is_old = |rain: Milli| meter.prefers_total && rain.0 > 500 + rate.0 / 6;
            if event.values.number(Attr::RAIN).is_some_and(is_old) {
                event.values.remove(Attr::RAIN);
            }
            return Step { rain: event.values.number(Attr::RAIN), moved: true, ..Step::default() };
        };
        if meter.prefers_total {
            event.values.remove(Attr::RAIN);
        }
        if let Some(rain) = event.values.number(Attr::RAIN) {
            self.credit = Milli(0);
            return baseline.believe(total, now.tick, rain.0, None);
        }
        let day = |now: Now| zone.to_datetime(now.wall).date();
        let seen = baseline.seen();
        let new_day = || day(now.at(seen)) != day(now);
        let mut step = baseline.step(total, now.tick, meter.counter, new_day);
        if let Some(rain) = &mut step.rain {
            rain.0 = (rain.0 - std::mem::take(&mut self.credit).0).max(0);
        }
        step
    }

    /// Adds to a counted reading the figures that its device does not send.
    pub fn derive(&mut self, now: Tick, event: &mut Event) {
        if event.origin == Origin::Live && event.values.attrs().intersects(AMOUNTS) {
            return self.show(now, event);
        }
        if event.unknown.contains(Attr::RAIN_TOTAL) {
            // A broken counter must not leave its last figures standing for ever.
            event.unknown = event.unknown.union(DERIVED.without(self.own()));
        }
        self.show_raining(event);
    }

    fn own(&self) -> AttrSet {
        AttrSet::from_mask(self.own.0)
    }

    /// Sets the sliding figures as they stand at `now`.
    pub fn show(&mut self, now: Tick, event: &mut Event) {
        self.shown = now;
        let own = self.own();
        for (attr, length, factor) in SUMS {
            if !own.contains(attr) {
                set(event, attr, Value::Number(Milli(self.window.sum(now, length).0 * factor)));
            }
        }
        self.show_raining(event);
    }

    fn show_raining(&self, event: &mut Event) {
        match event.values.number(Attr::RAIN_RATE) {
            _ if self.own().contains(Attr::RAINING) => {}
            Some(rate) => set(event, Attr::RAINING, Value::Bool(rate.0 > 0)),
            None if event.unknown.contains(Attr::RAIN_RATE) => event.unknown.insert(Attr::RAINING),
            None => {}
        }
    }

    /// When a sliding sum next falls, if no reading comes.
    pub fn due(&self) -> Option<Tick> {
        let sums = self.drains.then_some(&SUMS)?.iter().filter(|sum| !self.own().contains(sum.0));
        sums.filter_map(|sum| self.window.next_drop(self.shown, sum.1)).min()
    }
}

#[inline(always)]
fn set(event: &mut Event, attr: Attr, value: Value) {
    event.values.set(attr, value);
    event.unknown.remove(attr);
}
