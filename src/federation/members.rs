//! Which gateways lie behind which link, and what follows from that: loops, the strategy in force
//! and the owners of attributes.

use std::cmp::Reverse;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::channel::Break;
use super::message::{Errand, Member, Message};
use super::relay::Known;
use super::want::{GatewayId, Slot, Want};
use super::{Federation, LinkId, MAX_GATEWAYS, Map, Strategy};
use crate::event::{AttrSet, Name};
use crate::gateway::{Gateway, Mark};
use crate::time::{Now, Tick};

/// How many points each member has on the hash ring.
const RING_POINTS: u64 = 8;

/// A gateway, this one or another, as the source of reports.
pub(super) struct Origin {
    pub name: Arc<str>,
    /// `None` for this gateway. It is remembered while the other is out of reach.
    pub route: Option<LinkId>,
    pub is_reachable: bool,
    pub strategy: Strategy,
    pub run: u32,
    /// The last of its reports that came by in this run.
    pub passed: Option<Mark>,
    /// The token of the probe that is on its way to it.
    pub probe: Option<u32>,
    pub sensors: Map<Box<str>, Known>,
}

impl Origin {
    pub fn new(name: Arc<str>, strategy: Strategy, run: u32) -> Origin {
        let (route, passed, probe, sensors) = Default::default();
        Origin { name, route, is_reachable: true, strategy, run, passed, probe, sensors }
    }

    /// Whether a report with `mark` comes after `last`. Runs count up, and start anywhere on an
    /// empty store, so they are ordered by how far back from the present one they lie.
    pub fn follows(&self, mark: Mark, last: Option<Mark>) -> bool {
        let place = |mark: Mark| (Reverse(self.run.wrapping_sub(mark.run)), mark.serial);
        last.is_none_or(|last| place(mark) > place(last))
    }

    pub fn member(&self) -> Member {
        let serial = self.passed.filter(|mark| mark.run == self.run).map_or(0, |mark| mark.serial);
        let mark = Mark { run: self.run, serial };
        Member { name: self.name.clone(), strategy: self.strategy, mark }
    }
}

impl Federation {
    /// The other gateways that can be reached now, each with the link that leads to it.
    pub fn members(&self) -> impl Iterator<Item = (&str, LinkId)> {
        self.reachable().filter_map(|origin| Some((&*origin.name, origin.route?)))
    }

    /// The link that leads to a gateway, if it can be reached now.
    pub fn route(&self, gateway: GatewayId) -> Option<LinkId> {
        self.origins.get(&gateway).filter(|origin| origin.is_reachable)?.route
    }

    pub(super) fn reachable(&self) -> impl Iterator<Item = &Origin> {
        self.origins.values().filter(|origin| origin.is_reachable)
    }

    fn vet(&mut self, link: LinkId, members: &[Member]) -> Result<(), Break> {
        let neighbour = self.links[link.0].neighbour.as_str();
        let names = || members.iter().map(|member| &*member.name);
        if names().any(|name| Name::new(name).is_err()) {
            return Err(Break::Malformed("a gateway with an impossible name"));
        }
        if !self.links[link.0].is_asked && !names().any(|name| name == neighbour) {
            return Err(Break::Malformed("another gateway's name as its own"));
        }
        let known = |name: &&str| self.origins.get(&GatewayId::of(name));
        let twice = names().filter(|name| known(name).is_some_and(|origin| origin.is_reachable));
        if let Some(name) = twice.min() {
            return Err(Break::Loop(name.to_owned()));
        }
        let strangers = names().filter(|name| known(name).is_none()).count();
        if self.origins.len() + strangers > MAX_GATEWAYS { Err(Break::Crowded) } else { Ok(()) }
    }

    pub(super) fn join(
        &mut self,
        link: LinkId,
        members: Vec<Member>,
        gateway: &mut Gateway,
    ) -> Result<(), Break> {
        self.vet(link, &members)?;
        let (mut rerouted, mut probed) = (Map::default(), Vec::new());
        for Member { name, strategy, mark } in &members {
            let id = GatewayId::of(name);
            let stranger = || Origin::new(name.clone(), *strategy, mark.run);
            let origin = self.origins.entry(id).or_insert_with(stranger);
            (origin.is_reachable, origin.strategy, origin.run) = (true, *strategy, mark.run);
            match origin.route.replace(link) {
                Some(old) if old == link => (),
                old => {
                    rerouted.insert(id, old);
                    self.journal.note_route(name, &self.links[link.0].neighbour);
                }
            }
            // What a gateway did before it was first met is no news.
            if gateway.mark(name).is_none() {
                gateway.set_mark(name, *mark);
                origin.passed = Some(*mark);
            }
            if Name::new(name).is_ok_and(|name| gateway.has_mirrors_of(&name)) {
                self.probes = self.probes.wrapping_add(1);
                origin.probe = Some(self.probes);
                probed.push(Errand { asker: self.id, target: id, token: self.probes });
            }
        }
        self.broadcast(Some(link), &Message::Joined(members));
        self.reroute(link, &rerouted);
        self.agree();
        if !self.links[link.0].is_asked {
            self.ask(link);
        }
        self.probes_due.append(&mut probed);
        Ok(())
    }

