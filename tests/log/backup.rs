//! `eaves backup` and `eaves restore`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{Client, Gateway, Logins, Peer, wait_until};
use crate::{HOUSE, WARM, log, refusal, words};

/// A stopped gateway that has raised `ada/warm`, and its backup.
fn backed_up() -> (Gateway, Vec<u8>) {
    let mut gateway = Gateway::start(HOUSE);
    gateway.client(&[]).publish("eaves/in/desk", WARM);
    gateway.stop();
    gateway.printed(&["backup", "all.tar"]);
    let backup = fs::read(gateway.path("all.tar")).unwrap();
    (gateway, backup)
}

fn raised(gateway: &Gateway) -> Vec<String> {
    words(gateway.status()["raised"].as_array().unwrap(), &["profile"])
}

#[test]
fn a_backup_of_a_running_gateway_brings_all_to_another_machine() {
    let mut first = Gateway::start(HOUSE);
    drop(Client::persistent(first.port, "phone", &["eaves/notify/#"]));
    let client = first.client(&[]);
    client.publish("eaves/profiles/ada/cold", "zone = '{home}'\nwhen = 'temperature < 17'");
    client.publish("eaves/in/desk", WARM);
    client.publish("eaves/in/desk", r#"{"temperature":30.5}"#);
    first.write("state/keys/secret", "hush");
    fs::set_permissions(first.path("state/keys/secret"), PermissionsExt::from_mode(0o600)).unwrap();
    first.printed(&["backup", "all.tar"]);
    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(first.path("all.tar")), 0o600);
    let (entries, readings) = (log(&first, &[]), first.printed(&["export"]));
    assert!(readings.contains("30.5"));
    first.kill();

    let mut second = Gateway::new(HOUSE);
    second.printed(&["restore", first.path("all.tar").to_str().unwrap()]);
    assert_eq!(fs::read(second.path("state/keys/secret")).unwrap(), b"hush");
    assert_eq!(mode(second.path("state/keys/secret")), 0o600);
    assert_eq!(second.printed(&["export"]), readings);
    second.run();
    let now = log(&second, &[]);
    assert_eq!(now[..entries.len()], entries);
    assert_eq!(words(&now[entries.len()..], &["action"]), ["restored", "started"]);
    assert_eq!(
        (raised(&second), &second.status()["counts"]["profiles"]),
        (vec!["warm".into()], &json!(3))
    );
    assert!(second.printed(&["sensor", "list"]).contains("temperature=30.5"));
    let mut phone = Peer::connect(second.port, Peer::persistent("phone"));
    assert_eq!(phone.take().topic, "eaves/notify/ada/warm");
}

#[test]
fn backups_made_in_a_storm_each_hold_one_moment() {
    let profiles =
        (0..50).map(|n| format!("[[profile]]\nid = 'p{n}'\noccupant = 'ada'\nwhen = 'open'\n"));
    let config = String::from_iter(profiles);
    let (gateway, is_done) = (Gateway::start(&config), AtomicBool::new(false));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let device = gateway.client(&[]);
            for n in (1..2000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                device.publish("eaves/in/door", json!({ "open": n % 2 == 1 }).to_string());
            }
        });
        wait_until("the log has files", || gateway.path("state/archive/log").exists());
        let made = ["1", "2", "3"].map(|name| gateway.output(&["backup", name]).status.success());
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(made, [true; 3]);
    });
    for name in ["1", "2", "3"] {
        let mut copy = Gateway::new(&config);
        copy.printed(&["restore", gateway.path(name).to_str().unwrap()]);
        let ids = words(&log(&copy, &["--what", "notification"]), &["id"]);
        let serials = Vec::from_iter(
            ids.iter().map(|id| id.split('-').nth(1).unwrap().parse::<u64>().unwrap()),
        );
        assert!(serials.len() > 1000 && serials.windows(2).all(|pair| pair[1] == pair[0] + 1));
        copy.run();
        assert_eq!(copy.status()["troubles"], json!([]));
        assert!([0, 50].contains(&raised(&copy).len()));
    }
}

