//! A notification in words, in its occupant's language and units.

use std::sync::Arc;

use super::json::Json;
use super::{Kind, Notification, Reason, Settings};
use crate::event::{Attr, Attribute, Milli, Unit, Value};
use crate::locale::{Locale, Part, Phrase};
use crate::profile::{Measure, Piece, Placeholder, Template, Term};
use crate::sensors::Cause;

struct Sentence<'a> {
    notification: &'a Notification,
    settings: &'a Settings,
    locale: &'a Locale,
}

/// A number was written in another unit than its own.
struct Conversion {
    from: Unit,
    to: Unit,
}

/// Writes the value of a phrase's variable.
type Variable<'a> = &'a dyn Fn(&mut Json);

impl Notification {
    pub fn message(&self, settings: &Settings, locale: &Locale) -> String {
        Json::unescaped(|out| self.write_message(settings, locale, out))
    }

    /// The profile's `message` with its values filled in, or a sentence made from its `id`. An
    /// ending always gets the latter: "Your window is open" is no way to say that it is shut.
    #[inline]
    pub(super) fn write_message(&self, settings: &Settings, locale: &Locale, out: &mut Json) {
        let sentence = Sentence { notification: self, settings, locale };
        let is_over = self.kind.is_ending() || self.kind == Kind::Acknowledged;
        let template = self.template.as_ref().filter(|_| !is_over && self.trouble.is_none());
        match (self.cause.as_ref().zip(self.sensors_behind), template) {
            (Some((cause, sensors)), _) => _ = out.text(&sentence.outage(cause, sensors)),
            (None, Some(template)) => match sentence.translated(template) {
                Some(text) => _ = out.text(&text),
                None => sentence.fill(template, out),
            },
            (None, None) => sentence.describe(out),
        }
        if let Some(acknowledgement) = &self.acknowledgement {
            let (by, note) = (acknowledgement.by.as_str(), acknowledgement.note.as_deref());
            let id = if note.is_some() { "taken-with-note" } else { "taken" };
            out.ascii(b" ").text(&locale.text(id, &[("by", by.into()), ("note", note.into())]));
        } else if self.kind == Kind::Escalated {
            out.ascii(b" ").text(&locale.text("not-taken", &[]));
        }
    }
}

