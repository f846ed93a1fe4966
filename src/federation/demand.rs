//! Passing wants on. A link is asked for the widest of what all the others and this gateway want.
//!
//! A wider want goes out before a narrower one is dropped, and the narrower ones before a wider one
//! is withdrawn. So nothing is missed when profiles, owners or the strategy change.

use std::collections::BTreeSet;

use super::message::{Message, size_of};
use super::table::{MAX_WANTS, Table};
use super::want::{GatewayId, Scope, Want, wants_of};
use super::{Federation, LinkId, Map, Strategy};
use crate::gateway::{Gateway, Interest};
use crate::profile::{Notify, Profile};
use crate::time::Now;

/// Where a want came from: a link, or this gateway.
pub(super) type Source = Option<LinkId>;

impl Federation {
    pub(super) fn take_interests(&mut self, now: Now, gateway: &mut Gateway) {
        let interests = gateway.take_interests();
        let (schema, crossings) = (self.schema.clone(), self.settings.economies.crossings);
        let those =
            |in_force| interests.iter().filter(move |it: &&Interest| it.in_force == in_force);
        for interest in those(true) {
            // Matches need no present state. It is asked for once, to show which sensors there are.
            let Profile { area, notify, whiles, .. } = &*interest.profile;
            let is_needed =
                |scope: &Scope| *notify == Notify::Changes || !self.home.names_any(&[*scope]);
            self.refreshes.extend(Scope::all_of(area).filter(is_needed));
            self.refreshes.extend(whiles.iter().flat_map(|entry| Scope::all_of(&entry.area)));
            wants_of(interest, &schema, crossings)
                .iter()
                .for_each(|want| self.add_want(None, want));
        }
        let mut left = foldhash::HashSet::default();
        for interest in those(false) {
            for want in wants_of(interest, &schema, crossings) {
                self.remove_want(None, &want);
            }
            for area in interest.profile.areas().filter(|area| left.insert(*area)) {
                gateway.forget_unwatched(now, area);
            }
        }
    }

    /// The tables whose wants may be passed to `link`.
    fn tables_for(&self, link: LinkId) -> impl Iterator<Item = &Table> {
        let others = self.links.iter().enumerate().filter(move |(index, _)| *index != link.0);
        others.flat_map(|(_, other)| [&other.wants, &other.former]).chain([&self.home])
    }

    fn leads_to(&self, link: LinkId, want: &Want) -> bool {
        want.gateway() == GatewayId::ANY
            || !self.settings.economies.directed
            || self.origins.get(&want.gateway()).is_some_and(|origin| origin.route == Some(link))
    }

    fn is_covered(&self, link: LinkId, want: &Want) -> bool {
        self.tables_for(link).any(|table| table.covers(want, self.settings.economies.covering))
    }

    /// The links on which `want` would make a difference.
    fn links_lacking(&self, source: Source, want: &Want) -> impl Iterator<Item = LinkId> + use<> {
        let lacks = |link: &LinkId| {
            Some(*link) != source
                && self.links[link.0].is_asked
                && *want != Want::All
                && self.leads_to(*link, want)
                && !self.tables_for(*link).any(|table| table.contains(want))
                && !self.is_covered(*link, want)
        };
        self.link_ids().filter(lacks).collect::<smallvec::SmallVec<[_; 4]>>().into_iter()
    }

    /// Of `wants`, those that `link` is to be asked for.
    fn widest(&self, link: LinkId, wants: impl Iterator<Item = Want>) -> BTreeSet<Want> {
        let is_asked = |want: &Want| {
            *want != Want::All && self.leads_to(link, want) && !self.is_covered(link, want)
        };
        wants.filter(is_asked).collect()
    }

    /// Sends what filtering takes, unless the link sends everything. It is weighed either way.
    pub(super) fn keep_up(&mut self, link: LinkId, message: &Message) {
        let link = &mut self.links[link.0];
        link.meter.keep_up(size_of(message));
        if !link.floods {
            link.channel.send(message);
        }
    }

    pub(super) fn add_want(&mut self, source: Source, want: &Want) {
        for link in self.links_lacking(source, want) {
            self.keep_up(link, &Message::Want(want.clone()));
        }
        let Some(link) = source.map(|link| &mut self.links[link.0]) else {
            return self.home.insert(want);
        };
        for covered in link.wants.covered_by(want, self.settings.economies.covering) {
            link.wants.remove(&covered);
        }
        if !link.wants.contains(want) {
            link.wants.insert(want);
        }
        if *want == Want::All {
            self.reconsider_flooding();
        }
    }

    /// Takes a want from outside. A link that leaves too many gets everything instead.
    pub(super) fn accept_want(&mut self, id: LinkId, want: &Want) {
        let link = &mut self.links[id.0];
        if link.is_overflowing {
            return;
        }
        link.is_overflowing = !link.wants.has_room_for(want);
        if link.is_overflowing {
            tracing::warn!("{} has too many conditions, and now gets every event", link.neighbour);
            return self.add_want(Some(id), &Want::All);
        }
        self.add_want(Some(id), want);
    }

