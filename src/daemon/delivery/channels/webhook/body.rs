//! What is posted to each service. It is always JSON, so no text from outside ever stands in a
//! header or a URL, and each service is told in its own way that the text is only text.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::config::Preset;
use crate::daemon::delivery::channels::letter::Letter;
use crate::messages::Standing;
use crate::profile::Priority;

/// The most notifications that a JSON summary holds in full.
const MAX_LISTED: usize = 100;
/// With a title and a link, this stays under the 4,096 of ntfy and Telegram and the 4,000 of Slack.
const TEXT_BYTES: usize = 3300;
const NTFY_ACTIONS: usize = 3;
const DISCORD_CHARACTERS: usize = 2000;
const PUSHOVER_TEXT: usize = 1024;
const PUSHOVER_TITLE: usize = 250;
const PUSHOVER_URL: usize = 512;
const PUSHOVER_URL_TITLE: usize = 100;

/// The page for the most pressing alert.
struct Link {
    label: String,
    url: String,
}

pub fn body(preset: &Preset, letter: &Letter) -> String {
    let link = || {
        let offer = letter.offers().next()?;
        Some(Link { label: letter.page_label(&offer), url: offer.link.page() })
    };
    let mut body = match preset {
        Preset::Json => return plain_json(letter),
        Preset::Ntfy { topic } => ntfy(letter, &topic.0),
        Preset::Slack => slack(letter, link()),
        Preset::Teams => teams(letter, link()),
        Preset::Discord => discord(letter, link()),
        Preset::Telegram { chat_id } => telegram(letter, link(), &chat_id.0),
        Preset::Gotify => gotify(letter, link()),
        Preset::Pushover { user } => pushover(letter, link(), &user.0),
        Preset::Apprise { tag } => apprise(letter, link(), tag.as_deref()),
    };
    if let Value::Object(keys) = &mut body {
        keys.retain(|_, value| !value.is_null());
    }
    body.to_string()
}

fn plain_json(letter: &Letter) -> String {
    #[derive(Serialize)]
    struct Summary<'a> {
        id: String,
        kind: &'a str,
        since: jiff::Timestamp,
        time: jiff::Timestamp,
        occupant: &'a str,
        priority: Priority,
        count: usize,
        raised: usize,
        latest: Vec<Box<RawValue>>,
        message: String,
    }
    let digest = letter.digest;
    let latest = Vec::from_iter(digest.ranked().iter().take(MAX_LISTED).map(|it| it.latest.json()));
    if digest.count() == 1 {
        return latest.iter().map(|only| only.get()).collect();
    }
    let summary = Summary {
        id: digest.id(),
        kind: "summary",
        since: digest.first().time,
        time: digest.last().time,
        occupant: &letter.to.occupant,
        priority: letter.priority,
        count: digest.count(),
        raised: digest.raised(),
        latest,
        message: letter.text(TEXT_BYTES),
    };
    serde_json::to_string(&summary).unwrap_or_default()
}

fn ntfy(letter: &Letter, topic: &str) -> Value {
    let (usual_priority, tag) = match letter.digest.standing() {
        Standing::Raised => (4, "warning"),
        Standing::Taken => (3, "wrench"),
        Standing::Match => (3, "bell"),
        Standing::Lapsed => (3, "grey_question"),
        Standing::Cleared => (2, "white_check_mark"),
    };
    let button = |label, url| json!({"action": "http", "label": label, "url": url, "clear": true});
    let offers = Vec::from_iter(letter.offers().take(NTFY_ACTIONS));
    let mut actions = Vec::from_iter(
        offers
            .iter()
            .map(|it| button(letter.label("button-acknowledge", it), it.link.acknowledge())),
    );
    if let [only] = &offers[..]
        && only.notice.pausable
    {
        actions.push(button(letter.label("button-pause", only), only.link.pause()));
    }
    json!({
        "topic": topic,
        "title": letter.title(),
        "message": letter.text(TEXT_BYTES),
        "priority": loudness(letter, [2, usual_priority, 5]),
        "tags": [tag],
        "actions": Some(actions).filter(|actions| !actions.is_empty()),
    })
}

fn slack(letter: &Letter, link: Option<Link>) -> Value {
    // Mentions and links are all written in angle brackets.
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "text": fitted(letter, link, 4000, escape),
        "mrkdwn": false,
        "link_names": false,
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

/// An adaptive card. A `TextRun` is never read as Markdown, as a `TextBlock` would be.
fn teams(letter: &Letter, link: Option<Link>) -> Value {
    let block = |text: &str, weight| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, "weight": weight}]});
    let mut blocks = vec![block(&letter.title(), "Bolder")];
    blocks.extend(letter.text(TEXT_BYTES).lines().map(|line| block(line, "Default")));
    let button = |it: Link| json!({"type": "Action.OpenUrl", "title": it.label, "url": it.url});
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "contentUrl": null,
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": blocks,
                "actions": Vec::from_iter(link.map(button)),
            },
        }],
    })
}

