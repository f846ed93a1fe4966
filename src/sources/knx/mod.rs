//! KNX over IP, by a tunnel or by routing.
//!
//! The only telegram that `wire` can make is a group read, which asks a sensor for its value.

mod dpt;
mod ets;
mod fuzzing;
mod group;
mod link;
mod scan;
mod settings;
mod task;
mod wire;

pub use fuzzing::values_in;
pub use group::Group;
pub use scan::{find_interfaces, listen};
pub(super) use settings::read;
pub use settings::{Access, Knx};
pub(super) use task::serve;
