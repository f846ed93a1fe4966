//! Forwarding reports and snapshots: to the links that subscribe to them, and to this gateway's core.

use std::collections::BTreeSet;

use super::backlog::Backlog;
use super::cache::ReportCache;
use super::collections::{LinkId, LinkSet, Map, PerLink, Side};
use super::connection::{CloseReason, LONGEST_HEARTBEAT, SHORTEST_HEARTBEAT};
use super::journal::Journal;
use super::meter::cost;
use super::subscriptions::Subscriptions;
use super::topology::Topology;
use super::wire::{EncodedReport, GatewayId, Message, Ping, Report, Scope, Trailer, Transition};
use super::write_policy::WritePolicy;
use crate::event::{Schema, Zone};
use crate::gateway::{Gateway, Mark, SensorStep, StepCause};
use crate::profile::Grant;
use crate::time::{Now, Span, Tick};

/// A link that requests snapshots of more scopes than this at once gets those of all scopes.
const MAX_REQUESTED_SCOPES: usize = 10_000;

/// What forwarding reads and acts on.
pub(super) struct Context<'a> {
    pub now: Now,
    pub net: &'a mut Topology,
    pub subscriptions: &'a mut Subscriptions,
    pub journal: &'a mut Journal,
    pub gateway: &'a mut Gateway,
}

pub(super) struct Forwarder {
    cache: ReportCache,
    writes: WritePolicy,
    outgoing: PerLink<Outgoing>,
    /// The scopes whose snapshots this gateway's own profiles need.
    local_requests: BTreeSet<Scope>,
    /// Short enough that a cut link is noticed before any sensor that has come by would be stale.
    heartbeat_interval: Span,
    /// The attributes that another gateway declares differently, so that each is logged once.
    mismatched: BTreeSet<String>,
}

/// What waits to go out on one link.
#[derive(Default)]
struct Outgoing {
    backlog: Backlog,
    /// The scopes whose snapshots the neighbour has requested.
    requests: BTreeSet<Scope>,
    /// The bytes that every event on this side would have taken, for the next heartbeat.
    offered: u64,
}

/// A report or a snapshot that has been compared with the cache, and is ready to forward.
struct Parcel {
    encoded: EncodedReport,
    is_snapshot: bool,
    transition: Transition,
    /// The links that awaited a snapshot of the sensor, and get this whatever it says.
    awaited_by: LinkSet,
}

/// The links that want a parcel.
fn subscribers(cx: &mut Context, from: Side, parcel: &Parcel) -> LinkSet {
    let Parcel { is_snapshot, transition, awaited_by, .. } = parcel;
    let is_news = !is_snapshot || transition.is_structural || !transition.moves.is_empty();
    let subscribes = |link: &LinkId| {
        let neighbour = cx.subscriptions.neighbour_mut(*link);
        Side::Link(*link) != from
            && (neighbour.is_unknown()
                || awaited_by.contains(*link)
                || is_news && neighbour.matches(transition))
    };
    cx.net.links.ids().filter(subscribes).collect()
}

impl Forwarder {
    pub fn new(net: &Topology) -> Forwarder {
        Forwarder {
            cache: ReportCache::new(net.routes.own_id()),
            outgoing: net.links.ids().map(|_| Outgoing::default()).collect(),
            writes: WritePolicy::default(),
            local_requests: BTreeSet::new(),
            heartbeat_interval: LONGEST_HEARTBEAT,
            mismatched: BTreeSet::new(),
        }
    }

    pub fn heartbeat_interval(&self) -> Span {
        self.heartbeat_interval
    }

    pub fn backlog(&self, link: LinkId) -> &Backlog {
        &self.outgoing[link].backlog
    }

    pub fn backlog_mut(&mut self, link: LinkId) -> &mut Backlog {
        &mut self.outgoing[link].backlog
    }

    /// Counts events that came from `from`, or were filtered out there, as offered to all others.
    pub fn add_offered(&mut self, from: Side, bytes: u64) {
        for link in self.outgoing.ids().filter(|link| Side::Link(*link) != from) {
            self.outgoing[link].offered = self.outgoing[link].offered.saturating_add(bytes);
        }
    }

    pub fn take_offered(&mut self, link: LinkId) -> u64 {
        std::mem::take(&mut self.outgoing[link].offered)
    }

