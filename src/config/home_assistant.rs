//! The `[home_assistant]` table.

use super::Table;
use super::addresses::topic_prefix;
use super::gateway::grant;
use crate::event::{Name, Zone};
use crate::profile::{Grant, ProfileKey};

#[derive(Clone, Debug, PartialEq)]
pub struct HomeAssistantSettings {
    /// Whole topic levels, as set in Home Assistant's MQTT integration.
    pub discovery_prefix: Zone,
    /// The zones whose sensors are announced to Home Assistant.
    pub zones: Grant,
    pub profiles: Vec<ProfilePattern>,
}

/// `occupant/id`, where a part that is `None` was `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfilePattern {
    pub occupant: Option<Name>,
    pub id: Option<Name>,
}

impl HomeAssistantSettings {
    /// Where Home Assistant may say that it has started. Its default topic does not follow the
    /// discovery prefix, though whoever changes one often changes the other.
    pub fn birth_topics(&self) -> Vec<String> {
        let prefixes = ["homeassistant", &self.discovery_prefix];
        let mut topics = prefixes.map(|prefix| format!("{prefix}/status")).to_vec();
        topics.dedup();
        topics
    }
}

impl ProfilePattern {
    pub fn matches(&self, key: &ProfileKey) -> bool {
        let fits = |part: &Option<Name>, text| part.as_ref().is_none_or(|it| it.as_str() == text);
        fits(&self.occupant, key.occupant()) && fits(&self.id, key.id())
    }
}

/// Reads `[home_assistant]` out of the top table. Without it there is no discovery.
pub(super) fn home_assistant(root: &mut Table) -> Option<HomeAssistantSettings> {
    root.table("home_assistant", |table| {
        let mut zones = grant(table, "zones");
        zones.everywhere |= !table.has("zones");
        let patterns = table.list::<String>("profiles");
        let profiles = patterns.iter().filter_map(|text| table.check("profiles", pattern(text)));
        let profiles = profiles.collect();
        let prefix = table.get::<String>("discovery_prefix");
        let levels = topic_prefix(prefix.as_deref().unwrap_or("homeassistant"));
        let fix = "`discovery_prefix` is the first levels of a topic, like \"homeassistant\"";
        let discovery_prefix = table.check("discovery_prefix", levels.ok_or(fix))?;
        Some(HomeAssistantSettings { discovery_prefix, zones, profiles })
    })?
}

fn pattern(text: &str) -> Result<ProfilePattern, String> {
    let part = |part| if part == "*" { Some(None) } else { Name::new(part).ok().map(Some) };
    let parts = text.split_once('/').and_then(|(occupant, id)| part(occupant).zip(part(id)));
    parts.map(|(occupant, id)| ProfilePattern { occupant, id }).ok_or_else(|| {
        format!("{text:?} is not a profile; write \"ada/too-warm\", \"ada/*\" or \"*/too-warm\"")
    })
}
