//! The commands, occupants' requests, webhooks and Home Assistant's discovery, with the built binary
//! and its embedded broker, on sites of three sizes.
//!
//! `cargo bench --bench commands` prints one table. Numbers of sensors after `--` choose other sizes.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "shared with another benchmark")]
#[path = "../end_to_end/rig.rs"]
mod rig;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/webhooks/server.rs"]
mod server;
mod site;
#[path = "../../tests/support/mod.rs"]
mod support;
#[allow(dead_code, reason = "shared with another benchmark")]
#[path = "../end_to_end/workload.rs"]
mod workload;

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use eaves::io::mqtt::PublishMode;
use server::Server;
use site::Site;
use support::{Client, Process};

const RUNS: usize = 5;
/// Readings in a storm. Each notifies as many occupants as there are sensors.
const GUSTS: usize = 10;
/// The most sensors that Home Assistant is shown.
const MAX_SHOWN: usize = 2000;

fn main() {
    let mut sizes: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![10, 1000, 10_000];
    }
    let columns: Vec<_> = sizes.iter().map(|sensors| measure(*sensors)).collect();
    println!(
        "Milliseconds: on the wall / of the gateway's CPU / that its loop was held at most.\n"
    );
    let headings = sizes.iter().map(|n| format!(" {n} sensors, {} profiles |", 10 * n));
    println!("| |{}\n|---|{}", headings.collect::<String>(), "---|".repeat(sizes.len()));
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let cells = columns.iter().map(|column| format!(" {} |", column[row].1));
        println!("| {name} |{}", cells.collect::<String>());
    }
    let rates = sizes.iter().zip(&columns).map(|(sensors, column)| {
        let wall = column.iter().find(|row| row.0 == WATCH).unwrap().1.wall;
        format!(" {:.0} |", (GUSTS * sensors) as f64 / wall.as_secs_f64())
    });
    println!("| `watch`, notifications a second |{}", rates.collect::<String>());
}

fn measure(sensors: usize) -> Vec<(&'static str, site::Cost)> {
    let mut site = Site::new(sensors);
    questions(&mut site);
    requests(&mut site);
    setting_up(&mut site);
    home_assistant(&mut site);
    site.time("`sensor forget`", RUNS, |site, run| {
        site.run(&["sensor", "forget", &format!("s{run}")]);
    });
    watch(&mut site);
    webhooks(&mut site);
    site.rows
}

fn questions(site: &mut Site) {
    let sensors = site.sensors;
    for (name, arguments, lines) in [
        ("`status`", &["status"][..], 4),
        ("`explain`, a room", &["explain", "ada/room"], 4),
        ("`explain`, every sensor", &["explain", "ada/all"], sensors),
        ("`profile list`", &["profile", "list"], 10 * sensors),
        ("`profile list OCCUPANT`", &["profile", "list", "o0-0"], 10),
        ("`sensor list`", &["sensor", "list"], sensors),
        ("`find`", &["find", "temperature"], sensors.min(1000)),
        ("`find --first`", &["find", "temperature", "--first"], 1),
    ] {
        site.time(name, RUNS, |site, _| assert!(site.run(arguments).lines().count() > lines));
    }
}

fn requests(site: &mut Site) {
    let key = |run| format!("ada/own-{run}");
    site.time("`profile add`, over every sensor", RUNS, |site, run| {
        site.run(&["profile", "add", &key(run), "--when", &format!("temperature > 4{run}")]);
    });
    site.time("`profile pause`", RUNS, |site, run| {
        site.run(&["profile", "pause", &key(run), "14d"]);
    });
    site.time("`profile remove`", RUNS, |site, run| {
        site.run(&["profile", "remove", &key(run)]);
    });
    let client = site.gateway.client(&["eaves/replies/ada/#"]);
    site.time("A room's profile over MQTT, to its reply", RUNS, |_, run| {
        let keys = format!("zone = 'b0/f0/r1'\nwhen = 'temperature > 4{run}'");
        client.send(&format!("eaves/profiles/{}", key(run)), keys, PublishMode::AtLeastOnce);
        assert_eq!(client.next_json()["ok"], true);
    });
}

