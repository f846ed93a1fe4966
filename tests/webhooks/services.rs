//! The presets, against mocks that refuse what each service's documentation rules out.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use crate::server::{Post, Reply, Server};
use crate::support::{Gateway, wait_until};
use crate::{report, status};

/// Each preset, with the path of its `url` and its further keys.
const SERVICES: [(&str, &str, &str); 7] = [
    ("slack", "/slack/services/T/B/hush", ""),
    ("teams", "/teams/invoke?sig=hush", ""),
    ("discord", "/discord/api/webhooks/1/hush?thread_id=7", ""),
    ("telegram", "/telegram", "token_file = 'token'\nchat_id = -100123"),
    ("gotify", "/gotify/", "token_file = 'token'"),
    ("pushover", "/pushover/1/messages.json", "token_file = 'token'\nuser = 'u-hush'"),
    ("apprise", "/apprise/notify/hush", "tag = 'ops'"),
];
const TOKEN: &str = "12:hush";
const MARKUP: &str = "@everyone <!channel> <@U1> *b* [x](y) &";

fn service_of(path: &str) -> &str {
    path.split('/').nth(1).unwrap()
}

fn mock(path: &str, body: &Value) -> Reply {
    let fits = |key: &str, limit| {
        body[key].as_str().is_some_and(|it| (1..=limit).contains(&it.chars().count()))
    };
    let card = &body["attachments"][0];
    let is_card = body["type"] == "message"
        && card["contentType"] == "application/vnd.microsoft.card.adaptive"
        && card["content"]["type"] == "AdaptiveCard";
    match service_of(path) {
        "slack" if fits("text", 4000) => Reply::new(200, "ok"),
        "teams" if is_card && body.to_string().len() <= 28_000 => Reply::new(202, ""),
        "discord" if fits("content", 2000) && path.ends_with("?thread_id=7&wait=true") => {
            Reply::new(200, json!({"id": "1"}))
        }
        "telegram" if path != format!("/telegram/bot{TOKEN}/sendMessage") => {
            Reply::new(404, json!({"ok": false}))
        }
        "telegram" if fits("text", 4096) && body["chat_id"] == -100_123 => {
            Reply::new(200, json!({"ok": true}))
        }
        "gotify"
            if path == "/gotify/message" && fits("message", usize::MAX) && body["id"].is_null() =>
        {
            Reply::new(200, json!({"id": 1}))
        }
        "pushover"
            if fits("message", 1024)
                && fits("title", 250)
                && body["token"] == TOKEN
                && body["user"] == "u-hush" =>
        {
            Reply::new(200, json!({"status": 1}))
        }
        "apprise" if fits("body", usize::MAX) && body["tag"] == "ops" => Reply::new(200, "sent"),
        _ => Reply::new(400, "invalid_payload"),
    }
}

/// Ada has all services, each under its name as the label.
fn gateway(server: &Server, profile: &str) -> Gateway {
    let tables = SERVICES.map(|(name, path, keys)| {
        let url = server.url(path);
        format!("[webhook.ada.{name}]\nurl = '{url}'\npreset = '{name}'\nquiet = '2s'\n{keys}\n")
    });
    let gateway = Gateway::new(&format!("{}{profile}\n{}", crate::warm("ada"), tables.concat()));
    gateway.write("token", format!("{TOKEN}\n"));
    gateway
}

fn one_of_each(server: &Server) -> BTreeMap<String, Post> {
    let posts = SERVICES.map(|_| server.next()).map(|it| (service_of(&it.path).to_owned(), it));
    posts.iter().for_each(|(name, post)| assert!(post.status < 300, "{name}: {}", post.body));
    let posts = BTreeMap::from(posts);
    assert_eq!(posts.len(), SERVICES.len());
    posts
}

fn all_channels(gateway: &Gateway, is_so: impl Fn(&Value) -> bool) -> bool {
    SERVICES
        .iter()
        .all(|it| is_so(&status(gateway)["channels"]["ada"][format!("webhook:{}", it.0)]))
}

