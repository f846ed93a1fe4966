//! TOML into the gateway's types, with every error located.

mod problem;
mod table;

pub use problem::{Problem, Problems, Severity};
pub use table::{Document, Table};
