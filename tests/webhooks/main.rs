//! The channels for people, from a reading at the real binary to a server on loopback.
#![cfg(all(feature = "broker", feature = "webhooks"))]
#![allow(clippy::unwrap_used)]

#[cfg(feature = "portal")]
mod buttons;
mod languages;
#[cfg(feature = "portal")]
mod mail;
mod priorities;
mod server;
mod services;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};

use serde_json::{Value, json};
use server::{HANG, Server};
use support::{Client, Gateway, free_port, wait_for, wait_until};

fn warm(occupant: &str) -> String {
    format!("[[profile]]\nid = 'warm'\noccupant = '{occupant}'\nwhen = 'temperature > 26'\n")
}

/// An occupant with that profile and a webhook.
fn hooked(occupant: &str, url: &str, keys: &str) -> String {
    format!("{}[webhook.{occupant}]\nurl = '{url}'\n{keys}\n", warm(occupant))
}

fn report(client: &Client, sensor: &str, temperature: i32) {
    client.publish(&format!("eaves/in/{sensor}"), json!({"temperature": temperature}).to_string());
}

fn status(gateway: &Gateway) -> Value {
    serde_json::from_slice(&gateway.output(&["status", "--json"]).stdout).unwrap()
}

fn error(gateway: &Gateway, occupant: &str) -> String {
    wait_for("it fails", || status(gateway)["webhooks"][occupant]["error"].as_str().map(Into::into))
}

/// Writes NAME.pem, which is signed by itself for 127.0.0.1, and NAME.key.
fn make_certificate(gateway: &Gateway, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout {name}.key -out {name}.pem"
    );
    let mut openssl = std::process::Command::new("openssl");
    openssl.args(arguments.split_whitespace()).current_dir(gateway.directory());
    assert!(openssl.output().expect("openssl must be installed").status.success());
}

fn threads(gateway: &Gateway) -> Vec<String> {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", gateway.pid())).unwrap();
    tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok()).collect()
}

#[test]
fn ntfy_gets_the_words_in_the_body_and_only_the_token_in_a_header() {
    let server = Server::start(|_, _| 200);
    let hook = hooked("ada", &server.url("/push/hush"), "preset = 'ntfy'\ntoken_file = 'token'");
    let message = "message = \"Büro \\\"{sensor}\\\" is hot\"\n[webhook";
    let mut gateway = Gateway::new(&hook.replace("[webhook", message));
    gateway.write("token", "\u{feff}tk_abc\r\n");
    gateway.run();
    report(&gateway.client(&[]), "X-Click: 会议室", 30);
    let post = server.next();
    let expected = json!({"topic": "hush", "title": "north", "priority": 4, "tags": ["warning"],
        "message": "Büro \"X-Click: 会议室\" is hot"});
    assert_eq!((post.path.as_str(), post.body), ("/push/", expected));
    assert!(post.head.contains("authorization: bearer tk_abc") && !post.head.contains("x-click"));
}

#[test]
fn a_flap_is_summarized_and_ends_on_the_present_state() {
    let server = Server::start(|_, _| 200);
    let gateway = Gateway::start(&hooked("ada", &server.url("/"), "quiet = '8s'"));
    let client = gateway.client(&["eaves/notify/#"]);
    report(&client, "desk", 30);
    assert_eq!(server.next().body, client.next_json());
    (0..21).for_each(|n| report(&client, "desk", [20, 30][n % 2]));
    let last = (0..21).map(|_| client.next_json()).last().unwrap();
    let summary = server.next().body;
    assert_eq!((&summary["kind"], &summary["count"]), (&json!("summary"), &json!(21)));
    assert_eq!((&summary["raised"], &summary["latest"]), (&json!(0), &json!([last])));
    assert!(summary["message"].as_str().unwrap().contains("Warm (cleared)"));
}

