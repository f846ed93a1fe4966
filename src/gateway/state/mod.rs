//! One sensor's state: its latest values, and how silence and faults take them away.

mod record;
mod retained;
mod values;

use serde::{Deserialize, Serialize};

pub(super) use record::SensorRecord;
pub(super) use values::LatestValues;

use super::notification::Reason;
use super::timers::{Timer, Timers};
use crate::engine::Point;
use crate::event::{Attr, AttrSet, Event, Origin, Value};
use crate::sensors::SensorId;
use crate::time::{Span, Tick};
use retained::RetainedVersions;

/// How long a bad value may go without a good one before its attribute is forgotten.
const FAULT_GRACE: Span = Span::minutes(10);
/// The least silence after which a sensor on an unplugged port is stale.
const UNPLUGGED_GRACE: Span = Span::minutes(1);
/// After a start, a sensor has this long to speak, or its `stale_after` if that is less. The
/// gateway's absence is not the sensor's silence, and the time it was last heard is saved late.
const START_GRACE: Span = Span::minutes(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Online,
    Faulty,
    /// Named or retained, but not yet heard from.
    Waiting,
    Silent,
}

pub(super) struct SensorState {
    id: SensorId,
    values: LatestValues,
    /// Every attribute that it has ever sent.
    reported: AttrSet,
    retained: RetainedVersions,
    heard: Option<Tick>,
    stale_after: Span,
    /// When it goes stale, unless it has already.
    silent_at: Option<Tick>,
    /// When its silence timer is set for. The timer is left early rather than moved with each
    /// reading, and set again when it fires.
    silence_timer: Option<Tick>,
    /// Attributes whose latest value was bad, and when each will be forgotten.
    pending_faults: Vec<(Attr, Tick)>,
    /// Attributes forgotten for that, which make it `faulty`.
    faulted: AttrSet,
    /// Whether its record on disk is exact.
    is_saved: bool,
    /// The pending faults in that record.
    saved_pending_faults: AttrSet,
}

/// Values that were forgotten, and why.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub reason: Reason,
    pub attrs: AttrSet,
}

impl Health {
    pub fn name(self) -> &'static str {
        match self {
            Health::Online => "online",
            Health::Faulty => "faulty",
            Health::Waiting => "waiting",
            Health::Silent => "silent",
        }
    }
}

impl Loss {
    pub const SILENCE: Loss = Loss { reason: Reason::Stale, attrs: AttrSet::ALL };

    pub fn fault(attrs: AttrSet) -> Loss {
        Loss { reason: Reason::Fault, attrs: attrs.union(AttrSet::of(Attr::FAULTY)) }
    }
}

impl SensorState {
    pub fn new(id: SensorId, stale_after: Span) -> SensorState {
        SensorState {
            id,
            values: LatestValues::default(),
            reported: AttrSet::EMPTY,
            retained: RetainedVersions::default(),
            heard: None,
            stale_after,
            silent_at: None,
            silence_timer: None,
            pending_faults: Vec::new(),
            faulted: AttrSet::EMPTY,
            is_saved: true,
            saved_pending_faults: AttrSet::EMPTY,
        }
    }

    pub fn values(&self) -> &LatestValues {
        &self.values
    }

    #[inline]
    pub fn point(&self) -> &Point {
        self.values.point()
    }

    pub fn heard(&self) -> Option<Tick> {
        self.heard
    }

    pub fn stale_after(&self) -> Span {
        self.stale_after
    }

    pub fn silent_at(&self) -> Option<Tick> {
        self.silent_at
    }

    pub fn faulted(&self) -> AttrSet {
        self.faulted
    }

    pub fn is_saved(&self) -> bool {
        self.is_saved
    }

    /// Has the next exact save write its record.
    pub fn outdate_record(&mut self) {
        self.is_saved = false;
    }

    #[inline]
    pub fn is_silent(&self) -> bool {
        self.values.flag(Attr::ONLINE) == Some(false)
    }

    #[inline]
    pub fn health(&self) -> Health {
        match (self.values.flag(Attr::ONLINE), self.values.flag(Attr::FAULTY)) {
            (Some(false), _) => Health::Silent,
            (_, Some(true)) => Health::Faulty,
            (Some(true), _) => Health::Online,
            (None, _) => Health::Waiting,
        }
    }

