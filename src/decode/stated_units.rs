//! The units that devices state in one message for the bare numbers that they send in others.
//!
//! They are stored, since a statement need not be retained, and since the broker delivers the
//! readings that it queued during a restart before it repeats any statement.

use foldhash::HashMap;

use super::decoder::checked_text;
use super::formats::UnitStatements;
use super::source::Source;
use crate::event::Unit;
use crate::saved::{Changes, Namespace, Saved};

/// The symbol of each unit, under the topic of its values.
const NAMESPACE: Namespace = "stated-unit";
const MAX_TOPICS: usize = 100_000;
const MAX_TOPIC_BYTES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct StatedUnits {
    /// Those of the sources' formats.
    wanted: Vec<&'static UnitStatements>,
    by_topic: HashMap<Box<str>, Unit>,
    unsaved: Changes,
}

impl StatedUnits {
    pub fn set_sources(&mut self, sources: &[Source]) {
        self.wanted = sources.iter().filter_map(Source::unit_statements).collect();
        self.wanted.sort_by_key(|statements| statements.filter);
        self.wanted.dedup_by_key(|statements| statements.filter);
    }

    /// Notes the unit that a message states, if any. Returns the one stated for its own topic.
    #[inline]
    pub fn hear(&mut self, topic: &str, payload: &[u8]) -> Option<Unit> {
        if self.wanted.is_empty() {
            return None;
        }
        let mut fitting = self.wanted.iter().filter(|it| fits(it.filter, topic));
        let stated = fitting.find_map(|it| (it.read)(topic, checked_text(payload).ok()?));
        if let Some((of_values, unit)) = stated {
            self.note(&of_values, unit);
        }
        self.by_topic.get(topic).copied()
    }

    fn note(&mut self, topic: &str, unit: Option<Unit>) {
        let known = self.by_topic.get(topic).copied();
        let has_room = self.by_topic.len() < MAX_TOPICS && topic.len() <= MAX_TOPIC_BYTES;
        if known != unit && (known.is_some() || has_room) {
            match unit {
                Some(unit) => self.by_topic.insert(topic.into(), unit),
                None => self.by_topic.remove(topic),
            };
            self.unsaved.write(NAMESPACE, topic, unit.map(Unit::symbol));
        }
    }

    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
    }

    pub fn restore(&mut self, saved: &Saved) {
        self.by_topic = saved.read(NAMESPACE).map(|(topic, unit)| (topic.into(), unit)).collect();
    }
}

/// Whether a topic matches a filter whose only wildcard is `+`.
fn fits(filter: &str, topic: &str) -> bool {
    let mut levels = topic.split('/');
    let mut takes = |wanted| levels.next().is_some_and(|level| wanted == "+" || wanted == level);
    filter.split('/').all(&mut takes) && levels.next().is_none()
}
