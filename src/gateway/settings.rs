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

impl Settings {
    /// The setting that keeps a running gateway from taking `new`, as its profiles rest on it.
    pub fn refusal_of(&self, new: &Settings) -> Option<&'static str> {
        if new.id != self.id {
            return Some("`id` under [gateway]");
        }
        (!new.schema.continues(&self.schema)).then_some("[attribute]")
    }
}