fn setting_up(site: &mut Site) {
    let directory = tempfile::tempdir().unwrap();
    site.time("`init`", RUNS, |site, run| {
        let file = directory.path().join(format!("{run}.toml"));
        site.run(&["init", "--id", "north", "-c", file.to_str().unwrap()]);
    });
    let row =
        |n| format!("t{n};Tenant {n};b0/f{}/r{n};t{n}@example.org;01.09.2026;31.07.2099\n", n % 9);
    let rows: String = (0..site.sensors).map(row).collect();
    site.gateway.write("list.csv", format!("occupant;name;home;email;moves_in;moves_out\n{rows}"));
    site.gateway.write("list.toml", "[gateway]\noccupants = 'list.csv'\n");
    let list = site.gateway.path("list.toml");
    site.time("`check`, a sheet with an occupant for each sensor", RUNS, |site, _| {
        assert!(site.run(&["check", "-c", list.to_str().unwrap()]).contains("0 warnings"));
    });
    // It may well find fault with this machine.
    site.time("`doctor`", RUNS, |site, _| {
        let findings = String::from_utf8(site.gateway.output(&["doctor"]).stdout).unwrap();
        assert!(findings.contains("north is running"), "{findings}");
    });
}

fn home_assistant(site: &mut Site) {
    site.restart_with("[home_assistant]\nprofiles = '*/p1'\n");
    let cost = site.once(|| {
        let client = site.gateway.client(&["homeassistant/#", "eaves/ha/#"]);
        // A sensor's state follows its documents.
        let mut shown = HashSet::new();
        while shown.len() < site.sensors.min(MAX_SHOWN) {
            shown.extend(Some(client.next().topic).filter(|it| it.contains("/north/sensor/")));
        }
    });
    site.add("Home Assistant's discovery, from ready", cost);
    site.time("A second at rest after that", 1, |_, _| std::thread::sleep(Duration::from_secs(1)));
}

/// Profiles by which a reading of the sensor `gale-N` notifies each of many occupants once.
fn gales(site: &Site) -> (Vec<String>, String) {
    let occupants: Vec<_> = (0..site.sensors).map(|n| format!("w{n}")).collect();
    let profile = |n| {
        format!(
            "[[profile]]\nid = 'gale-{n}'\noccupant = {occupants:?}\nsensor = 'gale-{n}'\n\
             when = 'wind_speed > 0'\nnotify = 'every'\n"
        )
    };
    let profiles = (0..2).map(profile).collect();
    (occupants, profiles)
}

fn blow(client: &Client, gale: usize, gusts: usize) {
    for speed in 1..=gusts {
        let reading = format!(r#"{{"wind_speed":{speed}}}"#);
        client.send(&format!("eaves/in/gale-{}", gale % 2), reading, PublishMode::AtMostOnce);
    }
}

const WATCH: &str = "`watch`, a storm of ten notifications for each sensor";

fn watch(site: &mut Site) {
    site.reload_with(&gales(site).1);
    let mut command = site.gateway.command(&["watch"]);
    let mut watch = Process(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(watch.0.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("Watching"));
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let client = site.gateway.client(&[]);
    site.time(WATCH, 1, |site, run| {
        blow(&client, run, GUSTS);
        assert_eq!(lines.by_ref().take(GUSTS * site.sensors).count(), GUSTS * site.sensors);
    });
}

fn webhooks(site: &mut Site) {
    let (server, (occupants, profiles)) = (Server::start(|_, _| 200), gales(site));
    for (name, keys, gusts) in [
        ("One post to each of a webhook a sensor, after the default second", "", 1),
        ("Five posts to each, with `quiet = \"0s\"`", "quiet = '0s'", 5),
    ] {
        let hook = |name| format!("[webhook.{name}]\nurl = '{}'\n{keys}\n", server.url("/"));
        site.reload_with(&(occupants.iter().map(hook).collect::<String>() + &profiles));
        let client = site.gateway.client(&[]);
        site.time(name, 1, |site, run| {
            blow(&client, run, gusts);
            (0..gusts * site.sensors).for_each(|_| drop(server.next()));
        });
    }
}
