//! Zones in which `*` stands for one level.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::event::{BadName, Zone};

/// The shape of some zones, such as `res/*/plant`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ZonePattern(Box<str>);

impl ZonePattern {
    pub fn new(text: &str) -> Result<ZonePattern, BadName> {
        let text = crate::text::canonical(text);
        let named = text.split('/').map(|level| if level == "*" { "-" } else { level });
        Zone::new(&Vec::from_iter(named).join("/"))?;
        Ok(ZonePattern(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The one zone of this shape, if it has no `*`.
    pub fn exact(&self) -> Option<Zone> {
        Zone::new(&self.0).ok()
    }

    /// The narrowest zone that covers all of this shape: what stands before the first `*`.
    pub fn stem(&self) -> Option<Zone> {
        let levels = self.0.split('/').take_while(|level| *level != "*");
        Zone::new(&Vec::from_iter(levels).join("/")).ok()
    }

    /// Whether `zone` has this shape, or lies within one that has.
    pub fn covers(&self, zone: &Zone) -> bool {
        let mut levels = zone.split('/');
        self.0.split('/').all(|own| levels.next().is_some_and(|level| own == "*" || own == level))
    }

    /// The zone of this shape that covers `zone`.
    pub fn zone_of(&self, zone: &Zone) -> Option<Zone> {
        self.covers(zone).then(|| zone.lineage().nth(self.0.matches('/').count()))?
    }
}

impl From<&Zone> for ZonePattern {
    fn from(zone: &Zone) -> ZonePattern {
        ZonePattern(zone.as_str().into())
    }
}

impl TryFrom<String> for ZonePattern {
    type Error = BadName;
    fn try_from(text: String) -> Result<ZonePattern, BadName> {
        ZonePattern::new(&text)
    }
}

impl fmt::Display for ZonePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
