//! What travels on a link.
//!
//! ```text
//! frame = version:u8  Head  Message*      in postcard's encoding; only `Head::Data` has messages
//! frame = (empty)                         goodbye, which is also the MQTT will
//! ```

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Strategy;
use super::find::Lookup;
use super::report::Packed;
use super::want::{GatewayId, Scope, Want};
use crate::gateway::Mark;

/// Gateways of different versions refuse each other.
pub const VERSION: u8 = 1;

/// Names one side of one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nonce(#[serde(with = "postcard::fixint::le")] pub u32);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Head {
    /// A side is open once it has heard its own nonce back.
    Hello { nonce: Nonce, heard: Option<Nonce> },
    /// Frames are numbered, so that a loss is noticed and a repeat is not acted on.
    Data { nonce: Nonce, number: u64 },
}

/// Messages arrive once and in order, or the link is opened afresh and both sides start over.
/// The order of the variants is part of the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// These gateways can now be reached through the sender. Each side begins with this.
    Joined(Vec<Member>),
    Left(Vec<GatewayId>),
    /// It also replaces the sender's wants that it covers.
    Want(Want),
    Withdraw(Want),
    /// The sender has stated all its wants, and has had these gateways' reports up to these marks.
    Ready(Vec<(GatewayId, Mark)>),
    /// Asks for the present state of the wanted sensors in a scope.
    Refresh(Scope),
    /// A sensor's step.
    Report(Packed),
    /// A sensor's present state, which is no new event.
    Recap(Packed),
    /// Goes to a gateway and comes back as an [`Message::Echo`], behind all that was asked before.
    Probe(Errand),
    Echo(Errand),
    /// A sign of life.
    Beat {
        /// The bytes that forwarding all events would have taken since the last.
        offered: u64,
        /// The milliseconds until the next.
        pace: u16,
    },
    Lookup(Lookup),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: Arc<str>,
    /// As it is configured.
    pub strategy: Strategy,
    /// Its present run, and the last of its reports that the sender has had.
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    pub asker: GatewayId,
    pub target: GatewayId,
    pub token: u32,
}

/// Appends to `bytes`.
pub(super) fn encode(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    // Writing these types to memory cannot fail.
    postcard::to_extend(value, bytes).unwrap_or_default()
}

pub(super) fn size_of(message: &Message) -> usize {
    postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default()).unwrap_or(0)
}
