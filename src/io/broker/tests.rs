//! The broker without sockets, against seeded clients.

use std::collections::BTreeSet;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use jiff::Timestamp;
use rumqttc::v5::mqttbytes::v5::*;
use rumqttc::v5::mqttbytes::{QoS, qos};

use super::authenticator::Authenticator;
use super::codec::{self, Version};
use super::router::Router;
use super::server::Server;
use super::{ConnectionId, Turn};
use crate::io::mqtt::SessionEvent;
use crate::io::outbox::{Outbox, Reader};
use crate::io::store::Batch;
use crate::saved::{Changes, Saved};
use crate::time::{Now, Span};

struct Rig {
    server: Server,
    outbox: Outbox,
    saved: Saved,
    now: Now,
}

impl Rig {
    fn new(saved: Saved) -> Rig {
        let (now, mut outbox) =
            (Now::recorded(Timestamp::UNIX_EPOCH), Outbox::new(Default::default(), 64 << 20));
        let (authenticator, turn) = (Authenticator::open(), &mut Turn { now, outbox: &mut outbox });
        let router =
            Router::restore(&saved, &authenticator, "eaves", &mut Changes::default(), turn);
        let mut server = Server::new(authenticator, router, now.tick);
        server.inbox.set_filters(vec!["a/#".to_owned()]);
        Rig { server, outbox, saved, now }
    }

    fn open(&mut self) -> ConnectionId {
        self.server.open(([127, 0, 0, 1], 1).into(), self.now.tick)
    }

    fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.server.receive(id, bytes, &mut Turn { now: self.now, outbox: &mut self.outbox });
    }

    fn send(&mut self, id: ConnectionId, packet: Packet) {
        self.receive(id, &encoded(packet, Version::V5));
    }

    fn output(&mut self, id: ConnectionId) -> BytesMut {
        let output = self.server.output(id, &mut Turn { now: self.now, outbox: &mut self.outbox });
        output.map(BytesMut::split).unwrap_or_default()
    }

    /// Plays the gateway and the store, and lets some time pass.
    fn commit(&mut self, elapsed: Span) {
        while let Some(event) = self.server.inbox.pop() {
            if let SessionEvent::Message(_, Some(_)) = event {
                self.server.acknowledge();
            }
        }
        self.now = self.now.at(self.now.tick + elapsed);
        self.server.tick(&mut Turn { now: self.now, outbox: &mut self.outbox });
        let mut changes = Changes::default();
        if self.server.save(&mut changes) {
            self.saved.apply(&changes);
            let written = self.outbox.write_to(&mut Batch::default());
            self.outbox.stored(written);
            self.server.commit_ended();
        }
    }
}

fn encoded(packet: Packet, version: Version) -> BytesMut {
    let mut bytes = BytesMut::new();
    codec::encode(packet, version, &mut bytes);
    bytes
}

fn connect(client_id: &str, expiry: u32, will: Option<LastWill>) -> Packet {
    let properties = ConnectProperties {
        session_expiry_interval: Some(expiry),
        receive_maximum: Some(5),
        ..Default::default()
    };
    let (client_id, properties) = (client_id.to_owned(), Some(properties));
    Packet::Connect(
        Connect { keep_alive: 60, client_id, clean_start: false, properties },
        will,
        None,
    )
}

fn subscribe(filter: &str, qos: QoS) -> Packet {
    Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new(Filter::new(filter, qos), None) })
}

fn any_packet(random: &mut Rng) -> Packet {
    let names = ["a", "a/b", "b", "", "$x/y", "a/+", "#", "$share/g/#", "$share/g/a", "$share//"];
    let (name, pkid) = (names[random.usize(..names.len())], random.u16(1..4));
    let qos = qos(random.u8(..3)).unwrap();
    match random.u8(..14) {
        0..6 => {
            let properties = random.bool().then(|| PublishProperties {
                topic_alias: random.bool().then_some(pkid),
                message_expiry_interval: Some(random.u32(..5)),
                user_properties: vec![("k".to_owned(), "v".to_owned())],
                ..Default::default()
            });
            let payload = vec![b'x'; random.usize(..3)];
            let publish = Publish::new(names[random.usize(..5)], qos, payload, properties);
            Packet::Publish(Publish { pkid, dup: random.bool(), retain: random.bool(), ..publish })
        }
        6..9 => subscribe(name, qos),
        9 => Packet::Unsubscribe(Unsubscribe { pkid, ..Unsubscribe::new(name, None) }),
        10 => Packet::PubAck(PubAck::new(pkid, None)),
        11 => Packet::PubRec(PubRec::new(pkid, None)),
        12 => Packet::PubRel(PubRel::new(pkid, None)),
        _ => Packet::PubComp(PubComp::new(pkid, None)),
    }
}

