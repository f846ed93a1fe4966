//! Carrying the federation's frames, each way of a link on the topic `eaves-link/FROM/TO`.
//!
//! A link without a `url` uses the gateway's own connection, as a broker may allow an account only
//! one. For the same reason, links that dial one broker alike share a session. Frames have QoS 0:
//! the federation notices a loss and makes it good, which it must anyway when a broker restarts.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;

use super::courier::{Courier, Message};
use crate::config::{Config, Endpoint};
use crate::event::printable;
use crate::federation::{Federation, LinkId, LinkReport};
use crate::gateway::Gateway;
use crate::io::mqtt::{self, Delivery, Event, Options, Session};
use crate::profile::Grant;
use crate::saved::Saved;
use crate::time::{Now, Span, Tick};

/// It lies outside `prefix`, so that neither side needs to know the other's.
pub(super) const TOPIC_ROOT: &str = "eaves-link/";
/// The most frames of one link that are taken from the federation before the broker has them.
const MAX_WAITING: usize = 64;
/// How soon frames that wait for the store or the broker are tried again.
const RETRY: Span = Span(1);
const LONGEST_RETRY: Span = Span(128);

pub(super) struct Links {
    federation: Federation,
    ways: Vec<Way>,
    sessions: Vec<Dialled>,
    /// The commit that holds the readings behind the latest frames.
    commit: u64,
    retry: Option<(Tick, Span)>,
}

/// One link's topics, and its frames with the commit that each waits for.
struct Way {
    session: Option<usize>,
    inbound: String,
    outbound: String,
    waiting: VecDeque<(u64, Bytes)>,
}

struct Dialled {
    session: Session,
    endpoint: Endpoint,
}

/// What one of the sessions has to say.
pub(super) struct News(usize, Event);

/// The topics on which the links come in that use the gateway's own connection.
pub(super) fn subscriptions(config: &Config) -> impl Iterator<Item = String> + '_ {
    let own = config.links.iter().filter(|link| dialled(link, config).is_none());
    own.map(|link| topic(&link.gateway, &config.gateway.id))
}

fn topic(from: &str, to: &str) -> String {
    format!("{TOPIC_ROOT}{from}/{to}")
}

fn dialled<'a>(link: &'a crate::config::Link, config: &Config) -> Option<&'a Endpoint> {
    link.endpoint.as_ref().filter(|_| link.endpoint != config.mqtt.endpoint)
}

impl Links {
    /// There are none for a gateway whose configuration names none.
    pub fn open(
        config: &Config,
        saved: &Saved,
        now: Now,
        gateway: &mut Gateway,
    ) -> std::io::Result<Option<Links>> {
        if config.links.is_empty() {
            gateway.retain_mirrors(now, |_| false);
            return Ok(None);
        }
        let (own, mut ways, mut options) = (&config.gateway.id, Vec::new(), Vec::<Options>::new());
        for link in &config.links {
            let (inbound, outbound) = (topic(&link.gateway, own), topic(own, &link.gateway));
            let session = dialled(link, config).map(|endpoint| {
                let known = options.iter().position(|options| options.endpoint == *endpoint);
                let index = known.unwrap_or(options.len());
                // An id of 23 plain characters is one that every broker must take.
                let hash = xxhash_rust::xxh3::xxh3_64(outbound.as_bytes()) >> 16;
                options.extend(known.is_none().then(|| Options {
                    will: Some((outbound.clone(), Vec::new())),
                    ..Options::new(endpoint.clone(), &format!("eaves-link-{hash:012x}"))
                }));
                options[index].subscriptions.push(inbound.clone());
                index
            });
            ways.push(Way { session, inbound, outbound, waiting: VecDeque::new() });
        }
        options.iter().try_for_each(|options| mqtt::verify(&options.endpoint))?;
        let dial = |options: Options| Dialled {
            endpoint: options.endpoint.clone(),
            session: Session::new(options),
        };
        let sessions = options.into_iter().map(dial).collect();
        let names: Vec<_> = config.links.iter().map(|link| link.gateway.clone()).collect();
        let settings = config.federation.clone();
        let mut federation = Federation::new(settings, &names, fastrand::u64(..), now, gateway);
        federation.restore(now, saved, gateway);
        Ok(Some(Links { federation, ways, sessions, commit: 0, retry: None }))
    }

    /// Sends on what the gateway has done.
    pub fn advance(&mut self, now: Now, gateway: &mut Gateway) {
        self.federation.advance(now, gateway);
    }

    pub fn set_share(&mut self, now: Now, share: Grant, gateway: &mut Gateway) {
        self.federation.set_share(now, share, gateway);
    }

    pub fn federation_mut(&mut self) -> &mut Federation {
        &mut self.federation
    }

    pub fn report(&self, now: Now) -> Vec<LinkReport> {
        self.federation.report(now)
    }

    /// Drives the sessions until one has news. It is cancel-safe, and without links never ends.
    pub async fn next(links: &mut Option<Links>) -> News {
        poll_fn(|cx| links.as_mut().map_or(Poll::Pending, |links| links.poll_next(cx))).await
    }

