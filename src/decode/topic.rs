//! Topic patterns: MQTT filters whose levels can be captured.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// A filter such as `site/{zone...}/{sensor}/+`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    levels: Vec<Level>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Level {
    Exactly(String),
    One(Option<Slot>),
    /// One or more levels.
    Several(Slot),
    /// `#`.
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Sensor,
    Zone,
    Attribute,
}

/// What a topic says. A capture that stands several times is joined with `/`.
#[derive(Debug, Default)]
pub(super) struct Captures {
    pub sensor: String,
    pub zone: String,
    pub attribute: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPattern {
    #[error("a topic cannot be empty, longer than 1,000 bytes, or contain control characters")]
    Unusable,
    #[error("`+`, `#` and a capture must each fill a whole level between `/`, unlike {0:?}")]
    Partial(String),
    #[error("unknown capture {0}; there are {{sensor}}, {{zone}} and {{attribute}}")]
    Capture(String),
    #[error("`#` can only be the last level")]
    Rest,
    #[error("only one `#` or capture with `...` can stand in a topic")]
    TwoSpans,
}

impl Level {
    fn parse(text: &str) -> Result<Level, BadPattern> {
        if let Some(inner) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            let name = inner.strip_suffix("...");
            let slot = match name.unwrap_or(inner) {
                "sensor" => Slot::Sensor,
                "zone" => Slot::Zone,
                "attribute" => Slot::Attribute,
                _ => return Err(BadPattern::Capture(text.to_owned())),
            };
            return Ok(if name.is_some() { Level::Several(slot) } else { Level::One(Some(slot)) });
        }
        match text {
            "+" => Ok(Level::One(None)),
            "#" => Ok(Level::Rest),
            _ if text.contains(['+', '#', '{', '}']) => Err(BadPattern::Partial(text.to_owned())),
            _ => Ok(Level::Exactly(text.to_owned())),
        }
    }

    fn spans(&self) -> bool {
        matches!(self, Level::Several(_) | Level::Rest)
    }
}

impl FromStr for Pattern {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Pattern, BadPattern> {
        if text.is_empty() || text.len() > 1000 || !text.chars().all(crate::event::is_printable) {
            return Err(BadPattern::Unusable);
        }
        let levels = text.split('/').map(Level::parse).collect::<Result<Vec<_>, _>>()?;
        if levels.iter().rev().skip(1).any(|level| *level == Level::Rest) {
            return Err(BadPattern::Rest);
        }
        if levels.iter().filter(|level| level.spans()).count() > 1 {
            return Err(BadPattern::TwoSpans);
        }
        Ok(Pattern { text: text.to_owned(), levels })
    }
}

impl TryFrom<String> for Pattern {
    type Error = BadPattern;
    fn try_from(text: String) -> Result<Pattern, BadPattern> {
        text.parse()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Pattern {
    pub fn captures_sensor(&self) -> bool {
        self.has(Slot::Sensor)
    }

    pub(super) fn varies_attribute(&self) -> bool {
        let is_open = |level: &Level| matches!(level, Level::One(None) | Level::Rest);
        let tail = match &self.levels[..] {
            [.., id, Level::Exactly(last)] if last == "state" => Some(id),
            levels => levels.last(),
        };
        self.has(Slot::Attribute) || tail.is_some_and(is_open)
    }

    fn has(&self, slot: Slot) -> bool {
        self.levels.contains(&Level::One(Some(slot))) || self.levels.contains(&Level::Several(slot))
    }

    /// The levels of the MQTT filter that brings every matching topic.
    pub(super) fn filter(&self) -> impl Iterator<Item = &str> {
        let span = self.levels.iter().position(Level::spans);
        let levels = &self.levels[..span.map_or(self.levels.len(), |at| at + 1)];
        levels.iter().map(|level| match level {
            Level::Exactly(text) => text.as_str(),
            Level::One(_) => "+",
            Level::Several(_) | Level::Rest => "#",
        })
    }

    /// Higher for a pattern that says more about what follows the point where its filter ends.
    pub(super) fn precision(&self) -> (usize, usize) {
        let exact = self.levels.iter().filter(|level| matches!(level, Level::Exactly(_)));
        (exact.count(), self.levels.iter().filter(|level| **level != Level::Rest).count())
    }

    /// Whether a topic that fits the filter matches, and if so what it says.
    pub(super) fn capture(&self, topic: &[&str], captures: &mut Captures) -> bool {
        captures.clear();
        let (mut rest, mut is_past_filter) = (topic, false);
        for level in &self.levels {
            let (count, slot) = match level {
                Level::Rest => return true,
                Level::Exactly(text) if is_past_filter && rest.first() != Some(&text.as_str()) => {
                    return false;
                }
                Level::Exactly(_) => (1, None),
                Level::One(slot) => (1, *slot),
                Level::Several(slot) => {
                    is_past_filter = true;
                    (topic.len().saturating_sub(self.levels.len()) + 1, Some(*slot))
                }
            };
            let Some((taken, after)) = rest.split_at_checked(count) else { return false };
            if let Some(slot) = slot {
                taken.iter().for_each(|level| captures.push(slot, level));
            }
            rest = after;
        }
        rest.is_empty()
    }
}

impl Captures {
    pub fn clear(&mut self) {
        self.sensor.clear();
        self.zone.clear();
        self.attribute.clear();
    }

    fn push(&mut self, slot: Slot, level: &str) {
        let text = match slot {
            Slot::Sensor => &mut self.sensor,
            Slot::Zone => &mut self.zone,
            Slot::Attribute => &mut self.attribute,
        };
        if !text.is_empty() {
            text.push('/');
        }
        text.push_str(level);
    }
}
