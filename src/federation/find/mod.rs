//! Finding sensors on all linked gateways without asking all of them.
//!
//! Each gateway tells each neighbour what lies behind it, in a [`summary`]. A query follows only
//! the links whose summary may hold what it seeks, and its answers come back the way it went.

mod exchange;
mod question;
mod search;
mod summary;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use question::{Findings, Gap, Hit, Question, Request, Silence};
pub use summary::SUMMARY_BYTES;

use super::channel::{Break, Traffic};
use super::message::{Message, size_of};
use super::{Federation, LinkId};
use crate::gateway::Gateway;
use crate::time::{Now, Span, Tick};
use search::Search;
use summary::{Columns, Layer, Summary, Word};

/// The most sensors of other gateways in one answer.
pub const MAX_HITS: u32 = 50_000;
/// The most zones and sensors that a question names, and the most gateways.
pub const MAX_PLACES: usize = 64;
pub const MAX_PATIENCE: Span = Span::minutes(1);
/// The most queries that a gateway has under way for itself, and for each link.
pub const MAX_OPEN: usize = 64;
/// The most queries that it takes from one link in a second.
pub const MAX_QUERY_RATE: u32 = 100;
/// The most sensors in one message, and the most gaps in one answer.
const BATCH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueryId(#[serde(with = "postcard::fixint::le")] pub u64);

/// What lookups send on a link. The order of the variants is part of the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lookup {
    /// The words of the sender's summary that have changed. It is all zeros when a link opens.
    Summary(Vec<Word>),
    /// Its hops and patience are what is left on arrival.
    Query(QueryId, Request),
    /// Each query gets answers until one is the last. Their hops count from the sender.
    Answer { id: QueryId, findings: Findings, is_last: bool },
}

/// What lookups have cost a gateway. `frames` counts messages here, and `bytes` their encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LookupCost {
    /// Queries and answers sent.
    pub queries: Traffic,
    pub summaries: Traffic,
    /// The summaries in memory: those heard, and a copy of those told.
    pub state_bytes: usize,
}

pub(super) struct Finder {
    ways: Vec<Way>,
    /// This gateway's shared sensors, as of [`Gateway::shared_revision`] `counted`.
    own: Layer,
    counted: u64,
    count: Pace,
    /// The links behind which anything may lie, a bit each.
    blind: u64,
    /// Where the summaries that were told may no longer be true.
    stale: Columns,
    tell: Pace,
    searches: BTreeMap<QueryId, Search>,
    finished: Vec<(QueryId, Findings)>,
    last_id: QueryId,
    cost: LookupCost,
}

/// What lookups keep for one link.
#[derive(Default)]
struct Way {
    heard: Option<Summary>,
    told: Option<Summary>,
    /// The queries that it has sent in the second that ends then.
    queries: (Tick, u32),
}

/// Lets work be done at once, unless it has just been done.
struct Pace {
    rests_until: Tick,
    is_held: bool,
}

impl Pace {
    fn new(now: Tick) -> Pace {
        Pace { rests_until: now, is_held: false }
    }

    fn allows(&mut self, now: Tick, is_needed: bool) -> bool {
        self.is_held = is_needed && now < self.rests_until;
        is_needed && !self.is_held
    }

    fn due(&self) -> Option<Tick> {
        self.is_held.then_some(self.rests_until)
    }
}

impl Finder {
    /// Query ids count up from `seed`, which sets them apart from those of other gateways and runs.
    pub fn new(links: usize, seed: u32, now: Tick) -> Finder {
        Finder {
            ways: (0..links.min(super::MAX_LINKS)).map(|_| Way::default()).collect(),
            own: Layer::default(),
            counted: 0,
            count: Pace::new(now),
            blind: 0,
            stale: Columns::default(),
            tell: Pace::new(now),
            searches: BTreeMap::new(),
            finished: Vec::new(),
            last_id: QueryId(u64::from(seed) << 32),
            cost: LookupCost::default(),
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        let searches = self.searches.values().map(Search::next_due);
        searches.chain(self.count.due()).chain(self.tell.due()).min()
    }
}

impl Federation {
    /// Starts a lookup. Its result comes from [`Federation::take_findings`], by its deadline.
    pub fn find(&mut self, now: Now, request: Request, gateway: &Gateway) -> QueryId {
        let id = QueryId(self.finder.last_id.0.wrapping_add(1));
        self.finder.last_id = id;
        self.begin_search(now.tick, None, id, request, gateway);
        self.pursue_searches(now.tick);
        id
    }

    /// This gateway's lookups that have ended since the last call.
    pub fn take_findings(&mut self) -> Vec<(QueryId, Findings)> {
        std::mem::take(&mut self.finder.finished)
    }

    pub fn lookup_cost(&self) -> LookupCost {
        let summaries = self.finder.ways.iter().flat_map(|way| [&way.heard, &way.told]);
        LookupCost { state_bytes: summaries.flatten().count() * SUMMARY_BYTES, ..self.finder.cost }
    }

    pub(super) fn advance_lookups(&mut self, now: Tick, gateway: &Gateway) {
        self.keep_summaries(now, gateway);
        self.pursue_searches(now);
    }

    pub(super) fn hear_lookup(
        &mut self,
        now: Tick,
        link: LinkId,
        lookup: Lookup,
        gateway: &Gateway,
    ) -> Result<(), Break> {
        match lookup {
            Lookup::Summary(words) => return self.hear_summary(link, &words),
            Lookup::Query(_, request) if request.check().is_err() => {
                return Err(Break::Malformed("a query past the limits"));
            }
            Lookup::Query(id, request) => self.begin_search(now, Some(link), id, request, gateway),
            Lookup::Answer { findings, .. }
                if findings.hits.len().max(findings.gaps.len()) > BATCH =>
            {
                return Err(Break::Malformed("an answer past the limits"));
            }
            Lookup::Answer { id, findings, is_last } => {
                self.hear_answer(link, id, findings, is_last);
            }
        }
        Ok(())
    }

    pub(super) fn close_lookups(&mut self, link: LinkId) {
        let way = &mut self.finder.ways[link.0];
        way.told = None;
        if way.heard.take().is_some() {
            self.finder.stale = Columns::ALL;
        }
        let neighbour = &self.links[link.0].neighbour;
        self.finder.searches.retain(|_, search| search.survives_loss_of(link, neighbour));
    }

    fn send_lookup(&mut self, link: LinkId, lookup: Lookup) {
        let traffic = match lookup {
            Lookup::Summary(_) => &mut self.finder.cost.summaries,
            _ => &mut self.finder.cost.queries,
        };
        let message = Message::Lookup(lookup);
        traffic.frames += 1;
        traffic.bytes += size_of(&message) as u64;
        self.send(link, &message);
    }
}
