//! A gateway's own part of an answer.

use crate::federation::collections::Side;
use crate::federation::wire::{Findings, GapCause, Hit, Request};
use crate::gateway::{Gateway, Health, Listing};
use crate::profile::Reach;

/// The most sensors of other gateways in one answer.
pub const MAX_HITS: u32 = 50_000;

/// The whole answer of a gateway that has no links.
pub fn answer_alone(request: &Request, gateway: &Gateway) -> Findings {
    let mut findings = Findings { hits: hits(request, gateway, Side::Local), gaps: Vec::new() };
    request.question.named().for_each(|name| findings.add_gap(name, GapCause::Unreached, 1));
    findings.sort(request.first);
    findings
}

/// This gateway's sensors that answer a request. Other gateways see only those that are shared.
pub(super) fn hits(request: &Request, gateway: &Gateway, asker: Side) -> Vec<Hit> {
    let (question, settings, is_local) =
        (&request.question, gateway.settings(), asker == Side::Local);
    let is_asked = question.named().any(|name| *name == settings.id)
        || question.reach.contains(if is_local { &Reach::Here } else { &Reach::Elsewhere });
    let attr = question.attribute.as_ref().map(|name| settings.schema.find(name));
    if !is_asked || attr == Some(None) {
        return Vec::new();
    }
    let matching = gateway.view().listings().filter(|listing| {
        (is_local || listing.is_shared)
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
    if request.first {
        let best = matching.min_by_key(|one| (one.health != Health::Online, &one.sensor.name));
        return best.map(hit).into_iter().collect();
    }
    // One hit past the limit shows that there are too many.
    matching.take(if is_local { usize::MAX } else { MAX_HITS as usize + 1 }).map(hit).collect()
}
