//! The routing table: which gateway lies behind which link, and how far its reports have come.

use std::cmp::Reverse;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::collections::{LinkId, Map, Side};
use super::connection::CloseReason;
use super::settings::{MAX_GATEWAYS, Strategy};
use super::wire::{GatewayId, Member, Ping, Slot};
use crate::event::{AttrSet, Name};
use crate::gateway::Mark;

/// How many points each gateway has on the hash ring of the `rendezvous` strategy.
const RING_POINTS: u64 = 8;

/// Every gateway that is known, this one included.
pub(super) struct Routes {
    own_id: GatewayId,
    own_name: Name,
    routes: Map<GatewayId, Route>,
    last_token: u32,
}

pub(super) struct Route {
    name: Name,
    /// Where the gateway is. That is remembered while it is unreachable.
    side: Side,
    is_reachable: bool,
    /// The strategy in its configuration.
    strategy: Strategy,
    run: u32,
    /// The last of its reports that has come by since this gateway started.
    last_seen: Option<Mark>,
    /// The token of the ping that is on its way to it.
    ping: Option<u32>,
}

impl Route {
    fn unreachable(name: Name, side: Side) -> Route {
        let strategy = Strategy::Auto;
        Route { name, side, is_reachable: false, strategy, run: 0, last_seen: None, ping: None }
    }

    /// Whether report `sequence` comes after `last`. Run numbers count up from a random start and
    /// may wrap, so runs are ordered by how far they lie before the present one.
    pub fn is_after(&self, sequence: Mark, last: Option<Mark>) -> bool {
        let order = |it: Mark| (Reverse(self.run.wrapping_sub(it.run)), it.serial);
        last.is_none_or(|last| order(sequence) > order(last))
    }

    /// Notes that a report has come by. Returns false if it has come by before.
    pub fn see(&mut self, sequence: Mark) -> bool {
        let is_new = self.is_after(sequence, self.last_seen);
        if is_new {
            self.last_seen = Some(sequence);
        }
        is_new
    }

    /// Whether the gateway is reachable, and still in the run that made report `sequence`.
    pub fn is_current(&self, sequence: Mark) -> bool {
        self.is_reachable && sequence.run == self.run
    }

    fn latest(&self) -> Mark {
        let serial = self.last_seen.filter(|last| last.run == self.run).map_or(0, |it| it.serial);
        Mark { run: self.run, serial }
    }
}

impl Routes {
    pub fn new(own_name: Name, strategy: Strategy, run: u32) -> Routes {
        let own_id = GatewayId::of(&own_name);
        let own = Route::unreachable(own_name.clone(), Side::Local);
        let own = Route { is_reachable: true, strategy, run, ..own };
        Routes { own_id, own_name, routes: Map::from_iter([(own_id, own)]), last_token: 0 }
    }

    pub fn own_id(&self) -> GatewayId {
        self.own_id
    }

    pub fn own_name(&self) -> &Name {
        &self.own_name
    }

    /// Numbers this gateway's next report.
    pub fn next_sequence(&mut self) -> Option<Mark> {
        let own = self.routes.get_mut(&self.own_id)?;
        let latest = own.latest();
        Some(*own.last_seen.insert(Mark { serial: latest.serial + 1, ..latest }))
    }

    /// Where a gateway is, or was when it was last reachable.
    pub fn side_of(&self, gateway: GatewayId) -> Option<Side> {
        self.routes.get(&gateway).map(|route| route.side)
    }

    /// The link that leads to a gateway, if it is reachable now.
    pub fn link_to(&self, gateway: GatewayId) -> Option<LinkId> {
        match self.routes.get(&gateway).filter(|route| route.is_reachable)?.side {
            Side::Local => None,
            Side::Link(link) => Some(link),
        }
    }

    /// The route of a gateway, if it is behind `link`. A neighbour may speak for no other gateway.
    pub fn behind_mut(&mut self, link: LinkId, gateway: GatewayId) -> Option<&mut Route> {
        self.routes.get_mut(&gateway).filter(|route| route.side == Side::Link(link))
    }

    fn behind(&self, link: LinkId) -> impl Iterator<Item = (GatewayId, &Route)> {
        let routes = self.routes.iter().map(|(id, route)| (*id, route));
        routes.filter(move |(_, route)| route.side == Side::Link(link))
    }

    /// The gateways that a link leads to now.
    pub fn reachable_behind(&self, link: LinkId) -> impl Iterator<Item = (GatewayId, &Name)> {
        self.behind(link).filter(|(_, route)| route.is_reachable).map(|(id, it)| (id, &it.name))
    }

    /// The last report that has come from each gateway behind a link.
    pub fn last_seen_behind(&self, link: LinkId) -> Vec<(GatewayId, Mark)> {
        self.behind(link).filter_map(|(id, route)| Some((id, route.last_seen?))).collect()
    }

    fn reachable(&self) -> impl Iterator<Item = &Route> {
        self.routes.values().filter(|route| route.is_reachable)
    }

    /// The reachable gateways, to introduce to a neighbour.
    pub fn members(&self) -> Vec<Member> {
        let member = |route: &Route| Member {
            name: Arc::from(route.name.as_str()),
            strategy: route.strategy,
            sequence: route.latest(),
        };
        self.reachable().map(member).collect()
    }

    /// Adds a route that an earlier run had stored.
    pub fn restore(&mut self, name: Name, link: LinkId) {
        let entry = self.routes.entry(GatewayId::of(&name));
        entry.or_insert_with(|| Route::unreachable(name, Side::Link(link)));
    }

