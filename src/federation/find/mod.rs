//! Finding sensors on all linked gateways without asking all of them.
//!
//! Each gateway *advertises* to each neighbour which sensors lie behind it. A query follows only
//! the links whose advertisement may hold what it seeks, and its answers come back the same way.

mod advertiser;
mod bloom;
mod local;
mod search;

use std::collections::BTreeMap;

pub use super::wire::{Findings, Gap, GapCause, Hit, MAX_PLACES, QueryId, Question, Request};
pub use bloom::ADVERTISEMENT_BYTES;
pub use local::{MAX_HITS, answer_alone};

use super::collections::{LinkId, PerLink, Side};
use super::connection::CloseReason;
use super::topology::Topology;
use super::wire::{Lookup, MAX_ANSWER_ITEMS};
use crate::gateway::Gateway;
use crate::time::{Span, Tick};
use advertiser::Advertiser;
use search::Search;

/// The most queries that a gateway has under way for itself, and for each link.
pub const MAX_OPEN: usize = 64;
/// The most queries that it takes from one link in a second.
pub const MAX_QUERY_RATE: u32 = 100;

pub(super) struct Finder {
    advertiser: Advertiser,
    searches: BTreeMap<QueryId, Search>,
    /// This gateway's own lookups that have ended.
    finished: Vec<(QueryId, Findings)>,
    last_id: QueryId,
    rates: PerLink<QueryRate>,
}

/// How many queries a link has sent in the present second.
#[derive(Default)]
struct QueryRate {
    second_ends: Tick,
    count: u32,
}

impl QueryRate {
    fn admits(&mut self, now: Tick) -> bool {
        if self.count == 0 || self.second_ends <= now {
            *self = QueryRate { second_ends: now + Span::seconds(1), count: 0 };
        }
        self.count = self.count.saturating_add(1);
        self.count <= MAX_QUERY_RATE
    }
}

impl Finder {
    /// Query ids count up from `seed`, which sets them apart from those of other gateways and runs.
    pub fn new(net: &Topology, seed: u32, now: Tick) -> Finder {
        Finder {
            advertiser: Advertiser::new(net, now),
            searches: BTreeMap::new(),
            finished: Vec::new(),
            last_id: QueryId(u64::from(seed) << 32),
            rates: net.links.ids().map(|_| QueryRate::default()).collect(),
        }
    }

    pub fn find(
        &mut self,
        now: Tick,
        net: &mut Topology,
        request: Request,
        gateway: &Gateway,
    ) -> QueryId {
        self.last_id = QueryId(self.last_id.0.wrapping_add(1));
        self.start(now, net, Search::new(now, Side::Local, self.last_id, request), gateway);
        self.advance_searches(now, net);
        self.last_id
    }

    pub fn take_findings(&mut self) -> Vec<(QueryId, Findings)> {
        std::mem::take(&mut self.finished)
    }

    pub fn memory_usage(&self, link: LinkId) -> usize {
        self.advertiser.memory_usage(link)
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.searches.values().map(Search::next_due).chain(self.advertiser.next_due()).min()
    }

    pub fn advance(&mut self, now: Tick, net: &mut Topology, gateway: &Gateway) {
        self.advertiser.advance(now, net, gateway);
        self.advance_searches(now, net);
    }

    pub fn receive(
        &mut self,
        now: Tick,
        net: &mut Topology,
        link: LinkId,
        lookup: Lookup,
        gateway: &Gateway,
    ) -> Result<(), CloseReason> {
        match lookup {
            Lookup::Advertise(words) => self.advertiser.receive(link, &words)?,
            Lookup::Query(_, request) if request.check().is_err() => {
                return Err(CloseReason::Malformed("a query past the limits"));
            }
            Lookup::Query(id, request) => {
                self.start(now, net, Search::new(now, Side::Link(link), id, request), gateway);
            }
            Lookup::Answer { findings, .. }
                if findings.hits.len().max(findings.gaps.len()) > MAX_ANSWER_ITEMS =>
            {
                return Err(CloseReason::Malformed("an answer past the limits"));
            }
            Lookup::Answer { id, findings, is_last } => {
                if let Some(search) = self.searches.get_mut(&id) {
                    search.receive(net, link, findings, is_last);
                }
            }
        }
        Ok(())
    }

    pub fn link_closed(&mut self, net: &Topology, link: LinkId) {
        self.advertiser.link_closed(link);
        self.searches.retain(|_, search| search.asker() != Side::Link(link));
        self.searches.values_mut().for_each(|search| search.link_closed(net, link));
    }

    fn start(&mut self, now: Tick, net: &mut Topology, mut search: Search, gateway: &Gateway) {
        if self.admits(now, &search) {
            search.plan(net, &self.advertiser, gateway);
            self.searches.insert(search.id(), search);
        } else {
            search.refuse(net);
            self.finished.extend(search.finish(net));
        }
    }

    /// A query that is already under way here has come round a loop, and is not taken twice.
    fn admits(&mut self, now: Tick, search: &Search) -> bool {
        let is_within_rate = match search.asker() {
            Side::Local => true,
            Side::Link(link) => self.rates[link].admits(now),
        };
        is_within_rate
            && search.is_within_limits()
            && !self.searches.contains_key(&search.id())
            && self.searches.values().filter(|open| open.asker() == search.asker()).count()
                < MAX_OPEN
    }

    fn advance_searches(&mut self, now: Tick, net: &mut Topology) {
        self.searches.retain(|_, search| {
            search.advance(now, net);
            if search.has_ended() {
                self.finished.extend(search.finish(net));
            }
            !search.has_ended()
        });
    }
}
