//! Exchanging advertisements with the neighbours. Only the words that change are sent, so a network
//! whose sensors stay as they are sends nothing.

use super::bloom::{ADVERTISEMENT_BYTES, Advertisement, Columns, LAYERS, Layer, UNKNOWN, merge};
use crate::federation::collections::{LinkId, LinkSet, PerLink};
use crate::federation::connection::CloseReason;
use crate::federation::topology::Topology;
use crate::federation::wire::{Lookup, Message, Word};
use crate::gateway::Gateway;
use crate::time::{Span, Tick};

/// Changes that follow each other more closely than this are sent together.
const MIN_INTERVAL: Span = Span(100);
/// Rebuilding the own layer reads all sensors, so it waits a millisecond longer for every so many.
const SENSORS_A_MILLISECOND: usize = 10;

pub(super) struct Advertiser {
    received: PerLink<Option<Advertisement>>,
    /// A copy of what each neighbour has been sent.
    sent: PerLink<Option<Advertisement>>,
    /// This gateway's shared sensors, as of `own_revision`.
    own: Layer,
    own_revision: u64,
    rebuilding: Throttle,
    /// The links that have no advertisement, so that anything may lie behind them.
    unknown: LinkSet,
    /// The columns in which what was sent may be out of date.
    stale: Columns,
    sending: Throttle,
}

/// Lets work be done at once, unless it has just been done.
struct Throttle {
    closed_until: Tick,
    is_holding_work: bool,
}

impl Throttle {
    fn new(now: Tick) -> Throttle {
        Throttle { closed_until: now, is_holding_work: false }
    }

    fn allows(&mut self, now: Tick, has_work: bool) -> bool {
        self.is_holding_work = has_work && now < self.closed_until;
        has_work && !self.is_holding_work
    }

    fn next_due(&self) -> Option<Tick> {
        self.is_holding_work.then_some(self.closed_until)
    }
}

impl Advertiser {
    pub fn new(net: &Topology, now: Tick) -> Advertiser {
        Advertiser {
            received: net.links.ids().map(|_| None).collect(),
            sent: net.links.ids().map(|_| None).collect(),
            own: Layer::default(),
            own_revision: 0,
            rebuilding: Throttle::new(now),
            unknown: LinkSet::default(),
            stale: Columns::default(),
            sending: Throttle::new(now),
        }
    }

    pub fn received(&self, link: LinkId) -> Option<&Advertisement> {
        self.received[link].as_ref()
    }

    pub fn memory_usage(&self, link: LinkId) -> usize {
        self.received[link].iter().chain(&self.sent[link]).count() * ADVERTISEMENT_BYTES
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.rebuilding.next_due().into_iter().chain(self.sending.next_due()).min()
    }

    pub fn receive(&mut self, link: LinkId, words: &[Word]) -> Result<(), CloseReason> {
        let received = self.received[link].get_or_insert_default();
        for word in words {
            let column = received.set(*word);
            self.stale.insert(column.ok_or(CloseReason::Malformed("a summary past the limits"))?);
        }
        Ok(())
    }

    pub fn link_closed(&mut self, link: LinkId) {
        self.sent[link] = None;
        if self.received[link].take().is_some() {
            self.stale = Columns::ALL;
        }
    }

    pub fn advance(&mut self, now: Tick, net: &mut Topology, gateway: &Gateway) {
        self.rebuild_own(now, gateway);
        let is_unknown = |link: &LinkId| self.received[*link].is_none() && !net.is_standby(*link);
        let unknown = net.links.ids().filter(is_unknown).collect();
        if std::mem::replace(&mut self.unknown, unknown) != unknown {
            self.stale.insert(UNKNOWN);
        }
        let up: LinkSet = net.links.ids().filter(|link| net.links[*link].is_up()).collect();
        let has_newcomer = up.iter().any(|link| self.sent[link].is_none());
        if self.sending.allows(now, has_newcomer || self.stale != Columns::default()) {
            self.sending.closed_until = now + MIN_INTERVAL;
            let stale = std::mem::take(&mut self.stale);
            up.iter().for_each(|link| self.send(net, link, stale));
        }
    }

    fn rebuild_own(&mut self, now: Tick, gateway: &Gateway) {
        let revision = gateway.view().shared_revision();
        if self.rebuilding.allows(now, self.own_revision != revision) {
            let shared = gateway.view().listings().filter(|listing| listing.is_shared);
            let own = Layer::of(shared, &gateway.settings().schema);
            let changed =
                Columns::ALL.iter().filter(|column| own.0[*column] != self.own.0[*column]);
            changed.for_each(|column| self.stale.insert(column));
            (self.own, self.own_revision) = (own, revision);
            let effort = Span((gateway.view().listings().count() / SENSORS_A_MILLISECOND) as i64);
            self.rebuilding.closed_until = now + MIN_INTERVAL + effort;
        }
    }

    fn send(&mut self, net: &mut Topology, link: LinkId, stale: Columns) {
        let is_first = self.sent[link].is_none();
        let (mut sent, mut words) = (self.sent[link].take().unwrap_or_default(), Vec::new());
        for column in if is_first { Columns::ALL } else { stale }.iter() {
            let changed = |layer| sent.update(layer, column, self.word_for(link, layer, column));
            words.extend((0..LAYERS).filter_map(changed));
        }
        self.sent[link] = Some(sent);
        if is_first || !words.is_empty() {
            net.links[link].send(&Message::Lookup(Lookup::Advertise(words)));
        }
    }

    /// A word of what lies behind this gateway as seen from `to`: its own sensors, and then what
    /// its other neighbours advertise, one layer farther off.
    fn word_for(&self, to: LinkId, layer: usize, column: usize) -> u64 {
        let nearer = match layer {
            0 => return self.own.0[column],
            _ if layer == LAYERS - 1 => layer - 1..LAYERS,
            _ => layer - 1..layer,
        };
        if column == UNKNOWN && layer == 1 && !self.unknown.without(to).is_empty() {
            return 1;
        }
        let others = self.received.except(to).flatten();
        let layers = others.flat_map(|advertisement| &advertisement.0[nearer.clone()]);
        merge(column, layers.map(|layer| layer.0[column]))
    }
}