    /// Checks that these gateways can join without a loop and within the limit.
    pub fn check_joining(&self, names: &[Name]) -> Result<(), CloseReason> {
        let known = |name: &&Name| self.routes.get(&GatewayId::of(name));
        let twice = names.iter().filter(|name| known(name).is_some_and(|route| route.is_reachable));
        if let Some(name) = twice.min_by_key(|name| name.as_str()) {
            return Err(CloseReason::Loop(name.to_string()));
        }
        let new = names.iter().filter(|name| known(name).is_none()).count();
        if self.routes.len() + new > MAX_GATEWAYS {
            Err(CloseReason::TooManyGateways)
        } else {
            Ok(())
        }
    }

    /// Makes a gateway reachable over `link`, and returns where it was before.
    pub fn join(&mut self, link: LinkId, name: &Name, member: &Member) -> Option<Side> {
        let (id, side) = (GatewayId::of(name), Side::Link(link));
        let before = self.side_of(id);
        let route = self.routes.entry(id).or_insert_with(|| Route::unreachable(name.clone(), side));
        (route.side, route.is_reachable) = (side, true);
        (route.strategy, route.run) = (member.strategy, member.sequence.run);
        before
    }

    /// Makes a gateway unreachable, and returns its name, if `link` led to it.
    pub fn leave(&mut self, link: LinkId, gateway: GatewayId) -> Option<&Name> {
        let route = self.behind_mut(link, gateway).filter(|route| route.is_reachable)?;
        (route.is_reachable, route.ping) = (false, None);
        Some(&route.name)
    }

    /// Makes a ping to a gateway. The pongs of earlier ones no longer count.
    pub fn start_ping(&mut self, to: GatewayId) -> Option<Ping> {
        self.last_token = self.last_token.wrapping_add(1);
        self.routes.get_mut(&to)?.ping = Some(self.last_token);
        Some(Ping { from: self.own_id, to, token: self.last_token })
    }

    /// Returns the name of the gateway that has answered, if this is the pong that was awaited.
    pub fn end_ping(&mut self, pong: Ping) -> Option<&Name> {
        let route = self.routes.get_mut(&pong.to).filter(|_| pong.from == self.own_id)?;
        route.ping.take_if(|token| *token == pong.token).map(|_| &route.name)
    }

    /// Two reachable gateways that are set to different strategies, neither of them `auto`.
    fn conflicting(&self) -> Option<[&Route; 2]> {
        let fixed = || self.reachable().filter(|route| route.strategy != Strategy::Auto);
        let first = fixed().min_by_key(|route| route.name.as_str())?;
        let others = fixed().filter(|route| route.strategy != first.strategy);
        Some([first, others.min_by_key(|route| route.name.as_str())?])
    }

    /// A warning, if the gateways are set to strategies that differ.
    pub fn strategy_conflict(&self) -> Option<String> {
        let [one, other] =
            self.conflicting()?.map(|route| format!("{} to \"{}\"", route.name, route.strategy));
        Some(format!(
            "there is no common strategy, as the configuration sets {one} and {other}; each keeps \
             its own, which loses nothing but may cost traffic"
        ))
    }

    /// The strategy in force here, and the mask of the slots whose rendezvous node this gateway
    /// is. `auto` follows the strategy that other gateways have fixed, unless they conflict.
    pub fn agreed_strategy(&self) -> (Strategy, u64) {
        let fixed = self.reachable().map(|route| route.strategy).find(|it| *it != Strategy::Auto);
        let common = fixed.filter(|_| self.conflicting().is_none()).unwrap_or(Strategy::Auto);
        let in_force = |route: &Route| match route.strategy {
            Strategy::Auto => common,
            fixed => fixed,
        };
        let strategy = self.routes.get(&self.own_id).map_or(common, in_force);
        if strategy != Strategy::Rendezvous {
            return (strategy, 0);
        }
        let ring = self.routes.iter().filter(|(_, it)| it.is_reachable && in_force(it) == strategy);
        (strategy, owned_by(self.own_id, ring.map(|(id, _)| *id)))
    }
}

/// The slots whose successor on the ring is `own`. `online` and `faulty` have no owner: every
/// sensor has them, so their owner would get every report.
fn owned_by(own: GatewayId, members: impl Iterator<Item = GatewayId>) -> u64 {
    let point = |id: GatewayId, seed| (xxh3_64_with_seed(&id.0.to_le_bytes(), seed), id);
    let mut ring: Vec<_> =
        members.flat_map(|id| (0..RING_POINTS).map(move |seed| point(id, seed))).collect();
    ring.sort_unstable();
    let is_owned = |slot: &Slot| {
        let place = xxh3_64_with_seed(&[slot.0], 0);
        let successor = ring.get(ring.partition_point(|(point, _)| *point < place));
        successor.or(ring.first()).is_some_and(|(_, id)| *id == own)
    };
    Slot::each(!AttrSet::HEALTH.words()[0]).filter(is_owned).map(Slot::bit).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_attribute_has_one_owner_and_a_newcomer_takes_only_its_own() {
        let ids: Vec<_> = (0..9).map(|n| GatewayId::of(&format!("g{n}"))).collect();
        let owned = |own: &GatewayId, count| owned_by(*own, ids[..count].iter().copied());
        let total: u128 = ids[..8].iter().map(|id| u128::from(owned(id, 8))).sum();
        assert_eq!(total, u128::from(!AttrSet::HEALTH.words()[0]));
        for id in &ids[..8] {
            assert_eq!(owned(id, 9), owned(id, 8) & !owned(&ids[8], 9));
        }
    }
}
