//! A profile's keys, from a file or from an occupant.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;

use super::conditions::{Conditions, Setting, Subject, read_definitions};
use super::scope::{ScopeDraft, WhileScope};
use super::{Document, Problems, Table};
use crate::event::{AttrSet, Name, Schema};
use crate::profile::{
    Area, Clause, Definitions, Notify, Occupants, Part, Priority, Profile, ProfileKey, Schedule,
    Step, Template, While, ZonePattern,
};
use crate::time::Span;

const MAX_WHILES: usize = 32;
const MIN_REPEAT: Span = Span::seconds(1);

/// Reads profiles. Equal parts are parsed and stored once, however many profiles have them.
pub struct ProfileReader<'a> {
    gateway: &'a Name,
    occupants: &'a Occupants,
    conditions: Conditions<'a>,
    areas: HashSet<Arc<Area>>,
    whiles: HashSet<Arc<While>>,
    schedules: HashSet<Arc<Schedule>>,
}

/// A profile as its table states it, before `{home}` is filled in for each of its occupants.
struct Draft {
    scope: ScopeDraft,
    is_per_zone: bool,
    whiles: Vec<(WhileScope, Arc<Clause>)>,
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
        let (conditions, (areas, whiles, schedules)) =
            (Conditions::new(schema), Default::default());
        ProfileReader { gateway, occupants, conditions, areas, whiles, schedules }
    }

    /// From now on, reads profiles that the gateway has accepted before.
    pub fn expect_stored_profiles(&mut self) {
        self.conditions.are_stored = true;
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
        let (scope, is_per_zone) = (ScopeDraft::read(table, self.gateway), table.has("per"));
        let mut definitions = Definitions::default();
        read_definitions(table, &mut definitions);
        let definitions = (!definitions.is_empty()).then(|| Arc::new(definitions));
        let subject = if is_per_zone { Subject::Zone } else { Subject::Sensor };
        let own = Setting { definitions: definitions.as_ref(), scope: &scope, subject };
        let is_of_events = notify == Notify::Every && !is_per_zone;
        let of_when = if is_of_events { Setting { subject: Subject::Event, ..own } } else { own };
        let when = self.when(table, of_when);
        let until = table.get("until");
        let until = until.and_then(|text| self.conditions.clause(table, "until", text, own));
        let whiles = table.tables("while", |entry| {
            let scope = WhileScope::read(entry, self.gateway);
            let of_entry = match &scope {
                WhileScope::Own(scope) => scope,
                WhileScope::SameZone => own.scope,
            };
            let setting = Setting { scope: of_entry, subject: Subject::Sensor, ..own };
            let when = self.when(entry, setting)?;
            Some((scope, when))
        });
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
        let message =
            table.get("message").and_then(|text| self.conditions.template(table, text, own));
        let message = message.filter(|message| !message.text().trim().is_empty());
        let pausable = table.get("pausable").unwrap_or(true);
        let priority = table.get("priority").unwrap_or(Priority::implied_by(pausable));
        let steps = super::escalate::steps(table, priority);
        let escalate = (!steps.is_empty()).then(|| steps.into());
        for key in ["for", "until", "repeat", "escalate", "per"] {
            if notify == Notify::Every && table.has(key) {
                table.error(key, format!("`notify = \"every\"` raises nothing, so it takes no `{key}`; remove one of them"));
            }
        }
        let when = when.filter(|_| table.error_count() == errors)?;
        if !is_per_zone && !when.needs_sensor() && !scope.is_one_sensor() {
            let sensor = when.other_sensors().next().map_or("", |name| name);
            let slip = "`when` reads only other sensors, so it is raised for each sensor in scope";
            table.warn("when", format!("{slip}; to be told once, write `sensor = {sensor:?}`"));
        } else if notify == Notify::Every && when.named().without(AttrSet::HEALTH).is_empty() {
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
            scope,
            is_per_zone,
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
        let area = interned(&mut self.areas, draft.scope.area_for(key.occupant(), self.occupants)?);
        let per = match area.parts() {
            [Part::Zone(zone)] if draft.is_per_zone => Some(ZonePattern::from(&**zone).into()),
            [Part::Pattern(pattern)] if draft.is_per_zone => Some(pattern.clone().into()),
            _ => None,
        };
        let entry = |(scope, when): &(WhileScope, Arc<Clause>)| {
            let (of_entry, same_zone) = match scope {
                WhileScope::Own(scope) => (scope.area_for(key.occupant(), self.occupants)?, false),
                WhileScope::SameZone => (area.with_neighbours(), true),
            };
            let entry =
                While { area: interned(&mut self.areas, of_entry), when: when.clone(), same_zone };
            Ok(interned(&mut self.whiles, entry))
        };
        let whiles = draft.whiles.iter().map(entry).collect::<Result<_, String>>()?;
        let Draft { hold, repeat, notify, pausable, priority, .. } = *draft;
        let (when, until) = (draft.when.clone(), draft.until.clone());
        let (during, message) = (draft.during.clone(), draft.message.clone());
        Ok(Profile {
            key,
            area,
            per,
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

    fn when(&mut self, table: &mut Table, setting: Setting) -> Option<Arc<Clause>> {
        let text = table.require("when", "\"temperature > 26\"")?;
        self.conditions.clause(table, "when", text, setting)
    }
}

fn json_to_toml(json: &str) -> Result<String, Problems> {
    let failed = |message: String| Problems::of_file(Path::new("profile"), message);
    let mut keys: serde_json::Map<String, serde_json::Value> =
        serde_json::from_str(json).map_err(|error| failed(format!("not JSON: {error}")))?;
    keys.retain(|_, value| !value.is_null());
    toml::to_string(&keys).map_err(|error| failed(format!("not a profile's keys: {error}")))
}
