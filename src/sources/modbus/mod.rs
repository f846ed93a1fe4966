//! A device on a Modbus RTU bus, whose registers are delivered as typed points.

mod registers;
mod rtu;
mod settings;

pub use registers::{Register, Request, requests};
pub(super) use rtu::serve;
pub(super) use settings::read;
pub use settings::{Modbus, preset_name};
