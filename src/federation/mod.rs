//! Many gateways as one: content-based publish and subscribe over a tree of links.
//!
//! Like the gateway's core, this reads no clock or socket. Frames and the time go in, and frames
//! come out. *Subscriptions* flow toward the sensors, and the *reports* that match them flow back.
//! A new subscriber gets a *snapshot* of each sensor, and a notification between two reports asks
//! for one. The strategies differ only in what a gateway subscribes to:
//!
//! | Strategy | A gateway subscribes to |
//! |---|---|
//! | events | everything |
//! | profiles | the bounds and conditions of its profiles, and of the gateways behind it |
//! | rendezvous | those too, and each attribute whose rendezvous node it is |
//!
//! A subscription that a wider one covers is not passed on. That is why conditions travel only as
//! far as a rendezvous node, and why strategies can mix and change without a report being missed.
//!
//! [`Federation`] hands each message to the part whose job it is:
//!
//! | Part | Job |
//! |---|---|
//! | `links`, `connection` | Opening and closing each link; frames and heartbeats |
//! | `routes` | Which gateway is behind which link |
//! | `subscriptions` | Who subscribes to what; flooding or filtering |
//! | `forwarder` | Reports and snapshots, with their `cache` and each link's `backlog` |
//! | `journal`, `write_policy` | What must outlast a restart, and when it is written |
//! | [`find`] | Lookups for sensors |

mod backlog;
mod cache;
mod collections;
mod connection;
pub mod find;
mod forwarder;
mod journal;
mod links;
mod meter;
mod needs;
mod routes;
mod settings;
mod status;
mod subscriptions;
mod table;
mod topology;
pub mod wire;
mod write_policy;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use collections::LinkId;
pub use connection::Traffic;
pub use settings::{MAX_LINKS, Settings, Strategy};
pub use status::{LinkState, LinkStatus};

use crate::event::Name;
use crate::gateway::{Change, ChangeStream, Gateway, Mark, StepCause};
use crate::profile::{Grant, Notify, Profile};
use crate::saved::{Changes, Saved};
use crate::time::{Now, Span, Tick};
use collections::{Map, Side};
use connection::{CloseReason, Event};
use find::{Finder, Findings, QueryId, Request};
use forwarder::{Context, Forwarder};
use journal::Journal;
use links::Link;
use needs::subscriptions_for;
use routes::Routes;
use subscriptions::Subscriptions;
use topology::Topology;
use wire::{GatewayId, Member, Message, Ping, Scope};

pub struct Federation {
    share: Grant,
    net: Topology,
    subscriptions: Subscriptions,
    forwarder: Forwarder,
    journal: Journal,
    finder: Finder,
    /// Pings to gateways that have just joined. They are sent behind the requests for snapshots.
    unsent_pings: Vec<Ping>,
    /// Sharing begins with a change for each shared sensor, which only tells how it stands and is
    /// no news. This many of those are still to come.
    initial_states: usize,
}

impl Federation {
    /// Links a gateway to up to [`MAX_LINKS`] neighbours. `seed` must differ from start to start.
    /// The gateway's changes must be [followed](Federation::follow) before it takes any input.
    pub fn new(
        settings: Settings,
        neighbours: &[Name],
        seed: u64,
        now: Now,
        gateway: &mut Gateway,
    ) -> Federation {
        let name = gateway.settings().id.clone();
        let seed = seed ^ GatewayId::of(&name).0;
        let seed_for = |name: &Name| xxh3_64_with_seed(name.as_bytes(), seed) as u32;
        // The run number grows by a random step, as the last run may have failed to store its own.
        let after = |last: Mark| last.run.wrapping_add(1 + seed_for(&name) % 4096);
        let run = gateway.mark(&name).map_or(seed_for(&name), after);
        gateway.set_mark(&name, Mark { run, serial: 0 });
        gateway.share(settings.share.clone());

        let link = |name: &Name| Link::new(name.clone(), seed_for(name), now.tick);
        let mut net = Topology {
            links: neighbours.iter().take(MAX_LINKS).map(link).collect(),
            routes: Routes::new(name.clone(), settings.strategy, run),
        };
        let mut subscriptions = Subscriptions::new(&net, settings.strategy, now.tick);
        subscriptions.update_strategy(&mut net);
        Federation {
            share: settings.share,
            finder: Finder::new(&net, seed_for(&name), now.tick),
            forwarder: Forwarder::new(&net),
            net,
            subscriptions,
            journal: Journal::default(),
            unsent_pings: Vec::new(),
            initial_states: gateway.view().listings().filter(|listing| listing.is_shared).count(),
        }
    }

