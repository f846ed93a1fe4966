//! The page in a real browser. The scripts are in `browser/`, where `npm ci` must have run.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::http::Page;
use crate::support::{Gateway, Signal, wait_until};
use crate::{HOUSE, WEB, page_in, report, start};

pub fn run_script(name: &str, page: Page) {
    run_script_in_steps(name, page, |step| panic!("{name} asks for the step {step}"));
}

/// The script waits at each `await step(NAME)` until `take` has returned.
pub fn run_script_in_steps(name: &str, page: Page, mut take: impl FnMut(&str)) {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/web/browser");
    let mut node = Command::new("node");
    node.arg(name).current_dir(directory).env("PAGE", format!("http://127.0.0.1:{}/", page.port));
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = node.stdin.take().unwrap();
    for step in BufReader::new(node.stdout.take().unwrap()).lines() {
        take(&step.unwrap());
        writeln!(replies).unwrap();
    }
    assert!(node.wait().unwrap().success(), "{name} failed");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_demo_can_be_explored_and_a_profile_made_by_keyboard_and_on_a_phone() {
    let mut demo = Gateway::new("");
    demo.spawn(demo.command(&["demo", "--port", "0", "--web-port", "0"]));
    let page = page_in(|| demo.stdout());
    wait_until("all are heard", || page.get("/api/overview").json()["counts"]["sensors"] == 1000);
    run_script("demo.js", page);
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn markup_from_sensors_and_occupants_stays_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let (gateway, page) =
        start(&format!("[attribute.mode]\ntype = 'text'\n[occupant.'*']\nzones = '*'\n{HOUSE}"));
    let text = format!("when = 'mode == \"{MARKUP}\"'\nmessage = '{MARKUP} {{mode}}'");
    let put = json!({"put": {"profile": format!("{MARKUP}/{MARKUP}"), "text": text}});
    assert_eq!(page.post("/api/request", &put).json()["ok"], true);
    let readings = [json!({"zone": MARKUP, "mode": MARKUP}), json!({"temperature": MARKUP})];
    report(&gateway, page, readings.map(|reading| (MARKUP.into(), reading)));
    run_script("markup.js", page);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_browser_signs_in_with_the_token_and_is_told_of_an_outage() {
    let mut gateway = Gateway::new(&format!("{WEB}token_file = 'token'\n{HOUSE}"));
    gateway.write("token", "0123456789abcdef\n");
    gateway.run();
    run_script("token.js", page_in(|| gateway.log()));
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_editor_completes_and_checks_a_scope_on_another_gateway() {
    let (north, page) = start(&format!("[[link]]\ngateway = 'south'\n{HOUSE}"));
    let south = Gateway::start(&format!(
        "[gateway]\nid = 'south'\n[federation]\nshare = 'outdoor'\n\
         [[link]]\ngateway = 'north'\nurl = 'mqtt://127.0.0.1:{}'\n",
        north.port
    ));
    let client = south.client(&[]);
    client.publish("eaves/in/gauge", r#"{"zone":"outdoor/roof","rain_rate":0}"#);
    wait_until("the gauge is found", || !north.output(&["find", "rain_rate"]).stdout.is_empty());
    run_script("remote.js", page);
}