#[test]
fn users_text_is_no_mention_and_no_markup_anywhere() {
    let server = Server::replying(mock);
    let mut gateway = gateway(&server, &format!("message = '{MARKUP}'\npriority = 'urgent'"));
    gateway.run();
    report(&gateway.client(&[]), "desk", 30);
    let posts = one_of_each(&server);
    let body = |name: &str| &posts[name].body;
    let defused = "@\u{200b}everyone <\u{200b}!channel> <\u{200b}@\u{200b}U1> *b* [x](y) &";

    assert_eq!(
        body("slack")["text"],
        "north\n@everyone &lt;!channel&gt; &lt;@U1&gt; *b* [x](y) &amp;"
    );
    assert_eq!([&body("slack")["mrkdwn"], &body("slack")["link_names"]], [false, false]);
    let block = &body("teams")["attachments"][0]["content"]["body"][1];
    assert_eq!([&block["inlines"][0]["type"], &block["inlines"][0]["text"]], ["TextRun", MARKUP]);
    assert_eq!(
        body("discord")["content"],
        "north\n\\@everyone \\<!channel\\> \\<\\@U1\\> \\*b\\* \\[x\\](y) &"
    );
    assert_eq!(body("discord")["allowed_mentions"], json!({"parse": []}));
    assert_eq!(body("telegram")["text"], format!("north\n{defused}"));
    assert!(body("telegram")["parse_mode"].is_null() && body("pushover")["html"].is_null());
    assert_eq!(body("gotify")["extras"]["client::display"]["contentType"], "text/plain");
    assert!(posts["gotify"].head.contains(&format!("x-gotify-key: {TOKEN}")));
    assert_eq!([&body("apprise")["body"], &body("apprise")["format"]], [defused, "text"]);
    assert_eq!([&body("gotify")["priority"], &body("pushover")["priority"]], [8, 1]);
    assert!(
        posts
            .values()
            .all(|it| !it.head.contains("everyone") && !it.head.contains("authorization"))
    );
    wait_until("all are delivered", || all_channels(&gateway, |it| it["delivered"] == 1));
}

#[test]
fn a_storm_of_long_messages_keeps_within_every_limit() {
    let server = Server::replying(mock);
    let mut gateway =
        gateway(&server, &format!("message = '{}'\nnotify = 'every'", "<*&ü@".repeat(300)));
    gateway.run();
    let client = gateway.client(&[]);
    report(&client, "first", 30);
    one_of_each(&server);
    (0..200).for_each(|n| report(&client, &format!("desk-{n}"), 30));
    wait_until("all are delivered", || all_channels(&gateway, |it| it["delivered"] == 201));
    let posts = server.drain();
    assert!(posts.iter().all(|post| post.status < 300));
    for (name, ..) in SERVICES {
        let mut theirs = posts.iter().filter(|post| service_of(&post.path) == name);
        assert!(theirs.any(|post| post.body.to_string().contains("of them raised")), "{name}");
    }
}

#[test]
fn a_wait_that_a_service_asks_for_is_kept_however_it_asks() {
    let refused = Mutex::new(BTreeMap::new());
    let server = Server::replying(move |path, body| {
        let name = service_of(path);
        if refused.lock().unwrap().insert(name.to_owned(), ()).is_some() {
            return mock(path, body);
        }
        let header = |value: &str| Reply {
            headers: format!("retry-after: {value}\r\n"),
            ..Reply::new(429, "")
        };
        let date = jiff::Timestamp::now() + Duration::from_secs(5);
        match name {
            "discord" => Reply::new(429, json!({"retry_after": 3.2})),
            "telegram" => Reply::new(429, json!({"ok": false, "parameters": {"retry_after": 3}})),
            "pushover" => Reply::new(500, ""),
            "gotify" => header(&date.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()),
            _ => header("3"),
        }
    });
    let mut gateway = gateway(&server, "");
    gateway.run();
    report(&gateway.client(&[]), "desk", 30);
    let posts = Vec::from_iter((0..2 * SERVICES.len()).map(|_| server.next()));
    for (name, ..) in SERVICES {
        let theirs = Vec::from_iter(posts.iter().filter(|post| service_of(&post.path) == name));
        assert!(theirs[1].received - theirs[0].received >= Duration::from_millis(2990), "{name}");
        assert!(theirs[1].status < 300 && theirs[0].body == theirs[1].body, "{name}");
    }
}