    /// Takes up the routes and backlogs of the last run, and from here on keeps track of what to
    /// [save](Federation::save). Call it before any link is connected.
    pub fn restore(&mut self, now: Now, saved: &Saved, gateway: &mut Gateway) {
        for (name, link) in self.journal.restore_routes(saved, &self.net.links) {
            self.subscriptions.assume_all(link);
            gateway.cut_off(now, &name, now.tick);
            self.net.routes.restore(name, link);
        }
        gateway.retain_mirrors(now, |name| self.net.routes.side_of(GatewayId::of(name)).is_some());
        self.journal.restore_reports(now.tick, saved, &self.net.links, |link, report| {
            self.forwarder.backlog_mut(link).push_unsent(now.tick, report);
        });
        self.forwarder.drop_unshared(self.net.routes.own_id(), &self.share);
    }

    /// Adds the reports that are due to `changes`, and returns whether there were any. If
    /// so, the frames queued by now should wait for that commit: a reading that is not stored is
    /// delivered again after a crash, and would then be reported twice.
    pub fn save(&mut self, now: Now, changes: &mut Changes) -> bool {
        self.journal.save(now.tick, &self.net.links, changes)
    }

    /// Has the next save include the reports that could otherwise wait. Call it before a stop.
    pub fn save_all_next(&mut self) {
        self.journal.write_next();
    }

    pub fn link_ids(&self) -> impl Iterator<Item = LinkId> + use<> {
        self.net.links.ids()
    }

    /// Changes the zones that others may see. Sensors that are now outside them are taken back.
    pub fn set_share(&mut self, share: Grant, gateway: &mut Gateway) {
        if share != self.share {
            self.share = share.clone();
            gateway.share(share);
            self.forwarder.drop_unshared(self.net.routes.own_id(), &self.share);
        }
    }

    /// The link's broker now carries frames both ways.
    pub fn connected(&mut self, now: Now, link: LinkId) {
        let connection = self.net.links[link].connection_mut();
        if connection.is_offline() {
            connection.start(now.tick);
        }
    }

    pub fn disconnected(&mut self, now: Now, link: LinkId, why: String, gateway: &mut Gateway) {
        self.close(now, link, CloseReason::Broker(why), gateway);
    }

    /// Subscribes for the core's new profiles, and publishes the changes of its shared sensors.
    /// This and most other calls may change the core again, and those changes must be followed too.
    pub fn follow(&mut self, now: Now, changes: &ChangeStream, gateway: &mut Gateway) {
        self.follow_profiles(now, changes, gateway);
        let (mut has_withdrawn, mut wants_snapshots) = (false, false);
        for change in changes.iter() {
            if let Change::SnapshotWanted(sensor) = change {
                self.forwarder.request_snapshots(Side::Local, Scope::of_sensor(sensor));
                wants_snapshots = true;
            }
            let Change::Shared(step) = change else { continue };
            let is_gone = step.cause == StepCause::Gone;
            if self.initial_states > 0 {
                self.initial_states -= 1;
                self.forwarder.cache_local(&mut self.net, step, &gateway.settings().schema);
            } else if is_gone || self.share.covers(step.sensor.zone.as_ref()) {
                let (forwarder, mut cx) = self.forwarding(now, gateway);
                forwarder.publish(&mut cx, step);
                has_withdrawn |= is_gone;
            }
        }
        if wants_snapshots {
            self.serve_snapshots(now, gateway);
        }
        self.save_due(now, gateway);
        if has_withdrawn {
            self.forwarder.drop_unshared(self.net.routes.own_id(), &self.share);
        }
    }

    /// Takes in a frame, which may hold any bytes. The core's changes up to now must have been
    /// followed, and [`Federation::advance`] must come after the batch.
    pub fn receive(&mut self, now: Now, link: LinkId, frame: &[u8], gateway: &mut Gateway) {
        let connection = self.net.links[link].connection_mut();
        connection.count_frame(frame);
        let mut event = connection.receive(now.tick, frame);
        if let Event::Broken(CloseReason::Restarted) = event {
            // The hello that ends the old connection also begins the new one.
            self.close(now, link, CloseReason::Restarted, gateway);
            event = self.net.links[link].connection_mut().receive(now.tick, frame);
        }
        self.handle_event(now, link, event, gateway);
    }

