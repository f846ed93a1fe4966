//! The `[[source]]` tables, and the tasks that serve the sources on a wire.
//!
//! Each kind of wired source is a file or folder here, with its configuration keys and its task.
//! The task delivers bytes for a format to decode, or typed points. To add a kind, give it a
//! variant of [`Device`] and a line in each `match` of `device.rs`.

#[cfg(feature = "bacnet")]
pub mod bacnet;
mod device;
mod fields;
#[cfg(any(feature = "bacnet", feature = "knx", feature = "modbus-tcp"))]
mod host;
#[cfg(feature = "knx")]
pub mod knx;
pub mod modbus;
mod onewire;
mod outlet;
mod points;
mod port;
mod serial;
mod tables;
mod tasks;
#[cfg(any(feature = "bacnet", feature = "knx"))]
mod udp;

pub use device::Device;
pub use fields::{fitting_unit, sent_attribute};
#[cfg(any(feature = "bacnet", feature = "knx", feature = "modbus-tcp"))]
pub use host::Host;
pub use onewire::OneWire;
pub use points::{Offer, Place, Proposal, Proposer, SilenceLimits, read_export};
pub use port::Port;
pub use serial::Serial;
pub use tables::{Sources, sources};
pub use tasks::Tasks;

pub(crate) use fields::{Resets, fields, silence_limit, units};