#[test]
fn a_storm_is_one_message_by_default() {
    let server = Server::start(|_, _| 200);
    let hook = format!("[webhook.ada]\nurl = '{}'\npreset = 'ntfy'\n", server.url("/hush"));
    let gateway = Gateway::start(&hook);
    let client = gateway.client(&[]);
    (0..100).for_each(|n| report(&client, &format!("desk-{n}"), 30));
    gateway.configure(&(hook + &warm("ada")));
    let body = server.next().body;
    assert_eq!(body["title"], "north: 100 notifications, 100 raised");
    assert!(body["message"].as_str().unwrap().ends_with("… and 88 more, 88 of them raised"));
}

#[test]
fn what_waits_survives_a_kill_and_arrives_in_order() {
    let port = free_port();
    let url = format!("http://127.0.0.1:{port}/hush?key=hush");
    let mut gateway = Gateway::start(&hooked("ada", &url, "quiet = '0s'"));
    let client = gateway.client(&["eaves/notify/#"]);
    (0..6).for_each(|n| report(&client, "desk", [30, 20][n % 2]));
    let published: Vec<_> = (0..6).map(|_| client.next_json()).collect();
    assert!(error(&gateway, "ada").contains("refused"));
    let shown = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!(shown.contains("6 waiting") && shown.contains("webhook of ada is failing"), "{shown}");
    for text in [shown, status(&gateway).to_string(), gateway.log()] {
        assert!(!text.contains("hush") && !text.contains(&format!(":{port}")), "{text}");
    }
    gateway.kill();

    let answer = AtomicU16::new(503);
    let server = Server::on(port, move |_, _| answer.swap(200, Ordering::SeqCst));
    gateway.run();
    assert_eq!((0..6).map(|_| server.next_accepted().body).collect::<Vec<_>>(), published);
    wait_until("all is well", || status(&gateway)["webhooks"]["ada"]["delivered"] == 6);
    assert_eq!(status(&gateway)["troubles"], json!([]));

    gateway.stop();
    gateway.run();
    report(&gateway.client(&[]), "shelf", 30);
    assert_eq!(server.next().body["sensor"], "shelf");
}

#[test]
fn webhooks_that_hang_hold_up_no_other() {
    let server = Server::start(|path, _| if path == "/hang" { HANG } else { 200 });
    let mut config = hooked("zoe", &server.url("/"), "quiet = '0s'");
    config += &hooked("hasty", &server.url("/hang"), "timeout = '1s'");
    config.extend(
        (0..6).map(|n| {
            hooked(&format!("a{n}"), &server.url("/hang"), "quiet = '0s'\ntimeout = '1m'")
        }),
    );
    let gateway = Gateway::start(&config);
    let client = gateway.client(&["eaves/notify/a0/#"]);
    for (temperature, kind) in [(30, "raised"), (20, "cleared")] {
        report(&client, "desk", temperature);
        assert_eq!(client.next_json()["kind"], kind);
        assert_eq!(server.next_accepted().body["kind"], kind);
    }
    assert_eq!(error(&gateway, "hasty"), "no answer within 1s");
    assert_eq!(status(&gateway)["webhooks"]["a0"]["error"], Value::Null, "it is still waiting");
}

#[test]
fn a_rejected_message_makes_way_for_the_next() {
    let server = Server::start(|_, body| if body["sensor"] == "bad" { 400 } else { 200 });
    let gateway = Gateway::start(&hooked("ada", &server.url("/"), "quiet = '0s'"));
    let client = gateway.client(&[]);
    ["bad", "good"].into_iter().for_each(|sensor| report(&client, sensor, 30));
    assert_eq!([(); 4].map(|()| server.next().status), [400, 400, 400, 200]);
    wait_until("the loss is the only trouble", || {
        status(&gateway)["troubles"]
            == json!([
                "messages for ada were dropped in the last hour: the broker or server refused them"
            ])
    });
}