    /// Answers requests for snapshots and does what is due. Call it after each batch of input, when
    /// the core's changes have been followed.
    pub fn advance(&mut self, now: Now, gateway: &mut Gateway) {
        for link in self.link_ids() {
            let interval = self.forwarder.heartbeat_interval();
            let event = self.net.links[link].connection_mut().advance(now.tick, interval);
            self.handle_event(now, link, event, gateway);
            if self.subscriptions.neighbour(link).has_expired(now.tick) {
                if !self.net.links[link].is_up() {
                    self.forwarder.backlog_mut(link).drop_all(now.tick);
                }
                self.subscriptions.expire_previous(&mut self.net, link);
            }
            self.subscriptions.review_cost(&mut self.net, link, now.tick);
        }
        self.serve_snapshots(now, gateway);
        for ping in std::mem::take(&mut self.unsent_pings) {
            self.route_ping(ping);
        }
        self.link_ids().for_each(|link| self.subscriptions.meter_mut(link).end_batch());
        self.save_due(now, gateway);
        self.finder.advance(now.tick, &mut self.net, gateway);
    }

    /// When [`Federation::advance`] next has something to do.
    pub fn next_due(&self) -> Option<Tick> {
        let connections = self.net.links.values().map(|link| link.connection().next_due());
        connections
            .chain([
                self.subscriptions.next_due(),
                self.forwarder.next_due(),
                self.finder.next_due(),
            ])
            .flatten()
            .min()
    }

    /// The next payload to publish on a link.
    pub fn next_frame(&mut self, link: LinkId) -> Option<Vec<u8>> {
        self.net.links[link].connection_mut().next_frame()
    }

    /// Starts a lookup. Its result comes from [`Federation::take_findings`], by its timeout.
    pub fn find(&mut self, now: Now, request: Request, gateway: &Gateway) -> QueryId {
        self.finder.find(now.tick, &mut self.net, request, gateway)
    }

    /// This gateway's lookups that have ended since the last call.
    pub fn take_findings(&mut self) -> Vec<(QueryId, Findings)> {
        self.finder.take_findings()
    }

    /// The state of each link, in the order of the configuration.
    pub fn report(&self, now: Now) -> Vec<LinkStatus> {
        self.link_ids().map(|link| self.link_status(now, link)).collect()
    }

    fn link_status(&self, now: Now, id: LinkId) -> LinkStatus {
        let (link, routes) = (&self.net.links[id], &self.net.routes);
        let (subscribed, backlog) = (self.subscriptions.neighbour(id), self.forwarder.backlog(id));
        let mut reaches: Vec<_> =
            routes.reachable_behind(id).map(|(_, it)| it.to_string()).collect();
        reaches.sort_unstable();
        LinkStatus {
            gateway: link.neighbour().clone(),
            state: link.state(),
            since: now.at(link.since()).wall,
            problem: match link.is_up() {
                true => backlog.trouble(now.tick).or_else(|| routes.strategy_conflict()),
                false => link.problem(routes.own_name()),
            },
            strategy: self.subscriptions.strategy_on(id),
            reaches,
            sent: link.connection().sent(),
            received: link.connection().received(),
            matching_share: self.subscriptions.meter(id).matching_share(),
            conditions: subscribed.count(),
            table_bytes: subscribed.memory_usage(),
            advertisement_bytes: self.finder.memory_usage(id),
            waiting: if link.is_up() { 0 } else { backlog.len() },
            dropped: backlog.dropped(),
        }
    }

