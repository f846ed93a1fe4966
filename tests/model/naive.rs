//! The manual's rules, applied by looking at every profile and sensor after every change.

use std::collections::BTreeMap;

use super::site::{Happening, Rule, Scope, Site, State, Test};

/// Minute, rule, sensor and kind.
pub type Told = (i64, usize, usize, &'static str);

#[derive(Clone, Default)]
struct Sensor {
    zone: &'static str,
    state: State,
    heard: Option<i64>,
    bad_since: BTreeMap<&'static str, i64>,
    faulted: Vec<&'static str>,
}

#[derive(Default)]
struct Watch {
    holding_since: Option<i64>,
    raised_at: Option<i64>,
    acknowledged: bool,
}

#[derive(Default)]
struct Active {
    paused_until: i64,
    watches: BTreeMap<usize, Watch>,
}

#[derive(Default)]
struct Model {
    minute: i64,
    sensors: BTreeMap<usize, Sensor>,
    active: BTreeMap<usize, Active>,
    told: Vec<Told>,
}

/// What caused a step.
enum Cause<'a> {
    /// A request, or a reading of this sensor.
    Input(Option<usize>),
    /// The attributes that each sensor lost.
    Time(&'a BTreeMap<usize, Vec<&'static str>>),
}

pub fn run(site: &Site) -> Vec<Told> {
    let mut model = Model::default();
    let mut happenings = site.happenings.iter().peekable();
    while happenings.peek().is_some() {
        let lost = model.forget(site.stale_after);
        model.step(site, &Cause::Time(&lost));
        while let Some((_, happening)) = happenings.next_if(|(minute, _)| *minute == model.minute) {
            model.happen(site, happening);
        }
        model.minute += 1;
    }
    model.told
}

