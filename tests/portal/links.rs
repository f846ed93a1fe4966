//! The link in a message, which acknowledges or pauses one alert.

use serde_json::{Value, json};

use crate::http::Response;
use crate::residence::{FROST, Residence, each};

/// Raises frost for Ada, and returns the path of the link in her mail.
fn raise(residence: &Residence) -> String {
    residence.warm("desk-214", 2.0);
    next_link(residence, "ada@example.org")
}

fn next_link(residence: &Residence, to: &str) -> String {
    let mut mails = std::iter::repeat_with(|| residence.mailbox.next());
    let mail = mails.find(|mail| mail.to == to && mail.text.contains("/alert/")).unwrap();
    mail.link()[mail.link().find("/alert/").unwrap()..].to_owned()
}

/// As ntfy's web app sends it.
fn press(residence: &Residence, link: &str, button: &str) -> Response {
    let elsewhere = ["Origin: https://ntfy.example", "Sec-Fetch-Site: cross-site"];
    residence.portal.send(&format!("POST {link}/{button}"), &elsewhere, "")
}

fn acknowledged(residence: &Residence) -> Value {
    each(&residence.command(&["status"])["raised"], "acknowledged")
}

#[test]
fn a_scanner_changes_nothing_and_a_button_acknowledges_that_alert_alone() {
    let mut residence = Residence::start(&format!("[sensor.shelf]\nzone = 'res/214'\n{FROST}"));
    let link = raise(&residence);
    residence.warm("shelf", 2.0);
    let page = residence.portal.get(&link);
    assert!(page.body.contains("<h1>Frost</h1>") && page.body.contains("res/214, since"));
    assert!(page.header("set-cookie").is_none(), "a link logs nobody in");
    for action in page.body.split("action=\"").skip(1).map(|it| it.split('"').next().unwrap()) {
        for method in ["GET", "HEAD"] {
            assert_eq!(residence.portal.send(&format!("{method} {action}"), &[], "").status, 405);
        }
    }
    assert_eq!(acknowledged(&residence), json!([false, false]));

    residence.gateway.kill();
    residence.run();
    let pressed = press(&residence, &link, "acknowledge");
    assert!(pressed.body.contains("Acknowledged by ada."), "{}", pressed.body);
    residence.gateway.kill();
    residence.run();
    let raised = residence.command(&["status"])["raised"].clone();
    for alert in raised.as_array().unwrap() {
        assert_eq!(alert["acknowledged"], alert["sensor"] == "desk-214");
    }
    assert_eq!(raised.as_array().unwrap().len(), 2);
}

#[test]
fn a_link_does_not_acknowledge_the_next_raising() {
    let residence = Residence::start(FROST);
    let link = raise(&residence);
    residence.warm("desk-214", 20.0);
    residence.warm("desk-214", 2.0);
    assert!(press(&residence, &link, "acknowledge").body.contains("This alert has ended."));
    assert_eq!(acknowledged(&residence), json!([false]));
}

#[test]
fn a_link_pauses_for_a_day_at_most_and_never_shortens_a_pause() {
    let residence = Residence::start(FROST);
    let (link, phone) = (raise(&residence), residence.phone_of("ada"));
    let hours_left = || {
        let until: jiff::Timestamp =
            phone.home()["alerts"][0]["paused_until"].as_str()?.parse().ok()?;
        Some((until.duration_since(jiff::Timestamp::now()).as_mins() + 30) / 60)
    };
    assert_eq!((press(&residence, &link, "pause?hours=200").status, hours_left()), (422, None));
    for (button, hours) in [("pause", 1), ("pause?hours=24", 24), ("pause?hours=8", 24)] {
        assert!(press(&residence, &link, button).body.contains("Paused until"));
        assert_eq!(hours_left(), Some(hours));
    }
}

#[test]
fn what_cannot_be_paused_has_no_such_button_and_whoever_it_escalates_to_can_take_it() {
    let steps = "pausable = false\nescalate = [{ after = '1s', to = 'cy' }]";
    let residence = Residence::start(&format!("{}{steps}", FROST.replace("\"*\"", "\"ada\"")));
    let (link, escalated) = (raise(&residence), next_link(&residence, "cy@example.org"));
    for link in [&link, &escalated] {
        assert!(!residence.portal.get(link).body.contains("pause"));
        assert_eq!(press(&residence, link, "pause").status, 422);
    }
    assert_eq!(each(&residence.phone_of("cy").home()["raised"], "title"), json!(["Frost"]));
    press(&residence, &escalated, "acknowledge");
    assert!(residence.portal.get(&link).body.contains("Acknowledged by cy."));
}

#[test]
fn a_changed_link_and_that_of_a_former_tenant_look_like_any_other_nonsense() {
    let residence = Residence::start(FROST);
    let link = raise(&residence);
    let nonsense = press(&residence, "/alert/x", "acknowledge");
    assert!(nonsense.status == 404 && nonsense.body.contains("no longer valid"));
    for at in "/alert/".len()..link.len() {
        let mut changed = link.clone();
        changed.replace_range(at..=at, if &link[at..=at] == "A" { "Q" } else { "A" });
        assert_eq!(press(&residence, &changed, "acknowledge").body, nonsense.body);
    }
    residence.command(&["occupant", "forget", "ada"]);
    assert_eq!(press(&residence, &link, "acknowledge").body, nonsense.body);
    assert_eq!(acknowledged(&residence), json!([false]));
}

#[test]
#[ignore = "needs libfaketime"]
fn a_link_expires_after_three_days() {
    let mut residence = Residence::new(FROST);
    residence.run_with_false_clock();
    let link = raise(&residence);
    for (offset, status) in [("+71h", 200), ("+73h", 404)] {
        residence.gateway.write("offset", offset);
        assert_eq!(residence.portal.get(&link).status, status);
    }
}