    /// Caches a local sensor's state without forwarding it. It goes out as a snapshot on request.
    pub fn cache_local(&mut self, net: &mut Topology, step: &SensorStep, schema: &Schema) {
        self.report_local(net, step, schema);
    }

    /// Forwards a local sensor's change, and adds to the journal what must outlast a crash.
    pub fn publish(&mut self, cx: &mut Context, step: &SensorStep) {
        let Some(mut parcel) = self.report_local(cx.net, step, &cx.gateway.settings().schema)
        else {
            return;
        };
        self.add_offered(Side::Local, cost(parcel.encoded.len()));
        let (now, links) = (cx.now.tick, subscribers(cx, Side::Local, &parcel));
        let significance =
            |link| cx.subscriptions.neighbour_mut(link).significance(&parcel.transition);
        let Some(significance) = links.iter().map(significance).max() else { return };
        if self.writes.stores_first(now, &step.sensor.name, significance) {
            cx.journal.add_report(now, links, &parcel.encoded);
        } else {
            let away: LinkSet = links.iter().filter(|link| !cx.net.links[*link].is_up()).collect();
            if !away.is_empty() {
                cx.journal.add_report(now, away, &parcel.encoded);
                self.writes.write_soon(now);
            }
            parcel.encoded = Trailer::edit(&parcel.encoded, |trailer| trailer.is_unstored = true);
        }
        self.forward(cx, links, &parcel);
    }

    /// Takes in another gateway's request to store one of this gateway's sensors.
    pub fn save_requested(&mut self, now: Tick, request: Ping) {
        let is_meant = |sensor: &&str| Ping::save_request(request.to, sensor) == request;
        for sensor in self.cache.sensor_names(request.to).filter(is_meant) {
            self.writes.notified(now, sensor);
        }
    }

