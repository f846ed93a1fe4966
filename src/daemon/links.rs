//! Carrying the federation's frames, each direction of a link on the topic `eaves-link/FROM/TO`.
//!
//! A link without a `url` uses the gateway's own connection, as a broker may allow an account only
//! one. For the same reason, links that dial one broker alike share a session. Frames have QoS 0:
//! the federation notices a loss and makes it good, which it must anyway when a broker restarts.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;

use super::delivery::{Commit, Delivery};
use crate::config::{Config, Endpoint};
use crate::event::printable;
use crate::federation::{Federation, LinkId, LinkStatus};
use crate::gateway::Gateway;
use crate::io::mqtt::{self, Message, Options, Session, SessionEvent};
use crate::saved::Saved;
use crate::time::{Now, Span, Tick};
use crate::topics::LINK_ROOT;

/// The most frames of one link that are taken from the federation before the broker has them.
const MAX_WAITING: usize = 64;
/// How soon frames that wait for the store or the broker are tried again.
const RETRY: Span = Span(1);
const LONGEST_RETRY: Span = Span(128);

pub(super) struct Links {
    federation: Federation,
    transports: Vec<Transport>,
    sessions: Vec<RemoteBroker>,
    /// The commit that holds the readings behind the latest frames.
    commit: Commit,
    /// When waiting frames are next tried, and the pause before that.
    retry: Option<(Tick, Span)>,
}

/// The connection that carries a link's frames.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Via {
    /// The gateway's connection to its own broker.
    OwnBroker,
    /// A session on the broker that the link's `url` names.
    Session(usize),
}

/// How one link's frames travel.
struct Transport {
    via: Via,
    inbound: String,
    outbound: String,
    waiting: VecDeque<Frame>,
}

struct Frame {
    bytes: Bytes,
    /// The frame is published only once this commit is on disk.
    commit: Commit,
}

struct RemoteBroker {
    session: Session,
    endpoint: Endpoint,
}

pub(super) struct LinkInput {
    session: usize,
    event: SessionEvent,
}

/// The inbound topics of the links that use the gateway's own connection.
pub(super) fn subscriptions(config: &Config) -> impl Iterator<Item = String> + '_ {
    let own = config.links.iter().filter(|link| own_endpoint(link, config).is_none());
    own.map(|link| topic(&link.gateway, &config.gateway.id))
}

fn topic(from: &str, to: &str) -> String {
    format!("{LINK_ROOT}{from}/{to}")
}

fn own_endpoint<'a>(link: &'a crate::config::Link, config: &Config) -> Option<&'a Endpoint> {
    link.endpoint.as_ref().filter(|_| link.endpoint != config.mqtt.endpoint)
}

