//! A building-automation sensor gateway.

pub mod engine;
