//! Modbus devices on a serial bus or on the network, whose registers are delivered as typed points.

mod link;
mod poll;
mod registers;
mod rtu;
mod settings;
#[cfg(feature = "modbus-tcp")]
mod tcp;

pub(super) use poll::serve;
pub(super) use registers::RegisterKey;
pub use registers::{Register, Request, requests};
pub(super) use settings::read;
pub use settings::{Line, Modbus, preset_name};
