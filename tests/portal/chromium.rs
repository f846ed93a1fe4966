//! The portal in a real browser. The script is in `tests/web/browser`, where `npm ci` must have run.

use std::process::Command;

use serde_json::json;

use crate::http::Page;
use crate::phone::Phone;
use crate::residence::Residence;
use crate::support::{Gateway, free_port, wait_for};

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_phone_gets_from_its_invitation_to_a_decrypted_push() {
    let push_port = free_port();
    let residence = Residence::start(&format!("push_hosts = ['http://127.0.0.1:{push_port}']"));
    residence.report("desk-215", json!({"temperature": 21.5, "humidity": 48, "open": true}));
    residence.report("roof", json!({"rain_rate": 2}));
    let mut node = Command::new("node");
    node.arg("portal.js").current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/web/browser"));
    node.env("PAGE", format!("http://127.0.0.1:{}/", residence.portal.port));
    node.env("INVITATION", residence.invite("bo")).env("PUSH_PORT", push_port.to_string());
    let output = node.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_demo_prints_an_invitation_that_works() {
    let mut demo = Gateway::new("");
    demo.spawn(demo.command(&["demo", "--port", "0", "--web-port", "0", "--portal-port", "0"]));
    let link = wait_for("the invitation is printed", || {
        let said = demo.stdout();
        let (lines, _) = said.rsplit_once('\n')?;
        Some(lines.split_whitespace().find(|word| word.contains("#invitation="))?.to_owned())
    });
    let mut phone = Phone::new(Page { port: url::Url::parse(&link).unwrap().port().unwrap() });
    phone.follow(&link).json();
    assert_eq!(phone.home()["home"], "floor-1/101");
    demo.signal(crate::support::Signal::INT);
    assert!(demo.wait().success());
}
