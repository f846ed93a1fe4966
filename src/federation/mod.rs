//! Many gateways as one: which wants and reports go over which link.
//!
//! Like the gateway's core this reads no clock or socket. Frames and the time go in, and frames
//! come out. The links form a tree. Wants flow toward the sensors and reports flow back, and the
//! three strategies are only three ways of asking:
//!
//! | Strategy | A gateway asks its neighbours for |
//! |---|---|
//! | events | [`Want::All`] |
//! | profiles | the bounds and conditions of its profiles, and of the gateways behind it |
//! | rendezvous | those too, and [`Want::Kind`] for each attribute that it owns |
//!
//! A want that a wider one covers is not passed on. That is why, with owners, conditions travel
//! only toward them, and why strategies can mix and change without a report being missed.

mod channel;
mod demand;
pub mod find;
mod journal;
mod link;
mod members;
mod message;
mod meter;
mod relay;
mod report;
mod status;
mod table;
mod want;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use channel::Traffic;
pub use message::{Errand, Member, Message, VERSION};
pub use status::{LinkReport, LinkState, Memory};
pub use want::{GatewayId, Place, Scope, Want};

use crate::event::{Name, Schema};
use crate::gateway::{Cause, Gateway, Mark};
use crate::profile::Grant;
use crate::time::{Now, Span, Tick};
use channel::{Break, Sign};
use link::Link;
use members::Origin;
use table::Table;

pub const MAX_LINKS: usize = 64;
/// The most gateways that one meets in a run.
pub const MAX_GATEWAYS: usize = 4096;
/// A link that asks for more states than this at once gets all that it wants.
const MAX_REFRESHES: usize = 10_000;

// A fixed hasher makes a simulation repeatable.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// The order of the variants is part of the link format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Events or profiles, whichever is cheaper on each link.
    #[default]
    Auto,
    Events,
    Profiles,
    Rendezvous,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub strategy: Strategy,
    /// The zones that other gateways may see.
    pub share: Grant,
    pub economies: Economies,
}

/// The savings of profile forwarding. They are turned off, on all gateways alike, only to measure
/// what each is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Economies {
    /// A condition that another covers is not passed on.
    pub covering: bool,
    /// Raising and ending ask for bounds, not for every reading that matches.
    pub crossings: bool,
    /// A want about one gateway goes only toward it.
    pub directed: bool,
}

/// A link's place in the list of neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub usize);

pub struct Federation {
    id: GatewayId,
    schema: Arc<Schema>,
    settings: Settings,
    /// The strategy in force, which for `auto` may be that of the others.
    strategy: Strategy,
    links: Vec<Link>,
    origins: Map<GatewayId, Origin>,
    /// How many sensors the origins have in all.
    known: usize,
    /// What this gateway's own profiles want, and the scopes whose present state they need.
    home: Table,
    refreshes: BTreeSet<Scope>,
    probes: u32,
    probes_due: Vec<Errand>,
    /// How often to show a sign of life, so that a cut is noticed before any sensor would be stale.
    pace: Span,
    journal: journal::Journal,
    /// The attributes that have been found to differ between gateways.
    misfits: BTreeSet<String>,
    finder: find::Finder,
}

impl Default for Economies {
    fn default() -> Economies {
        Economies { covering: true, crossings: true, directed: true }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["auto", "events", "profiles", "rendezvous"][*self as usize])
    }
}