    pub(super) fn remove_want(&mut self, source: Source, want: &Want) {
        let table = match source.map(|link| &mut self.links[link.0]) {
            Some(link) if link.is_overflowing => return,
            Some(link) => &mut link.wants,
            None => &mut self.home,
        };
        if table.remove(want) {
            self.uncover(source, want);
        }
    }

    pub(super) fn withdraw_former(&mut self, link: LinkId) {
        // Narrow ones first, so that none is passed on only to be withdrawn.
        let mut wants: Vec<_> = self.links[link.0].former.iter().collect();
        wants.sort_by_key(|want| matches!(want, Want::All | Want::Kind(_)));
        for want in wants {
            self.links[link.0].former.remove(&want);
            self.uncover(Some(link), &want);
        }
        self.links[link.0].former = Table::default();
    }

    /// Withdraws a want that has just gone, after asking for those that it stood in for.
    fn uncover(&mut self, source: Source, want: &Want) {
        let covering = self.settings.economies.covering;
        for link in self.links_lacking(source, want) {
            let covered = self.tables_for(link).flat_map(|table| table.covered_by(want, covering));
            for narrower in self.widest(link, covered) {
                self.keep_up(link, &Message::Want(narrower));
            }
            self.keep_up(link, &Message::Withdraw(want.clone()));
        }
        if *want == Want::All {
            self.reconsider_flooding();
        }
    }

    /// These gateways are now behind `link`, and were behind another or unknown.
    pub(super) fn reroute(&mut self, link: LinkId, moved: &Map<GatewayId, Option<LinkId>>) {
        if moved.is_empty() {
            return;
        }
        let wants = self.tables_for(link).flat_map(Table::iter);
        let wants: BTreeSet<_> = wants.filter(|want| moved.contains_key(&want.gateway())).collect();
        let gateways: BTreeSet<_> = wants.iter().map(Want::gateway).collect();
        for want in &wants {
            if let Some(old) = moved[&want.gateway()].filter(|old| self.links[old.0].is_asked) {
                self.keep_up(old, &Message::Withdraw(want.clone()));
            }
        }
        if self.links[link.0].is_asked {
            for want in self.widest(link, wants.into_iter()) {
                self.keep_up(link, &Message::Want(want));
            }
            for gateway in gateways {
                self.keep_up(link, &Message::Refresh(Scope { gateway, ..Scope::EVERYTHING }));
            }
        }
    }

    /// Tells a link that has just opened what is wanted of it.
    pub(super) fn ask(&mut self, id: LinkId) {
        let floods = self.should_flood(id);
        (self.links[id.0].is_asked, self.links[id.0].floods) = (true, floods);
        match floods {
            true => self.send(id, &Message::Want(Want::All)),
            false => self.state_wants(id),
        }
        let behind = self.origins.iter().filter(|(_, origin)| origin.route == Some(id));
        let marks = behind.filter_map(|(id, origin)| Some((*id, origin.passed?))).collect();
        self.send(id, &Message::Ready(marks));
    }

    fn state_wants(&mut self, link: LinkId) {
        for want in self.widest(link, self.tables_for(link).flat_map(Table::iter)) {
            self.send(link, &Message::Want(want));
        }
    }

    /// Whether a gateway further on has asked for everything, which leaves this link no choice.
    pub(super) fn must_flood(&self, link: LinkId) -> bool {
        self.tables_for(link).any(|table| table.all)
    }

    /// The most wants that a link could be asked for.
    pub(super) fn demand_on(&self, link: LinkId) -> usize {
        self.tables_for(link).map(Table::len).sum()
    }

    fn should_flood(&self, id: LinkId) -> bool {
        let link = &self.links[id.0];
        let room = if link.floods { MAX_WANTS / 2 } else { MAX_WANTS / 4 * 3 };
        let is_cheaper = || link.meter.prefers_events || self.demand_on(id) > room;
        self.strategy == Strategy::Events
            || self.must_flood(id)
            || self.strategy == Strategy::Auto && is_cheaper()
    }

    pub(super) fn reconsider_flooding(&mut self) {
        for id in self.link_ids() {
            let floods = self.links[id.0].is_asked && self.should_flood(id);
            match (std::mem::replace(&mut self.links[id.0].floods, floods), floods) {
                (false, true) => {
                    // What is known of the sensors behind it is about to count as exact.
                    for origin in self.origins.values_mut().filter(|o| o.route == Some(id)) {
                        self.known -= std::mem::take(&mut origin.sensors).len();
                    }
                    self.send(id, &Message::Want(Want::All));
                    self.send(id, &Message::Refresh(Scope::EVERYTHING));
                }
                (true, false) => {
                    self.state_wants(id);
                    self.send(id, &Message::Withdraw(Want::All));
                }
                _ => (),
            }
        }
    }
}
