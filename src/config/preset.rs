//! A webhook's `preset`: which service it posts to, with the keys and the URL that this needs.

use serde::Deserialize;
use url::Url;

use super::{Hidden, Table};
use crate::event::nearest;

const NAMES: [&str; 9] =
    ["json", "ntfy", "slack", "teams", "discord", "telegram", "gotify", "pushover", "apprise"];

#[derive(Clone, Debug, PartialEq)]
pub enum Preset {
    Json,
    /// The topic goes in the body, and the URL is that of the server.
    Ntfy {
        topic: Hidden<String>,
    },
    Slack,
    Teams,
    Discord,
    /// With a token, the URL is that of the server. Without, it is that of `sendMessage`.
    Telegram {
        chat_id: Hidden<String>,
    },
    Gotify,
    Pushover {
        user: Hidden<String>,
    },
    Apprise {
        tag: Option<String>,
    },
}

/// Telegram's chats have numbers, and its channels also names.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a name in quotes")]
enum ChatId {
    Number(i64),
    Name(String),
}

impl Preset {
    /// What names the person, besides the URL.
    pub(super) fn addressee(&self) -> &str {
        match self {
            Preset::Ntfy { topic: Hidden(it) }
            | Preset::Telegram { chat_id: Hidden(it) }
            | Preset::Pushover { user: Hidden(it) }
            | Preset::Apprise { tag: Some(it) } => it,
            _ => "",
        }
    }
}

/// The preset, and `url` made into the one to post to.
pub(super) fn preset(table: &mut Table, url: Option<Url>) -> Option<(Preset, Url)> {
    let named = table.get::<String>("preset").map(|name| name.trim().to_lowercase());
    let chat_id = table.get("chat_id").map(|id| match id {
        ChatId::Number(number) => number.to_string(),
        ChatId::Name(name) => name.trim().to_owned(),
    });
    let (user, tag) = (table.get::<String>("user"), table.get("tag"));
    let mut url = url?;
    let name = named.as_deref().unwrap_or_else(|| by_host(&url));
    for (key, owner) in [("chat_id", "telegram"), ("user", "pushover"), ("tag", "apprise")] {
        if table.has(key) && name != owner {
            // At the table, as the key's own line may hold a secret.
            table.error("", format!("`{key}` belongs to the preset \"{owner}\""));
        }
    }
    let required = |key, value: Option<String>| {
        if !table.has(key) {
            table.error(key, format!("`{key}` is missing; {name} needs it to find the person"));
        }
        value.map(|value| Hidden(value.trim().to_owned()))
    };
    let has_token = table.has("token_file") || table.has("token_env");
    let require_token = |is_in_url: bool| match (has_token, is_in_url) {
        (false, false) => table.error("", format!("{name} needs `token_file` or `token_env`")),
        (true, true) => table.error("url", "keep either the token in the `url` or the other"),
        _ => {}
    };
    let preset = match name {
        "json" => Preset::Json,
        "ntfy" => Preset::Ntfy { topic: table.check("url", take_topic(&mut url))? },
        "slack" => Preset::Slack,
        "teams" => Preset::Teams,
        "discord" => {
            // Discord then answers only once it has the message, and so says if it has not.
            let kept = Vec::from_iter(url.query_pairs().into_owned().filter(|it| it.0 != "wait"));
            url.query_pairs_mut().clear().extend_pairs(kept).append_pair("wait", "true");
            Preset::Discord
        }
        "telegram" => {
            let is_in_url = url.path().contains("/bot");
            require_token(is_in_url);
            if is_in_url {
                end_with(&mut url, "/sendMessage");
            }
            Preset::Telegram { chat_id: required("chat_id", chat_id)? }
        }
        "gotify" => {
            require_token(url.query_pairs().any(|(key, _)| key == "token"));
            end_with(&mut url, "/message");
            Preset::Gotify
        }
        "pushover" => {
            require_token(false);
            if url.path() == "/" {
                url.set_path("/1/messages.json");
            }
            Preset::Pushover { user: required("user", user)? }
        }
        "apprise" => Preset::Apprise { tag },
        other => {
            let fix = match nearest(other, NAMES) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("there are {}", NAMES.join(", ")),
            };
            table.error("preset", format!("there is no such preset; {fix}"));
            return None;
        }
    };
    Some((preset, url))
}

fn by_host(url: &Url) -> &'static str {
    match url.domain().unwrap_or_default() {
        "hooks.slack.com" => "slack",
        "discord.com" | "discordapp.com" => "discord",
        "api.telegram.org" => "telegram",
        "api.pushover.net" => "pushover",
        host if host.ends_with(".webhook.office.com") => "teams",
        host if host.starts_with("ntfy.") => "ntfy",
        _ => "json",
    }
}

fn end_with(url: &mut Url, end: &str) {
    let path = url.path().trim_end_matches('/');
    url.set_path(&format!("{}{end}", path.strip_suffix(end).unwrap_or(path)));
}

/// Splits an ntfy URL into the server's URL and the topic, which is the last part of its path.
fn take_topic(url: &mut Url) -> Result<Hidden<String>, &'static str> {
    let path = url.path().trim_end_matches('/').to_owned();
    let (server, topic) = path.rsplit_once('/').unwrap_or_default();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if !(1..=64).contains(&topic.len()) || !topic.bytes().all(is_allowed) {
        return Err("end the `url` with the ntfy topic: up to 64 of A-Z, a-z, 0-9, `-` and `_`");
    }
    url.set_path(&format!("{server}/"));
    Ok(Hidden(topic.to_owned()))
}