#[test]
fn a_restore_overwrites_only_when_told_to_and_never_under_a_running_gateway() {
    let (mut gateway, _) = backed_up();
    gateway.run();
    gateway.client(&[]).publish("eaves/in/freezer", WARM);
    assert!(refusal(&gateway, &["restore", "--force", "all.tar"]).contains("stop it first"));
    assert!(gateway.printed(&["export"]).contains("freezer"));
    gateway.kill();
    gateway.write("state/archive/notes.txt", "mine");
    assert!(refusal(&gateway, &["restore", "all.tar"]).contains("--force"));
    assert_eq!(log(&gateway, &["--what", "notification"]).len(), 2);

    gateway.printed(&["restore", "--force", "all.tar"]);
    gateway.run();
    assert_eq!(raised(&gateway), ["warm"]);
    assert_eq!(log(&gateway, &["--what", "notification"]).len(), 1);
    assert!(
        !gateway.printed(&["export"]).contains("freezer")
            && gateway.path("state/archive/notes.txt").exists()
    );
}

#[test]
fn a_file_that_is_damaged_cut_off_or_something_else_changes_nothing() {
    let (gateway, backup) = backed_up();
    let store = fs::read(gateway.path("state/state.db")).unwrap();
    let mut flipped = backup.clone();
    flipped[5000] ^= 1;
    let find = |text: &[u8]| backup.windows(text.len()).position(|it| it == text).unwrap();
    let mut later = backup.clone();
    later[find(br#""format":1"#) + 9] = b'9';
    let mut stray = tar::Builder::new(backup[..1024].to_vec());
    stray.append_data(&mut tar::Header::new_gnu(), "elsewhere/file", &[][..]).unwrap();
    for (bytes, cause) in [
        (&flipped[..], "damaged"),
        (&backup[..backup.len() / 2], "cut off"),
        (&backup[..find(b"checksums.json")], "cut off"),
        (&later, "later release"),
        (&stray.into_inner().unwrap(), "not restored"),
        (b"", "not a file that `eaves backup`"),
        (&store, "not a file that `eaves backup`"),
    ] {
        gateway.write("bad.tar", bytes);
        let said = refusal(&gateway, &["restore", "--force", "bad.tar"]);
        assert!(said.contains(cause) && said.contains("nothing has changed"), "{cause}: {said}");
        assert!(fs::read(gateway.path("state/state.db")).unwrap() == store);
        let names = fs::read_dir(gateway.path("state")).unwrap().map(|it| it.unwrap().file_name());
        assert!(!names.into_iter().any(|name| name.to_str().unwrap().starts_with('.')));
    }
}

#[test]
fn a_backup_replaces_only_a_backup_and_holds_none() {
    let (gateway, backup) = backed_up();
    assert!(refusal(&gateway, &["backup", "eaves.toml"]).contains("is no backup"));
    for _ in 0..2 {
        gateway.printed(&["backup", "state/all.tar"]);
        assert_eq!(fs::read(gateway.path("state/all.tar")).unwrap().len(), backup.len());
    }
}

#[test]
fn accounts_and_an_archive_that_live_elsewhere_go_through_a_pipe() {
    let config =
        format!("{HOUSE}[broker]\nlisten = '127.0.0.1:{{port}}'\naccounts = 'etc/accounts.toml'");
    let [mut first, mut second] = [(); 2].map(|()| {
        let gateway = Gateway::new(&config);
        ["state", "usb"].iter().for_each(|it| fs::create_dir(gateway.path(it)).unwrap());
        symlink(gateway.path("usb"), gateway.path("state/archive")).unwrap();
        gateway
    });
    let logins = Logins::generated();
    first.write("etc/accounts.toml", logins.device("bridge"));
    first.run();
    Peer::connect(first.port, logins.connect("bridge")).publish("eaves/in/desk", WARM);

    let mut backup = first.command(&["backup", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    let restore = second.command(&["restore", "-"]).stdin(backup.stdout.take().unwrap()).status();
    assert!(restore.unwrap().success() && backup.wait().unwrap().success());
    assert!(
        second.path("usb/readings.db").exists() && !second.path("state/accounts.toml").exists()
    );
    second.run();
    Peer::connect(second.port, logins.connect("bridge")).ping();
    assert_eq!(raised(&second), ["warm"]);
}
