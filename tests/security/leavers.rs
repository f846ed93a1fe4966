//! Does a running gateway follow the office's list, and keep those who have left out?

use eaves::io::mqtt::Options;
use serde_json::{Value, json};

use crate::support::{Client, Gateway, wait_until};
use crate::{WARM, add_account, login};

const CONFIG: &str = "[gateway]\nid = 'north'\nstate_dir = 'state'\noccupants = 'residents.csv'\n\
    [sensor.desk]\nzone = 'a/1'\n\
    [[profile]]\nid = 'warm'\noccupant = '*'\nzone = '{home}'\nwhen = 'temperature > 25'\n";
const HEADER: &str = "occupant,name,home,moves_in,moves_out\nbo,Bo Lind,a/2,,\n";
const ADA: &str = "room,Ada Müller,a/1,2020-09-01,\n";

/// Saves the list, and waits until the gateway has noticed that by itself.
fn save(gateway: &Gateway, row: &str) {
    let reloads = || gateway.log().matches("reloaded").count();
    let before = reloads();
    gateway.write("residents.csv", format!("{HEADER}{row}"));
    wait_until("it has read the list", || reloads() > before);
}

fn phone(gateway: &Gateway) -> Result<Client, String> {
    let options = login(gateway.port, gateway.directory(), "room", &["eaves/notify/room/#"]);
    Client::with(Options { client_id: "phone".into(), persistent: true, ..options })
}

fn has_own_profile(gateway: &Gateway) -> bool {
    gateway.printed(&["profile", "list"]).contains("room/own")
}

/// Ada has an account, a profile of her own, and notifications that wait for her phone.
fn residence() -> Gateway {
    let mut gateway = Gateway::new(CONFIG);
    gateway.write("residents.csv", format!("{HEADER}{ADA}"));
    add_account(&gateway, "room", &[]);
    add_account(&gateway, "desk", &["--publish", "eaves/in/desk"]);
    gateway.run();
    drop(phone(&gateway).unwrap());
    gateway.printed(&[
        "profile",
        "add",
        "room/own",
        "--zone",
        "{home}",
        "--when",
        "temperature > 28",
    ]);
    let desk = Client::with(login(gateway.port, gateway.directory(), "desk", &[])).unwrap();
    desk.publish("eaves/in/desk", WARM);
    wait_until("both are raised", || {
        gateway.printed(&["status", "--json"]).contains("\"raised\":2")
    });
    gateway
}

#[test]
fn a_leaver_is_locked_out_until_their_stay_is_extended() {
    for gone in ["room,Ada Müller,a/1,2020-09-01,2021-07-31\n", ""] {
        let mut gateway = residence();
        save(&gateway, gone);
        assert!(phone(&gateway).is_err() && !has_own_profile(&gateway));
        gateway.kill();
        gateway.run();
        assert!(phone(&gateway).is_err());
        save(&gateway, ADA);
        assert!(phone(&gateway).is_ok() && has_own_profile(&gateway));
    }
}

#[test]
fn the_last_persons_password_does_not_work_for_the_next() {
    let gateway = residence();
    save(&gateway, "room,Cy Okoro,a/1,2021-09-01,\n");
    assert!(phone(&gateway).is_err() && !has_own_profile(&gateway));
    add_account(&gateway, "room", &["--replace"]);
    wait_until("the new password works", || phone(&gateway).is_ok());
    let phone = phone(&gateway).unwrap();
    gateway.printed(&["profile", "add", "room/next", "--zone", "{home}", "--when", "online"]);
    assert_eq!(&*phone.next().topic, "eaves/notify/room/next");
}

#[test]
fn a_list_with_an_error_changes_nothing() {
    let gateway = residence();
    save(&gateway, "room,Cy Okoro,a/");
    gateway.wait_for_log("row 3, column D: the file ends in the middle of this row");
    assert!(phone(&gateway).is_ok() && has_own_profile(&gateway));
}

#[test]
fn forgetting_an_occupant_removes_their_accounts_and_profiles() {
    let gateway = residence();
    let listed =
        || serde_json::from_str::<Value>(&gateway.printed(&["occupant", "list", "--json"]));
    let expected = json!({"occupant": "room", "name": "Ada Müller", "home": "a/1",
        "standing": "present", "moves_in": "2020-09-01", "moves_out": null, "channels": ["mqtt"]});
    assert_eq!(listed().unwrap()[1], expected);
    gateway.printed(&["occupant", "forget", "room"]);
    assert!(phone(&gateway).is_err() && !has_own_profile(&gateway));
    assert!(!gateway.printed(&["account", "list"]).contains("room"));
    assert_eq!(listed().unwrap()[1]["channels"], json!([]));
    assert!(!gateway.output(&["occupant", "forget", "rooom"]).status.success());
}

#[test]
fn check_says_who_would_move() {
    let gateway = Gateway::new(CONFIG);
    gateway.write(
        "residents.csv",
        format!("{HEADER}{ADA}di,Di,a/4,,\neve,Eve,a/5,,\nflo,Flo,a/6,,\n"),
    );
    let rows =
        "room,Cy Okoro,a/1,2021-09-01,\ndi,Di,a/9,,\nflo,Gus Park,a/6,,\nhal,Hal,a/5,2999-01-01,\n";
    gateway.write("new.csv", format!("{HEADER}{rows}"));
    let file = gateway.path("new.csv");
    let said = gateway.printed(&["check", "--occupants", file.to_str().unwrap()]);
    let lines = said.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    let expected = [
        "di moves across from a/4 to a/9",
        "hal moves in a/5, from 2999-01-01",
        "eve moves out a/5",
        "room new person Cy Okoro follows Ada Müller, and inherits nothing; a/1, from 2021-09-01",
        "flo renamed Flo becomes Gus Park, and keeps everything; for another person, give a new `moves_in` too",
        "",
    ];
    assert_eq!(Vec::from_iter(lines.skip(1).take(6)), expected);
}
