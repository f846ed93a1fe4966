//! What is wrong with the gateway itself and with the ways to its sensors, as input to the alerts.
//!
//! Each trouble is a sensor of its own for as long as it lasts, of which `gateway_trouble` is true.
//! So a profile can watch it, with all that profiles can do.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Gateway;
use super::notification::{Kind, Reason};
use super::remote::StepCause;
use super::trouble::Trouble;
use crate::event::{Attr, Event, Name, Value};
use crate::sensors::{Cause, Feed, Identity, SensorId};
use crate::time::{Now, Span, Tick};

/// How long a trouble must last to count, and be gone to count as over. Each connection is one for
/// a moment.
const SETTLING: Span = Span::seconds(5);
/// After a start, how long a trouble of the last run has to show again.
const SETTLING_AFTER_A_START: Span = Span::minutes(1);
const MAX_TROUBLES: usize = 50;

/// By the name of each one's sensor.
#[derive(Default)]
pub(super) struct Troubles(BTreeMap<Name, Sighting>);

struct Sighting {
    first_seen: Tick,
    over_at: Tick,
}

impl Troubles {
    /// Takes up a sensor of the last run, if it stands for a trouble.
    pub fn restore(&mut self, now: Tick, sensor: &Identity) {
        if sensor.is_local() && sensor.trouble().is_some() {
            let (first_seen, over_at) = (now - SETTLING, now + SETTLING_AFTER_A_START);
            self.0.insert(sensor.name.clone(), Sighting { first_seen, over_at });
        }
    }
}

/// A trouble less its "and 12 more", so that it stays the same one while it spreads.
fn without_count(trouble: &str) -> String {
    let cut = trouble.split_once(" more").and_then(|(before, after)| {
        let list = before.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(" and ")?;
        Some([list, after].concat())
    });
    cut.unwrap_or_else(|| trouble.to_owned())
}

impl Gateway {
    /// Takes in all that is wrong now. Call it about once a second.
    pub fn set_troubles(&mut self, now: Now, troubles: &[Trouble]) {
        self.advance(now);
        let mut present = BTreeMap::new();
        for trouble in troubles.iter().filter(|_| self.alerts.watches_troubles()) {
            let name = Identity::name_for_trouble(&without_count(&trouble.text));
            if self.troubles.0.len() < MAX_TROUBLES || self.troubles.0.contains_key(&name) {
                let new = Sighting { first_seen: now.tick, over_at: now.tick };
                self.troubles.0.entry(name.clone()).or_insert(new).over_at = now.tick + SETTLING;
                present.entry(name).or_insert(trouble);
            }
        }
        for (name, trouble) in present {
            if self.troubles.0.get(&name).is_some_and(|it| it.first_seen + SETTLING <= now.tick) {
                let id = self.registry.add(Identity::local(name));
                self.alerts.describe_trouble(id, Arc::new(trouble.clone()));
                self.set_trouble(now, id, true);
            }
        }
        let over = self.troubles.0.extract_if(.., |_, trouble| trouble.over_at <= now.tick);
        for (name, _) in Vec::from_iter(over) {
            let Some(id) = self.all_sensors().find(&name) else { continue };
            self.set_trouble(now, id, false);
            self.retire(now, id);
        }
    }

    fn set_trouble(&mut self, now: Now, id: SensorId, is_there: bool) {
        if self.states.get(id).is_none() {
            self.admit(now, id);
        }
        let mut event = Event::new(self.registry.identity(id).name.clone());
        event.values.set(Attr::GATEWAY_TROUBLE, Value::Bool(is_there));
        event.stale_after = Some(Span::hours(24));
        let is_news = self.states[id].values().flag(Attr::GATEWAY_TROUBLE) != Some(is_there);
        self.merge(now, id, &event);
        if is_news {
            self.share_step(id, StepCause::Other, None);
        }
    }

    /// Something is down, and these sensors are behind it. If they fall silent, it is their cause.
    pub fn set_down(&mut self, cause: Cause, sensors: impl IntoIterator<Item = SensorId>) {
        self.alerts.set_down(cause, sensors);
    }

    /// The same for a broker or a link, with all the sensors that it feeds.
    pub fn set_feed_down(&mut self, cause: Cause, feed: &Feed) {
        let registry = &self.registry;
        self.alerts.set_down(cause, registry.ids().filter(|id| registry.is_fed_by(*id, feed)));
    }

    /// Something works. If it was down, all who heard of that are told.
    pub fn set_up(&mut self, now: Now, cause: &Cause) {
        let (alerts, mut context) = self.alerts_at(now);
        alerts.end_outage(cause, Kind::Cleared, &mut context);
    }

    /// Forgets the outages of what the configuration no longer has.
    pub fn retain_outages(&mut self, now: Now, is_configured: impl Fn(&Cause) -> bool) {
        let gone = Vec::from_iter(self.causes().filter(|it| !is_configured(it)).cloned());
        let (alerts, mut context) = self.alerts_at(now);
        for cause in gone {
            alerts.end_outage(&cause, Kind::Lapsed(Reason::Removed), &mut context);
        }
    }

    /// What is down.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.alerts.causes()
    }
}
