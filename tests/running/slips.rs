//! Does a file that is empty, missing or cut short for a moment leave everything as it was?

use std::fs;

use super::support::{Client, Gateway, Signal, wait_until};
use super::{json, profile, told};

const MAIN: &str = "[gateway]\nid = 'north'\nprofiles = ['profiles/*.toml']\n\
    [broker]\nlisten = '127.0.0.1:{port}'\n[sensor.desk]\nzone = 'a'\n[sensor.hall]\nzone = 'b'\n\
    [occupant.ada]\nhome = 'a'\n";
const FILE: &str = "profiles/ada.toml";
const HELD: &str = "a file has lost lines";

fn profiles() -> String {
    profile("paused", "when = 'temperature > 26'")
        + &profile("warm", "when = 'temperature > 26'\nzone = 'a'")
}

/// Ada has one profile paused, and is told of one from the files and one of her own.
fn start() -> (Gateway, Client) {
    let mut gateway = Gateway::new(MAIN);
    gateway.write(FILE, profiles());
    gateway.run();
    let ada = Client::persistent(gateway.port, "ada", &["eaves/notify/#"]);
    ada.publish("eaves/pause/ada/paused", "14d");
    ada.publish("eaves/in/hall", r#"{"temperature":30}"#);
    ada.publish("eaves/in/desk", r#"{"temperature":30}"#);
    assert_eq!(told(&ada), "warm raised");
    ada.publish("eaves/profiles/ada/own", "zone = '{home}'\nwhen = 'temperature > 29'");
    assert_eq!(told(&ada), "own raised");
    (gateway, ada)
}

/// Does something, and waits until the log has `text` once more.
fn logs(gateway: &Gateway, text: &str, action: impl FnOnce()) {
    let before = gateway.log().matches(text).count();
    action();
    wait_until(text, || gateway.log().matches(text).count() > before);
}

fn is_paused(gateway: &Gateway) -> bool {
    json(gateway, &["explain", "ada/paused"])["paused_until"].is_string()
}

fn assert_nothing_changed(gateway: &Gateway, ada: &Client) {
    assert!(is_paused(gateway));
    ada.publish("eaves/in/desk", r#"{"temperature":28}"#);
    // After a restart, the broker may repeat a message whose receipt was on its way.
    let next = std::iter::repeat_with(|| ada.next_json()).find(|told| told["kind"] != "raised");
    assert_eq!(next.unwrap()["kind"], "cleared");
}

#[test]
fn nothing_is_sent_or_forgotten_while_a_file_is_being_saved() {
    let (gateway, ada) = start();
    let (main, whole) = (fs::read_to_string(gateway.path("eaves.toml")).unwrap(), profiles());
    let up_to = |text: &str, mark| Some(text[..text.rfind(mark).unwrap()].to_owned());
    for (file, original, slip) in [
        (FILE, &whole, Some(String::new())),
        (FILE, &whole, None),
        (FILE, &whole, up_to(&whole, "[[profile]]")),
        // Without its last line, the profile would watch the hall too.
        (FILE, &whole, up_to(&whole, "zone")),
        ("eaves.toml", &main, Some(String::new())),
        ("eaves.toml", &main, up_to(&main, "[occupant.ada]")),
    ] {
        logs(&gateway, HELD, || match slip {
            Some(text) => gateway.write(file, text),
            None => fs::remove_file(gateway.path(file)).unwrap(),
        });
        logs(&gateway, "reloaded", || gateway.write(file, original));
    }
    assert_eq!(json(&gateway, &["status"])["counts"]["notifications"], 2);
    assert_nothing_changed(&gateway, &ada);
}

#[test]
fn a_start_waits_for_a_file_that_is_being_saved() {
    let (mut gateway, ada) = start();
    for file in [FILE, "eaves.toml"] {
        let whole = fs::read(gateway.path(file)).unwrap();
        gateway.stop();
        gateway.write(file, "");
        let before = gateway.log().matches(HELD).count();
        gateway.spawn(gateway.command(&["run"]));
        wait_until("it waits", || gateway.log().matches(HELD).count() > before);
        logs(&gateway, "broker is listening", || gateway.write(file, whole));
        let counts = &json(&gateway, &["status"])["counts"];
        assert_eq!((&counts["raised"], &counts["profiles"]), (&2.into(), &3.into()));
    }
    assert_nothing_changed(&gateway, &ada);
}

#[test]
fn a_removal_that_lasts_takes_effect_and_a_pause_outlives_it() {
    let (mut gateway, ada) = start();
    gateway.write(FILE, profile("paused", "when = 'temperature > 26'"));
    assert_eq!(told(&ada), "warm lapsed");
    logs(&gateway, "profiles in force: 1", || {
        fs::remove_file(gateway.path(FILE)).unwrap();
        gateway.signal(Signal::HUP);
    });
    gateway.stop();
    gateway.run();
    logs(&gateway, "profiles in force: 3", || gateway.write(FILE, profiles()));
    assert!(is_paused(&gateway));
}

#[test]
fn an_edit_of_many_profiles_goes_into_force_whole_and_is_logged_once() {
    let (gateway, ada) = start();
    let many = (0..300).map(|n| profile(&format!("p{n}"), "when = 'co2 > 1000'"));
    logs(&gateway, "profiles in force: 303", || {
        gateway.write("profiles/many.toml", String::from_iter(many))
    });
    assert_nothing_changed(&gateway, &ada);
    let count = |action: &str| gateway.printed(&["log", "--json"]).matches(action).count();
    wait_until("it is logged", || count("\"added\"") == 300);
    assert_eq!(count("\"reloaded\""), 1);
}
