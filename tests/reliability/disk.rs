use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::script::{PROFILES, Script};
use crate::support::{Client, Gateway, wait_until};
use crate::{NOTIFICATIONS, WARM, delivery};

#[test]
fn on_a_full_disk_notifying_goes_on_and_the_store_catches_up_afterwards() {
    let (mut gateway, mut script) = (Gateway::new(PROFILES), Script::new());
    gateway.run_on_a_small_disk();
    let (publisher, subscriber) =
        (gateway.client(&[]), Client::persistent(gateway.port, "ada", NOTIFICATIONS));
    script.publish(&publisher, 100);

    gateway.fill_disk(true);
    script.publish(&publisher, 300);
    script.verify(&subscriber);
    assert!(delivery(&gateway)["store"]["failing"].is_string());
    assert_eq!(gateway.log().matches("cannot write").count(), 1);

    gateway.fill_disk(false);
    wait_until("the store is written again", || delivery(&gateway)["store"]["failing"].is_null());
    gateway.kill();
    gateway.run();
    script.publish(&publisher, 100);
    script.finish(&publisher, &subscriber);
    assert!(delivery(&gateway)["store"]["damaged"].is_null());
}

#[test]
fn without_a_usable_state_directory_the_gateway_still_notifies_and_says_so() {
    let mut gateway = Gateway::new(PROFILES);
    gateway.write("state", "a file where the directory should be");
    gateway.run();
    gateway.wait_for_log("cannot write");
    let client = gateway.client(NOTIFICATIONS);
    client.publish("eaves/in/desk", WARM);
    assert_eq!(client.next_json()["kind"], "raised");
}

#[test]
fn a_store_cut_off_in_its_last_commit_keeps_all_the_earlier_ones() {
    let (mut gateway, mut script) = (Gateway::start(PROFILES), Script::new());
    let publisher = gateway.client(&[]);
    let subscriber = Client::persistent(gateway.port, "ada", NOTIFICATIONS);
    script.publish(&publisher, 100);
    script.verify(&subscriber);
    let log = File::options().write(true).open(gateway.path("state/state.db-wal")).unwrap();
    let whole = log.metadata().unwrap().len();
    publisher.publish("eaves/in/torn", r#"{"temperature":20}"#);
    gateway.kill();
    assert!(log.metadata().unwrap().len() > whole + 500);
    log.set_len(whole + 500).unwrap();

    gateway.run();
    script.publish(&publisher, 100);
    script.finish(&publisher, &subscriber);
    assert!(delivery(&gateway)["store"]["damaged"].is_null());
}

#[test]
fn a_damaged_store_is_kept_as_evidence_and_the_gateway_goes_on() {
    type Damage = fn(&File);
    let damages: [Damage; 3] = [
        |file| file.write_all_at(b"no longer a database", 0).unwrap(),
        |file| file.write_all_at(&[0xff; 8192], 4096).unwrap(),
        |file| file.set_len(5000).unwrap(),
    ];
    for damage in damages {
        let mut gateway = Gateway::start(PROFILES);
        Script::new().publish(&gateway.client(&[]), 50);
        gateway.stop();
        damage(&File::options().write(true).open(gateway.path("state/state.db")).unwrap());
        let evidence = fs::read(gateway.path("state/state.db")).unwrap();

        gateway.run();
        gateway.wait_for_log("is damaged");
        let store = delivery(&gateway)["store"].take();
        assert!(fs::read(gateway.path(store["damaged"].as_str().unwrap())).unwrap() == evidence);
        assert!(store["failing"].is_null());
        let client = gateway.client(NOTIFICATIONS);
        client.publish("eaves/in/desk", WARM);
        assert_eq!(client.next_json()["sensor"], "desk");
    }
}

#[test]
fn a_second_gateway_on_the_same_state_is_refused_and_disturbs_nothing() {
    let gateway = Gateway::start(PROFILES);
    let second = gateway.output(&["run"]);
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another gateway"));
    assert_eq!(delivery(&gateway)["connected"], true);
}
