//! The key `points`, for every bus: a list of tables, a sheet, or another tool's export.

mod entry;
mod export;
mod file;
mod limits;
mod list;
mod offer;

pub use entry::Place;
pub(super) use entry::columns;
pub use export::read_export;
pub use limits::SilenceLimits;
pub(super) use list::{Listed, PointLists};
pub use offer::{Offer, Proposal, Proposer};