fn discord(letter: &Letter, link: Option<Link>) -> Value {
    const SUPPRESS_EMBEDS: u32 = 1 << 2;
    const SUPPRESS_NOTIFICATIONS: u32 = 1 << 12;
    let escape = |text: &str| {
        let with_backslash = |c| ["\\*_~`|<>#-[]@".contains(c).then_some('\\'), Some(c)];
        text.chars().flat_map(with_backslash).flatten().collect()
    };
    json!({
        "content": fitted(letter, link, DISCORD_CHARACTERS, escape),
        "allowed_mentions": {"parse": []},
        "flags": SUPPRESS_EMBEDS | if letter.is_silent() { SUPPRESS_NOTIFICATIONS } else { 0 },
    })
}

/// Without a `parse_mode` there is no markup, but Telegram finds `@name` in any text.
fn telegram(letter: &Letter, link: Option<Link>, chat_id: &str) -> Value {
    json!({
        "chat_id": chat_id.parse::<i64>().map_or(Value::from(chat_id), Value::from),
        "text": fitted(letter, link, 4096, without_mentions),
        "link_preview_options": {"is_disabled": true},
        "disable_notification": letter.is_silent(),
    })
}

fn gotify(letter: &Letter, link: Option<Link>) -> Value {
    let mut extras = json!({"client::display": {"contentType": "text/plain"}});
    if let Some(link) = link {
        extras["client::notification"] = json!({"click": {"url": link.url}});
    }
    json!({
        "title": letter.title(),
        "message": letter.text(TEXT_BYTES),
        "priority": loudness(letter, [2, 5, 8]),
        "extras": extras,
    })
}

fn pushover(letter: &Letter, link: Option<Link>, user: &str) -> Value {
    let cut = |text: &str, characters| String::from_iter(text.chars().take(characters));
    let link = link.filter(|link| link.url.len() <= PUSHOVER_URL);
    json!({
        "user": user,
        "title": cut(&letter.title(), PUSHOVER_TITLE),
        "message": letter.text(PUSHOVER_TEXT),
        "priority": loudness(letter, [-1, 0, 1]),
        "url_title": link.as_ref().map(|link| cut(&link.label, PUSHOVER_URL_TITLE)),
        "url": link.map(|link| link.url),
    })
}

/// Apprise passes the text on to services that may each find mentions in it.
fn apprise(letter: &Letter, link: Option<Link>, tag: Option<&str>) -> Value {
    let kind = match letter.digest.standing() {
        _ if letter.is_alarm() => "failure",
        Standing::Raised => "warning",
        Standing::Cleared => "success",
        Standing::Taken | Standing::Match | Standing::Lapsed => "info",
    };
    let link = link.map(|it| format!("\n{}: {}", without_mentions(&it.label), it.url));
    json!({
        "title": without_mentions(&letter.title()),
        "body": without_mentions(&letter.text(TEXT_BYTES)) + &link.unwrap_or_default(),
        "type": kind,
        "format": "text",
        "tag": tag,
    })
}

/// One of a service's priorities: without sound, ordinary, or through quiet hours.
fn loudness(letter: &Letter, [silent, ordinary, alarm]: [i32; 3]) -> i32 {
    match (letter.is_alarm(), letter.is_silent()) {
        (true, _) => alarm,
        (_, true) => silent,
        _ => ordinary,
    }
}

/// The title, the text and the link as one message of at most `max_bytes`, for a chat.
fn fitted(
    letter: &Letter,
    link: Option<Link>,
    max_bytes: usize,
    escape: impl Fn(&str) -> String,
) -> String {
    let title = escape(&letter.title());
    let link = link.map(|it| format!("\n{}: {}", escape(&it.label), it.url)).unwrap_or_default();
    // Escapes lengthen a text by an amount that is known only afterwards.
    let budgets = std::iter::successors(Some(TEXT_BYTES), |bytes| Some(bytes * 3 / 4));
    let mut texts = (budgets.take_while(|bytes| *bytes > 50))
        .map(|bytes| format!("{title}\n{}{link}", escape(&letter.text(bytes))));
    texts.find(|text| text.len() <= max_bytes).unwrap_or(title.clone())
}

/// Puts a space without width after each sign with which a mention begins.
fn without_mentions(text: &str) -> String {
    text.replace('@', "@\u{200b}").replace('<', "<\u{200b}")
}
