//! The gateway's own topics: `PREFIX/LEVEL/SUBJECT`.

/// What the level after the prefix says. Devices' `in` is not among them, as it is a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Notify,
    Replies,
    State,
    Profiles,
    Ack,
    Pause,
    Events,
    Status,
    HomeAssistant,
}

impl Topic {
    /// No source may read any of these, or the gateway's output would come back as readings.
    pub const ALL: [Topic; 9] = [
        Topic::Notify,
        Topic::Replies,
        Topic::State,
        Topic::Profiles,
        Topic::Ack,
        Topic::Pause,
        Topic::Events,
        Topic::Status,
        Topic::HomeAssistant,
    ];
    /// What the gateway tells the occupant whose name is the next level.
    pub const TO_OCCUPANT: [Topic; 3] = [Topic::Notify, Topic::Replies, Topic::State];
    /// What the occupant whose name is the next level asks of the gateway.
    pub const REQUESTS: [Topic; 3] = [Topic::Profiles, Topic::Ack, Topic::Pause];

    pub fn level(self) -> &'static str {
        match self {
            Topic::Notify => "notify",
            Topic::Replies => "replies",
            Topic::State => "state",
            Topic::Profiles => "profiles",
            Topic::Ack => "ack",
            Topic::Pause => "pause",
            Topic::Events => "events",
            Topic::Status => "status",
            Topic::HomeAssistant => "ha",
        }
    }

    /// The whole topic or filter.
    pub fn of(self, prefix: &str, subject: &str) -> String {
        [prefix, "/", self.level(), "/", subject].concat()
    }

    /// The kind and the subject of a topic, if it is one of the gateway's own.
    pub fn parse<'a>(prefix: &str, topic: &'a str) -> Option<(Topic, &'a str)> {
        let (level, subject) = topic.strip_prefix(prefix)?.strip_prefix('/')?.split_once('/')?;
        Some((Topic::ALL.into_iter().find(|kind| kind.level() == level)?, subject))
    }
}

/// Where the topics of links begin. It lies outside the prefix, so that neither end of a link needs
/// to know the other's.
pub const LINK_ROOT: &str = "eaves-link/";
