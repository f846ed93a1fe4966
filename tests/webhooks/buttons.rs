//! ntfy's buttons, from the message to the portal.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::Value;
use url::{Position, Url};

use crate::server::Server;
use crate::support::{Gateway, Process, free_port, wait_for, wait_until};
use crate::{hooked, report, status};

pub fn portal() -> String {
    format!("[portal]\nlisten = '127.0.0.1:{}'\n", free_port())
}

fn exchange(method: &str, url: &str) -> String {
    let url = Url::parse(url).unwrap();
    let (host, path) =
        (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..]);
    let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), String::new());
    write!(stream, "{method} {path} HTTP/1.0\r\nhost: {host}\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

/// The status of the answer.
pub fn request(method: &str, url: &str) -> u16 {
    exchange(method, url).split(' ').nth(1).unwrap().parse().unwrap()
}

pub fn is_acknowledged(gateway: &Gateway) -> bool {
    status(gateway)["raised"][0]["acknowledged"] == true
}

/// Does what the app does with a button of the kind `http`.
fn press(message: &Value, label: &str) {
    let button =
        message["actions"].as_array().unwrap().iter().find(|it| it["label"] == label).unwrap();
    assert_eq!(button["action"], "http");
    assert_eq!(request("POST", button["url"].as_str().unwrap()), 200);
}

fn labels(message: &Value) -> Vec<&str> {
    let buttons = message["actions"].as_array().into_iter().flatten();
    buttons.map(|button| button["label"].as_str().unwrap()).collect()
}

#[test]
fn buttons_are_offered_only_for_what_they_can_do() {
    let server = Server::start(|_, _| 200);
    let config = portal() + &hooked("ada", &server.url("/hush"), "preset = 'ntfy'");
    let gateway = Gateway::start(&config.replace("[webhook", "pausable = false\n[webhook"));
    let client = gateway.client(&[]);
    report(&client, "desk", 30);
    let raised = server.next().body;
    assert_eq!((labels(&raised), &raised["priority"]), (vec!["Acknowledge"], &5.into()));
    press(&raised, "Acknowledge");
    assert!(is_acknowledged(&gateway));
    report(&client, "desk", 20);
    assert_eq!(server.next().body["actions"], Value::Null);
}

#[test]
fn a_summary_has_a_button_for_each_of_three_alerts() {
    let server = Server::start(|_, _| 200);
    let tables =
        format!("{}[webhook.ada]\nurl = '{}'\npreset = 'ntfy'\n", portal(), server.url("/hush"));
    let gateway = Gateway::start(&tables);
    let client = gateway.client(&[]);
    (0..5).for_each(|n| report(&client, &format!("desk-{n}"), 30));
    gateway.configure(&(tables + &crate::warm("ada")));
    let summary = server.next().body;
    let labels = labels(&summary);
    assert_eq!(labels.len(), 3);
    press(&summary, labels[1]);
    let raised = status(&gateway)["raised"].take();
    let taken = raised.as_array().unwrap().iter().filter(|it| it["acknowledged"] == true);
    let taken = taken.map(|it| format!("Acknowledge (Warm: {})", it["sensor"].as_str().unwrap()));
    assert_eq!(Vec::from_iter(taken), [labels[1]]);
}

#[test]
#[ignore = "needs ntfy"]
fn a_real_ntfy_keeps_the_longest_message_and_its_buttons_work() {
    let address = format!("127.0.0.1:{}", free_port());
    let hook = hooked("ada", &format!("http://{address}/hush"), "preset = 'ntfy'\nquiet = '1s'");
    let message = format!("message = '{}'\n[webhook", "\"ü\\".repeat(490));
    let mut gateway = Gateway::new(&(portal() + &hook.replace("[webhook", &message)));
    gateway.write("ntfy.yml", "");
    let mut ntfy = Command::new("ntfy");
    ntfy.args(["serve", "--config", "ntfy.yml", "--listen-http", &address])
        .current_dir(gateway.directory());
    let _ntfy = Process(ntfy.stderr(Stdio::null()).spawn().expect("ntfy must be installed"));
    wait_until("ntfy listens", || TcpStream::connect(&address).is_ok());
    gateway.run();
    let messages_after = |delivered: usize| {
        wait_until("it is delivered", || {
            status(&gateway)["webhooks"]["ada"]["delivered"] == delivered
        });
        wait_for("ntfy has it", || {
            let answer = exchange("GET", &format!("http://{address}/hush/json?poll=1"));
            let lines = answer.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Some(Vec::from_iter(lines)).filter(|messages| !messages.is_empty())
        })
    };
    let client = gateway.client(&[]);
    report(&client, "desk", 30);
    let raised = messages_after(1).remove(0);
    assert_eq!(labels(&raised), ["Acknowledge", "Pause for an hour"]);
    press(&raised, "Acknowledge");
    assert!(is_acknowledged(&gateway));

    (0..50).for_each(|n| report(&client, &format!("room-{n}"), 30));
    let all = messages_after(51);
    assert!(all.iter().any(|it| it["message"].as_str().unwrap().ends_with("of them raised")));
    press(&raised, "Pause for an hour");
    assert_eq!(status(&gateway)["counts"]["paused"], 1);
}
