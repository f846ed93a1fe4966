//! Every route, as another occupant, as a leaver and as nobody.

use serde_json::{Value, json};

use crate::phone::Phone;
use crate::residence::{FROST, Residence, too_warm};

/// All that could be Ada's, for a request to name.
struct Target {
    occupant: String,
    sensor: String,
    zone: String,
    profile: String,
    alert: Value,
    device: Value,
    address: String,
}

/// The method and path of each route, read from the router's source so that none is missed.
fn routes() -> Vec<(String, &'static str)> {
    let calls = include_str!("../../src/daemon/portal/mod.rs").split(".route(\"").skip(1);
    let route = |call: &'static str| {
        let (path, rest) = call.split_once("\", ").unwrap();
        (rest.split('(').next().unwrap().to_uppercase(), path)
    };
    calls.map(route).collect()
}

/// Asks each route about `target` in every field that any route reads. Returns the answers, with
/// the zone that the asker has typed taken out.
fn walk(phone: &Phone, target: &Target) -> Vec<(&'static str, u16, String)> {
    let Target { occupant, sensor, zone, profile, alert, device, address } = target;
    let recipe = json!({"attribute": "temperature", "test": {"above": 1}, "zone": zone});
    let mut answers = Vec::new();
    for (method, route) in routes() {
        for id in [profile.clone(), format!("{occupant}/{profile}")] {
            let body = json!({"occupant": occupant, "id": id, "alert": alert, "recipe": recipe,
                "end": "1h", "device": device, "token": device, "address": address});
            let path = route.replace("{token}", device.as_str().unwrap());
            let line = format!("{method} {path}?sensor={sensor}&days=7&occupant={occupant}");
            let answer = phone.send(&line, &["Content-Type: application/json"], &body.to_string());
            answers.push((
                route,
                answer.status,
                answer.body.replace(&format!("zone {zone}"), "ZONE"),
            ));
        }
    }
    answers
}

#[test]
fn nobody_learns_or_changes_anything_of_another_not_even_which_names_exist() {
    let mut residence = Residence::start(FROST);
    let [ada, bo, cy] = ["ada", "bo", "cy"].map(|name| residence.phone_of(name));
    residence.edit("2100-01-01", "2021-01-01");
    ada.ask("save", json!({"id": "secret", "recipe": too_warm(25.0)["recipe"]}));
    residence.warm("desk-214", 31.25);
    let hers = || {
        [
            ada.home()["alerts"].clone(),
            ada.home()["raised"][0]["acknowledged"].clone(),
            ada.settings(),
        ]
    };
    let before = hers();
    let real = Target {
        occupant: "ada".into(),
        sensor: "desk-214".into(),
        zone: "res/214".into(),
        profile: "secret".into(),
        alert: ada.home()["raised"][0]["alert"].clone(),
        device: ada.settings()["devices"][0]["id"].clone(),
        address: "ada@example.org".into(),
    };
    let made_up = Target {
        occupant: "eve".into(),
        sensor: "desk-999".into(),
        zone: "res/999".into(),
        profile: "absent".into(),
        alert: json!("0123456789abcdef"),
        device: json!("A".repeat(43)),
        address: "eve@example.org".into(),
    };
    assert!(routes().len() >= 19);
    let forger = Phone {
        cookie: Some(format!("Cookie: eaves={}", real.device.as_str().unwrap())),
        ..bo.clone()
    };
    let mut walks = Vec::new();
    for phone in [&bo, &cy, &residence.stranger(), &forger] {
        // A restart gives this machine its guesses back.
        residence.gateway.kill();
        residence.run();
        // With Bo's confirmations used up, his own settings stay as they are during the walk.
        (0..3).for_each(|_| _ = bo.ask("address", json!({"address": "bo@example.com"})));
        let answers = walk(phone, &real);
        assert_eq!(answers, walk(phone, &made_up));
        for (route, _, body) in &answers {
            for private in ["\"ada", "Müller", "desk-214", "res/214", ",31.25", "secret"] {
                assert!(!body.contains(private), "{route}: {body}");
            }
        }
        walks.push(answers);
    }
    assert!(walks[1] == walks[2] && walks[2] == walks[3], "a leaver is anybody");
    let open = Vec::from_iter(walks[2].iter().filter(|it| it.1 < 400).map(|it| it.0));
    assert_eq!(open, ["/api/invitation", "/api/invitation", "/api/words", "/api/words"]);
    assert_eq!(hers(), before);
}

#[test]
fn none_of_the_operators_page_is_behind_the_portal() {
    let residence = Residence::start("[web]\nlisten = '127.0.0.1:0'");
    let phone = residence.phone_of("ada");
    let calls = include_str!("../../src/daemon/web/mod.rs").split(".route(\"").skip(1);
    let paths = Vec::from_iter(calls.map(|call| call.split('"').next().unwrap()));
    assert!(paths.contains(&"/metrics") && paths.contains(&"/api/request"));
    let is_ours = |path: &&str| routes().iter().any(|(_, own)| own == path);
    for path in paths.into_iter().filter(|path| !is_ours(path)).chain(["/web/page/editor.js"]) {
        for method in ["GET", "POST"] {
            assert_eq!(phone.send(&format!("{method} {path}"), &[], "").status, 404, "{path}");
        }
    }
}

#[test]
fn a_request_that_another_site_has_caused_is_refused() {
    let residence = Residence::start("");
    let (phone, json) = (residence.phone_of("ada"), "Content-Type: application/json");
    let neighbour = format!("Origin: http://127.0.0.1:{}", residence.portal.port - 1);
    let body = too_warm(25.0).to_string();
    for (method, path) in routes().into_iter().filter(|(_, path)| path.starts_with("/api/")) {
        for sign in [&neighbour, "Origin: null", "Sec-Fetch-Site: same-site"] {
            assert_eq!(phone.send(&format!("{method} {path}"), &[json, sign], &body).status, 403);
        }
    }
    // An old browser's form says nothing of where it comes from, but cannot claim to be JSON.
    assert_eq!(phone.send("POST /api/save", &["Content-Type: text/plain"], &body).status, 415);
    assert_eq!(phone.home()["alerts"], json!([]));
    let own = format!("Origin: http://127.0.0.1:{}", residence.portal.port);
    phone.send("POST /api/save", &[json, &own, "Sec-Fetch-Site: same-origin"], &body).json();
    assert_eq!(phone.post("save", json!({"id": "x".repeat(5000)})).status, 413);
    assert!(residence.portal.get("/").head.contains("frame-ancestors 'none'"));
}

#[test]
fn guessing_is_stopped_for_one_client_behind_a_proxy_whatever_it_claims() {
    let residence = Residence::start("");
    let (phone, link) = (residence.phone_of("ada"), residence.invite("bo"));
    let log_in = |forwarded: &str, token: &str| {
        let headers = ["Content-Type: application/json", &format!("X-Forwarded-For: {forwarded}")];
        residence
            .portal
            .send("POST /api/login", &headers, &json!({"token": token}).to_string())
            .status
    };
    let statuses =
        Vec::from_iter((0..30).map(|n| log_in(&format!("192.0.2.{n}, 2001:db8::{n}"), "guess")));
    assert_eq!((statuses[19], statuses[29]), (401, 429));
    assert_eq!(log_in("198.51.100.8", crate::phone::token(&link)), 200);
    phone.home();
}
