//! A comparison that computes, explained: the value of each term in it, or what that waits for.

use serde::{Deserialize, Serialize};

use super::Alerts;
use crate::gateway::sensors::Sensors;
use crate::profile::{Term, Window};
use crate::sensors::SensorId;
use crate::time::{Now, Span};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TermView {
    pub text: String,
    /// With its unit; `None` if it has no value.
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

pub(super) struct TermExplainer<'a> {
    pub now: Now,
    pub alerts: &'a Alerts,
    pub sensors: Sensors<'a>,
}

impl TermExplainer<'_> {
    pub fn shown(&self, id: SensorId, term: &Term) -> Option<String> {
        let schema = &self.sensors.settings.schema;
        match term {
            Term::Attr(attr) => {
                let value = self.sensors.state(id).values().get(*attr, schema)?;
                Some(schema[*attr].show(&value).to_string())
            }
            Term::Of(inner, sensor) => self.shown(self.sensors.find(sensor)?, inner),
            _ => self.alerts.value_of(id, term, self.sensors).map(|key| term.show(key, schema)),
        }
    }

    /// The terms that go into `term` for this subject, each once.
    pub fn parts(&self, id: SensorId, term: &Term) -> Vec<TermView> {
        let (mut parts, mut left) = (Vec::<TermView>::new(), vec![term]);
        while let Some(whole) = left.pop() {
            let inputs = match whole {
                Term::Of(..) | Term::Zone(..) => &[],
                _ => whole.inputs(),
            };
            for input in inputs {
                let text = self.text(input);
                if parts.iter().all(|known| known.text != text) {
                    let (value, waits_for) = (self.shown(id, input), self.waits_for(id, input));
                    parts.push(TermView { text, value, waits_for });
                    left.push(input);
                }
            }
        }
        parts
    }

    /// What is to follow "it waits for", if the term has no value.
    pub fn waits_for(&self, id: SensorId, term: &Term) -> Option<String> {
        if self.alerts.value_of(id, term, self.sensors).is_some() {
            return None;
        }
        let of_inputs = || term.inputs().iter().find_map(|input| self.waits_for(id, input));
        Some(match term {
            Term::Attr(_) => format!("a value of {}", self.text(term)),
            Term::Of(inner, name) => match self.sensors.find(name) {
                Some(other) => format!("{} from {name}", self.waits_for(other, inner)?),
                None => format!("{name}, which has not been heard"),
            },
            Term::Zone(_, inner) => format!("a sensor in the zone with {}", self.text(inner)),
            Term::Formula(_) => of_inputs()
                .unwrap_or("values that it can be worked out from, such as a divisor but 0".into()),
            Term::Window(window, inner, length) => {
                let fills_at = self.alerts.terms.as_ref()?.fills_at(id, term);
                let inner = self.text(inner);
                of_inputs().unwrap_or_else(|| match (fills_at, window) {
                    (Some(time), _) => {
                        let left = Span::seconds(((time - self.now.tick).0 + 999) / 1000);
                        format!("{left} more of {inner}, to fill its window of {length}")
                    }
                    (None, Window::Change) => format!("a gap in {inner} to be over {length} ago"),
                    (None, _) => format!("more of {inner} after a gap"),
                })
            }
        })
    }

    fn text(&self, term: &Term) -> String {
        term.display(&self.sensors.settings.schema).to_string()
    }
}
