//! A device that sends lines of text on a serial port.

mod settings;
mod task;

pub use settings::Serial;
pub(super) use settings::read;
pub(super) use task::serve;
