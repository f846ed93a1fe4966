//! The archive of a running gateway.

#[path = "../web/http.rs"]
mod http;

use std::process::Command;

use http::Page;
use serde_json::{Value, json};

use crate::commands::{run, values};
use crate::rig::days_ago;
use crate::support::{Gateway, Signal, free_port, wait_until};

/// Publishes temperatures, and waits until the gateway has taken them in.
fn report(gateway: &Gateway, temperatures: std::ops::Range<i64>) {
    let readings = || {
        gateway.status()["sources"].as_array().unwrap().last().unwrap()["readings"]
            .as_i64()
            .unwrap()
    };
    let (client, expected) =
        (gateway.client(&[]), readings() + temperatures.end - temperatures.start);
    for temperature in temperatures {
        client.publish("eaves/in/desk", json!({"temperature": temperature}).to_string());
    }
    wait_until("the readings have arrived", || readings() == expected);
}

fn exported(gateway: &Gateway) -> Vec<i64> {
    values(&run(gateway, "export --json"))
        .iter()
        .map(|it| it["temperature"].as_i64().unwrap())
        .collect()
}

#[test]
fn export_and_import_work_while_it_runs_and_nothing_is_doubled() {
    let mut gateway = Gateway::start("");
    report(&gateway, 0..50);
    gateway.write("copy.csv", run(&gateway, "export"));
    report(&gateway, 50..60);
    gateway.write("past.csv", format!("time,sensor,temperature\n{},desk,-1\n", days_ago(9)));
    let said = run(&gateway, "import copy.csv past.csv");
    assert_eq!(said, "Added 1 value to the archive, which had 50 already.\n");
    assert_eq!(exported(&gateway), Vec::from_iter(-1..60));
    report(&gateway, 60..70);
    assert!(gateway.stop().success());
    assert_eq!(exported(&gateway), Vec::from_iter(-1..70));
}

#[test]
fn a_kill_at_any_moment_leaves_all_that_was_there() {
    let (mut gateway, mut rng, mut safe) =
        (Gateway::new(""), fastrand::Rng::with_seed(1), Vec::new());
    for round in 0..8 {
        gateway.run();
        report(&gateway, round * 20..round * 20 + 10);
        safe.extend(round * 20..round * 20 + 10);
        run(&gateway, "export");
        report(&gateway, round * 20 + 10..round * 20 + 20);
        // A stop writes pieces, so the kill may come in the middle of that.
        gateway.signal(Signal::TERM);
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..20_000)));
        gateway.kill();
        let kept = exported(&gateway);
        assert!(kept.starts_with(&safe) && kept.is_sorted_by(|a, b| a < b), "{kept:?}");
        safe = kept;
    }
}

#[test]
#[ignore = "takes a minute"]
fn readings_reach_the_disk_by_themselves() {
    let mut gateway = Gateway::start("");
    report(&gateway, 0..3);
    // A stranger's look at the files, which asks the gateway for nothing.
    let archive = eaves::archive::Archive::open(&gateway.path("state"), &Default::default());
    let has_readings = || {
        let readings = archive.read(&Default::default(), &Default::default());
        readings.unwrap().read_next().unwrap().is_some()
    };
    wait_until("they are written", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        has_readings()
    });
    gateway.kill();
    assert_eq!(exported(&gateway), [0, 1, 2]);
}

#[test]
fn charts_and_previews_outlive_a_restart_and_span_what_was_imported() {
    let page = Page { port: free_port() };
    let mut gateway = Gateway::start(&format!("[web]\nlisten = '127.0.0.1:{}'", page.port));
    report(&gateway, 20..22);
    gateway.stop();
    gateway.write("winter.csv", format!("time,sensor,temperature\n{},desk,-5\n", days_ago(200)));
    run(&gateway, "import winter.csv");
    gateway.run();
    let chart = |query: &str| {
        let sensor = page.get(&format!("/api/sensor?key=desk{query}")).json();
        Value::from_iter(
            sensor["series"][0]["points"].as_array().unwrap().iter().map(|it| it[1].clone()),
        )
    };
    assert_eq!(chart(""), json!([20, 21]));
    assert_eq!(chart("&since=365d"), json!([-5, null, 20, 21]));
    assert_eq!(chart("&since=365d&until=100d"), json!([-5, null]));
    assert_eq!(page.get("/api/sensor?key=desk&since=soon").status, 400);
    let draft = json!({"occupant": "ada", "id": "frost", "text": "when = 'temperature < 0'"});
    let raised = |query: &str| {
        page.post(&format!("/api/preview{query}"), &draft).json()["counts"]["raised"].clone()
    };
    assert_eq!([raised(""), raised("?since=365d")], [Value::Null, json!(1)]);
}

#[test]
fn keeping_nothing_makes_no_database_and_an_edit_starts_the_archive() {
    let gateway = Gateway::start("[archive]\nkeep = '0s'");
    report(&gateway, 0..3);
    assert!(exported(&gateway).is_empty() && !gateway.path("state/archive/readings.db").exists());
    gateway.configure("[archive]\nkeep = '1d'");
    gateway.wait_for_log("reloaded");
    report(&gateway, 3..5);
    assert_eq!(exported(&gateway), [3, 4]);
}

#[test]
#[ignore = "needs unshare, and the right to mount a tmpfs in a namespace"]
fn on_a_low_disk_the_oldest_readings_make_room_for_the_store() {
    let (gateway, mut rng) = (Gateway::new("[attribute.noise]"), fastrand::Rng::with_seed(1));
    let start = days_ago(9).as_second();
    let rows = (0..150_000).map(|row| format!("{},desk,{}\n", start + row, rng.u64(..1 << 39)));
    gateway.write("past.csv", rows.fold("time,sensor,noise\n".to_owned(), |all, row| all + &row));
    let script = r#"set -e
        mkdir state; mount -t tmpfs -o size=8m none state
        "$0" import past.csv
        head -c 5700000 /dev/zero > state/other
        "$0" run & gateway=$!
        trap 'kill $gateway; wait' EXIT
        for _ in $(seq 600); do "$0" status 2>/dev/null | grep 'nearly full' && break; sleep 0.1; done
        "$0" export --json > kept.jsonl
        "$0" status --json > status.json"#;
    let mut shell = Command::new("unshare");
    shell.args(["-rm", "sh", "-c", script]).arg(gateway.command(&[]).get_program());
    let output = shell.current_dir(gateway.directory()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("so readings up to"));
    let read = |name| values(&std::fs::read_to_string(gateway.path(name)).unwrap());
    let (kept, last) = (read("kept.jsonl"), jiff::Timestamp::from_second(start + 149_999).unwrap());
    assert!(
        (1000..140_000).contains(&kept.len()) && kept.last().unwrap()["time"] == last.to_string()
    );
    assert!(!read("status.json")[0]["troubles"].to_string().contains("nothing is being saved"));
}