impl Sentence<'_> {
    /// The message of a ready-made rule, if the occupant's language has its own.
    fn translated(&self, template: &Template) -> Option<String> {
        let (id, Sentence { notification: it, settings, locale }) = (template.rule?, self);
        let sensor = it.sensor.as_zone().map_or(&*it.sensor.name, |zone| zone);
        let zone =
            it.sensor.zone.as_deref().map_or_else(|| locale.text("no-zone", &[]), Into::into);
        let mut variables = vec![("sensor", sensor.into()), ("zone", zone.into())];
        for attr in template.attrs().iter() {
            let attribute = &settings.schema[attr];
            let value = match it.values.iter().find(|(known, _)| *known == attr) {
                Some((_, value)) => locale.value(attribute, value),
                None => locale.text("no-value", &[]),
            };
            variables.push((&attribute.name, value.into()));
        }
        locale.optional_text(&format!("rule-{id}"), &variables)
    }

    fn fill(&self, template: &Template, out: &mut Json) {
        let Sentence { notification: it, settings, locale } = self;
        // The unit from which the last piece was converted. It has then brought its new one.
        let mut replaced = None;
        for piece in template.pieces() {
            let unit = replaced.take();
            match piece {
                Piece::Text(text) => {
                    out.text(unit.map_or(&**text, |unit| without_unit(text, unit)))
                }
                Piece::Value(_) | Piece::Term(_) => {
                    let Some(conversion) = self.placeholder(piece, out) else { continue };
                    replaced = Some(conversion.from);
                    out.ascii(b" ").text(conversion.to.symbol())
                }
                Piece::Placeholder(Placeholder::Sensor) => {
                    out.text(it.sensor.as_zone().map_or(&*it.sensor.name, |zone| zone))
                }
                Piece::Placeholder(Placeholder::Zone) => match &it.sensor.zone {
                    Some(zone) => out.text(zone),
                    None => out.text(&locale.text("no-zone", &[])),
                },
                Piece::Placeholder(Placeholder::Gateway) => out.text(it.gateway(settings)),
                Piece::Placeholder(Placeholder::Occupant) => out.text(it.profile.occupant()),
                Piece::Placeholder(Placeholder::Profile) => out.text(it.profile.id()),
                Piece::Placeholder(Placeholder::Time) => {
                    out.text(&locale.time(it.time, it.time, &settings.timezone))
                }
            };
        }
    }

    /// Writes the value that a piece of a template stands for.
    fn placeholder(&self, piece: &Piece, out: &mut Json) -> Option<Conversion> {
        let Notification { values, computed, .. } = self.notification;
        if let Some((attr, value)) = values.iter().find(|it| *piece == Piece::Value(it.0)) {
            return self.value(&self.settings.schema[*attr], value, out);
        }
        let is_wanted = |term: &Arc<Term>| matches!(piece, Piece::Term(wanted) if wanted == term);
        if let Some((term, key)) = computed.iter().find(|(term, _)| is_wanted(term)) {
            return self.computed(&term.measure(&self.settings.schema), *key, out);
        }
        out.text(&self.locale.text("no-value", &[]));
        None
    }

    /// Such as "Too warm: desk-7 in north/2/214 reports temperature 26.4 °C."
    fn describe(&self, out: &mut Json) {
        let phrase = match self.notification.kind {
            Kind::Raised | Kind::Match => Phrase::Raised,
            Kind::Reminder => Phrase::Reminder,
            Kind::Escalated => Phrase::Escalated,
            Kind::Acknowledged => Phrase::Acknowledged,
            Kind::Cleared => Phrase::Cleared,
            Kind::Lapsed(_) => Phrase::Lapsed,
        };
        let id = self.notification.profile.id();
        let title = |out: &mut Json| self.locale.write_title(id, |text| _ = out.text(text));
        self.say(phrase, &[&title, &|out| self.statement(out)], out);
    }

    fn statement(&self, out: &mut Json) {
        let Notification { kind, values, computed, trouble, .. } = self.notification;
        let place = |out: &mut Json| self.place(out);
        if let Some(trouble) = trouble {
            let id = if *kind == Kind::Cleared { "trouble-over" } else { "trouble" };
            let variables = [
                ("gateway", self.notification.gateway(self.settings).into()),
                ("kind", trouble.kind.name().into()),
                ("trouble", trouble.text.as_str().into()),
            ];
            out.text(&self.locale.text(id, &variables));
        } else if let Kind::Lapsed(reason) = kind {
            let phrase = match reason {
                Reason::Stale if values.is_empty() && !self.notification.sensor.is_zone() => {
                    Phrase::Silent
                }
                Reason::Stale => Phrase::Stale,
                Reason::Fault => Phrase::Fault,
                Reason::Schedule => Phrase::Schedule,
                Reason::Paused => Phrase::Paused,
                Reason::Silenced => Phrase::Silenced,
                Reason::Removed => Phrase::Removed,
            };
            self.say(phrase, &[&place], out);
        } else if values.is_empty() && computed.is_empty() {
            place(out);
        } else {
            self.say(Phrase::Statement, &[&place, &|out| self.facts(out)], out);
        }
    }

    fn place(&self, out: &mut Json) {
        let sensor = &self.notification.sensor;
        let name = |out: &mut Json| _ = out.text(&sensor.name);
        let here = |out: &mut Json| match &sensor.zone {
            Some(zone) if sensor.is_zone() => _ = out.text(zone),
            Some(zone) => self.say(Phrase::InZone, &[&name, &|out| _ = out.text(zone)], out),
            None => name(out),
        };
        match &sensor.gateway {
            Some(at) => self.say(Phrase::AtGateway, &[&here, &|out| _ = out.text(at)], out),
            None => here(out),
        }
    }

    fn facts(&self, out: &mut Json) {
        let last = self.notification.values.len() + self.notification.computed.len() - 1;
        let others = |out: &mut Json| {
            for index in 0..last {
                out.ascii(if index > 0 { b", " } else { b"" });
                self.fact(index, out);
            }
        };
        match last {
            0 => self.fact(0, out),
            _ => self.say(Phrase::And, &[&others, &|out| self.fact(last, out)], out),
        }
    }

    /// Readings that follow each other share their verb.
    fn fact(&self, index: usize, out: &mut Json) {
        let values: &[(Attr, Value)] = &self.notification.values;
        if let Some(place) = index.checked_sub(values.len()) {
            return self.computed_fact(place, out);
        }
        let (attribute, value) = (&self.settings.schema[values[index].0], &values[index].1);
        let name = |out: &mut Json| _ = out.text(&self.locale.attribute(attribute));
        if let Value::Bool(flag) = value {
            return match self.locale.state(attribute, *flag) {
                Some(state) => _ = out.text(state),
                None => self.say(if *flag { Phrase::True } else { Phrase::False }, &[&name], out),
            };
        }
        let with_unit =
            |out: &mut Json| write_unit(self.value(attribute, value, out), &attribute.symbol, out);
        let reading = |out: &mut Json| self.say(Phrase::Reading, &[&name, &with_unit], out);
        match values[..index].last() {
            None | Some((_, Value::Bool(_))) => self.say(Phrase::Reports, &[&reading], out),
            Some(_) => reading(out),
        }
    }

    fn computed_fact(&self, index: usize, out: &mut Json) {
        let (Notification { values, computed, .. }, schema) =
            (self.notification, &self.settings.schema);
        let (term, key) = &computed[index];
        let name = |out: &mut Json| _ = out.text(&term.display(schema).to_string());
        let measure = term.measure(schema);
        let symbol = if measure == Measure::Time { "" } else { measure.symbol() };
        let value = |out: &mut Json| {
            write_unit(self.computed(&measure, *key, out.ascii(b"= ")), symbol, out)
        };
        let reading = |out: &mut Json| self.say(Phrase::Reading, &[&name, &value], out);
        match values.last() {
            None | Some((_, Value::Bool(_))) if index == 0 => {
                self.say(Phrase::Reports, &[&reading], out)
            }
            _ => reading(out),
        }
    }

    /// Writes a value without its unit.
    fn value(&self, attribute: &Attribute, value: &Value, out: &mut Json) -> Option<Conversion> {
        let Value::Number(number) = value else {
            out.shown(value);
            return None;
        };
        self.number(*number, attribute.unit, Unit::convert, out)
    }

    /// The same for the value of a term. A duration has its units within it.
    fn computed(&self, measure: &Measure, key: i64, out: &mut Json) -> Option<Conversion> {
        match measure {
            Measure::Truth | Measure::Text | Measure::Time => {
                out.text(&measure.show(key));
                None
            }
            Measure::Unit(unit) => self.number(Milli(key), Some(*unit), Unit::convert, out),
            Measure::Difference(unit) => {
                self.number(Milli(key), Some(*unit), Unit::convert_difference, out)
            }
            Measure::Plain | Measure::Derived | Measure::Label(_) => {
                self.number(Milli(key), None, Unit::convert, out)
            }
        }
    }

    fn number(
        &self,
        number: Milli,
        unit: Option<Unit>,
        conversion: fn(Unit, f64, Unit) -> Option<f64>,
        out: &mut Json,
    ) -> Option<Conversion> {
        let (converted, to) =
            unit.and_then(|it| self.locale.convert_from(it, number, conversion)).unzip();
        self.locale.write_number(converted.unwrap_or(number), |text| _ = out.text(text));
        Some(Conversion { from: unit?, to: to? })
    }

    fn outage(&self, cause: &Cause, sensors: u32) -> String {
        let id = match self.notification.kind {
            Kind::Cleared => "outage-back",
            Kind::Lapsed(_) => "outage-lapsed",
            Kind::Reminder | Kind::Acknowledged => "outage-still-down",
            Kind::Raised | Kind::Escalated | Kind::Match => "outage-down",
        };
        let name = [("name", cause.name.as_str().into())];
        let cause = self.locale.text(&format!("cause-{}", cause.kind.name()), &name);
        self.locale.text(id, &[("cause", cause.into()), ("count", sensors.into())])
    }

    fn say(&self, phrase: Phrase, variables: &[Variable], out: &mut Json) {
        for part in self.locale.phrase(phrase) {
            match part {
                Part::Text(text) => _ = out.text(text),
                Part::Variable(index) => variables[*index](out),
            }
        }
    }
}

fn write_unit(conversion: Option<Conversion>, own: &str, out: &mut Json) {
    let symbol = conversion.map_or(own, |conversion| conversion.to.symbol());
    out.ascii(if symbol.is_empty() { b"" } else { b" " }).text(symbol);
}

/// The text after a value, less the unit with which it may begin: `°C`, `C` or a bare `°`.
fn without_unit(text: &str, unit: Unit) -> &str {
    let start = text.trim_start();
    let is_of_unit = |c: char| c.is_alphanumeric() || "°℃℉/'’".contains(c);
    let rest = start.trim_start_matches(is_of_unit);
    let word = &start[..start.len() - rest.len()];
    let is_difference = word == "K" && unit == Unit::Celsius;
    if word == "°" || is_difference || Unit::parse(word) == Some(unit) { rest } else { text }
}
