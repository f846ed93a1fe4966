//! What each service's answer means: delivered, to be tried again, or hopeless.

use serde_json::Value;

use crate::config::Preset;
use crate::daemon::delivery::channels::http::Answer;
use crate::daemon::delivery::channels::retry::{Failure, FailureKind};
use crate::io::http::seconds;
use crate::time::Span;

/// Pushover asks for this much between attempts.
const PUSHOVER_PAUSE: Span = Span::seconds(5);

pub fn judge(preset: &Preset, mut answer: Answer) -> Result<String, Failure> {
    let json: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    let asked = match preset {
        // Discord restricts a sender that keeps trying a webhook which is gone.
        Preset::Discord if matches!(answer.status, 401 | 403 | 404) => Some(Span::hours(1)),
        Preset::Discord => json["retry_after"].as_f64().and_then(seconds),
        Preset::Telegram { .. } => json["parameters"]["retry_after"].as_f64().and_then(seconds),
        // Its 429 means that the month's allowance is used up.
        Preset::Pushover { .. } if answer.status == 429 => Some(Span::hours(1)),
        Preset::Pushover { .. } => Some(PUSHOVER_PAUSE),
        _ => None,
    };
    answer.retry_after = answer.retry_after.max(asked);
    let later = FailureKind::Refused { retry_after: answer.retry_after };
    let (kind, hint) = match (preset, answer.status) {
        // Slack answers an address that is no webhook's with a page.
        (Preset::Slack, 200) if answer.body.trim_start().starts_with('<') => {
            (later, "; check the `url`")
        }
        (Preset::Slack, 410) => (later, "; the channel is archived"),
        // The older connectors put the real status into the text.
        (Preset::Teams, 200) if answer.body.contains("HTTP error") => {
            (later, ", but has not posted it")
        }
        (Preset::Telegram { .. }, 200) if json["ok"] != true => (later, ", but not `ok`"),
        (Preset::Telegram { .. }, 400) => (later, "; check `chat_id`"),
        (Preset::Telegram { .. }, 403) => (later, "; the person must start a chat with the bot"),
        (Preset::Pushover { .. }, 200) if json["status"] != 1 => (later, ", but not `status` 1"),
        // Pushover blocks a sender that repeats a request which it has refused.
        (Preset::Pushover { .. }, 400..=428) => {
            (FailureKind::Final, "; check the token and `user`")
        }
        (Preset::Apprise { .. }, 204) => (later, "; it has no services under this key"),
        // Some of its services may have got the message, and would get it with each attempt.
        (Preset::Apprise { .. }, 424) => {
            (FailureKind::Rejected, "; a service has failed, or none has the `tag`")
        }
        _ => return answer.outcome(),
    };
    Err(answer.failure(kind, hint))
}
