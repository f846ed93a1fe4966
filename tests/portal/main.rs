//! The portal of the built binary, and the links in its messages.

#![cfg(all(feature = "portal", feature = "broker"))]
#![allow(clippy::unwrap_used)]

mod alerts;
mod chromium;
#[path = "../web/http.rs"]
mod http;
mod invitations;
mod links;
mod mailbox;
mod network;
mod phone;
mod push;
mod residence;
mod routes;
mod settings;
#[path = "../support/mod.rs"]
mod support;
