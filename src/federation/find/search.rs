//! One gateway's part in one query: which links it asks, what it waits for and what it passes back.
//!
//! A full query goes down all promising links at once. A query for the nearest sensor tries them
//! one by one, best first, and after a hit looks only where a nearer one could be.

use super::advertiser::Advertiser;
use super::bloom::{Pattern, Rank};
use super::local::{self, MAX_HITS};
use crate::event::Name;
use crate::federation::collections::{LinkId, LinkSet, Side};
use crate::federation::topology::Topology;
use crate::federation::wire::{
    Findings, GapCause, GatewayId, Hit, Lookup, MAX_ANSWER_ITEMS, Message, QueryId, Question,
    Request,
};
use crate::gateway::Gateway;
use crate::profile::Reach;
use crate::time::{Span, Tick};

/// How long a slow link may hold up the hits that are in hand, and the links that come after it.
const LINGER: Span = Span(250);
/// Hits are not added to a link's queue past this, so that they never crowd out reports.
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(super) struct Search {
    id: QueryId,
    asker: Side,
    request: Request,
    deadline: Tick,
    lingers_until: Option<Tick>,
    /// The links still to ask. The best is the last.
    untried: Vec<(Rank, LinkId)>,
    awaited: LinkSet,
    /// What has not been passed back yet.
    findings: Findings,
    /// How many hits count toward [`MAX_HITS`].
    hit_count: u32,
    /// If only the nearest sensor is wanted, the hops of the best hit so far.
    nearest: Option<u8>,
}

impl Search {
    pub fn new(now: Tick, asker: Side, id: QueryId, request: Request) -> Search {
        Search {
            id,
            asker,
            deadline: now + Span(request.timeout.into()),
            request,
            lingers_until: Some(now + LINGER),
            untried: Vec::new(),
            awaited: LinkSet::default(),
            findings: Findings::default(),
            hit_count: 0,
            nearest: None,
        }
    }

    pub fn id(&self) -> QueryId {
        self.id
    }

    pub fn asker(&self) -> Side {
        self.asker
    }

    pub fn is_within_limits(&self) -> bool {
        self.request.check().is_ok()
    }

