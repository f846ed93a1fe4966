//! The link format: everything that travels between two gateways.
//!
//! ```text
//! frame = version:u8  Header  Message*    in postcard's encoding; only `Header::Data` has messages
//! frame = (empty)                         goodbye, which is also the MQTT will
//! ```
//!
//! Postcard writes no names, so the order of the fields and variants of these types is the format.

mod lookup;
mod message;
mod report;
mod scope;
mod subscription;

pub use lookup::{Findings, Gap, GapCause, Hit, Lookup, QueryId, Question, Request, Word};
pub use lookup::{MAX_ANSWER_ITEMS, MAX_PLACES, MAX_TIMEOUT};
pub use message::{Header, Member, Message, Nonce, Ping, VERSION};
pub use report::EncodedReport;
pub(super) use report::{Report, Trailer, Transition};
pub(super) use scope::{BUILT_IN, slot_of};
pub use scope::{GatewayId, Place, Scope, Slot};
pub(super) use subscription::MAX_INTERVALS;
pub use subscription::Subscription;

/// Appends the encoding of `value` to `bytes`.
pub(super) fn encode(value: &impl serde::Serialize, bytes: Vec<u8>) -> Vec<u8> {
    // Writing these types to memory cannot fail.
    postcard::to_extend(value, bytes).unwrap_or_default()
}
