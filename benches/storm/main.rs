//! A storm of 10,000 notifications to 1,000 occupants who each have e-mail and a webhook, beside
//! the same storm with no channel.
//!
//! Meanwhile a probe sends a reading every few milliseconds and waits for its notification over
//! MQTT. When a quarter of the mails have arrived, an urgent alarm is raised for the occupant whose
//! other messages are the last in line.
//!
//! `cargo bench --bench storm`; `EAVES_BINARY=PATH` measures another build of eaves.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/webhooks/server.rs"]
mod server;
mod smtp;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::sync::mpsc::Receiver;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use server::Server;
use support::{Gateway, PATIENCE, Peer, cpu, free_port, memory};

const OCCUPANTS: usize = 1000;
const PROFILES: usize = 10;
/// For each mail and each post.
const SERVER_TAKES: Duration = Duration::from_millis(10);
const PROBE_EVERY: Duration = Duration::from_millis(5);

type Rows = Vec<(&'static str, String)>;

struct Servers {
    web: Server,
    mail_port: u16,
    mails: Receiver<smtp::Arrival>,
}

fn main() {
    let web = Server::start(|_, _| {
        sleep(SERVER_TAKES);
        200
    });
    let mail_port = free_port();
    let servers = Servers { web, mail_port, mails: smtp::listen(mail_port) };
    let (with, length) =
        measure(&config(Some(&servers)), move |gateway| receive(gateway, &servers));
    let (without, _) = measure(&config(None), |_| {
        sleep(length);
        Rows::new()
    });
    println!("| | With channels | Without |\n|---|---|---|");
    for (index, (what, figure)) in with.iter().enumerate() {
        println!("| {what} | {figure} | {} |", without.get(index).map_or("", |row| &row.1));
    }
}

fn occupant(number: usize) -> String {
    format!("occupant-{number:04}")
}

fn config(servers: Option<&Servers>) -> String {
    let mut text = format!(
        "[portal]\nlisten = '127.0.0.1:{}'\n\
         [[profile]]\nid = 'probe'\noccupant = 'meter'\nwhen = 'humidity > 0'\nnotify = 'every'\n\
         [[profile]]\nid = 'leak'\noccupant = '{}'\nwhen = 'flood'\npriority = 'urgent'\n",
        free_port(),
        occupant(OCCUPANTS - 1),
    );
    for n in 0..PROFILES {
        text +=
            &format!("[[profile]]\nid = 'warm-{n}'\noccupant = '*'\nwhen = 'temperature > 2{n}'\n");
    }
    for name in (0..OCCUPANTS).map(occupant) {
        text += &format!("[occupant.{name}]\nhome = '{name}'\nemail = '{name}@example.org'\n");
        text.extend(servers.map(|it| format!("[webhook.{name}]\nurl = '{}'\n", it.web.url("/"))));
    }
    let email =
        |port| format!("[email]\nurl = 'smtp://127.0.0.1:{port}'\nfrom = 'e@example.org'\n");
    text + &servers.map(|it| email(it.mail_port)).unwrap_or_default()
}

/// Raises the storm, and probes until `during` returns. Also returns how long that was.
fn measure(config: &str, during: impl FnOnce(&Gateway) -> Rows + Send) -> (Rows, Duration) {
    let mut gateway = Gateway::new(config);
    let program = std::env::var_os("EAVES_BINARY").map(|it| std::fs::canonicalize(it).unwrap());
    let mut command = program.map_or_else(support::eaves, Command::new);
    command.arg("run").current_dir(gateway.directory());
    gateway.run_with(command);
    sleep(Duration::from_secs(1));
    let pid = gateway.pid();
    let (resident, spent, began) = (memory(pid).now, cpu(pid), Instant::now());
    let (further, mut delays) = scope(|threads| {
        let storm = threads.spawn(|| {
            sleep(20 * PROBE_EVERY);
            publish(&gateway, "outdoor", r#"{"temperature":40}"#);
            during(&gateway)
        });
        let delays = probe(gateway.port, || storm.is_finished());
        (storm.join().unwrap(), delays)
    });
    delays.sort();
    let delay = |share: usize| delays[(delays.len() - 1) * share / 100].as_secs_f64() * 1e3;
    let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
    let mut rows = vec![
        (
            "A reading's delay: median / 99 % / longest",
            format!("{:.2} / {:.1} / {:.0} ms", delay(50), delay(99), delay(100)),
        ),
        ("Resident memory before", megabytes(resident)),
        ("Peak memory", megabytes(memory(pid).peak)),
        ("CPU, the probe's included", format!("{} ms", (cpu(pid) - spent).as_millis())),
    ];
    rows.extend(further);
    (rows, began.elapsed())
}

fn publish(gateway: &Gateway, sensor: &str, reading: &str) {
    Peer::connect(gateway.port, Peer::persistent(sensor))
        .publish(&format!("eaves/in/{sensor}"), reading);
}

fn probe(port: u16, is_over: impl Fn() -> bool) -> Vec<Duration> {
    let mut sender = Peer::connect(port, Peer::persistent("probe"));
    let mut listener =
        Peer::connect(port, Peer::persistent("meter")).subscribe(&["eaves/notify/meter/#"]);
    let once = |n: usize| {
        sleep(PROBE_EVERY);
        let began = Instant::now();
        sender.publish("eaves/in/probe", format!(r#"{{"humidity":{}}}"#, 1 + n % 99));
        listener.take();
        began.elapsed()
    };
    (0..).take_while(|_| !is_over()).map(once).collect()
}

/// Waits for every message, and raises the urgent alarm on the way.
fn receive(gateway: &Gateway, servers: &Servers) -> Rows {
    let (began, next_mail) = (Instant::now(), || servers.mails.recv_timeout(PATIENCE).unwrap());
    let mut mails = Vec::from_iter((0..OCCUPANTS / 4).map(|_| next_mail()));
    let raised = Instant::now();
    publish(gateway, "sump", r#"{"flood":true}"#);
    mails.extend((mails.len()..=OCCUPANTS).map(|_| next_mail()));
    let posts = Vec::from_iter((0..=OCCUPANTS).map(|_| servers.web.next()));
    let told: u64 = posts.iter().map(|post| post.body["count"].as_u64().unwrap_or(1)).sum();
    assert_eq!(told as usize, OCCUPANTS * PROFILES + 1);

    let by_mail = mails.iter().find(|mail| mail.is_urgent).unwrap().time;
    let by_post = posts.iter().find(|post| post.body["profile"] == "leak").unwrap().received;
    let behind_mail = mails.iter().filter(|mail| mail.time > by_mail).count();
    let behind_post = posts.iter().filter(|post| post.received > by_post).count();
    let alarm =
        |time: Instant, behind| format!("{} ms, ahead of {behind}", (time - raised).as_millis());
    let all = |last: Instant| format!("{:.1} s", (last - began).as_secs_f64());
    vec![
        ("The urgent alarm arrives by mail", alarm(by_mail, behind_mail)),
        ("The urgent alarm arrives by webhook", alarm(by_post, behind_post)),
        ("All mails have arrived", all(mails[OCCUPANTS].time)),
        ("All posts have arrived", all(posts[OCCUPANTS].received)),
    ]
}
