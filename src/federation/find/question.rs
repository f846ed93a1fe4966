//! What a lookup asks and what it finds.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{BATCH, MAX_HITS, MAX_PATIENCE, MAX_PLACES};
use crate::event::{Name, Zone};
use crate::gateway::{Gateway, Health, Listing};
use crate::profile::{Area, Part, Reach};
use crate::time::Span;

/// The sensors in any of `parts`, on the gateways of `reach`, that report an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// By name, as each gateway numbers declared attributes its own way. With none, any will do.
    pub attribute: Option<Name>,
    /// As the asker sees it.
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
    /// In milliseconds, as gateways share no clock.
    pub patience: u32,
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
    pub cause: Silence,
    /// What was missed is at least this many links away.
    pub hops: u8,
}

/// The order of the variants is part of the link format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Silence {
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
        Question { attribute, reach: area.reach().to_vec(), parts: area.parts().to_vec() }
    }

    /// The other gateways that it asks by name.
    pub(super) fn named(&self) -> impl Iterator<Item = &Name> {
        self.reach.iter().filter_map(|reach| match reach {
            Reach::Gateway(name) => Some(&**name),
            _ => None,
        })
    }

    pub(super) fn asks_all(&self) -> bool {
        self.reach.contains(&Reach::Elsewhere)
    }

    pub(super) fn covers(&self, sensor: &Name, zone: Option<&Zone>) -> bool {
        self.parts.iter().any(|part| part.contains(sensor, zone))
    }
}

impl Request {
    pub const HOPS: u8 = 64;
    pub const PATIENCE: Span = Span::seconds(5);

    pub fn new(question: Question) -> Request {
        let patience = Request::PATIENCE.0 as u32;
        Request { question, first: false, hops: Request::HOPS, patience }
    }

    pub fn check(&self) -> Result<(), String> {
        if self.question.parts.len().max(self.question.reach.len()) > MAX_PLACES {
            Err(format!("a lookup takes at most {MAX_PLACES} zones and sensors, or gateways"))
        } else if Span(self.patience.into()) > MAX_PATIENCE {
            Err(format!("a lookup waits for at most {MAX_PATIENCE}"))
        } else {
            Ok(())
        }
    }

    /// The whole answer of a gateway that has no links.
    pub fn answer_alone(&self, gateway: &Gateway) -> Findings {
        let mut findings = Findings { hits: self.hits_at(gateway, true), gaps: Vec::new() };
        self.question.named().for_each(|name| findings.note(name, Silence::Unreached, 1));
        findings.tidy(self.first);
        findings
    }

    /// A gateway's own part of the answer. Only the asker sees what is not shared.
    pub(super) fn hits_at(&self, gateway: &Gateway, is_asker: bool) -> Vec<Hit> {
        let (question, settings) = (&self.question, gateway.settings());
        let is_asked = question.named().any(|name| *name == settings.id)
            || question.reach.contains(if is_asker { &Reach::Here } else { &Reach::Elsewhere });
        let attr = question.attribute.as_ref().map(|name| settings.schema.find(name));
        if !is_asked || attr == Some(None) {
            return Vec::new();
        }
        let matching = gateway.listings().filter(|listing| {
            (is_asker || listing.is_shared)
                && attr.flatten().is_none_or(|attr| listing.reports.contains(attr))
                && question.covers(&listing.sensor.name, listing.sensor.zone.as_ref())
        });
        let hit = |Listing { sensor, health, .. }: Listing| Hit {
            gateway: settings.id.clone(),
            sensor: sensor.name.clone(),
            zone: sensor.zone.clone(),
            health,
            hops: 0,
        };
        if self.first {
            let best = matching.min_by_key(|one| (one.health != Health::Online, &one.sensor.name));
            return best.map(hit).into_iter().collect();
        }
        // One past the limit shows that there are too many.
        matching.take(if is_asker { usize::MAX } else { MAX_HITS as usize + 1 }).map(hit).collect()
    }
}

impl Findings {
    pub(super) fn note(&mut self, gateway: &Name, cause: Silence, hops: u8) {
        let is_known = |gap: &Gap| gap.gateway == *gateway && gap.cause == cause;
        if self.gaps.len() < BATCH && !self.gaps.iter().any(is_known) {
            self.gaps.push(Gap { gateway: gateway.clone(), cause, hops });
        }
    }

    /// Puts the nearest first. For `first`, only a gap that is nearer than the hit matters.
    pub(super) fn tidy(&mut self, first: bool) {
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
            Silence::LinkDown => write!(f, "no answer from {gateway}, as the link to it is down"),
            Silence::Unreached => write!(f, "no answer from {gateway}, as no link reaches it"),
            Silence::Deadline => write!(f, "no answer from {gateway} in time"),
            Silence::OutOfHops => write!(f, "ran out of hops at or behind {gateway}"),
            Silence::Busy => write!(f, "no answer from {gateway}, which has too many lookups"),
            Silence::TooMany => write!(f, "too many sensors to list at or behind {gateway}"),
        }
    }
}
