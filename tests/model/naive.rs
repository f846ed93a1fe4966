//! The manual's rules, applied by looking at every profile and sensor after every change.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::site::{Happening, Rule, Scope, Site, State, Test, ZONES, covers};
use super::terms::{Expr, ExprId, Pass, Subject, Terms, Windows};

/// Minute, rule, subject and kind.
pub type Told = (i64, usize, Subject, &'static str);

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
    watches: BTreeMap<Subject, Watch>,
}

/// All that conditions are about.
#[derive(Clone, Default)]
struct World {
    sensors: BTreeMap<usize, Sensor>,
    terms: Rc<Terms>,
}

#[derive(Default)]
struct Model {
    minute: i64,
    world: World,
    /// As the last step left it.
    before: World,
    windows: Windows,
    /// The sensors in the order in which they turned up, which is that of their timers.
    arrivals: Vec<usize>,
    /// The attributes that each sensor has lost in this step.
    lost: BTreeMap<usize, Vec<&'static str>>,
    active: BTreeMap<usize, Active>,
    told: Vec<Told>,
}

pub fn run(site: &Site) -> Vec<Told> {
    let mut model = Model::default();
    let mut happenings = site.happenings.iter().peekable();
    loop {
        model.forget(site);
        model.step(site, true);
        while let Some((_, happening)) = happenings.next_if(|(minute, _)| *minute == model.minute) {
            model.happen(site, happening);
        }
        if happenings.peek().is_none() {
            return model.told;
        }
        if site.rules.iter().any(|rule| !rule.when.exprs().is_empty()) {
            model.happen(site, &Happening::Moment);
        }
        model.minute += 1;
    }
}

impl World {
    fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.sensors.keys().map(|id| Subject::Sensor(*id)).chain(ZONES.map(Subject::Zone))
    }

    fn zone(&self, subject: Subject) -> &'static str {
        match subject {
            Subject::Sensor(id) => self.sensors[&id].zone,
            Subject::Zone(zone) => zone,
        }
    }

    fn has(&self, scope: &Scope, subject: Subject) -> bool {
        scope.has(subject, self.zone(subject))
    }

    fn value(&self, subject: Subject, expr: &Expr) -> Option<i64> {
        *self.terms.values.get(&(subject, expr as ExprId))?
    }

    fn holds(&self, test: &Test, subject: Subject) -> bool {
        let none = State::new();
        let state = match subject {
            Subject::Sensor(id) => &self.sensors[&id].state,
            Subject::Zone(_) => &none,
        };
        test.holds(state, &|expr| self.value(subject, expr))
    }

    /// The sensors that make a `while` entry true for a subject in `zone`.
    fn witnesses(&self, (scope, when): &(Scope, Test), zone: &str) -> Vec<usize> {
        let is_near =
            |sensor: &Sensor| !matches!(scope, Scope::SameZone(_)) || covers(zone, sensor.zone);
        let near = self.sensors.iter().filter(|(_, sensor)| is_near(sensor)).map(|(id, _)| *id);
        near.filter(|id| {
            self.has(scope, Subject::Sensor(*id)) && self.holds(when, Subject::Sensor(*id))
        })
        .collect()
    }
}

impl Model {
    fn forget(&mut self, site: &Site) {
        for id in self.arrivals.clone() {
            let sensor = self.world.sensors.get_mut(&id).unwrap();
            if sensor.heard.is_some_and(|heard| heard + site.stale_after == self.minute) {
                let state = [("online", 0)].into();
                *sensor = Sensor { zone: sensor.zone, state, ..Sensor::default() };
                let all = ["temperature", "humidity", "open", "online", "faulty", "x", "y"];
                self.lost.insert(id, all.into());
                self.work_out(site, &|subject| subject == Subject::Sensor(id));
            }
        }
        for id in self.arrivals.clone() {
            let sensor = self.world.sensors.get_mut(&id).unwrap();
            let expired = sensor.bad_since.extract_if(.., |_, since| *since + 10 == self.minute);
            let expired = Vec::from_iter(expired.map(|(attr, _)| attr));
            if !expired.is_empty() {
                sensor.state.retain(|attr, _| !expired.contains(attr));
                sensor.state.insert("faulty", 1);
                sensor.faulted.extend(&expired);
                self.lost.insert(id, [expired, vec!["faulty"]].concat());
                self.work_out(site, &|subject| subject == Subject::Sensor(id));
            }
        }
    }

