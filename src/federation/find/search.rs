//! One gateway's part in one query: which links it asks, what it waits for and what it passes back.
//!
//! A full query goes down all promising links at once. One for the nearest sensor tries them one by
//! one, best first, and after a hit only looks where a nearer one could be.

use super::question::{Findings, Hit, Question, Request, Silence};
use super::summary::{Probe, Promise};
use super::{BATCH, Lookup, MAX_HITS, MAX_OPEN, MAX_QUERY_RATE, QueryId};
use crate::event::Name;
use crate::federation::{Federation, GatewayId, LinkId};
use crate::gateway::Gateway;
use crate::profile::Reach;
use crate::time::{Span, Tick};

/// How long a slow link may hold up the hits that are in hand, and the links that come after it.
const LINGER: Span = Span(250);
/// Hits are not added to a link's queue past this, so that they never crowd out readings.
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(super) struct Search {
    /// `None` at the asker.
    from: Option<LinkId>,
    request: Request,
    deadline: Tick,
    lingers_until: Option<Tick>,
    /// The best is the last.
    untried: Vec<(Promise, LinkId)>,
    awaited: Vec<LinkId>,
    /// What has not been passed back yet.
    findings: Findings,
    /// How many hits count toward the limit.
    taken: u32,
    /// For `first`, the hops of the best hit so far.
    nearest: Option<u8>,
}

impl Search {
    pub fn next_due(&self) -> Tick {
        self.lingers_until.map_or(self.deadline, |until| until.min(self.deadline))
    }

    pub fn survives_loss_of(&mut self, link: LinkId, neighbour: &Name) -> bool {
        if self.awaited.contains(&link) {
            self.awaited.retain(|awaited| *awaited != link);
            self.findings.note(neighbour, Silence::LinkDown, 1);
        }
        self.from != Some(link)
    }

    /// Takes a hit that came by way of the gateway `via`.
    fn take(&mut self, hit: Hit, via: &Name) {
        if self.request.first {
            if self.nearest.is_none_or(|nearest| hit.hops < nearest) {
                self.nearest = Some(hit.hops);
                self.findings.hits = vec![hit];
            }
        } else if self.from.is_none() && hit.hops == 0 {
            self.findings.hits.push(hit);
        } else if self.taken < MAX_HITS {
            self.taken += 1;
            self.findings.hits.push(hit);
        } else {
            self.findings.note(via, Silence::TooMany, hit.hops.min(1));
        }
    }

    fn next_lead(&mut self) -> Option<(Promise, LinkId)> {
        let waits = self.request.first && self.lingers_until.is_some() && !self.awaited.is_empty();
        self.untried.pop_if(|_| !waits)
    }
}

impl Federation {
    pub(super) fn begin_search(
        &mut self,
        now: Tick,
        from: Option<LinkId>,
        id: QueryId,
        request: Request,
        gateway: &Gateway,
    ) {
        let own = &gateway.settings().id;
        let mut search = Search {
            from,
            deadline: now + Span(request.patience.into()),
            request,
            lingers_until: Some(now + LINGER),
            untried: Vec::new(),
            awaited: Vec::new(),
            findings: Findings::default(),
            taken: 0,
            nearest: None,
        };
        if !self.has_room(now, from, id) || search.request.check().is_err() {
            search.findings.note(own, Silence::Busy, 0);
            return self.pass_back(id, &mut search, true);
        }
        for hit in search.request.hits_at(gateway, from.is_none()) {
            search.take(hit, own);
        }
        let question = &search.request.question;
        for name in question.named().filter(|name| *name != own) {
            if self.route(GatewayId::of(name)).is_none_or(|link| Some(link) == from) {
                search.findings.note(name, Silence::Unreached, 1);
            }
        }
        let probe = Probe::new(question, &self.schema);
        for link in self.link_ids().filter(|link| Some(*link) != from) {
            let is_standby = !self.links[link.0].is_ready && !self.is_cut_off(link);
            if !is_standby && !self.reach_behind(link, question).is_empty() {
                let promise = probe.weigh(self.finder.ways[link.0].heard.as_ref());
                search.untried.extend(promise.map(|promise| (promise, link)));
            }
        }
        search.untried.sort_unstable_by(|a, b| b.cmp(a));
        self.finder.searches.insert(id, search);
    }

    /// A query that is under way here already has come round a loop, and is not taken twice.
    fn has_room(&mut self, now: Tick, from: Option<LinkId>, id: QueryId) -> bool {
        let is_within_rate = from.is_none_or(|link| {
            let (until, count) = &mut self.finder.ways[link.0].queries;
            if *count == 0 || *until <= now {
                (*until, *count) = (now + Span::seconds(1), 0);
            }
            *count = count.saturating_add(1);
            *count <= MAX_QUERY_RATE
        });
        let searches = &self.finder.searches;
        is_within_rate
            && !searches.contains_key(&id)
            && searches.values().filter(|search| search.from == from).count() < MAX_OPEN
    }

