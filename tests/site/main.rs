//! A whole site over days, edits and restarts, on a clock that the tests move.
#![allow(clippy::unwrap_used)]

mod changes;
mod computing;
mod discovery;
mod lists;
mod moving;
mod old_news;
mod outages;
mod revisions;
#[path = "../support/site.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod tenancies;
mod writes;
