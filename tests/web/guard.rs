//! Who is answered.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::http::TOKEN;
use crate::support::{Gateway, PATIENCE};
use crate::{HOUSE, WEB, page_in, start};

const PATHS: [&str; 6] = ["/", "/main.js", "/api/overview", "/metrics", "/healthz", "/nothing"];

fn refusal(config: &str, command: &str) -> String {
    let gateway = Gateway::new(config);
    gateway.write("short", "hunter2\n");
    let output = gateway.output(&[command]);
    assert!(!output.status.success());
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn without_its_table_there_is_no_page() {
    let gateway = Gateway::start(HOUSE);
    assert!(gateway.output(&["status"]).status.success());
    assert!(!gateway.log().contains("http://"));
    let threads = std::fs::read_dir(format!("/proc/{}/task", gateway.pid())).unwrap();
    let mut names = threads.flat_map(|task| std::fs::read(task.unwrap().path().join("comm")));
    assert!(names.all(|name| name != b"web\n"));
}

#[test]
fn a_page_that_others_could_reach_needs_a_real_token() {
    for keys in ["listen = '0.0.0.0:8383'", "listen = '[::]:8383'", "hosts = 'eaves.example'"] {
        assert!(refusal(&format!("[web]\n{keys}"), "check").contains("needs a token"), "{keys}");
    }
    let inline = refusal("[web]\ntoken = 'hunter2'", "check");
    assert!(inline.contains("token_file") && !inline.contains("hunter2"), "{inline}");
    assert!(refusal(&format!("{WEB}token_file = 'short'"), "run").contains("at least 16"));
    assert!(refusal(&format!("{WEB}token_file = 'absent'"), "run").contains("has no token"));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let said = refusal(&format!("[web]\nlisten = '{address}'"), "run");
    assert!(said.contains(&format!("cannot serve the page on {address}")), "{said}");
}

#[test]
fn with_a_token_only_the_login_form_is_served_without_it() {
    let mut gateway = Gateway::new(&format!("{WEB}token_file = 'token'\nhosts = 'Eaves.Example'"));
    gateway.write("token", "\u{feff}0123456789abcdef\r\n");
    gateway.run();
    let page = page_in(|| gateway.log());
    let status = |path, headers: &[&str]| page.send(&format!("GET {path}"), headers, "").status;
    for path in PATHS.into_iter().skip(2) {
        assert_eq!(status(path, &[]), 401);
        for wrong in ["Bearer 0123456789abcdeg", "Bearer 0123456789abcde", "Bearer", "Basic !"] {
            assert_eq!(status(path, &[&format!("Authorization: {wrong}")]), 401);
        }
    }
    assert!(page.send("GET /metrics", &[], "").head.contains("www-authenticate: basic"));
    let bearer = "Authorization: Bearer 0123456789abcdef";
    assert_eq!(status("/metrics", &[bearer]), 200);
    assert_eq!(status("/metrics", &["Authorization: Basic b3A6MDEyMzQ1Njc4OWFiY2RlZg=="]), 200);
    assert_eq!(status("/", &[bearer, "Host: eaves.example", "Origin: https://eaves.example"]), 200);
    assert_eq!(status("/", &[bearer, "Host: other.example"]), 403);
}

#[test]
fn by_default_only_monitors_are_answered_without_the_gateways_own_token() {
    let mut gateway = Gateway::new(WEB);
    std::fs::remove_file(gateway.path("state/web-token")).unwrap();
    gateway.run();
    let page = page_in(|| gateway.log());
    let link = String::from_utf8(gateway.output(&["page"]).stdout).unwrap();
    let token = link.trim().split_once("/#login=").unwrap().1;
    assert!(token.len() == 32 && !gateway.log().contains(token));
    assert_eq!(gateway.path("state/web-token").metadata().unwrap().mode() & 0o777, 0o600);
    for path in ["/healthz", "/healthz?all", "/metrics"] {
        assert_eq!(page.send(&format!("GET {path}"), &[], "").status, 200, "{path}");
    }
    let routes = include_str!("../../src/daemon/web/mod.rs").split(".route(\"").skip(1);
    let paths = routes.map(|route| route.split('"').next().unwrap());
    for path in paths.filter(|path| !["/healthz", "/metrics"].contains(path)) {
        for method in ["GET", "POST"] {
            assert_eq!(page.send(&format!("{method} {path}"), &[], "").status, 401, "{path}");
        }
    }
    gateway.stop();
    gateway.run();
    let (page, bearer) = (page_in(|| gateway.log()), format!("Authorization: Bearer {token}"));
    assert_eq!(page.send("GET /metrics/sensors", &[&bearer], "").status, 200);
}

#[test]
fn init_prints_the_link_that_will_log_in() {
    let gateway = Gateway::new("");
    let printed = |command| String::from_utf8(gateway.output(&[command, "-c", "new.toml"]).stdout);
    let (written, link) = (printed("init").unwrap(), printed("page").unwrap());
    assert!(
        link.starts_with("http://127.0.0.1:8383/#login=") && written.ends_with(&link),
        "{written}"
    );
}

#[test]
fn a_foreign_host_or_origin_is_refused_and_changes_nothing() {
    let (_gateway, page) = start(HOUSE);
    let pause = json!({"pause": {"subject": "ada", "end": "1h"}}).to_string();
    let foreign = [
        "Host: other.example",
        "Host: localhost.other.example",
        "Host: 127.0.0.1.other.example",
        "Host: other.example@localhost",
        "Host: 192.0.2.1",
        "Host:",
        "Origin: http://other.example",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ];
    for header in foreign {
        for path in PATHS {
            assert_eq!(page.send(&format!("GET {path}"), &[header], "").status, 403, "{header}");
        }
        let headers = [header, "Content-Type: application/json"];
        assert_eq!(page.send("POST /api/request", &headers, &pause).status, 403);
    }
    let as_text = ["Content-Type: text/plain", &format!("Authorization: Bearer {TOKEN}")];
    assert_eq!(page.send("POST /api/request", &as_text, &pause).status, 415);
    assert_eq!(page.send("GET /metrics", &["Sec-Fetch-Site: cross-site"], "").status, 403);
    assert_eq!(page.get("/api/overview").json()["counts"]["paused"], 0);

    for header in ["Host: localhost:9000", "Host: [::1]:8383", "Sec-Fetch-Site: cross-site"] {
        let response = page.send("GET /", &[header], "");
        assert_eq!(response.status, 200, "{header}");
        assert!(response.head.contains("content-security-policy: default-src 'none'"));
    }
}

#[test]
fn oversized_requests_are_refused_and_idle_connections_closed() {
    let (_gateway, page) = start("");
    let mut idle = TcpStream::connect(("127.0.0.1", page.port)).unwrap();
    let draft = |length| json!({"occupant": "ada", "id": "x", "text": "#".repeat(length)});
    assert_eq!(page.post("/api/check", &draft(140_000)).status, 413);
    assert!(page.post("/api/check", &draft(20_000)).body.contains("at most 16384 bytes"));
    let names: Vec<_> = (0..400).map(|n| format!("n{n}")).collect();
    let text = format!("gateway = {names:?}\nzone = {names:?}\nwhen = 'open'");
    let multiplied = page.post("/api/preview", &json!({"occupant": "a", "id": "x", "text": text}));
    assert!(multiplied.body.contains("split it into several"), "{}", multiplied.body);
    idle.set_read_timeout(Some(PATIENCE)).unwrap();
    std::io::copy(&mut idle, &mut std::io::sink()).unwrap();
}
