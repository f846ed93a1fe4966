//! Who subscribes to what, and passing that on.
//!
//! On each link a gateway subscribes to the widest of what its own profiles and its other
//! neighbours subscribe to. A wider subscription is sent before a narrower one is dropped, and the
//! narrower ones before a wider one is withdrawn. So no report is missed when profiles, rendezvous
//! nodes or the strategy change.
//!
//! A link on which this gateway subscribes to [`Subscription::All`] is *flooded*.

use std::collections::BTreeSet;

use super::collections::{LinkId, LinkSet, Map, PerLink, Side};
use super::meter::CostMeter;
use super::settings::Strategy;
use super::table::{MAX_SUBSCRIPTIONS, Significance, Table};
use super::topology::Topology;
use super::wire::{GatewayId, Message, Scope, Slot, Subscription, Transition};
use crate::time::{Span, Tick};

/// For how long the subscriptions of a neighbour that is away stay in force.
pub const KEEP_WHILE_AWAY: Span = Span::hours(1);
/// After a start, for how long a neighbour that has not subscribed yet is taken to want everything.
const KEEP_AFTER_START: Span = Span::minutes(10);
/// For how long a neighbour's previous subscriptions outlast its return. It may have restarted, and
/// still be waiting for the subscriptions of the gateways behind it.
const KEEP_AFTER_RETURN: Span = Span::minutes(1);

pub(super) struct Subscriptions {
    /// The strategy in force, which for `auto` may be one that another gateway has fixed.
    strategy: Strategy,
    /// Those of this gateway's own profiles.
    local: Table,
    neighbours: PerLink<Neighbour>,
    flooded: LinkSet,
    /// The links that have become flooded since [`Subscriptions::take_newly_flooded`].
    newly_flooded: LinkSet,
    meters: PerLink<CostMeter>,
}

/// What one neighbour subscribes to.
#[derive(Default)]
pub(super) struct Neighbour {
    current: Table,
    /// It had too many subscriptions, so it gets every report until the link reopens.
    is_overflowing: bool,
    /// What it subscribed to before the link last closed.
    previous: Table,
    previous_until: Option<Tick>,
    /// It has not subscribed since this gateway started.
    is_unknown: bool,
}

impl Neighbour {
    pub fn is_unknown(&self) -> bool {
        self.is_unknown
    }

    pub fn matches(&mut self, transition: &Transition) -> bool {
        self.current.matches(transition) || self.previous.matches(transition)
    }

    /// A neighbour whose markers are not known may be counting on every report.
    pub fn significance(&mut self, transition: &Transition) -> Significance {
        match self.is_unknown || self.is_overflowing {
            true => Significance::Match,
            false => {
                self.current.significance(transition).max(self.previous.significance(transition))
            }
        }
    }

    /// Whether it could want any report of a sensor in these scopes.
    pub fn watches(&self, scopes: &[Scope]) -> bool {
        self.current.watches(scopes) || self.previous.watches(scopes)
    }

    pub fn count(&self) -> usize {
        self.current.condition_count().max(self.previous.condition_count())
    }

    pub fn memory_usage(&self) -> usize {
        self.current.memory_usage() + self.previous.memory_usage()
    }

    pub fn has_expired(&self, now: Tick) -> bool {
        self.previous_until.is_some_and(|until| until <= now)
    }
}

impl Subscriptions {
    pub fn new(net: &Topology, strategy: Strategy, now: Tick) -> Subscriptions {
        let previous_until = Some(now + KEEP_AFTER_START);
        let unknown = |_| Neighbour { previous_until, is_unknown: true, ..Neighbour::default() };
        Subscriptions {
            strategy,
            local: Table::default(),
            neighbours: net.links.ids().map(unknown).collect(),
            flooded: LinkSet::default(),
            newly_flooded: LinkSet::default(),
            meters: net.links.ids().map(|_| CostMeter::new(now)).collect(),
        }
    }

    /// Whether a local profile is about a sensor in any of these scopes.
    pub fn is_watched_locally(&self, scopes: &[Scope]) -> bool {
        self.local.names_any(scopes)
    }

