//! Words, numbers and times in a person's language and units.
//!
//! The sentences are [Fluent](https://projectfluent.org) files, in a folder for each language.

mod catalogue;
mod language;
mod translation;
mod wording;

pub use catalogue::{Catalogue, SyntaxError, ids_in};
pub use language::{Language, Units};
pub use wording::Locale;