impl Federation {
    /// Links a gateway to up to [`MAX_LINKS`] neighbours. No earlier run may have had this `run`.
    pub fn new(
        settings: Settings,
        neighbours: &[Name],
        run: u64,
        now: Now,
        gateway: &mut Gateway,
    ) -> Federation {
        let name = gateway.settings().id.clone();
        let id = GatewayId::of(&name);
        let seed = |name: &Name| xxh3_64_with_seed(name.as_bytes(), run ^ id.0) as u32;
        // By a random step, as the last run may have been unable to store its own number.
        let after = |last: Mark| last.run.wrapping_add(1 + seed(&name) % 4096);
        let number = gateway.mark(&name).map_or(seed(&name), after);
        gateway.set_mark(&name, Mark { run: number, serial: 0 });
        let own = Origin::new(name.as_str().into(), settings.strategy, number);
        let links = neighbours.iter().map(|name| Link::new(name.clone(), seed(name), now.tick));
        gateway.share(settings.share.clone());
        let mut federation = Federation {
            id,
            schema: gateway.settings().schema.clone(),
            strategy: settings.strategy,
            settings,
            links: links.take(MAX_LINKS).collect(),
            origins: Map::from_iter([(id, own)]),
            known: 0,
            home: Table::default(),
            refreshes: BTreeSet::new(),
            probes: 0,
            probes_due: Vec::new(),
            pace: channel::BEAT,
            journal: Default::default(),
            misfits: BTreeSet::new(),
            finder: find::Finder::new(neighbours.len(), seed(&name), now.tick),
        };
        federation.agree();
        // The sensors as they stand are no news, and go out when they are asked for.
        for step in gateway.take_steps() {
            federation.record(&step);
        }
        federation.advance(now, gateway);
        federation
    }

    pub fn link_ids(&self) -> impl Iterator<Item = LinkId> + use<> {
        (0..self.links.len()).map(LinkId)
    }

    /// Changes the zones that others may see. Sensors that are now outside them are taken back.
    pub fn set_share(&mut self, now: Now, share: Grant, gateway: &mut Gateway) {
        if share != self.settings.share {
            self.settings.share = share.clone();
            gateway.share(share);
            self.advance(now, gateway);
            self.purge_backlogs();
        }
    }

    /// The link's broker now carries frames both ways.
    pub fn connected(&mut self, now: Now, link: LinkId) {
        if self.links[link.0].channel.is_offline() {
            self.links[link.0].channel.call(now.tick);
        }
    }

    pub fn disconnected(&mut self, now: Now, link: LinkId, why: String, gateway: &mut Gateway) {
        self.close(now, link, Break::Broker(why), gateway);
    }

    /// Takes in a frame, which may be anything. [`Federation::advance`] must follow.
    pub fn receive(&mut self, now: Now, link: LinkId, frame: &[u8], gateway: &mut Gateway) {
        self.take_from(now, gateway);
        let channel = &mut self.links[link.0].channel;
        channel.received.count(frame);
        let mut sign = channel.receive(now.tick, frame);
        if let Sign::Broken(Break::Restarted) = sign {
            self.close(now, link, Break::Restarted, gateway);
            sign = self.links[link.0].channel.receive(now.tick, frame);
        }
        self.heed(now, link, sign, gateway);
    }

    /// Sends on what the gateway has done since the last call, and does what is due. Call it after
    /// each batch of input, before the gateway is saved.
    pub fn advance(&mut self, now: Now, gateway: &mut Gateway) {
        self.take_from(now, gateway);
        for id in self.link_ids() {
            let sign = self.links[id.0].channel.advance(now.tick, self.pace);
            self.heed(now, id, sign, gateway);
            if self.links[id.0].former_until.is_some_and(|until| until <= now.tick) {
                self.expire_former(id);
            }
            if self.links[id.0].meter.due <= now.tick {
                let is_free = self.links[id.0].is_ready && !self.must_flood(id);
                let wants = self.demand_on(id);
                self.links[id.0].meter.weigh(now.tick, is_free, wants);
                self.reconsider_flooding();
            }
        }
        self.serve_refreshes(now, gateway);
        for errand in std::mem::take(&mut self.probes_due) {
            self.run_errand(now, errand, false, gateway);
        }
        self.links.iter_mut().for_each(|link| link.meter.end_batch());
        // A sensor may have gone silent while a mirror was brought up to date.
        self.take_from(now, gateway);
        self.advance_lookups(now.tick, gateway);
    }