    /// The attributes that a profile about it can use.
    pub fn offered(&self) -> AttrSet {
        let attrs = self.reported.union(AttrSet::HEALTH);
        // `rain` comes with every sum of it, though a counter's first reading has none.
        if attrs.contains(Attr::RAIN_1H) { attrs.union(AttrSet::of(Attr::RAIN)) } else { attrs }
    }

    /// Whether a broker may be retaining a message of it.
    pub fn may_be_retained(&self) -> bool {
        self.heard.is_none() || !self.retained.is_empty()
    }

    /// Notes a retained or cached event, and returns it without what has come that way before.
    #[cold]
    pub fn news_in(&mut self, event: &Event, has_zone: bool) -> Event {
        self.retained.news_in(event, self.values.attrs().union(self.faulted), has_zone)
    }

    /// Whether these good values end a fault that is on disk, and would come back from there.
    #[inline]
    pub fn ends_saved_fault(&self, good: AttrSet) -> bool {
        self.faulted.union(self.saved_pending_faults).intersects(good)
    }

    /// Takes in an event. `stale_after` is the limit of silence if the event states none.
    #[inline]
    pub fn merge(&mut self, now: Tick, event: &Event, stale_after: Span, timers: &mut Timers) {
        let is_live = event.origin == Origin::Live;
        if is_live || self.silent_at.is_none() {
            self.stale_after = event.stale_after.unwrap_or(stale_after);
            self.heard = is_live.then_some(now).or(self.heard);
            self.set_silent_at(Some(now + self.stale_after), timers);
        }
        if !(event.unknown.is_empty() && self.pending_faults.is_empty() && self.faulted.is_empty())
        {
            self.review_faults(now, event, timers);
        }
        self.reported = self.reported.union(event.values.attrs());
        for (attr, value) in event.values.iter().filter(|(attr, _)| *attr != Attr::RAIN) {
            self.values.set(attr, value);
        }
        if is_live {
            self.values.set(Attr::ONLINE, &Value::Bool(true));
        }
        self.values.set(Attr::FAULTY, &Value::Bool(!self.faulted.is_empty()));
    }

    /// Takes over the values and the limit of silence that another gateway has for the sensor.
    pub fn replace(&mut self, values: &[(Attr, Value)], stale_after: Span, heard: Option<Tick>) {
        (self.stale_after, self.heard) = (stale_after, heard.or(self.heard));
        self.values.clear();
        for (attr, value) in values.iter().filter(|(attr, _)| *attr != Attr::RAIN) {
            self.values.set(*attr, value);
        }
        self.reported = self.reported.union(self.values.attrs().without(AttrSet::HEALTH));
    }

    /// `rain` lasts for its own event only, so it is set just while that is being matched.
    pub fn set_rain(&mut self, rain: Option<&Value>) {
        match rain {
            Some(rain) => self.values.set(Attr::RAIN, rain),
            None => self.values.unset(Attr::RAIN),
        }
    }

    #[inline]
    pub fn set_silent_at(&mut self, silent_at: Option<Tick>, timers: &mut Timers) {
        self.silent_at = silent_at;
        if silent_at.is_some_and(|at| self.silence_timer.is_none_or(|timer| at < timer)) {
            timers.reset(Timer::Silence(self.id), self.silence_timer, silent_at);
            self.silence_timer = silent_at;
        }
    }

    /// Applies a new limit to the silence that is already running.
    pub fn set_stale_after(&mut self, now: Tick, limit: Span, started: Tick, timers: &mut Timers) {
        let longer_by = Span(limit.0 - std::mem::replace(&mut self.stale_after, limit).0);
        let earliest = now.max(self.end_of_start_grace(started));
        self.is_saved = false;
        self.set_silent_at(self.silent_at.map(|at| (at + longer_by).max(earliest)), timers);
    }

    /// Gives it the same time to speak from `now` on as after a start.
    pub fn excuse_silence(&mut self, now: Tick, timers: &mut Timers) {
        self.set_silent_at(
            self.silent_at.map(|at| match at <= now {
                true => self.end_of_start_grace(now),
                false => at,
            }),
            timers,
        );
    }

    fn end_of_start_grace(&self, started: Tick) -> Tick {
        started + self.stale_after.min(START_GRACE)
    }

