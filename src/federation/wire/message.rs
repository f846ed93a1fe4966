//! The header of a frame, and the messages that follow it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::lookup::Lookup;
use super::report::EncodedReport;
use super::scope::{GatewayId, Scope};
use super::subscription::Subscription;
use crate::federation::settings::Strategy;
use crate::gateway::Mark;

/// The first byte of a frame. Gateways of different versions refuse each other.
pub const VERSION: u8 = 1;

/// Identifies one side of one connection, so that frames of an earlier connection are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nonce(#[serde(with = "postcard::fixint::le")] pub u32);

#[derive(Debug, Serialize, Deserialize)]
pub enum Header {
    /// The handshake. A side is open once the other has echoed its nonce.
    Hello { nonce: Nonce, echo: Option<Nonce> },
    /// Frames are numbered, so that a lost one is noticed and a repeated one is ignored.
    Data { nonce: Nonce, number: u64 },
}

/// Messages arrive once and in order. Otherwise the link is reopened and both sides start over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// These gateways can now be reached through the sender. Each side begins with this.
    Joined(Vec<Member>),
    /// These gateways can no longer be reached through the sender.
    Left(Vec<GatewayId>),
    /// Adds a subscription, which replaces those of the sender's that it covers.
    Subscribe(Subscription),
    Unsubscribe(Subscription),
    /// The sender has stated all its subscriptions, and has these gateways' reports up to here.
    Ready(Vec<(GatewayId, Mark)>),
    /// Asks for a snapshot of each subscribed sensor in a scope.
    RequestSnapshots(Scope),
    /// A change of a sensor.
    Report(EncodedReport),
    /// A sensor's present state. It repeats the sensor's last report, and is no new event.
    Snapshot(EncodedReport),
    /// Its [`Message::Pong`] comes back behind all the snapshots that were requested before it.
    Ping(Ping),
    Pong(Ping),
    Heartbeat {
        /// The bytes that forwarding every event would have taken since the last heartbeat.
        offered: u64,
        /// The milliseconds until the next heartbeat.
        interval: u16,
    },
    Lookup(Lookup),
}

/// A gateway of the network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: Arc<str>,
    /// The strategy in its configuration.
    pub strategy: Strategy,
    /// Its present run, and the last of its reports that the sender has had.
    pub sequence: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ping {
    pub from: GatewayId,
    pub to: GatewayId,
    pub token: u32,
}

impl Ping {
    /// Asks a gateway to store the state of a sensor. It comes from no gateway, and so gets no pong.
    pub fn save_request(to: GatewayId, sensor: &str) -> Ping {
        Ping {
            from: GatewayId::ANY,
            to,
            token: xxhash_rust::xxh3::xxh3_64(sensor.as_bytes()) as u32,
        }
    }
}

impl Message {
    /// Reads the messages that follow a header. One that cannot be read is `None`, and the last.
    pub fn decode_all(mut bytes: &[u8]) -> impl Iterator<Item = Option<Message>> {
        std::iter::from_fn(move || {
            let unread = Some(std::mem::take(&mut bytes)).filter(|unread| !unread.is_empty())?;
            let Ok((message, rest)) = postcard::take_from_bytes(unread) else { return Some(None) };
            bytes = rest;
            Some(Some(message))
        })
    }

    /// The bytes that it takes in a frame.
    pub fn encoded_len(&self) -> usize {
        postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default()).unwrap_or(0)
    }
}
