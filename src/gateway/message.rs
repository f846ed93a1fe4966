//! A notification in words.

use std::fmt::{self, Write};

use super::{Kind, Notification, Reason, Settings};
use crate::event::{Attr, Value};
use crate::profile::{Field, Piece, Template};

impl Notification {
    /// The profile's `message` with its values filled in, or a sentence made from its id. An
    /// ending always gets the latter: "Your window is open" is no way to say that it is shut.
    pub fn message(&self, settings: &Settings) -> String {
        let mut text = String::with_capacity(128);
        // Writing to a string cannot fail.
        let _ = match self.template.as_ref().filter(|_| !self.kind.is_ending()) {
            Some(template) => self.fill(template, settings, &mut text),
            None => self.describe(settings, &mut text),
        };
        text
    }

    fn fill(&self, template: &Template, settings: &Settings, out: &mut String) -> fmt::Result {
        template.pieces().iter().try_for_each(|piece| match piece {
            Piece::Text(text) => out.write_str(text),
            Piece::Value(wanted) => match self.values.iter().find(|(attr, _)| attr == wanted) {
                Some((_, value)) => write!(out, "{value}"),
                None => out.write_str("unknown"),
            },
            Piece::Field(Field::Sensor) => out.write_str(&self.sensor.name),
            Piece::Field(Field::Zone) => {
                out.write_str(self.sensor.zone.as_deref().unwrap_or("no zone"))
            }
            Piece::Field(Field::Gateway) => out.write_str(self.gateway(settings)),
            Piece::Field(Field::Occupant) => out.write_str(self.profile.occupant()),
            Piece::Field(Field::Profile) => out.write_str(self.profile.id()),
            Piece::Field(Field::Time) => {
                write!(out, "{}", settings.timezone.to_datetime(self.time).strftime("%H:%M"))
            }
        })
    }

    /// Such as "Too warm: desk-7 in north/2/214 reports temperature 26.4 °C."
    fn describe(&self, settings: &Settings, out: &mut String) -> fmt::Result {
        let mut title =
            self.profile.id().chars().map(|c| if matches!(c, '-' | '_') { ' ' } else { c });
        out.extend(title.next().into_iter().flat_map(char::to_uppercase).chain(title));
        out.push_str(match self.kind {
            Kind::Raised | Kind::Match => ": ",
            Kind::Reminder => " (reminder): ",
            Kind::Cleared => " (cleared): ",
            Kind::Lapsed(_) => " (no longer watched): ",
        });
        out.push_str(&self.sensor.name);
        if let Some(zone) = &self.sensor.zone {
            out.extend([" in ", zone]);
        }
        if let Some(gateway) = &self.sensor.gateway {
            out.extend([" at ", gateway]);
        }
        out.push_str(match self.kind {
            Kind::Lapsed(Reason::Stale) if self.values.is_empty() => " has gone silent",
            Kind::Lapsed(Reason::Stale) => ", because a sensor that it needs has gone silent",
            Kind::Lapsed(Reason::Fault) => ", because a value that it needs is faulty",
            Kind::Lapsed(Reason::Schedule) => ", because its hours are over",
            Kind::Lapsed(Reason::Paused) => ", because it is paused",
            Kind::Lapsed(Reason::Removed) => {
                ", because the profile or the sensor was changed or removed"
            }
            _ => return self.describe_values(settings, out),
        });
        out.write_char('.')
    }

    fn describe_values(&self, settings: &Settings, out: &mut String) -> fmt::Result {
        let mut reporting = false;
        for (index, (attr, value)) in self.values.iter().enumerate() {
            let is_last = index + 1 == self.values.len();
            out.push_str(if index == 0 {
                " "
            } else if is_last {
                " and "
            } else {
                ", "
            });
            let attribute = &settings.schema[*attr];
            match (*attr, value) {
                (Attr::ONLINE, Value::Bool(false)) => out.push_str("has gone silent"),
                (Attr::OPEN, Value::Bool(false)) => out.push_str("is closed"),
                (Attr::RAINING, Value::Bool(true)) => out.push_str("reports rain"),
                (Attr::RAINING, Value::Bool(false)) => out.push_str("is dry"),
                (_, Value::Bool(flag)) => {
                    out.extend([if *flag { "is " } else { "is not " }, &attribute.name])
                }
                _ => {
                    out.push_str(if reporting { "" } else { "reports " });
                    out.extend(attribute.name.chars().map(|c| if c == '_' { ' ' } else { c }));
                    write!(out, " {}", attribute.show(value))?;
                }
            }
            reporting = !matches!(value, Value::Bool(_));
        }
        out.write_char('.')
    }
}