    /// Its port has gone away, so it is stale as soon as a blip can be ruled out.
    pub fn unplug(&mut self, now: Tick, started: Tick, timers: &mut Timers) {
        let sooner = |at: Tick| {
            let quiet_since = self.heard.map_or(at - self.stale_after, |heard| heard.max(started));
            at.min((quiet_since + UNPLUGGED_GRACE).max(now))
        };
        self.set_silent_at(self.silent_at.map(sooner), timers);
    }

    /// Its silence timer has fired. Returns whether it is stale; if not, the timer is set again.
    pub fn check_silence(&mut self, now: Tick, timers: &mut Timers) -> bool {
        self.silence_timer = None;
        let is_stale = self.silent_at.take_if(|at| *at <= now).is_some();
        self.set_silent_at(self.silent_at, timers);
        is_stale
    }

    pub fn fall_silent(&mut self, timers: &mut Timers) -> Loss {
        self.edit_pending_faults(timers, Vec::clear);
        self.faulted = AttrSet::EMPTY;
        self.values.clear();
        self.values.set(Attr::ONLINE, &Value::Bool(false));
        Loss::SILENCE
    }

    /// Starts the grace of attributes that came with a bad value, and ends that of the good ones.
    fn review_faults(&mut self, now: Tick, event: &Event, timers: &mut Timers) {
        let good = event.values.attrs();
        self.faulted = self.faulted.without(good);
        let known = self.pending_fault_attrs().union(self.faulted);
        let newly_bad = event.unknown.without(good).without(known);
        self.edit_pending_faults(timers, |faults| {
            faults.retain(|(attr, _)| !good.contains(*attr));
            faults.extend(newly_bad.iter().map(|attr| (attr, now + FAULT_GRACE)));
        });
    }

    pub fn pending_fault_attrs(&self) -> AttrSet {
        self.pending_faults.iter().map(|(attr, _)| *attr).collect()
    }

    fn edit_pending_faults(
        &mut self,
        timers: &mut Timers,
        edit: impl FnOnce(&mut Vec<(Attr, Tick)>),
    ) {
        let first_due = |faults: &[(Attr, Tick)]| faults.iter().map(|(_, due)| *due).min();
        let before = first_due(&self.pending_faults);
        edit(&mut self.pending_faults);
        timers.reset(Timer::Fault(self.id), before, first_due(&self.pending_faults));
    }

    /// Forgets the attributes that have had no good value within their grace.
    pub fn confirm_faults(&mut self, now: Tick, timers: &mut Timers) -> Loss {
        let expired = self.pending_faults.iter().filter(|(_, due)| *due <= now);
        self.lose(expired.map(|(attr, _)| *attr).collect(), timers)
    }

    /// Forgets these attributes' values, and is `faulty` until each has a good one again.
    pub fn lose(&mut self, expired: AttrSet, timers: &mut Timers) -> Loss {
        self.edit_pending_faults(timers, |faults| {
            faults.retain(|(attr, _)| !expired.contains(*attr))
        });
        expired.iter().for_each(|attr| self.values.unset(attr));
        self.faulted = self.faulted.union(expired);
        self.values.set(Attr::FAULTY, &Value::Bool(true));
        Loss::fault(expired)
    }

    /// Forgets that it ever had these attributes.
    pub fn withdraw(&mut self, attrs: AttrSet, timers: &mut Timers) -> Loss {
        attrs.iter().for_each(|attr| self.values.unset(attr));
        self.reported = self.reported.without(attrs);
        self.edit_pending_faults(timers, |faults| {
            faults.retain(|(attr, _)| !attrs.contains(*attr))
        });
        let was_faulty = !self.faulted.is_empty();
        self.faulted = self.faulted.without(attrs);
        if was_faulty && self.faulted.is_empty() {
            self.values.set(Attr::FAULTY, &Value::Bool(false));
        }
        Loss { reason: Reason::Removed, attrs }
    }

    /// Whether it has, or has had, any of these attributes.
    pub fn knows_any(&self, attrs: AttrSet) -> bool {
        self.reported.union(self.faulted).union(self.pending_fault_attrs()).intersects(attrs)
    }

    pub fn cancel_timers(mut self, timers: &mut Timers) {
        self.edit_pending_faults(timers, Vec::clear);
        timers.reset(Timer::Silence(self.id), self.silence_timer, None);
    }
}
