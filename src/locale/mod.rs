//! Words, numbers and times in a person's language and units.
//!
//! The sentences are [Fluent](https://projectfluent.org) files, in a folder for each language.

mod catalogue;
mod language;
mod phrase;
mod translation;
mod wording;

pub use catalogue::{Catalogue, ENGLISH, SyntaxError};
pub use language::{Language, Units};
pub use phrase::{Part, Phrase};
pub use translation::ids_in;
pub use wording::Locale;
