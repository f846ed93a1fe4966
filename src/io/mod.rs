//! The edge: sockets, clocks and disks. Nothing here decides what a reading means.

pub mod accounts;
pub mod alarm;
pub mod backup;
#[cfg(feature = "broker")]
pub mod broker;
pub mod clock;
#[cfg(feature = "webhooks")]
pub mod http;
#[cfg(feature = "email")]
pub mod mail;
pub mod memory;
pub mod mqtt;
pub mod outbox;
pub mod store;
pub mod tls;
#[cfg(feature = "portal")]
pub mod web_push;
