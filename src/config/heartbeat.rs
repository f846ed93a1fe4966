//! The `[heartbeat]` table. No message here repeats its URL, which is a secret.

use url::Url;

use super::addresses::http_url;
use super::{Hidden, Table};
use crate::time::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct HeartbeatSettings {
    pub url: Hidden<Url>,
    pub every: Span,
}

pub(super) fn heartbeat(table: &mut Table) -> Option<HeartbeatSettings> {
    if !cfg!(feature = "webhooks") {
        table.error("", "this build has no heartbeat; build it with the feature `webhooks`");
    }
    let every = table.get("every").unwrap_or(Span::minutes(1));
    if every < Span::seconds(1) {
        table.error("every", "`every` is at least a second");
    }
    let url = http_url(table, "\"https://checks.example/ping/…\"")?;
    Some(HeartbeatSettings { url: Hidden(url), every })
}
