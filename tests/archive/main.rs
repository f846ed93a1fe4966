//! The archive of readings: in this process, and through the built binary.

#![allow(clippy::unwrap_used)]

mod commands;
mod previews;
mod rig;
#[cfg(all(feature = "broker", feature = "web"))]
mod running;
mod storage;
#[path = "../support/mod.rs"]
mod support;
