//! TOML into the gateway's types, with every error located.

mod gateway;
mod load;
mod problem;
mod profile;
mod profile_files;
mod split;
mod table;

pub use gateway::{Patterns, Quota};
pub use load::{Config, Loaded};
pub use problem::{Problem, Problems, Severity};
pub use profile::ProfileReader;
pub use profile_files::ProfileFiles;
pub use table::{Document, Table};
