//! The edge: ports, sockets, clocks and disks. Nothing here decides what a reading means.

pub mod accounts;
#[cfg(feature = "broker")]
pub mod broker;
pub mod clock;
pub mod memory;
mod modbus;
pub mod mqtt;
mod onewire;
mod port;
mod serial;
pub mod store;
pub mod wired;
