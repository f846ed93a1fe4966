//! Topic patterns: MQTT filters whose levels can be captured.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::event::Unit;

/// A filter such as `site/{zone...}/{sensor}/+`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    levels: Vec<Level>,
    /// How many levels come before the first that spans several. The router has checked these.
    levels_in_filter: usize,
    /// How many levels [`Pattern::capture`] must read. Those after them capture and check nothing.
    levels_to_read: usize,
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
    /// What the device has stated in another message for the values on this topic.
    pub unit: Option<Unit>,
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
        let levels_in_filter = levels.iter().position(Level::spans).unwrap_or(levels.len());
        let levels_to_read = match levels.get(levels_in_filter) {
            Some(Level::Several(_)) => levels.len(),
            _ => levels
                .iter()
                .rposition(|it| matches!(it, Level::One(Some(_))))
                .map_or(0, |at| at + 1),
        };
        Ok(Pattern { text: text.to_owned(), levels, levels_in_filter, levels_to_read })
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

    /// Whether it matches one topic and no other.
    pub(super) fn is_exact(&self) -> bool {
        self.levels.iter().all(|level| matches!(level, Level::Exactly(_)))
    }

    /// Whether its topics can differ in the level that names the attribute.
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
        self.levels.iter().take(self.levels_in_filter + 1).map(|level| match level {
            Level::Exactly(text) => text.as_str(),
            Level::One(_) => "+",
            Level::Several(_) | Level::Rest => "#",
        })
    }

    /// Ranks patterns with the same filter: `a/{zone...}/state` is higher than `a/#`.
    pub(super) fn precision(&self) -> (usize, usize) {
        let exact = self.levels.iter().filter(|level| matches!(level, Level::Exactly(_)));
        (exact.count(), self.levels.iter().filter(|level| **level != Level::Rest).count())
    }

    /// Whether a topic that fits the filter matches, and if so what it says.
    #[inline(always)]
    pub(super) fn capture(&self, topic: &str, captures: &mut Captures) -> bool {
        captures.clear();
        let (bytes, mut start) = (topic.as_bytes(), 0);
        for (index, level) in self.levels[..self.levels_to_read].iter().enumerate() {
            let Some(rest) = bytes.get(start..) else { return false };
            let (length, slot) = match level {
                Level::Rest => break,
                Level::Exactly(text) if index < self.levels_in_filter => (text.len(), None),
                Level::Exactly(text) if first_level(rest).0 == text.as_bytes() => {
                    (text.len(), None)
                }
                Level::Exactly(_) => return false,
                Level::One(slot) if index + 1 == self.levels.len() => (rest.len(), *slot),
                Level::One(slot) => (first_level(rest).0.len(), *slot),
                Level::Several(slot) => {
                    let following = self.levels.len() - index - 1;
                    let mut pieces = rest.rsplitn(following + 1, |byte| *byte == b'/');
                    let Some(several) = pieces.nth(following) else { return false };
                    (several.len(), Some(*slot))
                }
            };
            if let Some(slot) = slot {
                captures.push(slot, &topic[start..start + length]);
            }
            start += length + 1;
        }
        true
    }
}

/// A topic's first level, and the others if there are any.
#[inline(always)]
pub(super) fn first_level(topic: &[u8]) -> (&[u8], Option<&[u8]>) {
    match topic.iter().position(|byte| *byte == b'/') {
        Some(end) => (&topic[..end], Some(&topic[end + 1..])),
        None => (topic, None),
    }
}

/// A topic's levels from the last. They are so short that `rsplit`'s set-up would cost more than
/// the search.
pub(super) fn last_levels(topic: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(topic);
    std::iter::from_fn(move || {
        let topic = rest.take()?;
        let Some(slash) = topic.bytes().rposition(|byte| byte == b'/') else { return Some(topic) };
        rest = Some(&topic[..slash]);
        Some(&topic[slash + 1..])
    })
}

impl Captures {
    pub fn clear(&mut self) {
        self.sensor.clear();
        self.zone.clear();
        self.attribute.clear();
        self.unit = None;
    }

    #[inline]
    fn push(&mut self, slot: Slot, levels: &str) {
        let text = match slot {
            Slot::Sensor => &mut self.sensor,
            Slot::Zone => &mut self.zone,
            Slot::Attribute => &mut self.attribute,
        };
        if text.is_empty() {
            return text.push_str(levels.trim_start_matches('/'));
        }
        text.extend(["/", levels]);
    }
}
