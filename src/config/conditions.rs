//! The keys that are written in the condition language: `when`, `until`, `message` and `let`.

use std::sync::Arc;

use foldhash::HashMap;

use super::Table;
use super::rules::Rule;
use super::scope::ScopeDraft;
use crate::event::{Attr, Schema, nearest};
use crate::profile::{Clause, Definitions, SyntaxError, Template, Term};

/// A text, with the names that it may use.
type Source = (String, Option<Arc<Definitions>>);

/// Parses each text once, however many profiles have it.
pub(super) struct Conditions<'a> {
    schema: &'a Schema,
    clauses: HashMap<Source, Arc<Clause>>,
    templates: HashMap<Source, Arc<Template>>,
    /// Whether the gateway has accepted these profiles before.
    pub are_stored: bool,
}

/// Where in a profile a text stands, which decides what it may say.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub definitions: Option<&'a Arc<Definitions>>,
    pub scope: &'a ScopeDraft,
    pub subject: Subject,
    /// The rule that the profile includes, whose text stands in for a key that the table lacks.
    pub rule: Option<Rule>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Sensor,
    /// The `when` of a profile that notifies of every event.
    Event,
    /// A profile with `per`.
    Zone,
}

/// The names and texts of the table `let`, whose values are text, numbers or truths.
pub(super) fn read_definitions(table: &mut Table) -> Definitions {
    let read = |entries: &mut Table| {
        let mut definitions = Definitions::default();
        for name in entries.keys() {
            let text = match entries.entry(name) {
                Some(toml::Value::String(text)) => Ok(text),
                Some(toml::Value::Array(_) | toml::Value::Table(_) | toml::Value::Datetime(_))
                | None => Err("write its value in quotes, like `limit = \"3 °C\"`".to_owned()),
                Some(number) => Ok(number.to_string()),
            };
            entries.check(name, text.and_then(|text| definitions.define(name, &text)));
        }
        definitions
    };
    table.table("let", read).unwrap_or_default()
}

/// Points out a profile's `own` names that none of its `texts` uses, nor any other of `all` names.
/// In a profile with a `rule`, such a name is a tuning that would silently do nothing.
pub(super) fn report_unused(table: &Table, own: &Definitions, all: &Definitions, texts: &[&str]) {
    for (name, _) in own.iter() {
        let others = all.iter().filter(|(other, _)| *other != name);
        let mut texts = texts.iter().copied().chain(others.clone().map(|(_, text)| text));
        if texts.any(|text| Definitions::mentions(text, name)) {
            continue;
        }
        let near = nearest(name, others.map(|(other, _)| other));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        match table.has("rule") {
            true => table.error("let", format!("the rule has no `{name}` to tune{hint}")),
            false => table.warn("let", format!("no condition uses `{name}`{hint}")),
        }
    }
}

impl Setting<'_> {
    /// Refuses a term that cannot be worked out here.
    fn check(&self, term: &Term, schema: &Schema) -> Result<(), String> {
        if self.subject != Subject::Zone && matches!(term, Term::Attr(_)) {
            return Ok(());
        }
        let shown = term.display(schema);
        if self.subject == Subject::Zone && term.needs_sensor() {
            return Err(format!(
                "with `per` there is no one sensor to have `{shown}`; write it like \
                 `zone_mean(temperature) > 26` or `zone_count(open) > 0`"
            ));
        }
        if self.subject != Subject::Zone && term.needs_zone() {
            return Err(format!(
                "`{shown}` is about a zone, so it belongs in a profile's own `when`, with a line \
                 like `per = \"res/*\"` in place of `zone` and `sensor`"
            ));
        }
        match term.other_sensors().next() {
            Some(sensor) if self.scope.is_only_remote() => Err(format!(
                "`of \"{sensor}\"` names a sensor of this gateway, and the scope is on another; \
                 put the profile on that gateway, or use a `while` entry"
            )),
            _ => Ok(()),
        }
    }
}

