//! The `[[source]]` tables, and the tasks that serve the sources on a wire.
//!
//! Each kind of wired source is a file or folder here, with its configuration keys and its task.
//! The task delivers bytes for a format to decode, or typed points. To add a kind, give it a
//! variant of [`Device`] and a line in each `match` of `device.rs`.

mod device;
mod fields;
pub mod modbus;
mod onewire;
mod outlet;
mod port;
mod serial;
mod tables;
mod tasks;

pub use device::Device;
pub use fields::{fitting_unit, sent_attribute};
pub use onewire::OneWire;
pub use port::Port;
pub use serial::Serial;
pub use tables::{Sources, sources};
pub use tasks::Tasks;

pub(crate) use fields::{Resets, fields, silence_limit, units};
