//! Announced values that are no attribute, with the lines that would read them.

use std::collections::BTreeMap;

use super::announcement::Entity;
use super::{Discovery, names};
use crate::decode::unread::other_name;
use crate::decode::{UnreadKey, vocabulary};
use crate::event::{Attr, Kind, Schema};

const MAX_LISTED: usize = 200;

impl Discovery {
    pub fn unread(&self, source: &str, schema: &Schema) -> Vec<UnreadKey> {
        let mut by_label = BTreeMap::<&str, (&Entity, Vec<String>)>::new();
        for (_, entry) in self.devices.iter().filter(|(_, entry)| !entry.is_read_elsewhere) {
            let name = names::wanted(entry.device.most_stated(|it| &it.device_name), &entry.key);
            for (label, entity) in entry.device.unread() {
                by_label.entry(label).or_insert((entity, Vec::new())).1.push(name.clone());
            }
        }
        let describe = |(label, (entity, sensors)): (&str, (&Entity, Vec<String>))| {
            let kind = if entity.state.on_off.is_some() { Kind::Boolean } else { Kind::Number };
            // A field would replace the values that are read under that attribute now.
            let mut attribute = vocabulary::attribute_name(label);
            if schema.find(&attribute).is_some_and(Attr::is_built_in) {
                attribute = other_name(&attribute);
            }
            let example = if entity.unit.is_empty() { &entity.class } else { &entity.unit };
            let sensors = sensors.iter().map(String::as_str);
            UnreadKey::new(source, label, example, sensors).mapped_to(
                attribute,
                (kind, &entity.unit),
                schema,
            )
        };
        by_label.into_iter().take(MAX_LISTED).map(describe).collect()
    }
}
