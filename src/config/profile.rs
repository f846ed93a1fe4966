//! A profile's keys, from a file or from an occupant.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;

use super::conditions::{Conditions, Setting, Subject, read_definitions, report_unused};
use super::except::ExceptReader;
use super::rules::Rule;
use super::scope::{ScopeDraft, WhileScope};
use super::{Document, Problem, Problems, Severity, Table};
use crate::event::{AttrSet, Name, Schema};
use crate::profile::{
    Area, Clause, Definitions, Notify, Occupants, Part, Priority, Profile, ProfileKey, Schedule,
    Step, Template, While, ZonePattern,
};
use crate::time::Span;

const WHEN: &str = "\"temperature > 26\"";
const MAX_WHILES: usize = 32;
const MIN_REPEAT: Span = Span::seconds(1);

/// Reads profiles. Equal parts are parsed and stored once, however many profiles have them.
pub struct ProfileReader<'a> {
    gateway: &'a Name,
    occupants: &'a Occupants,
    conditions: Conditions<'a>,
    pub(super) except: ExceptReader,
    /// The `[let]` table of the file that is being read.
    pub(super) file_names: Definitions,
    names: HashSet<Arc<Definitions>>,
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
        let (except, file_names, names, areas, whiles, schedules) = Default::default();
        let conditions = Conditions::new(schema);
        ProfileReader {
            gateway,
            occupants,
            conditions,
            except,
            file_names,
            names,
            areas,
            whiles,
            schedules,
        }
    }

    /// From now on, reads profiles that the gateway has accepted before.
    pub fn expect_stored_profiles(&mut self) {
        self.conditions.are_stored = true;
    }

    /// Lets a text name the calendars that `profile` has, without reading a file.
    pub fn with_calendars_of(mut self, profile: Option<&Profile>) -> Self {
        let days_off = profile.and_then(|profile| profile.during.as_ref()?.days_off());
        days_off.inspect(|list| self.except.know(list));
        self
    }

    /// Reads a `[[profile]]` table, which makes a profile for each of its occupants and rules.
    pub fn read(&mut self, table: &mut Table) -> Vec<Profile> {
        let id: Option<Name> = match table.has("rule") {
            true => table.get("id"),
            false => table.require("id", "\"too-warm\""),
        };
        let (owners, rules, mut profiles) = (self.owners(table), rules(table), Vec::new());
        for rule in &rules {
            // What is wrong with the table is wrong for each rule, and is said once.
            let Some(draft) = self.draft(table, *rule) else { break };
            let id = match (id.clone(), rule.map(|rule| &rule.keys.id)) {
                (Some(id), Some(rule)) if rules.len() > 1 => {
                    table.check("id", Name::new(&format!("{id}-{rule}")))
                }
                (id, rule) => id.or(rule.cloned()),
            };
            let Some(id) = id else { break };
            for owner in &owners {
                match self.finish(&draft, ProfileKey::new(owner, &id)) {
                    Ok(profile) => profiles.push(profile),
                    Err(error) if owners.len() == 1 => table.error("occupant", error),
                    Err(error) => table.warn("occupant", error),
                }
            }
        }
        profiles
    }

    /// Reads the keys of one profile, as TOML or JSON. `key` overrides any `id` and `occupant`.
    pub fn read_text(&mut self, key: &ProfileKey, text: &str) -> Result<Profile, Problems> {
        let (profile, mut problems) = self.judge_text(key, text);
        // Programs send JSON, mostly on one line, and expect the message alone.
        if is_json(text) {
            problems.0.iter_mut().for_each(Problem::unlocate);
        }
        profile.ok_or(problems)
    }

    /// Like [`ProfileReader::read_text`], with the warnings about a profile that has no errors.
    pub fn judge_text(&mut self, key: &ProfileKey, text: &str) -> (Option<Profile>, Problems) {
        let mut problems = Problems::default();
        let text = text.trim_start_matches('\u{feff}');
        let converted = match is_json(text).then(|| json_to_toml(text)).transpose() {
            Ok(converted) => converted,
            Err(problems) => return (None, problems),
        };
        let document = Document::new(Path::new("profile"), converted.as_deref().unwrap_or(text));
        let mut read = |table: &mut Table| {
            let _: [Vec<String>; 2] = ["id", "occupant"].map(|ignored| table.list(ignored));
            let rules = rules(table);
            if rules.len() > 1 {
                table.error("rule", "these are several rules; send one at a time");
            }
            let draft = self.draft(table, *rules.first()?)?;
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
        if let Some(toml) = &converted {
            problems.0.iter_mut().for_each(|problem| locate_in_json(problem, toml, text));
        }
        (profile.flatten().filter(|_| !problems.has_errors()), problems)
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

    /// The table's keys, and for those that it lacks, the `rule`'s.
    fn draft(&mut self, table: &mut Table, rule: Option<Rule>) -> Option<Draft> {
        let (errors, preset) = (table.error_count(), rule.map(|rule| rule.keys));
        let notify = table.get("notify").unwrap_or_default();
        let (scope, is_per_zone) = (ScopeDraft::read(table, self.gateway), table.has("per"));
        let own_names = read_definitions(table);
        let of_rule = rule.iter().flat_map(|rule| rule.names).map(|(name, it)| (&**name, &**it));
        let names = self.file_names.clone().overlaid(of_rule.chain(own_names.iter()));
        let names = (!names.is_empty()).then(|| interned(&mut self.names, names));
        let subject = if is_per_zone { Subject::Zone } else { Subject::Sensor };
        let own = Setting { definitions: names.as_ref(), scope: &scope, subject, rule };
        let is_of_events = notify == Notify::Every && !is_per_zone;
        let of_when = if is_of_events { Setting { subject: Subject::Event, ..own } } else { own };
        let when = match preset {
            Some(preset) => table.get("when").or_else(|| Some(preset.when.clone())),
            None => table.require("when", WHEN),
        };
        let when = when.and_then(|text| self.conditions.clause(table, "when", text, of_when));
        let until = table.get("until").or_else(|| when.as_ref().and(preset)?.until.clone());
        let until = until.and_then(|text| self.conditions.clause(table, "until", text, own));
        let (whiles, during) = (self.whiles(table, own), self.schedule(table));
        let hold = table.get("for").or_else(|| preset?.hold).unwrap_or_default();
        let repeat = table.get("repeat").or_else(|| preset?.repeat);
        if repeat.is_some_and(|repeat| repeat < MIN_REPEAT) {
            table.error("repeat", "`repeat` is at least a second; leave it out for no reminders");
        }
        let message = table.get("message").or_else(|| preset?.message.clone());
        let message = message.and_then(|text| self.conditions.template(table, text, own));
        let message = message.filter(|message| !message.text().trim().is_empty());
        let pausable = table.get("pausable").or_else(|| preset?.pausable).unwrap_or(true);
        let priority = table.get("priority").or_else(|| preset?.priority);
        let priority = priority.unwrap_or(Priority::implied_by(pausable));
        let steps = super::escalate::steps(table, priority);
        let escalate = (!steps.is_empty()).then(|| steps.into());
        for key in ["for", "until", "repeat", "escalate", "per", "rule"] {
            if notify == Notify::Every && table.has(key) {
                table.error(key, format!("`notify = \"every\"` raises nothing, so it takes no `{key}`; remove one of them"));
            }
        }
        let when = when.filter(|_| table.error_count() == errors)?;
        if let Some(names) = names.filter(|_| !own_names.is_empty()) {
            let clauses = whiles.iter().map(|(_, when)| when).chain([&when]).chain(&until);
            let texts = clauses.map(|it| it.text()).chain(message.iter().map(|it| it.text()));
            // The rules of one file share their names, and not every rule uses each.
            let siblings = rule.into_iter().flat_map(Rule::siblings).map(|it| &*it.keys.when);
            report_unused(table, &own_names, &names, &Vec::from_iter(texts.chain(siblings)));
        }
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
        (table.error_count() == errors).then_some(Draft {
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

    /// The rule's entries, then the table's own.
    fn whiles(&mut self, table: &mut Table, own: Setting) -> Vec<(WhileScope, Arc<Clause>)> {
        let own = Setting { subject: Subject::Sensor, ..own };
        let mut whiles = Vec::new();
        for entry in own.rule.iter().flat_map(|rule| &rule.keys.whiles) {
            let when = self.conditions.clause(table, "while.when", entry.when.clone(), own);
            whiles.extend(when.map(|when| (WhileScope::SameZone, when)));
        }
        whiles.extend(table.tables("while", |entry| {
            let scope = WhileScope::read(entry, self.gateway);
            let setting = match &scope {
                WhileScope::Own(scope) => Setting { scope, ..own },
                WhileScope::SameZone => own,
            };
            let text = entry.require("when", WHEN)?;
            let when = self.conditions.clause(entry, "when", text, setting)?;
            Some((scope, when))
        }));
        if whiles.len() > MAX_WHILES {
            table.error("while", format!("a profile has at most {MAX_WHILES} `while` entries"));
        }
        whiles
    }

    /// `during` and `except`.
    fn schedule(&mut self, table: &mut Table) -> Option<Arc<Schedule>> {
        let windows: Vec<String> = table.nonempty_list("during");
        let during =
            (!windows.is_empty()).then(|| table.check("during", Schedule::parse(&windows)));
        let schedule = match self.except.read(table) {
            Some(exceptions) => Schedule::except(during.flatten(), exceptions),
            None => during??,
        };
        Some(interned(&mut self.schedules, schedule))
    }
}

/// The rules that a table includes. One that includes none has `None`, and one in error has nothing.
fn rules(table: &mut Table) -> Vec<Option<Rule>> {
    let names: Vec<String> = table.nonempty_list("rule");
    if !table.has("rule") {
        return vec![None];
    }
    let found = names.iter().filter_map(|name| table.check("rule", Rule::named(name.trim())));
    let rules = Vec::from_iter(found.flatten().map(Some));
    if rules.is_empty() {
        // The other keys go unread, which does not make them unknown.
        drop(table.keys());
    }
    rules
}

fn is_json(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
}

/// Moves a problem from its line in the converted `toml` to the key in `json` that it is under.
fn locate_in_json(problem: &mut Problem, toml: &str, json: &str) {
    let lines = || toml.lines().take(problem.line);
    let table = lines().filter(|line| line.starts_with('[')).last();
    let key = table.or(lines().last()).unwrap_or_default().trim_start_matches('[');
    let key = format!("\"{}\"", key.split([' ', ']', '.']).next().unwrap_or_default());
    let depth =
        |at: usize| json[..at].matches('{').count().checked_sub(json[..at].matches('}').count());
    let at = json.match_indices(&key).map(|it| it.0).find(|at| depth(*at) == Some(1)).unwrap_or(0);
    *problem = problem.clone().locate(json, 1, at..at);
}

fn json_to_toml(json: &str) -> Result<String, Problems> {
    let failed = |message: String| Problems::of_file(Path::new("profile"), message);
    let mut keys: serde_json::Map<String, serde_json::Value> =
        serde_json::from_str(json).map_err(|error| {
            let problem = Problem::of_file(
                Severity::Error,
                Path::new("profile"),
                format!("not JSON: {error}"),
            );
            Problems(vec![problem.at_line(error.line())])
        })?;
    keys.retain(|_, value| !value.is_null());
    toml::to_string(&keys).map_err(|error| failed(format!("not a profile's keys: {error}")))
}