    pub(super) fn leave(
        &mut self,
        now: Now,
        link: LinkId,
        mut ids: Vec<GatewayId>,
        since: Tick,
        gateway: &mut Gateway,
    ) {
        ids.retain(|id| {
            let behind = |origin: &&mut Origin| origin.is_reachable && origin.route == Some(link);
            let Some(origin) = self.origins.get_mut(id).filter(behind) else { return false };
            (origin.is_reachable, origin.probe) = (false, None);
            self.known -= std::mem::take(&mut origin.sensors).len();
            Name::new(&origin.name).iter().for_each(|name| gateway.cut_off(now, name, since));
            true
        });
        if !ids.is_empty() {
            self.broadcast(Some(link), &Message::Left(ids));
            self.agree();
        }
    }

    /// Passes on a probe or its echo, behind the recaps that were asked for before it.
    pub(super) fn run_errand(
        &mut self,
        now: Now,
        errand: Errand,
        back: bool,
        gateway: &mut Gateway,
    ) {
        self.serve_refreshes(now, gateway);
        let back = back || errand.target == self.id;
        if let Some(link) = self.route(if back { errand.asker } else { errand.target }) {
            self.send(link, &if back { Message::Echo(errand) } else { Message::Probe(errand) });
        } else if back
            && errand.asker == self.id
            && let Some(origin) = self.origins.get_mut(&errand.target)
            && origin.probe.take_if(|token| *token == errand.token).is_some()
        {
            Name::new(&origin.name).iter().for_each(|name| gateway.forget_unvouched(now, name));
        }
    }

    /// Two gateways within reach that are set to different strategies, neither of them `auto`.
    pub(super) fn dissenters(&self) -> Option<[&Origin; 2]> {
        let fixed = || self.reachable().filter(|origin| origin.strategy != Strategy::Auto);
        let first = fixed().min_by_key(|origin| &origin.name)?;
        let others = fixed().filter(|origin| origin.strategy != first.strategy);
        Some([first, others.min_by_key(|origin| &origin.name)?])
    }

    /// Settles the strategy in force: `auto` follows the fixed ones, unless those differ.
    pub(super) fn agree(&mut self) {
        let fixed = self.reachable().map(|origin| origin.strategy).find(|s| *s != Strategy::Auto);
        let common = fixed.filter(|_| self.dissenters().is_none()).unwrap_or(Strategy::Auto);
        let in_force = |configured| if configured == Strategy::Auto { common } else { configured };
        self.strategy = in_force(self.settings.strategy);

        let mut owned = 0;
        if self.strategy == Strategy::Rendezvous {
            let on_ring =
                |origin: &Origin| origin.is_reachable && in_force(origin.strategy) == self.strategy;
            let members = self.origins.iter().filter(|(_, origin)| on_ring(origin));
            owned = owned_by(self.id, members.map(|(id, _)| *id));
        }
        let held = self.home.kinds;
        Slot::each(owned & !held).for_each(|slot| self.add_want(None, &Want::Kind(slot)));
        Slot::each(held & !owned).for_each(|slot| self.remove_want(None, &Want::Kind(slot)));
        self.reconsider_flooding();
    }
}

/// The slots whose successor on the ring is `own`. `online` and `faulty` have no owner: every
/// sensor has them, so theirs would get everything.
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
    Slot::each(!AttrSet::HEALTH.0).filter(is_owned).map(Slot::bit).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_attribute_has_one_owner_and_a_newcomer_takes_only_its_own() {
        let ids: Vec<_> = (0..9).map(|n| GatewayId::of(&format!("g{n}"))).collect();
        let owned = |own: &GatewayId, count| owned_by(*own, ids[..count].iter().copied());
        let total: u128 = ids[..8].iter().map(|id| u128::from(owned(id, 8))).sum();
        assert_eq!(total, u128::from(!AttrSet::HEALTH.0));
        for id in &ids[..8] {
            assert_eq!(owned(id, 9), owned(id, 8) & !owned(&ids[8], 9));
        }
    }
}