    fn poll_next(&mut self, cx: &mut Context) -> Poll<News> {
        // A busy session must not always be asked first.
        let (count, first) = (self.sessions.len(), fastrand::usize(..=self.sessions.len()));
        for index in (first..first + count).map(|index| index % count) {
            if let Poll::Ready(event) = self.sessions[index].session.poll_next(cx) {
                return Poll::Ready(News(index, event));
            }
        }
        Poll::Pending
    }

    /// Acts on news, and on what its session has read besides.
    pub fn hear(&mut self, now: Now, News(index, first): News, gateway: &mut Gateway) {
        self.hear_event(now, index, first, gateway);
        for _ in 1..super::BATCH {
            if gateway.waiting_notifications() > super::BATCH {
                break;
            }
            let Some(event) = self.sessions[index].session.try_next() else { break };
            self.hear_event(now, index, event, gateway);
        }
    }

    fn hear_event(&mut self, now: Now, index: usize, event: Event, gateway: &mut Gateway) {
        let Dialled { session, endpoint } = &mut self.sessions[index];
        if let Event::Message(_, Some(receipt)) | Event::Oversized(_, Some(receipt)) = event {
            session.ack(receipt);
        }
        match event {
            Event::Message(message, _) => self.receive(now, Some(index), &message, gateway),
            Event::Subscribed { refused } => self.connected(now, Some(index), &refused, gateway),
            Event::Down(why) => {
                let why = format!("no connection to {endpoint}: {}", printable(&why));
                self.disconnected(now, Some(index), &why, gateway);
            }
            _ => (),
        }
    }

    /// The links on a session, or with none on the gateway's own connection.
    fn on(&self, session: Option<usize>) -> Vec<LinkId> {
        self.federation.link_ids().filter(|link| self.ways[link.0].session == session).collect()
    }

    pub fn receive(
        &mut self,
        now: Now,
        session: Option<usize>,
        message: &Message,
        core: &mut Gateway,
    ) {
        let is_its = |way: &Way| way.session == session && way.inbound == message.topic;
        if let Some(link) = self.ways.iter().position(is_its).filter(|_| !message.retained) {
            self.federation.receive(now, LinkId(link), &message.payload, core);
        }
    }

    pub fn connected(
        &mut self,
        now: Now,
        session: Option<usize>,
        refused: &[String],
        core: &mut Gateway,
    ) {
        for link in self.on(session) {
            let topic = &self.ways[link.0].inbound;
            if refused.contains(topic) {
                let why = format!("the broker refuses the subscription to {topic}");
                self.federation.disconnected(now, link, why, core);
            } else {
                self.federation.connected(now, link);
            }
        }
    }

    pub fn disconnected(
        &mut self,
        now: Now,
        session: Option<usize>,
        why: &str,
        core: &mut Gateway,
    ) {
        for link in self.on(session) {
            self.ways[link.0].waiting.clear();
            self.federation.disconnected(now, link, why.to_owned(), core);
        }
    }

    /// Adds to the commit that is being made. Tells whether frames must wait for it.
    pub fn save(&mut self, now: Now, courier: &mut Courier) -> bool {
        self.federation.save(now, courier.changes())
    }

    /// Publishes the frames whose readings are stored, as far as the brokers have room.
    pub fn flush(&mut self, now: Now, has_saved: bool, courier: &mut Courier) {
        if has_saved {
            self.commit = courier.latest_commit();
        }
        let mut has_moved = has_saved;
        for (index, way) in self.ways.iter_mut().enumerate() {
            loop {
                let frames = std::iter::from_fn(|| self.federation.next_frame(LinkId(index)));
                let room = MAX_WAITING - way.waiting.len();
                way.waiting.extend(frames.take(room).map(|frame| (self.commit, frame.into())));
                let publish = |(commit, frame): &mut (u64, Bytes)| match way.session {
                    _ if !courier.is_stored(*commit) => false,
                    Some(session) => {
                        let session = &mut self.sessions[session].session;
                        session.publish(&way.outbound, frame.clone(), Delivery::Once)
                    }
                    None => courier.offer(&way.outbound, frame.clone()),
                };
                if way.waiting.pop_front_if(publish).is_none() {
                    break;
                }
                has_moved = true;
            }
        }
        let pause = match self.retry {
            Some((_, pause)) if !has_moved => Span(pause.0 * 2).min(LONGEST_RETRY),
            _ => RETRY,
        };
        self.retry = self.is_waiting().then_some((now.tick + pause, pause));
    }

    fn is_waiting(&self) -> bool {
        self.ways.iter().any(|way| !way.waiting.is_empty())
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.federation.next_due().into_iter().chain(self.retry.map(|(due, _)| due)).min()
    }

    /// Says goodbye. What has not been sent by now is on disk, and follows at the next start.
    pub async fn close(mut self, now: Now, courier: &mut Courier) {
        courier.drain(Duration::from_secs(1)).await;
        self.flush(now, false, courier);
        for way in &self.ways {
            _ = match way.session.map(|index| &mut self.sessions[index].session) {
                Some(session) => session.publish(&way.outbound, Bytes::new(), Delivery::Once),
                None => courier.offer(&way.outbound, Bytes::new()),
            };
        }
        for Dialled { session, .. } in self.sessions {
            session.close().await;
        }
    }
}
