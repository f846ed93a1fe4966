//! A notification in words.

use super::json::Json;
use super::{Kind, Notification, Reason, Settings};
use crate::event::{Attr, Value};
use crate::profile::{Piece, Placeholder, Template};

impl Notification {
    /// The profile's `message` with its values filled in, or a sentence made from its `id`. An
    /// ending always gets the latter: "Your window is open" is no way to say that it is shut.
    #[inline]
    pub(super) fn write_message(&self, id: &str, settings: &Settings, out: &mut Json) {
        let is_over = self.kind.is_ending() || self.kind == Kind::Acknowledged;
        match self.template.as_ref().filter(|_| !is_over) {
            Some(template) => self.fill(template, settings, out),
            None => self.describe(id, settings, out),
        }
        if let Some(acknowledgement) = &self.acknowledgement {
            out.ascii(b" Taken by ").text(&acknowledgement.by);
            match &acknowledgement.note {
                Some(note) => out.ascii(b": ").text(note),
                None => out.ascii(b"."),
            };
        } else if self.kind == Kind::Escalated {
            out.ascii(b" Nobody has acknowledged it.");
        }
    }

    fn fill(&self, template: &Template, settings: &Settings, out: &mut Json) {
        for piece in template.pieces() {
            match piece {
                Piece::Text(text) => out.text(text),
                Piece::Value(wanted) => match self.values.iter().find(|(attr, _)| attr == wanted) {
                    Some((_, value)) => out.shown(value),
                    None => out.text("unknown"),
                },
                Piece::Term(_) => out.text("unknown"),
                Piece::Placeholder(Placeholder::Sensor) => out.text(&self.sensor.name),
                Piece::Placeholder(Placeholder::Zone) => {
                    out.text(self.sensor.zone.as_deref().unwrap_or("no zone"))
                }
                Piece::Placeholder(Placeholder::Gateway) => out.text(self.gateway(settings)),
                Piece::Placeholder(Placeholder::Occupant) => out.text(self.profile.occupant()),
                Piece::Placeholder(Placeholder::Profile) => out.text(self.profile.id()),
                Piece::Placeholder(Placeholder::Time) => out
                    .text(&settings.timezone.to_datetime(self.time).strftime("%H:%M").to_string()),
            };
        }
    }

    /// Such as "Too warm: desk-7 in north/2/214 reports temperature 26.4 °C."
    #[inline]
    fn describe(&self, id: &str, settings: &Settings, out: &mut Json) {
        let mut title = id.chars();
        match title.next() {
            Some(first @ 'a'..='z') => out.ascii(&[first.to_ascii_uppercase() as u8]),
            Some(first) if !first.is_ascii() => out.text(&first.to_uppercase().to_string()),
            _ => out.words(&id[..id.len() - title.as_str().len()]),
        };
        out.words(title.as_str());
        match self.kind {
            Kind::Raised | Kind::Match => out.ascii(b": "),
            Kind::Reminder => out.ascii(b" (reminder): "),
            Kind::Escalated => out.ascii(b" (escalated): "),
            Kind::Acknowledged => out.ascii(b" (acknowledged): "),
            Kind::Cleared => out.ascii(b" (cleared): "),
            Kind::Lapsed(_) => out.ascii(b" (no longer watched): "),
        };
        out.text(&self.sensor.name);
        if let Some(zone) = &self.sensor.zone {
            out.ascii(b" in ").text(zone);
        }
        if let Some(gateway) = &self.sensor.gateway {
            out.ascii(b" at ").text(gateway);
        }
        match self.kind {
            Kind::Lapsed(reason) => _ = out.text(self.excuse(reason)),
            _ => self.describe_values(settings, out),
        }
        out.ascii(b".");
    }

    fn excuse(&self, reason: Reason) -> &'static str {
        match reason {
            Reason::Stale if self.values.is_empty() => " has gone silent",
            Reason::Stale => ", because a sensor that it needs has gone silent",
            Reason::Fault => ", because a value that it needs is faulty",
            Reason::Schedule => ", because its hours are over",
            Reason::Paused => ", because it is paused",
            Reason::Silenced => ", because it is silenced for maintenance",
            Reason::Removed => ", because the profile or the sensor was changed or removed",
        }
    }

    #[inline]
    fn describe_values(&self, settings: &Settings, out: &mut Json) {
        let mut reporting = false;
        for (index, (attr, value)) in self.values.iter().enumerate() {
            match index {
                0 => out.ascii(b" "),
                _ if index + 1 == self.values.len() => out.ascii(b" and "),
                _ => out.ascii(b", "),
            };
            let attribute = &settings.schema[*attr];
            match (*attr, value) {
                (Attr::ONLINE, Value::Bool(false)) => out.ascii(b"has gone silent"),
                (Attr::OPEN, Value::Bool(false)) => out.ascii(b"is closed"),
                (Attr::RAINING, Value::Bool(true)) => out.ascii(b"reports rain"),
                (Attr::RAINING, Value::Bool(false)) => out.ascii(b"is dry"),
                (_, Value::Bool(true)) => out.ascii(b"is ").text(&attribute.name),
                (_, Value::Bool(false)) => out.ascii(b"is not ").text(&attribute.name),
                _ => {
                    if !reporting {
                        out.ascii(b"reports ");
                    }
                    out.words(&attribute.name).ascii(b" ").shown(value);
                    match attribute.symbol.as_str() {
                        "" => &mut *out,
                        symbol => out.ascii(b" ").text(symbol),
                    }
                }
            };
            reporting = !matches!(value, Value::Bool(_));
        }
    }
}
