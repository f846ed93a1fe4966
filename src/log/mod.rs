//! The log of what happened: who was told what, and who did what.
//!
//! An [`Entry`] is one line of JSON. It is committed together with the thing that it tells of, and
//! `io::store` keeps it. A [`Query`] picks entries out again.

mod entry;
mod query;

pub use entry::{Entry, Interface, OPERATOR, What};
pub use query::{Fields, Query};
