//! What many sensors have in common when they fall silent together.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something between sensors and the gateway that is down. It is written as `KIND NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Cause {
    pub kind: CauseKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CauseKind {
    Broker,
    Bridge,
    Port,
    Bus,
    Device,
    Link,
}

impl CauseKind {
    const ALL: [CauseKind; 6] = {
        use CauseKind::*;
        [Broker, Bridge, Port, Bus, Device, Link]
    };

    pub fn name(self) -> &'static str {
        match self {
            CauseKind::Broker => "broker",
            CauseKind::Bridge => "bridge",
            CauseKind::Port => "port",
            CauseKind::Bus => "bus",
            CauseKind::Device => "device",
            CauseKind::Link => "link",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}

impl TryFrom<String> for Cause {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Cause, &'static str> {
        let (kind, name) = text.split_once(' ').unwrap_or_default();
        let kind = CauseKind::ALL.into_iter().find(|known| known.name() == kind);
        Ok(Cause { kind: kind.ok_or("no such kind of cause")?, name: name.to_owned() })
    }
}

impl Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