    /// Works out all that the rules in force need. The windows of the subjects that `moves` names
    /// move to the present minute; the others do so when their input changes.
    fn work_out(&mut self, site: &Site, moves: &dyn Fn(Subject) -> bool) {
        let (world, minute) = (&self.world, self.minute);
        let sensors = world.sensors.iter().map(|(id, it)| (*id, (it.zone, &it.state))).collect();
        let (earlier, windows) = (std::mem::take(&mut self.windows), Windows::default());
        let mut pass = Pass { minute, sensors, moves, earlier, windows, after: Terms::default() };
        for rule in self.active.keys().map(|id| &site.rules[*id]) {
            let own = rule.until.iter().chain([&rule.when]).map(|test| (&rule.scope, test));
            for (scope, test) in own.chain(rule.whiles.iter().map(|(scope, test)| (scope, test))) {
                // Another sensor's window fills even while no subject is in scope.
                for part in test.exprs().into_iter().flat_map(Expr::parts) {
                    if let Expr::Of(_, sensor) = part {
                        pass.value(Subject::Sensor(*sensor), part);
                    }
                }
                for subject in world.subjects().filter(|subject| world.has(scope, *subject)) {
                    test.exprs().into_iter().for_each(|expr| _ = pass.value(subject, expr));
                }
            }
        }
        let Pass { windows, after, .. } = pass;
        (self.windows, self.world.terms) = (windows, Rc::new(after));
    }

    fn happen(&mut self, site: &Site, happening: &Happening) {
        let (minute, mut read) = (self.minute, None);
        match happening {
            Happening::Moment => (),
            Happening::Add(rule) => _ = self.active.entry(*rule).or_default(),
            Happening::Remove(rule) => {
                let watches = self.active.remove(rule).unwrap_or_default().watches.into_iter();
                let raised = watches.filter(|(_, watch)| watch.raised_at.is_some());
                self.told.extend(raised.map(|(subject, _)| (minute, *rule, subject, "lapsed")));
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
                self.arrivals.extend((!self.arrivals.contains(id)).then_some(id));
                let sensor = self.world.sensors.entry(*id).or_default();
                (read, sensor.zone) = (Some(Subject::Sensor(*id)), zone);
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
        if matches!(happening, Happening::Add(_) | Happening::Remove(_)) {
            let sensors = &self.world.sensors;
            let is_empty = |zone| !sensors.values().any(|sensor| covers(zone, sensor.zone));
            self.windows.forget(|subject| matches!(subject, Subject::Zone(zone) if is_empty(zone)));
        }
        self.work_out(site, &|it| read == Some(it) || matches!(happening, Happening::Moment));
        self.step(site, false);
        let (Happening::Reading { values, .. }, Some(subject)) = (happening, read) else { return };
        for (id, rule) in self.active.keys().map(|id| (*id, &site.rules[*id])) {
            let carried = values.keys().any(|attr| rule.when.names(attr));
            if rule.every && carried && self.holds(id, rule, subject) {
                self.told.push((minute, id, subject, "match"));
            }
        }
    }

    fn holds(&self, id: usize, rule: &Rule, subject: Subject) -> bool {
        self.world.has(&rule.scope, subject)
            && self.world.holds(&rule.when, subject)
            && self.is_awake(id, rule)
            && self.false_while(rule, subject).is_none()
    }

    fn is_awake(&self, id: usize, rule: &Rule) -> bool {
        let hour = self.minute / 60 % 24;
        let inside = |(from, to)| {
            if from < to { from <= hour && hour < to } else { from <= hour || hour < to }
        };
        rule.during.is_none_or(inside) && self.active[&id].paused_until <= self.minute
    }

    fn false_while<'a>(&self, rule: &'a Rule, subject: Subject) -> Option<&'a (Scope, Test)> {
        let zone = self.world.zone(subject);
        rule.whiles.iter().find(|entry| self.world.witnesses(entry, zone).is_empty())
    }

