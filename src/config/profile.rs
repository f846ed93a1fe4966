//! A profile's keys, from a file or from an occupant.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Document, Problems, Table};
use crate::event::{Attr, AttrSet, Name, Schema, Zone};
use crate::profile::{
    Area, Clause, Notify, Occupants, Part, Priority, Profile, ProfileKey, Reach, Schedule, Step,
    Template, While,
};
use crate::time::Span;

const HOME: &str = "{home}";
const MAX_WHILES: usize = 32;
const MIN_REPEAT: Span = Span::seconds(1);

/// Reads profiles. Equal parts are parsed and stored once, however many profiles have them.
pub struct ProfileReader<'a> {
    schema: &'a Schema,
    gateway: &'a Name,
    occupants: &'a Occupants,
    clauses: HashMap<String, Arc<Clause>>,
    templates: HashMap<String, Arc<Template>>,
    areas: HashSet<Arc<Area>>,
    whiles: HashSet<Arc<While>>,
    schedules: HashSet<Arc<Schedule>>,
    is_stored: bool,
}

/// A scope that may still have `{home}` in it.
struct AreaDraft {
    reach: Vec<Reach>,
    parts: Vec<Part>,
    in_home: Vec<String>,
}

/// A profile as its table states it, before `{home}` is filled in for each of its occupants.
struct Draft {
    area: AreaDraft,
    whiles: Vec<(AreaDraft, Arc<Clause>)>,
    when: Arc<Clause>,
    until: Option<Arc<Clause>>,
    during: Option<Arc<Schedule>>,
    hold: Span,
    repeat: Option<Span>,
    notify: Notify,
    message: Option<Arc<Template>>,
    pausable: bool,
    priority: Priority,
    escalate: Option<Arc<[Step]>>,
}

/// The copy of `value` in `pool`, which is added if there is none.
fn interned<T: Eq + std::hash::Hash>(pool: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    pool.get(&value).cloned().unwrap_or_else(|| {
        let value = Arc::new(value);
        pool.insert(value.clone());
        value
    })
}

impl<'a> ProfileReader<'a> {
    pub fn new(schema: &'a Schema, gateway: &'a Name, occupants: &'a Occupants) -> Self {
        let (clauses, templates, areas, whiles, schedules) = Default::default();
        ProfileReader {
            schema,
            gateway,
            occupants,
            clauses,
            templates,
            areas,
            whiles,
            schedules,
            is_stored: false,
        }
    }

    /// From now on, reads profiles that the gateway has accepted before. A poor message is no reason
    /// to take an occupant's alarm out of force.
    pub fn expect_stored_profiles(&mut self) {
        self.is_stored = true;
    }

    /// Reads a `[[profile]]` table, which makes a profile for each of its occupants.
    pub fn read(&mut self, table: &mut Table) -> Vec<Profile> {
        let id: Option<Name> = table.require("id", "\"too-warm\"");
        let owners = self.owners(table);
        let (Some(draft), Some(id)) = (self.draft(table), id) else { return Vec::new() };
        let mut profiles = Vec::new();
        for owner in &owners {
            match self.finish(&draft, ProfileKey::new(owner, &id)) {
                Ok(profile) => profiles.push(profile),
                Err(error) if owners.len() == 1 => table.error("occupant", error),
                Err(error) => table.warn("occupant", error),
            }
        }
        profiles
    }

    /// Reads the keys of one profile, as TOML or JSON. `key` overrides any `id` and `occupant`.
    pub fn read_text(&mut self, key: &ProfileKey, text: &str) -> Result<Profile, Problems> {
        let mut problems = Problems::default();
        let text = text.trim_start_matches('\u{feff}');
        let as_json = text.trim_start().starts_with('{');
        let converted = as_json.then(|| json_to_toml(text)).transpose()?;
        let document = Document::new(Path::new("profile"), converted.as_deref().unwrap_or(text));
        let mut read = |table: &mut Table| {
            let _: [Vec<String>; 2] = ["id", "occupant"].map(|ignored| table.list(ignored));
            let draft = self.draft(table)?;
            table.check("zone", self.finish(&draft, key.clone()))
        };
        // A table copied from a file, header and all, is taken as well.
        let profile = document.read(&mut problems, |root| match root.has("profile") {
            true => {
                let mut found = root.tables("profile", &mut read);
                if found.len() > 1 || found.is_empty() && root.error_count() == 0 {
                    root.error("profile", "send one profile at a time");
                }
                found.pop()
            }
            false => read(root),
        });
        if as_json {
            problems.0.iter_mut().for_each(|problem| problem.unlocate());
        }
        profile.flatten().filter(|_| !problems.has_errors()).ok_or(problems)
    }