#[test]
fn a_redirect_is_not_followed_and_a_mended_url_gets_what_waited() {
    let server = Server::start(|path, _| if path == "/old" { 307 } else { 200 });
    let gateway = Gateway::start(&hooked("ada", &server.url("/old"), ""));
    report(&gateway.client(&[]), "desk", 30);
    assert!(error(&gateway, "ada").contains("redirects are not followed"));
    gateway.configure(&hooked("ada", &server.url("/new"), ""));
    let post = server.next_accepted();
    assert_eq!((post.path.as_str(), &post.body["kind"]), ("/new", &json!("raised")));
}

#[test]
fn a_removed_webhook_leaves_no_thread_and_gets_what_waited_when_it_returns() {
    let answer = Arc::new(AtomicU16::new(500));
    let current = answer.clone();
    let server = Server::start(move |_, _| current.load(Ordering::SeqCst));
    let config = hooked("ada", &server.url("/"), "quiet = '0s'");
    let mut gateway = Gateway::start(&config);
    report(&gateway.client(&[]), "before", 30);
    error(&gateway, "ada");
    let has_thread = || threads(&gateway).iter().any(|name| name.trim() == "channels");
    assert!(has_thread());
    gateway.configure(&warm("ada"));
    wait_until("the thread ends", || !has_thread());
    gateway.stop();
    gateway.run();
    report(&gateway.client(&[]), "meanwhile", 30);
    let without = status(&gateway);
    assert_eq!((&without["mqtt"]["lanes"], &without["troubles"]), (&json!(2), &json!([])));

    answer.store(200, Ordering::SeqCst);
    gateway.configure(&config);
    let sensors = [(); 2].map(|()| server.next_accepted().body["sensor"].take());
    assert_eq!(sensors, ["before", "meanwhile"]);
}

#[test]
fn a_webhook_that_worked_hands_nothing_to_another_url() {
    let is_up = Arc::new(AtomicBool::new(true));
    let up = is_up.clone();
    let server = Server::start(
        move |path, _| if path == "/new" || up.load(Ordering::SeqCst) { 200 } else { 503 },
    );
    let hook = |path| hooked("ada", &server.url(path), "quiet = '0s'");
    let mut gateway = Gateway::start(&hook("/old"));
    report(&gateway.client(&[]), "first", 30);
    assert_eq!(server.next_accepted().path, "/old");
    is_up.store(false, Ordering::SeqCst);
    report(&gateway.client(&[]), "private", 30);
    error(&gateway, "ada");
    gateway.stop();

    gateway.configure(&hook("/new"));
    gateway.run();
    report(&gateway.client(&[]), "later", 30);
    let post = server.next_accepted();
    assert_eq!((post.path.as_str(), &post.body["sensor"]), ("/new", &json!("later")));
    wait_until("it is retired", || status(&gateway)["webhooks"]["ada"]["delivered"] == 1);

    is_up.store(true, Ordering::SeqCst);
    gateway.configure(&hook("/old"));
    let post = server.next_accepted();
    assert_eq!((post.path.as_str(), &post.body["sensor"]), ("/old", &json!("private")));
}

#[test]
fn a_first_raising_does_not_wait_for_a_chattering_sensor() {
    let server = Server::start(|_, _| 200);
    let gateway = Gateway::start(&hooked("ada", &server.url("/"), "quiet = '1h'"));
    let client = gateway.client(&[]);
    report(&client, "chatterer", 30);
    server.next();
    (0..4).for_each(|n| report(&client, "chatterer", [20, 30][n % 2]));
    report(&client, "cellar", 30);
    assert_eq!(server.next().body["latest"][0]["sensor"], "cellar");
}