    /// The part of a question's reach that a link leads to.
    fn reach_behind(&self, link: LinkId, question: &Question) -> Vec<Reach> {
        if question.asks_all() {
            return vec![Reach::Elsewhere];
        }
        let behind = question.named().filter(|name| self.route(GatewayId::of(name)) == Some(link));
        behind.map(|name| Reach::Gateway(Box::new(name.clone()))).collect()
    }

    /// An answer that is late, or was never asked for, is dropped. So is a hit that does not fit
    /// the question, or that speaks for a gateway which is not behind its link.
    pub(super) fn hear_answer(&mut self, link: LinkId, id: QueryId, heard: Findings, last: bool) {
        let Some(mut search) = self.finder.searches.remove(&id) else { return };
        if search.awaited.contains(&link) {
            for hit in heard.hits {
                let question = &search.request.question;
                if self.route(GatewayId::of(&hit.gateway)) == Some(link)
                    && (question.asks_all() || question.named().any(|name| *name == hit.gateway))
                    && question.covers(&hit.sensor, hit.zone.as_ref())
                {
                    let hit = Hit { hops: hit.hops.saturating_add(1), ..hit };
                    search.take(hit, &self.links[link.0].neighbour);
                }
            }
            for gap in heard.gaps {
                search.findings.note(&gap.gateway, gap.cause, gap.hops.saturating_add(1));
            }
            search.awaited.retain(|awaited| !last || *awaited != link);
        }
        self.finder.searches.insert(id, search);
    }

    pub(super) fn pursue_searches(&mut self, now: Tick) {
        if !self.finder.searches.is_empty() {
            let mut searches = std::mem::take(&mut self.finder.searches);
            searches.retain(|id, search| !self.pursue(now, *id, search));
            self.finder.searches = searches;
        }
    }

    /// Tells whether it has ended.
    fn pursue(&mut self, now: Tick, id: QueryId, search: &mut Search) -> bool {
        if search.next_due() <= now {
            search.lingers_until = None;
        }
        while let Some((promise, link)) = search.next_lead() {
            self.follow(now, id, search, promise, link);
        }
        if search.deadline <= now {
            for link in search.awaited.drain(..) {
                search.findings.note(&self.links[link.0].neighbour, Silence::Deadline, 1);
            }
        }
        let has_ended = search.awaited.is_empty();
        let (hits, is_late) = (search.findings.hits.len(), search.lingers_until.is_none());
        if has_ended || search.from.is_some() && (hits >= BATCH || hits > 0 && is_late) {
            self.pass_back(id, search, has_ended);
        }
        has_ended
    }

    fn follow(&mut self, now: Tick, id: QueryId, search: &mut Search, lead: Promise, link: LinkId) {
        let Request { question, first, hops, .. } = &search.request;
        let hops = search.nearest.map_or(*hops, |nearest| nearest.saturating_sub(1).min(*hops));
        let left = (search.deadline - now).0;
        let obstacle = match () {
            _ if !self.links[link.0].is_ready => Silence::LinkDown,
            _ if lead.distance > hops => Silence::OutOfHops,
            _ if search.taken == MAX_HITS => Silence::TooMany,
            _ if left <= 0 => Silence::Deadline,
            _ => {
                // Each gateway gives up a little sooner than the one before it, so that the asker
                // learns which one was silent.
                let patience = (left - left / (i64::from(hops) + 1)) as u32;
                let reach = self.reach_behind(link, question);
                let question = Question { reach, ..question.clone() };
                let request = Request { question, first: *first, hops: hops - 1, patience };
                search.awaited.push(link);
                return self.send_lookup(link, Lookup::Query(id, request));
            }
        };
        search.findings.note(&self.links[link.0].neighbour, obstacle, lead.distance);
    }

    fn pass_back(&mut self, id: QueryId, search: &mut Search, is_last: bool) {
        let Search { from, findings, nearest, request, .. } = search;
        findings.gaps.retain(|gap| nearest.is_none_or(|nearest| gap.hops < nearest));
        let Some(link) = *from else {
            findings.tidy(request.first);
            return self.finder.finished.push((id, std::mem::take(findings)));
        };
        let hits = std::mem::take(&mut findings.hits);
        let mut batches = hits.chunks(BATCH);
        let last = batches.next_back().unwrap_or_default();
        for (batch, is_last) in batches.map(|batch| (batch, false)).chain([(last, is_last)]) {
            let mut answer = Findings::default();
            match batch.first() {
                Some(hit) if self.links[link.0].channel.queued_bytes > MAX_QUEUED_BYTES => {
                    let own = Name::lossy(&self.origins[&self.id].name);
                    findings.note(&own, Silence::TooMany, hit.hops);
                }
                _ => answer.hits = batch.to_vec(),
            }
            if is_last {
                answer.gaps = std::mem::take(&mut findings.gaps);
            }
            if is_last || !answer.hits.is_empty() {
                self.send_lookup(link, Lookup::Answer { id, findings: answer, is_last });
            }
        }
    }
}