    /// When [`Federation::advance`] next has something to do.
    pub fn next_due(&self) -> Option<Tick> {
        let dues = |link: &Link| [link.channel.next_due(), link.former_until, Some(link.meter.due)];
        self.links.iter().flat_map(dues).chain([self.finder.next_due()]).flatten().min()
    }

    /// The next payload to publish on a link.
    pub fn next_frame(&mut self, link: LinkId) -> Option<Vec<u8>> {
        self.links[link.0].channel.next_frame()
    }

    /// Queues a message, unless the link is closed.
    fn send(&mut self, link: LinkId, message: &Message) {
        self.links[link.0].channel.send(message);
    }

    fn take_from(&mut self, now: Now, gateway: &mut Gateway) {
        self.take_interests(now, gateway);
        for step in gateway.take_steps() {
            if step.cause == Cause::Gone || self.settings.share.covers(step.sensor.zone.as_ref()) {
                self.publish(now, &step, gateway);
            }
        }
    }

    fn heed(&mut self, now: Now, link: LinkId, sign: Sign, gateway: &mut Gateway) {
        match sign {
            Sign::Nothing => (),
            Sign::Opened => {
                let members = self.reachable().map(Origin::member).collect();
                self.links[link.0].offered = 0;
                self.send(link, &Message::Joined(members));
            }
            Sign::BeatDue => {
                let offered = std::mem::take(&mut self.links[link.0].offered);
                self.send(link, &Message::Beat { offered, pace: self.pace.0 as u16 });
            }
            Sign::Messages(mut rest) => {
                while !rest.is_empty() {
                    let outcome = match postcard::take_from_bytes(std::mem::take(&mut rest)) {
                        Ok((message, after)) => {
                            rest = after;
                            self.handle(now, link, message, gateway)
                        }
                        Err(_) => Err(Break::Malformed("a message that cannot be read")),
                    };
                    if let Err(cause) = outcome {
                        return self.close(now, link, cause, gateway);
                    }
                }
            }
            Sign::Broken(cause) => self.close(now, link, cause, gateway),
        }
    }

    fn handle(
        &mut self,
        now: Now,
        link: LinkId,
        message: Message,
        gateway: &mut Gateway,
    ) -> Result<(), Break> {
        match message {
            Message::Joined(members) => self.join(link, members, gateway)?,
            _ if !self.links[link.0].is_asked => {
                return Err(Break::Malformed("a message before naming itself"));
            }
            Message::Left(ids) => self.leave(now, link, ids, now.tick, gateway),
            Message::Want(want) | Message::Withdraw(want) if !want.is_well_formed() => {
                return Err(Break::Malformed("an impossible condition"));
            }
            Message::Want(want) => self.accept_want(link, &want),
            Message::Withdraw(want) => self.remove_want(Some(link), &want),
            Message::Ready(marks) => self.make_ready(now, link, marks),
            Message::Refresh(scope) => {
                let refreshes = &mut self.links[link.0].refreshes;
                refreshes.insert(if refreshes.len() < MAX_REFRESHES {
                    scope
                } else {
                    Scope::EVERYTHING
                });
            }
            Message::Report(_) | Message::Recap(_) => self.relay(now, link, &message, gateway)?,
            Message::Probe(errand) => self.run_errand(now, errand, false, gateway),
            Message::Echo(errand) => self.run_errand(now, errand, true, gateway),
            Message::Lookup(lookup) => self.hear_lookup(now.tick, link, lookup, gateway)?,
            Message::Beat { offered, pace } => {
                self.links[link.0].channel.expect_pace(Span(pace.into()));
                let offered = offered.min(u32::MAX.into());
                for (index, other) in self.links.iter_mut().enumerate() {
                    match index == link.0 {
                        true => other.meter.offer(offered),
                        false => other.offered = other.offered.saturating_add(offered),
                    }
                }
            }
        }
        Ok(())
    }
}