    fn owners(&self, table: &mut Table) -> Vec<Name> {
        let listed: Vec<String> = table.nonempty_list("occupant");
        if !table.has("occupant") {
            table.error("occupant", "`occupant` is missing; add a line like `occupant = \"ada\"`");
        }
        let mut owners = Vec::new();
        for name in &listed {
            if name != "*" {
                owners.extend(table.check("occupant", Name::new(name)));
                continue;
            }
            let with_home =
                self.occupants.named.iter().filter(|(_, occupant)| occupant.home.is_some());
            owners.extend(with_home.map(|(name, _)| name.clone()));
            if owners.is_empty() {
                table.warn(
                    "occupant",
                    "no [occupant.NAME] table has a `home`, so this is nobody's profile",
                );
            }
        }
        owners.sort();
        owners.dedup();
        owners
    }

    fn draft(&mut self, table: &mut Table) -> Option<Draft> {
        let errors = table.error_count();
        let notify = table.get("notify").unwrap_or_default();
        let area = self.area(table);
        let when = self.when(table, notify == Notify::Every);
        let until = table.get("until").and_then(|text| self.clause(table, "until", text, false));
        let whiles =
            table.tables("while", |entry| Some((self.area(entry), self.when(entry, false)?)));
        if whiles.len() > MAX_WHILES {
            table.error("while", format!("a profile has at most {MAX_WHILES} `while` entries"));
        }
        let windows: Vec<String> = table.nonempty_list("during");
        let during =
            (!windows.is_empty()).then(|| table.check("during", Schedule::parse(&windows)));
        let during = during.flatten().map(|schedule| interned(&mut self.schedules, schedule));
        let (hold, repeat) = (table.get("for").unwrap_or_default(), table.get("repeat"));
        if repeat.is_some_and(|repeat| repeat < MIN_REPEAT) {
            table.error("repeat", "`repeat` is at least a second; leave it out for no reminders");
        }
        let message = table.get("message").and_then(|text| self.template(table, text));
        let message = message.filter(|message| !message.text().trim().is_empty());
        let pausable = table.get("pausable").unwrap_or(true);
        let priority = table.get("priority").unwrap_or(Priority::implied_by(pausable));
        let steps = super::escalate::steps(table, priority);
        let escalate = (!steps.is_empty()).then(|| steps.into());
        for key in ["for", "until", "repeat", "escalate"] {
            if notify == Notify::Every && table.has(key) {
                table.error(key, format!("`notify = \"every\"` raises nothing, so it takes no `{key}`; remove one of them"));
            }
        }
        let when = when.filter(|_| table.error_count() == errors)?;
        if notify == Notify::Every && when.named().without(AttrSet::HEALTH).is_empty() {
            let why = "no event carries `online` or `faulty`, so this never sends a match";
            table.warn("notify", format!("{why}; leave `notify` out"));
        }
        let longest = during.as_ref().and_then(|during| during.longest());
        if let Some(longest) = longest.filter(|longest| hold >= *longest) {
            table.warn(
                "for",
                format!("`for` never runs out, as `during` lasts {longest} at a time"),
            );
        }
        Some(Draft {
            area,
            whiles,
            when,
            until,
            during,
            hold,
            repeat,
            notify,
            message,
            pausable,
            priority,
            escalate,
        })
    }

    fn finish(&mut self, draft: &Draft, key: ProfileKey) -> Result<Profile, String> {
        let area = self.area_for(&draft.area, key.occupant())?;
        let entry = |(area, when): &(AreaDraft, Arc<Clause>)| {
            let entry = While { area: self.area_for(area, key.occupant())?, when: when.clone() };
            Ok(interned(&mut self.whiles, entry))
        };
        let whiles = draft.whiles.iter().map(entry).collect::<Result<_, String>>()?;
        let Draft { hold, repeat, notify, pausable, priority, .. } = *draft;
        let (when, until) = (draft.when.clone(), draft.until.clone());
        let (during, message) = (draft.during.clone(), draft.message.clone());
        Ok(Profile {
            key,
            area,
            when,
            until,
            whiles,
            during,
            hold,
            repeat,
            notify,
            message,
            pausable,
            priority,
            escalate: draft.escalate.clone(),
        })
    }

