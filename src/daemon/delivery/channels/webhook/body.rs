//! What is posted. It is always JSON, so no text from outside ever stands in a header or a URL.

use jiff::Timestamp;
use serde_json::json;

use crate::config::Preset;
use crate::daemon::delivery::channels::digest::{Digest, Standing};
use crate::gateway::Settings;

/// The most notifications that a JSON summary holds in full.
const MAX_LISTED: usize = 100;

pub fn body(
    preset: &Preset,
    digest: &Digest,
    occupant: &str,
    gateway: &Settings,
    now: Timestamp,
) -> String {
    let (subjects, count, first, last) =
        (digest.ranked(), digest.count(), digest.first(), digest.last());
    let message = digest.text(now, &gateway.timezone);
    match (preset, &subjects[..]) {
        (Preset::Json, [only]) if count == 1 => only.latest.json.get().to_owned(),
        (Preset::Json, _) => json!({
            "id": format!("{}..{}", first.id, last.id),
            "kind": "summary",
            "since": first.time,
            "time": last.time,
            "occupant": occupant,
            "count": count,
            "raised": digest.raised(),
            "latest": subjects.iter().take(MAX_LISTED).map(|s| &s.latest.json).collect::<Vec<_>>(),
            "message": message,
        })
        .to_string(),
        (Preset::Ntfy { topic }, _) => {
            // ntfy's priority 3 is an ordinary notification, and 2 one without sound.
            let (priority, tag) = match digest.standing() {
                Standing::Raised => (4, "warning"),
                Standing::Match => (3, "bell"),
                Standing::Lapsed => (3, "grey_question"),
                Standing::Cleared => (2, "white_check_mark"),
            };
            let title = match (count, digest.raised()) {
                (1, _) => gateway.id.to_string(),
                (_, 0) => format!("{}: {count} notifications", gateway.id),
                (_, raised) => format!("{}: {count} notifications, {raised} raised", gateway.id),
            };
            json!({
                "topic": topic.0,
                "title": title,
                "message": message,
                "priority": priority,
                "tags": [tag],
            })
            .to_string()
        }
    }
}