impl Model {
    fn forget(&mut self, stale_after: i64) -> BTreeMap<usize, Vec<&'static str>> {
        let mut lost = BTreeMap::<_, Vec<_>>::new();
        for (id, sensor) in &mut self.sensors {
            if sensor.heard.is_some_and(|heard| heard + stale_after == self.minute) {
                *sensor = Sensor {
                    zone: sensor.zone,
                    state: [("online", 0)].into(),
                    ..Sensor::default()
                };
                lost.insert(*id, vec!["temperature", "humidity", "open", "online", "faulty"]);
            }
            for (attr, _) in sensor.bad_since.extract_if(.., |_, since| *since + 10 == self.minute)
            {
                sensor.state.remove(attr);
                sensor.state.insert("faulty", 1);
                sensor.faulted.push(attr);
                lost.entry(*id).or_default().extend([attr, "faulty"]);
            }
        }
        lost
    }

    fn happen(&mut self, site: &Site, happening: &Happening) {
        let (minute, mut read) = (self.minute, None);
        match happening {
            Happening::Add(rule) => _ = self.active.entry(*rule).or_default(),
            Happening::Remove(rule) => {
                let watches = self.active.remove(rule).unwrap_or_default().watches.into_iter();
                let raised = watches.filter(|(_, watch)| watch.raised_at.is_some());
                self.told.extend(raised.map(|(sensor, _)| (minute, *rule, sensor, "lapsed")));
            }
            Happening::Acknowledge(rule) => {
                let watches = self
                    .active
                    .get_mut(rule)
                    .into_iter()
                    .flat_map(|active| active.watches.values_mut());
                watches.for_each(|watch| watch.acknowledged = watch.raised_at.is_some());
            }
            Happening::Pause(rule, length) => {
                self.active
                    .entry(*rule)
                    .and_modify(|active| active.paused_until = minute + length.unwrap_or(0));
            }
            Happening::Reading { sensor: id, zone, values, bad } => {
                let sensor = self.sensors.entry(*id).or_default();
                (read, sensor.zone) = (Some(*id), zone);
                sensor.heard = Some(minute);
                sensor.bad_since.retain(|attr, _| !values.contains_key(attr));
                sensor.faulted.retain(|attr| !values.contains_key(attr));
                if let Some(attr) = bad.filter(|attr| !sensor.faulted.contains(attr)) {
                    sensor.bad_since.entry(attr).or_insert(minute);
                }
                sensor.state.extend(values);
                sensor
                    .state
                    .extend([("online", 1), ("faulty", i64::from(!sensor.faulted.is_empty()))]);
            }
        }
        self.step(site, &Cause::Input(read));
        let Happening::Reading { sensor, zone, values, .. } = happening else { return };
        for (id, rule) in self.active.keys().map(|id| (*id, &site.rules[*id])) {
            let carried = values.keys().any(|attr| rule.when.names(attr));
            let when =
                rule.scope.has(*sensor, zone) && rule.when.holds(&self.sensors[sensor].state);
            if rule.every
                && carried
                && when
                && self.is_awake(id, rule)
                && self.false_whiles(rule).next().is_none()
            {
                self.told.push((minute, id, *sensor, "match"));
            }
        }
    }

    fn is_awake(&self, id: usize, rule: &Rule) -> bool {
        let hour = self.minute / 60 % 24;
        let inside = |(from, to)| {
            if from < to { from <= hour && hour < to } else { from <= hour || hour < to }
        };
        rule.during.is_none_or(inside) && self.active[&id].paused_until <= self.minute
    }

    fn false_whiles<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a (Scope, Test)> {
        rule.whiles.iter().filter(|(scope, when)| {
            !self
                .sensors
                .iter()
                .any(|(id, sensor)| scope.has(*id, sensor.zone) && when.holds(&sensor.state))
        })
    }

    /// How a raised profile ends in this step, if it does.
    fn ending(
        &self,
        id: usize,
        rule: &Rule,
        sensor_id: usize,
        cause: &Cause,
    ) -> Option<&'static str> {
        let Sensor { zone, state, .. } = &self.sensors[&sensor_id];
        if !rule.scope.has(sensor_id, zone) {
            return Some("lapsed");
        }
        if !rule.when.holds(state) {
            let names = |attr: &&str| rule.when.names(attr);
            if matches!(cause, Cause::Time(lost) if lost.get(&sensor_id).is_some_and(|lost| lost.iter().any(names)))
            {
                return Some("lapsed");
            }
            if rule.until.iter().all(|until| until.holds(state)) {
                return Some("cleared");
            }
        }
        match (self.false_whiles(rule).next(), cause) {
            _ if !self.is_awake(id, rule) => Some("lapsed"),
            (None, _) => None,
            (Some((scope, _)), Cause::Input(Some(read)))
                if scope.has(*read, self.sensors[read].zone) =>
            {
                Some("cleared")
            }
            (Some(_), _) => Some("lapsed"),
        }
    }

    fn step(&mut self, site: &Site, cause: &Cause) {
        let ids: Vec<_> = self.active.keys().copied().filter(|id| !site.rules[*id].every).collect();
        for (id, rule) in ids.into_iter().map(|id| (id, &site.rules[id])) {
            for (&sensor_id, sensor) in &self.sensors {
                let when = rule.scope.has(sensor_id, sensor.zone) && rule.when.holds(&sensor.state);
                let holds =
                    when && self.is_awake(id, rule) && self.false_whiles(rule).next().is_none();
                let (ending, minute) = (self.ending(id, rule, sensor_id, cause), self.minute);
                let watch = self.active.get_mut(&id).unwrap().watches.entry(sensor_id).or_default();
                let mut tell = |kind| self.told.push((minute, id, sensor_id, kind));
                match (watch.raised_at, ending) {
                    (Some(_), Some(ending)) => {
                        *watch = Watch::default();
                        tell(ending);
                    }
                    (Some(raised), None) => {
                        let due = rule.repeat.is_some_and(|repeat| (minute - raised) % repeat == 0);
                        if due && !watch.acknowledged && matches!(cause, Cause::Time(_)) {
                            tell("reminder");
                        }
                    }
                    (None, _) if !holds => watch.holding_since = None,
                    (None, _) => {
                        if *watch.holding_since.get_or_insert(minute) + rule.hold == minute {
                            watch.raised_at = Some(minute);
                            tell("raised");
                        }
                    }
                }
            }
        }
    }
}
