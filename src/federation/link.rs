//! What a gateway keeps for one neighbour, and how a link opens and closes.

use std::collections::{BTreeSet, VecDeque};

use super::channel::{Break, Channel};
use super::message::Message;
use super::meter::Meter;
use super::report::Packed;
use super::table::Table;
use super::want::{GatewayId, Scope};
use super::{Federation, LinkId, Map};
use crate::event::Name;
use crate::gateway::{Gateway, Mark};
use crate::time::{Now, Span, Tick};

/// For how long a neighbour that is away has its reports kept.
pub const KEEP: Span = Span::hours(1);
/// The most memory that those may take.
pub const MAX_BACKLOG_BYTES: usize = 1 << 20;
/// After a start, for how long all is kept for a neighbour that has not said what it wants.
const KEEP_ALL: Span = Span::minutes(10);
/// A report that went out longer ago than this, on a link that is still up, has arrived.
pub const IN_FLIGHT: Span = Span::seconds(90);
/// For how long a neighbour's former wants outlast its return. It may have restarted, and be
/// waiting for the gateways behind it.
const OVERLAP: Span = Span::minutes(1);

pub(super) struct Link {
    pub neighbour: Name,
    pub channel: Channel,
    /// The neighbour has said who is behind it, and has been told what is wanted of them.
    pub is_asked: bool,
    /// The neighbour has said what it wants.
    pub is_ready: bool,
    pub wants: Table,
    /// Its wants were too many, so it gets everything until the link starts over.
    pub is_overflowing: bool,
    /// What it wanted before the link last closed.
    pub former: Table,
    pub former_until: Option<Tick>,
    /// It has not said what it wants since this gateway started.
    pub is_unknown: bool,
    /// Whether it has been asked for every event.
    pub floods: bool,
    pub meter: Meter,
    /// The bytes of all steps on this side since the last beat.
    pub offered: u64,
    /// The scopes whose present state it has asked for.
    pub refreshes: BTreeSet<Scope>,
    pub backlog: Backlog,
    pub trouble: Option<Break>,
    pub since: Tick,
}

/// The latest reports for a neighbour, to send again if the link breaks.
#[derive(Default)]
pub(super) struct Backlog {
    pub reports: VecDeque<(Tick, Packed)>,
    pub bytes: usize,
    /// How many were dropped unsent.
    pub dropped: u64,
}

impl Backlog {
    pub fn push(&mut self, now: Tick, report: &Packed, is_sent: bool) {
        self.reports.push_back((now, report.clone()));
        self.bytes += Backlog::weight(report);
        while let Some((_, oldest)) = self.reports.pop_front_if(|(time, _)| {
            self.bytes > MAX_BACKLOG_BYTES || is_sent && *time + IN_FLIGHT < now
        }) {
            self.bytes -= Backlog::weight(&oldest);
            self.dropped += u64::from(!is_sent);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Packed) -> bool) {
        self.reports.retain(|(_, report)| keep(report));
        self.bytes = self.reports.iter().map(|(_, report)| Backlog::weight(report)).sum();
    }

    fn weight(report: &Packed) -> usize {
        report.len() + size_of::<(Tick, Packed)>() + 2 * size_of::<usize>()
    }
}

impl Link {
    pub fn new(neighbour: Name, seed: u32, now: Tick) -> Link {
        Link {
            neighbour,
            channel: Channel::new(seed),
            is_asked: false,
            is_ready: false,
            wants: Table::default(),
            is_overflowing: false,
            former: Table::default(),
            former_until: Some(now + KEEP_ALL),
            is_unknown: true,
            floods: false,
            meter: Meter::new(now),
            offered: 0,
            refreshes: BTreeSet::new(),
            backlog: Backlog::default(),
            trouble: None,
            since: now,
        }
    }

    pub fn watches(&self, scopes: &[Scope]) -> bool {
        self.wants.watches(scopes) || self.former.watches(scopes)
    }
}

impl Federation {
    /// The neighbour has stated its wants: it gets what it missed, and then the present state.
    pub(super) fn make_ready(&mut self, now: Now, id: LinkId, marks: Vec<(GatewayId, Mark)>) {
        let link = &mut self.links[id.0];
        if std::mem::replace(&mut link.is_ready, true) {
            return;
        }
        tracing::info!("the link to {} is up", link.neighbour);
        (link.trouble, link.since) = (None, now.tick);
        link.former_until = Some(now.tick + OVERLAP);
        link.refreshes.insert(Scope::EVERYTHING);
        if std::mem::take(&mut link.is_unknown) {
            self.withdraw_former(id);
        }
        self.replay(now, id, &Map::from_iter(marks));
    }

    pub(super) fn close(&mut self, now: Now, id: LinkId, cause: Break, gateway: &mut Gateway) {
        let link = &mut self.links[id.0];
        let since = if cause == Break::Silent { link.channel.heard } else { now.tick };
        link.channel.close(now.tick, &cause);
        if link.is_ready {
            (link.since, link.former_until) = (now.tick, Some(now.tick + KEEP));
        }
        // A refusal stands until the link opens, and is logged once.
        let is_refused = link.trouble.as_ref().is_some_and(Break::is_refusal);
        let is_news = match cause {
            Break::Broker(_) => true,
            _ => !is_refused || cause.is_refusal(),
        };
        if is_news && link.trouble.as_ref() != Some(&cause) {
            tracing::warn!("the link to {} is down: {cause}", link.neighbour);
            link.trouble = Some(cause);
        }
        (link.is_asked, link.is_ready, link.floods, link.is_overflowing) = Default::default();
        link.refreshes.clear();
        for want in std::mem::take(&mut link.wants).iter() {
            if !link.former.contains(&want) {
                let fits = link.former.has_room_for(&want);
                link.former.insert(if fits { &want } else { &super::Want::All });
            }
        }
        link.former_until = link.former_until.or(Some(now.tick + KEEP));
        self.close_lookups(id);
        let behind = self.origins.iter().filter(|(_, origin)| origin.route == Some(id));
        let behind = behind.map(|(id, _)| *id).collect();
        self.leave(now, id, behind, since, gateway);
    }

    /// Lets go of what a neighbour wanted before, and of what was kept for it if it is still away.
    pub(super) fn expire_former(&mut self, id: LinkId) {
        let link = &mut self.links[id.0];
        (link.former_until, link.is_unknown) = (None, false);
        if !link.is_ready {
            link.backlog.dropped += link.backlog.reports.len() as u64;
            link.backlog.retain(|_| false);
        }
        self.withdraw_former(id);
    }

    /// Tells every open link but `except`.
    pub(super) fn broadcast(&mut self, except: Option<LinkId>, message: &Message) {
        for id in self.link_ids().filter(|id| Some(*id) != except) {
            self.send(id, message);
        }
    }
}