    /// Puts what the write policy has made due into the next save.
    pub fn save_due(&mut self, cx: &mut Context) {
        if let Some(sensors) = self.writes.take_due(cx.now.tick) {
            sensors.iter().for_each(|sensor| cx.gateway.pin(sensor));
            cx.journal.write_next();
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.writes.next_due()
    }

    fn report_local(
        &mut self,
        net: &mut Topology,
        step: &SensorStep,
        schema: &Schema,
    ) -> Option<Parcel> {
        let own = net.routes.own_id();
        let earlier = self.cache.get(own, &step.sensor.name).map(|cached| cached.report.clone());
        if earlier.is_none() && step.cause == StepCause::Gone {
            return None;
        }
        let sequence = net.routes.next_sequence()?;
        let earlier = earlier.as_deref().and_then(Report::decode);
        let report = Report::of(step, earlier.as_ref(), net.routes.own_name(), sequence, schema);
        let (encoded, transition) = (report.encode(), report.transition(own, earlier.as_ref()));
        let awaited_by = self.remember(own, &report, &encoded, true);
        Some(Parcel { encoded, is_snapshot: false, transition, awaited_by })
    }

    /// Takes in a report or a snapshot from a link.
    pub fn receive(
        &mut self,
        cx: &mut Context,
        link: LinkId,
        encoded: &EncodedReport,
        is_snapshot: bool,
    ) -> Result<(), CloseReason> {
        let report = Report::decode_checked(encoded);
        let report = report.ok_or(CloseReason::Malformed("an impossible reading"))?;
        self.forget_filtered(cx);
        cx.net.links[link].connection_mut().count_reading();
        let origin = GatewayId::of(report.gateway);
        let Some(route) = cx.net.routes.behind_mut(link, origin) else { return Ok(()) };
        if !is_snapshot && !route.see(report.sequence) {
            return Ok(());
        }
        // After a restart, a report that is new to the links may have been applied before it.
        let is_new =
            is_snapshot || route.is_after(report.sequence, cx.gateway.mark(report.gateway));
        // A report of an earlier run is not cached, as its sensor may have been retired since.
        let is_current = route.is_current(report.sequence);

        let cached = self.cache.get(origin, report.sensor);
        let cached = cached.filter(|cached| is_current && (cached.has_snapshot || !is_snapshot));
        let earlier = cached.and_then(|cached| Report::decode(&cached.report));
        let transition = report.transition(origin, earlier.as_ref());
        let awaited_by = match is_current {
            true => self.remember(origin, &report, encoded, is_snapshot),
            false => LinkSet::default(),
        };
        let parcel = Parcel { encoded: encoded.clone(), is_snapshot, transition, awaited_by };
        let onward = subscribers(cx, Side::Link(link), &parcel);
        self.forward(cx, onward, &parcel);

        let subscriptions = &mut *cx.subscriptions;
        let is_watched = subscriptions.is_watched_locally(&parcel.transition.scopes);
        if is_snapshot {
            subscriptions.meter_mut(link).add_upkeep(encoded.len());
        } else if !onward.is_empty()
            || !subscriptions.is_flooded(link)
            || is_watched && subscriptions.matches_locally(&parcel.transition)
        {
            subscriptions.meter_mut(link).add_matched(encoded.len());
        }
        if is_watched && is_new {
            let notifications = cx.gateway.notifications_made();
            let trailer = if is_snapshot { None } else { Some(Trailer::of(encoded)) };
            self.apply(cx, &report, trailer, is_current);
            if cx.gateway.notifications_made() > notifications
                && trailer.is_some_and(|trailer| trailer.is_unstored)
            {
                cx.net.links[link].send(&Message::Ping(Ping::save_request(origin, report.sensor)));
            }
        }
        if is_new && !is_snapshot {
            cx.gateway.set_mark(report.gateway, report.sequence);
        }
        Ok(())
    }

    /// Hands another gateway's report to the core. A snapshot has no `trailer`.
    fn apply(
        &mut self,
        cx: &mut Context,
        report: &Report,
        trailer: Option<Trailer>,
        is_current: bool,
    ) {
        let warn = |attribute: &str| {
            if self.mismatched.insert(attribute.to_owned()) {
                let gateway = report.gateway;
                tracing::warn!(
                    "{gateway} has another type or unit for `{attribute}`, so its values of that \
                     are left out; declare [attribute.{attribute}] alike on both"
                );
            }
        };
        if let Some(mut step) = report.step(&cx.gateway.settings().schema, warn) {
            if trailer.is_none() && step.cause != StepCause::Gone {
                step.cause = StepCause::Snapshot;
            }
            let then = match trailer {
                Some(Trailer { age: age @ 1.., .. }) => {
                    cx.gateway.time_of_step(cx.now, &step, Span(age.into()))
                }
                _ => cx.now,
            };
            cx.gateway.mirror(then, &step, is_current);
        }
    }

    fn remember(
        &mut self,
        origin: GatewayId,
        report: &Report,
        encoded: &EncodedReport,
        is_snapshot: bool,
    ) -> LinkSet {
        let interval = Span(report.stale_after().0 / 4).max(SHORTEST_HEARTBEAT);
        self.heartbeat_interval = self.heartbeat_interval.min(interval);
        self.cache.update(origin, report, encoded, is_snapshot)
    }

    fn forward(&mut self, cx: &mut Context, links: LinkSet, parcel: &Parcel) {
        let Parcel { encoded, is_snapshot, .. } = parcel;
        for link in links.iter() {
            match (cx.net.links[link].is_up(), is_snapshot) {
                (true, true) => cx.net.links[link].send(&Message::Snapshot(encoded.clone())),
                (true, false) => self.send_report(cx.now.tick, cx.net, link, encoded.clone()),
                (false, false) => self.outgoing[link].backlog.push_unsent(cx.now.tick, encoded),
                (false, true) => (),
            }
        }
    }

    fn send_report(&mut self, now: Tick, net: &mut Topology, link: LinkId, report: EncodedReport) {
        self.outgoing[link].backlog.push_sent(now, &report);
        net.links[link].send(&Message::Report(report));
    }

    /// Sends a link that has come up the reports after those that it has `seen`. The present state
    /// follows with the next [`Forwarder::serve_snapshots`].
    pub fn link_up(&mut self, cx: &mut Context, link: LinkId, seen: &Map<GatewayId, Mark>) {
        self.outgoing[link].requests.insert(Scope::EVERYTHING);
        for encoded in self.outgoing[link].backlog.take(cx.now.tick) {
            let Some(report) = Report::decode(&encoded) else { continue };
            let (origin, sequence) = (GatewayId::of(report.gateway), report.sequence);
            let includes = |seen: &Mark| seen.run == sequence.run && seen.serial >= sequence.serial;
            if !seen.get(&origin).is_some_and(includes)
                && cx.subscriptions.neighbour(link).watches(&report.scopes(origin))
            {
                self.send_report(cx.now.tick, cx.net, link, encoded);
            }
        }
    }

    pub fn link_closed(&mut self, link: LinkId) {
        self.outgoing[link].requests.clear();
    }

    pub fn gateway_left(&mut self, gateway: GatewayId) {
        self.cache.forget(gateway);
    }

    /// Drops from the backlogs the reports of local sensors that `share` does not cover.
    pub fn drop_unshared(&mut self, own: GatewayId, share: &Grant) {
        for outgoing in self.outgoing.values_mut() {
            outgoing.backlog.retain(|report| {
                let zone = report.zone.and_then(|zone| Zone::new(zone).ok());
                GatewayId::of(report.gateway) != own || share.covers(zone.as_ref())
            });
        }
    }

    pub fn request_snapshots(&mut self, from: Side, scope: Scope) {
        let requests = self.requests_mut(from);
        let is_too_many = from != Side::Local && requests.len() >= MAX_REQUESTED_SCOPES;
        requests.insert(if is_too_many { Scope::EVERYTHING } else { scope });
    }

    fn requests_mut(&mut self, from: Side) -> &mut BTreeSet<Scope> {
        match from {
            Side::Local => &mut self.local_requests,
            Side::Link(link) => &mut self.outgoing[link].requests,
        }
    }

    /// The cache behind a flooded link is served as the present state. So what was cached while the
    /// link was filtered, and may be out of date, must go.
    fn forget_filtered(&mut self, cx: &mut Context) {
        for link in cx.subscriptions.take_newly_flooded().iter() {
            cx.net.routes.reachable_behind(link).for_each(|(id, _)| self.cache.forget(id));
        }
    }

    /// Answers the requests for snapshots: from the cache where this gateway gets every report,
    /// and otherwise by passing the request on.
    pub fn serve_snapshots(&mut self, cx: &mut Context) {
        self.forget_filtered(cx);
        let mut onward = BTreeSet::new();
        for asker in cx.net.links.ids().map(Side::Link).chain([Side::Local]) {
            let must_wait = matches!(asker, Side::Link(link) if !cx.net.links[link].is_up());
            if must_wait || self.requests_mut(asker).is_empty() {
                continue;
            }
            let scopes = std::mem::take(self.requests_mut(asker));
            for scope in &scopes {
                let leads_there = |link: &LinkId| {
                    Side::Link(*link) != asker
                        && cx.net.links[*link].is_introduced()
                        && (scope.gateway == GatewayId::ANY
                            || cx.net.routes.link_to(scope.gateway) == Some(*link))
                };
                onward.extend(cx.net.links.ids().filter(leads_there).map(|link| (link, *scope)));
            }
            for origin in self.cache.gateways() {
                self.serve_from_cache(cx, asker, origin, &scopes);
            }
        }
        for (link, scope) in onward {
            cx.subscriptions.send_upkeep(cx.net, link, &Message::RequestSnapshots(scope));
        }
    }

    fn serve_from_cache(
        &mut self,
        cx: &mut Context,
        asker: Side,
        origin: GatewayId,
        scopes: &BTreeSet<Scope>,
    ) {
        let Some(side) = cx.net.routes.side_of(origin).filter(|side| *side != asker) else {
            return;
        };
        if matches!(side, Side::Link(link) if !cx.subscriptions.is_flooded(link)) {
            if let Side::Link(asker) = asker {
                self.cache
                    .within(origin, scopes)
                    .for_each(|cached| cached.awaited_by.insert(asker));
            }
            return;
        }
        let reports = self.cache.within(origin, scopes).map(|cached| cached.report.clone());
        for encoded in reports.collect::<Vec<_>>() {
            let Some(report) = Report::decode(&encoded) else { continue };
            let scopes = report.scopes(origin);
            match asker {
                Side::Link(link) if cx.subscriptions.neighbour(link).watches(&scopes) => {
                    cx.net.links[link].send(&Message::Snapshot(encoded.clone()));
                }
                Side::Local if cx.subscriptions.is_watched_locally(&scopes) => {
                    self.apply(cx, &report, None, true);
                }
                _ => continue,
            }
            match side {
                Side::Link(link) => cx.subscriptions.meter_mut(link).add_upkeep(encoded.len()),
                Side::Local => cx.gateway.pin(report.sensor),
            }
        }
    }
}