fn failing(path: &str, _: &Value) -> Reply {
    match service_of(path) {
        "slack" => Reply::new(410, "channel_is_archived"),
        "teams" => Reply::new(200, "Microsoft Teams endpoint returned HTTP error 429"),
        "discord" => Reply::new(404, json!({"message": format!("Unknown Webhook {path}")})),
        "telegram" => Reply::new(400, json!({"ok": false, "description": "chat not found"})),
        "gotify" => Reply::new(401, json!({"error": "Unauthorized"})),
        "pushover" => Reply::new(400, json!({"status": 0, "errors": ["user key is invalid"]})),
        _ => Reply::new(204, ""),
    }
}

#[test]
fn what_a_service_has_not_taken_is_reported_and_not_counted_as_delivered() {
    let server = Server::replying(failing);
    let mut gateway = gateway(&server, "");
    gateway.run();
    report(&gateway.client(&[]), "desk", 30);
    wait_until("all fail", || {
        all_channels(&gateway, |it| it["error"].is_string() && it["delivered"] == 0)
    });
    let status = status(&gateway);
    for (name, ..) in SERVICES {
        let channel = &status["channels"]["ada"][format!("webhook:{name}")];
        let expected = if name == "pushover" { [0, 1] } else { [1, 0] };
        assert_eq!([&channel["waiting"], &channel["dropped"]], expected, "{name}");
    }
    let log = || String::from_utf8(gateway.output(&["log", "--json"]).stdout).unwrap();
    wait_until("the log has each", || {
        log().matches(r#""outcome":"failed""#).count() == SERVICES.len()
            && log().contains(r#""outcome":"dropped""#)
    });
    assert!(log().contains(r#""label":"gotify","outcome":"failed""#));
    assert!([status.to_string(), log(), gateway.log()].iter().all(|text| !text.contains("hush")));

    // Gotify's third attempt comes well after the time for Discord's second.
    let mut asked = Vec::new();
    while asked.iter().filter(|service| *service == "gotify").count() < 3 {
        asked.push(service_of(&server.next().path).to_owned());
    }
    assert_eq!(asked.iter().filter(|service| *service == "discord").count(), 1);
}

#[test]
fn a_test_message_shows_each_answer_whether_or_not_the_gateway_runs() {
    let server = Server::replying(|path, body| match service_of(path) {
        "telegram" => failing(path, body),
        _ => mock(path, body),
    });
    let mut gateway = gateway(&server, "");
    for _ in 0..2 {
        let output = gateway.output(&["occupant", "test", "ada"]);
        let shown = String::from_utf8(output.stdout).unwrap();
        assert!(shown.contains("webhook:slack: delivered\n  200 OK ok\n"), "{shown}");
        assert!(shown.contains("check `chat_id`") && shown.contains("chat not found"), "{shown}");
        assert_eq!((output.status.code(), shown.matches(": delivered").count()), (Some(1), 6));
        let posts = server.drain();
        assert!(
            posts.len() == 7
                && posts.iter().all(|it| it.body.to_string().contains("a test from north"))
        );
        if !gateway.is_running() {
            gateway.run();
        }
    }
    let nobody = gateway.output(&["occupant", "test", "bob"]);
    assert!(String::from_utf8(nobody.stderr).unwrap().contains("bob has no channel"));
}

#[test]
fn every_webhook_of_a_names_last_holder_is_suspended() {
    let server = Server::start(|_, _| 200);
    let config = |path: &str| {
        let further = format!("[webhook.ada.chat]\nurl = '{}'\n", server.url("/leavers-chat"));
        crate::hooked("ada", &server.url(path), "") + &further
    };
    let gateway = Gateway::start(&config("/leavers"));
    assert!(gateway.output(&["occupant", "forget", "ada"]).status.success());
    wait_until("both are suspended", || status(&gateway)["channels"] == json!({}));
    gateway.configure(&config("/newcomers"));
    wait_until("one is in force", || status(&gateway)["webhooks"]["ada"].is_object());
    assert_eq!(status(&gateway)["channels"]["ada"]["webhook:chat"], Value::Null);
    report(&gateway.client(&[]), "desk", 30);
    assert_eq!(server.next().path, "/newcomers");
}