    fn forwarding<'a>(
        &'a mut self,
        now: Now,
        gateway: &'a mut Gateway,
    ) -> (&'a mut Forwarder, Context<'a>) {
        let Federation { forwarder, net, subscriptions, journal, .. } = self;
        (forwarder, Context { now, net, subscriptions, journal, gateway })
    }

    fn save_due(&mut self, now: Now, gateway: &mut Gateway) {
        let (forwarder, mut cx) = self.forwarding(now, gateway);
        forwarder.save_due(&mut cx);
    }

    fn serve_snapshots(&mut self, now: Now, gateway: &mut Gateway) {
        let (forwarder, mut cx) = self.forwarding(now, gateway);
        forwarder.serve_snapshots(&mut cx);
    }

    /// New profiles come first, so that what an edited profile still needs is never withdrawn.
    fn follow_profiles(&mut self, now: Now, changes: &ChangeStream, gateway: &mut Gateway) {
        let interests = changes.iter().filter_map(|change| match change {
            Change::Interest(interest) => Some(interest),
            _ => None,
        });
        for interest in interests.clone().filter(|interest| interest.in_force) {
            // `notify = "every"` needs no state. It asks once, to learn which sensors there are.
            let Profile { area, notify, whiles, .. } = &*interest.profile;
            let is_needed = |scope: &Scope| {
                *notify == Notify::Changes || !self.subscriptions.is_watched_locally(&[*scope])
            };
            let whiles = whiles.iter().flat_map(|entry| Scope::remote_parts_of(&entry.area));
            for scope in Scope::remote_parts_of(area).filter(is_needed).chain(whiles) {
                self.forwarder.request_snapshots(Side::Local, scope);
            }
            for subscription in subscriptions_for(&interest.profile, &gateway.settings().schema) {
                self.subscriptions.add(&mut self.net, Side::Local, &subscription);
            }
        }
        let mut pruned = foldhash::HashSet::default();
        for interest in interests.filter(|interest| !interest.in_force) {
            for subscription in subscriptions_for(&interest.profile, &gateway.settings().schema) {
                self.subscriptions.remove(&mut self.net, Side::Local, &subscription);
            }
            for area in interest.profile.areas().filter(|area| pruned.insert(*area)) {
                gateway.forget_unwatched(now, area);
            }
        }
    }

    fn handle_event(&mut self, now: Now, link: LinkId, event: Event, gateway: &mut Gateway) {
        let outcome = match event {
            Event::Nothing => return,
            Event::Opened => {
                self.forwarder.take_offered(link);
                return self.net.links[link].send(&Message::Joined(self.net.routes.members()));
            }
            Event::HeartbeatDue => {
                let offered = self.forwarder.take_offered(link);
                let interval = self.forwarder.heartbeat_interval().0 as u16;
                return self.net.links[link].send(&Message::Heartbeat { offered, interval });
            }
            Event::Messages(bytes) => Message::decode_all(bytes).try_for_each(|message| {
                let message =
                    message.ok_or(CloseReason::Malformed("a message that cannot be read"));
                self.handle_message(now, link, message?, gateway)
            }),
            Event::Broken(reason) => Err(reason),
        };
        if let Err(reason) = outcome {
            self.close(now, link, reason, gateway);
        }
    }

    fn handle_message(
        &mut self,
        now: Now,
        link: LinkId,
        message: Message,
        gateway: &mut Gateway,
    ) -> Result<(), CloseReason> {
        let (net, from) = (&mut self.net, Side::Link(link));
        match message {
            Message::Joined(members) => self.join(now, link, members, gateway)?,
            _ if !net.links[link].is_introduced() => {
                return Err(CloseReason::Malformed("a message before naming itself"));
            }
            Message::Left(gateways) => self.leave(now, link, gateways, now.tick, gateway),
            Message::Subscribe(it) | Message::Unsubscribe(it) if !it.is_well_formed() => {
                return Err(CloseReason::Malformed("an impossible condition"));
            }
            Message::Subscribe(subscription) => self.subscriptions.add(net, from, &subscription),
            Message::Unsubscribe(subscription) => {
                self.subscriptions.remove(net, from, &subscription)
            }
            Message::Ready(_) if net.links[link].is_up() => (),
            Message::Ready(seen) => {
                net.links[link].set_up(now.tick);
                self.subscriptions.link_up(net, link, now.tick);
                let (forwarder, mut cx) = self.forwarding(now, gateway);
                forwarder.link_up(&mut cx, link, &Map::from_iter(seen));
            }
            Message::RequestSnapshots(scope) => self.forwarder.request_snapshots(from, scope),
            Message::Report(ref report) | Message::Snapshot(ref report) => {
                let (forwarder, mut cx) = self.forwarding(now, gateway);
                forwarder.receive(
                    &mut cx,
                    link,
                    report,
                    matches!(message, Message::Snapshot(_)),
                )?;
            }
            Message::Ping(ping)
                if ping.from == GatewayId::ANY && ping.to == net.routes.own_id() =>
            {
                self.forwarder.save_requested(now.tick, ping);
            }
            // A ping and its pong must stay behind the snapshots that were requested before them.
            Message::Ping(ping) => {
                self.serve_snapshots(now, gateway);
                self.route_ping(ping);
            }
            Message::Pong(pong) => {
                self.serve_snapshots(now, gateway);
                self.route_pong(pong);
                if let Some(name) = self.net.routes.end_ping(pong) {
                    gateway.caught_up(now, name);
                }
            }
            Message::Heartbeat { offered, interval } => {
                net.links[link].connection_mut().set_peer_interval(Span(interval.into()));
                let offered = offered.min(u32::MAX.into());
                self.subscriptions.meter_mut(link).add_offered(offered);
                self.forwarder.add_offered(from, offered);
            }
            Message::Lookup(lookup) => self.finder.receive(now.tick, net, link, lookup, gateway)?,
        }
        Ok(())
    }

    fn route_ping(&mut self, ping: Ping) {
        if ping.to == self.net.routes.own_id() {
            self.route_pong(ping);
        } else if let Some(link) = self.net.routes.link_to(ping.to) {
            self.net.links[link].send(&Message::Ping(ping));
        }
    }

    fn route_pong(&mut self, pong: Ping) {
        if let Some(link) = self.net.routes.link_to(pong.from) {
            self.net.links[link].send(&Message::Pong(pong));
        }
    }

    /// These gateways have become reachable over `link`.
    fn join(
        &mut self,
        now: Now,
        link: LinkId,
        members: Vec<Member>,
        gateway: &mut Gateway,
    ) -> Result<(), CloseReason> {
        let Topology { links, routes } = &mut self.net;
        let names: Result<Vec<_>, _> =
            members.iter().map(|member| Name::new(&member.name)).collect();
        let names =
            names.map_err(|_| CloseReason::Malformed("a gateway with an impossible name"))?;
        if !links[link].is_introduced() && !names.contains(links[link].neighbour()) {
            return Err(CloseReason::Malformed("another gateway's name as its own"));
        }
        routes.check_joining(&names)?;
        let mut moved = Map::default();
        for (name, member) in names.iter().zip(&members) {
            let (id, before) = (GatewayId::of(name), routes.join(link, name, member));
            if before != Some(Side::Link(link)) {
                moved.insert(id, before);
                self.journal.add_route(name, links[link].neighbour());
            }
            // What a gateway reported before it was first met is no news.
            if gateway.mark(name).is_none() {
                gateway.set_mark(name, member.sequence);
                routes.behind_mut(link, id).map(|route| route.see(member.sequence));
            }
            if gateway.rejoined(now, name) {
                self.unsent_pings.extend(routes.start_ping(id));
            }
        }
        links.broadcast(link, &Message::Joined(members));
        let net = &mut self.net;
        self.subscriptions.reroute(net, link, &moved);
        self.subscriptions.update_strategy(net);
        if !net.links[link].is_introduced() {
            net.links[link].set_introduced();
            self.subscriptions.link_introduced(net, link);
            net.links[link].send(&Message::Ready(net.routes.last_seen_behind(link)));
        }
        Ok(())
    }

    /// These gateways have been unreachable over `link` `since` then.
    fn leave(
        &mut self,
        now: Now,
        link: LinkId,
        mut gateways: Vec<GatewayId>,
        since: Tick,
        gateway: &mut Gateway,
    ) {
        gateways.retain(|id| {
            let Some(name) = self.net.routes.leave(link, *id) else { return false };
            self.forwarder.gateway_left(*id);
            gateway.cut_off(now, name, since);
            true
        });
        if !gateways.is_empty() {
            self.net.links.broadcast(link, &Message::Left(gateways));
            self.subscriptions.update_strategy(&mut self.net);
        }
    }

    fn close(&mut self, now: Now, link: LinkId, reason: CloseReason, gateway: &mut Gateway) {
        let since = match reason {
            CloseReason::Silent => self.net.links[link].connection().last_heard(),
            _ => now.tick,
        };
        self.subscriptions.link_closing(&self.net, link, now.tick);
        self.net.links[link].close(now.tick, reason);
        self.forwarder.link_closed(link);
        self.finder.link_closed(&self.net, link);
        let behind = self.net.routes.reachable_behind(link).map(|(id, _)| id).collect();
        self.leave(now, link, behind, since, gateway);
    }
}