    /// Whether this step has taken away a value that a test computes with: one that it compares,
    /// or that of a sensor in a zone.
    fn has_lost_term(&self, test: &Test, subject: Subject) -> bool {
        let (before, after) = (&self.before, &self.world);
        let is_missing =
            |expr| before.value(subject, expr).is_some() && after.value(subject, expr).is_none();
        let has_shrunk = |zone: &Expr| {
            let sensors =
                |world: &World| world.terms.contributors.get(&(subject, zone as ExprId)).cloned();
            !sensors(before).unwrap_or_default().is_subset(&sensors(after).unwrap_or_default())
        };
        let mut exprs = test.exprs().into_iter();
        exprs.any(|expr| is_missing(expr) || expr.parts().into_iter().any(has_shrunk))
    }

    /// How a raised profile ends in this step, if it does.
    fn ending(&self, id: usize, rule: &Rule, subject: Subject) -> Option<&'static str> {
        let world = &self.world;
        if !world.has(&rule.scope, subject) {
            return Some("lapsed");
        }
        if !world.holds(&rule.when, subject) {
            let lost = self.lost.iter().filter(|(id, _)| Subject::Sensor(**id) == subject);
            if lost.flat_map(|(_, attrs)| attrs).any(|attr| rule.when.names(attr))
                || self.has_lost_term(&rule.when, subject)
            {
                return Some("lapsed");
            }
            if rule.until.iter().all(|until| world.holds(until, subject)) {
                return Some("cleared");
            }
        }
        if !self.is_awake(id, rule) {
            return Some("lapsed");
        }
        let entry @ (scope, when) = self.false_while(rule, subject)?;
        let is_disproved = |id: &usize| {
            let witness = Subject::Sensor(*id);
            world.has(scope, witness)
                && !world.holds(when, witness)
                && !self.lost.contains_key(id)
                && !self.has_lost_term(when, witness)
        };
        let witnesses = self.before.witnesses(entry, world.zone(subject));
        Some(if !witnesses.is_empty() && witnesses.iter().all(is_disproved) {
            "cleared"
        } else {
            "lapsed"
        })
    }

    /// With `is_new_minute`, reminders fall due.
    fn step(&mut self, site: &Site, is_new_minute: bool) {
        let ids: Vec<_> = self.active.keys().copied().filter(|id| !site.rules[*id].every).collect();
        for (id, rule) in ids.into_iter().map(|id| (id, &site.rules[id])) {
            for subject in Vec::from_iter(self.world.subjects()) {
                if matches!(subject, Subject::Zone(_)) != matches!(rule.scope, Scope::Per(_)) {
                    continue;
                }
                let (holds, minute) = (self.holds(id, rule, subject), self.minute);
                let raised_at = self.active[&id].watches.get(&subject).and_then(|it| it.raised_at);
                let ending = raised_at.and_then(|_| self.ending(id, rule, subject));
                let watch = self.active.get_mut(&id).unwrap().watches.entry(subject).or_default();
                let mut tell = |kind| self.told.push((minute, id, subject, kind));
                match (raised_at, ending) {
                    (Some(_), Some(ending)) => {
                        *watch = Watch::default();
                        tell(ending);
                    }
                    (Some(raised), None) => {
                        let due = rule.repeat.is_some_and(|repeat| (minute - raised) % repeat == 0);
                        if due && !watch.acknowledged && is_new_minute {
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
        self.before = self.world.clone();
        self.lost.clear();
    }
}
