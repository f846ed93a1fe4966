//! Holds linked gateways to one big gateway, on a simulated network.
#![allow(clippy::unwrap_used)]

mod campus;
mod equivalence;
mod format;
mod held;
mod links;
#[path = "../../benches/common/network.rs"]
mod network;
mod outages;
mod routing;
mod support;
mod writes;
