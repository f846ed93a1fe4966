//! An occupant's own choices, and what they do to their page and their messages.

use std::collections::BTreeSet;

use serde_json::json;

use crate::phone::token;
use crate::residence::{FROST, Residence, too_warm};

#[test]
fn a_change_that_the_disk_refuses_is_in_force_and_not_called_saved() {
    let mut residence = Residence::new("");
    residence.gateway.run_on_a_small_disk();
    residence.gateway.wait_for_log("the portal is at");
    let phone = residence.phone_of("ada");
    residence.gateway.fill_disk(true);
    assert_eq!(phone.post("save", too_warm(25.0)).status, 424);
    assert_eq!(phone.home()["alerts"][0]["recipe"]["test"]["above"], 25.0);
}

#[test]
fn language_and_units_change_the_page_and_the_messages_and_keep_an_alerts_meaning() {
    let mut residence = Residence::start("");
    let phone = residence.phone_of("ada");
    phone.ask("save", too_warm(25.0));
    phone.ask("choose", json!({"language": "de", "quiet_hours": "22:30-06:00"}));
    phone.ask("choose", json!({"units": "imperial"}));
    for wrong in [json!({"language": "xx"}), json!({"quiet_hours": "late"})] {
        assert_eq!(phone.post("choose", wrong).status, 422);
    }
    residence.gateway.kill();
    residence.run();
    assert_eq!(phone.settings()["quiet_hours"], "22:30-06:00");
    let told = residence.notifications_of("ada");
    residence.warm("desk-214", 30.0);
    let (words, home) = (phone.get("words").json(), phone.home());
    assert_eq!(words["words"]["room"], "Mein Zimmer");
    assert_eq!(words["site"]["attributes"][0]["unit"], "°F");
    assert_eq!(home["sensors"][0]["values"][0][1], 86);
    assert_eq!(home["alerts"][0]["recipe"]["test"]["above"], 77.0);
    let message = told.next_json()["message"].as_str().unwrap().to_owned();
    assert!(message.starts_with("Zu warm") && message.contains("86 °F"), "{message}");

    phone.ask("save", too_warm(90.0));
    phone.ask("choose", json!({"units": "metric"}));
    assert_eq!(phone.home()["alerts"][0]["recipe"]["test"]["above"], 32.2);
}

#[test]
fn the_browsers_language_counts_until_someone_has_chosen_one() {
    let mut residence = Residence::start("");
    residence.edit("[occupant.bo]", "[occupant.bo]\nlanguage = 'es'");
    let headers = ["Accept-Language: nl-BE,fr-BE;q=0.9,en;q=0.8", "Content-Type: application/json"];
    assert_eq!(residence.portal.send("GET /api/words", &headers, "").json()["language"], "fr");
    for (occupant, language) in [("ada", "fr"), ("bo", "es")] {
        let body = json!({"token": token(&residence.invite(occupant))}).to_string();
        residence.portal.send("POST /api/login", &headers, &body).json();
        assert_eq!(residence.phone_of(occupant).settings()["language"], language);
    }
}

#[test]
fn every_text_that_the_page_names_exists_in_every_language_with_its_variables() {
    let residence = Residence::start("");
    let scripts = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/src/daemon/portal/page/*.js"));
    let code = String::from_iter(scripts.unwrap().flatten().flat_map(std::fs::read_to_string));
    let calls =
        code.match_indices("t(\"").filter(|(at, _)| !code[..*at].ends_with(char::is_alphabetic));
    let named = BTreeSet::from_iter(calls.map(|(at, _)| code[at + 3..].split('"').next().unwrap()));
    assert!(named.len() > 50);
    let words = |language: &str| {
        let header = format!("Accept-Language: {language}");
        residence.portal.send("GET /api/words", &[&header], "").json()["words"].clone()
    };
    let variables = |text: &str| {
        BTreeSet::from_iter(
            text.split("{$").skip(1).map(|it| it.split('}').next().unwrap().to_owned()),
        )
    };
    let english = words("en");
    for other in ["de", "fr", "es"].map(words) {
        assert_ne!(other["room"], english["room"]);
        for id in &named {
            let [ours, theirs] = [&english, &other].map(|words| words[id].as_str().expect(id));
            assert_eq!(variables(ours), variables(theirs), "{id}");
        }
    }
}

#[test]
fn mail_goes_to_an_occupants_own_address_only_once_it_is_confirmed() {
    let residence = Residence::start(FROST);
    let (phone, mailbox) = (residence.phone_of("ada"), &residence.mailbox);
    phone.ask("address", json!({"address": "ada@example.com"}));
    let confirmation = mailbox.next();
    assert_eq!(confirmation.to, "ada@example.com");
    let confirm = json!({"token": token(confirmation.link())});
    assert_eq!(residence.stranger().follow(confirmation.link()).status, 401, "it logs nobody in");
    phone.post("invitation", json!({"address": "ada@example.com"}));
    residence.warm("desk-214", 2.0);
    assert_eq!(mailbox.next().to, "ada@example.org");

    residence.stranger().ask("confirm", confirm.clone());
    assert_eq!(phone.post("confirm", confirm).status, 401);
    phone.post("invitation", json!({"address": "ada@example.com"}));
    assert_eq!(mailbox.next().to, "ada@example.com");
    residence.warm("desk-214", 20.0);
    assert_eq!(mailbox.next().to, "ada@example.com");
    phone.ask("address", json!({"address": null}));
    assert_eq!(phone.settings()["email"], "ada@example.org");

    let statuses =
        [(); 3].map(|()| phone.post("address", json!({"address": "x@example.com"})).status);
    assert_eq!(statuses, [200, 200, 429], "the portal is no way to flood a stranger's mailbox");
}

#[test]
fn mail_that_is_switched_off_brings_only_what_is_urgent() {
    let residence = Residence::start(FROST);
    let phone = residence.phone_of("ada");
    phone.ask("choose", json!({"muted": ["email"]}));
    phone.ask("save", too_warm(25.0));
    residence.warm("desk-214", 30.0);
    residence.warm("desk-214", 2.0);
    let mail = residence.mailbox.next().text;
    assert!(mail.contains("Frost") && !mail.contains("Too warm"), "{mail}");
}
