//! The core's side of links: mirrors of other gateways' sensors, and what is shared of our own.

mod held;
mod holding;
mod mirrors;
mod progress;
mod sharing;
mod step;

pub(super) use held::Held;
pub(super) use mirrors::Mirrors;
pub use progress::Mark;
pub(super) use progress::Progress;
pub(super) use sharing::Sharing;
pub use step::{Interest, SensorStep, StepCause};
