//! Getting in, staying in, and being shut out.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::phone::token;
use crate::residence::{Residence, each, too_warm};
use crate::support::wait_until;

#[test]
fn an_invitation_works_once_and_its_phone_stays_logged_in_across_a_kill() {
    let mut residence = Residence::start("");
    let (link, mut phone) = (residence.invite("ada"), residence.stranger());
    // A scanner fetches the page, and never sees the part after `#`.
    assert!(link.contains("/#invitation=") && residence.portal.get("/").status == 200);
    let welcome = phone.follow(&link);
    let cookie = welcome.header("set-cookie").unwrap();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Strict"), "{cookie}");
    residence.gateway.kill();
    residence.run();
    assert_eq!(phone.home()["home"], "res/214");
    assert_eq!(residence.stranger().follow(&link).status, 401);
}

#[test]
fn no_secret_is_stored_or_logged() {
    let mut residence = Residence::start("");
    let (unused, phone) = (residence.invite("bo"), residence.phone_of("ada"));
    phone.ask("address", json!({"address": "ada@example.com"}));
    let confirmation = residence.mailbox.next();
    residence.gateway.stop();
    let files = glob::glob(&format!("{}/**/*", residence.gateway.directory().display())).unwrap();
    let all: Vec<u8> = files.flatten().flat_map(std::fs::read).flatten().collect();
    let has = |text: &str| memchr::memmem::find(&all, text.as_bytes()).is_some();
    assert!(has("ada@example.com"), "the store can be searched");
    for secret in [&unused, confirmation.link(), phone.cookie.as_ref().unwrap()] {
        assert!(token(secret).len() == 22 && !has(token(secret)));
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn invitations_and_unused_sessions_expire() {
    let mut residence = Residence::new("");
    residence.run_with_false_clock();
    let [early, late] = [(); 2].map(|()| residence.invite("ada"));
    let (mut phone, unused) = (residence.stranger(), residence.phone_of("ada"));
    residence.gateway.write("offset", "+13d");
    phone.follow(&early).json();
    residence.gateway.write("offset", "+15d");
    assert_eq!(residence.stranger().follow(&late).status, 401);
    residence.gateway.write("offset", "+300d");
    assert!(phone.is_logged_in());
    residence.gateway.write("offset", "+500d");
    assert!(phone.is_logged_in() && !unused.is_logged_in());
}

#[test]
fn a_lost_phone_is_logged_out_from_another_or_by_the_operator() {
    let residence = Residence::start("");
    let [lost, laptop, bos] = ["ada", "ada", "bo"].map(|name| residence.phone_of(name));
    // Whoever has the lost phone cannot keep it in by using up the occupant's requests.
    assert!((0..2000).any(|_| lost.get("home").status == 429));
    let devices = laptop.settings()["devices"].clone();
    assert_eq!(each(&devices, "is_this"), json!([false, true]));
    laptop.ask("logout", json!({"device": devices[0]["id"]}));
    assert!(!lost.is_logged_in() && laptop.is_logged_in());
    assert_eq!(bos.get("home").status, 200);

    bos.ask("address", json!({"address": "finder@example.com"}));
    bos.ask("confirm", json!({"token": token(residence.mailbox.next().link())}));
    let unused = residence.invite("bo");
    assert_eq!(residence.command(&["occupant", "logout", "bo"])["devices"], 1);
    assert!(!bos.is_logged_in() && residence.stranger().follow(&unused).status == 401);
    assert_eq!(residence.phone_of("bo").settings()["email"], json!(null));
}

#[test]
fn a_new_link_is_mailed_only_to_a_known_address_and_the_answer_is_the_same() {
    let residence = Residence::start("");
    let (mut phone, printed) = (residence.stranger(), residence.invite("ada"));
    let answers = ["nobody@example.org", "ADA@example.org"].map(|address| {
        let answer = phone.post("invitation", json!({ "address": address }));
        (answer.status, answer.body)
    });
    assert_eq!(answers[0], answers[1]);
    let mail = residence.mailbox.next();
    assert_eq!(mail.to, "ada@example.org");
    phone.follow(mail.link()).json();

    // A stranger can neither flood her mailbox nor displace the office's invitation.
    (0..6).for_each(|_| _ = phone.post("invitation", json!({"address": "ada@example.org"})));
    let theirs = [(); 2].map(|()| residence.mailbox.next().to);
    phone.post("invitation", json!({"address": "cy@example.org"}));
    assert_eq!(
        (theirs[1].as_str(), &*residence.mailbox.next().to),
        ("ada@example.org", "cy@example.org")
    );
    phone.follow(&printed).json();
    assert_eq!(phone.settings()["devices"].as_array().unwrap().len(), 1, "one for one browser");
}

#[test]
fn invitations_come_as_a_code_by_mail_and_on_a_sheet() {
    let mut residence = Residence::start("");
    residence.edit("name = \"Ada Müller\"", "name = \"Ada Müller <b>\"\nlanguage = \"de\"");
    let output = |arguments: &[&str]| {
        let output = residence.gateway.output(&[&["occupant", "invite"], arguments].concat());
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.success(), text)
    };
    let (_, one) = output(&["bo"]);
    assert!(
        one.contains('█') && one.contains("#invitation=") && one.contains("works once"),
        "{one}"
    );
    let (is_done, why) = output(&["bob"]);
    assert!(!is_done && why.contains("bob is not an occupant"), "{why}");

    let (is_done, mailed) = output(&["bo", "cy", "--email"]);
    assert!(!is_done && mailed.contains("cy: mailed to cy@example.org"), "{mailed}");
    assert!(mailed.contains("bo: not mailed, as they have no `email`"), "{mailed}");
    residence.stranger().follow(residence.mailbox.next().link()).json();

    assert!(output(&["--all", "--sheet", "doors.html"]).0);
    let path = residence.gateway.path("doors.html");
    let sheet = std::fs::read_to_string(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(sheet.contains("Ada Müller &lt;b&gt;") && sheet.contains("Öffnen Sie"));
    assert_eq!(sheet.matches("<svg").count(), 3);
    let links = sheet.split("<code>").skip(1).map(|rest| rest.split('<').next().unwrap());
    for (link, home) in links.zip(["res/214", "res/215", "res/216"]) {
        let mut phone = residence.stranger();
        phone.follow(link).json();
        assert_eq!(phone.home()["home"], home);
    }
    assert!(!output(&["--all", "--sheet", "eaves.toml"]).0, "no file is overwritten");
}

#[test]
fn a_session_lasts_as_long_as_its_tenancy_and_a_new_person_inherits_nothing() {
    let mut residence = Residence::start("");
    let [ada, bo, cy] = ["ada", "bo", "cy"].map(|name| residence.phone_of(name));
    residence.edit("2100-01-01", "2021-01-01");
    assert!(!cy.is_logged_in());
    residence.edit("2021-01-01", "2100-01-01");
    assert!(cy.is_logged_in(), "her stay was extended");

    ada.ask("choose", json!({"units": "imperial"}));
    ada.ask("save", too_warm(80.0));
    let unused = residence.invite("ada");
    residence.edit("Ada Müller", "Ada Mueller");
    assert!(ada.is_logged_in(), "a spelling was corrected");
    residence.edit(
        "Ada Mueller\"\nemail = \"ada@example.org\"\nmoves_in = \"2020-01-01",
        "Zoe Okafor\"\nmoves_in = \"2024-01-01",
    );
    assert!(!ada.is_logged_in() && residence.stranger().follow(&unused).status == 401);
    let zoe = residence.phone_of("ada");
    assert_eq!((&zoe.settings()["units"], &zoe.home()["alerts"]), (&json!(null), &json!([])));
    assert_eq!(each(&zoe.settings()["devices"], "is_this"), json!([true]));

    residence.command(&["occupant", "forget", "bo"]);
    assert!(!bo.is_logged_in());
}

#[test]
fn someone_who_has_yet_to_move_in_keeps_their_invitation_until_then() {
    let mut residence = Residence::start("");
    residence.edit("2020-01-01\"\nmoves_out", "2099-01-01\"\nmoves_out");
    let invited = residence.command(&["occupant", "invite", "cy"])[0].clone();
    assert!(invited["expires"].as_str().unwrap().starts_with("2099-01-1"), "{invited}");
    let (link, mut phone) = (invited["link"].as_str().unwrap(), residence.stranger());
    assert_eq!(phone.follow(link).status, 401);
    residence.edit("2099-01-01", "2020-01-01");
    wait_until("she is let in", || phone.follow(link).status == 200);
}