    pub fn matches_locally(&mut self, transition: &Transition) -> bool {
        self.local.matches(transition)
    }

    pub fn neighbour(&self, link: LinkId) -> &Neighbour {
        &self.neighbours[link]
    }

    pub fn neighbour_mut(&mut self, link: LinkId) -> &mut Neighbour {
        &mut self.neighbours[link]
    }

    pub fn meter(&self, link: LinkId) -> &CostMeter {
        &self.meters[link]
    }

    pub fn meter_mut(&mut self, link: LinkId) -> &mut CostMeter {
        &mut self.meters[link]
    }

    pub fn is_flooded(&self, link: LinkId) -> bool {
        self.flooded.contains(link)
    }

    pub fn take_newly_flooded(&mut self) -> LinkSet {
        std::mem::take(&mut self.newly_flooded)
    }

    /// How this gateway subscribes on a link; never `auto`.
    pub fn strategy_on(&self, link: LinkId) -> Strategy {
        match self.strategy {
            _ if self.is_flooded(link) => Strategy::Events,
            Strategy::Auto => Strategy::Profiles,
            fixed => fixed,
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        let expiries = self.neighbours.values().filter_map(|neighbour| neighbour.previous_until);
        expiries.chain(self.meters.values().map(CostMeter::window_ends)).min()
    }

    pub fn add(&mut self, net: &mut Topology, from: Side, subscription: &Subscription) {
        let Side::Link(link) = from else {
            self.announce(net, from, subscription);
            return self.local.insert(subscription);
        };
        let neighbour = &mut self.neighbours[link];
        if neighbour.is_overflowing {
            return;
        }
        neighbour.is_overflowing = !neighbour.current.has_room_for(subscription);
        if neighbour.is_overflowing {
            let name = net.links[link].neighbour();
            tracing::warn!("{name} has too many conditions, and now gets every event");
        }
        let subscription = if neighbour.is_overflowing { &Subscription::All } else { subscription };
        self.announce(net, from, subscription);
        let table = &mut self.neighbours[link].current;
        for covered in table.covered_by(subscription) {
            table.remove(&covered);
        }
        if !table.contains(subscription) {
            table.insert(subscription);
        }
        if *subscription == Subscription::All {
            self.update_flooding(net);
        }
    }

    pub fn remove(&mut self, net: &mut Topology, from: Side, subscription: &Subscription) {
        let table = match from {
            Side::Link(link) if self.neighbours[link].is_overflowing => return,
            Side::Link(link) => &mut self.neighbours[link].current,
            Side::Local => &mut self.local,
        };
        if table.remove(subscription) {
            self.withdraw(net, from, subscription);
        }
    }

    /// Takes a neighbour to want every report until it subscribes. Subscriptions are not stored,
    /// so after a restart the gateways behind the other links must not filter meanwhile.
    pub fn assume_all(&mut self, link: LinkId) {
        self.neighbours[link].previous.insert(&Subscription::All);
    }

    /// Sends this gateway's subscriptions on a link that has just been introduced.
    pub fn link_introduced(&mut self, net: &mut Topology, link: LinkId) {
        if self.should_flood(link) {
            self.flooded.insert(link);
            net.links[link].send(&Message::Subscribe(Subscription::All));
        }
        self.send_all(net, link);
    }

    /// The neighbour has stated all its subscriptions.
    pub fn link_up(&mut self, net: &mut Topology, link: LinkId, now: Tick) {
        if self.neighbours[link].is_unknown {
            self.expire_previous(net, link);
        }
        self.neighbours[link].previous_until = Some(now + KEEP_AFTER_RETURN);
    }

    /// Keeps a neighbour's subscriptions in force, so that its backlog fills while it is away.
    pub fn link_closing(&mut self, net: &Topology, link: LinkId, now: Tick) {
        self.flooded = self.flooded.without(link);
        let neighbour = &mut self.neighbours[link];
        if net.links[link].is_up() || neighbour.previous_until.is_none() {
            neighbour.previous_until = Some(now + KEEP_WHILE_AWAY);
        }
        neighbour.is_overflowing = false;
        for subscription in std::mem::take(&mut neighbour.current).iter() {
            if !neighbour.previous.contains(&subscription) {
                let fits = neighbour.previous.has_room_for(&subscription);
                neighbour.previous.insert(if fits { &subscription } else { &Subscription::All });
            }
        }
    }

    /// Withdraws what a neighbour subscribed to before its link last closed.
    pub fn expire_previous(&mut self, net: &mut Topology, link: LinkId) {
        let neighbour = &mut self.neighbours[link];
        (neighbour.previous_until, neighbour.is_unknown) = (None, false);
        // Narrow ones go first, so that none is uncovered and sent only to be withdrawn again.
        let mut expired: Vec<_> = neighbour.previous.iter().collect();
        expired.sort_by_key(|it| matches!(it, Subscription::All | Subscription::Attribute(_)));
        for subscription in expired {
            self.neighbours[link].previous.remove(&subscription);
            self.withdraw(net, Side::Link(link), &subscription);
        }
        self.neighbours[link].previous = Table::default();
    }

    /// Moves the subscriptions about gateways that are now behind `link`. `moved` has the side on
    /// which each of them was before, if it was known.
    pub fn reroute(
        &mut self,
        net: &mut Topology,
        link: LinkId,
        moved: &Map<GatewayId, Option<Side>>,
    ) {
        if moved.is_empty() {
            return;
        }
        let all = self.tables_for(link).flat_map(Table::iter);
        let affected: BTreeSet<_> = all.filter(|it| moved.contains_key(&it.gateway())).collect();
        let gateways: BTreeSet<_> = affected.iter().map(Subscription::gateway).collect();
        for subscription in &affected {
            if let Some(Side::Link(old)) = moved[&subscription.gateway()]
                && net.links[old].is_introduced()
            {
                self.send_upkeep(net, old, &Message::Unsubscribe(subscription.clone()));
            }
        }
        if net.links[link].is_introduced() {
            for subscription in self.widest(net, link, affected.into_iter()) {
                self.send_upkeep(net, link, &Message::Subscribe(subscription));
            }
            for gateway in gateways {
                let scope = Scope { gateway, ..Scope::EVERYTHING };
                self.send_upkeep(net, link, &Message::RequestSnapshots(scope));
            }
        }
    }

    /// Follows the strategy that the reachable gateways agree on. Call it when those change.
    pub fn update_strategy(&mut self, net: &mut Topology) {
        let (strategy, owned) = net.routes.agreed_strategy();
        self.strategy = strategy;
        let held = self.local.attributes();
        for slot in Slot::each(owned & !held) {
            self.add(net, Side::Local, &Subscription::Attribute(slot));
        }
        for slot in Slot::each(held & !owned) {
            self.remove(net, Side::Local, &Subscription::Attribute(slot));
        }
        self.update_flooding(net);
    }

    /// Lets `auto` choose again for a link whose measuring window has ended.
    pub fn review_cost(&mut self, net: &mut Topology, link: LinkId, now: Tick) {
        if self.meters[link].window_ends() <= now {
            let is_free = net.links[link].is_up() && !self.must_flood(link);
            let count = self.count_for(link);
            self.meters[link].end_window(now, is_free, count);
            self.update_flooding(net);
        }
    }

    /// Sends a message that only filtering needs, unless the link is flooded. Its cost is counted
    /// either way, so that `auto` can compare the two. Markers are sent on any link.
    pub fn send_upkeep(&mut self, net: &mut Topology, link: LinkId, message: &Message) {
        let is_marker =
            matches!(message, Message::Subscribe(it) | Message::Unsubscribe(it) if it.is_marker());
        if !is_marker {
            self.meters[link].add_upkeep(message.encoded_len());
        }
        if is_marker || !self.is_flooded(link) {
            net.links[link].send(message);
        }
    }

    /// Sends a new subscription on the links where it makes a difference.
    fn announce(&mut self, net: &mut Topology, from: Side, subscription: &Subscription) {
        for link in self.links_lacking(net, from, subscription).iter() {
            self.send_upkeep(net, link, &Message::Subscribe(subscription.clone()));
        }
    }

    /// Withdraws a subscription that has just been removed, after sending those that it covered.
    fn withdraw(&mut self, net: &mut Topology, from: Side, subscription: &Subscription) {
        for link in self.links_lacking(net, from, subscription).iter() {
            let covered = self.tables_for(link).flat_map(|table| table.covered_by(subscription));
            for narrower in self.widest(net, link, covered) {
                self.send_upkeep(net, link, &Message::Subscribe(narrower));
            }
            self.send_upkeep(net, link, &Message::Unsubscribe(subscription.clone()));
        }
        if *subscription == Subscription::All {
            self.update_flooding(net);
        }
    }

    fn send_all(&self, net: &mut Topology, link: LinkId) {
        let all = self.tables_for(link).flat_map(Table::iter);
        for subscription in
            self.widest(net, link, all.filter(|it| !self.is_flooded(link) || it.is_marker()))
        {
            net.links[link].send(&Message::Subscribe(subscription));
        }
    }

    /// The tables whose subscriptions are passed on over `link`.
    fn tables_for(&self, link: LinkId) -> impl Iterator<Item = &Table> {
        let others = self.neighbours.except(link);
        others.flat_map(|other| [&other.current, &other.previous]).chain([&self.local])
    }

    /// Whether `link` leads toward the gateway of a subscription, and no other covers it.
    fn is_needed_on(&self, net: &Topology, link: LinkId, subscription: &Subscription) -> bool {
        let gateway = subscription.gateway();
        *subscription != Subscription::All
            && (gateway == GatewayId::ANY || net.routes.side_of(gateway) == Some(Side::Link(link)))
            && !self.tables_for(link).any(|table| table.covers(subscription))
    }

    /// The links that need a subscription which is in none of their tables.
    fn links_lacking(&self, net: &Topology, from: Side, subscription: &Subscription) -> LinkSet {
        let lacks = |link: &LinkId| {
            Side::Link(*link) != from
                && net.links[*link].is_introduced()
                && !self.tables_for(*link).any(|table| table.contains(subscription))
                && self.is_needed_on(net, *link, subscription)
        };
        net.links.ids().filter(lacks).collect()
    }

    /// Those of `candidates` that are to be sent on `link`.
    fn widest(
        &self,
        net: &Topology,
        link: LinkId,
        candidates: impl Iterator<Item = Subscription>,
    ) -> BTreeSet<Subscription> {
        candidates.filter(|candidate| self.is_needed_on(net, link, candidate)).collect()
    }

    /// Whether another neighbour subscribes to everything, which leaves `link` no choice.
    fn must_flood(&self, link: LinkId) -> bool {
        self.tables_for(link).any(Table::has_all)
    }

    /// The most subscriptions that would have to be sent on a link.
    fn count_for(&self, link: LinkId) -> usize {
        self.tables_for(link).map(Table::len).sum()
    }

    fn should_flood(&self, link: LinkId) -> bool {
        // Two thresholds, so that a count near the neighbour's limit does not switch to and fro.
        let room = MAX_SUBSCRIPTIONS / 4 * if self.is_flooded(link) { 2 } else { 3 };
        let is_cheaper = || self.meters[link].prefers_events() || self.count_for(link) > room;
        self.strategy == Strategy::Events
            || self.must_flood(link)
            || self.strategy == Strategy::Auto && is_cheaper()
    }

    fn update_flooding(&mut self, net: &mut Topology) {
        for link in net.links.ids() {
            let should_flood = net.links[link].is_introduced() && self.should_flood(link);
            if should_flood && !self.is_flooded(link) {
                self.flooded.insert(link);
                self.newly_flooded.insert(link);
                net.links[link].send(&Message::Subscribe(Subscription::All));
                net.links[link].send(&Message::RequestSnapshots(Scope::EVERYTHING));
            } else if !should_flood && self.is_flooded(link) {
                self.flooded = self.flooded.without(link);
                self.send_all(net, link);
                net.links[link].send(&Message::Unsubscribe(Subscription::All));
            }
        }
    }
}
