//! What the core needs to know of the configuration.

use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::event::{Name, Schema};
use crate::time::Span;

#[derive(Clone, Debug)]
pub struct Settings {
    pub id: Name,
    pub schema: Arc<Schema>,
    pub timezone: TimeZone,
    /// The limit of silence for events that state none.
    pub stale_after: Span,
}