    fn area(&self, table: &mut Table) -> AreaDraft {
        let mut draft = AreaDraft { reach: Vec::new(), parts: Vec::new(), in_home: Vec::new() };
        for zone in table.nonempty_list::<String>("zone") {
            if zone == "*" {
                draft.parts.push(Part::Everywhere);
            } else if let Some((outer, "*" | "+" | "#")) = zone.rsplit_once('/') {
                table.error("zone", format!("a zone covers all within it; write {outer:?}"));
            } else if let Some(valid) = table.check("zone", Zone::new(&zone.replace(HOME, "home")))
            {
                match zone.contains(HOME) {
                    true => draft.in_home.push(zone),
                    false => draft.parts.push(Part::Zone(Box::new(valid))),
                }
            }
        }
        draft.parts.extend(table.nonempty_list("sensor").into_iter().map(Part::Sensor));
        for gateway in table.nonempty_list::<String>("gateway") {
            match gateway.as_str() {
                "*" => draft.reach.extend([Reach::Here, Reach::Elsewhere]),
                own if own == self.gateway.as_str() => draft.reach.push(Reach::Here),
                other => draft.reach.extend(
                    table.check("gateway", Name::new(other)).map(Box::new).map(Reach::Gateway),
                ),
            }
        }
        draft
    }

    fn area_for(&mut self, draft: &AreaDraft, occupant: &str) -> Result<Arc<Area>, String> {
        let (mut reach, mut parts) = (draft.reach.clone(), draft.parts.clone());
        for zone in &draft.in_home {
            let no_home = || {
                format!(
                    "{occupant} has no home to stand for {HOME}; set `home` under [occupant.{occupant}]"
                )
            };
            let home = self.occupants.home(occupant).ok_or_else(no_home)?;
            let zone = Zone::new(&zone.replace(HOME, home)).map_err(|error| error.to_string())?;
            // A home is on this gateway. Elsewhere, a zone of its name is someone else's.
            let is_granted = |reach: &Reach| {
                *reach == Reach::Here
                    || self.occupants.grant_at(occupant, reach).covers(Some(&zone))
            };
            if draft.parts.is_empty() && reach.contains(&Reach::Here) {
                reach.retain(is_granted);
            } else if !reach.iter().all(is_granted) {
                return Err(format!(
                    "{HOME} is on this gateway, and {occupant} is not granted {zone} on others; leave \
                     `gateway` out, or add the zone to `zones_at` under [occupant.{occupant}]"
                ));
            }
            parts.push(Part::Zone(Box::new(zone)));
        }
        Ok(interned(&mut self.areas, Area::new(reach, parts)))
    }

    fn when(&mut self, table: &mut Table, may_name_rain: bool) -> Option<Arc<Clause>> {
        let text = table.require("when", "\"temperature > 26\"")?;
        self.clause(table, "when", text, may_name_rain)
    }

    fn clause(
        &mut self,
        table: &Table,
        key: &str,
        text: String,
        may_name_rain: bool,
    ) -> Option<Arc<Clause>> {
        let clause = match self.clauses.get(&text) {
            Some(clause) => clause.clone(),
            None => {
                let parsed = Clause::parse(&text, self.schema);
                let clause = parsed
                    .map_err(|error| table.error_within(key, &text, error.span, error.message))
                    .ok()?;
                self.clauses.entry(text).or_insert(Arc::new(clause)).clone()
            }
        };
        if clause.named().contains(Attr::RAIN) && !may_name_rain {
            let fix = "use `raining`, `rain_rate` or `rain_1h`";
            table.error(key, format!("`rain` lasts for its own event only, so only the `when` of a profile with `notify = \"every\"` may name it; {fix}"));
        } else if !clause.can_hold(self.schema) {
            table.warn(key, format!("`{key}` can never be true"));
        }
        Some(clause)
    }

    fn template(&mut self, table: &Table, text: String) -> Option<Arc<Template>> {
        if let Some(template) = self.templates.get(&text) {
            return Some(template.clone());
        }
        let parsed =
            Template::parse(&text, self.schema).and_then(|template| match self.is_stored {
                true => Ok(template),
                false => Template::check_for_mistakes(&text, self.schema).map(|()| template),
            });
        let template = parsed
            .map_err(|error| table.error_within("message", &text, error.span, error.message))
            .ok()?;
        Some(self.templates.entry(text).or_insert(Arc::new(template)).clone())
    }
}

fn json_to_toml(json: &str) -> Result<String, Problems> {
    let failed = |message: String| Problems::of_file(Path::new("profile"), message);
    let mut keys: serde_json::Map<String, serde_json::Value> =
        serde_json::from_str(json).map_err(|error| failed(format!("not JSON: {error}")))?;
    keys.retain(|_, value| !value.is_null());
    toml::to_string(&keys).map_err(|error| failed(format!("not a profile's keys: {error}")))
}