impl Links {
    /// Returns `None` if the configuration has no `[[link]]`.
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
        let (own, mut transports, mut options) =
            (&config.gateway.id, Vec::new(), Vec::<Options>::new());
        for link in &config.links {
            let (inbound, outbound) = (topic(&link.gateway, own), topic(own, &link.gateway));
            let via = own_endpoint(link, config).map_or(Via::OwnBroker, |endpoint| {
                let known = options.iter().position(|options| options.endpoint == *endpoint);
                let index = known.unwrap_or(options.len());
                // An id of 23 plain characters is one that every broker must take.
                let hash = xxhash_rust::xxh3::xxh3_64(outbound.as_bytes()) >> 16;
                options.extend(known.is_none().then(|| Options {
                    will: Some((outbound.clone(), Vec::new())),
                    ..Options::new(endpoint.clone(), &format!("eaves-link-{hash:012x}"))
                }));
                options[index].subscriptions.push(inbound.clone());
                Via::Session(index)
            });
            transports.push(Transport { via, inbound, outbound, waiting: VecDeque::new() });
        }
        options.iter().try_for_each(|options| mqtt::verify(&options.endpoint))?;
        let dial = |options: Options| RemoteBroker {
            endpoint: options.endpoint.clone(),
            session: Session::new(options),
        };
        let sessions = options.into_iter().map(dial).collect();
        let names: Vec<_> = config.links.iter().map(|link| link.gateway.clone()).collect();
        let settings = config.federation.clone();
        let mut federation = Federation::new(settings, &names, fastrand::u64(..), now, gateway);
        federation.restore(now, saved, gateway);
        Ok(Some(Links { federation, transports, sessions, commit: Commit::default(), retry: None }))
    }

    pub fn advance(&mut self, now: Now, gateway: &mut Gateway) {
        self.federation.advance(now, gateway);
    }

    pub fn federation_mut(&mut self) -> &mut Federation {
        &mut self.federation
    }

    pub fn report(&self, now: Now) -> Vec<LinkStatus> {
        self.federation.report(now)
    }

    /// Drives the sessions until one has an event. It is cancel-safe, and without links never ends.
    pub async fn next(links: &mut Option<Links>) -> LinkInput {
        poll_fn(|cx| links.as_mut().map_or(Poll::Pending, |links| links.poll_next(cx))).await
    }

    fn poll_next(&mut self, cx: &mut Context) -> Poll<LinkInput> {
        // A busy session must not always be asked first.
        let (count, first) = (self.sessions.len(), fastrand::usize(..=self.sessions.len()));
        for index in (first..first + count).map(|index| index % count) {
            if let Poll::Ready(event) = self.sessions[index].session.poll_next(cx) {
                return Poll::Ready(LinkInput { session: index, event });
            }
        }
        Poll::Pending
    }

    /// Handles an event, and those that its session has read besides.
    pub fn take_batch(&mut self, now: Now, first: LinkInput, gateway: &mut Gateway) {
        let index = first.session;
        self.handle(now, index, first.event, gateway);
        for _ in 1..super::BATCH {
            if gateway.waiting_notifications() > super::BATCH {
                break;
            }
            let Some(event) = self.sessions[index].session.try_next() else { break };
            self.handle(now, index, event, gateway);
        }
    }

    fn handle(&mut self, now: Now, index: usize, event: SessionEvent, gateway: &mut Gateway) {
        let RemoteBroker { session, endpoint } = &mut self.sessions[index];
        if let SessionEvent::Message(_, Some(receipt)) | SessionEvent::Oversized(_, Some(receipt)) =
            event
        {
            session.ack(receipt);
        }
        match event {
            SessionEvent::Message(message, _) => {
                self.receive(now, Via::Session(index), &message, gateway)
            }
            SessionEvent::Subscribed { refused } => {
                self.connected(now, Via::Session(index), &refused, gateway)
            }
            SessionEvent::Down(why) => {
                let why = format!("no connection to {endpoint}: {}", printable(&why));
                self.disconnected(now, Via::Session(index), &why, gateway);
            }
            _ => (),
        }
    }

    /// The links that a connection carries.
    fn on(&self, via: Via) -> Vec<LinkId> {
        self.federation.link_ids().filter(|link| self.transports[link.0].via == via).collect()
    }

    pub fn receive(&mut self, now: Now, via: Via, message: &Message, gateway: &mut Gateway) {
        let is_its =
            |transport: &Transport| transport.via == via && transport.inbound == message.topic;
        if let Some(link) = self.transports.iter().position(is_its).filter(|_| !message.retained) {
            self.federation.receive(now, LinkId(link), &message.payload, gateway);
        }
    }

    pub fn connected(&mut self, now: Now, via: Via, refused: &[String], gateway: &mut Gateway) {
        for link in self.on(via) {
            let topic = &self.transports[link.0].inbound;
            if refused.contains(topic) {
                let why = format!("the broker refuses the subscription to {topic}");
                self.federation.disconnected(now, link, why, gateway);
            } else {
                self.federation.connected(now, link);
            }
        }
    }

    pub fn disconnected(&mut self, now: Now, via: Via, why: &str, gateway: &mut Gateway) {
        for link in self.on(via) {
            self.transports[link.0].waiting.clear();
            self.federation.disconnected(now, link, why.to_owned(), gateway);
        }
    }

    /// Adds to the commit that is being made. Returns whether frames must wait for it.
    pub fn save(&mut self, now: Now, delivery: &mut Delivery) -> bool {
        self.federation.save(now, delivery.changes())
    }

    /// Publishes the frames whose readings are stored, as far as the brokers have room.
    pub fn flush(&mut self, now: Now, has_saved: bool, delivery: &mut Delivery) {
        if has_saved {
            self.commit = delivery.latest_commit();
        }
        let mut has_moved = has_saved;
        for (index, transport) in self.transports.iter_mut().enumerate() {
            loop {
                let frames = std::iter::from_fn(|| self.federation.next_frame(LinkId(index)));
                let room = MAX_WAITING - transport.waiting.len();
                transport.waiting.extend(
                    frames
                        .take(room)
                        .map(|frame| Frame { bytes: frame.into(), commit: self.commit }),
                );
                let publish = |Frame { bytes: frame, commit }: &mut Frame| match transport.via {
                    _ if !delivery.is_stored(*commit) => false,
                    Via::Session(session) => {
                        let session = &mut self.sessions[session].session;
                        session.publish(
                            &transport.outbound,
                            frame.clone(),
                            mqtt::PublishMode::AtMostOnce,
                        )
                    }
                    Via::OwnBroker => delivery.offer(&transport.outbound, frame.clone()),
                };
                if transport.waiting.pop_front_if(publish).is_none() {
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
        self.transports.iter().any(|transport| !transport.waiting.is_empty())
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.federation.next_due().into_iter().chain(self.retry.map(|(due, _)| due)).min()
    }

    /// Says goodbye. What has not been sent by now is on disk, and follows at the next start.
    pub async fn close(mut self, now: Now, delivery: &mut Delivery) {
        self.federation.save_all_next();
        self.save(now, delivery);
        delivery.commit();
        delivery.drain(Duration::from_secs(1)).await;
        self.flush(now, false, delivery);
        for transport in &self.transports {
            _ = match transport.via {
                Via::Session(index) => self.sessions[index].session.publish(
                    &transport.outbound,
                    Bytes::new(),
                    mqtt::PublishMode::AtMostOnce,
                ),
                Via::OwnBroker => delivery.offer(&transport.outbound, Bytes::new()),
            };
        }
        for RemoteBroker { session, .. } in self.sessions {
            session.close().await;
        }
    }
}
