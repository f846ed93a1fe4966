//! What a lookup for sensors asks, and what it finds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::event::{Name, Zone};
use crate::gateway::Health;
use crate::profile::{Area, Part, Reach};
use crate::time::Span;

/// The most zones and sensors that a question names, and the most gateways.
pub const MAX_PLACES: usize = 64;
pub const MAX_TIMEOUT: Span = Span::minutes(1);
/// The most hits in one message, and the most gaps in one answer.
pub const MAX_ANSWER_ITEMS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lookup {
    /// The words of the sender's advertisement that have changed. All are zero when a link opens.
    Advertise(Vec<Word>),
    /// The request's hops and timeout are what is left of them on arrival.
    Query(QueryId, Request),
    /// A query gets answers until one is the last. Their hops count from the sender.
    Answer { id: QueryId, findings: Findings, is_last: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueryId(#[serde(with = "postcard::fixint::le")] pub u64);

/// A word of an advertisement, with its index through all the layers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub index: u16,
    #[serde(with = "postcard::fixint::le")]
    pub bits: u64,
}

/// The sensors in any of `parts`, on the gateways of `reach`, that report an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// By name, as each gateway numbers declared attributes its own way. With none, any will do.
    pub attribute: Option<Name>,
    /// The gateways to ask. `Here` is the gateway at which the lookup began.
    pub reach: Vec<Reach>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub question: Question,
    /// Only one of the nearest sensors is wanted.
    pub first: bool,
    /// How many links it may cross.
    pub hops: u8,
    /// In milliseconds. It is no deadline, as gateways share no clock.
    pub timeout: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub gateway: Name,
    pub sensor: Name,
    pub zone: Option<Zone>,
    pub health: Health,
    /// How many links away it is.
    pub hops: u8,
}

/// A gateway at which, or behind which, there may be more than was found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub gateway: Name,
    pub cause: GapCause,
    /// What was missed is at least this many links away.
    pub hops: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    LinkDown,
    /// The question names it, and no link leads to it.
    Unreached,
    Deadline,
    OutOfHops,
    Busy,
    TooMany,
}

/// With no gaps, the hits are all there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub hits: Vec<Hit>,
    pub gaps: Vec<Gap>,
}

impl Question {
    /// About this gateway and all others.
    pub fn anywhere(attribute: Option<Name>, part: Part) -> Question {
        Question { attribute, reach: vec![Reach::Here, Reach::Elsewhere], parts: vec![part] }
    }

    pub fn about(attribute: Option<Name>, area: &Area) -> Question {
        // Patterns are no part of the link format.
        let parts = area.parts().iter().map(Part::widened).collect();
        Question { attribute, reach: area.reach().to_vec(), parts }
    }

    /// The other gateways that it asks by name.
    pub fn named(&self) -> impl Iterator<Item = &Name> {
        self.reach.iter().filter_map(|reach| match reach {
            Reach::Gateway(name) => Some(&**name),
            _ => None,
        })
    }

    pub fn asks_all(&self) -> bool {
        self.reach.contains(&Reach::Elsewhere)
    }

    pub fn covers(&self, sensor: &Name, zone: Option<&Zone>) -> bool {
        self.parts.iter().any(|part| part.contains(sensor, zone))
    }
}

impl Request {
    pub const HOPS: u8 = 64;
    pub const TIMEOUT: Span = Span::seconds(5);

    pub fn new(question: Question) -> Request {
        let timeout = Request::TIMEOUT.0 as u32;
        Request { question, first: false, hops: Request::HOPS, timeout }
    }

    pub fn check(&self) -> Result<(), String> {
        if self.question.parts.len().max(self.question.reach.len()) > MAX_PLACES {
            Err(format!("a lookup takes at most {MAX_PLACES} zones and sensors, or gateways"))
        } else if Span(self.timeout.into()) > MAX_TIMEOUT {
            Err(format!("a lookup waits for at most {MAX_TIMEOUT}"))
        } else {
            Ok(())
        }
    }
}

impl Findings {
    pub fn add_gap(&mut self, gateway: &Name, cause: GapCause, hops: u8) {
        let is_known = |gap: &Gap| gap.gateway == *gateway && gap.cause == cause;
        if self.gaps.len() < MAX_ANSWER_ITEMS && !self.gaps.iter().any(is_known) {
            self.gaps.push(Gap { gateway: gateway.clone(), cause, hops });
        }
    }

    /// Puts the nearest first. If only the `first` is wanted, gaps beyond it are dropped.
    pub fn sort(&mut self, first: bool) {
        self.hits.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        self.gaps.sort_by(|a, b| (a.hops, &a.gateway).cmp(&(b.hops, &b.gateway)));
        if let Some(nearest) = self.hits.first().filter(|_| first) {
            self.gaps.retain(|gap| gap.hops < nearest.hops);
        }
    }
}

impl Hit {
    fn order(&self) -> impl Ord + '_ {
        (self.hops, &self.gateway, &self.zone, &self.sensor)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gateway = &self.gateway;
        match self.cause {
            GapCause::LinkDown => write!(f, "no answer from {gateway}, as the link to it is down"),
            GapCause::Unreached => write!(f, "no answer from {gateway}, as no link reaches it"),
            GapCause::Deadline => write!(f, "no answer from {gateway} in time"),
            GapCause::OutOfHops => write!(f, "ran out of hops at or behind {gateway}"),
            GapCause::Busy => write!(f, "no answer from {gateway}, which has too many lookups"),
            GapCause::TooMany => write!(f, "too many sensors to list at or behind {gateway}"),
        }
    }
}