    pub fn has_ended(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn next_due(&self) -> Tick {
        self.lingers_until.map_or(self.deadline, |until| until.min(self.deadline))
    }

    /// Answers that this gateway is too busy.
    pub fn refuse(&mut self, net: &Topology) {
        self.findings.add_gap(net.routes.own_name(), GapCause::Busy, 0);
    }

    /// Takes this gateway's own hits, and ranks the links that may lead to more.
    pub fn plan(&mut self, net: &Topology, advertiser: &Advertiser, gateway: &Gateway) {
        let own = net.routes.own_name();
        for hit in local::hits(&self.request, gateway, self.asker) {
            self.add_hit(hit, own);
        }
        let question = &self.request.question;
        for name in question.named().filter(|name| *name != own) {
            let route = net.routes.link_to(GatewayId::of(name));
            if route.is_none_or(|link| Side::Link(link) == self.asker) {
                self.findings.add_gap(name, GapCause::Unreached, 1);
            }
        }
        let pattern = Pattern::new(question, &gateway.settings().schema);
        for link in net.links.ids().filter(|link| Side::Link(*link) != self.asker) {
            if !net.is_standby(link) && !reach_behind(net, link, question).is_empty() {
                self.untried
                    .extend(pattern.rank(advertiser.received(link)).map(|rank| (rank, link)));
            }
        }
        self.untried.sort_unstable_by(|a, b| b.cmp(a));
    }

    /// An answer that was not asked for is dropped. So is a hit that does not fit the question, or
    /// that names a gateway which is not behind its link.
    pub fn receive(&mut self, net: &Topology, link: LinkId, answer: Findings, is_last: bool) {
        if !self.awaited.contains(link) {
            return;
        }
        for hit in answer.hits {
            let question = &self.request.question;
            if net.routes.link_to(GatewayId::of(&hit.gateway)) == Some(link)
                && (question.asks_all() || question.named().any(|name| *name == hit.gateway))
                && question.covers(&hit.sensor, hit.zone.as_ref())
            {
                let hit = Hit { hops: hit.hops.saturating_add(1), ..hit };
                self.add_hit(hit, net.links[link].neighbour());
            }
        }
        for gap in answer.gaps {
            self.findings.add_gap(&gap.gateway, gap.cause, gap.hops.saturating_add(1));
        }
        if is_last {
            self.awaited = self.awaited.without(link);
        }
    }

    pub fn link_closed(&mut self, net: &Topology, link: LinkId) {
        if self.awaited.contains(link) {
            self.give_up_on(net, link, GapCause::LinkDown);
        }
    }

    /// Asks the links whose turn has come, and passes back the hits that should wait no longer.
    pub fn advance(&mut self, now: Tick, net: &mut Topology) {
        if self.next_due() <= now {
            self.lingers_until = None;
        }
        while let Some((rank, link)) = self.next_link() {
            self.ask(now, net, rank, link);
        }
        if self.deadline <= now {
            self.awaited.iter().for_each(|link| self.give_up_on(net, link, GapCause::Deadline));
        }
        let hits = self.findings.hits.len();
        if let Side::Link(link) = self.asker
            && !self.has_ended()
            && (hits >= MAX_ANSWER_ITEMS || hits > 0 && self.lingers_until.is_none())
        {
            self.answer(net, link);
        }
    }

    /// Sends the last answer to the link that asked, or returns the findings if this gateway did.
    pub fn finish(&mut self, net: &mut Topology) -> Option<(QueryId, Findings)> {
        if let Side::Link(link) = self.asker {
            self.answer(net, link);
            return None;
        }
        self.findings.sort(self.request.first);
        Some((self.id, std::mem::take(&mut self.findings)))
    }

    /// Takes a hit that came by way of the gateway `via`.
    fn add_hit(&mut self, hit: Hit, via: &Name) {
        if self.request.first {
            if self.nearest.is_none_or(|nearest| hit.hops < nearest) {
                self.nearest = Some(hit.hops);
                self.findings.hits = vec![hit];
            }
        } else if self.asker == Side::Local && hit.hops == 0 {
            self.findings.hits.push(hit);
        } else if self.hit_count < MAX_HITS {
            self.hit_count += 1;
            self.findings.hits.push(hit);
        } else {
            self.findings.add_gap(via, GapCause::TooMany, hit.hops.min(1));
        }
    }

    fn give_up_on(&mut self, net: &Topology, link: LinkId, cause: GapCause) {
        self.awaited = self.awaited.without(link);
        self.findings.add_gap(net.links[link].neighbour(), cause, 1);
    }

    fn next_link(&mut self) -> Option<(Rank, LinkId)> {
        let waits = self.request.first && self.lingers_until.is_some() && !self.awaited.is_empty();
        self.untried.pop_if(|_| !waits)
    }

    fn ask(&mut self, now: Tick, net: &mut Topology, rank: Rank, link: LinkId) {
        let Request { question, first, hops, .. } = &self.request;
        let hops = self.nearest.map_or(*hops, |nearest| nearest.saturating_sub(1).min(*hops));
        let time_left = (self.deadline - now).0;
        let obstacle = match () {
            _ if !net.links[link].is_up() => GapCause::LinkDown,
            _ if rank.distance > hops => GapCause::OutOfHops,
            _ if self.hit_count == MAX_HITS => GapCause::TooMany,
            _ if time_left <= 0 => GapCause::Deadline,
            _ => {
                // Each gateway gives up a little sooner than the one before it, so that the asker
                // learns which one was silent.
                let timeout = (time_left - time_left / (i64::from(hops) + 1)) as u32;
                let reach = reach_behind(net, link, question);
                let question = Question { reach, ..question.clone() };
                let request = Request { question, first: *first, hops: hops - 1, timeout };
                self.awaited.insert(link);
                return net.links[link].send(&Message::Lookup(Lookup::Query(self.id, request)));
            }
        };
        self.findings.add_gap(net.links[link].neighbour(), obstacle, rank.distance);
    }

    /// Sends the hits in hand to the link that asked. The gaps go with the last answer.
    fn answer(&mut self, net: &mut Topology, link: LinkId) {
        let (has_ended, nearest, findings) = (self.has_ended(), self.nearest, &mut self.findings);
        findings.gaps.retain(|gap| nearest.is_none_or(|nearest| gap.hops < nearest));
        let hits = std::mem::take(&mut findings.hits);
        let mut batches = hits.chunks(MAX_ANSWER_ITEMS);
        let last = batches.next_back().unwrap_or_default();
        for (batch, is_last) in batches.map(|batch| (batch, false)).chain([(last, has_ended)]) {
            let mut answer = Findings::default();
            match batch.first() {
                Some(hit) if net.links[link].connection().queued_bytes() > MAX_QUEUED_BYTES => {
                    findings.add_gap(net.routes.own_name(), GapCause::TooMany, hit.hops);
                }
                _ => answer.hits = batch.to_vec(),
            }
            if is_last {
                answer.gaps = std::mem::take(&mut findings.gaps);
            }
            if is_last || !answer.hits.is_empty() {
                let answer = Lookup::Answer { id: self.id, findings: answer, is_last };
                net.links[link].send(&Message::Lookup(answer));
            }
        }
    }
}

/// The part of a question's reach that a link leads to.
fn reach_behind(net: &Topology, link: LinkId, question: &Question) -> Vec<Reach> {
    if question.asks_all() {
        return vec![Reach::Elsewhere];
    }
    let behind =
        question.named().filter(|name| net.routes.link_to(GatewayId::of(name)) == Some(link));
    behind.map(|name| Reach::Gateway(Box::new(name.clone()))).collect()
}