#[test]
fn no_bytes_cause_a_panic_or_leave_anything_behind() {
    let (mut random, mut rig) = (Rng::with_seed(1), Rig::new(Saved::default()));
    let (mut clients, mut output_bytes) = (Vec::new(), 0);
    for _ in 0..60_000 {
        let name = ["x", "y", "z", ""][random.usize(..4)];
        let (id, mut bytes) = if clients.is_empty() || random.u8(..10) == 0 {
            let will = random.bool().then(|| LastWill::new("a", "w", QoS::AtLeastOnce, true, None));
            let (id, version) = (rig.open(), [Version::V3, Version::V5][random.usize(..2)]);
            clients.insert(0, (id, version));
            clients.truncate(5);
            (
                id,
                match version {
                    Version::V3 => BytesMut::from(&b"\x10\x0f\0\x06MQIsdp\x03\0\0\x3c\0\x01x"[..]),
                    Version::V5 => encoded(connect(name, random.u32(..9), will), version),
                },
            )
        } else {
            let (id, version) = clients[random.usize(..clients.len())];
            (id, encoded(any_packet(&mut random), version))
        };
        while !bytes.is_empty() && random.u8(..12) == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = [random.u8(..), random.u8(..4), bytes[at] ^ 0x80][random.usize(..3)];
        }
        let (first, rest) = bytes.split_at(random.usize(..=bytes.len()));
        [first, rest].iter().for_each(|part| rig.receive(id, part));
        output_bytes += rig.output(id).len();
        if random.u8(..20) == 0 {
            rig.commit(Span::seconds(1));
        }
    }
    assert!(output_bytes > 100_000, "the clients got far enough to be answered");

    rig.server.stop(&mut Turn { now: rig.now, outbox: &mut rig.outbox });
    rig.commit(Span::ZERO);
    let persistent = rig.server.router.sessions().iter().count();
    assert_eq!(Rig::new(rig.saved.clone()).server.router.sessions().iter().count(), persistent);
    rig.commit(Span::hours(31 * 24));
    assert_eq!(rig.server.router.sessions().iter().count(), 0);
    assert_eq!(rig.outbox.queues(Reader::Sessions).count(), 0);
}

#[test]
fn qos_2_arrives_once_and_in_order_however_the_subscribers_connection_breaks() {
    let (mut random, mut rig) = (Rng::with_seed(2), Rig::new(Saved::default()));
    let (publisher, mut subscriber) = (rig.open(), rig.open());
    rig.send(publisher, connect("publisher", 0, None));
    rig.send(subscriber, connect("subscriber", 60, None));
    rig.send(subscriber, subscribe("t", QoS::ExactlyOnce));
    let (mut sent, mut received, mut unreleased) = (0, Vec::new(), BTreeSet::new());
    for step in 0..6000 {
        // Bursts of large messages overflow the backlog.
        let burst = if step >= 3000 {
            0
        } else if step % 1000 == 0 {
            200
        } else {
            random.u16(..2)
        };
        for _ in 0..burst {
            sent += 1;
            let payload =
                [&u16::to_be_bytes(sent)[..], &vec![0; usize::from(burst) * 150]].concat();
            let publish = Publish::new("t", QoS::ExactlyOnce, Bytes::from(payload), None);
            rig.send(publisher, Packet::Publish(Publish { pkid: 1, ..publish }));
            rig.send(publisher, Packet::PubRel(PubRel::new(1, None)));
        }
        rig.commit(Span(1));
        let mut output = rig.output(subscriber);
        while let Ok(packet) = Packet::read(&mut output, None) {
            let answer = match packet {
                Packet::Publish(Publish { pkid, payload, .. }) => {
                    let number = u16::from_be_bytes([payload[0], payload[1]]);
                    received.extend(unreleased.insert(pkid).then_some(number));
                    Packet::PubRec(PubRec::new(pkid, None))
                }
                Packet::PubRel(PubRel { pkid, .. }) => {
                    unreleased.remove(&pkid);
                    Packet::PubComp(PubComp::new(pkid, None))
                }
                _ => continue,
            };
            if random.u8(..200) == 0 {
                subscriber = rig.open();
                rig.send(subscriber, connect("subscriber", 60, None));
                break;
            }
            rig.send(subscriber, answer);
        }
    }
    assert_eq!(received, Vec::from_iter(1..=sent));
    assert!(rig.server.router.is_settled(&rig.outbox) && !rig.outbox.has_losses());
}
