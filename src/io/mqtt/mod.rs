//! An MQTT 3.1.1 client that stays connected.
//!
//! A [`Session`] has no task of its own: it dials, reads, writes and pings while its owner awaits
//! [`Session::next`], which is cancel-safe. [`Session::publish`] and [`Session::ack`] only fill a
//! buffer, so a burst leaves in one write. Nothing is kept across a broken connection: after
//! [`SessionEvent::Down`], the owner sends again whatever had no [`SessionEvent::Accepted`].
//!
//! ```no_run
//! # use eaves::io::mqtt::{Options, PublishMode, Session};
//! # async fn publish(endpoint: eaves::config::Endpoint) {
//! let mut session = Session::new(Options::new(endpoint, "thermometer"));
//! session.ready().await;
//! session.publish("eaves/in/desk", r#"{"temperature":21}"#, PublishMode::AtMostOnce);
//! session.flush().await;
//! # }
//! ```
//!
//! The packets are rumqttc's, but not the loop that moves them: its own writes each packet by
//! itself, holds acknowledgements behind publications, and can only hang up on a large message.

mod connection;
mod dial;
mod protocol;
mod session;
pub mod topic;

use bytes::Bytes;

pub use dial::verify;
pub use session::Session;

use crate::config::Endpoint;

/// The largest message, topic included, that is sent or read. A larger one is skipped.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Options {
    pub endpoint: Endpoint,
    pub client_id: String,
    /// Whether the broker is to keep subscriptions and messages while the client is away.
    pub persistent: bool,
    /// The topic and payload that the broker retains if the connection breaks.
    pub will: Option<(String, Vec<u8>)>,
    /// Subscribed with QoS 1 on every connection.
    pub subscriptions: Vec<String>,
    /// Filters that a persistent session may still have from earlier, and should not.
    pub unwanted: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublishMode {
    /// QoS 0.
    AtMostOnce,
    /// QoS 1: an [`SessionEvent::Accepted`] follows.
    AtLeastOnce,
    /// QoS 1, and retained.
    Retained,
}

#[derive(Debug)]
pub enum SessionEvent {
    /// Publishing is possible. `resumed` says whether the broker still had the session.
    Connected { resumed: bool },
    /// The broker has answered for every subscription, and refused these.
    Subscribed { refused: Vec<String> },
    /// The broker has granted only QoS 0 for this filter, so it keeps nothing during an outage.
    GrantedQos0(String),
    /// The broker has sent all that it queued while the client was away. Follows each connection's
    /// first [`SessionEvent::Subscribed`].
    BacklogTaken,
    /// With a receipt, the message is QoS 1 and must be acknowledged, in order.
    Message(Message, Option<Receipt>),
    /// A message past [`MAX_MESSAGE_BYTES`], of which only the topic was kept.
    Oversized(String, Option<Receipt>),
    /// The broker has taken this many more QoS 1 publications, oldest first.
    Accepted(usize),
    /// This many more acknowledgements are known to have arrived, oldest first.
    Confirmed(usize),
    /// Nothing that an earlier connection delivered will come again.
    RedeliveryEnded,
    /// The connection broke or could not be made; the next attempt follows by itself.
    Down(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
    /// The broker had this in store when the subscription was made, so it may be old.
    pub retained: bool,
}

/// What identifies the delivery of a QoS 1 message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub packet_id: u16,
    /// Tells apart senders that count their packets separately; none for one that never repeats.
    pub sender: Option<u32>,
    /// The sender may have delivered this before.
    pub may_be_duplicate: bool,
}

impl Options {
    /// A client that subscribes to nothing and leaves nothing behind.
    pub fn new(endpoint: Endpoint, client_id: &str) -> Options {
        let (client_id, subscriptions, unwanted) = (client_id.to_owned(), vec![], vec![]);
        Options { endpoint, client_id, persistent: false, will: None, subscriptions, unwanted }
    }
}
