//! BACnet/IP devices, also behind routers.
//!
//! ```text
//! device (a task each: polls, subscribes) ─┐
//! scan ────────────────────────────────────┴→ peer (batches, retries) → client (one socket) → wire
//! ```
//!
//! `wire` can make only Who-Is, two kinds of read, a subscription and a registration. None writes.

mod budget;
mod client;
mod device;
mod exports;
mod fuzzing;
mod locate;
mod object;
mod peer;
mod points;
mod scan;
mod settings;
mod sockets;
mod units;
mod wire;

pub(super) use device::Sharing;
pub use fuzzing::values_in;
pub use object::Object;
pub use scan::{Scan, ScanEvent, Search};
pub(super) use settings::read;
pub use settings::{Bacnet, PORT, Settings};
