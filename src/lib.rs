//! A building-automation sensor gateway.
//!
//! Each module imports only from those declared above it. Logic is synchronous and is handed
//! the time. Only the tasks in `sources`, and `io` and the modules below it, touch the world.

pub mod time;

pub mod backoff;

pub mod allowance;

pub mod random;

pub mod text;

pub mod topics;

pub mod saved;

pub mod event;

pub mod locale;

pub mod sensors;

pub mod svg;

pub mod engine;

pub mod profile;

pub mod log;

pub mod decode;

pub mod gateway;

pub mod archive;

pub mod board;

pub mod federation;

pub mod table;

pub mod sources;

pub mod config;

pub mod messages;

pub mod site;

pub mod io;

pub mod daemon;

pub mod cli;