impl<'a> Conditions<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let (clauses, templates) = Default::default();
        Conditions { schema, clauses, templates, are_stored: false }
    }

    /// The condition `text`, which is the value of `key`.
    pub fn clause(
        &mut self,
        table: &Table,
        key: &str,
        text: String,
        setting: Setting,
    ) -> Option<Arc<Clause>> {
        let schema = self.schema;
        let parse = |text: &str| Clause::parse_with(text, schema, setting.definitions);
        let clause = parsed(&mut self.clauses, table, key, (text, setting), parse)?;
        let plain = clause.named().iter().filter(|_| clause.terms().is_empty()).map(Term::Attr);
        let mut terms = clause.terms().iter().map(|term| Term::clone(term)).chain(plain);
        let place = if table.has(key) { key } else { "rule" };
        table.check(place, terms.try_for_each(|term| setting.check(&term, schema)))?;
        if clause.named().contains(Attr::RAIN) && setting.subject != Subject::Event {
            let fix = "use `raining`, `rain_rate` or `rain_1h`";
            table.error(key, format!("`rain` lasts for its own event only, so only the `when` of a profile with `notify = \"every\"` may name it; {fix}"));
        } else if !clause.can_hold(schema) {
            table.warn(place, format!("`{key}` can never be true"));
        }
        Some(clause)
    }

    /// A poor message is no reason to take an occupant's stored alarm out of force.
    pub fn template(
        &mut self,
        table: &Table,
        text: String,
        setting: Setting,
    ) -> Option<Arc<Template>> {
        let (schema, is_stored) = (self.schema, self.are_stored);
        let names = setting.definitions.map_or(Definitions::NONE, |it| it);
        let parse = |text: &str| {
            let mut template = Template::parse(text, schema, names)?;
            template.rule = Rule::with_message(text).map(|rule| &*rule.keys.id);
            if !is_stored {
                template.check_for_mistakes(schema)?;
            }
            Ok(template)
        };
        let template = parsed(&mut self.templates, table, "message", (text, setting), parse)?;
        let computed = template.terms().map(|term| Term::clone(term));
        let fits = (computed.chain(template.attrs().iter().map(Term::Attr)))
            .try_for_each(|term| setting.check(&term, schema));
        table.check("message", fits).map(|()| template)
    }
}

/// What `parse` makes of `text`, from the `cache` if it is there.
fn parsed<T>(
    cache: &mut HashMap<Source, Arc<T>>,
    table: &Table,
    key: &str,
    (text, setting): (String, Setting),
    parse: impl FnOnce(&str) -> Result<T, SyntaxError>,
) -> Option<Arc<T>> {
    let source = (text, setting.definitions.cloned());
    if let Some(known) = cache.get(&source) {
        return Some(known.clone());
    }
    let report = |error: SyntaxError| match setting.rule.filter(|_| !table.has(key)) {
        Some(rule) => report_in_rule(table, rule, error),
        None => table.error_within(key, &source.0, error.span, error.message),
    };
    let value = Arc::new(parse(&source.0).map_err(report).ok()?);
    Some(cache.entry(source).or_insert(value).clone())
}

/// An error in the text of a rule comes from what the site has, or has not, put into its names.
fn report_in_rule(table: &Table, rule: Rule, error: SyntaxError) {
    let id = &rule.keys.id;
    match error.unknown_name.filter(|name| Definitions::mentions(rule.file.text, name)) {
        Some(name) => table.error(
            "rule",
            format!(
                "{id} needs `{name}`; declare [attribute.{name}], or say what stands for it with \
                 `let.{name} = \"…\"`; `eaves rules {id}` lists all that it needs"
            ),
        ),
        None => {
            let key = if table.has("let") { "let" } else { "rule" };
            table.error(key, format!("in {id}: {}", error.message));
        }
    }
}
