//! What the store asks of a disk: the time of one commit, and the bytes of one day.

use std::time::{Duration, Instant};

use eaves::config::Config;
use eaves::daemon::delivery::{Delivery, Setup};
use eaves::gateway::{Change, ChangeStream};
use eaves::io::store::{Batch, Operation, Store};
use eaves::saved::Depth;
use eaves::site::Site;
use eaves::time::Span;

use crate::support::{Gateway, Mosquitto, statistic};
use crate::workload;

/// Slows the walk down to about 5,000 notifications for a day's 1,440,000 readings.
const CALM: usize = 570;

/// The times of small commits, 10 ms apart, in rising order.
pub fn commit_times() -> Vec<Duration> {
    let directory = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(directory.path()).unwrap();
    let batch: Batch =
        [Operation::Set { shelf: "s", key: "k", value: Some(&[b'1'; 700]) }].into_iter().collect();
    let time = |_| {
        std::thread::sleep(Duration::from_millis(10));
        let began = Instant::now();
        store.commit(&batch);
        began.elapsed()
    };
    let mut times: Vec<_> = (0..500).map(time).collect();
    times.sort_unstable();
    times
}

/// A day of 1,000 sensors that report each minute. The logic is handed the day's time, which the
/// binary cannot be; delivery and the store are the daemon's, and each commit is waited for, so
/// that none is shared that would not be in a real day.
#[tokio::main(flavor = "current_thread")]
pub async fn day() {
    let mosquitto = Mosquitto::start();
    let files = Gateway::new(&(workload::profiles(1) + &mosquitto.mqtt_table()));
    let loaded = Config::load(&files.path("eaves.toml")).unwrap();
    let Config { mqtt, broker, state_dir, .. } = loaded.config.clone();
    let setup =
        Setup { mqtt, broker, state_dir, subscriptions: vec![], status_topic: "status".into() };
    let (mut delivery, saved, clock) = Delivery::open(setup).await.unwrap();
    delivery.next().await;
    let began = clock.now();
    let mut site = Site::restore(loaded.config, loaded.files.profiles, 1, began, &saved);
    let counts = |delivery: &Delivery| {
        let report = delivery.status();
        [
            statistic(std::process::id(), "io", "write_bytes:"),
            report.store.commits,
            report.delivered,
        ]
    };
    let (mut before, mut changes) = ([0; 3], ChangeStream::default());
    for (n, (topic, payload)) in workload::readings(1, CALM).take(1_441_000).enumerate() {
        // The first minute raises all that holds in a new building, and is no part of a usual day.
        if n == 1000 {
            before = counts(&delivery);
        }
        site.message(began.at(began.tick + Span(60 * n as i64)), &topic, payload.as_bytes(), false);
        site.take_changes(&mut changes);
        for change in changes.iter() {
            let Change::Notification(notification) = change else { continue };
            let topic = format!("eaves/notify/{}", notification.profile.as_str());
            delivery.notify(notification, &topic, &notification.json(site.gateway().settings()));
        }
        site.save(if n % 5000 == 0 { Depth::Exact } else { Depth::Essential }, delivery.changes());
        delivery.commit();
        while !delivery.is_stored(delivery.latest_commit()) || !delivery.is_caught_up() {
            tokio::time::timeout(Duration::from_millis(1), delivery.next()).await.ok();
        }
    }
    let [bytes, commits, notifications] =
        std::array::from_fn(|at| counts(&delivery)[at] - before[at]);
    assert!(bytes > 0, "the kernel counts no writes to {}", files.directory().display());
    let megabytes = bytes as f64 / 1e6;
    println!("a day: {notifications} notifications, {commits} commits, {megabytes:.0} MB written");
}
