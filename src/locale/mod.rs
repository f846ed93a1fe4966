//! Words, numbers and times in a person's language and units.

mod language;

pub use language::{Language, Units};
