//! Reading the operator's TOML files and sheets, with every error located.

mod cell;
mod file;
mod problem;
mod sheet;
mod stamp;
mod syntax;
mod toml_table;

pub use file::read_text;
pub use problem::{Problem, Problems, Severity};
pub use sheet::{Columns, Row, Sheet};
pub use stamp::{Inputs, Stamp};
pub use toml_table::{Document, Table};