#[test]
fn an_occupant_cannot_name_a_url() {
    let server = Server::start(|_, _| 200);
    let gateway = Gateway::start("[occupant.ada]\nzones = ['*']\n");
    let client = gateway.client(&["eaves/replies/#"]);
    let url = server.url("/");
    for key in [format!("url = '{url}'"), format!("[webhook.ada]\nurl = '{url}'")] {
        client.publish("eaves/profiles/ada/mine", format!("when = 'open'\n{key}"));
        assert!(client.next_json()["error"].as_str().unwrap().contains("unknown key"));
    }
}

#[test]
fn three_hundred_webhooks_share_a_thread_and_few_connections() {
    let server = Server::start(|_, _| 200);
    let hook = |n| hooked(&format!("o{n}"), &server.url(&format!("/o{n}")), "");
    let gateway = Gateway::start(&(0..300).map(hook).collect::<String>());
    report(&gateway.client(&[]), "desk", 30);
    let posts: Vec<_> = (0..300).map(|_| server.next()).collect();
    assert!(posts.iter().all(|post| post.body["occupant"] == post.path[1..]));
    assert_eq!(posts.iter().map(|post| &post.path).collect::<BTreeSet<_>>().len(), 300);
    assert!(server.connections() < 60, "{} connections", server.connections());
    assert!(threads(&gateway).len() < 12, "{:?}", threads(&gateway));
}

#[test]
fn a_long_outage_is_bounded_and_keeps_the_newest() {
    let port = free_port();
    let keys = format!("notify = 'every'\nmessage = '{}'\n[webhook", "x".repeat(1900));
    let hook = |n| hooked(&format!("o{n}"), &format!("http://127.0.0.1:{port}/"), "");
    let hooks = (0..40).map(hook).collect::<String>().replace("[webhook", &keys);
    let gateway = Gateway::start(&(hooks + "[mqtt]\noutbox_megabytes = 16"));
    let client = gateway.client(&[]);
    (1..=250).for_each(|n| report(&client, "desk", 30 + n));
    wait_until("the backlog is cut, but not to nothing", || {
        let status = status(&gateway);
        let waiting = status["mqtt"]["lanes"].as_u64().unwrap();
        let hooks = status["webhooks"].as_object().unwrap().values();
        let dropped: u64 = hooks.map(|hook| hook["dropped"].as_u64().unwrap()).sum();
        waiting + dropped == 10_000 && (3500..8000).contains(&waiting)
    });
    let summary = Server::on(port, |_, _| 200).next().body;
    assert_eq!(summary["latest"][0]["values"]["temperature"], 280);
}

#[test]
#[ignore = "needs openssl"]
fn https_needs_a_trusted_certificate_for_the_right_host() {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

    let port = free_port();
    let hook = |name, host| hooked(name, &format!("https://{host}:{port}/hush"), "");
    let mut gateway = Gateway::new(&(hook("ada", "127.0.0.1") + &hook("bob", "localhost")));
    ["server", "other"].into_iter().for_each(|name| make_certificate(&gateway, name));
    let chain = vec![CertificateDer::from_pem_file(gateway.path("server.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(gateway.path("server.key")).unwrap();
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
    let tls = std::sync::Arc::new(tls.unwrap());
    let wrap = move |tcp| {
        rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), tcp)
    };
    let server = Server::behind(wrap, port, |_, _| 200);
    let trusting = |gateway: &Gateway, file| {
        let mut command = gateway.command(&["run"]);
        command.env("SSL_CERT_FILE", file).env("NO_PROXY", "127.0.0.1,localhost");
        command
    };

    gateway.run_with(trusting(&gateway, "other.pem"));
    report(&gateway.client(&[]), "desk", 30);
    assert_eq!(error(&gateway, "ada"), "invalid peer certificate: UnknownIssuer");
    gateway.stop();
    gateway.run_with(trusting(&gateway, "server.pem"));
    assert_eq!(server.next().body["occupant"], "ada");
    let wrong_host = "invalid peer certificate: certificate not valid for this host";
    assert_eq!(error(&gateway, "bob"), wrong_host);
}
