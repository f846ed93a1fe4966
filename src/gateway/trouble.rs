//! Something that is wrong with the gateway itself.

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// In English, as it may quote the system or a server.
    pub text: String,
}

/// What people are told in their own language. See `trouble-kind` in the Fluent files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TroubleKind {
    Broker,
    Source,
    Link,
    Storage,
    Configuration,
    /// Messages for people fail, or have been dropped.
    Delivery,
    /// Home Assistant or InfluxDB does not get everything.
    Export,
    Heartbeat,
    /// One that ended while the gateway was stopped, so that only its subject is known.
    Unknown,
}

impl TroubleKind {
    /// Troubles of this kind.
    pub fn of(self, texts: impl IntoIterator<Item = String>) -> impl Iterator<Item = Trouble> {
        texts.into_iter().map(move |text| Trouble { kind: self, text })
    }

    pub fn name(self) -> &'static str {
        match self {
            TroubleKind::Broker => "broker",
            TroubleKind::Source => "source",
            TroubleKind::Link => "link",
            TroubleKind::Storage => "storage",
            TroubleKind::Configuration => "configuration",
            TroubleKind::Delivery => "delivery",
            TroubleKind::Export => "export",
            TroubleKind::Heartbeat => "heartbeat",
            TroubleKind::Unknown => "unknown",
        }
    }
}
